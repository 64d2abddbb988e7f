//! Watches production by every labelled outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;
use laas_engine::backtest::{subjects, tolerance};
use laas_engine::monitor::{self, NotJudged, Outcome, Settings, Stream};
use laas_engine::{EscapeRate, Verdict};
use laas_evalset::{
    Dataset, Names, Reading, Source, Timed, column, find_files, is_among, normalize_name,
    spelled_apart, stored, words,
};
use laas_policy::{Bundle, Tier};
use laas_results::{Monitored, Results};
use rayon::prelude::*;

use crate::Error;
use crate::analysis::Input;
use crate::outcome_columns::{check_outcomes, outcome_columns};
use crate::selection::check_none_fails_alone;

/// Which outcomes to watch, and how.
#[derive(Clone)]
pub struct Watch {
    /// The tier that is gated.
    pub tier: Option<Tier>,
    /// The column of times or numbers that gives the order.
    pub order_by: Option<String>,
    /// Whether the rows are declared to be in order, whatever their columns say.
    pub is_oldest_first: bool,
    /// Outcomes after this time may still get their labels.
    pub waiting_after: Option<Timestamp>,
    /// The time that the wait counts back from.
    pub now: Timestamp,
    /// Columns to slice by, each on its own.
    pub slice_by: Vec<String>,
    /// The level and the alarm.
    pub settings: Settings,
}

/// A local time with no zone may be up to a day ahead.
const ZONES_APART_MICROSECONDS: i64 = 86_400_000_000;
const LONGEST_MARKER: usize = 12;
/// A column with one of these words in its name may say when each action was made.
const WORDS_FOR_TIME: &str = "at created date datetime day dt on stamp time timestamp ts when";

/// The columns whose type, name or first value suggests a time.
fn columns_of_times(dataset: &Dataset) -> BTreeSet<String> {
    let of_source = |source: &dyn Source, at: usize, name: &str| {
        let first = source.first_values(at).and_then(|it| stored::text(&it).ok());
        // A short word such as `NULL` or `unknown` stands for a missing time.
        let is_given = |text: &&str| text.len() > LONGEST_MARKER || text.contains(char::is_numeric);
        let first = first.as_ref().and_then(|it| it.iter().flatten().find(is_given));
        // However a date is written, it has a year.
        let is_a_name =
            words(&spelled_apart(name)).any(|it| is_among(it, "id input model version"));
        let is_date = first.filter(|text| !is_a_name && text.len() <= 40).is_some_and(|text| {
            let mut numbers = text.split(|c: char| !c.is_ascii_digit());
            let mut parts = text.split(['-', '/', ' ', 'T']).map(str::parse::<u16>);
            numbers.any(|it| [4, 6, 8, 12, 14].contains(&it.len()) && it.starts_with("20"))
                || (0..3).all(|_| parts.next().is_some_and(|it| it.is_ok()))
        });
        let is_named = words(&spelled_apart(name)).any(|word| is_among(word, WORDS_FOR_TIME));
        source.data_type(at).is_some_and(|it| it.is_temporal())
            || is_date
            || (is_named && first.is_some_and(|text| text.contains(char::is_numeric)))
    };
    let all = dataset.sources().iter().flat_map(|source| {
        let names = source.columns().iter().enumerate();
        let names = names.filter(|(_, name)| !column::ALL.contains(&normalize_name(name).as_str()));
        names.filter(|(at, name)| of_source(source.as_ref(), *at, name))
    });
    all.map(|(_, name)| normalize_name(name)).collect()
}

