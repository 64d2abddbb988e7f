//! The server behind the proxy, and the requests that wait for it.

mod http;
mod program;
mod replies;

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use laas_workflow::Error;
use replies::Replies;
pub(super) use replies::{Listener, Reply};
use serde_json::json;

use super::message::Message;

/// Where the server is.
#[derive(Clone)]
pub enum Target {
    /// A program that speaks on its standard streams, and its arguments.
    Program(OsString, Vec<OsString>),
    /// The address of a streamable HTTP server.
    Url(String),
}

enum Transport {
    Program(program::Program),
    Http(http::Session),
}

/// Requests get ids of the proxy's own, so a server can answer only what it was asked.
pub(super) struct Upstream {
    transport: Transport,
    replies: Arc<Replies>,
    next_id: AtomicU64,
    timeout: Duration,
}

impl Upstream {
    /// `listener` is given the server's own requests and notifications.
    pub fn start(target: &Target, timeout: Duration, listener: Listener) -> Result<Self, Error> {
        let replies = Arc::new(Replies::new(listener));
        let transport = match target {
            Target::Program(name, arguments) => {
                Transport::Program(program::Program::start(name, arguments, Arc::clone(&replies))?)
            }
            Target::Url(url) => {
                Transport::Http(http::Session::new(url, timeout, Arc::clone(&replies))?)
            }
        };
        Ok(Self { transport, replies, next_id: AtomicU64::new(1), timeout })
    }

    pub fn has_ended(&self) -> bool {
        self.replies.has_ended()
    }

    /// Sends a message and waits for no reply.
    pub fn send(&self, message: &Message) {
        match &self.transport {
            Transport::Program(program) => program.send(message),
            Transport::Http(session) => session.send(message),
        }
    }

    /// Notes the version of the protocol that the handshake has agreed on.
    pub fn agree(&self, version: &str) {
        if let Transport::Http(session) = &self.transport {
            session.agree(version);
        }
    }

    pub fn ask(&self, request: Message) -> Reply {
        self.ask_on(request, channel())
    }

    /// Whoever has another sender of this channel can end the wait.
    pub fn ask_on(
        &self,
        request: Message,
        (sender, waiting): (Sender<Reply>, Receiver<Reply>),
    ) -> Reply {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.replies.expect(id, sender);
        self.send(&Message { id: Some(id.into()), ..request });
        let late = |_| Err(format!("the server did not answer within {:?}", self.timeout));
        let reply = waiting.recv_timeout(self.timeout).unwrap_or_else(late);
        if self.replies.abandon(id) {
            self.send(&Message::call("notifications/cancelled", &json!({"requestId": id})));
        }
        reply
    }
}
