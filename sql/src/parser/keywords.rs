//! The keywords that PostgreSQL does not allow as every kind of name.

/// Never a name, except as a label or after a dot.
#[rustfmt::skip]
pub fn is_reserved(word: &str) -> bool {
    matches!(word,
        "all" | "analyse" | "analyze" | "and" | "any" | "array" | "as" | "asc" | "asymmetric"
        | "both" | "case" | "cast" | "check" | "collate" | "column" | "constraint" | "create"
        | "current_catalog" | "current_date" | "current_role" | "current_time"
        | "current_timestamp" | "current_user" | "default" | "deferrable" | "desc" | "distinct"
        | "do" | "else" | "end" | "except" | "false" | "fetch" | "for" | "foreign" | "from"
        | "grant" | "group" | "having" | "in" | "initially" | "intersect" | "into" | "lateral"
        | "leading" | "limit" | "localtime" | "localtimestamp" | "not" | "null" | "offset" | "on"
        | "only" | "or" | "order" | "placing" | "primary" | "references" | "returning" | "select"
        | "session_user" | "some" | "symmetric" | "system_user" | "table" | "then" | "to"
        | "trailing" | "true" | "union" | "unique" | "user" | "using" | "variadic" | "when"
        | "where" | "window" | "with")
}

/// May name a function or a type, but no column or relation.
#[rustfmt::skip]
pub fn is_function_only(word: &str) -> bool {
    matches!(word,
        "authorization" | "binary" | "collation" | "concurrently" | "cross" | "current_schema"
        | "freeze" | "full" | "ilike" | "inner" | "is" | "isnull" | "join" | "left" | "like"
        | "natural" | "notnull" | "outer" | "overlaps" | "right" | "similar" | "tablesample"
        | "verbose")
}

/// Labels a column only after `AS`.
#[rustfmt::skip]
pub fn needs_as(word: &str) -> bool {
    matches!(word,
        "array" | "as" | "char" | "character" | "create" | "day" | "except" | "fetch" | "filter"
        | "for" | "from" | "grant" | "group" | "having" | "hour" | "intersect" | "into" | "isnull"
        | "limit" | "minute" | "month" | "notnull" | "offset" | "on" | "order" | "over"
        | "overlaps" | "precision" | "returning" | "second" | "to" | "union" | "varying" | "where"
        | "window" | "with" | "within" | "without" | "year")
}
