//! Does the verifier reject what it claims to catch, and accept what it should?

use std::collections::BTreeMap;

use laas_counts::canonical::canonical;
use laas_counts::{Answer, Cell, Counts, Origin, Truth, VerifierCounts};
use laas_evidence::EvidenceKind;
use laas_stats::Alpha;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backtest::Outcomes;
use crate::measure::{Measured, Share};
use crate::qualify::{Code, Finding};
use crate::text::{count, counted};
use crate::verdict::copied_inputs;
use crate::{Cited, Clustering, EngineError, Estimate, Verdict};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.negative_suite_evidence/v1";
/// The fewest known-bad cases that cover a category.
pub const MIN_PER_CATEGORY: u64 = 10;
/// The fewest controls.
pub const MIN_CONTROLS: u64 = 30;

/// The column that says where a case came from. Its values follow.
pub const ORIGIN: &str = "case_origin";
/// A good case that was changed.
pub const MADE_UP: &str = "made-up";
/// A good case as it was.
pub const GIVEN: &str = "given";
/// A wrong action that a verifier let through.
pub const ESCAPE: &str = "escape";
/// The category of those.
pub const REAL_ESCAPE: &str = "real-escape";

/// Where a suite says that its cases came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origins {
    /// Known-bad cases that were made by changing a good one.
    pub made_up: u64,
    /// Known-bad cases that really escaped.
    pub escapes: u64,
    /// The same, with those that have since been labelled otherwise.
    pub kept_escapes: u64,
}

impl Origins {
    /// Nothing, unless the counts were sliced by [`ORIGIN`].
    pub fn of(counts: &Counts) -> Option<Self> {
        let group = counts.groups.first()?;
        let slices = group.without_copies.as_deref().unwrap_or(group).slices.iter();
        let slices = slices.filter(|slice| slice.column == ORIGIN);
        let cases = |origin: &'static str| {
            let own = slices.clone().filter(move |it| it.value.as_deref() == Some(origin));
            own.map(|slice| slice.sample.cases)
        };
        slices.clone().next().map(|_| Self {
            made_up: cases(MADE_UP).map(|it| it.wrong).sum(),
            escapes: cases(ESCAPE).map(|it| it.wrong).sum(),
            kept_escapes: cases(ESCAPE).map(|it| it.total).sum(),
        })
    }
}

/// What the suite must show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// The fault categories that the verifier is claimed to catch.
    pub covers: Vec<String>,
    /// Known-bad cases needed for each.
    pub min_per_category: u64,
    /// Controls needed.
    pub min_controls: u64,
    /// Whether every case must get the same verdict on two runs.
    pub must_repeat: bool,
    /// A tighter level than the standard's, for a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alpha: Option<Alpha>,
}

impl Settings {
    /// The same for a tighter level. A verifier that misses too much passes n cases with a chance
    /// that falls as a power of n, so the cases needed grow with the level's logarithm.
    pub(crate) fn at_level(&self, alpha: Alpha) -> Self {
        let growth = alpha.get().ln() / Alpha::STANDARD.get().ln();
        let needed = (MIN_PER_CATEGORY as f64 * growth).ceil() as u64;
        let alpha = Some(alpha).filter(|alpha| *alpha != Alpha::STANDARD);
        Self { min_per_category: self.min_per_category.max(needed), alpha, ..self.clone() }
    }
}

/// One fault category.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Category {
    /// Its name in lower case.
    pub name: String,
    /// Whether the plan claims it.
    pub claimed: bool,
    /// Distinct known-bad cases.
    pub known_bad: u64,
    /// Known-bad rows that did not get `fail`.
    pub not_rejected: u64,
}

/// A verifier's results on known-bad cases and controls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct NegativeSuite {
    pub schema: String,
    pub verifier_id: Option<String>,
    pub verdict: Verdict,
    pub known_bad: u64,
    pub controls: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distinct_inputs: Option<u64>,
    pub outcomes: Outcomes,
    pub controls_rejected: Estimate,
    pub categories: Vec<Category>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origins: Option<Origins>,
    pub repeated_cases: u64,
    pub flipped_cases: u64,
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub origin: Origin,
    pub settings: Settings,
}

