//! One connection, in the clear or through TLS. One thread may send while another receives.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// On the wire: the number of parts, and each with its length.
pub type Message = Vec<Vec<u8>>;

/// Shorter parts share a packet. It is also as much as rustls takes at once.
const BUFFER_BYTES: usize = 32 << 10;

/// Clones are the same connection, which closes with the last of them.
#[derive(Clone)]
pub struct Link(pub(crate) Arc<Connection>);

pub(crate) struct Connection {
    socket: Socket,
    incoming: Mutex<BufReader<Socket>>,
    /// It is never locked while the socket is waited for.
    tls: Option<Mutex<rustls::Connection>>,
}

#[derive(Clone)]
struct Socket(Arc<TcpStream>);

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Link {
    pub(crate) fn new(socket: TcpStream, tls: Option<rustls::Connection>) -> Self {
        let socket = Socket(Arc::new(socket));
        let incoming = Mutex::new(BufReader::with_capacity(BUFFER_BYTES, socket.clone()));
        Self(Arc::new(Connection { socket, incoming, tls: tls.map(Mutex::new) }))
    }

    pub fn send(&self, parts: &[&[u8]]) -> io::Result<()> {
        let mut output = io::BufWriter::with_capacity(BUFFER_BYTES, &*self.0);
        output.write_all(&(parts.len() as u64).to_le_bytes())?;
        for part in parts {
            output.write_all(&(part.len() as u64).to_le_bytes())?;
            output.write_all(part)?;
        }
        output.flush()
    }

    pub fn receive(&self) -> io::Result<Message> {
        let number = || {
            let mut bytes = [0; 8];
            (&*self.0).read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
        };
        let part = |_| {
            let (length, mut part) = (number()?, Vec::new());
            part.try_reserve_exact(length as usize)?;
            (&*self.0).take(length).read_to_end(&mut part)?;
            if part.len() as u64 == length {
                Ok(part)
            } else {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
        };
        (0..number()?).map(part).collect()
    }

    /// Fails whatever waits on it, at both ends.
    pub fn sever(&self) {
        // It may have been closed already.
        let _ = self.0.socket.0.shutdown(Shutdown::Both);
    }

    /// Sleeps on a link that should be quiet, but fails as soon as it closes.
    pub(crate) fn rest(&self, duration: Duration) -> io::Result<()> {
        self.0.socket.0.set_read_timeout(Some(duration))?;
        match self.0.socket.0.peek(&mut [0]) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(cause)
                if !matches!(
                    cause.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                Err(cause)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn set_patience(&self, patience: Option<Duration>) -> io::Result<()> {
        self.0.socket.0.set_read_timeout(patience)?;
        self.0.socket.0.set_write_timeout(patience)
    }
}

impl Read for &Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut incoming = self.incoming.lock();
        let Some(tls) = &self.tls else { return incoming.read(buffer) };
        loop {
            match tls.lock().reader().read(buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            let mut sealed = incoming.fill_buf()?;
            let mut tls = tls.lock();
            let taken = tls.read_tls(&mut sealed)?;
            incoming.consume(taken);
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for &Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut socket = &*self.socket.0;
        let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) else { return socket.write(bytes) };
        let (taken, mut sealed) =
            (tls.writer().write(&bytes[..bytes.len().min(BUFFER_BYTES)])?, Vec::new());
        while tls.wants_write() {
            tls.write_tls(&mut sealed)?;
        }
        drop(tls);
        socket.write_all(&sealed).map(|()| taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
