//! The backtest of a version in the registry, found again by its digest.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_counts::Origin;
use laas_engine::qualify::Dossier;
use laas_evidence::{Digest, EvidenceKind, Section};
use laas_policy::Tier;
use laas_registry::Snapshot;

use crate::analysis::Input;
use crate::files::folder_of;
use crate::qualify::Plan;
use crate::{Error, Mapping, Workspace, reporting, running, verification};

/// The rows that a version's latest attempt was judged on.
pub struct RecordedSet {
    /// Where they are, and how they were read.
    pub input: Input,
    /// The highest tier that it sought and that a sample can speak for.
    pub tier: Tier,
    /// Its actor's fingerprint.
    pub actor: Digest,
}

/// Whether an argument is a version, such as `judge@1.2.0`, and not a file.
pub fn is_version(named: &Path) -> bool {
    let reference = named.to_str().and_then(|it| it.parse::<crate::lifecycle::Reference>().ok());
    !named.exists() && reference.is_some_and(|it| it.is_exact())
}

/// Looks among `data`, where the plan's files were and are, and among the results that it keeps.
pub fn find(
    workspace: &Workspace,
    snapshot: &Snapshot,
    named: &str,
    data: &[PathBuf],
) -> Result<RecordedSet, Error> {
    let event = reporting::find_attempt(snapshot, named, Timestamp::now())?;
    let attempt = &reporting::judged(snapshot, event)?.1.attempt;
    let backtest = attempt.evidence.iter().find(|id| id.kind == EvidenceKind::Backtest);
    let none =
        || Error::request(format!("`{named}` has no backtest"), "name two files in its place");
    let origin: Origin = verification::typed(snapshot, *backtest.ok_or_else(none)?)?;
    let mut dossier: Dossier = verification::typed(snapshot, attempt.dossier)?;
    let provenance = dossier.provenance.remove(&Section::Backtest).unwrap_or_default();

    let plan = workspace.root.join(attempt.plan.as_deref().unwrap_or("plan.toml"));
    let planned = Plan::load(&plan).ok().and_then(|mut it| it.sections.remove(&Section::Backtest));
    let usual = [
        provenance.files.iter().map(|file| folder_of(&plan).join(file)).collect(),
        planned.map(|planned| planned.input.paths).unwrap_or_default(),
        vec![running::results_path(&plan, origin.dataset_sha256)],
    ];
    let mapping =
        Mapping::recorded_as(origin.mapping.as_deref().unwrap_or_default(), folder_of(&plan))?;
    let places =
        data.iter().map(|path| vec![path.clone()]).chain(usual).filter(|it| !it.is_empty());
    let mut inputs = places.map(|paths| Input {
        paths,
        mapping: mapping.clone(),
        selection: origin.selection.clone(),
        ..Input::default()
    });
    let is_its_data = |input: &Input| {
        input.open().is_ok_and(|set| set.digest().is_ok_and(|it| it == origin.dataset_sha256))
    };
    let input = inputs.find(is_its_data).ok_or_else(|| {
        let fault = format!(
            "the backtest of `{named}` was not found: no file has the digest {}",
            origin.dataset_sha256
        );
        Error::request(fault, "the registry holds no cases; name the file with `--data`")
    })?;
    Ok(RecordedSet {
        input,
        tier: attempt.target_ct.min(Tier::CT3),
        actor: attempt.actor.fingerprint(),
    })
}
