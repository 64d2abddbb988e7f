//! Is the escape rate still within tolerance in production? Valid however often it is asked.

use std::collections::BTreeMap;

use laas_counts::{Cell, Origin, Tally, Truth};
use laas_policy::Tier;
use laas_stats::{Alpha, Cusum, Rate, anytime_upper, betting_lower, betting_upper, least_count};
use serde::Serialize;

use crate::audit::{Audit, Point, Step};
use crate::text::{count, counted, percent_down, percent_exact, percent_up};
use crate::verdict::copied_inputs;
use crate::{Disposition, EngineError, EscapeRate, Verdict};

/// The number of cases over which false alarms are capped, unless another is chosen.
pub const DEFAULT_HORIZON: u64 = 10_000;
/// A plot of the bound has this many points.
const POINTS: usize = 20;
const MAX_EXTRA_CASES: u64 = 1 << 40;

/// What became of one action.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// Its labels.
    pub cell: Cell,
    /// Whether another outcome stands for its input.
    pub is_copy: bool,
    /// Whether it is so new that labels of its time are still coming in. It can then sound the
    /// alarm, and is left out of the bound even if it has its label, since quick labels may differ.
    pub is_waiting: bool,
}

impl From<Cell> for Outcome {
    fn from(cell: Cell) -> Self {
        Self { cell, is_copy: false, is_waiting: false }
    }
}

fn tally<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Tally {
    outcomes.into_iter().map(|outcome| (outcome.cell, 1)).collect()
}

/// Outcomes by a column and its value.
pub type Slices<'a> = BTreeMap<(&'a String, &'a Option<String>), Vec<Outcome>>;

/// The outcomes that share a value. A slice is flagged or not; it never passes.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct WatchedSlice {
    pub column: String,
    pub value: Option<String>,
    pub n: u64,
    pub escapes: u64,
    pub unresolved: u64,
    pub anytime_upper: Option<f64>,
    pub exceeds_tolerance: bool,
}

/// One verifier's outcomes at one tier.
pub struct Stream<'a> {
    /// The verifier.
    pub verifier: Option<&'a str>,
    /// Its version, where the outcomes name one.
    pub version: Option<&'a str>,
    /// The tier.
    pub tier: Tier,
    /// The outcomes, oldest first.
    pub outcomes: &'a [Outcome],
    /// Whether they have no clusters or repeats.
    pub is_independent: bool,
    /// Where they came from.
    pub origin: &'a Origin,
}

/// The choices that monitoring leaves to its user.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The level of the bound and of the alarm.
    pub alpha: Alpha,
    /// False alarms are capped over this many outcomes.
    pub horizon: u64,
    /// The rate that is held to the tolerance.
    pub decided_on: EscapeRate,
}

/// Outcomes at a tier that has no tolerance. They are counted, and get no verdict.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct NotJudged {
    pub verifier_id: Option<String>,
    pub verifier_version: Option<String>,
    pub ct: Tier,
    pub n: u64,
    pub escapes: u64,
    pub unresolved: u64,
}

impl NotJudged {
    /// Counts a stream.
    pub fn new(stream: &Stream) -> Self {
        let tally = tally(stream.outcomes);
        let escapes = tally.count(Cell::escaped);
        Self {
            verifier_id: stream.verifier.map(str::to_owned),
            verifier_version: stream.version.map(str::to_owned),
            ct: stream.tier,
            n: tally.rows(),
            escapes,
            unresolved: tally.count(Cell::could_escape) - escapes,
        }
    }
}

