//! Runs sqllogictest files against Freshet or any PostgreSQL.
