//! Fixes an audit's design, and draws its rows, before any label is seen.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_counts::canonical::canonical;
use laas_counts::{Counts, Truth};
use laas_engine::audit::{Audit, Design, Ending, SCHEMA, Terms};
use laas_engine::backtest::{ByVerdict, Outcomes, tolerance};
use laas_engine::text::counted;
use laas_engine::{Disposition, EngineError};
use laas_evalset::{Dataset, Names, Reading, column, normalize_name};
use laas_evidence::Name;
use laas_policy::{Bundle, Tier, same_name};
use laas_registry::Snapshot;
use laas_results::Audited;
use laas_stats::{SET_ASIDE, most_rows};

use super::columns::Overrides;
use super::folder::{self, Folder, RowWriter, State};
use super::pool::{Picked, Row, draw};
use super::standing::status;
use super::{faults, others};
use crate::analysis::{Input, has_made_up_cases};
use crate::files::{create_folder, write_whole};
use crate::{Error, Mapping, Workspace, dating};

/// No audit draws more rows than this, which at the least is a quarter of a million labels.
const MOST_DRAWN: u64 = 2_000_000;
/// The rows on which a column is tested for telling the verdict.
const ROWS_TO_TELL: usize = 2000;
/// Columns that hold labels, in whatever words.
const ANSWERS: [&str; 4] = ["correct", "is_correct", "wrong", "is_wrong"];

/// What `audit start` leaves to its user.
pub struct Request {
    /// The audit's name.
    pub name: String,
    /// The unlabelled actions.
    pub pool: Input,
    /// The tier to gate.
    pub tier: Tier,
    /// The budget, and the least that the level is tightened by.
    pub terms: Terms,
    /// The kind of claim that the verdicts are on.
    pub claim_class: Option<Name>,
    /// By default, a random one.
    pub seed: Option<u64>,
    /// How many people label each action.
    pub labellers: u32,
    /// A file of actions that are known to be wrong.
    pub seeded_faults: Option<PathBuf>,
    /// Which columns the sheets have.
    pub columns: Overrides,
    /// Whether only to show what would be handed out.
    pub dry_run: bool,
}

/// Counts a pool, and refuses one that the bets do not hold for. Gives the one actor and version
/// that it names, if it does.
fn survey(
    input: &Input,
    dataset: &Dataset,
    tier: Tier,
) -> Result<(Counts, [Option<String>; 2]), Error> {
    let parties = [column::ACTOR_ID, column::VERIFIER_VERSION];
    let sliced = parties.into_iter().filter(|name| dataset.has_column(name)).map(String::from);
    let counts = dataset.count(&input.query(Reading::Pool, Some(tier), sliced.collect()))?;
    let refuse = |fault: &str, help: &str| Err(Error::request(fault, help));
    let group = match counts.groups.as_slice() {
        _ if counts.origin.counted_by.is_some() => {
            return refuse("a count table has no rows to label", "give the rows");
        }
        [] => {
            return refuse("the pool has no rows to audit", "check `--ct` and any choice of rows");
        }
        [group] => group,
        _ => {
            return refuse(
                "the pool has several verifiers' verdicts",
                "choose one with `--verifier`",
            );
        }
    };
    // Labelled rows that a filter leaves out may show a failure that the audit would not.
    let mut unfiltered = input.query(Reading::Pool, Some(tier), Vec::new());
    let is_filtered = !std::mem::take(&mut unfiltered.selection.filters).is_empty();
    let whole = (is_filtered && dataset.has_column(column::GROUND_TRUTH))
        .then(|| dataset.count(&unfiltered));
    let whole = whole.transpose()?;
    let groups = whole.as_ref().unwrap_or(&counts).groups.iter();
    let labelled =
        groups.map(|it| it.sample.tally.count(|cell| cell.truth != Truth::Unknown)).sum();
    if labelled > 0 {
        return refuse(
            &format!("the pool has {} already", counted(labelled, "label")),
            "a seed could be chosen to miss known escapes; `laas backtest` judges labelled rows",
        );
    }
    if !group.sample.clusters.is_empty() {
        return refuse(
            "the pool has clusters or repeats, and an audit needs independent actions",
            "keep one action of each, chosen at random, or label whole clusters for `laas backtest`",
        );
    }
    let [actor, version] = parties.map(|name| {
        match group
            .slices
            .iter()
            .filter(|slice| slice.column == name)
            .collect::<Vec<_>>()
            .as_slice()
        {
            [] => Ok(None),
            [only] => Ok(only.value.clone()),
            _ => Err(Error::request(
                format!(
                    "the pool has several values of `{name}`, and a good one would hide a bad one"
                ),
                "choose one with `--actor ID` or `--where verifier_version=VERSION`",
            )),
        }
    });
    let (actor, version) = (actor?, version?);
    // A failure would be held against a party that does not exist.
    for (name, id) in [(column::VERIFIER_ID, &group.verifier), (column::ACTOR_ID, &actor)] {
        if let Some(id) = id.as_ref().filter(|id| super::matching::names_nobody(id)) {
            return Err(Error::request(
                format!("the pool's `{name}` is `{id}`, which names nobody"),
                format!("fill it in, or leave it out with `--column {name}=`"),
            ));
        }
    }
    Ok((counts.clone(), [actor, version]))
}

