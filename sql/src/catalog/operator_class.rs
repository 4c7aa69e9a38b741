//! PostgreSQL's operator classes for the types that Freshet has. Text always sorts by its bytes here,
//! so all classes of a type order it alike.

use freshet_types::Type;

use super::Method::{self, Brin, Btree, Hash};
use super::{Oid, RelationIndex};

#[derive(Debug)]
pub struct OperatorClass {
    pub method: Method,
    pub name: &'static str,
    pub oid: Oid,
    /// Its oid and its name.
    pub family: (Oid, &'static str),
    /// The name of the type that it is for.
    pub input: &'static str,
    pub is_default: bool,
}

impl OperatorClass {
    pub fn all() -> &'static [OperatorClass] {
        CLASSES
    }

    pub fn named(method: Method, name: &str) -> Option<&'static OperatorClass> {
        CLASSES.iter().find(|class| class.method == method && class.name == name)
    }

    pub fn default_for(method: Method, ty: &Type) -> Option<&'static OperatorClass> {
        CLASSES.iter().find(|class| class.method == method && class.is_default && class.is_for(ty))
    }

    pub fn is_for(&self, ty: &Type) -> bool {
        self.input
            == match ty {
                Type::Array(_) => "anyarray",
                Type::Enum(_) => "anyenum",
                Type::Varchar(_) => "text",
                _ => ty.name(),
            }
    }

    /// A class also takes the types whose values are its own type's, bit for bit.
    pub fn accepts(&self, ty: &Type) -> bool {
        self.is_for(ty)
            || matches!(
                (self.input, ty),
                ("bpchar", Type::Text | Type::Varchar(_)) | ("oid", Type::Int4)
            )
    }
}

impl RelationIndex {
    /// The class of a part of the key, which has the type `ty`.
    pub fn class(&self, at: usize, ty: &Type) -> Option<&'static OperatorClass> {
        let method = self.tuning.method;
        let named = self.tuning.part(at).class.and_then(|name| OperatorClass::named(method, &name));
        named.filter(|class| class.accepts(ty)).or_else(|| OperatorClass::default_for(method, ty))
    }
}

