//! The proxy on its standard streams.

use std::io::{self, Write};
use std::sync::Arc;

use laas_workflow::Error;

use super::connection::{Connection, Proxy};
use super::message::{MAX_CLIENT_BYTES, Message, lines};

fn write(message: Message) {
    let mut out = io::stdout().lock();
    drop(out.write_all((message.line() + "\n").as_bytes()).and_then(|()| out.flush()));
}

/// Serves one client until its input ends, and then finishes the calls that are under way.
pub fn serve(proxy: Arc<Proxy>) -> Result<(), Error> {
    let connection = &Connection::open(proxy, Box::new(write))?;
    let served = std::thread::scope(|threads| {
        let read = lines(io::stdin().lock(), MAX_CLIENT_BYTES).try_for_each(|line| {
            let line = line?;
            if line.trim_ascii().is_empty() {
                return Ok(());
            }
            let answer = |request| connection.answer(request).into_iter().for_each(write);
            match Message::from_client(&line).and_then(|message| connection.receive(message)) {
                Ok(None) => {}
                Err(refusal) => write(refusal),
                // What follows the handshake must find it finished.
                Ok(Some(request)) if request.method == "initialize" => answer(request),
                Ok(Some(request)) => {
                    std::thread::Builder::new().spawn_scoped(threads, move || answer(request))?;
                }
            }
            Ok(())
        });
        connection.close();
        read
    });
    served.map_err(|cause| Error::Io { action: "read", file: "standard input".to_owned(), cause })
}
