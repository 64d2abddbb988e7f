//! One client and its server. Every way from the one to a tool of the other is in this file.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use laas_evidence::Name;
use laas_gate::live::{EffectOutcome, RunParts};
use laas_policy::VerifierVerdict;
use laas_server::api::{Proposal, ToolList};
use laas_workflow::Error;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::catalogue::{Catalogue, READS};
use super::interruption;
use super::message::{INTERNAL, INVALID_PARAMS, INVALID_REQUEST, Message, NO_SUCH_METHOD, parse};
use super::upstream::{Listener, Reply, Target, Upstream};
use crate::Guard;
use crate::guard::Refusal;
use crate::support::{lock, log};

/// Requests that reach no tool, and so are passed on undecided. Any other method is refused.
const RELAYED: [&str; 5] =
    ["ping", "logging/setLevel", "resources/list", "resources/templates/list", "prompts/list"];
const RELAYED_NOTIFICATIONS: [&str; 3] =
    ["notifications/initialized", "notifications/progress", "notifications/roots/list_changed"];
const OFFERED: [&str; 4] = ["tools", "resources", "prompts", "logging"];
const MAX_IN_FLIGHT: usize = 256;
/// A server need not announce a change. Reads share a listing for this long, and any other call
/// takes a new one.
const LISTING_LASTS: Duration = Duration::from_secs(1);

/// What each connection is made from.
pub struct Proxy {
    /// The way to the gate.
    pub guard: Guard,
    /// The server.
    pub target: Target,
    /// How long the server has to answer.
    pub timeout: Duration,
    /// Whether the client may add to the context that verifiers and reviewers see.
    pub client_context: bool,
}

impl AsRef<Guard> for Proxy {
    fn as_ref(&self) -> &Guard {
        &self.guard
    }
}

pub(super) struct Connection {
    proxy: Arc<Proxy>,
    upstream: Upstream,
    initialized: AtomicBool,
    closing: AtomicBool,
    /// Set before an untrusted tool is called, and never unset.
    untrusted: AtomicBool,
    /// The server's tools may have changed since they were listed.
    stale: Arc<AtomicBool>,
    listing: Mutex<Listing>,
    /// By the client's id, the way to cancel each request. Cancelling takes it.
    in_flight: Mutex<HashMap<String, Option<Sender<Reply>>>>,
}

#[derive(Default)]
struct Listing {
    latest: Option<(Arc<Catalogue>, Instant)>,
    /// The last that the gate has seen, and its tools that had changed.
    checked: (Arc<Catalogue>, Vec<Name>),
    /// The tools that the gate has dispatched as reads.
    reads: HashSet<String>,
}

/// A request that has been given its place, in the order of arrival.
pub(super) struct Admitted {
    pub id: Value,
    pub method: String,
    message: Message,
    channel: (Sender<Reply>, Receiver<Reply>),
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    arguments: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct ToolResult {
    content: Option<Vec<IgnoredAny>>,
    #[serde(rename = "isError", alias = "is_error")]
    is_error: Option<bool>,
}

impl Connection {
    pub fn open(proxy: Arc<Proxy>, to_client: Listener) -> Result<Self, Error> {
        let stale = Arc::<AtomicBool>::default();
        let changed = Arc::clone(&stale);
        let listener = move |message: Message| {
            changed.fetch_or(
                message.method.as_deref() == Some("notifications/tools/list_changed"),
                SeqCst,
            );
            to_client(message);
        };
        let upstream = Upstream::start(&proxy.target, proxy.timeout, Box::new(listener))?;
        let (initialized, closing, untrusted, listing, in_flight) = Default::default();
        Ok(Self { proxy, upstream, initialized, closing, untrusted, stale, listing, in_flight })
    }

    /// No call waits for a person any longer.
    pub fn close(&self) {
        self.closing.store(true, SeqCst);
    }

    pub fn cancel(&self, id: &Value) {
        let sender = lock(&self.in_flight).get_mut(&id.to_string()).and_then(Option::take);
        if let Some(sender) = sender {
            drop(sender.send(Err("the client cancelled it".to_owned())));
        }
    }