/// What production shows so far.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Monitoring {
    pub verifier_id: Option<String>,
    pub verifier_version: Option<String>,
    pub ct: Tier,
    pub verdict: Verdict,
    pub disposition: Disposition,
    pub decided_on: EscapeRate,
    pub n: u64,
    pub rows_judged: u64,
    pub escapes: u64,
    pub unresolved: u64,
    pub waiting: u64,
    pub anytime_upper: Option<f64>,
    pub residual_tolerance: Rate,
    pub confidence: f64,
    pub more_clean_cases: Option<u64>,
    pub horizon: u64,
    pub alarm_at: Option<u64>,
    pub drift_statistic: Option<f64>,
    pub drift_limit: Option<f64>,
    pub bounds: Vec<Point>,
    pub slices: Vec<WatchedSlice>,
    pub audits: Vec<String>,
    #[serde(flatten)]
    pub origin: Origin,
    pub notes: Vec<String>,
}

/// What the outcomes show, however they were sampled.
#[derive(Clone, Copy)]
struct Signs {
    /// With known escapes alone, and with possible ones too.
    upper: [f64; 2],
    lower: f64,
    /// In the same order: where the alarm sounded, and its state.
    alarms: [Option<(Option<u64>, Cusum)>; 2],
}

/// Runs the alarm over each outcome's weight as an escape. An outcome with none does not count.
fn watch(
    fresh: Option<Cusum>,
    mut weights: impl Iterator<Item = Option<f64>>,
) -> Option<(Option<u64>, Cusum)> {
    let mut cusum = fresh?;
    let alarm = weights.position(|weight| weight.is_some_and(|it| cusum.observe_sampled(it)));
    Some((alarm.map(|at| at as u64 + 1), cusum))
}

fn fresh_alarm(
    tolerance: Rate,
    Settings { alpha, horizon, .. }: Settings,
) -> Result<Option<Cusum>, EngineError> {
    match Cusum::new(tolerance, horizon, alpha) {
        None if !tolerance.is_zero() => {
            Err(EngineError::NoAlarm { tolerance: tolerance.get(), horizon })
        }
        fresh => Ok(fresh),
    }
}

/// An alarm withdraws a pass; silence never grants one.
fn decide(stream: &Stream, signs: &Signs, tolerance: Rate, settings: Settings) -> Monitoring {
    let (Signs { upper: [known, possible], lower, alarms: [alarm, feared] }, limit) =
        (*signs, tolerance.get());
    let counted = tally(stream.outcomes.iter().filter(|outcome| !outcome.is_waiting));
    let (escapes, judged) =
        (counted.count(Cell::escaped), counted.count(|it| settings.decided_on.counts(it)));
    let ((alarm_at, cusum), could_alarm) =
        (alarm.unzip(), feared.is_some_and(|(at, _)| at.is_some()));
    let disposition = match () {
        _ if stream.outcomes.is_empty() => Disposition::NoSamplesForCt,
        _ if alarm_at.flatten().is_some() => Disposition::DriftAlarm,
        _ if tolerance.is_zero() && stream.outcomes.iter().any(|it| it.cell.escaped()) => {
            Disposition::LowerBoundExceedsTolerance
        }
        _ if tolerance.is_zero() => Disposition::RequiresDeterministicOrHumanGate,
        _ if !stream.is_independent => Disposition::RequiresIndependentCases,
        _ if lower > limit => Disposition::LowerBoundExceedsTolerance,
        _ if possible <= limit && !could_alarm => Disposition::UpperCiBoundWithinTolerance,
        _ if could_alarm || known <= limit => Disposition::UnresolvedRows,
        _ => Disposition::NotYetDemonstrated,
    };
    Monitoring {
        verifier_id: stream.verifier.map(str::to_owned),
        verifier_version: stream.version.map(str::to_owned),
        ct: stream.tier,
        verdict: disposition.verdict(),
        disposition,
        decided_on: settings.decided_on,
        n: counted.rows(),
        rows_judged: judged,
        escapes,
        unresolved: counted.count(Cell::could_escape) - escapes,
        waiting: stream.outcomes.len() as u64 - counted.rows(),
        anytime_upper: (stream.is_independent && judged > 0).then_some(possible),
        residual_tolerance: tolerance,
        confidence: settings.alpha.confidence(),
        more_clean_cases: None,
        horizon: settings.horizon,
        alarm_at: alarm_at.flatten(),
        drift_statistic: cusum.map(|cusum| cusum.statistic()),
        drift_limit: cusum.map(|cusum| cusum.limit()),
        bounds: Vec::new(),
        slices: Vec::new(),
        audits: Vec::new(),
        origin: stream.origin.clone(),
        notes: Vec::new(),
    }
}

