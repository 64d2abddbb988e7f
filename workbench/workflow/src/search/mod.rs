//! Looks for a scorecard that qualifies, and records the search so that a plan can rest on it.

mod file;
mod finding;
pub(crate) mod refuting;
mod tries;

use std::path::Path;

pub(crate) use file::Certificate;
pub use file::ScorecardFile;
pub(crate) use finding::Searcher;
use jiff::Timestamp;
use laas_engine::search::{Search, Settings};
use laas_engine::{Cited, Verdict};
use laas_evalset::{Reading, column, normalize_name};
use laas_policy::Tier;
use laas_registry::{Event, SearchRecord};

use crate::analysis::Input;
use crate::files::{check_output, folder_of, path_from, write_output};
use crate::outcome_columns::outcome_columns;
use crate::selection::{check_against_others, check_one_version_each};
use crate::{Error, Workspace, folders, relabelling, thinning};

/// What a verifier is called in a set that does not name it.
pub(crate) const UNNAMED: &str = "verifier";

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
    check_no_folder_is_picked(input)?;
    workspace.trust()?;
    let snapshot = workspace.snapshot()?;
    let (mut publisher, key) = workspace.publisher(None)?;
    let bundle = workspace.signed_bundle(&publisher)?;
    let dataset = input.open_sample(&bundle, Some(tier), &Default::default())?;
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
        mapping: &input.mapping,
        selection: &selection,
        tier,
        bundle: &bundle,
        settings: &settings,
    };

    let all = searcher.read()?;
    let (origin, marks) = (&all.outline().origin, all.marks()?);
    let (identity, files) = (tries::identity(origin, tier, &settings), origin.dataset_sha256);
    let verifiers = Vec::from_iter(all.outline().verifiers.iter().flatten().cloned());
    let labels = thinning::keep_labels(workspace, (&dataset, &all), &all.outcomes()?)?;
    thinning::check(workspace, publisher.ledger(), input, std::slice::from_ref(&labels))?;
    let subject = tries::Subject { identity, tier, files, verifiers: &verifiers, marks: &marks };
    let attempt = tries::attempt(workspace, publisher.ledger(), &subject);
    let found = searcher.find(all, attempt)?;
    let rows = (&dataset, &selection, &bundle);
    let refuted =
        refuting::find((workspace, &snapshot), rows, (files, &marks), settings.strata.as_deref());
    let list = labels.list;

    let event = Event::Searched(Box::new(SearchRecord {
        search: found.evidence_id,
        ct: tier,
        identity,
        attempt,
        spent: tries::is_spent(&found),
        verifiers,
        files,
        cases: workspace.keep_list(marks.as_flattened())?,
        labels,
        data: input.paths.iter().filter_map(|path| path_from(&workspace.root, path)).collect(),
        refutes: refuted.iter().map(|it| it.certificate).collect(),
    }));
    if publisher.ledger().entries().iter().all(|entry| entry.event != event) {
        publisher.append(event, &[found.document()], None, &key, Timestamp::now())?;
    }
    for card in refuted {
        card.revoke((&mut publisher, &key), found.evidence_id)?;
    }
    let may_be_of = |pass: &_| relabelling::may_be_selected(&selection, pass);
    drop(publisher);
    for list in [list].into_iter().chain(thinning::keep_unselected(workspace, &dataset, input)?) {
        relabelling::revoke_failing((workspace, snapshot.ledger()), (list, &bundle), may_be_of)?;
    }
    if let (Verdict::Pass, Some(card), Some(path)) = (found.verdict, &found.scorecard, out) {
        write_output(path, file::text(card, &found, input, path)?.as_bytes(), &protected)?;
    }
    Ok(found)
}

/// A certificate pays for the choice of its scope, and has to show that from its own data.
fn check_no_folder_is_picked(Input { paths, .. }: &Input) -> Result<(), Error> {
    folders::check_has_all_epochs(paths)?;
    let named = Vec::from_iter(paths.iter().map(AsRef::as_ref));
    let picked = folders::partitions(Some(Path::new("")), &named).into_keys();
    let mut columns =
        picked.chain([column::VERIFIER_ID, column::VERIFIER_VERSION].map(str::to_owned));
    columns.find(|column| folders::leave_some_out(paths, column)).map_or(Ok(()), |column| {
        Err(Error::request(
            format!("the data lies in some of several `{column}=` folders"),
            format!("name the folder that holds them all, and pick with `--where {column}=VALUE`"),
        ))
    })
}

/// The rows of a set as a scorecard's file judges them. A card flatters the cases that it was found on.
pub fn on_other_cases(workspace: &Workspace, input: &Input, path: &Path) -> Result<Input, Error> {
    let file = ScorecardFile::load(path)?;
    let selection = input.selection.clone().joined_by(file.card.clone(), None);
    let input = Input { selection, ..input.clone() };
    let (dataset, query) = (input.open()?, input.query(Reading::Outputs, None, Vec::new()));
    check_one_version_each(&dataset, &query, &file.card.ids())?;
    if dataset.count_table()?.is_none() {
        check_against_others(&dataset.cases(&query)?, &query)?;
    }

    let snapshot = workspace.registry().exists().then(|| workspace.snapshot()).transpose()?;
    let entries = snapshot.iter().flat_map(|snapshot| snapshot.ledger().entries());
    let lists = entries.filter_map(|entry| match &entry.event {
        Event::Searched(it) if file.card.ids().iter().any(|id| it.verifiers.contains(id)) => {
            workspace.kept_list(it.cases)
        }
        _ => None,
    });
    let lists = Vec::from_iter(lists);
    let marks = (!lists.is_empty()).then(|| dataset.cases(&query)?.marks()).transpose()?;
    let marks = marks.unwrap_or_default();
    let mut searched_cases = lists.iter().flat_map(|list| list.as_chunks().0);
    // Away from the search's workspace, only its files can be recognised.
    let searched_files = file.certificate.iter().flat_map(|it| &it.data);
    let mut searched_files =
        searched_files.filter_map(|it| folder_of(path).join(it).canonicalize().ok());
    let given = Vec::from_iter(input.paths.iter().filter_map(|it| it.canonicalize().ok()));
    let were_searched = match lists.is_empty() {
        true => searched_files
            .any(|own| given.iter().any(|it| it.starts_with(&own) || own.starts_with(it))),
        false => searched_cases.any(|mark| marks.binary_search(mark).is_ok()),
    };
    let help = "its certificate speaks for those; use other cases, with ids, inputs and clusters of their own";
    match were_searched {
        true => Err(Error::content(path, "its members were searched on cases of this set", help)),
        false => Ok(input),
    }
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
