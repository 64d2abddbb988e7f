//! The proxy over streamable HTTP. Each session is a connection, with a server of its own.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::TcpListener;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Frame;
use laas_evidence::Digest;
use laas_workflow::Error;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::connection::{Connection, Proxy};
use super::message::{INVALID_REQUEST, MAX_CLIENT_BYTES, Message};
use crate::support::lock;

/// The variable that holds the bearer token that clients must show.
pub const TOKEN_VARIABLE: &str = "LAAS_MCP_TOKEN";
const SESSION_HEADER: &str = "mcp-session-id";
const MAX_SESSIONS: usize = 64;
/// A session that has been idle for this long makes room for a new one.
const IDLE: Duration = Duration::from_secs(3600);
/// The server's own messages that wait for the client's stream. Any more are dropped.
const MAX_QUEUED: usize = 256;

struct Session {
    connection: Connection,
    events: Mutex<mpsc::Receiver<Bytes>>,
    used: Mutex<Instant>,
}

struct Sessions {
    proxy: Arc<Proxy>,
    /// Of the whole `authorization` header, so that comparing takes no telling time.
    authorization: Option<Digest>,
    open: Mutex<HashMap<String, Arc<Session>>>,
}

struct Refused(StatusCode, String);

fn refuse<T>(status: StatusCode, why: &str) -> Result<T, Refused> {
    Err(Refused(status, why.to_owned()))
}

fn unavailable(cause: impl ToString) -> Refused {
    Refused(StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

fn json(message: &Message) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], message.line()).into_response()
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let error = Message { id: Some(Value::Null), ..Message::error(INVALID_REQUEST, &self.1) };
        (self.0, json(&error)).into_response()
    }
}

/// Serves at `/mcp` until the process ends. With a `token`, clients must show it.
pub fn listen(proxy: Arc<Proxy>, listener: TcpListener, token: Option<&str>) -> Result<(), Error> {
    let failed = |cause| Error::Io { action: "serve", file: "/mcp".to_owned(), cause };
    super::interruption::watch(Arc::clone(&proxy)).map_err(failed)?;
    let authorization = token.map(|token| Digest::of(format!("Bearer {token}")));
    let sessions = Arc::new(Sessions { proxy, authorization, open: Mutex::default() });
    let router = Router::new().route("/mcp", axum::routing::any(handle)).with_state(sessions);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let served = runtime.and_then(|runtime| {
        listener.set_nonblocking(true)?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
        })
    });
    served.map_err(failed)
}

async fn handle(
    State(sessions): State<Arc<Sessions>>,
    request: Request,
) -> Result<Response, Refused> {
    let (parts, body) = request.into_parts();
    let named = sessions.admit(&parts.headers)?;
    if parts.method == Method::POST {
        let too_large = |_| Refused(StatusCode::PAYLOAD_TOO_LARGE, "the body is too large".into());
        let body = axum::body::to_bytes(body, MAX_CLIENT_BYTES).await.map_err(too_large)?;
        let message = match Message::from_client(&body) {
            Ok(message) => message,
            Err(refusal) => return Ok((StatusCode::BAD_REQUEST, json(&refusal)).into_response()),
        };
        let (id, session) = match named {
            Some(named) => named,
            None if message.id.is_some() && message.method.as_deref() == Some("initialize") => {
                spawn_blocking(move || sessions.start()).await.map_err(unavailable)??
            }
            None => return refuse(StatusCode::BAD_REQUEST, "send `initialize` first"),
        };
        return Ok(([(SESSION_HEADER, id)], post(session, message).await?).into_response());
    }
    match (parts.method, named) {
        (Method::GET, Some((_, session))) => {
            let kind = [(header::CONTENT_TYPE, "text/event-stream")];
            Ok((kind, Body::new(Events(Arc::downgrade(&session)))).into_response())
        }
        (Method::DELETE, Some((id, session))) => {
            lock(&sessions.open).remove(&id);
            spawn_blocking(move || session.connection.close());
            Ok(StatusCode::OK.into_response())
        }
        _ => refuse(StatusCode::METHOD_NOT_ALLOWED, "send `initialize` first, by POST"),
    }
}