const fn class(
    method: Method,
    name: &'static str,
    oid: Oid,
    family: (Oid, &'static str),
    input: &'static str,
    is_default: bool,
) -> OperatorClass {
    OperatorClass { method, name, oid, family, input, is_default }
}

#[rustfmt::skip]
static CLASSES: &[OperatorClass] = &[
    class(Btree, "array_ops", 10000, (397, "array_ops"), "anyarray", true),
    class(Btree, "bool_ops", 10003, (424, "bool_ops"), "bool", true),
    class(Btree, "bpchar_ops", 10004, (426, "bpchar_ops"), "bpchar", true),
    class(Btree, "bpchar_pattern_ops", 4219, (2097, "bpchar_pattern_ops"), "bpchar", false),
    class(Btree, "bytea_ops", 10006, (428, "bytea_ops"), "bytea", true),
    class(Btree, "char_ops", 10007, (429, "char_ops"), "char", true),
    class(Btree, "date_ops", 3122, (434, "datetime_ops"), "date", true),
    class(Btree, "enum_ops", 10069, (3522, "enum_ops"), "anyenum", true),
    class(Btree, "float4_ops", 10012, (1970, "float_ops"), "float4", true),
    class(Btree, "float8_ops", 3123, (1970, "float_ops"), "float8", true),
    class(Btree, "int2_ops", 1979, (1976, "integer_ops"), "int2", true),
    class(Btree, "int4_ops", 1978, (1976, "integer_ops"), "int4", true),
    class(Btree, "int8_ops", 3124, (1976, "integer_ops"), "int8", true),
    class(Btree, "interval_ops", 10022, (1982, "interval_ops"), "interval", true),
    class(Btree, "jsonb_ops", 10088, (4033, "jsonb_ops"), "jsonb", true),
    class(Btree, "name_ops", 10028, (1994, "text_ops"), "name", true),
    class(Btree, "numeric_ops", 3125, (1988, "numeric_ops"), "numeric", true),
    class(Btree, "oid_ops", 1981, (1989, "oid_ops"), "oid", true),
    class(Btree, "record_ops", 10034, (2994, "record_ops"), "record", true),
    class(Btree, "text_ops", 3126, (1994, "text_ops"), "text", true),
    class(Btree, "text_pattern_ops", 4217, (2095, "text_pattern_ops"), "text", false),
    class(Btree, "time_ops", 10038, (1996, "time_ops"), "time", true),
    class(Btree, "timestamp_ops", 3128, (434, "datetime_ops"), "timestamp", true),
    class(Btree, "timestamptz_ops", 3127, (434, "datetime_ops"), "timestamptz", true),
    class(Btree, "uuid_ops", 10065, (2968, "uuid_ops"), "uuid", true),
    class(Btree, "varchar_ops", 10044, (1994, "text_ops"), "text", false),
    class(Btree, "varchar_pattern_ops", 4218, (2095, "text_pattern_ops"), "text", false),
    class(Btree, "vector_ops", 15103, (15103, "vector_ops"), "vector", true),
    class(Hash, "array_ops", 10001, (627, "array_ops"), "anyarray", true),
    class(Hash, "bool_ops", 10048, (2222, "bool_ops"), "bool", true),
    class(Hash, "bpchar_ops", 10005, (427, "bpchar_ops"), "bpchar", true),
    class(Hash, "bpchar_pattern_ops", 10058, (2231, "bpchar_pattern_ops"), "bpchar", false),
    class(Hash, "bytea_ops", 10049, (2223, "bytea_ops"), "bytea", true),
    class(Hash, "char_ops", 10008, (431, "char_ops"), "char", true),
    class(Hash, "date_ops", 10011, (435, "date_ops"), "date", true),
    class(Hash, "enum_ops", 10070, (3523, "enum_ops"), "anyenum", true),
    class(Hash, "float4_ops", 10013, (1971, "float_ops"), "float4", true),
    class(Hash, "float8_ops", 10014, (1971, "float_ops"), "float8", true),
    class(Hash, "int2_ops", 10019, (1977, "integer_ops"), "int2", true),
    class(Hash, "int4_ops", 10020, (1977, "integer_ops"), "int4", true),
    class(Hash, "int8_ops", 10021, (1977, "integer_ops"), "int8", true),
    class(Hash, "interval_ops", 10023, (1983, "interval_ops"), "interval", true),
    class(Hash, "jsonb_ops", 10089, (4034, "jsonb_ops"), "jsonb", true),
    class(Hash, "name_ops", 10029, (1995, "text_ops"), "name", true),
    class(Hash, "numeric_ops", 10030, (1998, "numeric_ops"), "numeric", true),
    class(Hash, "oid_ops", 10031, (1990, "oid_ops"), "oid", true),
    class(Hash, "record_ops", 10035, (6194, "record_ops"), "record", true),
    class(Hash, "text_ops", 10037, (1995, "text_ops"), "text", true),
    class(Hash, "text_pattern_ops", 10056, (2229, "text_pattern_ops"), "text", false),
    class(Hash, "time_ops", 10039, (1997, "time_ops"), "time", true),
    class(Hash, "timestamp_ops", 10046, (2040, "timestamp_ops"), "timestamp", true),
    class(Hash, "timestamptz_ops", 10040, (1999, "timestamptz_ops"), "timestamptz", true),
    class(Hash, "uuid_ops", 10066, (2969, "uuid_ops"), "uuid", true),
    class(Hash, "varchar_ops", 10045, (1995, "text_ops"), "text", false),
    class(Hash, "varchar_pattern_ops", 10057, (2229, "text_pattern_ops"), "text", false),
    class(Brin, "bpchar_bloom_ops", 10132, (4586, "bpchar_bloom_ops"), "bpchar", false),
    class(Brin, "bpchar_minmax_ops", 10131, (4076, "bpchar_minmax_ops"), "bpchar", true),
    class(Brin, "bytea_bloom_ops", 10093, (4578, "bytea_bloom_ops"), "bytea", false),
    class(Brin, "bytea_minmax_ops", 10092, (4064, "bytea_minmax_ops"), "bytea", true),
    class(Brin, "char_bloom_ops", 10095, (4577, "char_bloom_ops"), "char", false),
    class(Brin, "char_minmax_ops", 10094, (4062, "char_minmax_ops"), "char", true),
    class(Brin, "date_bloom_ops", 10138, (4576, "datetime_bloom_ops"), "date", false),
    class(Brin, "date_minmax_multi_ops", 10137, (4605, "datetime_minmax_multi_ops"), "date", false),
    class(Brin, "date_minmax_ops", 10136, (4059, "datetime_minmax_ops"), "date", true),
    class(Brin, "float4_bloom_ops", 10117, (4582, "float_bloom_ops"), "float4", false),
    class(Brin, "float4_minmax_multi_ops", 10116, (4608, "float_minmax_multi_ops"), "float4", false),
    class(Brin, "float4_minmax_ops", 10115, (4070, "float_minmax_ops"), "float4", true),
    class(Brin, "float8_bloom_ops", 10120, (4582, "float_bloom_ops"), "float8", false),
    class(Brin, "float8_minmax_multi_ops", 10119, (4608, "float_minmax_multi_ops"), "float8", false),
    class(Brin, "float8_minmax_ops", 10118, (4070, "float_minmax_ops"), "float8", true),
    class(Brin, "int2_bloom_ops", 10103, (4572, "integer_bloom_ops"), "int2", false),
    class(Brin, "int2_minmax_multi_ops", 10102, (4602, "integer_minmax_multi_ops"), "int2", false),
    class(Brin, "int2_minmax_ops", 10101, (4054, "integer_minmax_ops"), "int2", true),
    class(Brin, "int4_bloom_ops", 10106, (4572, "integer_bloom_ops"), "int4", false),
    class(Brin, "int4_minmax_multi_ops", 10105, (4602, "integer_minmax_multi_ops"), "int4", false),
    class(Brin, "int4_minmax_ops", 10104, (4054, "integer_minmax_ops"), "int4", true),
    class(Brin, "int8_bloom_ops", 10100, (4572, "integer_bloom_ops"), "int8", false),
    class(Brin, "int8_minmax_multi_ops", 10099, (4602, "integer_minmax_multi_ops"), "int8", false),
    class(Brin, "int8_minmax_ops", 10098, (4054, "integer_minmax_ops"), "int8", true),
    class(Brin, "interval_bloom_ops", 10147, (4588, "interval_bloom_ops"), "interval", false),
    class(Brin, "interval_minmax_multi_ops", 10146, (4613, "interval_minmax_multi_ops"), "interval", false),
    class(Brin, "interval_minmax_ops", 10145, (4078, "interval_minmax_ops"), "interval", true),
    class(Brin, "name_bloom_ops", 10097, (4579, "name_bloom_ops"), "name", false),
    class(Brin, "name_minmax_ops", 10096, (4065, "name_minmax_ops"), "name", true),
    class(Brin, "numeric_bloom_ops", 10155, (4574, "numeric_bloom_ops"), "numeric", false),
    class(Brin, "numeric_minmax_multi_ops", 10154, (4603, "numeric_minmax_multi_ops"), "numeric", false),
    class(Brin, "numeric_minmax_ops", 10153, (4055, "numeric_minmax_ops"), "numeric", true),
    class(Brin, "oid_bloom_ops", 10111, (4580, "oid_bloom_ops"), "oid", false),
    class(Brin, "oid_minmax_multi_ops", 10110, (4606, "oid_minmax_multi_ops"), "oid", false),
    class(Brin, "oid_minmax_ops", 10109, (4068, "oid_minmax_ops"), "oid", true),
    class(Brin, "text_bloom_ops", 10108, (4573, "text_bloom_ops"), "text", false),
    class(Brin, "text_minmax_ops", 10107, (4056, "text_minmax_ops"), "text", true),
    class(Brin, "time_bloom_ops", 10135, (4587, "time_bloom_ops"), "time", false),
    class(Brin, "time_minmax_multi_ops", 10134, (4612, "time_minmax_multi_ops"), "time", false),
    class(Brin, "time_minmax_ops", 10133, (4077, "time_minmax_ops"), "time", true),
    class(Brin, "timestamp_bloom_ops", 10141, (4576, "datetime_bloom_ops"), "timestamp", false),
    class(Brin, "timestamp_minmax_multi_ops", 10140, (4605, "datetime_minmax_multi_ops"), "timestamp", false),
    class(Brin, "timestamp_minmax_ops", 10139, (4059, "datetime_minmax_ops"), "timestamp", true),
    class(Brin, "timestamptz_bloom_ops", 10144, (4576, "datetime_bloom_ops"), "timestamptz", false),
    class(Brin, "timestamptz_minmax_multi_ops", 10143, (4605, "datetime_minmax_multi_ops"), "timestamptz", false),
    class(Brin, "timestamptz_minmax_ops", 10142, (4059, "datetime_minmax_ops"), "timestamptz", true),
    class(Brin, "uuid_bloom_ops", 10158, (4589, "uuid_bloom_ops"), "uuid", false),
    class(Brin, "uuid_minmax_multi_ops", 10157, (4614, "uuid_minmax_multi_ops"), "uuid", false),
    class(Brin, "uuid_minmax_ops", 10156, (4081, "uuid_minmax_ops"), "uuid", true),
];
