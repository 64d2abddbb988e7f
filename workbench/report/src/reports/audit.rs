//! An audit: where it stands, and what its labels bought.

use laas_engine::audit::{Agreement, Point, Record};
use laas_engine::backtest::Backtest;
use laas_results::{Audited, shell_word};

use super::glossary::{self, glossary};
use super::*;
use crate::document::Figure;
use crate::plot::charts;

const HOW: &str = "Passed actions were drawn at random, the riskier ones more often, and each escape \
    counts for as many actions as it stands for. The bound holds whenever the audit stops.";

impl Report {
    /// An audit's standing, and what to do next.
    pub fn audit(audited: &Audited) -> Self {
        let (result, name) = (&audited.result, code(&audited.name));
        let subject = format!("{name} of {}", backtest::subject(result));
        if audited.dry_run {
            let ruling = Ruling::worded(None, "not started", format!("audit {subject}"));
            return Self::short("Audit report", result.verdict, blocks![ruling, columns(audited)]);
        }
        let word = if audited.done { result.verdict.to_string() } else { "under way".to_owned() };
        let ruling = Ruling::worded(result.verdict, word, format!("audit {subject}"))
            .because(result.notes.reasons())
            .because(warnings(&result.notes));
        let mut report =
            Self::analysis("Audit report", subject, result.verdict, vec![ruling.clone()]);
        let (record, bound) = (result.audit.as_deref(), backtest::outcomes::bound(result));
        let facts = Facts::new()
            .with_any("Escapes found", (result.n > 0).then(|| count(result.escapes)))
            .with_any("Upper bound", bound)
            .and(record.map(labelling).unwrap_or_default());
        let first_screen = blocks![Block::Decision(ruling), facts, next(audited)];
        report.lead(Block::Summary(first_screen));
        report.section("The bound against labels", bounds(result));
        let outcomes =
            [backtest::outcomes::figures(result), blocks![backtest::outcomes::outcomes(result)]];
        report.section("Outcomes", outcomes);
        let facts = record
            .map(design)
            .unwrap_or_default()
            .and(columns(audited))
            .and(data::facts(&[], &result.origin));
        report.section(
            "Design",
            blocks![facts, data::mapping(&result.origin), Block::paragraph(backtest::SCOPE)],
        );
        report.section("Glossary", glossary(&[glossary::PARTIES, glossary::ESCAPES]));
        report
    }
}

fn listed(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| literal(names.join(", ")))
}

fn columns(audited: &Audited) -> Facts {
    Facts::new()
        .with("Sheets show", listed(&audited.shown_columns).unwrap_or("only the id".to_owned()))
        .with_any("Sheets hide", listed(&audited.hidden_columns))
}

/// What is asked of the user now.
fn next(audited: &Audited) -> Vec<Block> {
    let (name, record) = (shell_word(&audited.name), audited.result.audit.as_deref());
    let path = |path: &std::path::PathBuf| code(path.display());
    let few = |ids: &[String], all: u64| listed(ids).filter(|_| ids.len() as u64 == all);
    let waiting = few(&audited.waiting_ids, audited.waiting).filter(|_| audited.labels > 0);
    let disputed = few(&audited.disputed_ids, record.map_or(0, |record| record.disputed));
    let facts = if audited.labels == 0 { columns(audited) } else { Facts::new() };
    let facts = facts.with_any("Waiting for", waiting).with_any("Disputed", disputed);
    let each = match record.map_or(1, |record| record.design.labellers) {
        1 => String::new(),
        labellers => format!(" from {labellers} people"),
    };
    let label = audited.sheet.as_ref().map(|sheet| {
        format!(
            "Next: {} has {} waiting for `correct` or `wrong`{each}. Label it, or the workbook beside \
             it, and give it to `laas audit add {name}`.",
            path(sheet),
            counted(audited.waiting, "action"),
        )
    });
    let settle = audited.disagreements.as_ref().map(|sheet| {
        format!("To settle disagreements, label {} and add it with `--settle`.", path(sheet))
    });
    let qualify = (audited.result.verdict == Verdict::Pass).then(|| {
        format!(
            "To qualify on it, write {} in a plan's `[backtest]`.",
            code(format!("audit = \"{}\"", audited.name))
        )
    });
    blocks![facts, [label, settle, qualify].into_iter().flatten().map(Block::paragraph)]
}

fn agreement(Agreement { actions, agreed, alpha }: Agreement, disputed: u64) -> String {
    let alpha = alpha.map(|alpha| format!(", Krippendorff's alpha {alpha:.2}")).unwrap_or_default();
    format!(
        "on {} of {}{alpha}; {} unsettled",
        count(agreed),
        counted(actions, "action"),
        count(disputed)
    )
}

/// What was labelled, and how well.
pub(super) fn labelling(record: &Record) -> Facts {
    let budget = record.terms.budget.map(|it| format!(" of {}", count(it))).unwrap_or_default();
    let seeded = Some(record.design.seeded_faults.into())
        .filter(|&all| all > 0 && record.labels > 0)
        .map(|all| {
            let least = laas_engine::text::percent_down(record.least_caught);
            format!(
                "{} of {} caught; the bound takes it that every labeller catches {least}",
                count(record.seeded_caught),
                count(all)
            )
        });
    Facts::new()
        .with(
            "Labels",
            format!(
                "{}{budget}, with {} on passed actions",
                count(record.labels),
                count(record.passed_labels)
            ),
        )
        .with_any("Labellers agree", record.agreement.map(|it| agreement(it, record.disputed)))
        .with_any("Seeded faults", seeded)
}

/// What was fixed before the first label.
pub(super) fn design(Record { design, design_id, .. }: &Record) -> Facts {
    let started = design.started_at.parse().map_or(design.started_at.clone(), moment);
    let pool = format!(
        "{}, of which {} passed",
        counted(design.pool.total(), "action"),
        count(design.pool.pass)
    );
    Facts::new()
        .with(
            "Audit",
            Cell::detailed(
                format!("{}, started on {started}", code(&design.name)),
                code(design_id),
            ),
        )
        .with("Pool", pool)
        .with("Seed", design.seed)
}

/// How the bound came down.
pub(super) fn bounds(result: &Backtest) -> Option<Figure> {
    let (points, tolerance) = (&result.audit.as_ref()?.bounds, result.residual_tolerance.get());
    bound_figure(points, tolerance, "Labels", HOW)
}

/// A bound that may be read at any time, against what it took.
pub(super) fn bound_figure(
    points: &[Point],
    tolerance: f64,
    unit: &'static str,
    how: &str,
) -> Option<Figure> {
    let row =
        |point: &Point| row![count(point.labels), count(point.escapes), percent_up(point.upper)];
    let line: Vec<_> = points.iter().map(|point| (point.labels as f64, point.upper)).collect();
    (!points.is_empty()).then(|| Figure {
        title: None,
        caption: format!("The band is the tolerance of {}. {how}", percent_exact(tolerance)),
        picture: charts::falling_bound(&line, tolerance, unit),
        table: Table::new(
            [unit, ">Escapes, known or possible", ">Upper bound"],
            points.iter().map(row),
        ),
    })
}
