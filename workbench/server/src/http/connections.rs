//! Accepts connections, and keeps room for the proxy however many others are open.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use laas_evidence::Name;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};

use crate::{Caller, CallerRole, Error, Transport, lock};

/// At this many, each new connection turns out the oldest that has shown no token.
const MAX_CONNECTIONS: usize = 900;
/// These two leave room for connections that have yet to show a token.
const MAX_OF_PROXIES: usize = 600;
const MAX_OF_OTHERS: usize = 256;
/// For one name that is not a proxy's, so that an actor cannot shut the operators out.
const MAX_OF_ONE: usize = 128;
const MAX_HEADER_BYTES: usize = 16 << 10;
/// For a request's headers, which also ends an idle connection, and again for its body.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that does not read its answers cannot hold a connection for longer.
const LIFETIME: Duration = Duration::from_secs(3600);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// Who has connections open.
#[derive(Default)]
struct OpenConnections {
    /// The oldest first, each with the signal that turns it out.
    anonymous: BTreeMap<u64, Arc<Notify>>,
    /// Proxies are counted together, under no name.
    known: HashMap<Option<Name>, usize>,
}

impl OpenConnections {
    fn turn_out_oldest(&mut self) {
        self.anonymous.pop_first().iter().for_each(|(_, signal)| signal.notify_one());
    }
}

/// One connection's place in the census.
pub(super) struct ConnectionSlot {
    census: Arc<Mutex<OpenConnections>>,
    number: u64,
    holder: OnceLock<Option<Name>>,
}

impl ConnectionSlot {
    /// Counts the connection as this caller's, the first time that it shows a token.
    pub fn claim(&self, caller: &Caller) -> Result<(), Error> {
        if self.holder.get().is_some() {
            return Ok(());
        }
        let mut census = lock(&self.census);
        let holder = (caller.role != CallerRole::Proxy).then(|| caller.name.clone());
        let own = census.known.get(&holder).copied().unwrap_or(0);
        let others = || {
            census.known.iter().filter_map(|(name, n)| name.as_ref().and(Some(n))).sum::<usize>()
        };
        let full = match holder {
            None => own >= MAX_OF_PROXIES,
            Some(_) => own >= MAX_OF_ONE || others() >= MAX_OF_OTHERS,
        };
        // One that has just been turned out must not start on anything.
        if full || census.anonymous.remove(&self.number).is_none() {
            return Err(Error::Busy("connections"));
        }
        census.known.insert(self.holder.get_or_init(|| holder).clone(), own + 1);
        Ok(())
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let mut census = lock(&self.census);
        census.anonymous.remove(&self.number);
        if let Some(open) = self.holder.get().and_then(|holder| census.known.get_mut(holder)) {
            *open = open.saturating_sub(1);
        }
    }
}

pub(super) async fn accept(
    listener: std::net::TcpListener,
    transport: &Transport,
    router: axum::Router,
    stop: impl Future,
) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let (census, stopping) = (Arc::<Mutex<OpenConnections>>::default(), watch::Sender::new(()));
    let accepting = async {
        for number in 0.. {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely there are no file descriptors left, until a connection closes.
                lock(&census).turn_out_oldest();
                tokio::time::sleep(Duration::from_millis(1)).await;
                continue;
            };
            let turned_out = Arc::new(Notify::new());
            {
                let mut open = lock(&census);
                if open.anonymous.len() + open.known.values().sum::<usize>() >= MAX_CONNECTIONS {
                    open.turn_out_oldest();
                }
                open.anonymous.insert(number, Arc::clone(&turned_out));
            }
            let place =
                ConnectionSlot { census: Arc::clone(&census), number, holder: OnceLock::new() };
            let (transport, router) = (transport.clone(), router.clone());
            tokio::spawn(greet(stream, transport, router, place, turned_out, stopping.subscribe()));
            // It reads its first request before a flood of others can make it the oldest.
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        () = accepting => {}
        _ = stop => {}
    }
    drop(listener);
    stopping.send_replace(());
    drop(tokio::time::timeout(SHUTDOWN_TIMEOUT, stopping.closed()).await);
    Ok(())
}

/// A connection in its TLS handshake has shown no token, and is turned out as any such is.
async fn greet(
    stream: TcpStream,
    transport: Transport,
    router: axum::Router,
    place: ConnectionSlot,
    turned_out: Arc<Notify>,
    mut stopping: watch::Receiver<()>,
) {
    drop(stream.set_nodelay(true));
    let Transport::Tls(acceptor) = transport else {
        return serve(stream, router, place, turned_out, stopping).await;
    };
    let shaken = tokio::select! {
        () = turned_out.notified() => return,
        _ = stopping.changed() => return,
        shaken = tokio::time::timeout(READ_TIMEOUT, acceptor.accept(stream)) => shaken,
    };
    if let Ok(Ok(stream)) = shaken {
        serve(stream, router, place, turned_out, stopping).await;
    }
}

async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    router: axum::Router,
    place: ConnectionSlot,
    turned_out: Arc<Notify>,
    mut stopping: watch::Receiver<()>,
) {
    let (router, place) = (TowerToHyperService::new(router), Arc::new(place));
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(Arc::clone(&place));
        router.call(request)
    });
    {
        let mut protocol = http1::Builder::new();
        protocol
            .timer(TokioTimer::new())
            .header_read_timeout(READ_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES);
        let mut connection = pin!(protocol.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            () = turned_out.notified() => {}
            _ = &mut connection => return,
            _ = async { tokio::time::timeout(LIFETIME, stopping.changed()).await } => {
                connection.as_mut().graceful_shutdown();
                return drop(tokio::time::timeout(SHUTDOWN_TIMEOUT, connection).await);
            }
        }
    }
    let body = super::response::failure(Error::Busy("connections without a token").to_string());
    let head =
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
    let answer = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    drop(stream.write_all(answer.as_bytes()).now_or_never());
}
