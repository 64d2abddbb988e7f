//! Is the escape rate still within tolerance in production? Valid however often it is asked.

use laas_counts::{Cell, Origin, Sample};
use laas_policy::Tier;
use laas_stats::{Alpha, Cusum, Rate, anytime_upper, least_count};
use serde::Serialize;

use crate::text::{count, counted, percent_down, percent_exact, percent_up};
use crate::verdict::copied_inputs;
use crate::{Disposition, EngineError, EscapeRate, Verdict};

/// The number of cases over which false alarms are capped, unless another is chosen.
pub const DEFAULT_HORIZON: u64 = 10_000;
const MAX_EXTRA_CASES: u64 = 1 << 40;

/// One verifier's outcomes at one tier.
pub struct Stream<'a> {
    /// The verifier.
    pub verifier: Option<&'a str>,
    /// Its version, where the outcomes name one.
    pub version: Option<&'a str>,
    /// The tier.
    pub tier: Tier,
    /// The outcomes, oldest first.
    pub outcomes: &'a [Cell],
    /// The same rows as counts, which show whether they are independent.
    pub sample: &'a Sample,
    /// The same with each input once, where some are copies.
    pub without_copies: Option<&'a Sample>,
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
        let tally = &stream.sample.tally;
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
    pub anytime_upper: Option<f64>,
    pub residual_tolerance: Rate,
    pub confidence: f64,
    pub more_clean_cases: Option<u64>,
    pub horizon: u64,
    pub alarm_at: Option<u64>,
    pub drift_statistic: Option<f64>,
    pub drift_limit: Option<f64>,
    #[serde(flatten)]
    pub origin: Origin,
    pub notes: Vec<String>,
}

/// Bounds the rate so far and looks for drift. An alarm withdraws a pass; silence never grants one.
pub fn monitor(
    stream: &Stream,
    tolerance: Rate,
    Settings { alpha, horizon, decided_on }: Settings,
) -> Result<Monitoring, EngineError> {
    let (tally, limit) = (&stream.sample.tally, tolerance.get());
    let (n, escapes, possible) = (
        tally.count(|c| decided_on.counts(c)),
        tally.count(Cell::escaped),
        tally.count(Cell::could_escape),
    );
    let fresh = Cusum::new(tolerance, horizon, alpha);
    if fresh.is_none() && !tolerance.is_zero() {
        return Err(EngineError::NoAlarm { tolerance: limit, horizon });
    }
    let watch = |event: fn(Cell) -> bool| {
        let mut cusum = fresh?;
        let alarm = stream
            .outcomes
            .iter()
            .position(|&cell| decided_on.counts(cell) && cusum.observe(event(cell)));
        Some((alarm.map(|at| at as u64 + 1), cusum))
    };
    let (alarm_at, cusum) = watch(Cell::escaped).unzip();
    let alarm_at = alarm_at.flatten();
    let could_alarm = watch(Cell::could_escape).is_some_and(|(alarm, _)| alarm.is_some());

    let independent = stream.sample.clusters.is_empty();
    // Copies must not add evidence, so the bound has to hold without them too.
    let tallies =
        || std::iter::once(tally).chain(stream.without_copies.map(|sample| &sample.tally));
    let counted = |event: fn(Cell) -> bool| {
        tallies().map(move |tally| (tally.count(event), tally.count(|c| decided_on.counts(c))))
    };
    let upper = |event, extra| {
        counted(event).map(|(k, n)| anytime_upper(k, n + extra, alpha)).fold(0.0, f64::max)
    };
    let within = |event, extra| upper(event, extra) <= limit;
    let lower = counted(Cell::escaped)
        .map(|(k, n)| 1.0 - anytime_upper(n - k, n, alpha))
        .fold(1.0, f64::min);
    let disposition = match () {
        _ if tally.rows() == 0 => Disposition::NoSamplesForCt,
        _ if alarm_at.is_some() => Disposition::DriftAlarm,
        _ if tolerance.is_zero() && escapes > 0 => Disposition::LowerBoundExceedsTolerance,
        _ if tolerance.is_zero() => Disposition::RequiresDeterministicOrHumanGate,
        _ if !independent => Disposition::RequiresIndependentCases,
        _ if lower > limit => Disposition::LowerBoundExceedsTolerance,
        _ if within(Cell::could_escape, 0) && !could_alarm => {
            Disposition::UpperCiBoundWithinTolerance
        }
        _ if could_alarm || within(Cell::escaped, 0) => Disposition::UnresolvedRows,
        _ => Disposition::NotYetDemonstrated,
    };
    let more = (disposition == Disposition::NotYetDemonstrated)
        .then(|| least_count(1, MAX_EXTRA_CASES, |extra| within(Cell::could_escape, extra)));
    let mut result = Monitoring {
        verifier_id: stream.verifier.map(str::to_owned),
        verifier_version: stream.version.map(str::to_owned),
        ct: stream.tier,
        verdict: disposition.verdict(),
        disposition,
        decided_on,
        n: tally.rows(),
        rows_judged: n,
        escapes,
        unresolved: possible - escapes,
        anytime_upper: (independent && n > 0).then(|| upper(Cell::could_escape, 0)),
        residual_tolerance: tolerance,
        confidence: alpha.confidence(),
        more_clean_cases: more.flatten(),
        horizon,
        alarm_at,
        drift_statistic: cusum.map(|cusum| cusum.statistic()),
        drift_limit: cusum.map(|cusum| cusum.limit()),
        origin: stream.origin.clone(),
        notes: Vec::new(),
    };
    result.notes.push(reason(&result, lower));
    result.notes.extend(stream.without_copies.map(|sample| copied_inputs(sample.cases.total)));
    if decided_on == EscapeRate::EscapesPerCommit && result.verdict != Verdict::Pass && n < result.n
    {
        result.notes.push(
            "Blocked actions are left out, since labelling all of them and few passes would \
             flatter the rate. If these are all outcomes, or a random sample, add `--sampling random`."
                .to_owned(),
        );
    }
    Ok(result)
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
            "A missing label or verdict leaves {} unresolved, and they decide the result.",
            counted(result.unresolved, "outcome"),
        ),
        Disposition::UpperCiBoundWithinTolerance => {
            format!("The {rate} so far is at most {bound}, within {tolerance}, and shows no drift.")
        }
        _ => format!(
            "No alarm, but the rate could still be {bound}. It would take {} to show {tolerance}; \
             this bound may be read as often as you like.",
            counted(result.more_clean_cases.unwrap_or(MAX_EXTRA_CASES), "more clean outcome"),
        ),
    }
}
