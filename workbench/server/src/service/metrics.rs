//! What Prometheus reads. No label holds a caller's text.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jiff::Timestamp;
use laas_evidence::Name;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::Vitals;
use super::decision_log::DecisionLine;
use crate::{Error, Transaction};

type Labels<const COUNT: usize> = [(&'static str, String); COUNT];
type Counts<const LABELS: usize> = Family<Labels<LABELS>, Counter>;

pub(super) struct Metrics {
    healthy: Gauge,
    decisions: Counts<3>,
    tool_decisions: Counts<4>,
    verifier_errors: Counts<1>,
    responses: Counts<1>,
    seconds: Histogram,
    entries: Gauge,
    unanchored: Gauge,
    registry_events: Gauge,
    open_reviews: Gauge,
    unsettled: Gauge,
    days_to_expiry: Family<Labels<2>, Gauge<f64, AtomicU64>>,
    pub(super) waiting_calls: Gauge,
    pub(super) unsent_anchors: Gauge,
    pub(super) dropped_lines: Counter,
    registry: Registry,
}

/// What is counted only when the metrics are read.
pub(super) struct Survey {
    backlog: (i64, i64),
    /// When each thing ends, by its kind and name.
    expiries: BTreeMap<(&'static str, String), Timestamp>,
    now: Timestamp,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Survey {
    pub fn of(transaction: &mut Transaction) -> Result<Self, Error> {
        let Transaction { store, policy, ledger, now, .. } = *transaction;
        let (mut expiries, criteria) = (BTreeMap::new(), policy.bundle().criteria());
        for held in ledger.qualifications() {
            let Some(end) = held.current(&criteria, now).map(|one| one.grant.expires_at).max()
            else {
                continue;
            };
            let name = format!("{}@{}", held.verifier.whole.id, held.verifier.version);
            let soonest = expiries.entry(("qualification", name)).or_insert(end);
            *soonest = end.min(*soonest);
        }
        let cases = policy.rules().cases.iter();
        expiries.extend(cases.map(|case| (("case", case.id.to_string()), case.expires)));
        // They come in order of expiry, so a name's latest token is the one that counts.
        let tokens = store.credentials(now)?.into_iter();
        expiries
            .extend(tokens.map(|token| (("token", token.caller.name.to_string()), token.expires)));
        Ok(Self { backlog: store.backlog(policy.pin(), now)?, expiries, now })
    }
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("laas");
        let seconds = Histogram::new(exponential_buckets(0.000_5, 2.0, 16));
        registry.register("response_seconds", "Time to answer", seconds.clone());
        let all = &mut registry;
        Self {
            healthy: add(all, "healthy", "Whether the gate can decide"),
            decisions: add(all, "decisions", "Durable decisions"),
            tool_decisions: add(all, "tool_decisions", "Durable decisions by actor and tool"),
            verifier_errors: add(
                all,
                "verifier_errors",
                "Calls of a verifier that gave no verdict",
            ),
            responses: add(all, "responses", "Answers by HTTP status"),
            entries: add(all, "trace_entries", "Entries in the trace"),
            unanchored: add(all, "unanchored_entries", "Entries that no anchor covers yet"),
            registry_events: add(all, "registry_events", "Events in the registry that is applied"),
            open_reviews: add(all, "open_reviews", "Actions that wait for a person"),
            unsettled: add(all, "unsettled_effects", "Effects whose outcome is not known"),
            days_to_expiry: add(
                all,
                "days_to_expiry",
                "Days left of each qualification, case and token",
            ),
            waiting_calls: add(all, "waiting_calls", "Calls that wait for a transaction"),
            unsent_anchors: add(
                all,
                "unsent_anchors",
                "Anchors that have yet to leave the machine",
            ),
            dropped_lines: add(all, "dropped_log_lines", "Decisions that the log had no room for"),
            seconds,
            registry,
        }
    }

    /// Decisions that come together are mostly alike, and a run of them is counted at once.
    pub(super) fn observe_decisions(&self, lines: &[DecisionLine]) {
        let alike = |a: &DecisionLine, b: &DecisionLine| {
            (&a.actor, &a.tool, a.status, a.next, a.ct, a.shadow)
                == (&b.actor, &b.tool, b.status, b.next, b.ct, b.shadow)
        };
        for run in lines.chunk_by(alike) {
            run.first().iter().for_each(|line| self.count(line, run.len() as u64));
        }
    }

    fn count(&self, line: &DecisionLine, times: u64) {
        if !line.shadow {
            let (status, next) = (line.status.to_string(), line.next.to_string());
            let labels = [("status", status), ("next", next), ("ct", line.ct.to_string())];
            self.decisions.get_or_create(&labels).inc_by(times);
        }
        let labels = [
            ("actor", line.actor.as_ref().map(Name::to_string).unwrap_or_default()),
            ("tool", line.tool.as_ref().map(Name::to_string).unwrap_or_default()),
            ("status", line.status.to_string()),
            ("shadow", line.shadow.to_string()),
        ];
        self.tool_decisions.get_or_create(&labels).inc_by(times);
    }

    pub(super) fn observe_verifier_error(&self, verifier: &Name) {
        self.verifier_errors.get_or_create(&[("verifier", verifier.to_string())]).inc();
    }

    pub fn observe_response(&self, status: u16, taken: Duration) {
        self.responses.get_or_create(&[("code", status.to_string())]).inc();
        self.seconds.observe(taken.as_secs_f64());
    }

    /// Without a survey, what it would have counted stays as it was.
    pub(super) fn text(&self, vitals: &Vitals, survey: Option<Survey>) -> String {
        self.healthy.set(vitals.is_well().into());
        self.entries.set(vitals.entries as i64);
        self.unanchored.set(vitals.unanchored as i64);
        self.registry_events.set(vitals.registry_events as i64);
        if let Some(Survey { backlog: (reviews, effects), expiries, now }) = survey {
            self.open_reviews.set(reviews);
            self.unsettled.set(effects);
            self.days_to_expiry.clear();
            for ((kind, name), end) in expiries {
                let labels = [("kind", kind.to_owned()), ("name", name)];
                let days = (end.duration_since(now).as_secs_f64() / 864.0).round() / 100.0;
                self.days_to_expiry.get_or_create(&labels).set(days);
            }
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap_or_default();
        text
    }
}
