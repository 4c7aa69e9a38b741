//! The overloads of each aggregate function.

use std::sync::LazyLock;

use freshet_types::{Error, Result, Type};
use hashbrown::HashMap;

use super::AggregateFunction::{self, *};
use crate::resolve::{self, Resolved, Signature};

/// `None` if `name` is not an aggregate's. `count(*)` has no arguments. For an ordered-set
/// aggregate, `arguments` are the direct ones and then those of `WITHIN GROUP`.
pub fn resolve(name: &str, arguments: &[Type]) -> Option<Result<Resolved<AggregateFunction>>> {
    static SIGNATURES: LazyLock<HashMap<AggregateFunction, Vec<Signature>>> = LazyLock::new(|| {
        AggregateFunction::ALL.iter().map(|function| (*function, signatures(*function))).collect()
    });
    let function = AggregateFunction::from_name(name)?;
    let candidates = SIGNATURES[&function].iter().map(|signature| (function, signature));
    Some(resolve::choose(name, candidates, arguments).and_then(|resolved| {
        let nests = matches!(function, ArrayAgg | PercentileDisc)
            && resolved.arguments.iter().all(|argument| argument.element().is_some());
        match nests {
            true => Err(Error::unsupported(format_args!("{name} into a multidimensional array"))),
            false => Ok(resolved),
        }
    }))
}

pub fn signatures(function: AggregateFunction) -> Vec<Signature> {
    let declare = |parameters: &str, result: &str| {
        Signature::parse(&format!("{function}({parameters}) -> {result}"))
    };
    let each = |overloads: &[(&str, &str)]| -> Vec<_> {
        overloads.iter().map(|(parameters, result)| declare(parameters, result)).collect()
    };
    let same = |types: &str| types.split(' ').map(|ty| declare(ty, ty)).collect::<Vec<_>>();
    let fractional = || {
        let exact = ["int2", "int4", "int8", "numeric"].map(|ty| declare(ty, "numeric"));
        exact.into_iter().chain(["float4", "float8"].map(|ty| declare(ty, "float8")))
    };
    match function {
        Count => each(&[("", "int8"), ("any", "int8")]),
        Sum => {
            let widened = each(&[("int2", "int8"), ("int4", "int8"), ("int8", "numeric")]);
            [widened, same("numeric float4 float8 interval")].concat()
        }
        Avg => fractional().chain(same("interval")).collect(),
        Min | Max => same(
            "int2 int4 int8 float4 float8 numeric text bpchar date time timestamp timestamptz \
             interval oid anyarray anyenum",
        ),
        AnyValue | Mode => same("anyelement"),
        BoolAnd | BoolOr => same("bool"),
        BitAnd | BitOr | BitXor => same("int2 int4 int8"),
        VarPop | VarSamp | StddevPop | StddevSamp => fractional().collect(),
        RegrCount => each(&[("float8, float8", "int8")]),
        CovarPop | CovarSamp | Corr | RegrAvgX | RegrAvgY | RegrSxx | RegrSyy | RegrSxy
        | RegrSlope | RegrIntercept | RegrR2 => each(&[("float8, float8", "float8")]),
        StringAgg => each(&[("text, text", "text"), ("bytea, bytea", "bytea")]),
        ArrayAgg => each(&[("anynonarray", "anyarray"), ("anyarray", "anyarray")]),
        TopK => each(&[("anynonarray, int4", "anyarray")]),
        Custom => Vec::new(),
        JsonAgg => each(&[("anyelement", "json")]),
        JsonbAgg => each(&[("anyelement", "jsonb")]),
        JsonObjectAgg => each(&[("any, any", "json")]),
        JsonbObjectAgg => each(&[("any, any", "jsonb")]),
        PercentileCont => each(&[
            ("float8, float8", "float8"),
            ("float8, interval", "interval"),
            ("float8[], float8", "float8[]"),
            ("float8[], interval", "interval[]"),
        ]),
        PercentileDisc => {
            each(&[("float8, anyelement", "anyelement"), ("float8[], anyelement", "anyarray")])
        }
    }
}