/// Copies must not add evidence, so a bound has to hold as the outcomes are and with each input once.
/// It must also hold with those that wait, were every label that is still to come good.
#[derive(Clone, Default)]
struct Views([Tally; 3]);

impl Views {
    fn add(&mut self, outcomes: &[Outcome]) {
        let [all, distinct, at_best] = &mut self.0;
        for Outcome { cell, .. } in outcomes {
            let truth = if cell.escaped() { cell.truth } else { Truth::Correct };
            at_best.add(Cell { truth, ..*cell }, 1);
        }
        for outcome in outcomes.iter().filter(|outcome| !outcome.is_waiting) {
            all.add(outcome.cell, 1);
            distinct.add(outcome.cell, (!outcome.is_copy).into());
        }
    }

    fn counted(&self, event: fn(Cell) -> bool, rate: EscapeRate) -> [(u64, u64); 3] {
        self.0.each_ref().map(|tally| (tally.count(event), tally.count(|cell| rate.counts(cell))))
    }

    fn upper(&self, event: fn(Cell) -> bool, extra: u64, settings: Settings) -> f64 {
        let counted = self.counted(event, settings.decided_on).into_iter();
        counted.map(|(k, n)| anytime_upper(k, n + extra, settings.alpha)).fold(0.0, f64::max)
    }
}

fn judge(
    stream: &Stream,
    tolerance: Rate,
    settings: Settings,
) -> Result<(Monitoring, Views, f64), EngineError> {
    let (fresh, rate, mut views) =
        (fresh_alarm(tolerance, settings)?, settings.decided_on, Views::default());
    views.add(stream.outcomes);
    let alarm = |event: fn(&Outcome) -> bool| {
        watch(
            fresh,
            stream.outcomes.iter().map(|it| rate.counts(it.cell).then(|| event(it).into())),
        )
    };
    let [all, distinct, _] = views
        .counted(Cell::escaped, rate)
        .map(|(k, n)| 1.0 - anytime_upper(n - k, n, settings.alpha));
    let signs = Signs {
        upper: [Cell::escaped, Cell::could_escape].map(|event| views.upper(event, 0, settings)),
        lower: all.min(distinct),
        alarms: [
            alarm(|it| it.cell.escaped()),
            alarm(|it| it.cell.could_escape() && (it.cell.truth == Truth::Wrong || !it.is_waiting)),
        ],
    };
    Ok((decide(stream, &signs, tolerance, settings), views, signs.lower))
}

