//! The proxy on its standard streams.

use std::io::{self, Write};
use std::iter::Fuse;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{Builder, Scope};

use laas_workflow::Error;

use super::connection::{Admitted, Connection, Proxy};
use super::message::{MAX_CLIENT_BYTES, Message, lines};
use crate::support::lock;

fn write(message: Message) {
    let mut out = io::stdout().lock();
    drop(out.write_all((message.line() + "\n").as_bytes()).and_then(|()| out.flush()));
}

/// Threads take turns to read. The one that reads a request answers it, since handing it to another
/// would be a good part of a read's delay.
struct Client<Lines> {
    connection: Connection,
    input: Mutex<Fuse<Lines>>,
    /// How many threads are reading, or waiting to.
    idle: AtomicUsize,
    fault: OnceLock<io::Error>,
}

impl<Lines: Iterator<Item = io::Result<Vec<u8>>> + Send> Client<Lines> {
    fn next_request(&self) -> Option<Admitted> {
        let mut input = lock(&self.input);
        while self.fault.get().is_none() {
            let line = input.next()?.map_err(|cause| self.fault.set(cause)).ok()?;
            if line.trim_ascii().is_empty() {
                continue;
            }
            match Message::from_client(&line).and_then(|it| self.connection.receive(it)) {
                Ok(None) => {}
                Err(refusal) => write(*refusal),
                // What follows the handshake must find it finished.
                Ok(Some(request)) if request.method == "initialize" => {
                    self.connection.answer(request).into_iter().for_each(write)
                }
                Ok(request) => return request,
            }
        }
        None
    }

    fn work<'s>(&'s self, threads: &'s Scope<'s, '_>) {
        while let Some(request) = self.next_request() {
            // Someone must read on, or this request could not be cancelled.
            let others =
                self.idle.fetch_update(SeqCst, SeqCst, |idle| (idle > 1).then(|| idle - 1));
            if others.is_err()
                && let Err(cause) = Builder::new().spawn_scoped(threads, || self.work(threads))
            {
                drop(self.fault.set(cause));
                break;
            }
            let reply = self.connection.answer(request);
            self.idle.fetch_add(1, SeqCst);
            reply.into_iter().for_each(write);
        }
        self.connection.close();
    }
}

/// Serves one client until its input ends, and then finishes the calls that are under way.
pub fn serve(proxy: Arc<Proxy>) -> Result<(), Error> {
    let failed = |cause| Error::Io { action: "serve", file: "standard input".to_owned(), cause };
    super::interruption::watch(Arc::clone(&proxy)).map_err(failed)?;
    let client = Client {
        connection: Connection::open(proxy, Box::new(write))?,
        input: lines(io::BufReader::new(io::stdin()), MAX_CLIENT_BYTES).fuse().into(),
        idle: 1.into(),
        fault: OnceLock::new(),
    };
    std::thread::scope(|threads| client.work(threads));
    client.fault.into_inner().map(failed).map_or(Ok(()), Err)
}
