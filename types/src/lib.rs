//! PostgreSQL's types on Arrow.