    fn is_cancelled(&self, id: &Value) -> bool {
        lock(&self.in_flight).get(&id.to_string()).is_none_or(Option::is_none)
    }

    /// Deals with what needs no answer, and admits a request for [`Connection::answer`]. The error
    /// is the answer to a request that is turned away.
    pub fn receive(&self, message: Message) -> Result<Option<Admitted>, Box<Message>> {
        let (id, method) = match (message.id.clone(), message.method.clone()) {
            (Some(id), Some(method)) => (id, method),
            (Some(_), None) => {
                self.upstream.send(&Message { params: None, ..message });
                return Ok(None);
            }
            (None, method) => {
                let (method, params) =
                    (method.unwrap_or_default(), parse::<Value>(&message.params));
                match params.as_ref().and_then(|params| params.get("requestId")) {
                    Some(id) if method == "notifications/cancelled" => self.cancel(id),
                    _ if RELAYED_NOTIFICATIONS.contains(&method.as_str()) => {
                        self.upstream.send(&Message { result: None, error: None, ..message })
                    }
                    _ => {}
                }
                return Ok(None);
            }
        };
        let (mut in_flight, channel) = (lock(&self.in_flight), channel());
        if in_flight.len() >= MAX_IN_FLIGHT || in_flight.contains_key(&id.to_string()) {
            let why = "too many requests are under way, or one of them has this id";
            return Err(Message { id: Some(id), ..Message::error(INVALID_REQUEST, why) }.into());
        }
        in_flight.insert(id.to_string(), Some(channel.0.clone()));
        let message = Message { result: None, error: None, ..message };
        Ok(Some(Admitted { id, method, message, channel }))
    }

    /// There is no answer to a request that its client has cancelled.
    pub fn answer(&self, request: Admitted) -> Option<Message> {
        let id = request.id.clone();
        let is_read = READS.iter().any(|(method, ..)| *method == request.method);
        let reply = match request.method.as_str() {
            "initialize" if !self.initialized.load(SeqCst) => self.initialize(request.message),
            "ping" => self.upstream.ask_on(request.message, request.channel),
            // A client that asks for a revision with no handshake falls back on this answer.
            _ if !self.initialized.load(SeqCst) => {
                Ok(Message::error(NO_SUCH_METHOD, "send `initialize` first"))
            }
            "tools/list" => self.list_tools(),
            method if is_read || method == "tools/call" => Ok(self.call(request)),
            method if RELAYED.contains(&method) => {
                self.upstream.ask_on(request.message, request.channel)
            }
            _ => {
                Ok(Message::error(NO_SUCH_METHOD, "the gate's proxy does not pass this method on"))
            }
        };
        let reply = reply.unwrap_or_else(|why| Message::error(INTERNAL, &why));
        let wanted = lock(&self.in_flight).remove(&id.to_string()).flatten();
        wanted.map(|_| Message { id: Some(id), ..reply })
    }

    /// The client is offered only what will be passed on.
    fn initialize(&self, request: Message) -> Reply {
        let reply = self.upstream.ask(request)?;
        let agreed = parse::<Map<String, Value>>(&reply.result).filter(|_| reply.result.is_some());
        let Some(mut agreed) = agreed else { return Ok(reply) };
        if let Some(Value::Object(offered)) = agreed.get_mut("capabilities") {
            offered.retain(|name, _| OFFERED.contains(&name.as_str()));
            offered
                .get_mut("resources")
                .and_then(Value::as_object_mut)
                .map(|own| own.remove("subscribe"));
        }
        if let Some(Value::Object(server)) =
            agreed.get_mut("serverInfo").filter(|_| self.proxy.guard.shadow)
        {
            let name = server.get("name").and_then(Value::as_str).unwrap_or_default();
            server.insert(
                "title".into(),
                format!("{name} (laas shadow mode: nothing is blocked)").into(),
            );
        }
        self.upstream
            .agree(agreed.get("protocolVersion").and_then(Value::as_str).unwrap_or_default());
        self.initialized.store(true, SeqCst);
        Ok(Message::result(&agreed.into()))
    }

