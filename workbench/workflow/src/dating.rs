//! What a set's own columns and folders say of when its verdicts were given.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use laas_evalset::{
    Dataset, Query, dates_verdicts, is_among, normalize_name, spelled_apart, words,
};
use laas_evidence::Digest;
use laas_registry::{Event, Ledger};

use crate::{Error, folders};

/// A smaller number in a column such as `judge_time` is how long the call took.
const LONGEST_CALL: f64 = 1e7;

/// The earliest time in any column or folder such as `judged_at`, and its name. One that cannot be
/// read may hide any age, so it is refused unless the plan dates the verdicts itself.
pub(crate) fn earliest(
    (dataset, query): (&Dataset, &Query),
    paths: &[PathBuf],
    has_rerun_at: bool,
) -> Result<Option<(Timestamp, String)>, Error> {
    let names = dataset.sources().iter().flat_map(|source| source.columns());
    let names = names.filter(|name| dates_verdicts(name, has_rerun_at));
    let names = BTreeSet::from_iter(names.map(|name| normalize_name(name)));
    let in_columns = names.into_iter().map(|name| (of_column(dataset, query, &name), name));
    let folders = folders::shared(paths).into_iter();
    let folders = folders.filter(|(name, _)| dates_verdicts(name, has_rerun_at));
    let in_folders = folders.map(|(name, value)| (of_folder(&value).map(Some), name));
    let mut times = Vec::new();
    for (time, name) in in_columns.chain(in_folders) {
        match time {
            Ok(time) => times.extend(time.map(|time| (time, name))),
            Err(_) if has_rerun_at => {}
            Err(cause) => {
                let fault = format!("`{name}` dates the verdicts, and cannot be read: {cause}");
                let help = "write its times as 2027-03-01T09:30:00Z in every file, or set \
                    a plan's `rerun_at` to when the oldest verdict was obtained";
                return Err(Error::request(fault, help));
            }
        }
    }
    Ok(times.into_iter().min())
}

/// When these very files were first searched, which their verdicts cannot be newer than.
pub(crate) fn first_searched(ledger: &Ledger, files: Digest) -> Option<(Timestamp, String)> {
    let mut entries = ledger.entries().iter();
    let first = entries.find(|it| matches!(&it.event, Event::Searched(it) if it.files == files))?;
    Some((whole_second(first.recorded_at), "laas search".to_owned()))
}

fn of_column(dataset: &Dataset, query: &Query, name: &str) -> Result<Option<Timestamp>, String> {
    let least = dataset.least(query, name).map_err(|cause| cause.to_string())?;
    let is_duration = |number: &f64| {
        words(&spelled_apart(name)).any(|it| is_among(it, "time")) && *number < LONGEST_CALL
    };
    least.filter(|number| !is_duration(number)).map(of_number).transpose()
}

fn of_folder(value: &str) -> Result<Timestamp, String> {
    let in_utc = || TimeZone::UTC.to_timestamp(value.parse::<DateTime>().ok()?).ok();
    let counted = || of_number(value.parse().ok()?).ok();
    let time = value.parse().ok().or_else(in_utc).or_else(counted);
    time.ok_or_else(|| format!("`{value}` is not a time"))
}

/// Seconds since 1970, or thousandths of them and so on.
fn of_number(number: f64) -> Result<Timestamp, String> {
    let mut seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|per_second| number / per_second);
    let seconds = seconds.find(|it| (1e9..4e9).contains(it));
    let time = seconds.and_then(|it| Timestamp::from_second(it as i64).ok());
    time.ok_or_else(|| format!("its least value, {number}, is no time in this century"))
}

/// People read and type these times, and one typed just after a qualification must find it valid.
pub(crate) fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
