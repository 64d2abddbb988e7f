//! The gate over HTTP. It translates, and limits what callers can hold; it decides nothing.

mod bodies;
mod connections;
mod handler;
mod openapi;
mod response;
mod routes;

use std::net::TcpListener;

pub use openapi::openapi;
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use crate::{Error, GateService, Transport};

/// A gate that is ready to serve, and how its callers reach it.
pub struct Server(pub GateService, pub Transport);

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
        self,
        listener: TcpListener,
        stop: impl FnOnce() -> std::io::Result<F>,
    ) -> Result<(), Error> {
        let served = std::thread::scope(|threads| {
            self.1.url(listener.local_addr()?).map_err(std::io::Error::other)?;
            // One thread reads requests and one decides; more would only wait for the same disk.
            // A third parses large bodies, so that nobody else waits for that.
            let [reader, parser] =
                [(); 2].map(|()| Builder::new_current_thread().enable_all().build());
            let (reader, parser, (_running, ended)) = (reader?, parser?, oneshot::channel::<()>());
            let router = handler::router(self.0.clone(), parser.handle().clone());
            std::thread::Builder::new().spawn_scoped(threads, move || parser.block_on(ended))?;
            reader.block_on(async { connections::accept(listener, &self.1, router, stop()?).await })
        });
        let stopped = self.0.stop();
        served.map_err(|cause| Error::Unavailable(format!("the server cannot run: {cause}")))?;
        stopped
    }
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