/// Watches labelled production outcomes, in the order of a column or else of the files.
pub fn monitor(input: &Input, bundle: &Bundle, watch: &Watch) -> Result<Monitored, Error> {
    let as_given = in_order(input, bundle, watch)?;
    if as_given.judged.verdict != Verdict::Pass {
        return Ok(as_given);
    }
    let fails = |own: &Input| {
        in_order(own, bundle, watch).is_ok_and(|it| it.judged.verdict == Verdict::Fail)
    };
    check_none_fails_alone((input, &input.open()?), |it| it != Names::Party, fails)?;
    if watch.order_by.is_some() || watch.is_oldest_first {
        return Ok(as_given);
    }
    // Files that were written in parts are seldom oldest first, and drift hides in another order.
    for name in columns_of_times(&input.open()?) {
        let fault =
            match in_order(input, bundle, &Watch { order_by: Some(name.clone()), ..watch.clone() })
            {
                Ok(ordered) if ordered.judged.verdict == Verdict::Fail => {
                    format!(
                        "the outcomes are not in the order of `{name}`, and in that order they fail"
                    )
                }
                Err(Error::Scan(cause)) => {
                    format!("`{name}` looks like a time, and cannot show the order: {cause}")
                }
                _ => continue,
            };
        let help = "name the column that says when each action was made with `--order-by`, or declare `--oldest-first`";
        return Err(Error::request(fault, help));
    }
    if let Some(paths) = by_their_numbers(&input.paths)?
        && in_order(&Input { paths, ..input.clone() }, bundle, watch)?.judged.verdict
            == Verdict::Fail
    {
        return Err(Error::request(
            "the files are not read in the order of their numbers, and in that order they fail",
            "name the column of times with `--order-by`, or name the files oldest first",
        ));
    }
    Ok(as_given)
}

/// The files with `month=2` before `month=10`, unless they are read so already.
fn by_their_numbers(paths: &[PathBuf]) -> Result<Option<Vec<PathBuf>>, Error> {
    let found = paths.iter().map(|path| find_files(path)).flatten_ok().map_ok(|file| file.path);
    let files: Vec<_> = found.try_collect()?;
    let parts = |path: &PathBuf| {
        let text = path.to_string_lossy();
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let number = |run| str::from_utf8(run).ok()?.parse::<u64>().ok();
        Vec::from_iter(runs.map(|run| (number(run), run.to_vec())))
    };
    let sorted = Vec::from_iter(files.iter().cloned().sorted_by_cached_key(parts));
    Ok((sorted != files).then_some(sorted))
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
    let mut dataset = input.open_for(bundle, watch.tier)?;
    let reading = watch.order_by.clone().map_or(Reading::Verdicts, Reading::VerdictsOrderedBy);
    // A good version's outcomes must not dilute a bad one's, nor one actor's another's.
    let versioned = dataset.has_column(column::VERIFIER_VERSION);
    dataset.demands_mut().one_version = !versioned;
    let has_actors = dataset.has_column(column::ACTOR_ID) && input.selection.actor.is_none();
    let apart = [(versioned, column::VERIFIER_VERSION), (has_actors, column::ACTOR_ID)];
    let mut sliced = Vec::from_iter(apart.iter().filter(|it| it.0).map(|it| it.1.to_owned()));
    let kept_apart = sliced.len();
    for name in watch.slice_by.iter().map(|name| normalize_name(name)) {
        sliced.extend((!sliced.contains(&name)).then_some(name));
    }
    let latest = watch.waiting_after.map_or(f64::INFINITY, |time| time.as_microsecond() as f64);
    // A date such as 9999-12-31 would wait for ever.
    let tomorrow = (watch.now.as_microsecond() + ZONES_APART_MICROSECONDS) as f64;
    let outcome = |row: &Timed| Outcome {
        cell: row.cell,
        is_copy: row.is_copy,
        is_waiting: row.time > latest && (row.time <= tomorrow || !row.cell.could_escape()),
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
            if kept_apart > 0 && !rows.is_empty() {
                for row in rows {
                    let value = |at: usize| row.slices.get(at).and_then(Option::as_deref);
                    let version = value(0).filter(|_| versioned);
                    let actor = value(versioned.into()).filter(|_| has_actors);
                    versions.entry((version, actor)).or_default().push(row);
                }
            } else {
                versions.insert((None, None), rows);
            }
            let has_several = !versions.keys().map(|(_, actor)| actor).all_equal();
            for ((version, actor), rows) in versions {
                let mut origin = counts.origin.clone();
                if has_several {
                    origin.selection.actor = actor.map(str::to_owned);
                }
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
                    origin: &origin,
                };
                if !judged.contains(&(verifier, tier)) {
                    not_judged.push(NotJudged::new(&stream));
                    continue;
                }
                let mut slices = BTreeMap::<_, Vec<_>>::new();
                for row in &rows {
                    let values = sliced.iter().zip(row.slices).skip(kept_apart);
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
