//! Watches production: every labelled outcome, or audits of samples of it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use laas_counts::canonical::canonical;
use laas_engine::audit::Design;
use laas_engine::backtest::{subjects, tolerance};
use laas_engine::monitor::{self, NotJudged, Outcome, Settings, Stream, Watched};
use laas_engine::{EscapeRate, Verdict};
use laas_evalset::{Reading, Timed, column, normalize_name};
use laas_policy::{Bundle, Tier};
use laas_results::{Monitored, Results};
use rayon::prelude::*;

use crate::analysis::Input;
use crate::audit::{Folder, Subject};
use crate::outcome_columns::{check_outcomes, outcome_columns};
use crate::{Error, Workspace};

/// Which outcomes to watch, and how.
#[derive(Clone)]
pub struct Watch {
    /// The tier that is gated.
    pub tier: Option<Tier>,
    /// The column of times or numbers that gives the order.
    pub order_by: Option<String>,
    /// Outcomes after this time may still get their labels.
    pub waiting_after: Option<Timestamp>,
    /// Columns to slice by, each on its own.
    pub slice_by: Vec<String>,
    /// The level and the alarm.
    pub settings: Settings,
}

/// A column with one of these words in its name may say when each action was made.
const WORDS_FOR_TIME: [&str; 8] =
    ["at", "created", "date", "datetime", "day", "time", "timestamp", "ts"];

/// Watches labelled production outcomes, in the order of a column or else of the files.
pub fn monitor(input: &Input, bundle: &Bundle, watch: &Watch) -> Result<Monitored, Error> {
    let as_given = in_order(input, bundle, watch)?;
    if watch.order_by.is_some() || as_given.judged.verdict != Verdict::Pass {
        return Ok(as_given);
    }
    // Files that were written in parts are seldom oldest first, and drift hides in another order.
    let dataset = input.open()?;
    let names = dataset.sources().iter().flat_map(|source| source.columns());
    let is_of_time = |name: &String| {
        let mut words = name.split(|c: char| !c.is_alphabetic());
        words.any(|word| WORDS_FOR_TIME.contains(&word)) || name.ends_with("edat")
    };
    let mut names =
        BTreeSet::from_iter(names.map(|name| normalize_name(name)).filter(is_of_time)).into_iter();
    let shows_drift = |name: &String| {
        let watch = Watch { order_by: Some(name.clone()), ..watch.clone() };
        in_order(input, bundle, &watch).is_ok_and(|it| it.judged.verdict == Verdict::Fail)
    };
    names.find(shows_drift).map_or(Ok(as_given), |name| {
        Err(Error::request(
            format!("the outcomes are not in the order of `{name}`, and in that order they fail"),
            "name the column that says when each action was made with `--order-by`",
        ))
    })
}

fn in_order(input: &Input, bundle: &Bundle, watch: &Watch) -> Result<Monitored, Error> {
    let mut settings = watch.settings;
    // However the outcomes were drawn, those of them that got a label may not have been.
    if check_outcomes(&input.mapping, &input.selection, true)? {
        settings.decided_on = EscapeRate::EscapesPerCommit;
    }
    let is_outcome =
        |name: &String| outcome_columns(&input.mapping).contains(&normalize_name(name));
    if watch.waiting_after.is_some() && watch.order_by.as_ref().is_none_or(is_outcome) {
        return Err(Error::request(
            "`--wait` needs each outcome's time",
            "name its column with `--order-by`",
        ));
    }
    let dataset = input.open_for(bundle, watch.tier)?;
    let reading = watch.order_by.clone().map_or(Reading::Verdicts, Reading::VerdictsOrderedBy);
    // A good version's outcomes must not dilute a bad one's.
    let versioned = dataset.has_column(column::VERIFIER_VERSION);
    let mut sliced = Vec::from_iter(versioned.then(|| column::VERIFIER_VERSION.to_owned()));
    for name in watch.slice_by.iter().map(|name| normalize_name(name)) {
        sliced.extend((!sliced.contains(&name)).then_some(name));
    }
    let latest = watch.waiting_after.map_or(f64::INFINITY, |time| time.as_microsecond() as f64);
    let outcome = |row: &Timed| Outcome {
        cell: row.cell,
        is_copy: row.is_copy,
        is_waiting: row.time > latest,
    };

    let (mut results, mut not_judged) = (Vec::new(), Vec::new());
    for cases in dataset.cases(&input.query(reading, None, sliced.clone()))?.by_verifier()? {
        let counts = cases.counts()?;
        let judged = subjects(&counts, bundle, watch.tier)?;
        let present = counts.groups.iter().filter_map(|g| Some((g.verifier.as_deref(), g.tier?)));
        let all =
            Vec::from_iter(judged.iter().copied().chain(present.filter(|p| !judged.contains(p))));
        let watch_tier = |(verifier, tier)| {
            let (mut results, mut not_judged) = (Vec::new(), Vec::new());
            let mut versions = BTreeMap::<_, Vec<_>>::new();
            let rows = cases.in_order(tier)?;
            if let [first, .., last] = rows.as_slice()
                && first.time == last.time
            {
                let help = "drift shows only in the true order; name a finer column, or none";
                return Err(Error::request(
                    "the `--order-by` column has one value throughout",
                    help,
                ));
            }
            if versioned && !rows.is_empty() {
                for row in rows {
                    versions
                        .entry(row.slices.first().and_then(Option::as_deref))
                        .or_default()
                        .push(row);
                }
            } else {
                versions.insert(None, rows);
            }
            for (version, rows) in versions {
                let sample = counts.at(verifier, tier).map(|group| {
                    let mut own =
                        group.slices.iter().filter(|it| it.column == column::VERIFIER_VERSION);
                    own.find(|it| it.value.as_deref() == version)
                        .map_or(&group.sample, |it| &it.sample)
                });
                let stream = Stream {
                    verifier,
                    version,
                    tier,
                    outcomes: &rows.iter().map(outcome).collect::<Vec<_>>(),
                    is_independent: sample.is_none_or(|sample| sample.clusters.is_empty()),
                    origin: &counts.origin,
                };
                if !judged.contains(&(verifier, tier)) {
                    not_judged.push(NotJudged::new(&stream));
                    continue;
                }
                let mut slices = BTreeMap::<_, Vec<_>>::new();
                for row in &rows {
                    let values = sliced.iter().zip(row.slices).skip(versioned.into());
                    values.for_each(|slice| slices.entry(slice).or_default().push(outcome(row)));
                }
                let tolerance = tolerance(bundle, tier)?;
                results.push(monitor::monitor(&stream, &slices, tolerance, settings)?);
            }
            Ok((results, not_judged))
        };
        for found in all.into_par_iter().map(watch_tier).collect::<Vec<_>>() {
            let (judged, others) = found?;
            results.extend(judged);
            not_judged.extend(others);
        }
    }
    Ok(Monitored { judged: Results::new(results, |result| result.verdict), not_judged })
}

