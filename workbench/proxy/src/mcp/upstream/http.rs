//! A server that speaks streamable HTTP. No request is ever sent twice.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use laas_runner::http;
use laas_workflow::Error;
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

use super::replies::Replies;
use crate::mcp::message::{MAX_SERVER_BYTES, Message, lines};
use crate::support::{lock, spawn};

/// The variable that holds the server's bearer token, if it needs one.
const TOKEN_VARIABLE: &str = "LAAS_MCP_UPSTREAM_TOKEN";
const SESSION_HEADER: &str = "mcp-session-id";
/// For a message that gets no reply.
const ACCEPT_WITHIN: Duration = Duration::from_secs(5);

pub struct Session(Arc<Endpoint>);

struct Endpoint {
    url: String,
    agent: Agent,
    headers: Mutex<BTreeMap<&'static str, String>>,
    replies: Arc<Replies>,
}

impl Session {
    pub fn new(url: &str, timeout: Duration, replies: Arc<Replies>) -> Result<Self, Error> {
        let token = std::env::var(TOKEN_VARIABLE).ok();
        let loopback = http::is_loopback(url, token.is_some()).map_err(|_| {
            let help =
                "give an http or https address with no password or query; a token needs https";
            Error::request("the MCP server's address cannot be used", help)
        })?;
        let mut headers =
            BTreeMap::from([("accept", "application/json, text/event-stream".into())]);
        headers.extend(token.map(|token| ("authorization", format!("Bearer {}", token.trim()))));
        let (url, agent) = (url.to_owned(), http::agent(loopback, timeout + ACCEPT_WITHIN, 8));
        Ok(Self(Arc::new(Endpoint { url, agent, headers: headers.into(), replies })))
    }

    /// The server's own messages come on a stream that opens once the handshake is over.
    pub fn agree(&self, version: &str) {
        lock(&self.0.headers).insert("mcp-protocol-version", version.to_owned());
        let endpoint = Arc::clone(&self.0);
        drop(spawn(move || {
            let request = endpoint.prepared(endpoint.agent.get(&endpoint.url));
            drop(endpoint.read(request.config().timeout_global(None).build().call()));
        }));
    }

    pub fn send(&self, message: &Message) {
        let (endpoint, body) = (Arc::clone(&self.0), message.line());
        let request =
            endpoint.prepared(endpoint.agent.post(&endpoint.url)).content_type("application/json");
        let Some(id) = message.method.as_ref().and(message.id.as_ref()).and_then(|id| id.as_u64())
        else {
            return drop(request.config().timeout_global(Some(ACCEPT_WITHIN)).build().send(body));
        };
        let started = spawn(move || {
            let why = endpoint.read(request.send(body)).err();
            endpoint.replies.answer(id, Err(why.unwrap_or("the server sent no answer".to_owned())));
        });
        started.unwrap_or_else(|cause| self.0.replies.answer(id, Err(cause.to_string())));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let request = self.0.prepared(self.0.agent.delete(&self.0.url));
        drop(request.config().timeout_global(Some(ACCEPT_WITHIN)).build().call());
    }
}

impl Endpoint {
    fn prepared<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        lock(&self.headers)
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value))
    }

    /// Hands on the one message in a response, or each in its stream of events.
    fn read(&self, response: Result<Response<Body>, ureq::Error>) -> Result<(), String> {
        let failed =
            |cause: &dyn std::fmt::Display| format!("the server cannot be reached: {cause}");
        let response = response.map_err(|cause| failed(&cause))?;
        if !response.status().is_success() {
            return Err(format!("the server answered {}", response.status()));
        }
        if let Some(id) = response.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()) {
            lock(&self.headers).entry(SESSION_HEADER).or_insert_with(|| id.to_owned());
        }
        let is_stream = response.body().mime_type() == Some("text/event-stream");
        let mut body = response.into_body();
        let body = body.with_config().limit(MAX_SERVER_BYTES as u64);
        if !is_stream {
            self.replies.receive(&body.read_to_vec().map_err(|cause| failed(&cause))?);
            return Ok(());
        }
        let mut data = Vec::new();
        for line in lines(BufReader::new(body.reader()), MAX_SERVER_BYTES) {
            let line = line.map_err(|cause| failed(&cause))?;
            data.extend(line.strip_prefix(b"data:").unwrap_or_default());
            if line.trim_ascii().is_empty() {
                self.replies.receive(&std::mem::take(&mut data));
            }
        }
        Ok(())
    }
}
