//! Connections, each of which carries one request. hyper frames them, within our limits of size and time.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::Http;
use super::message::{Refusal, Request, Response};

/// Beyond this many at once, connections are closed unanswered.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_BODY_BYTES: usize = 1 << 20;
/// For the whole request, however slowly it keeps coming, and for each write.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a refused client may go on sending before it reads why.
const LINGER: Duration = Duration::from_secs(1);
const TLS_HANDSHAKE: u8 = 0x16;

struct Connection {
    http: Arc<Http>,
    peer: SocketAddr,
    /// A second handle on the socket, through which a session asks who its client is, and whether
    /// the client is still there.
    socket: Arc<std::net::TcpStream>,
    /// Told when the whole request has arrived.
    received: Notify,
    _place: OwnedSemaphorePermit,
}

pub async fn accept_all(listener: TcpListener, http: Arc<Http>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        if let Err(error) = accept(&listener, &http, &places).await {
            tracing::warn!("could not accept an HTTP connection: {error}");
            sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn accept(
    listener: &TcpListener,
    http: &Arc<Http>,
    places: &Arc<Semaphore>,
) -> io::Result<()> {
    let (stream, peer) = listener.accept().await?;
    let Ok(place) = places.clone().try_acquire_owned() else { return Ok(()) };
    let socket = stream.into_std()?;
    let stream = TcpStream::from_std(socket.try_clone()?)?;
    let (http, socket) = (http.clone(), Arc::new(socket));
    let connection = Connection { http, peer, socket, received: Notify::new(), _place: place };
    tokio::spawn(Arc::new(connection).run(stream));
    Ok(())
}

impl Connection {
    async fn run(self: Arc<Self>, mut stream: TcpStream) {
        let is_late = async { timeout(PATIENCE, self.received.notified()).await.is_err() };
        let is_in_time = tokio::select! {
            // An error means that the client has gone, or has been told what was wrong.
            _ = self.serve(&mut stream) => true,
            true = is_late => false,
        };
        if is_in_time {
            // Closing with input unread would reset the connection, and could lose the response.
            self.socket.shutdown(Shutdown::Write).ok();
            timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.ok();
        }
        // A statement that still runs stops when it finds the socket closed.
        self.socket.shutdown(Shutdown::Both).ok();
    }

    /// The client's first byte tells whether it speaks TLS.
    async fn serve(self: &Arc<Self>, stream: &mut TcpStream) -> io::Result<()> {
        let mut first = [0];
        stream.set_nodelay(true)?;
        stream.peek(&mut first).await?;
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(PATIENCE));
        let stream = pin!(stream);
        match &self.http.access.tls {
            Some(tls) if first == [TLS_HANDSHAKE] => {
                self.exchange(TlsAcceptor::from(tls.0.clone()).accept(stream).await?, true).await
            }
            _ => self.exchange(stream, false).await,
        }
    }

    async fn exchange(
        self: &Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        is_encrypted: bool,
    ) -> io::Result<()> {
        let service = service_fn(|request| self.clone().respond(request, is_encrypted));
        http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .title_case_headers(true)
            .max_header_size(MAX_HEAD_BYTES)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .map_err(io::Error::other)
    }

    async fn respond(
        self: Arc<Self>,
        request: hyper::Request<Incoming>,
        is_encrypted: bool,
    ) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let too_long = || {
            let why = format!("a request may have {} MiB", MAX_BODY_BYTES >> 20);
            Ok(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why).into())
        };
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return too_long();
        }
        let body = match Limited::new(body, MAX_BODY_BYTES).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return too_long(),
            Err(error) => return Err(io::Error::other(error)),
        };
        self.received.notify_one();
        let request =
            Request { peer: self.peer, socket: self.socket.clone(), is_encrypted, head, body };
        // Logging in and reading metrics both block.
        let answer = tokio::task::spawn_blocking(move || self.http.answer(&request)).await?;
        Ok(answer.unwrap_or_else(Response::from))
    }
}
