//! The settings that only tune PostgreSQL. Each is checked and shown as it is there, and has no effect.

use freshet_sql::parameter::{MAX_INTEGER, Quantity, Unit};

use super::definitions::Setter::{Superuser, System};
use super::definitions::{Definition, Kind, setting};

const DESCRIPTION: &str = "No effect: it tunes PostgreSQL.";

const BYTES: Unit = Unit::BYTES;
const KB: Unit = Unit::KILOBYTES;
const PAGES: Unit = Unit::PAGES;
const MB: Unit = Unit::MEGABYTES;
const MS: Unit = Unit::MILLISECONDS;
const SECONDS: Unit = Unit::SECONDS;

const LOG_LEVELS: &[&str] = &[
    "debug5", "debug4", "debug3", "debug2", "debug1", "info", "notice", "warning", "error", "log",
    "fatal", "panic",
];

const fn flag(name: &'static str, default: &'static str) -> Definition {
    setting(name, default, Kind::Bool, DESCRIPTION)
}

const fn choice(
    name: &'static str,
    default: &'static str,
    words: &'static [&'static str],
) -> Definition {
    setting(name, default, Kind::Enum(words), DESCRIPTION)
}

const fn number(name: &'static str, default: &'static str, quantity: Quantity) -> Definition {
    setting(name, default, Kind::Number(quantity), DESCRIPTION)
}

const fn integer(min: f64, max: f64) -> Quantity {
    Quantity::integer(min, max)
}

const fn real(min: f64, max: f64) -> Quantity {
    Quantity::real(min, max)
}

