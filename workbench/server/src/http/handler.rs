//! One request: authenticate, read, hand to the service, answer.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::runtime::Handle;

use super::bodies::Bodies;
use super::connections::ConnectionSlot;
use super::openapi;
use super::response::{Refused, json};
use super::routes::{ROUTES, Route};
use crate::{Caller, Error, GateService, Operation};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Shared {
    service: GateService,
    bodies: Bodies,
    /// Where large bodies are parsed.
    parser: Handle,
}

/// Anyone may ask for it, so it is built once.
static OPENAPI: LazyLock<String> = LazyLock::new(|| openapi().to_string());

pub(super) fn router(service: GateService, parser: Handle) -> Router {
    let open = Router::new()
        .route("/health", get(health))
        .route("/live", get(live))
        .route(Operation::Metrics.path(), get(scrape))
        .route("/openapi.json", get(async || json(OPENAPI.as_str().into())));
    let routes = ROUTES.iter().fold(open, |router, route| {
        let handler = async move |State(shared): State<Arc<Shared>>, request: Request| {
            let started = Instant::now();
            let response = answer(&shared, route, request).await.into_response();
            shared.service.observe_response(response.status().as_u16(), started.elapsed());
            response
        };
        let method = if route.takes.is_some() { post(handler) } else { get(handler) };
        router.route(route.operation.path(), method)
    });
    routes
        .fallback(async || Refused::from(Error::NotFound("call")))
        .method_not_allowed_fallback(async || {
            Refused(405, "the call takes another method".to_owned())
        })
        .with_state(Arc::new(Shared { service, bodies: Bodies::new(), parser }))
}

/// Anyone may ask, so it touches no state and gives no reason.
async fn health(State(shared): State<Arc<Shared>>) -> Result<Response, Refused> {
    let unwell = || Refused(503, "the gate is not well; its log says why".to_owned());
    shared.service.is_healthy().then(|| json(r#"{"status":"ok"}"#.into())).ok_or_else(unwell)
}

async fn live(State(shared): State<Arc<Shared>>) -> Result<Response, Refused> {
    shared
        .service
        .is_alive()
        .then(|| json(r#"{"status":"ok"}"#.into()))
        .ok_or(Error::Stopped.into())
}

async fn scrape(State(shared): State<Arc<Shared>>, head: Parts) -> Result<Response, Refused> {
    let text = shared.service.metrics(&shared.admit(&head).await?).await?;
    Ok(([(header::CONTENT_TYPE, OPENMETRICS)], text).into_response())
}

async fn answer(
    shared: &Arc<Shared>,
    route: &'static Route,
    request: Request,
) -> Result<Response, Refused> {
    let (head, body) = request.into_parts();
    let caller = shared.admit(&head).await?;
    let body = shared.bodies.receive(caller.role, body).await?;
    let runtime = if body.is_large { shared.parser.clone() } else { Handle::current() };
    // A task of its own keeps the body's share of memory until the call ends, even if its caller
    // hangs up.
    let shared = Arc::clone(shared);
    let call = runtime.spawn(async move {
        let reply = match route.operation.permit(&caller) {
            Ok(()) => (route.call)(&shared.service, &caller, &body.bytes).await,
            Err(forbidden) => Err(forbidden),
        };
        if matches!(reply, Err(Error::Malformed(_) | Error::Forbidden(_))) {
            let is_shadow = route.operation == Operation::Shadow;
            shared.service.keep_refusals_in(&caller, &body.bytes, is_shadow).await?;
        }
        drop(body);
        reply
    });
    Ok(json(call.await.map_err(|_| Error::Stopped)??.into()))
}

impl Shared {
    async fn admit(&self, head: &Parts) -> Result<Caller, Error> {
        let given = head.headers.get(header::AUTHORIZATION);
        let (_, token) = given
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or(Error::Unauthenticated)?;
        let caller = self.service.authenticate(token.trim()).await?;
        head.extensions
            .get::<Arc<ConnectionSlot>>()
            .map_or(Ok(()), |place| place.claim(&caller))?;
        Ok(caller)
    }
}