/// Bounds the rate so far and looks for drift, in all outcomes and in each slice of them.
pub fn monitor(
    stream: &Stream,
    slices: &Slices,
    tolerance: Rate,
    settings: Settings,
) -> Result<Monitoring, EngineError> {
    let (mut result, views, lower) = judge(stream, tolerance, settings)?;
    if result.disposition == Disposition::NotYetDemonstrated {
        let is_enough = |extra| views.upper(Cell::could_escape, extra, settings) <= tolerance.get();
        result.more_clean_cases = least_count(1, MAX_EXTRA_CASES, is_enough);
    }
    let (mut so_far, counted) = (Views::default(), result.n as usize);
    let plotted =
        stream.outcomes.get(..counted).filter(|_| stream.is_independent).unwrap_or_default();
    for outcomes in plotted.chunks(counted.div_ceil(POINTS).max(1)) {
        so_far.add(outcomes);
        let [(escapes, labels), ..] =
            so_far.counted(Cell::could_escape, EscapeRate::EscapesPerAction);
        result.bounds.push(Point {
            labels,
            escapes,
            upper: so_far.upper(Cell::could_escape, 0, settings),
        });
    }
    // A flag on any of them is false no more often than one alarm.
    let corrected = Settings { alpha: settings.alpha.split(slices.len() as u64), ..settings };
    for (&(column, value), outcomes) in slices {
        let slice = Stream { outcomes, ..*stream };
        let Monitoring { n, escapes, unresolved, anytime_upper, .. } =
            judge(&slice, tolerance, settings)?.0;
        let exceeds_tolerance = judge(&slice, tolerance, corrected)?.0.verdict == Verdict::Fail;
        let (column, value) = (column.clone(), value.clone());
        result.slices.push(WatchedSlice {
            column,
            value,
            n,
            escapes,
            unresolved,
            anytime_upper,
            exceeds_tolerance,
        });
    }

    result.notes.push(reason(&result, lower));
    let waiting = stream.outcomes.iter().filter(|it| it.is_waiting && it.cell.escaped()).count();
    result.notes.extend((waiting > 0).then(|| {
        format!(
            "Among the outcomes that wait, {} already known.",
            match waiting {
                1 => "1 escape is".to_owned(),
                _ => format!("{} escapes are", count(waiting as u64)),
            }
        )
    }));
    let [all, distinct, _] = views.0.map(|tally| tally.rows());
    result.notes.extend((distinct < all).then(|| copied_inputs(distinct)));
    if result.verdict != Verdict::Pass && result.rows_judged < result.n {
        result.notes.push(
            "Blocked actions are left out, since labelling all of them and few passes would \
             flatter the rate. If these are all outcomes, or a random sample, add `--sampling random`."
                .to_owned(),
        );
    }
    if result.verdict == Verdict::Pass && result.slices.iter().any(|slice| slice.exceeds_tolerance)
    {
        let note = "A slice is shown to be above the tolerance, so this holds only while production keeps its mix.";
        result.notes.push(note.to_owned());
    }
    Ok(result)
}

/// One of the audits that are watched together.
pub struct Watched {
    /// The audit.
    pub audit: Audit,
    /// Whether its open sheet may still get its labels.
    pub waits: bool,
    /// For each sheet, how many of the rows of its bet an earlier audit has bet on.
    pub seen_before: Vec<u64>,
}

