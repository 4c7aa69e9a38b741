mod bad_input;
mod command_line;
mod copy;
mod crashes;
mod differential;
mod examples;
mod protocol;
mod support;
