//! Refuses a mapping's constant that the files contradict, under any name for its column.

use laas_counts::canonical::{canonical, could_be_same};
use laas_evalset::{ScanError, Source, column, normalize_name, resembles};
use laas_policy::Tier;

use crate::Mapping;
use crate::cells::check_cells;

/// A constant may give an actor or a verifier another name, but may not make one of several.
pub(crate) fn check(sources: &[Box<dyn Source>], mapping: &Mapping) -> Result<(), ScanError> {
    sources.iter().try_for_each(|source| check_tier(source.as_ref(), mapping))?;
    let is_set = |name: &&str| mapping.constant(name).is_some() && !mapping.is_recorded;
    for name in [column::ACTOR_ID, column::VERIFIER_ID].into_iter().filter(is_set) {
        let mut firsts = foldhash::HashMap::default();
        for source in sources {
            for (at, held) in columns_like(source.as_ref(), name) {
                let is_same = |cell: &str| {
                    could_be_same(
                        cell,
                        firsts.entry(held.clone()).or_insert_with(|| cell.to_owned()),
                    )
                };
                let fix = "drop the constant, and choose with `--actor` or `--verifier`";
                check_cells(source.as_ref(), at, is_same, ("that of the other rows", fix))?;
            }
        }
    }
    Ok(())
}

/// A file's own tier is not the mapping's to change.
pub(crate) fn check_tier(source: &dyn Source, mapping: &Mapping) -> Result<(), ScanError> {
    let given = mapping.constant(column::CT).filter(|_| !mapping.is_recorded);
    let Some(Ok(tier)) = given.map(str::parse::<Tier>) else { return Ok(()) };
    columns_like(source, column::CT).try_for_each(|(at, name)| {
        // A column that is only named like it can hold `gold` and `silver`.
        let agrees = |cell: &str| {
            canonical(cell).parse::<Tier>().map_or(name != column::CT, |held| held == tier)
        };
        check_cells(source, at, agrees, ("the constant tier", "drop the constant, and use `--ct`"))
    })
}

fn columns_like<'a>(
    source: &'a dyn Source,
    name: &'a str,
) -> impl Iterator<Item = (usize, String)> {
    let alike = source.columns().iter().enumerate().filter(move |(at, held)| {
        resembles(held, name) && !source.data_type(*at).is_some_and(|kind| kind.is_nested())
    });
    alike.map(|(at, held)| (at, normalize_name(held)))
}
