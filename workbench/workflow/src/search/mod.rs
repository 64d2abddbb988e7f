//! Looks for a scorecard that qualifies, and records the search so that a plan can rest on it.

mod file;
mod finding;
mod tries;

use std::path::Path;

pub(crate) use file::Certificate;
pub use file::ScorecardFile;
pub(crate) use finding::Searcher;
use jiff::Timestamp;
use laas_engine::search::{Search, Settings};
use laas_engine::{Cited, Verdict};
use laas_evalset::{column, normalize_name};
use laas_evidence::Digest;
use laas_policy::Tier;
use laas_registry::{Event, SearchRecord};

use crate::analysis::Input;
use crate::files::{check_output, folder_of, path_from, write_output};
use crate::outcome_columns::outcome_columns;
use crate::{Error, Workspace, overlap};

/// What a verifier is called in a set that does not name it.
const UNNAMED: &str = "verifier";

/// Which column gives the kind of each action.
#[derive(Clone, Debug)]
pub enum StrataColumn {
    /// `stratum`, if the set has it.
    Usual,
    /// This one.
    Named(String),
    /// None.
    Unused,
}

/// Searches a set, records that whatever comes of it, and on a pass writes the scorecard to `out`.
pub fn search(
    workspace: &Workspace,
    input: &Input,
    tier: Tier,
    (settings, strata): (Settings, StrataColumn),
    out: Option<&Path>,
) -> Result<Cited<Search>, Error> {
    let mut protected =
        [&input.paths[..], &[workspace.registry(), workspace.own_trust_file()]].concat();
    protected.extend(workspace.bundle_path());
    protected.extend(input.mapping.labels.iter().map(|labels| labels.file.clone()));
    out.map(|path| check_destination(path, &protected)).transpose()?;
    crate::outcome_columns::check_outcomes(&input.mapping, &input.selection, false)?;
    if !input.selection.all_of.is_empty() {
        return Err(Error::request("a search chooses the members itself", "leave `--all-of` out"));
    }
    let (mut publisher, key) = workspace.publisher(None)?;
    let bundle = workspace.signed_bundle(&publisher)?;
    let dataset = input.open_for(&bundle, Some(tier))?;
    let strata = match strata {
        StrataColumn::Usual => {
            dataset.has_column(column::STRATUM).then(|| column::STRATUM.to_owned())
        }
        StrataColumn::Named(name) => Some(normalize_name(&name)),
        StrataColumn::Unused => None,
    };
    if let Some(name) =
        strata.as_ref().filter(|name| outcome_columns(&input.mapping).contains(name))
    {
        let help = "a stratum must be known when the action is made";
        return Err(Error::request(format!("`{name}` says how a case came out"), help));
    }
    let (settings, mut selection) = (Settings { strata, ..settings }, input.selection.clone());
    if !dataset.has_column(column::VERIFIER_ID) {
        selection.verifier.get_or_insert_with(|| UNNAMED.to_owned());
    }
    let searcher = Searcher {
        dataset: &dataset,
        selection: &selection,
        tier,
        bundle: &bundle,
        settings: &settings,
    };

    let all = searcher.read()?;
    let (origin, marks) = (&all.outline().origin, all.marks()?);
    let (identity, files) = (tries::identity(origin, tier, &settings), origin.dataset_sha256);
    let verifiers = Vec::from_iter(all.outline().verifiers.iter().flatten().cloned());
    let (labels, selected) = (all.outcomes()?, Digest::of_json(&origin.selection));
    let subject = tries::Subject {
        identity,
        tier,
        files,
        verifiers: &verifiers,
        marks: &marks,
        labels: &labels,
        selection: selected,
    };
    let attempt = tries::attempt(workspace, publisher.ledger(), &subject)?;
    let found = searcher.find(all, attempt)?;

    let event = Event::Searched(Box::new(SearchRecord {
        search: found.evidence_id,
        ct: tier,
        identity,
        attempt,
        spent: tries::is_spent(&found),
        verifiers,
        files,
        cases: workspace.keep_list(marks.as_flattened())?,
        labels: workspace.keep_list(&overlap::encode(&labels))?,
        selection: selected,
        data: input.paths.iter().filter_map(|path| path_from(&workspace.root, path)).collect(),
    }));
    if publisher.ledger().entries().iter().all(|entry| entry.event != event) {
        publisher.append(event, &[found.document()], None, &key, Timestamp::now())?;
    }
    if let (Verdict::Pass, Some(card), Some(path)) = (found.verdict, &found.scorecard, out) {
        write_output(path, file::text(card, &found, input, path)?.as_bytes(), &protected)?;
    }
    Ok(found)
}

/// A search is a try, so whatever would lose its result is refused first.
fn check_destination(path: &Path, protected: &[std::path::PathBuf]) -> Result<(), Error> {
    check_output(path, protected)?;
    let is_other_file = path.exists() && ScorecardFile::load(path).is_err();
    match (folder_of(path).is_dir(), is_other_file) {
        (false, _) => Err(Error::request(
            format!("there is no folder for `{}`", path.display()),
            "make it first",
        )),
        (_, true) => Err(Error::request(
            format!("`{}` exists and is not a scorecard", path.display()),
            "choose another name",
        )),
        _ => Ok(()),
    }
}