async fn post(session: Arc<Session>, message: Message) -> Result<Response, Refused> {
    let own = Arc::clone(&session);
    // The guard is made with the request's place, so no hang-up can come between the two.
    let admitted = spawn_blocking(move || {
        let request = own.connection.receive(message)?;
        Ok(request.map(|request| {
            let guard = CancelOnDrop(Some((Arc::clone(&own), request.id.clone())));
            (guard, spawn_blocking(move || own.connection.answer(request)))
        }))
    });
    let answer = match admitted.await.map_err(unavailable)? {
        Ok(Some((mut guard, answering))) => {
            let answer = answering.await.map_err(unavailable)?;
            guard.0 = None;
            answer
        }
        Ok(None) => None,
        Err::<_, Box<Message>>(refusal) => Some(*refusal),
    };
    Ok(answer.as_ref().map_or(StatusCode::ACCEPTED.into_response(), json))
}

/// A client that hangs up will never see the result, which is the same as cancelling.
struct CancelOnDrop(Option<(Arc<Session>, Value)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|(session, id)| session.connection.cancel(id));
    }
}

impl Sessions {
    /// The session that a request names, if it names one.
    fn admit(&self, headers: &HeaderMap) -> Result<Option<(String, Arc<Session>)>, Refused> {
        // Any page that the user has open could reach a port on this machine.
        if headers.contains_key(header::ORIGIN) {
            return refuse(StatusCode::FORBIDDEN, "a web page may not call this proxy");
        }
        let shown = headers.get(header::AUTHORIZATION).map(|value| Digest::of(value.as_bytes()));
        if self.authorization.is_some() && self.authorization != shown {
            return refuse(StatusCode::UNAUTHORIZED, "the request has no valid token");
        }
        let Some(id) = headers.get(SESSION_HEADER) else { return Ok(None) };
        let id = id.to_str().unwrap_or_default();
        let Some(session) = lock(&self.open).get(id).cloned() else {
            return refuse(StatusCode::NOT_FOUND, "there is no such session");
        };
        *lock(&session.used) = Instant::now();
        Ok(Some((id.to_owned(), session)))
    }

    fn start(&self) -> Result<(String, Arc<Session>), Refused> {
        let is_idle = |_: &String, session: &mut Arc<Session>| lock(&session.used).elapsed() > IDLE;
        // Their servers are stopped once the lock has been let go.
        let idle = Vec::from_iter(lock(&self.open).extract_if(is_idle));
        drop(idle);
        let mut open = lock(&self.open);
        if open.len() >= MAX_SESSIONS {
            return Err(unavailable(format!("{MAX_SESSIONS} sessions are open")));
        }
        let (mut random, (sender, events)) = ([0; 32], mpsc::channel(MAX_QUEUED));
        getrandom::fill(&mut random).map_err(unavailable)?;
        let queue = move |message: Message| {
            drop(sender.try_send(format!("data: {}\n\n", message.line()).into()));
        };
        let connection =
            Connection::open(Arc::clone(&self.proxy), Box::new(queue)).map_err(unavailable)?;
        let session =
            Arc::new(Session { connection, events: events.into(), used: Instant::now().into() });
        let id = Digest::from(random).hex();
        open.insert(id.clone(), Arc::clone(&session));
        Ok((id, session))
    }
}

/// The stream of a server's own messages. It does not keep its session alive.
struct Events(std::sync::Weak<Session>);

impl HttpBody for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(session) = self.0.upgrade() else { return Poll::Ready(None) };
        lock(&session.events).poll_recv(task).map(|event| event.map(|data| Ok(Frame::data(data))))
    }
}
