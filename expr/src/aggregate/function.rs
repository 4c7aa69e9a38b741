//! The aggregate functions, and what planning needs to know about each.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! functions {
    ($($variant:ident $name:literal,)*) => {
        /// An aggregate function. The types of a call's arguments choose among its overloads.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum AggregateFunction {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl AggregateFunction {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// `None` if `name` is not an aggregate's.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    "every" => Some(Self::BoolAnd),
                    "variance" => Some(Self::VarSamp),
                    "stddev" => Some(Self::StddevSamp),
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

functions! {
    Count "count",
    Sum "sum",
    Avg "avg",
    Min "min",
    Max "max",
    AnyValue "any_value",
    BoolAnd "bool_and",
    BoolOr "bool_or",
    BitAnd "bit_and",
    BitOr "bit_or",
    BitXor "bit_xor",
    VarPop "var_pop",
    VarSamp "var_samp",
    StddevPop "stddev_pop",
    StddevSamp "stddev_samp",
    CovarPop "covar_pop",
    CovarSamp "covar_samp",
    Corr "corr",
    RegrCount "regr_count",
    RegrAvgX "regr_avgx",
    RegrAvgY "regr_avgy",
    RegrSxx "regr_sxx",
    RegrSyy "regr_syy",
    RegrSxy "regr_sxy",
    RegrSlope "regr_slope",
    RegrIntercept "regr_intercept",
    RegrR2 "regr_r2",
    StringAgg "string_agg",
    ArrayAgg "array_agg",
    JsonAgg "json_agg",
    JsonbAgg "jsonb_agg",
    JsonObjectAgg "json_object_agg",
    JsonbObjectAgg "jsonb_object_agg",
    PercentileCont "percentile_cont",
    PercentileDisc "percentile_disc",
    Mode "mode",
    TopK "top_k",
    Custom "freshet_custom",
}

/// What a function must remember of its rows in order to forget one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Totals, which add and subtract.
    Linear,
    /// Its values in order; the result is the first.
    Extreme,
    /// Its values in order; the result lies at given ranks.
    Percentile,
    /// Its values, and how often each occurs.
    Mode,
    /// Its values in order, from which the result is made afresh.
    Collection,
}

impl AggregateFunction {
    #[inline]
    pub fn family(self) -> Family {
        match self {
            Self::Min | Self::Max | Self::AnyValue => Family::Extreme,
            Self::PercentileCont | Self::PercentileDisc => Family::Percentile,
            Self::Mode => Family::Mode,
            Self::StringAgg
            | Self::ArrayAgg
            | Self::JsonAgg
            | Self::JsonbAgg
            | Self::JsonObjectAgg
            | Self::JsonbObjectAgg
            | Self::TopK
            | Self::Custom => Family::Collection,
            _ => Family::Linear,
        }
    }

    /// Whether it is called with `WITHIN GROUP`.
    pub fn is_ordered_set(self) -> bool {
        matches!(self.family(), Family::Percentile | Family::Mode)
    }

    /// Whether an `ORDER BY` inside the call can change the result.
    pub fn is_order_sensitive(self) -> bool {
        self == Self::AnyValue || (self.family() == Family::Collection && self != Self::TopK)
    }

    /// Whether the result over no rows is zero. All others that are built in give NULL.
    pub fn counts(self) -> bool {
        matches!(self, Self::Count | Self::RegrCount)
    }
}

impl fmt::Display for AggregateFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
