//! The OpenAPI document, made from the routes and types that the server runs on.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::routes::ROUTES;
use crate::api::Failure;
use crate::{CallerRole, Operation};

const OF_ANY_CALL: [(&str, &str); 3] = [
    ("401", "No valid token"),
    ("403", "The token's role may not do this"),
    ("503", "The gate is at a limit, or cannot trust its state, clock or registry"),
];
const OF_A_BODY: [(&str, &str); 5] = [
    ("400", "The body cannot be read"),
    ("404", "No such task, receipt or effect"),
    ("408", "The body did not arrive in time"),
    ("409", "The record or report was refused"),
    ("413", "The body is too large"),
];

/// The HTTP interface as an OpenAPI 3.1 document.
pub fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|own| own.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    let failure = content(schemas.subschema_for::<Failure>().into());
    let operation = |summary: &str,
                     roles: &[CallerRole],
                     success: Value,
                     errors: &[(&str, &str)]| {
        let errors = errors.iter().map(|(status, why)| {
            (status.to_string(), json!({"description": why, "content": failure}))
        });
        let success = ("200".to_owned(), json!({"description": summary, "content": success}));
        let names: Vec<_> = roles.iter().map(CallerRole::to_string).collect();
        let security = if roles.is_empty() { json!([]) } else { json!([{"token": names}]) };
        json!({"summary": summary, "security": security, "responses": Map::from_iter(errors.chain([success]))})
    };

    let mut paths = Map::new();
    for route in &ROUTES {
        let errors =
            [&OF_ANY_CALL[..], if route.takes.is_some() { &OF_A_BODY } else { &[] }].concat();
        let mut described = operation(
            route.summary,
            route.operation.roles(),
            content((route.gives)(&mut schemas).into()),
            &errors,
        );
        if let Some((takes, fields)) = route.takes.zip(described.as_object_mut()) {
            fields.insert(
                "requestBody".into(),
                json!({"required": true, "content": content(takes(&mut schemas).into())}),
            );
        }
        paths.insert(
            route.operation.path().into(),
            json!({if route.takes.is_some() { "post" } else { "get" }: described}),
        );
    }
    let (object, text) = (
        content(json!({"type": "object"})),
        json!({"application/openmetrics-text": {"schema": {"type": "string"}}}),
    );
    let others = [
        (
            "/health",
            operation("Whether the gate can decide", &[], object.clone(), &[("503", "It cannot")]),
        ),
        (
            "/live",
            operation(
                "Whether the gate still runs",
                &[],
                object.clone(),
                &[("503", "It has stopped")],
            ),
        ),
        (
            "/metrics",
            operation("Metrics for Prometheus", Operation::Metrics.roles(), text, &OF_ANY_CALL),
        ),
        ("/openapi.json", operation("This document", &[], object, &[])),
    ];
    paths.extend(others.map(|(path, described)| (path.to_owned(), json!({"get": described}))));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "laas gate", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}
