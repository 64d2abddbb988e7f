//! The form of answers and errors.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use laas_gate::live::Outcome;

use crate::Error;
use crate::api::Failure;

/// A status and its reason.
pub(super) struct Refused(pub u16, pub String);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error.status(), error.to_string())
    }
}

/// The body of an error.
pub(super) fn failure(error: String) -> String {
    let body = Failure { dispatch: false, outcome: Outcome::Block, error };
    serde_json::to_string(&body).unwrap_or_default()
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let mut response = json(failure(self.1).into());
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

pub(super) fn json(body: axum::body::Body) -> Response {
    ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], body)
        .into_response()
}
