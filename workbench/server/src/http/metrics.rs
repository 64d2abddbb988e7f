//! What Prometheus reads. No label holds a caller's text.

use std::time::Duration;

use laas_gate::live::Receipt;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::service::Vitals;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Counts<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;

pub(super) struct Metrics {
    healthy: Gauge,
    decisions: Counts<3>,
    responses: Counts<1>,
    seconds: Histogram,
    entries: Gauge,
    unanchored: Gauge,
    registry_events: Gauge,
    registry: Registry,
}

impl Metrics {
    pub fn new() -> Self {
        let mut all = Self {
            healthy: Gauge::default(),
            decisions: Family::default(),
            responses: Family::default(),
            seconds: Histogram::new(exponential_buckets(0.000_5, 2.0, 16)),
            entries: Gauge::default(),
            unanchored: Gauge::default(),
            registry_events: Gauge::default(),
            registry: Registry::with_prefix("laas"),
        };
        let registry = &mut all.registry;
        registry.register("healthy", "Whether the gate can decide", all.healthy.clone());
        registry.register("decisions", "Durable decisions", all.decisions.clone());
        registry.register("responses", "Answers by HTTP status", all.responses.clone());
        registry.register("response_seconds", "Time to answer", all.seconds.clone());
        registry.register("trace_entries", "Entries in the trace", all.entries.clone());
        registry.register(
            "unanchored_entries",
            "Entries that no anchor covers yet",
            all.unanchored.clone(),
        );
        registry.register(
            "registry_events",
            "Events in the registry that is applied",
            all.registry_events.clone(),
        );
        all
    }

    pub fn observe_decision(&self, Receipt { status, next, context, .. }: &Receipt) {
        let labels = [
            ("status", status.to_string()),
            ("next", next.to_string()),
            ("ct", context.ct.number().to_string()),
        ];
        self.decisions.get_or_create(&labels).inc();
    }

    pub fn observe_response(&self, status: u16, taken: Duration) {
        self.responses.get_or_create(&[("code", status.to_string())]).inc();
        self.seconds.observe(taken.as_secs_f64());
    }

    pub fn text(&self, vitals: &Vitals) -> String {
        self.healthy.set(vitals.trouble.is_none().into());
        self.entries.set(vitals.entries as i64);
        self.unanchored.set(vitals.unanchored as i64);
        self.registry_events.set(vitals.registry_events as i64);
        let mut text = String::new();
        // Writing to a string cannot fail.
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap_or_default();
        text
    }
}
