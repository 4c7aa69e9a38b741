//! Opens the port.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use freshet_types::{Error, Result, SqlState};

/// `flag` is the one that gave the address.
pub fn bind(address: &str, flag: &str) -> Result<TcpListener> {
    let refusal = |cause: &dyn std::fmt::Display, hint: &str| {
        Error::new(SqlState::IO_ERROR, format!("cannot listen on {address}: {cause}"))
            .with_hint(hint)
    };
    let form = "Give HOST:PORT, such as 127.0.0.1:6543.";
    let candidates = address.to_socket_addrs().map_err(|error| refusal(&error, form))?;
    // Of the two addresses that "localhost" may have, more clients try IPv4.
    let chosen = candidates
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| refusal(&"the name has no address", form))?;
    TcpListener::bind(chosen).map_err(|error| {
        let hint = &format!("Choose another with {flag}.");
        match error.kind() {
            ErrorKind::AddrInUse => refusal(&"the port is already in use", hint),
            _ => refusal(&error, hint),
        }
    })
}
