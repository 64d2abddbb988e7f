//! Seeded faults: known-wrong actions that test the labellers, and must be as hard to spot as escapes.

use std::collections::HashSet;
use std::path::Path;

use laas_counts::canonical::canonical;
use laas_counts::{Answer, Truth};
use laas_evalset::{Dataset, column, input_columns, normalize_name, quoted_list};

use super::pool::{Picked, Row};
use super::start::Request;
use crate::analysis::Input;
use crate::outcome_columns::sources;
use crate::{Error, Mapping};

const MOST_SEEDED: usize = 10_000;

/// Planted faults must look like the pool's actions, so they need all that a sheet shows.
pub(super) fn read(
    path: &Path,
    request: &Request,
    kept: &[String],
    shown: &[(usize, String)],
) -> Result<Vec<Row>, Error> {
    let mut columns = request.pool.mapping.columns.clone();
    columns.retain(|name, _| [column::ACTION_ID, column::INPUT].contains(&&*normalize_name(name)));
    let dataset =
        laas_import::open(&[path.to_owned()], &Mapping { columns, ..Mapping::default() })?;
    let needed = shown.iter().map(|(_, name)| name.as_str()).chain([column::ACTION_ID]);
    let lacking: Vec<_> = needed.filter(|name| !dataset.has_column(name)).collect();
    if !lacking.is_empty() {
        let fault =
            format!("it lacks {}, so labellers could tell its rows apart", quoted_list(lacking));
        return Err(Error::content(
            path,
            fault,
            "add them, or hide them from everyone with `--hide`",
        ));
    }
    if !(1..=MOST_SEEDED).contains(&(dataset.rows() as usize)) {
        return Err(Error::content(
            path,
            "it has no faults, or over 10,000",
            "a few hundred are enough",
        ));
    }
    check_none_was_blocked(path, &dataset, &request.pool)?;
    let mut rows = Vec::new();
    for source in dataset.sources() {
        let inputs = input_columns(source.as_ref()).into_iter().map(|(name, _)| name);
        let own = [column::ACTION_ID, column::GROUND_TRUTH].map(String::from);
        let names: Vec<_> = inputs.chain(own).chain(kept.iter().cloned()).collect();
        Picked::all(source.as_ref(), &names, |picked| {
            let is_correct =
                |it: &String| Truth::from_label(&canonical(it)) == Some(Truth::Correct);
            if picked.text_or_blank(column::GROUND_TRUTH)?.iter().any(is_correct) {
                let help = "keep only the wrong ones";
                return Err(Error::content(path, "it has correct actions", help));
            }
            rows.extend(picked.to_rows(kept)?);
            Ok(())
        })?;
    }
    Ok(rows)
}

/// Refuses a fault that would be counted twice, or be taken for one of the pool's actions.
pub(super) fn check_distinct(
    path: &Path,
    seeded: &[Row],
    drawn: impl Iterator<Item = String>,
) -> Result<(), Error> {
    let (mut ids, mut inputs): (HashSet<_>, _) = (drawn.collect(), HashSet::new());
    let mut is_new = |row: &&Row| {
        !row.id.trim().is_empty()
            && ids.insert(canonical(&row.id).into_owned())
            && (row.cells.is_empty() || inputs.insert(row.cells.clone()))
    };
    seeded.iter().find(|row| !is_new(row)).map_or(Ok(()), |row| {
        let fault = format!("the fault `{}` has no id of its own, or repeats another", row.id);
        Err(Error::content(
            path,
            fault,
            "give each fault once, under an id that is like the pool's but not in it",
        ))
    })
}

fn blocked(path: &Path) -> Error {
    let help = "those are easier to spot than escapes; take faults that it passed";
    Error::content(path, "it has actions that the verifier blocked", help)
}

/// A file that has the pool's verdicts is read as the pool is.
fn check_none_was_blocked(path: &Path, as_written: &Dataset, pool: &Input) -> Result<(), Error> {
    let Mapping { threshold, verifiers, .. } = &pool.mapping;
    let mut outputs = sources(&pool.mapping, column::VERDICT);
    outputs.extend(threshold.iter().flat_map(|_| sources(&pool.mapping, column::SCORE)));
    outputs.extend(verifiers.values().flat_map(|it| [&it.verdict, &it.score]).flatten().cloned());
    let mapping = Mapping { sheet: None, rows_key: None, ..pool.mapping.clone() };
    let is_mapped = outputs.iter().any(|name| as_written.has_column(&normalize_name(name)));
    let mapped = is_mapped.then(|| laas_import::open(&[path.to_owned()], &mapping)).transpose()?;
    let is_its = |id: &str| {
        id.is_empty() || pool.selection.verifier.as_ref().is_none_or(|own| *own == canonical(id))
    };
    // A word that means nothing here may well mean a block.
    let may_block = |said: &str| {
        !said.trim().is_empty() && Answer::from_label(&canonical(said)).is_none_or(Answer::blocks)
    };
    for source in mapped.as_ref().unwrap_or(as_written).sources() {
        Picked::all(
            source.as_ref(),
            &[column::VERIFIER_ID, column::VERDICT].map(String::from),
            |picked| {
                let mut rows = picked
                    .text_or_blank(column::VERIFIER_ID)?
                    .into_iter()
                    .zip(picked.text_or_blank(column::VERDICT)?);
                if rows.any(|(id, said)| is_its(&id) && may_block(&said)) {
                    Err(blocked(path))
                } else {
                    Ok(())
                }
            },
        )?;
    }
    Ok(())
}

/// `first` are some of the pool's rows, each with whether it was blocked.
pub(super) fn check_like_escapes(
    file: &Path,
    rows: &[Row],
    shown: &[(usize, String)],
    first: &[(bool, Row)],
) -> Result<(), Error> {
    let is_blank = |row: &Row, at: usize| row.cells.get(at).is_none_or(|it| it.trim().is_empty());
    let stands_out = |(at, _): &&(usize, String)| {
        rows.iter().any(|row| is_blank(row, *at))
            && !first.iter().any(|(_, row)| is_blank(row, *at))
    };
    if let Some((_, name)) = shown.iter().find(stands_out) {
        let fault = format!("a fault has no `{name}`, so labellers could tell it apart");
        return Err(Error::content(file, fault, "fill it in as the pool does"));
    }
    let seen = |row: &Row| Vec::from_iter(shown.iter().map(|(at, _)| row.cells.get(*at).cloned()));
    let [stopped, passed] = [true, false].map(|wanted| {
        first
            .iter()
            .filter(|(blocks, _)| *blocks == wanted)
            .map(|(_, row)| seen(row))
            .collect::<HashSet<_>>()
    });
    match rows.iter().map(seen).any(|it| stopped.contains(&it) && !passed.contains(&it)) {
        true => Err(blocked(file)),
        false => Ok(()),
    }
}