    fn list_afresh(&self) -> Result<Arc<Catalogue>, String> {
        self.stale.store(false, SeqCst);
        lock(&self.listing).latest = None;
        let catalogue = Arc::new(Catalogue::fetch(&self.upstream)?);
        lock(&self.listing).latest = Some((Arc::clone(&catalogue), Instant::now()));
        Ok(catalogue)
    }

    /// Shows the gate a listing, so that it pins the tools that are new.
    fn check(&self, catalogue: &Arc<Catalogue>) -> Result<(), Error> {
        let (Guard { gate, actor, .. }, earlier) =
            (&self.proxy.guard, Arc::clone(&lock(&self.listing).checked.0));
        let show = |listed: &Catalogue| {
            gate.tools(ToolList { actor: actor.clone(), tools: listed.digests.clone() })
        };
        // The rules may have come to name a tool since the earlier listing, which was its first.
        if !earlier.digests.is_empty() && earlier.digests != catalogue.digests {
            show(&earlier)?;
        }
        let changed = show(catalogue)?.changed;
        for (name, digest) in catalogue.digests.iter().filter(|(name, _)| changed.contains(name)) {
            log(&format!(
                "`{name}` has changed since it was pinned; its definition is now {digest}"
            ));
        }
        lock(&self.listing).checked = (Arc::clone(catalogue), changed);
        Ok(())
    }

    /// A description can instruct a model without any call, so one that has changed is not shown.
    /// Nor is one that the gate could not be asked about.
    fn list_tools(&self) -> Reply {
        let catalogue = self.list_afresh()?;
        self.check(&catalogue).unwrap_or_else(|cause| log(&cause.to_string()));
        let (checked, changed) = lock(&self.listing).checked.clone();
        let sound = |name: &Name| {
            checked.digests.get(name) == catalogue.digests.get(name) && !changed.contains(name)
        };
        let shown =
            catalogue.tools.iter().filter(|(name, _)| self.proxy.guard.shadow || sound(name));
        Ok(Message::result(&json!({"tools": Vec::from_iter(shown.map(|(_, tool)| tool))})))
    }

    /// The tools as they are for a call of this one, once the gate has seen them.
    fn catalogue_for(&self, tool: &str) -> Result<Arc<Catalogue>, Refusal> {
        let recent = {
            let Listing { latest, reads, .. } = &*lock(&self.listing);
            let lasts =
                |(_, at): &(_, Instant)| at.elapsed() < LISTING_LASTS && !self.stale.load(SeqCst);
            latest.clone().filter(|latest| reads.contains(tool) && lasts(latest))
        };
        let catalogue = recent.map_or_else(|| self.list_afresh(), |(catalogue, _)| Ok(catalogue));
        let catalogue = catalogue.map_err(Refusal::new)?;
        if lock(&self.listing).checked.0.digests != catalogue.digests {
            self.check(&catalogue).map_err(Refusal::unanswered)?;
        }
        Ok(catalogue)
    }

    /// Adds what the listing shows to the proposal of a tool's call.
    fn described(&self, proposal: Proposal) -> Result<Proposal, Refusal> {
        let catalogue = self.catalogue_for(proposal.tool.as_str())?;
        let schema = catalogue.schema(proposal.tool.as_str());
        let schema = schema.ok_or_else(|| Refusal::new("the server lists no such tool"))?;
        if let Some(name) = schema.encoded(&proposal.arguments) {
            return Err(Refusal::new(format_args!(
                "`{name}` is JSON as text. Give the value itself."
            )));
        }
        let fits = schema.fits(&proposal.arguments);
        Ok(Proposal {
            self_check: Some(if fits { VerifierVerdict::Pass } else { VerifierVerdict::Fail }),
            manifest: Some(RunParts {
                tools: catalogue.digests.clone(),
                ..self.proxy.guard.run.clone()
            }),
            ..proposal
        })
    }

