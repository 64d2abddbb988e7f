//! A server that the proxy starts, and speaks to on its standard streams.

use std::ffi::OsString;
use std::io::{self, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use laas_workflow::Error;

use super::replies::Replies;
use crate::mcp::message::{MAX_SERVER_BYTES, Message, lines};
use crate::support::spawn;

/// How long it has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

pub struct Program {
    child: Child,
    /// A thread does the writing, so that a server that does not read cannot outlast a timeout.
    input: Option<Sender<String>>,
}

impl Program {
    pub fn start(
        name: &OsString,
        arguments: &[OsString],
        replies: Arc<Replies>,
    ) -> Result<Self, Error> {
        let mut command = Command::new(name);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        // With the gate's token, a server could report its own effects.
        laas_runner::withhold_variables(&mut command, "LAAS_GATE_");
        laas_runner::withhold_variables(&mut command, "LAAS_MCP_");
        let started = command.spawn().and_then(|mut child| {
            let (streams, (input, queued)) =
                (child.stdin.take().zip(child.stdout.take()), channel());
            let program = Self { child, input: Some(input) };
            let (mut to, from) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
            spawn(move || drop(queued.iter().try_for_each(|line| to.write_all(line.as_bytes()))))?;
            spawn(move || {
                let read = lines(BufReader::new(from), MAX_SERVER_BYTES).map_while(Result::ok);
                read.for_each(|line| replies.receive(&line));
                replies.end();
            })?;
            Ok(program)
        });
        started.map_err(Error::io("start", name.as_ref()))
    }

    pub fn send(&self, message: &Message) {
        drop(self.input.as_ref().map(|input| input.send(message.line() + "\n")));
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.input = None;
        let until = Instant::now() + GRACE;
        while self.child.try_wait().is_ok_and(|ended| ended.is_none()) && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(10));
        }
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
