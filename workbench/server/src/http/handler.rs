//! One request: authenticate, read, hand to the keeper, answer.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Instant;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use laas_evidence::Digest;
use laas_gate::live::Outcome;
use tokio::sync::Semaphore;

use super::metrics::{self, Metrics};
use super::worker::{Queue, stopped};
use super::{Clock, MAX_BODY_BYTES, MAX_VERIFIER_CALLS, READ_TIMEOUT, openapi};
use crate::api::Failure;
use crate::consult::consult;
use crate::deciding::Proposed;
use crate::routes::{Call, ROUTES, Reply, Route, deciding};
use crate::store::Store;
use crate::{Caller, CallerRole, Error, Verifiers};

pub(super) const METRICS_READERS: &[CallerRole] = &[CallerRole::Monitor, CallerRole::Operator];

struct Shared {
    queue: Queue,
    credentials: Mutex<Store>,
    verifiers: Arc<dyn Verifiers>,
    clock: Clock,
    metrics: Arc<Metrics>,
    consultations: Arc<Semaphore>,
    /// One action is put to its verifier once at a time, so that a refusal is known before the
    /// next call. Otherwise sending it many times at once would find the verifier's lucky pass.
    turns: Mutex<HashMap<Digest, Weak<Mutex<()>>>>,
}

/// A status and its reason.
struct Refused(u16, String);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error.status(), error.to_string())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let body = Failure { dispatch: false, outcome: Outcome::Block, error: self.1 };
        let mut response = json(serde_json::to_vec(&body).unwrap_or_default());
        *response.status_mut() =
            StatusCode::from_u16(self.0).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
        if response.status() == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// Anyone may ask for it, so it is built once.
static OPENAPI: LazyLock<Vec<u8>> = LazyLock::new(|| openapi().to_string().into());

fn json(body: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], body)
        .into_response()
}

pub(super) fn router(
    queue: Queue,
    credentials: Store,
    verifiers: Arc<dyn Verifiers>,
    clock: Clock,
    metrics: Arc<Metrics>,
) -> Router {
    let consultations = Arc::new(Semaphore::new(5 * MAX_VERIFIER_CALLS));
    let shared = Shared {
        queue,
        credentials: credentials.into(),
        verifiers,
        clock,
        metrics,
        consultations,
        turns: Mutex::default(),
    };
    let open = Router::new()
        .route("/health", get(health))
        .route("/metrics", get(scrape))
        .route("/openapi.json", get(async || json(OPENAPI.clone())));
    let routes = ROUTES.iter().fold(open, |router, route| {
        let handler = async move |State(shared): State<Arc<Shared>>, request: Request| {
            let started = Instant::now();
            let response = answer(&shared, route, request).await.into_response();
            shared.metrics.observe_response(response.status().as_u16(), started.elapsed());
            response
        };
        router.route(route.path, if route.takes.is_some() { post(handler) } else { get(handler) })
    });
    routes
        .fallback(async || Refused::from(Error::NotFound("call")))
        .method_not_allowed_fallback(async || {
            Refused(405, "the call takes another method".to_owned())
        })
        .with_state(Arc::new(shared))
}

/// Anyone may ask, so it touches no state and gives no reason.
async fn health(State(shared): State<Arc<Shared>>) -> Result<Response, Refused> {
    let healthy = shared.metrics.healthy.get() == 1;
    healthy
        .then(|| json(br#"{"status":"ok"}"#.into()))
        .ok_or(Refused(503, "the gate is blocking every action".to_owned()))
}

async fn scrape(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    shared.authorize(&headers, METRICS_READERS)?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], shared.metrics.text()).into_response())
}

async fn answer(
    shared: &Arc<Shared>,
    route: &Route,
    request: Request,
) -> Result<Response, Refused> {
    let caller = shared.authorize(request.headers(), route.roles)?;
    let body =
        tokio::time::timeout(READ_TIMEOUT, to_bytes(request.into_body(), MAX_BODY_BYTES)).await;
    let body = body.map_err(|_| Refused(408, "the body did not arrive in time".to_owned()))?;
    let body =
        body.map_err(|_| Refused(413, "the body is cut off, or larger than 1 MiB".to_owned()))?;
    let job = (route.prepare)(&Call {
        caller: &caller,
        body: &body,
        verifiers: &shared.verifiers,
        now: (shared.clock)(),
    })?;
    let mut reply = shared.queue.run(job).await?;
    if let Reply::Ask(proposed, _) = reply {
        let (shared, place) =
            (Arc::clone(shared), Arc::clone(&shared.consultations).try_acquire_owned());
        let place = place.map_err(|_| stopped())?;
        // It goes on if the caller hangs up, so that no refusal is lost that way.
        let consulted = tokio::task::spawn_blocking(move || (shared.consult(proposed), place).0);
        reply = consulted.await.map_err(|_| stopped())??;
    }
    if let Reply::Decided(answer) = &reply {
        shared.metrics.observe_decision(&answer.receipt);
    }
    Ok(json(reply.into_json()?))
}

impl Shared {
    fn authorize(&self, headers: &HeaderMap, roles: &[CallerRole]) -> Result<Caller, Error> {
        let given = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or(Error::Unauthenticated)?;
        let store = self.credentials.lock().unwrap_or_else(PoisonError::into_inner);
        let caller = store.caller(token.trim(), (self.clock)())?;
        roles
            .contains(&caller.role)
            .then_some(caller)
            .ok_or(Error::Forbidden("this token's role may not make this call"))
    }

    fn consult(&self, proposed: Box<Proposed>) -> Result<Reply, Error> {
        let turn = {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let known = turns.entry(proposed.request.digest()).or_default();
            let turn = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&turn);
            turn
        };
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
        consult(proposed, &*self.verifiers, |proposed| {
            self.queue.run_blocking(deciding(proposed, Arc::clone(&self.verifiers)))
        })
    }
}