#[rustfmt::skip]
pub static TUNING: &[Definition] = &[
    // The planner, and compiling queries.
    choice("constraint_exclusion", "partition", &["partition", "on", "off"]),
    number("cpu_index_tuple_cost", "0.005", real(0.0, f64::MAX)),
    number("cpu_operator_cost", "0.0025", real(0.0, f64::MAX)),
    number("cpu_tuple_cost", "0.01", real(0.0, f64::MAX)),
    number("cursor_tuple_fraction", "0.1", real(0.0, 1.0)),
    choice("debug_parallel_query", "off", &["off", "on", "regress"]),
    number("default_statistics_target", "100", integer(1.0, 10_000.0)),
    number("effective_cache_size", "4GB", integer(1.0, MAX_INTEGER).of(PAGES)),
    flag("enable_async_append", "on"),
    flag("enable_bitmapscan", "on"),
    flag("enable_gathermerge", "on"),
    flag("enable_group_by_reordering", "on"),
    flag("enable_hashagg", "on"),
    flag("enable_hashjoin", "on"),
    flag("enable_incremental_sort", "on"),
    flag("enable_indexonlyscan", "on"),
    flag("enable_indexscan", "on"),
    flag("enable_material", "on"),
    flag("enable_memoize", "on"),
    flag("enable_mergejoin", "on"),
    flag("enable_nestloop", "on"),
    flag("enable_parallel_append", "on"),
    flag("enable_parallel_hash", "on"),
    flag("enable_partition_pruning", "on"),
    flag("enable_partitionwise_aggregate", "off"),
    flag("enable_partitionwise_join", "off"),
    flag("enable_presorted_aggregate", "on"),
    flag("enable_seqscan", "on"),
    flag("enable_sort", "on"),
    flag("enable_tidscan", "on"),
    number("from_collapse_limit", "8", integer(1.0, MAX_INTEGER)),
    flag("geqo", "on"),
    number("geqo_effort", "5", integer(1.0, 10.0)),
    number("geqo_generations", "0", integer(0.0, MAX_INTEGER)),
    number("geqo_pool_size", "0", integer(0.0, MAX_INTEGER)),
    number("geqo_seed", "0", real(0.0, 1.0)),
    number("geqo_selection_bias", "2", real(1.5, 2.0)),
    number("geqo_threshold", "12", integer(2.0, MAX_INTEGER)),
    number("jit_above_cost", "100000", real(-1.0, f64::MAX)),
    flag("jit_dump_bitcode", "off").set_by(Superuser),
    flag("jit_expressions", "on"),
    number("jit_inline_above_cost", "500000", real(-1.0, f64::MAX)),
    number("jit_optimize_above_cost", "500000", real(-1.0, f64::MAX)),
    flag("jit_tuple_deforming", "on"),
    number("join_collapse_limit", "8", integer(1.0, MAX_INTEGER)),
    number("min_parallel_index_scan_size", "512kB", integer(0.0, 715_827_882.0).of(PAGES)),
    number("min_parallel_table_scan_size", "8MB", integer(0.0, 715_827_882.0).of(PAGES)),
    number("parallel_setup_cost", "1000", real(0.0, f64::MAX)),
    number("parallel_tuple_cost", "0.1", real(0.0, f64::MAX)),
    choice("plan_cache_mode", "auto", &["auto", "force_generic_plan", "force_custom_plan"]),
    number("random_page_cost", "4", real(0.0, f64::MAX)),
    number("recursive_worktable_factor", "10", real(0.001, 1_000_000.0)),
    number("seq_page_cost", "1", real(0.0, f64::MAX)),
    // Memory, parallelism and disk access.
    number("backend_flush_after", "0", integer(0.0, 256.0).of(PAGES)),
    number("bgwriter_delay", "200ms", integer(10.0, 10_000.0).of(MS)).set_by(System),
    number("bgwriter_flush_after", "512kB", integer(0.0, 256.0).of(PAGES)).set_by(System),
    number("bgwriter_lru_maxpages", "100", integer(0.0, 1_073_741_823.0)).set_by(System),
    number("bgwriter_lru_multiplier", "2", real(0.0, 10.0)).set_by(System),
    number("effective_io_concurrency", "1", integer(0.0, 1000.0)),
    number("hash_mem_multiplier", "2", real(1.0, 1000.0)),
    choice("huge_pages", "try", &["off", "on", "try"]).set_by(System),
    number("io_combine_limit", "128kB", integer(1.0, 32.0).of(PAGES)),
    number("logical_decoding_work_mem", "64MB", integer(64.0, MAX_INTEGER).of(KB)),
    number("maintenance_io_concurrency", "10", integer(0.0, 1000.0)),
    number("maintenance_work_mem", "64MB", integer(64.0, MAX_INTEGER).of(KB)),
    number("max_parallel_maintenance_workers", "2", integer(0.0, 1024.0)),
    number("max_parallel_workers", "8", integer(0.0, 1024.0)),
    number("max_parallel_workers_per_gather", "2", integer(0.0, 1024.0)),
    number("max_stack_depth", "2MB", integer(100.0, MAX_INTEGER).of(KB)).set_by(Superuser),
    number("max_worker_processes", "8", integer(0.0, 262_143.0)).set_by(System),
    flag("parallel_leader_participation", "on"),
    number("shared_buffers", "128MB", integer(16.0, 1_073_741_823.0).of(PAGES)).set_by(System),
    number("temp_buffers", "8MB", integer(100.0, 1_073_741_823.0).of(PAGES)),
    number("temp_file_limit", "-1", integer(-1.0, MAX_INTEGER).of(KB)).set_by(Superuser),
    number("work_mem", "4MB", integer(64.0, MAX_INTEGER).of(KB)),
    // Vacuuming.
    flag("autovacuum", "on").set_by(System),
    number("autovacuum_analyze_scale_factor", "0.1", real(0.0, 100.0)).set_by(System),
    number("autovacuum_analyze_threshold", "50", integer(0.0, MAX_INTEGER)).set_by(System),
    number("autovacuum_freeze_max_age", "200000000", integer(100_000.0, 2_000_000_000.0)).set_by(System),
    number("autovacuum_max_workers", "3", integer(1.0, 262_143.0)).set_by(System),
    number("autovacuum_multixact_freeze_max_age", "400000000", integer(10_000.0, 2_000_000_000.0)).set_by(System),
    number("autovacuum_naptime", "1min", integer(1.0, 2_147_483.0).of(SECONDS)).set_by(System),
    number("autovacuum_vacuum_cost_delay", "2ms", real(-1.0, 100.0).of(MS)).set_by(System),
    number("autovacuum_vacuum_cost_limit", "-1", integer(-1.0, 10_000.0)).set_by(System),
    number("autovacuum_vacuum_insert_scale_factor", "0.2", real(0.0, 100.0)).set_by(System),
    number("autovacuum_vacuum_insert_threshold", "1000", integer(-1.0, MAX_INTEGER)).set_by(System),
    number("autovacuum_vacuum_scale_factor", "0.2", real(0.0, 100.0)).set_by(System),
    number("autovacuum_vacuum_threshold", "50", integer(0.0, MAX_INTEGER)).set_by(System),
    number("autovacuum_work_mem", "-1", integer(-1.0, MAX_INTEGER).of(KB)).set_by(System),
    number("vacuum_buffer_usage_limit", "2MB", integer(0.0, 16_777_216.0).of(KB)),
    number("vacuum_cost_delay", "0", real(0.0, 100.0).of(MS)),
    number("vacuum_cost_limit", "200", integer(1.0, 10_000.0)),
    number("vacuum_cost_page_dirty", "20", integer(0.0, 10_000.0)),
    number("vacuum_cost_page_hit", "1", integer(0.0, 10_000.0)),
    number("vacuum_cost_page_miss", "2", integer(0.0, 10_000.0)),
    number("vacuum_failsafe_age", "1600000000", integer(0.0, 2_100_000_000.0)),
    number("vacuum_freeze_min_age", "50000000", integer(0.0, 1_000_000_000.0)),
    number("vacuum_freeze_table_age", "150000000", integer(0.0, 2_000_000_000.0)),
    number("vacuum_multixact_failsafe_age", "1600000000", integer(0.0, 2_100_000_000.0)),
    number("vacuum_multixact_freeze_min_age", "5000000", integer(0.0, 1_000_000_000.0)),
    number("vacuum_multixact_freeze_table_age", "150000000", integer(0.0, 2_000_000_000.0)),
    // Logging and statistics.
    choice("compute_query_id", "auto", &["auto", "regress", "on", "off"]).set_by(Superuser),
    flag("debug_pretty_print", "on"),
    flag("debug_print_parse", "off"),
    flag("debug_print_plan", "off"),
    flag("debug_print_rewritten", "off"),
    number("log_autovacuum_min_duration", "10min", integer(-1.0, MAX_INTEGER).of(MS)).set_by(System),
    flag("log_checkpoints", "on").set_by(System),
    flag("log_connections", "off").set_by(System),
    flag("log_disconnections", "off").set_by(System),
    flag("log_duration", "off").set_by(Superuser),
    choice("log_error_verbosity", "default", &["terse", "default", "verbose"]).set_by(Superuser),
    flag("log_executor_stats", "off").set_by(Superuser),
    flag("log_lock_waits", "off").set_by(Superuser),
    number("log_min_duration_sample", "-1", integer(-1.0, MAX_INTEGER).of(MS)).set_by(Superuser),
    number("log_min_duration_statement", "-1", integer(-1.0, MAX_INTEGER).of(MS)).set_by(Superuser),
    choice("log_min_error_statement", "error", LOG_LEVELS).set_by(Superuser),
    choice("log_min_messages", "warning", LOG_LEVELS).set_by(Superuser),
    number("log_parameter_max_length", "-1", integer(-1.0, 1_073_741_823.0).of(BYTES)).set_by(Superuser),
    number("log_parameter_max_length_on_error", "0", integer(-1.0, 1_073_741_823.0).of(BYTES)),
    flag("log_parser_stats", "off").set_by(Superuser),
    flag("log_planner_stats", "off").set_by(Superuser),
    flag("log_replication_commands", "off").set_by(Superuser),
    choice("log_statement", "none", &["none", "ddl", "mod", "all"]).set_by(Superuser),
    number("log_statement_sample_rate", "1", real(0.0, 1.0)).set_by(Superuser),
    flag("log_statement_stats", "off").set_by(Superuser),
    number("log_temp_files", "-1", integer(-1.0, MAX_INTEGER).of(KB)).set_by(Superuser),
    number("log_transaction_sample_rate", "0", real(0.0, 1.0)).set_by(Superuser),
    choice("stats_fetch_consistency", "cache", &["none", "cache", "snapshot"]),
    flag("trace_notify", "off"),
    flag("trace_sort", "off"),
    flag("track_activities", "on").set_by(Superuser),
    flag("track_counts", "on").set_by(Superuser),
    choice("track_functions", "none", &["none", "pl", "all"]).set_by(Superuser),
    flag("track_io_timing", "off").set_by(Superuser),
    flag("track_wal_io_timing", "off").set_by(Superuser),
    flag("update_process_title", "on").set_by(Superuser),
    // The write-ahead log.
    number("checkpoint_completion_target", "0.9", real(0.0, 1.0)).set_by(System),
    number("checkpoint_flush_after", "256kB", integer(0.0, 256.0).of(PAGES)).set_by(System),
    number("checkpoint_timeout", "5min", integer(30.0, 86_400.0).of(SECONDS)).set_by(System),
    number("checkpoint_warning", "30s", integer(0.0, MAX_INTEGER).of(SECONDS)).set_by(System),
    number("commit_delay", "0", integer(0.0, 100_000.0)).set_by(Superuser),
    number("commit_siblings", "5", integer(0.0, 1000.0)),
    number("max_wal_size", "1GB", integer(2.0, MAX_INTEGER).of(MB)).set_by(System),
    number("min_wal_size", "80MB", integer(2.0, MAX_INTEGER).of(MB)).set_by(System),
    number("wal_buffers", "-1", integer(-1.0, 262_143.0).of(PAGES)).set_by(System),
    choice("wal_compression", "off", &["pglz", "lz4", "zstd", "on", "off"]).set_by(Superuser),
    flag("wal_init_zero", "on").set_by(Superuser),
    flag("wal_recycle", "on").set_by(Superuser),
    number("wal_sender_timeout", "1min", integer(0.0, MAX_INTEGER).of(MS)),
    number("wal_skip_threshold", "2MB", integer(0.0, MAX_INTEGER).of(KB)),
    number("wal_writer_delay", "200ms", integer(1.0, 10_000.0).of(MS)).set_by(System),
    number("wal_writer_flush_after", "1MB", integer(0.0, MAX_INTEGER).of(PAGES)).set_by(System),
    // Connections, locks, and features that Freshet lacks.
    number("client_connection_check_interval", "0", integer(0.0, MAX_INTEGER).of(MS)),
    number("deadlock_timeout", "1s", integer(1.0, MAX_INTEGER).of(MS)).set_by(Superuser),
    choice("debug_logical_replication_streaming", "buffered", &["buffered", "immediate"]),
    choice("default_toast_compression", "pglz", &["pglz", "lz4"]),
    flag("escape_string_warning", "on"),
    flag("event_triggers", "on").set_by(Superuser),
    number("gin_fuzzy_search_limit", "0", integer(0.0, MAX_INTEGER)),
    number("gin_pending_list_limit", "4MB", integer(64.0, MAX_INTEGER).of(KB)),
    choice("icu_validation_level", "warning", &["disabled", "debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"]),
    number("max_locks_per_transaction", "64", integer(10.0, MAX_INTEGER)).set_by(System),
    number("tcp_keepalives_count", "0", integer(0.0, MAX_INTEGER)),
    number("tcp_keepalives_idle", "0", integer(0.0, MAX_INTEGER).of(SECONDS)),
    number("tcp_keepalives_interval", "0", integer(0.0, MAX_INTEGER).of(SECONDS)),
    number("tcp_user_timeout", "0", integer(0.0, MAX_INTEGER).of(MS)),
    choice("xmlbinary", "base64", &["base64", "hex"]),
];
