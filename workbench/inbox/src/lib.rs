//! The page on which a person answers the live gate's reviews.
//!
//! It is served on the approver's own machine and signs with their own key. Any site that they have
//! open can send requests to this machine, so every request needs the secret in the page's address.
//! A cookie would not do, since browsers share those between ports. The page has no script.

mod page;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use laas_evidence::{Digest, SecretKey};
use laas_gate::live::{Period, Record, Statement};
use laas_workflow::Error;
use laas_workflow::live::{GateClient, signing};

const MAX_FORM_BYTES: usize = 16 << 10;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; \
    frame-ancestors 'none'; base-uri 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    // With `no-referrer`, a browser would hide the origin of the page's own form too.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

/// One approver's inbox.
pub struct Inbox {
    /// The gate.
    pub gate: GateClient,
    /// The approver's key.
    pub key: SecretKey,
    /// How long the actor has to use an approval.
    pub valid_for: Period,
}

struct Served {
    inbox: Inbox,
    /// The name of the key's holder.
    approver: String,
    address: SocketAddr,
    path: String,
}

impl Inbox {
    /// Serves on a port of this machine until the process ends. `ready` is given the page's address.
    pub fn serve(self, port: u16, ready: impl FnOnce(&str)) -> Result<(), Error> {
        let mut keys = self.gate.policy()?.keys.into_iter();
        let approver = keys.find(|held| held.key == self.key.public()).map(|held| held.name);
        let serve = || {
            let (listener, mut secret) = (TcpListener::bind(("127.0.0.1", port))?, [0; 32]);
            getrandom::fill(&mut secret)
                .map_err(|cause| std::io::Error::other(cause.to_string()))?;
            let (address, path) =
                (listener.local_addr()?, format!("/{}", Digest::from(secret).hex()));
            ready(&format!("http://{address}{path}"));
            let served =
                Served { inbox: self, approver: approver.unwrap_or_default(), address, path };
            let router = Router::new().fallback(handle).with_state(Arc::new(served));
            listener.set_nonblocking(true)?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
            })
        };
        serve().map_err(Error::io("listen on", format!("port {port}").as_ref()))
    }
}

async fn handle(State(served): State<Arc<Served>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let response = if served.admits(&parts) {
        let form = axum::body::to_bytes(body, MAX_FORM_BYTES).await.unwrap_or_default();
        let answered = tokio::task::spawn_blocking(move || served.respond(&parts, &form)).await;
        answered.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    } else {
        (StatusCode::FORBIDDEN, "Open the address that `laas gate inbox` printed.").into_response()
    };
    (HEADERS, response).into_response()
}

impl Served {
    /// The host's name is checked against DNS rebinding, and the origin in case the secret leaks.
    fn admits(&self, request: &Parts) -> bool {
        let is = |name: HeaderName, own: String| {
            request.headers.get(name).is_some_and(|given| *given == own)
        };
        Digest::of(request.uri.path()) == Digest::of(&self.path)
            && is(header::HOST, self.address.to_string())
            && match request.method {
                Method::GET => true,
                Method::POST => is(header::ORIGIN, format!("http://{}", self.address)),
                _ => false,
            }
    }

    fn respond(&self, request: &Parts, form: &[u8]) -> Response {
        let (status, notice) = match (&request.method, request.uri.query()) {
            (&Method::POST, _) => match self.answer(form) {
                Ok(done) => return Redirect::to(&format!("{}?{done}", self.path)).into_response(),
                Err(why) => {
                    (StatusCode::CONFLICT, Some(format!("Your answer does not count: {why}")))
                }
            },
            (_, Some("approved")) => (StatusCode::OK, Some("You approved the call.".to_owned())),
            (_, Some("rejected")) => (StatusCode::OK, Some("You rejected the call.".to_owned())),
            _ => (StatusCode::OK, None),
        };
        let queue = self.inbox.gate.queue().map_err(|cause| cause.to_string());
        (status, Html(page::render(&self.approver, notice, queue))).into_response()
    }

    /// Signs an answer to exactly the context that the page showed.
    fn answer(&self, form: &[u8]) -> Result<&'static str, String> {
        let field = |wanted: &str| {
            let found = form_urlencoded::parse(form).find(|(name, _)| name == wanted);
            found.map(|(_, value)| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let (ticket, reason) = (field("ticket").unwrap_or_default(), field("reason"));
        let (approved, done, valid_for) = match field("answer").as_deref() {
            Some("approve") => (true, "approved", self.inbox.valid_for),
            Some("reject") if reason.is_some() => (false, "rejected", signing::ONCE),
            Some("reject") => return Err("a rejection needs a reason".to_owned()),
            _ => return Err("the form cannot be read".to_owned()),
        };
        let Inbox { gate, key, .. } = &self.inbox;
        let record =
            signing::answer(gate, &ticket, approved, reason).map_err(|cause| cause.to_string())?;
        if !matches!(&record, Record::Approval(own) if Some(own.context.to_string()) == field("context"))
        {
            return Err("the review is not the one that was shown".to_owned());
        }
        let signed = Statement::new(record, Timestamp::now(), valid_for)
            .seal(key)
            .map_err(|cause| cause.to_string())?;
        let stored = gate.submit(signed).map_err(|cause| cause.to_string())?;
        stored.findings.first().map_or(Ok(done), |found| Err(found.message.to_string()))
    }
}
