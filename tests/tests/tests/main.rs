//! Black-box tests of the binary, linked once.

mod access;
mod bad_input;
mod bystanders;
mod catalogs;
mod cluster;
mod command_line;
mod connections;
mod copy;
mod crashes;
mod differential;
mod dumps;
mod examples;
mod file_sinks;
mod file_sources;
mod file_spellings;
mod fuzz;
mod http;
mod limits;
mod modules;
mod monitoring;
mod pausing;
mod persist;
mod protocol;
mod secret_keys;
mod stored_formats;
#[cfg(target_os = "linux")]
mod strangers;
mod subscribe;
mod support;
mod unreadable_records;
mod upkeep;
mod view_privileges;
