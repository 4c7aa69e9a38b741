//! The values and functions that queries are made of.
//!
//! Nothing here depends on the order of evaluation or of rows: no expression can fail, floats are
//! multiples of a quarter, and equal numbers have one spelling. In a template, `{i}` stands for an
//! expression of the kind with that letter.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    Text,
    Bool,
    Numeric,
    Float,
    Date,
    Zoned,
    Json,
    Array,
    Enum,
    Uuid,
    Clock,
}

use Kind::*;

/// The common kinds come more than once.
pub const KINDS: &[Kind] = &[
    Int, Int, Int, Int, Int, Text, Text, Bool, Numeric, Numeric, Float, Date, Zoned, Json, Array,
    Enum, Uuid, Clock,
];

pub const ENUM_TYPE: &str = "CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad')";

impl Kind {
    pub fn from_letter(letter: char) -> Kind {
        let named = |kind: &&Kind| format!("{kind:?}").starts_with(letter.to_ascii_uppercase());
        *KINDS.iter().find(named).expect("a template names kinds")
    }

    /// The first is the type of a literal.
    pub fn types(self) -> &'static [&'static str] {
        match self {
            Int => &["int", "int", "bigint"],
            Text => &["text", "text", "varchar(200)"],
            Bool => &["bool"],
            Numeric => &["numeric(20,2)"],
            Float => &["float8"],
            Date => &["date"],
            Zoned => &["timestamptz"],
            Json => &["jsonb"],
            Array => &["int[]"],
            Enum => &["mood"],
            Uuid => &["uuid"],
            Clock => &["time"],
        }
    }

    pub fn values(self) -> &'static [&'static str] {
        match self {
            Int => &["0", "1", "2", "3", "4", "1", "2", "-1", "7"],
            Text => &["a", "b", "ab", "B", "", "a b", "abc"],
            Bool => &["true", "false"],
            Numeric => &["0", "1", "1.5", "-2.25", "10.01", "2"],
            Float => &["0", "1", "0.5", "-1.25", "3"],
            Date => &["2024-01-31", "2024-02-01", "2024-02-29", "2023-12-31", "2024-03-10"],
            Zoned => &[
                "2024-01-31 00:00Z",
                "2024-03-10 07:30Z",
                "2024-03-10 06:59:59.5Z",
                "2023-12-31 23:00Z",
            ],
            Json => &[
                "{}",
                r#"{"a": 1}"#,
                r#"{"a": [1, 2], "b": "a"}"#,
                "[1, 2]",
                r#"["a"]"#,
                "1",
                "null",
            ],
            Array => &["{}", "{1}", "{1,2}", "{2,NULL}", "{3,1,1}"],
            Enum => &["sad", "ok", "glad"],
            Uuid => {
                &["00000000-0000-0000-0000-000000000001", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]
            }
            Clock => &["00:00", "12:30:15.5", "23:59"],
        }
    }

    #[rustfmt::skip]
    pub fn functions(self) -> &'static [&'static str] {
        match self {
            Int => &[
                "({i} + {i})", "({i} - {i})", "({i} % 100 * ({i} % 100))", "({i} / nullif({i}, 0))",
                "({i} % 3)", "abs({i})", "({i} & {i})", "length({t})", "strpos({t}, {t})",
                "({d} - {d})", "extract(month FROM {d})::int", "extract(hour FROM {z})::int",
                "extract(minute FROM {c})::int", "({n} % 1000)::int", "{b}::int", "cardinality({a})",
                "({a})[{i} % 4]", "array_position({a}, {i}::int)", "ascii({t})",
            ],
            Text => &[
                "({t} || {t})", "upper({t})", "left({t}, {i}::int)", "substr({t}, 2)", "{i}::text",
                "{n}::text", "{e}::text", "replace({t}, 'a', 'bb')", "concat({t}, {i}, {b})",
                "({j} ->> 'a')", "jsonb_typeof({j})", "to_char({d}, 'Mon DD')", "split_part({t}, ' ', 1)",
                "regexp_replace({t}, '[ab]+', 'x')", "array_to_string({a}, '-')", "btrim({t}, 'a')",
                "({z} AT TIME ZONE 'America/New_York')::text", "{u}::text",
            ],
            Bool => &[
                "({b} AND {b})", "({b} OR {b})", "(NOT {b})", "({b} IS NOT TRUE)", "({i} < {n})",
                "({i} BETWEEN {i} AND {i})", "({i} IN (1, 2, {i}))", "({i} NOT IN (0, {i}))",
                "({t} LIKE 'a%')", "({t} ~* '^b|c$')", "({i} = ANY ({a}))", "({i} < ALL ({a}))",
                "({j} ? 'a')", "({j} @> {j})", "({a} && {a})", "(({i}, {t}) < ({i}, {t}))",
                "({d} <= {z})", "({f} > {i})",
            ],
            Numeric => &[
                "({n} + {n})", "({n} - {i})", "round({n} % 100 * ({n} % 100), 2)", "abs({n})",
                "round({n} / nullif({n}, 0), 2)", "{i}::numeric(20,2)", "{f}::numeric(20,2)",
            ],
            Float => &["({f} + {f})", "({f} - {i})", "abs({f})", "{i}::float8"],
            Date => &["({d} + ({i} % 50)::int)", "({d} + interval '1 month')::date", "{z}::date", "date_trunc('week', {d})::date"],
            Zoned => &["({z} + {i} % 50 * interval '1 hour')", "date_trunc('day', {z}, 'Asia/Tokyo')", "{d}::timestamptz"],
            Json => &["({j} -> 'a')", "({j} || {j})", "to_jsonb({i})", "jsonb_build_object('a', {t}, 'b', {a})", "({j} #> '{{a,0}')"],
            Array => &["ARRAY[{i}::int, {i}::int]", "({a} || {a})", "array_remove({a}, {i}::int)", "({a})[1:2]"],
            Clock => &["({c} + interval '90 minutes')", "{z}::time"],
            Enum | Uuid => &[],
        }
    }

    /// `{=}` is one value that is both the argument and its order, and `{?}` any `FILTER` and `OVER`.
    #[rustfmt::skip]
    pub fn aggregates(self) -> &'static [&'static str] {
        match self {
            Int => &[
                "count(*){?}", "count({t}){?}", "(sum({i}){?} % 1000)::bigint", "min({i}){?}", "max({i}){?}",
                "bit_or({i}){?}", "bit_xor({i}){?}", "count(DISTINCT {i}){?}", "sum(DISTINCT {i}){?}::bigint",
                "percentile_disc(0.4) WITHIN GROUP (ORDER BY {i}){?}", "mode() WITHIN GROUP (ORDER BY {i}){?}",
            ],
            Text => &[
                "min({t}){?}", "max({t}){?}", "avg({i}){?}::text", "md5(string_agg({=t}, ',' ORDER BY {=t} DESC){?})",
                "md5(json_agg({=i} ORDER BY {=i}){?}::text)", "var_samp({n}){?}::text",
            ],
            Bool => &["bool_and({b}){?}", "bool_or({b}){?}"],
            Numeric => &[
                "sum({n}){?}", "round(avg({n}){?}, 2)", "max({n}){?}", "round(stddev({i}){?}, 2)",
                "round((covar_pop({f}, {i}){?} + 1e-5)::numeric, 2)", "round((corr({f}, {i}){?} + 1e-5)::numeric, 2)",
                "round((percentile_cont(0.5) WITHIN GROUP (ORDER BY {f}){?})::numeric, 2)",
            ],
            Float => &["sum({f}){?}", "min({f}){?}"],
            Date => &["min({d}){?}", "max({d}){?}"],
            Zoned => &["max({z}){?}"],
            Json => &["jsonb_agg({=t} ORDER BY {=t}){?}", "jsonb_object_agg(coalesce({t}, 'k'), {=i} ORDER BY {=i}){?}"],
            Array => &["array_agg({=i}::int ORDER BY {=i}){?}", "array_agg(DISTINCT {i}::int){?}", "max({a}){?}"],
            Enum => &["max({e}){?}"],
            Clock => &["min({c}){?}"],
            Uuid => &["mode() WITHIN GROUP (ORDER BY {u}){?}"],
        }
    }
}
