//! The proxy on its standard streams.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use laas_workflow::Error;

use super::connection::{Connection, Proxy};
use super::message::{MAX_CLIENT_BYTES, Message, lines};
use crate::support::lock;

fn write(message: Message) {
    let mut out = io::stdout().lock();
    drop(out.write_all((message.line() + "\n").as_bytes()).and_then(|()| out.flush()));
}

/// Serves one client until its input ends, and then finishes the calls that are under way.
pub fn serve(proxy: Arc<Proxy>) -> Result<(), Error> {
    let failed = |cause| Error::Io { action: "serve", file: "standard input".to_owned(), cause };
    super::interruption::watch(Arc::clone(&proxy)).map_err(failed)?;
    let connection = &Connection::open(proxy, Box::new(write))?;
    let answer = |request| connection.answer(request).into_iter().for_each(write);
    let ((requests, queue), idle) = (channel(), &AtomicUsize::new(0));
    let queue = &Mutex::new(queue);
    let work = move || {
        for request in std::iter::from_fn(|| lock(queue).recv().ok()) {
            let reply = connection.answer(request);
            idle.fetch_add(1, SeqCst);
            reply.into_iter().for_each(write);
        }
    };
    let served = std::thread::scope(move |threads| {
        let read = lines(io::stdin().lock(), MAX_CLIENT_BYTES).try_for_each(|line| {
            let line = line?;
            if line.trim_ascii().is_empty() {
                return Ok(());
            }
            match Message::from_client(&line).and_then(|message| connection.receive(message)) {
                Ok(None) => {}
                Err(refusal) => write(*refusal),
                // What follows the handshake must find it finished.
                Ok(Some(request)) if request.method == "initialize" => answer(request),
                Ok(Some(request)) => {
                    if idle.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).is_err() {
                        std::thread::Builder::new().spawn_scoped(threads, work)?;
                    }
                    drop(requests.send(request));
                }
            }
            Ok(())
        });
        connection.close();
        drop(requests);
        read
    });
    served.map_err(failed)
}
