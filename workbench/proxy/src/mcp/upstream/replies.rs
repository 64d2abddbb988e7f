//! Hands each of a server's messages to whoever waits for it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::mpsc::Sender;

use crate::mcp::message::Message;
use crate::support::lock;

/// The server's answer, or why there is none.
pub type Reply = Result<Message, String>;
pub type Listener = Box<dyn Fn(Message) + Send + Sync>;

const ENDED: &str = "the server has ended";

pub struct Replies {
    /// There is none once the server has ended.
    waiting: Mutex<Option<HashMap<u64, Sender<Reply>>>>,
    listener: Listener,
}

impl Replies {
    pub fn new(listener: Listener) -> Self {
        Self { waiting: Mutex::new(Some(HashMap::new())), listener }
    }

    pub fn expect(&self, id: u64, sender: Sender<Reply>) {
        match lock(&self.waiting).as_mut() {
            Some(waiting) => drop(waiting.insert(id, sender)),
            None => drop(sender.send(Err(ENDED.to_owned()))),
        }
    }

    fn take(&self, id: u64) -> Option<Sender<Reply>> {
        lock(&self.waiting).as_mut()?.remove(&id)
    }

    /// Says whether the request was still unanswered.
    pub fn abandon(&self, id: u64) -> bool {
        self.take(id).is_some()
    }

    /// The first answer to a request is the only one.
    pub fn answer(&self, id: u64, reply: Reply) {
        if let Some(sender) = self.take(id) {
            drop(sender.send(reply));
        }
    }

    /// What is not a message is passed over, since many servers print more than the protocol.
    pub fn receive(&self, text: &[u8]) {
        let Some(message) = Message::from_server(text) else { return };
        match (&message.method, message.id.as_ref().and_then(|id| id.as_u64())) {
            (Some(_), _) => (self.listener)(Message { result: None, error: None, ..message }),
            (None, Some(id)) => self.answer(id, Ok(Message { params: None, ..message })),
            (None, None) => {}
        }
    }

    pub fn end(&self) {
        for sender in lock(&self.waiting).take().into_iter().flat_map(HashMap::into_values) {
            drop(sender.send(Err(ENDED.to_owned())));
        }
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.waiting).is_none()
    }
}