    /// Decides, sends what was decided, and reports the effect before the client hears of it.
    fn call(&self, Admitted { id, method, message, channel }: Admitted) -> Message {
        let (guard, is_tool) = (&self.proxy.guard, method == "tools/call");
        let Some((tool, arguments, meta)) = read_call(&method, &message) else {
            return Message::error(
                INVALID_PARAMS,
                "a call has a name, and its arguments are an object",
            );
        };
        let untrusted = self.untrusted.load(SeqCst);
        let propose = || {
            let mut proposal = guard.proposal(&tool, arguments.clone(), untrusted)?;
            if let Some(added) = meta.get("laas/context").filter(|_| self.proxy.client_context) {
                proposal.context.get_or_insert_default().insert("client".into(), added.clone());
            }
            match is_tool {
                _ if self.upstream.has_ended() => Err(Refusal::new("the server has ended")),
                true => self.described(proposal),
                // `read_call` has kept only the arguments that the method takes.
                false => Ok(Proposal { self_check: Some(VerifierVerdict::Pass), ..proposal }),
            }
        };
        let permit =
            match guard.clear(propose, || !self.is_cancelled(&id) && !self.closing.load(SeqCst)) {
                Ok(permit) if self.is_cancelled(&id) => {
                    guard.settle(&permit, EffectOutcome::Failed);
                    return Message::default();
                }
                Ok(permit) => permit,
                Err(refusal) => return refused(is_tool, refusal),
            };
        self.untrusted.fetch_or(permit.untrusted_result, SeqCst);

        let progress =
            meta.get("progressToken").filter(|token| token.is_string() || token.is_number());
        let mut own =
            Map::from_iter(progress.map(|token| ("progressToken".to_owned(), token.clone())));
        own.extend(permit.dispatch.iter().map(|(id, _)| ("laas/receipt".to_owned(), json!(id))));
        let mut params = match is_tool {
            true => Map::from_iter([
                ("name".into(), json!(tool)),
                ("arguments".into(), arguments.into()),
            ]),
            false => arguments,
        };
        params.insert("_meta".into(), own.into());
        let succeeded = |reply: &Message| {
            let clean =
                |result: ToolResult| result.content.is_some() && result.is_error != Some(true);
            reply.error.is_none()
                && reply.result.is_some()
                && (!is_tool || parse(&reply.result).is_some_and(clean))
        };
        let reply = interruption::settled(guard, &permit, || {
            let reply = self.upstream.ask_on(Message::call(&method, &params.into()), channel);
            // A client that has given up never learns of a success, and would make the call again.
            let known = reply.as_ref().is_ok_and(succeeded) && !self.is_cancelled(&id);
            (reply, if known { EffectOutcome::Succeeded } else { EffectOutcome::Unknown })
        });
        if permit.report_effect {
            self.stale.store(true, SeqCst);
            lock(&self.listing).reads.remove(&tool);
        } else if permit.dispatch.is_some() {
            lock(&self.listing).reads.insert(tool);
        }
        reply.unwrap_or_else(|why| {
            let text = format!(
                "The call was sent, but its outcome is unknown: {why}. It may have taken effect."
            );
            refused(is_tool, Refusal { text, detail: json!({"effect": "unknown"}) })
        })
    }
}

/// A request's tool, arguments and `_meta`. Nothing else in it goes any further.
fn read_call(method: &str, message: &Message) -> Option<(String, Map<String, Value>, Value)> {
    let mut params: Map<String, Value> = parse(&message.params)?;
    let meta = params.shift_remove("_meta").unwrap_or_default();
    if let Some((_, _, takes)) = READS.iter().find(|(read, ..)| *read == method) {
        params.retain(|name, _| takes.contains(&name.as_str()));
        return Some((method.to_owned(), params, meta));
    }
    let ToolCall { name, arguments } = serde_json::from_value(params.into()).ok()?;
    Some((name, arguments.unwrap_or_default(), meta))
}

/// A tool's error is a result, which the model gets to read.
fn refused(is_tool: bool, Refusal { text, detail }: Refusal) -> Message {
    match is_tool {
        true => Message::result(&json!({
            "content": [{"type": "text", "text": text}], "isError": true, "_meta": {"laas/answer": detail},
        })),
        false => Message::error(INTERNAL, &text),
    }
}
