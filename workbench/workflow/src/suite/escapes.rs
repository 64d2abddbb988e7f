//! Adds to a suite the wrong actions that a verifier really let through.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use laas_counts::canonical::canonical;
use laas_counts::{Answer, Concern, Truth};
use laas_engine::negative::{ESCAPE, ORIGIN, REAL_ESCAPE};
use laas_engine::text::counted;
use laas_evalset::{Query, Reading, column};
use laas_results::suite::Added;

use super::shape::Shape;
use super::{Case, Source};
use crate::analysis::Input;
use crate::audit::{Folder, pool_of};
use crate::{Error, Mapping, Workspace, rows};

/// Far more than any verifier that is worth qualifying lets through.
const MOST_ESCAPES: usize = 100_000;

type Found = BTreeMap<String, Option<String>>;

/// Where escapes were seen.
pub enum Escapes {
    /// In an eval set.
    Results(Box<Input>),
    /// In the audit with this name.
    Audit(String),
}

impl Escapes {
    /// Their ids, each with the digest of its input where that was seen; the files that they were
    /// seen in; and the way to read those.
    fn find(&self, workspace: &Workspace) -> Result<(Found, Vec<PathBuf>, Mapping), Error> {
        match self {
            Self::Results(input) => {
                let query = input.query(Reading::PooledVerdicts, None, Vec::new());
                let dataset = input.open()?;
                let counts = dataset.count(&Query { listed: MOST_ESCAPES + 1, ..query })?;
                let escaped = counts.listed.into_iter().filter(|it| it.concern == Concern::Escaped);
                let mut ids: Found =
                    escaped.map(|it| (canonical(&it.action_id).into(), None)).collect();
                rows::inputs(&dataset, |id, digest| {
                    if let Some(seen) = ids.get_mut(&id).filter(|_| !digest.is_empty()) {
                        *seen = Some(digest);
                    }
                })?;
                Ok((ids, input.paths.clone(), input.mapping.clone()))
            }
            Self::Audit(name) => {
                let folder = Folder::open(workspace, name)?;
                let (audit, rows) = (&folder.audit, folder.drawn_rows()?);
                let wrong = audit.items().iter().filter(|item| audit.truth(item) == Truth::Wrong);
                let drawn = wrong
                    .filter_map(|item| audit.drawn().get(item.row()?).zip(rows.get(item.row()?)));
                let ids = drawn
                    .filter(|(it, _)| it.answer == Answer::Pass)
                    .map(|(_, row)| (canonical(&row.id).into(), row.input.clone()));
                let mapping = audit.design().origin.mapping.as_deref().unwrap_or_default();
                let pool = pool_of(&workspace.root, name).unwrap_or_default();
                Ok((ids.collect(), pool, Mapping::recorded_as(mapping, ".".as_ref())?))
            }
        }
    }
}

/// Adds all of them or none. Their inputs are in `cases`, or else where they were seen.
pub fn add(
    workspace: &Workspace,
    suite: &Path,
    escapes: &Escapes,
    cases: Option<(PathBuf, Mapping)>,
) -> Result<Added, Error> {
    let (mut all, (ids, seen_in, seen_as)) = (Case::read_all(suite)?, escapes.find(workspace)?);
    if ids.len() > MOST_ESCAPES {
        let fault = format!("there are more than {MOST_ESCAPES} escapes");
        return Err(Error::request(fault, "choose some with `--verifier` or `--where`"));
    }
    let mut controls = all.iter().filter(|case| case.truth() == Some(Truth::Correct)).peekable();
    if controls.peek().is_none() {
        let help = "check the name, or make the suite with `laas suite build`";
        return Err(Error::content(suite, "there is no suite with controls here", help));
    }
    let controls = Vec::from_iter(controls.map(|case| case.input().clone()));
    let shape = Shape::of(&controls);
    let is_elsewhere = cases.is_some();
    let (files, mapping) =
        cases.map_or((seen_in, seen_as), |(file, mapping)| (vec![file], mapping));
    let help = "name the file that has their `input` with `--cases`";
    let mut sources = BTreeMap::new();
    for file in files.iter().filter(|_| !ids.is_empty()) {
        let found = Source::read_all(file, &mapping, |source| ids.contains_key(&source.id));
        let found = found.map_err(|cause| {
            Error::request(format!("the escapes' inputs cannot be read: {cause}"), help)
        })?;
        for source in found {
            let (id, digest) = (source.id.clone(), source.digest);
            let (is_another, sign) = match ids.get(&id).and_then(Option::as_ref) {
                Some(seen) => (*seen != digest.hex(), "has another input"),
                None => (source.truth() == Some(Truth::Correct), "is labelled `correct`"),
            };
            if is_elsewhere && is_another {
                let fault = format!("`{id}` {sign} here, and so is not the one that escaped");
                return Err(Error::content(
                    file,
                    fault,
                    "give the cases that these results are of",
                ));
            }
            let keeps_types = file.extension().is_some_and(|ending| ending == "jsonl");
            if let Some(misfit) = shape.misfit(&source.input, keeps_types) {
                let fault = format!("`{id}` {misfit}, unlike every control of the suite");
                let help = "give the input as the verifier saw it, in a .jsonl file of `--cases`";
                return Err(Error::content(file, fault, help));
            }
            let input = source.input.clone();
            if sources.insert(id.clone(), source).is_some_and(|other| other.input != input) {
                let fault = format!("`{id}` has more than one input");
                return Err(Error::content(
                    file,
                    fault,
                    "give a file with each case once, as `--cases`",
                ));
            }
        }
    }
    let missing: Vec<_> = ids.keys().filter(|id| !sources.contains_key(*id)).collect();
    if let Some(first) = missing.first() {
        let count = counted(missing.len() as u64, "escape");
        return Err(Error::request(
            format!("no input was found for {count}, such as `{first}`"),
            help,
        ));
    }

    let (mut added, mut replaced) = (0, 0);
    let digests = BTreeSet::from_iter(sources.values().map(|source| source.digest));
    // What really escaped takes the place of a control or a made-up case that is its copy.
    let mut by_id = BTreeMap::new();
    for mut case in std::mem::take(&mut all) {
        let is_copy = digests.contains(&case.digest());
        match case.text(ORIGIN) {
            ESCAPE => {
                if is_copy && case.truth() != Some(Truth::Wrong) {
                    case.0.insert(column::GROUND_TRUTH.to_owned(), Truth::Wrong.label().into());
                    added += 1;
                }
                all.extend(by_id.insert(case.text(column::ACTION_ID).to_owned(), case));
            }
            _ if is_copy => replaced += 1,
            _ => all.push(case),
        }
    }
    for source in sources.values() {
        let case = source.to_case(source.input.clone(), Truth::Wrong, REAL_ESCAPE, ESCAPE);
        let id = case.text(column::ACTION_ID).to_owned();
        if by_id.get(&id).is_none_or(|known| *known.input() != source.input) {
            by_id.insert(id, case);
            added += 1;
        }
    }
    let total = by_id.len() as u64;
    all.extend(by_id.into_values());
    if added + replaced > 0 {
        Case::write_all(all, suite, &files)?;
    }
    let (file, escapes) = (suite.display().to_string(), ids.len() as u64);
    Ok(Added { file, escapes, added: escapes.min(added), replaced, total })
}
