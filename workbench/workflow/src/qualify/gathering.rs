//! Brings a plan's results into being: runs the sections that name cases, and reads stamps.

use std::collections::BTreeMap;
use std::path::Path;

use laas_counts::Origin;
use laas_engine::compare::Margins;
use laas_evidence::{EvidenceKind, Section};
use laas_policy::{Bundle, Tier};
use laas_registry::{RegistryError, Snapshot};
use laas_runner::{Progress, Summary};

use super::Plan;
use super::plan::Source;
use crate::analysis::{self, CompareOptions, Compared, Input, Results};
use crate::running::{SectionRun, apply_stamps, results_path, stamps};
use crate::{Error, Workspace, verification};

const LISTED_CASES: usize = 20;

type Gathered = (BTreeMap<Section, Summary>, Option<Results<Compared>>);

fn runs<'a>(plan: &'a Plan, path: &'a Path) -> impl Iterator<Item = SectionRun<'a>> {
    let sections = plan.sections.iter();
    sections.filter_map(move |(&section, planned)| {
        let Source::Cases(cases) = &planned.source else { return None };
        Some(SectionRun { plan, path, section, cases })
    })
}

fn read_stamps(plan: &mut Plan) -> Result<(), Error> {
    for (&section, planned) in &mut plan.sections {
        apply_stamps(planned, (section, &plan.claim), &stamps(&planned.input.paths)?)?;
    }
    crate::running::check_one_model(plan)
}

/// Checks stamps and cases without asking anything, and counts the replies that each section needs.
pub(super) fn check(plan: &mut Plan, path: &Path) -> Result<BTreeMap<Section, u64>, Error> {
    plan.listed_files.check(path)?;
    read_stamps(plan)?;
    if let Some(suite) = plan.sections.get(&Section::NegativeSuite)
        && let Source::Cases(cases) = &suite.source
    {
        crate::suite::check_escapes(cases, &suite.case_mapping)?;
    }
    runs(plan, path).map(|run| Ok((run.section, run.check()?.total))).collect()
}

/// Leaves every section of the plan pointing at results.
pub(super) fn gather(
    workspace: &Workspace,
    plan: &mut Plan,
    path: &Path,
    renew: bool,
    progress: Progress,
) -> Result<Gathered, Error> {
    if check(plan, path)?.is_empty() {
        return Ok(Gathered::default());
    }
    // A run costs time and money, so whatever would stop it from being recorded comes first.
    let (verifier, snapshot) = (&plan.claim.verifier, workspace.snapshot()?);
    let bundle = workspace.signed_bundle(&workspace.publisher(Some(&verifier.whole.id))?.0)?;
    if snapshot.ledger().is_rebound(verifier) {
        return Err(RegistryError::Rebound(verifier.pin()).into());
    }
    let obtained = runs(plan, path)
        .map(|run| Ok((run.section, run.obtain(snapshot.ledger(), renew, progress)?)));
    let mut summaries = BTreeMap::new();
    for (section, (results, summary)) in obtained.collect::<Result<Vec<_>, Error>>()? {
        plan.sections.entry(section).and_modify(|planned| planned.input.paths = vec![results]);
        summaries.insert(section, summary);
    }
    read_stamps(plan)?;
    Ok((summaries, compare_with_last_pass(&snapshot, plan, path, &bundle)))
}

/// It is only shown, so results that are gone or cannot be paired simply give none.
fn compare_with_last_pass(
    snapshot: &Snapshot,
    plan: &Plan,
    path: &Path,
    bundle: &Bundle,
) -> Option<Results<Compared>> {
    let (claim, after) = (&plan.claim, &plan.sections.get(&Section::Backtest)?.input);
    let known = snapshot.ledger().qualifications_of(&claim.verifier.whole.id).iter();
    let same_role =
        known.filter(|q| q.actor.id == claim.actor.id && q.claim_class == claim.claim_class);
    let passes =
        same_role.flat_map(|q| &q.attempts).filter(|judged| judged.attempt.grant.is_some());
    let last = &passes.max_by_key(|judged| judged.sequence)?.attempt;
    let backtest = last.evidence.iter().find(|id| id.kind == EvidenceKind::Backtest)?;
    let earlier =
        results_path(path, verification::typed::<Origin>(snapshot, *backtest).ok()?.dataset_sha256);
    let before = Some(Input { paths: vec![earlier], ..after.clone() })
        .filter(|before| before.paths != after.paths)?;

    let options = CompareOptions {
        margins: Margins::default(),
        new_actor: last.actor != claim.actor,
        listed: LISTED_CASES,
    };
    let settings = laas_engine::backtest::Settings { weights: None, ..plan.backtest.clone() };
    analysis::compare(
        [&before, after],
        bundle,
        Some(claim.target_ct.min(Tier::CT3)),
        &settings,
        options,
    )
    .ok()
}
