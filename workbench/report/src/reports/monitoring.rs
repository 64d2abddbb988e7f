//! Verifiers in production.

use laas_engine::monitor::{Monitoring, NotJudged, WatchedSlice};
use laas_results::Monitored;

use super::*;

impl Report {
    /// Each verifier version and tier, with those that no tolerance applies to.
    pub fn monitoring(Monitored { judged: outcome, not_judged }: &Monitored) -> Self {
        let overall = overall(outcome.verdict, outcome.results.iter().map(|r| r.verdict));
        let (judged, others) = (outcome.results.iter().map(judged), not_judged.iter().map(other));
        let content = blocks![judged, others, overall.clone().map(Block::line)];
        let mut report = Self::short("Monitoring report", outcome.verdict, content);
        // A page that opened on one good version would hide a bad one further down.
        let worst = outcome.results.iter().find(|result| result.verdict == outcome.verdict);
        let decision = match outcome.verdict {
            Verdict::Pass => "the outcomes so far are within the tolerance",
            Verdict::Fail => "the outcomes show a fault",
            Verdict::Indeterminate => "the outcomes are not shown to be within the tolerance",
        };
        let named = worst.filter(|_| outcome.verdict != Verdict::Pass).map(subject);
        let reasons = overall.into_iter().chain(named.map(|it| format!("Look at {it}.")));
        let banner = Block::Decision(Ruling::new(outcome.verdict, decision).because(reasons));
        report.first_screen.insert(0, banner);
        report.subject = "Outcomes in production".to_owned();
        let results: Vec<_> = outcome.results.iter().take(MOST_DETAILED).collect();
        let plotted = |result: &Monitoring| {
            let (how, tolerance) =
                ("The bound holds at every point at once.", result.residual_tolerance.get());
            blocks![audit::bound_figure(&result.bounds, tolerance, "Outcomes", how)]
        };
        report.section("The bound over time", each(&results, subject, plotted));
        report
    }
}

fn pin(id: &Option<String>, version: &Option<String>) -> String {
    let name = id.as_deref().unwrap_or("the verifier");
    version.as_ref().map_or_else(|| named(id), |version| code(format!("{name}@{version}")))
}

fn escapes(escapes: u64, outcomes: u64, unresolved: u64) -> Facts {
    let said = format!("{}, {} unresolved", among(escapes, outcomes, "outcome"), count(unresolved));
    Facts::new().with("Escapes", said)
}

fn subject(result: &Monitoring) -> String {
    let name = pin(&result.verifier_id, &result.verifier_version);
    let actor = result.origin.selection.actor.as_ref().map(|id| format!(" for {}", code(id)));
    format!("{name}{} at {}{}", actor.unwrap_or_default(), result.ct, selected(&result.origin))
}

/// The slices of one column, flagged ones first.
fn slices(slices: &[WatchedSlice]) -> Table {
    let mut worst: Vec<_> = slices.iter().collect();
    worst.sort_by_key(|slice| std::cmp::Reverse((slice.exceeds_tolerance, slice.escapes)));
    let row = |slice: &WatchedSlice| {
        let flag = slice.exceeds_tolerance.then(|| Cell::badge(Tone::Bad, "shown above tolerance"));
        row![
            slice.value.as_ref().map_or("(missing)".to_owned(), code),
            backtest::escapes(slice.escapes, slice.unresolved, slice.n),
            or_unknown(slice.anytime_upper.map(percent_up)),
            flag.unwrap_or_default(),
        ]
    };
    let column = or_unknown(slices.first().map(|slice| code(&slice.column)));
    let rows = worst.into_iter().take(MOST_DETAILED).map(row);
    Table::new([&column, ">Escapes", ">Bound", ""], rows).out_of(slices.len())
}

fn judged(result: &Monitoring) -> Vec<Block> {
    let audits = (!result.audits.is_empty()).then(|| literal(result.audits.join(", ")));
    let waiting = (result.waiting > 0).then(|| counted(result.waiting, "newer outcome"));
    let bound = result.anytime_upper.map(|bound| {
        format!("{} (one-sided {}, valid at any time)", percent_up(bound), level(result.confidence))
    });
    let committed = Some(result.rows_judged).filter(|&rows| rows < result.n);
    let drift = result.drift_statistic.zip(result.drift_limit);
    let drift = drift.map(|(now, limit)| format!("{now:.2}; the alarm sounds at {limit:.2}"));
    let facts = escapes(result.escapes, result.n, result.unresolved)
        .with_any("Judged on", committed.map(|rows| counted(rows, "committed action")))
        .with_any("From the audits", audits)
        .with_any("Waiting for labels", waiting)
        .with("Upper bound", or_unknown(bound))
        .with_any("Drift", drift);
    blocks![
        Ruling::new(result.verdict, subject(result)).because(result.notes.iter()),
        facts,
        result.slices.chunk_by(|a, b| a.column == b.column).map(slices)
    ]
}

fn other(tier: &NotJudged) -> Vec<Block> {
    let subject = format!("{} at {}", pin(&tier.verifier_id, &tier.verifier_version), tier.ct);
    let ruling = Ruling::worded(None, "not judged", subject)
        .because(["This tier has no tolerance, or another was asked for."]);
    blocks![ruling, escapes(tier.escapes, tier.n, tier.unresolved)]
}