/// The same for audits of one verifier, oldest first. Their bets are one run of bets, so its bound
/// needs no correction for their number.
pub fn monitor_audits(
    audits: &[Watched],
    tier: Tier,
    tolerance: Rate,
    settings: Settings,
) -> Result<Monitoring, EngineError> {
    let settings = Settings { decided_on: EscapeRate::EscapesPerAction, ..settings };
    let (fresh, alpha) = (fresh_alarm(tolerance, settings)?, settings.alpha);
    let (mut batches, mut weights, mut outcomes, mut bounds) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut caught, mut left, mut lower) = (1.0_f64, alpha, 0.0_f64);
    for Watched { audit, waits, seen_before } in audits {
        let mut whole = audit.clone();
        whole.take(Step { closes: true, ..Step::default() })?;
        let handed_out = audit.closed() + usize::from(audit.open_sheet().is_some());
        let counted = if *waits { audit.closed() } else { handed_out };
        let rows = whole.weights(counted).len();
        let all = whole.weights(handed_out).into_iter().enumerate();
        weights.extend(
            all.map(|(at, [known, possible])| [known, if at < rows { possible } else { known }]),
        );
        outcomes.extend(whole.on(handed_out).filter_map(|item| {
            Some(Outcome { is_waiting: item.sheet >= counted, ..whole.cell(item)?.into() })
        }));
        // Good earlier audits must not outweigh one that shows a failure by itself.
        let mut own = whole.batches(counted);
        lower = lower.max(betting_lower(&own, whole.alpha()));
        for (batch, seen) in own.iter_mut().zip(seen_before) {
            batch.copies = batch.rows.min(batch.copies + seen);
        }
        batches.extend(own);
        if whole.design().seeded_faults > 0 {
            let (share, _) = whole.least_caught(counted, alpha.split(audits.len() as u64));
            (caught, left) = (caught.min(share), whole.least_caught(counted, alpha).1);
        }
        let so_far = tally(outcomes.iter().filter(|outcome| !outcome.is_waiting));
        let upper = (betting_upper(&batches, left) / caught).min(1.0);
        bounds.push(Point {
            labels: so_far.rows(),
            escapes: so_far.count(Cell::could_escape),
            upper,
        });
    }
    let possible = bounds.last().map_or(1.0, |point| point.upper);
    batches.iter_mut().flat_map(|batch| &mut batch.bins).for_each(|bin| bin.possible = bin.escapes);
    let signs = Signs {
        upper: [betting_upper(&batches, left) / caught, possible],
        lower: lower.max(betting_lower(&batches, alpha)),
        alarms: [
            watch(fresh, weights.iter().map(|[known, _]| Some(*known))),
            watch(fresh, weights.iter().map(|[_, possible]| Some(*possible))),
        ],
    };
    let latest = audits.last().ok_or(EngineError::NothingToAudit)?.audit.design();
    let stream = Stream {
        verifier: latest.verifier(),
        version: latest.verifier_version.as_deref(),
        tier,
        outcomes: &outcomes,
        is_independent: true,
        origin: &latest.origin,
    };
    let result = decide(&stream, &signs, tolerance, settings);
    let audits = audits.iter().map(|it| it.audit.design().name.clone()).collect();
    Ok(Monitoring { notes: vec![reason(&result, signs.lower)], bounds, audits, ..result })
}

fn reason(result: &Monitoring, lower: f64) -> String {
    let (tier, tolerance) = (result.ct, percent_exact(result.residual_tolerance.get()));
    let bound = percent_up(result.anytime_upper.unwrap_or(1.0));
    let rate = result.decided_on.name();
    let act = "Revoke the qualification with `laas registry revoke`, and find out what changed.";
    match result.disposition {
        Disposition::NoSamplesForCt => format!("There are no outcomes at {tier}."),
        Disposition::DriftAlarm => format!(
            "Escapes came too fast for a rate of {tolerance}: the alarm sounded at outcome {}. {act}",
            count(result.alarm_at.unwrap_or_default()),
        ),
        Disposition::LowerBoundExceedsTolerance => {
            format!(
                "The {rate} is at least {}; {tier} tolerates {tolerance}. {act}",
                percent_down(lower)
            )
        }
        Disposition::RequiresDeterministicOrHumanGate => {
            format!(
                "No escape is known at {tier}, but no sample can demonstrate its tolerance of zero."
            )
        }
        Disposition::RequiresIndependentCases => "These outcomes include clusters or repeats, and \
             the bound needs fresh, independent cases. Keep one outcome of each cluster, or run \
             `laas backtest` once on a fixed period."
            .to_owned(),
        Disposition::UnresolvedRows => format!(
            "A missing label or verdict leaves {} unresolved, and they decide the result. If labels \
             come late, say how late with `--wait`.",
            counted(result.unresolved, "outcome"),
        ),
        Disposition::UpperCiBoundWithinTolerance => {
            format!("The {rate} so far is at most {bound}, within {tolerance}, and shows no drift.")
        }
        _ if result.more_clean_cases.is_none() => {
            format!("No alarm, but the rate could still be {bound}; {tier} tolerates {tolerance}.")
        }
        _ => format!(
            "No alarm, but the rate could still be {bound}. It would take {} to show {tolerance}; \
             this bound may be read as often as you like.",
            counted(result.more_clean_cases.unwrap_or(MAX_EXTRA_CASES), "more clean outcome"),
        ),
    }
}
