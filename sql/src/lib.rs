//! PostgreSQL's meaning: parser, catalog, binder, optimiser and lowering.
