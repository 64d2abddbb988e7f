//! The gate over HTTP.

mod handler;
mod metrics;
mod openapi;
mod worker;

use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use jiff::Timestamp;
use laas_evidence::SecretKey;
use laas_gate::live::Period;
pub use openapi::openapi;
use tokio::sync::Semaphore;

use crate::store::Store;
use crate::{Error, Keeper, Verifiers};

/// More connections than this wait to be accepted.
const MAX_CONNECTIONS: usize = 900;
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_HEADER_BYTES: usize = 16 << 10;
/// For a request's headers, which also ends an idle connection, and again for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that does not read its answers cannot hold a connection for longer.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(3600);
/// Calls of verifiers that run at once. Four times as many may wait.
const MAX_VERIFIER_CALLS: usize = 64;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a server reads the time.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// A gate that is ready to serve.
pub struct Server {
    /// Its state.
    pub keeper: Keeper,
    /// A key with the role `gate`, for its anchors.
    pub key: SecretKey,
    /// The verifiers that it calls itself.
    pub verifiers: Arc<dyn Verifiers>,
    /// The longest that an entry waits for an anchor.
    pub anchor_every: Period,
    /// The time.
    pub clock: Clock,
}

/// A line for the operator. A full disk or a closed pipe must not stop the gate from blocking.
pub(crate) fn log(message: std::fmt::Arguments) {
    drop(writeln!(std::io::stderr(), "{:.0} {message}", Timestamp::now()));
}

impl Server {
    /// Serves until SIGINT or SIGTERM. `ready` is called once requests will be answered.
    pub fn run(self, listener: TcpListener, ready: impl FnOnce()) -> Result<(), Error> {
        self.run_until(listener, || {
            let stop = stop_signal()?;
            ready();
            Ok(stop)
        })
    }

    /// Serves until the future that `stop` makes ends. Requests under way are then answered, and
    /// the trace is anchored.
    pub fn run_until<F: Future>(
        mut self,
        listener: TcpListener,
        stop: impl FnOnce() -> std::io::Result<F>,
    ) -> Result<(), Error> {
        let failed = |cause| Error::Unavailable(format!("the server cannot run: {cause}"));
        self.keeper.transact((self.clock)(), |session| session.anchor(&self.key))?;
        let credentials = Store::open(self.keeper.folder())?;
        let metrics = Arc::new(metrics::Metrics::new());
        let (verifiers, clock) = (Arc::clone(&self.verifiers), Arc::clone(&self.clock));
        let (queue, worker) = worker::start(self, Arc::clone(&metrics));
        let router = handler::router(queue, credentials, verifiers, clock, metrics);

        // One thread reads requests and one decides. More would only wait for the same disk.
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime
            .enable_all()
            .max_blocking_threads(MAX_VERIFIER_CALLS)
            .build()
            .map_err(failed)?;
        runtime.block_on(async { accept(listener, router, stop()?).await }).map_err(failed)?;
        drop(runtime);
        worker
            .join()
            .unwrap_or_else(|_| Err(Error::Unavailable("the gate's keeper stopped".to_owned())))
    }
}

async fn accept(
    listener: TcpListener,
    router: axum::Router,
    stop: impl Future,
) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let (places, open) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new());
    let mut protocol = http1::Builder::new();
    protocol
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES);
    let accepting = async {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely there are no file descriptors left, until a connection closes.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            drop(stream.set_nodelay(true));
            let service = TowerToHyperService::new(router.clone());
            let connection = open.watch(protocol.serve_connection(TokioIo::new(stream), service));
            tokio::spawn(async move {
                drop(tokio::time::timeout(CONNECTION_LIFETIME, connection).await);
                drop(place);
            });
        }
    };
    tokio::select! {
        () = accepting => {}
        _ = stop => {}
    }
    drop(listener);
    drop(tokio::time::timeout(SHUTDOWN_TIMEOUT, open.shutdown()).await);
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}
