//! Expressions, and PostgreSQL's functions, aggregates and window functions.
