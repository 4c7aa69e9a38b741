//! Live materialized views over the PostgreSQL protocol.