/// The values of the columns that say whose a row is, such as `judge_model`.
fn marks(
    request: &Request,
    dataset: &Dataset,
) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let (input, tier) = (&request.pool, request.tier);
    let names = dataset.sources().iter().flat_map(|it| it.columns()).map(|it| normalize_name(it));
    let mut marks = BTreeMap::<_, BTreeSet<_>>::new();
    for name in BTreeSet::from_iter(names) {
        let is_read = column::ALL.contains(&&*name) || name == column::VERIFIER_VERSION;
        let Some(named) = Names::of(&name).filter(|_| !is_read) else { continue };
        let counts =
            match dataset.count(&input.query(Reading::Pool, Some(tier), vec![name.clone()])) {
                // It may well be a column of text.
                Err(_) if named.is_loose() => continue,
                counts => counts?,
            };
        let values = crate::selection::versions_in(&counts).into_iter();
        marks.insert(
            name,
            values.filter(|it| !it.is_empty() || !named.is_loose()).map(str::to_owned).collect(),
        );
    }
    // One role's good rows would hide another's escapes.
    for (name, values) in &marks {
        let role = Names::of(name).filter(|it| it.is_of_role() || *it == Names::Actor);
        let is_open = role == Some(Names::ClaimClass)
            || !crate::outcome_columns::sources(&input.mapping, column::ACTOR_ID).is_empty();
        let stated = request.claim_class.as_ref().filter(|_| role == Some(Names::ClaimClass));
        let is_another = |it: &String| stated.is_some_and(|own| !same_name(own.as_str(), it));
        if role.is_some() && is_open && (values.len() > 1 || values.iter().any(is_another)) {
            let fault = format!(
                "an audit is of one actor and claim class, and `{name}` holds {}",
                laas_evalset::quoted_list(values)
            );
            return Err(Error::request(fault, format!("choose with `--where {name}=…`")));
        }
    }
    Ok(marks)
}

/// Refuses labels in a column that the scan does not know as theirs.
fn check_unlabelled(dataset: &Dataset, mapping: &Mapping) -> Result<(), Error> {
    let outcomes = crate::outcome_columns::outcome_columns(mapping);
    for source in dataset.sources() {
        let names = source.columns().iter().map(|name| normalize_name(name));
        for name in names.filter(|it| {
            (it.contains("label") || it.contains("truth") || ANSWERS.contains(&&**it))
                && !outcomes.contains(it)
        }) {
            let is_label = |it: &String| {
                Truth::from_label(it).is_some() || !it.is_empty() && ANSWERS.contains(&&*name)
            };
            let fault = format!("the pool has labels already, in `{name}`");
            Picked::all(source.as_ref(), std::slice::from_ref(&name), |picked| {
                match picked.text_or_blank(&name)?.iter().any(is_label) {
                    true => Err(Error::request(&fault, "`laas backtest` judges labelled rows")),
                    false => Ok(()),
                }
            })?;
        }
    }
    Ok(())
}

