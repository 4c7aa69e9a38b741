//! A connection's bytes, in the clear or through TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use rustls::{ServerConnection, Stream};

use crate::Tls;

pub struct Transport<'a> {
    pub stream: &'a TcpStream,
    tls: Option<Box<ServerConnection>>,
}

impl<'a> Transport<'a> {
    pub fn new(stream: &'a TcpStream) -> Self {
        Self { stream, tls: None }
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub fn encrypt(&mut self, tls: &Tls) -> io::Result<()> {
        self.tls = Some(Box::new(ServerConnection::new(tls.0.clone()).map_err(io::Error::other)?));
        Ok(())
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return self.stream.write_all(bytes) };
        let mut stream = Stream::new(&mut **tls, &mut self.stream);
        stream.write_all(bytes).and_then(|()| stream.flush())
    }

    /// Writes to the socket once, and takes what is dealt with off `bytes`, even if it then fails.
    /// Tells whether nothing is left to send.
    pub fn send_some(&mut self, bytes: &mut &[u8]) -> io::Result<bool> {
        let Some(tls) = &mut self.tls else {
            if !bytes.is_empty() {
                *bytes = &bytes[self.stream.write(bytes)?..];
            }
            return Ok(bytes.is_empty());
        };
        *bytes = &bytes[tls.writer().write(bytes)?..];
        if tls.wants_write() {
            tls.write_tls(&mut self.stream)?;
        }
        Ok(bytes.is_empty() && !tls.wants_write())
    }
}

impl Read for Transport<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => Stream::new(&mut **tls, &mut self.stream).read(buffer),
            None => self.stream.read(buffer),
        }
    }
}