/// Judges the one verifier of a set whose tiers were pooled and that was sliced by category.
pub fn judge(counts: &Counts, settings: &Settings) -> Result<Cited<NegativeSuite>, EngineError> {
    let no_rows = VerifierCounts::default();
    let group = counts.groups.first().unwrap_or(&no_rows);
    // Every row can show a fault, but only distinct inputs count as cases.
    let distinct = group.without_copies.as_deref().unwrap_or(group);
    let (tally, cases) = (&group.sample.tally, distinct.sample.cases);
    let (alpha, clusters) =
        (settings.alpha.unwrap_or(Alpha::STANDARD), Clustering::of(&group.sample, None)?);
    let measured = [group, distinct].map(|group| Measured::new(&group.sample, clusters));
    let (outcomes, categories) =
        (Outcomes::of(tally), categories(group, distinct, &settings.covers));

    let mut findings = Vec::new();
    let mut check = |broken: bool, code: Code, message: String| {
        findings.extend(broken.then(|| Finding::new(code, message)));
    };
    let (passed, undecided) =
        (outcomes.wrong.pass, outcomes.wrong.abstain + outcomes.wrong.indeterminate);
    let bad = |rows| counted(rows, "known-bad row");
    check(passed > 0, Code::KnownBadPassed, format!("The verifier passed {}.", bad(passed)));
    let message = format!("The verifier did not decide {}. Each must get `fail`.", bad(undecided));
    check(undecided > 0, Code::KnownBadUndecided, message);
    let unresolved = outcomes.wrong.error
        + tally.count(|c| c.truth == Truth::Unknown && c.answer != Answer::Fail);
    let message = format!(
        "A missing label or verdict leaves {} of the suite unresolved.",
        counted(unresolved, "row")
    );
    check(unresolved > 0, Code::UnresolvedRows, message);

    for category in categories.iter().filter(|category| category.claimed) {
        let (name, least) = (&category.name, settings.min_per_category);
        let found = counted(category.known_bad, "known-bad case");
        let message = format!("The suite has {found} of `{name}`; covering it takes {least}.");
        check(category.known_bad < least, Code::CategoryUncovered, message);
    }
    let message = format!(
        "The suite has {}; it needs {}.",
        counted(cases.correct, "control"),
        settings.min_controls
    );
    check(cases.correct < settings.min_controls, Code::TooFewControls, message);
    let controls_rejected =
        Measured::new(&group.sample, clusters).estimate(Share::NOT_PASSED, alpha);
    let sized = cases.correct >= settings.min_controls && cases.wrong >= settings.min_per_category;
    let message = format!(
        "The verifier did not pass {} of {}, so its rejections are not shown to mean anything.",
        count(controls_rejected.events + controls_rejected.unresolved),
        counted(controls_rejected.cases + controls_rejected.unresolved, "control row"),
    );
    check(
        sized && passed + unresolved == 0 && !measured.iter().all(|rows| rows.informative(alpha)),
        Code::ControlsRejected,
        message,
    );

    let distinct_inputs = group.without_copies.is_some().then_some(cases.total);
    check(distinct_inputs.is_some(), Code::Caution, copied_inputs(cases.total));
    let relabelled = Origins::of(counts).map_or(0, |it| it.kept_escapes - it.escapes);
    let message =
        format!("It has {} no longer labelled wrong.", counted(relabelled, "real escape"));
    check(relabelled > 0, Code::Caution, message);
    let all = group.sample.cases;
    if settings.must_repeat {
        let once = counted(all.total - all.repeated, "case");
        let message = format!(
            "A deterministic verifier must give the same verdicts twice, and {once} had only one. \
             Run the suite twice, and number the runs in an `epoch` column."
        );
        check(all.repeated < all.total, Code::NotRepeated, message);
        let message =
            format!("The verdict changed between runs on {}.", counted(all.flipped, "case"));
        check(all.flipped > 0, Code::NotDeterministic, message);
    }

    let result = NegativeSuite {
        schema: SCHEMA.to_owned(),
        verifier_id: group.verifier.clone(),
        verdict: findings.iter().filter_map(|f| f.effect.verdict()).max().unwrap_or(Verdict::Pass),
        known_bad: cases.wrong,
        controls: cases.correct,
        distinct_inputs,
        outcomes,
        controls_rejected,
        categories,
        origins: Origins::of(counts),
        repeated_cases: all.repeated,
        flipped_cases: all.flipped,
        findings,
        origin: counts.origin.clone(),
        settings: settings.clone(),
    };
    Ok(Cited::new(EvidenceKind::NegativeSuite, result))
}

fn categories(
    group: &VerifierCounts,
    distinct: &VerifierCounts,
    covers: &[String],
) -> Vec<Category> {
    let mut found: BTreeMap<String, Category> = BTreeMap::new();
    for name in covers {
        found.entry(canonical(name).to_lowercase()).or_default().claimed = true;
    }
    for slice in
        group.slices.iter().filter(|slice| slice.column != ORIGIN && slice.sample.cases.wrong > 0)
    {
        let name = slice.value.as_deref().unwrap_or_default().to_lowercase();
        let not_rejected = |cell: Cell| cell.truth == Truth::Wrong && cell.answer != Answer::Fail;
        let category = found.entry(name).or_default();
        let once_each = distinct
            .slices
            .iter()
            .find(|other| (&other.column, &other.value) == (&slice.column, &slice.value));
        category.known_bad += once_each.map_or(0, |slice| slice.sample.cases.wrong);
        category.not_rejected += slice.sample.tally.count(not_rejected);
    }
    found.into_iter().map(|(name, category)| Category { name, ..category }).collect()
}