fn design(
    workspace: &Workspace,
    request: &Request,
    dataset: &Dataset,
    bundle: &Bundle,
) -> Result<Design, Error> {
    let (tier, tolerance) = (request.tier, tolerance(bundle, request.tier)?);
    if tolerance.is_zero() {
        let fault = format!("{tier} tolerates no escapes, which no audit can demonstrate");
        return Err(Error::request(fault, "gate it with an exact check or a person"));
    }
    let (counts, [actor_id, verifier_version]) = survey(&request.pool, dataset, tier)?;
    let group = counts.groups.first().ok_or(EngineError::NothingToAudit)?;
    let reach = most_rows(tolerance.get(), request.terms.budget) + SET_ASIDE as u64;
    let unseeded = |cause| Error::request(format!("no random seed: {cause}"), "give `--seed`");
    let verifier_id = group.verifier.clone().unwrap_or_default();
    // `laas status` writes a verifier as `judge@1.0.0`.
    let (verifier_id, verifier_version) = match verifier_id
        .rsplit_once('@')
        .filter(|(_, it)| it.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()))
    {
        None => (verifier_id, verifier_version),
        Some((id, version)) if verifier_version.as_ref().is_none_or(|it| it == version) => {
            (id.to_owned(), Some(version.to_owned()))
        }
        Some(_) => {
            return Err(Error::request(
                "the pool's `verifier_version` is another",
                "give `--verifier` the id alone",
            ));
        }
    };
    let mut design = Design {
        schema: SCHEMA.to_owned(),
        name: request.name.clone(),
        started_at: Timestamp::now().to_string(),
        verifier_id,
        verifier_version,
        actor_id,
        claim_class: request.claim_class.as_ref().map(Name::to_string),
        ct: tier,
        residual_tolerance: tolerance,
        origin: counts.origin.clone(),
        has_tiers: counts.has_tiers,
        pool: verdicts(&counts)?,
        seed: request.seed.map_or_else(|| getrandom::u32().map(u64::from), Ok).map_err(unseeded)?,
        reach: reach.min(MOST_DRAWN),
        terms: request.terms,
        labellers: request.labellers,
        seeded_faults: 0,
        repeats: Vec::new(),
        signed_first: workspace.registry().exists(),
    };
    design.terms.level.attempt = design.terms.level.attempt.max(workspace.next_attempt(&design)?);
    Ok(design)
}

/// A design's pool, counted again.
pub(super) fn recount(dataset: &Dataset, design: &Design) -> Result<ByVerdict, Error> {
    let input = Input { selection: design.origin.selection.clone(), ..Input::default() };
    verdicts(&survey(&input, dataset, design.ct)?.0)
}

fn verdicts(counts: &Counts) -> Result<ByVerdict, Error> {
    Ok(Outcomes::of(&counts.groups.first().ok_or(EngineError::NothingToAudit)?.sample.tally)
        .unlabelled)
}

fn enclosing_workspace(workspace: &Workspace) -> Option<PathBuf> {
    let root = workspace.root.canonicalize().ok()?;
    let has_registry = |folder: &&Path| Snapshot::log_path(&folder.join("registry")).exists();
    root.ancestors().find(has_registry).map(Path::to_owned)
}