/// Watches an audit and every later one of the same verifier and actor, so that a bad one
/// cannot be left out.
pub fn monitor_audits(
    workspace: &Workspace,
    first: &str,
    watch: &Watch,
) -> Result<Monitored, Error> {
    let first = Folder::open(workspace, first)?.state.design;
    let states = workspace.audit_states()?;
    check_none_is_missing(workspace, &first, states.iter().map(|state| &state.design))?;
    let states = states.into_iter().skip_while(|state| state.design != first);
    let later = states.map(|state| state.design).filter(|design| {
        let [ours, theirs] = [&first, design].map(|it| it.actor_id.as_deref().map(canonical));
        Subject::of(&first).is(&design.verifier_id)
            && ours.zip(theirs).is_none_or(|(ours, theirs)| ours == theirs)
    });
    let mut series = BTreeMap::<_, (Vec<_>, HashSet<_>)>::new();
    for design in later {
        let folder = Folder::open(workspace, &design.name)?;
        folder.check_is_current(workspace)?;
        let (drawn, Folder { audit, state, .. }) = (folder.drawn_rows()?, folder);
        let waits = watch.waiting_after.is_some_and(|time| state.handed_out_at > time);
        let mut rows = design.origin.selection.filters;
        rows.remove(column::VERIFIER_VERSION);
        let tier = watch.tier.unwrap_or(design.ct);
        if design.has_tiers && tier != design.ct {
            continue;
        }
        let parties = [
            Some(design.verifier_id),
            design.verifier_version,
            design.actor_id,
            design.claim_class,
        ];
        let (audits, seen) = series.entry((parties, tier, rows)).or_default();
        let seen_before = audit.walked().map(|rows| {
            let ids =
                drawn.get(rows).into_iter().flatten().map(|row| canonical(&row.id).into_owned());
            ids.filter(|id| !seen.insert(id.clone())).count() as u64
        });
        let seen_before = seen_before.collect();
        audits.push(Watched { audit, waits, seen_before });
    }
    if series.is_empty() {
        return Err(Error::request(
            "those audits are of another tier's actions",
            "leave `--ct` out",
        ));
    }
    let bundle = workspace.bundle()?;
    let judge = |((_, tier, _), (audits, _)): ((_, Tier, _), (Vec<_>, _))| {
        Ok(monitor::monitor_audits(&audits, tier, tolerance(&bundle, tier)?, watch.settings)?)
    };
    let results = series.into_iter().map(judge).collect::<Result<_, Error>>()?;
    Ok(Monitored { judged: Results::new(results, |result| result.verdict), not_judged: Vec::new() })
}

/// Git ignores an audit's folder, so the registry may know of a later audit that is not here.
fn check_none_is_missing<'a>(
    workspace: &Workspace,
    first: &Design,
    here: impl Iterator<Item = &'a Design>,
) -> Result<(), Error> {
    if !workspace.registry().exists() {
        return Ok(());
    }
    let here: HashSet<_> = here.map(|design| design.document().id().digest).collect();
    let (own, snapshot) = (first.document().id().digest, workspace.snapshot()?);
    let mut later =
        Subject::of(first).audits(snapshot.ledger()).into_iter().skip_while(|(_, it)| *it != own);
    later.find(|(_, design)| !here.contains(design)).map_or(Ok(()), |(event, _)| {
        let fault = format!("the audit that event {event} started has no folder here");
        Err(Error::request(fault, "put it back in `audits/`, since it may be a bad one"))
    })
}
