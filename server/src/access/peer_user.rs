//! Which operating-system user is at the other end of a loopback connection.
//!
//! Linux answers through sock_diag(7). A request that names both ends of a connection is one lookup
//! in the kernel's hash table, however many sockets the machine has. Other systems cannot say.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};

const ROOT: u32 = 0;

/// Whether the client of an accepted connection is this process's user, or root.
pub fn is_trusted(stream: &TcpStream) -> bool {
    user_of(stream).is_ok_and(|user| user == own_user() || user == ROOT)
}

/// Whether the system can tell users apart, as a trial with a connection of our own shows.
pub fn is_available() -> bool {
    let trial = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let _client = TcpStream::connect(listener.local_addr()?)?;
        user_of(&listener.accept()?.0)
    };
    trial().is_ok() && !shares_number_with_strangers()
}

/// In a user namespace, everybody outside it appears as one "overflow" user, who may be ours.
fn shares_number_with_strangers() -> bool {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let overflow = read("/proc/sys/kernel/overflowuid").trim().parse().unwrap_or(65_534);
    let maps_everybody = read("/proc/self/uid_map").split_whitespace().eq(["0", "0", "4294967295"]);
    !maps_everybody && [own_user(), ROOT].contains(&overflow)
}

fn own_user() -> u32 {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::geteuid() }
}

fn user_of(stream: &TcpStream) -> io::Result<u32> {
    let user = sock_diag::owner(stream.peer_addr()?, stream.local_addr()?)?;
    // After a reset, another user's connection may have taken the same ports. This call fails then.
    stream.peer_addr()?;
    Ok(user)
}

#[cfg(not(target_os = "linux"))]
mod sock_diag {
    use std::io;
    use std::net::SocketAddr;

    pub fn owner(_source: SocketAddr, _destination: SocketAddr) -> io::Result<u32> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(target_os = "linux")]
mod sock_diag {
    use std::io::{self, Read};
    use std::net::{IpAddr, SocketAddr};

    use socket2::{Socket, Type};

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    /// Of `nlmsghdr` with `inet_diag_req_v2`, and with `inet_diag_msg`.
    const REQUEST_BYTES: u32 = 72;
    const REPLY_BYTES: usize = 88;
    /// Where the reply has these fields.
    const KIND: usize = 4;
    const STATE: usize = 17;
    const USER: usize = 80;
    const INODE: usize = 84;
    /// `TCP_ESTABLISHED`, and the two `FIN_WAIT` states of a client that has finished sending.
    const CONNECTED: [u8; 3] = [1, 4, 5];

    /// The user who made the open socket that is connected from `source` to `destination`.
    pub fn owner(source: SocketAddr, destination: SocketAddr) -> io::Result<u32> {
        let protocol = Some(libc::NETLINK_SOCK_DIAG.into());
        let mut kernel = Socket::new(libc::AF_NETLINK.into(), Type::DGRAM, protocol)?;
        // The kernel has answered by the time that `send` returns.
        kernel.set_nonblocking(true)?;
        kernel.send(&request(source, destination))?;
        let mut reply = [0; REPLY_BYTES];
        let length = kernel.read(&mut reply)?;
        let number = |at: usize| u32::from_ne_bytes([0, 1, 2, 3].map(|byte| reply[at + byte]));
        let is_found =
            length == REPLY_BYTES && reply[KIND..][..2] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
        // If the connection is gone, the kernel gives any socket that listens on the source's port.
        // A closed socket, as in TIME_WAIT, has no inode, and shows user 0 whoever made it.
        if is_found && CONNECTED.contains(&reply[STATE]) && number(INODE) != 0 {
            return Ok(number(USER));
        }
        Err(io::ErrorKind::NotFound.into())
    }

    /// A connection between mapped addresses is one of IPv4, whatever the families of its sockets.
    fn request(source: SocketAddr, destination: SocketAddr) -> Vec<u8> {
        let family =
            if source.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let octets = |address: SocketAddr| match address.ip().to_canonical() {
            IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let (sequence_and_sender, any_state, any_interface, no_cookie) =
            ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
        [
            &REQUEST_BYTES.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
            &sequence_and_sender,
            &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
            &any_state,
            &source.port().to_be_bytes(),
            &destination.port().to_be_bytes(),
            &octets(source),
            &octets(destination),
            &any_interface,
            &no_cookie,
        ]
        .concat()
    }
}