/// Starts an audit, and hands out its first sheet.
pub fn start(workspace: &Workspace, request: &Request) -> Result<Audited, Error> {
    let (path, input, bundle) =
        (workspace.audit_folder(&request.name)?, &request.pool, workspace.bundle()?);
    if path.exists() {
        let help = format!("`laas audit show {}` says where it stands", request.name);
        return Err(Error::request(format!("the audit `{}` has been started", request.name), help));
    }
    if !input.selection.all_of.is_empty() {
        return Err(Error::request(
            "an audit is of one column of verdicts",
            "give the stack's own, under its id",
        ));
    }
    if workspace.registry().exists() {
        workspace.signed_bundle(&workspace.publisher(None)?.0)?;
    } else if let Some(above) = enclosing_workspace(workspace) {
        let fault =
            "this folder is inside a workspace, whose registry would not learn of the audit";
        return Err(Error::request(fault, format!("run it in `{}`", above.display())));
    }
    crate::outcome_columns::check_outcomes(&input.mapping, &input.selection, false)?;
    let mut dataset = input.open()?;
    dataset.demands_mut().one_version = true;
    check_unlabelled(&dataset, &input.mapping)?;
    let mut design = design(workspace, request, &dataset, &bundle)?;
    let is_anothers = |it: &&State| {
        let (then, now) = (&it.design.origin, &design.origin);
        (then.dataset_sha256, &then.mapping, &then.selection.filters)
            == (now.dataset_sha256, &now.mapping, &now.selection.filters)
            && !dataset.has_column(column::VERIFIER_ID)
            && !laas_registry::may_be_one(&it.design.verifier_id, &design.verifier_id)
    };
    if let Some(State { design, .. }) = workspace.audit_states()?.iter().find(is_anothers) {
        let fault = format!(
            "the audit `{}` has these verdicts as those of `{}`",
            design.name, design.verifier_id
        );
        return Err(Error::request(fault, "give the pool that has this verifier's own"));
    }
    let query = input.query(Reading::Pool, Some(request.tier), Vec::new());
    if has_made_up_cases(&dataset, &query)? {
        return Err(Error::request(
            "the pool has cases that `laas suite` made up",
            "audit real traffic",
        ));
    }
    let earliest = |has_rerun_at| dating::earliest((&dataset, &query), &input.paths, has_rerun_at);
    let dated = [earliest(false)?, earliest(true)?];
    if request.seeded_faults.is_none()
        && let Some(earlier) = workspace.audit_with_missed_faults(&design.verifier_id)?
    {
        return Err(Error::request(
            format!("the labellers of the audit `{earlier}` missed seeded faults"),
            "give `--seeded-faults`, so that the bound allows for what they miss",
        ));
    }
    let [candidates, mut hidden] = request.columns.split(&dataset, &input.mapping)?;
    let kept: Vec<_> = candidates.iter().map(|name| normalize_name(name)).collect();

    // The folder gets its name only when it is whole.
    let parent = if request.dry_run { std::env::temp_dir() } else { workspace.audits() };
    create_folder(&parent)?;
    let staged = tempfile::tempdir_in(&parent).map_err(Error::io("write in", &parent))?;
    write_whole(&staged.path().join(".gitignore"), b"*\n", false)?;
    let (writer, failed) = (RowWriter::create(staged.path())?, others::failed(workspace, &design)?);
    let needs_ids = request.seeded_faults.is_some() || !failed.is_empty();
    let keep =
        |row: Row| Ok((writer.add(&row)?, needs_ids.then(|| canonical(&row.id).into_owned())));
    let draws = draw((&dataset, input.mapping.lower_is_better), &design, &kept, keep)?;
    let (draws, ids): (Vec<_>, Vec<_>) =
        draws.into_iter().map(|(drawn, (line, id))| ((drawn, line), id)).unzip();
    let is_repeated =
        |(_, drawn): &(_, HashSet<_>)| ids.iter().flatten().any(|id| drawn.contains(id));
    design.repeats = failed.into_iter().filter(is_repeated).map(|(audit, _)| audit).collect();
    let draws_sha256 = writer.finish(&draws)?;

    let first =
        folder::rows_at(staged.path(), draws.iter().take(ROWS_TO_TELL).map(|(_, line)| *line))?;
    let first: Vec<_> = draws.iter().map(|(drawn, _)| drawn.answer.blocks()).zip(first).collect();
    let (telling, shown): (Vec<_>, Vec<_>) = candidates
        .into_iter()
        .enumerate()
        .partition(|(at, name)| request.columns.tells((*at, name), &first));
    hidden.extend(telling.into_iter().map(|(_, name)| name));

    let mut seeded = Vec::new();
    if let Some(file) = &request.seeded_faults {
        let mut rows = faults::read(file, request, &kept, &shown)?;
        faults::check_like_escapes(file, &rows, &shown, &first)?;
        faults::check_distinct(file, &rows, ids.into_iter().flatten())?;
        rows.sort_by_cached_key(|row| {
            laas_evidence::Digest::of(format!("{} {}", design.seed, row.id))
        });
        seeded = rows.iter().map(|row| writer.add(row)).collect::<Result<_, _>>()?;
        design.seeded_faults = seeded.len() as u32;
    }
    writer.sync()?;
    let audit =
        Audit::replay(design.clone(), draws.iter().map(|(drawn, _)| *drawn).collect(), &[])?;
    let result = audit.result(&bundle)?;
    if audit.ending() == Some(Ending::OutOfLabels)
        && result.disposition == Disposition::NotYetDemonstrated
    {
        let help =
            format!("`laas plan --ct {}` says how many labels an audit takes", design.ct.number());
        return Err(Error::request("the budget could not pass, even with no escapes", help));
    }
    let from_here =
        |path: &PathBuf| crate::files::path_from(&workspace.root, path).map(PathBuf::from);
    let state = State {
        schema: folder::SCHEMA.to_owned(),
        design,
        named: input.paths.clone(),
        pool: input.paths.iter().filter_map(from_here).collect(),
        stamps: crate::running::stamps(&input.paths)?,
        marks: marks(request, &dataset)?,
        dated,
        draws_sha256,
        shown,
        hidden,
        seeded,
        labellers: Vec::new(),
        annotations: Default::default(),
        wrong: Default::default(),
        wrong_values: Default::default(),
        missed_by: Default::default(),
        handed_out_at: Timestamp::now(),
        log: Vec::new(),
    };
    if request.dry_run {
        return Ok(Audited { dry_run: true, ..status(&state, &audit, result.content) });
    }
    state.write(staged.path())?;
    std::fs::rename(staged.path(), &path).map_err(Error::io("create", &path))?;
    Folder::open(workspace, &request.name)?.hand_out(workspace)
}
