//! From a plan to a signed registry entry.

mod alternatives;
mod audited;
mod beside;
mod chances;
mod freshness;
mod gathering;
mod history;
mod objections;
mod parties;
mod plan;
mod plan_file;
mod reading;
mod real_escapes;
mod rereading;
mod scanning;
mod scorecards;
mod slips;
mod whose;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use chances::TuningSet;
use freshness::Clock;
use history::History;
use jiff::Timestamp;
use laas_engine::qualify::{
    Application, Code, Dossier, Finding, Level, Offered, Qualification, Treatment, qualify as judge,
};
use laas_engine::search::Method;
use laas_evidence::{EvidenceId, Section};
use laas_registry::{Attempt, Chance, Event, Grant, SectionRecord};
pub use laas_results::DryRun;
use laas_runner::{Progress, Summary};
pub(crate) use plan::{Plan, Planned, Source};
pub(crate) use reading::maps_replies;
use real_escapes::RealEscapes;
use scanning::scan;
use scorecards::Found;
use serde::Serialize;

use crate::analysis::{Compared, Results};
use crate::{Error, Workspace, overlap, thinning, tuning};

/// An attempt, as it was recorded.
#[derive(Serialize)]
pub struct Recorded {
    /// The dossier's id.
    pub dossier_id: EvidenceId,
    /// The dossier.
    #[serde(flatten)]
    pub dossier: Dossier,
    /// When what was earned expires.
    pub expires_at: Option<Timestamp>,
    /// The event's number in the log.
    pub sequence: u64,

    /// What was asked of the verifier, for each section that names cases.
    pub runs: BTreeMap<Section, Summary>,
    /// How its backtest compares with that of the last qualification, where both were run here.
    pub comparison: Option<Results<Compared>>,
    /// The evidence that the dossier cites.
    #[serde(skip)]
    pub evidence: Qualification,
    /// The first cases of each section that are worth looking up. The registry stores no ids.
    #[serde(skip)]
    pub listed: BTreeMap<Section, Vec<laas_counts::ListedCase>>,
}

/// Checks a plan and the shape of its data. It computes no bound and records nothing.
pub fn dry_run(workspace: &Workspace, path: &Path) -> Result<DryRun, Error> {
    let (mut plan, criteria) = (Plan::load(path)?, workspace.bundle()?.criteria());
    let to_run = gathering::check(&mut plan, path)?;
    let audited = audited::read(workspace, &mut plan, path)?;
    let scanned = scan(workspace, &plan, path, audited)?;

    let needed = |section: &Section| {
        plan.claim
            .treatment()
            .needs_from(*section, &criteria)
            .is_some_and(|tier| tier <= plan.claim.target_ct)
    };
    let sections = [Section::Backtest, Section::Independence, Section::NegativeSuite];
    Ok(DryRun {
        rows: scanned
            .iter()
            .map(|(section, scanned)| (*section, scanned.count(|_| true)))
            .chain(to_run)
            .collect(),
        missing: sections
            .into_iter()
            .filter(|s| needed(s) && !plan.sections.contains_key(s))
            .collect(),
        claim: plan.claim,
    })
}

/// Judges a plan against the registry's history, and records the attempt whatever its outcome.
/// Sections that name cases are run first; with `renew`, afresh.
pub fn qualify(
    workspace: &Workspace,
    path: &Path,
    reason: Option<String>,
    renew: bool,
    progress: Progress,
) -> Result<Recorded, Error> {
    let (mut plan, started) = (Plan::load(path)?, Timestamp::now());
    let settings = plan.settings().into_iter().chain(plan.case_files()).collect();
    workspace.trust()?;
    let (runs, comparison) = gathering::gather(workspace, &mut plan, path, renew, progress)?;
    let audited = audited::read(workspace, &mut plan, path)?;
    let mut scanned = scan(workspace, &plan, path, audited)?;
    workspace.record_audits()?;
    let audit = scanned.get(&Section::Backtest).and_then(|data| data.audit.clone());
    let audit_design = audit.as_ref().map(|audit| audit.design().clone());
    let listed = scanned.iter().map(|(section, s)| (*section, s.counts.listed.clone())).collect();
    let (claim, tuning_set) = (&plan.claim, TuningSet::read(&plan)?);

    let snapshot = workspace.snapshot()?;
    let found =
        Found::of(&plan, &snapshot, scanned.get(&Section::Backtest).map(|data| &data.counts))?;
    let certificate = found.as_ref().filter(|found| found.is_backtest);
    let earlier = History::new(workspace, [snapshot.ledger(); 2], &plan);
    let last_pass = scanned.get(&Section::Backtest).map(|data| earlier.last_pass(&snapshot, data));
    let revoked = objections::revoked_member(snapshot.ledger(), claim);
    let inexact = tuning_set.against_exactness(claim);
    let backtest = plan.sections.get(&Section::Backtest);
    let thinned = backtest
        .and_then(|it| thinning::fault(workspace, snapshot.ledger(), &it.input, &[], it.rerun_at));
    let thinned = thinned.map(|fault| {
        Finding::new(
            Code::EscapesDropped,
            format!("The set {fault}. Put them back, or draw a new set."),
        )
    });
    let lost = audited::lost_escapes(workspace, &snapshot, &plan, scanned.get(&Section::Backtest))?;
    let changed_actor = objections::on_a_changed_actor(snapshot.ledger(), claim);
    let slips_in = |input| slips::find(input, &plan, snapshot.ledger());
    let mut slips = tuning_set.own.as_ref().map(slips_in).transpose()?.unwrap_or_default();
    let read = plan.sections.iter().filter(|(_, planned)| !planned.input.paths.is_empty());
    let read = read.map(|(section, planned)| Ok((*section, slips_in(&planned.input)?)));
    let mut slips_by_section: BTreeMap<_, _> = read.collect::<Result<_, Error>>()?;
    let files = scanned.values().map(|data| &data.counts).chain(&tuning_set.counts);
    let files = Vec::from_iter(files.map(|counts| counts.origin.dataset_sha256));
    let undeclared = objections::phi_on_undeclared_rows(&plan, &scanned);
    let padded = objections::on_suite_in_backtest(&plan, &scanned);

    let (mut publisher, key) = workspace.publisher(Some(&claim.verifier.whole.id))?;
    let (bundle, now) = (workspace.signed_bundle(&publisher)?, Timestamp::now());
    let correlated = objections::phi_in_the_backtest(&plan, &scanned, &bundle)?
        .or_else(|| objections::on_phi_short_of_proof(&plan, &scanned, &bundle));
    let is_random = plan.sections.get(&Section::Independence).is_some_and(|it| it.is_random);
    let other_verdicts = [
        (("the tuning set", plan.is_tuning_random), tuning_set.counts.as_ref()),
        (
            ("the independence run", is_random),
            scanned.get(&Section::Independence).map(|data| &data.counts),
        ),
    ];
    let mut beside =
        Vec::from_iter(other_verdicts.into_iter().filter_map(|(source, counts)| {
            objections::on_other_verdicts(source, counts?, &bundle)
        }));
    let mut parts = Vec::new();
    let (ledger, mut sections, mut looks) = (publisher.ledger(), BTreeMap::new(), Vec::new());
    let history = History::new(workspace, [ledger, snapshot.ledger()], &plan);
    let keep_marks = |_| workspace.keep_list(tuning_set.marks.as_flattened());
    let tuned_on = plan.tuned_on.as_ref().map(keep_marks).transpose()?;
    let (mut unlike, mut unscoped_fails_from_ct) = (history.known_unlike(), None);
    let mut offer = |section| {
        let Some((data, planned)) = scanned.remove(&section).zip(plan.sections.get(&section))
        else {
            return Ok(None);
        };
        let freshness = history.freshness(section, &data, planned.rerun_at, Clock { started, now });
        let escapes = (section == Section::NegativeSuite)
            .then(|| RealEscapes::of(&planned.input, &data.counts));
        let escapes = escapes.transpose()?;
        let unselected = objections::on_unselected_rows((section, &data), &plan, &bundle);
        if let Some(record) = freshness.record {
            let is_about_it =
                |it: &Finding| it.code == Code::UnselectedRowsFail && it.section == Some(section);
            let all_cases_fail =
                unselected.is_some() || correlated.as_ref().is_some_and(is_about_it);
            let real_escapes = escapes.as_ref().map(|it| it.keep(workspace)).transpose()?.flatten();
            let keep = |cases: &[_]| workspace.keep_list(&overlap::encode(cases));
            let cases = data.cases.as_deref().map(keep).transpose()?;
            let unpadded = data.unpadded.as_deref().map(keep).transpose()?;
            let inputs = (!data.inputs.is_empty()).then(|| keep(&data.inputs)).transpose()?;
            let all_cases = data.beside.all_cases.as_deref().map(keep).transpose()?;
            sections.insert(
                section,
                SectionRecord {
                    cases,
                    unpadded,
                    inputs,
                    all_cases,
                    all_cases_fail,
                    real_escapes,
                    ..record
                },
            );
        }
        let (chances, notes) = chances::looks(
            (section, &data),
            &plan,
            (&tuning_set, found.as_ref()),
            &history,
            &bundle.criteria(),
        );
        looks.extend(chances);
        let mut objections: Vec<_> = freshness.finding.into_iter().chain(notes).collect();
        objections.extend(history.lost_evidence(section, &data));
        if section == Section::Backtest {
            objections.extend(history.unanswered_failure(&data, planned.rerun_at));
            objections.extend(thinned.iter().chain(&padded).chain(&lost).cloned());
        }
        if let Some(escapes) = &escapes {
            objections.extend(escapes.dropped(workspace, &snapshot, claim)?);
        }
        match unselected {
            // An exact check may not slip in any section, needed or not.
            Some(finding) if finding.code == Code::NotExact => beside.push(finding),
            finding => objections.extend(finding),
        }
        if !freshness.foreign {
            parts.extend(objections::part_records((section, &data), &plan, &bundle));
            slips.extend(slips_by_section.remove(&section).into_iter().flatten());
            let changed = slips::changed_verdicts((section, &data), &scanned, &history);
            let is_exact = |_: &&_| claim.treatment() == Treatment::ExactCheck;
            beside.extend(changed.iter().filter(is_exact).map(|it| slips::objection(it, section)));
            slips.extend(changed);
            unlike.extend(history.shown_unlike(section, &data));
            unscoped_fails_from_ct =
                unscoped_fails_from_ct.or(objections::unscoped_failure(&data, &bundle));
        }
        // A threshold cannot flatter the verifier's own attempts, only its verdicts.
        if section == Section::Independence {
            objections.extend(undeclared.clone());
        } else {
            let marks = data.marks.as_deref();
            let certificate = certificate.filter(|_| section == Section::Backtest);
            // Tuning the same score on the same cases found the very threshold that is certified.
            if certificate.is_none_or(|found| found.search.method != Method::Threshold) {
                objections.extend(tuning::objections(workspace, ledger, &claim.verifier, marks));
            }
            match (certificate, &plan.scorecard) {
                (Some(found), _) => {
                    let cases = data.cases.as_deref().unwrap_or_default();
                    objections.extend(found.outdated(workspace, snapshot.ledger(), claim, cases));
                    objections.extend(found.narrowed(workspace, snapshot.ledger()));
                    objections.extend(found.findings(&plan));
                }
                (None, Some(file)) => {
                    objections.extend(scorecards::on_searched_cases(workspace, ledger, file, marks))
                }
                (None, None) => {}
            }
            objections.extend(tuning::overlap(&tuning_set.marks, marks, "the plan"));
            objections.extend(history.tuned_on(marks, tuned_on));
        }
        let (provenance, foreign) = (planned.provenance.clone(), freshness.foreign);
        Ok::<_, Error>(Some(Offered {
            counts: data.counts,
            settings: (),
            provenance,
            objections,
            foreign,
        }))
    };
    let backtest = offer(Section::Backtest)?.map(|offered| offered.with(plan.backtest.clone()));
    let independence = offer(Section::Independence)?.map(|offered| offered.with(plan.independence));
    let negative_suite =
        offer(Section::NegativeSuite)?.map(|offered| offered.with(plan.negative_suite.clone()));
    let level = |look: &Chance| Level { attempt: look.attempt, candidates: look.candidates };
    let (of_backtest, others): (Vec<&Chance>, Vec<_>) =
        looks.iter().partition(|look| look.section == Section::Backtest);
    let others = others.into_iter().map(|look| (look.section, level(look)));
    let application = Application {
        claim: claim.clone(),
        backtest,
        audit,
        certified_bound: certificate.and_then(|found| found.search.residual_error_bound),
        independence,
        negative_suite,
        min_wrong_cases: plan.min_wrong_cases,
        levels: of_backtest.into_iter().map(|look| (look.ct, level(look))).collect(),
        section_levels: others.filter(|(_, level)| *level != Level::FIRST).collect(),
        last_pass: last_pass.transpose()?.flatten(),
        objections: revoked
            .into_iter()
            .chain(history.against_exactness(&unlike, &files))
            .chain(changed_actor)
            .chain(inexact)
            .chain(audited::failures(&snapshot, &plan, audit_design.as_ref())?)
            .chain(correlated)
            .chain(beside)
            .chain(objections::on_parts(&parts))
            .collect(),
        bars: history.bars(&unlike),
    };
    let evidence = judge(&application, &bundle)?;
    let plan = relative_path(workspace, path);
    let attempt = Attempt {
        parts,
        slips,
        unscoped_fails_from_ct,
        unlike,
        tuned_on,
        settings,
        plan,
        ..attempt(&evidence, looks, sections)
    };
    let expires_at = attempt.grant.as_ref().map(|grant| grant.expires_at);
    let labels = attempt.sections.get(&Section::Backtest).and_then(|record| record.cases);
    let event = Event::Attempted(Box::new(attempt));

    let sequence = publisher.append(
        event,
        &evidence.documents(),
        reason,
        &key,
        crate::dating::whole_second(now),
    )?;
    drop(publisher);
    if let Some(labels) = labels {
        // Its own passes are ended by a bar, which can be withdrawn.
        let is_beside = |pass: &Attempt| {
            pass.verifier.whole.id != claim.verifier.whole.id
                && pass.claim_class == claim.claim_class
                && pass.actor.is_alike(&claim.actor)
        };
        crate::relabelling::revoke_failing(
            (workspace, snapshot.ledger()),
            (labels, &bundle),
            is_beside,
        )?;
    }
    let (dossier_id, dossier) = (evidence.dossier.evidence_id, evidence.dossier.content.clone());
    Ok(Recorded { dossier_id, dossier, expires_at, sequence, runs, comparison, evidence, listed })
}

/// The part of a dossier that the gate and later attempts need.
fn attempt(
    evidence: &Qualification,
    mut looks: Vec<Chance>,
    sections: BTreeMap<Section, SectionRecord>,
) -> Attempt {
    let (dossier, claim) = (&evidence.dossier, &evidence.dossier.claim);
    looks.retain(|look| chances::is_spent(look, evidence));
    let counted = evidence.backtests.iter().filter(|_| sections.contains_key(&Section::Backtest));
    let escape_rates_above = counted
        .filter(|result| result.lower_bound > 0.0)
        .map(|result| {
            (result.ct, result.lower_bound * result.denominator() as f64 / result.n as f64)
        })
        .collect();
    let grant = dossier.ct_ceiling.zip(dossier.independence_basis).and_then(
        |(ct_ceiling, independence_basis)| {
            let relied_on = |section| {
                claim
                    .treatment()
                    .needs_from(section, &dossier.criteria)
                    .is_some_and(|tier| tier <= ct_ceiling)
            };
            let earned = dossier.tiers.iter().filter(|tier| tier.earned);
            let independence =
                evidence.independence.as_ref().filter(|_| relied_on(Section::Independence));
            Some(Grant {
                ct_ceiling,
                independence_basis,
                residual_error_bounds: earned
                    .filter_map(|tier| Some((tier.ct, tier.residual_error_bound?)))
                    .collect(),
                error_correlation: independence.and_then(|result| result.phi_upper),
                expires_at: sections
                    .iter()
                    .filter(|(section, _)| relied_on(**section))
                    .map(|(_, r)| r.valid_until)
                    .min()?,
            })
        },
    );
    Attempt {
        verifier: claim.verifier.clone(),
        actor: claim.actor.clone(),
        claim_class: claim.claim_class.clone(),
        scope: claim.scope.clone(),
        decides: claim.decides.clone(),
        target_ct: claim.target_ct,
        criteria: dossier.criteria.clone(),
        dossier: dossier.evidence_id,
        evidence: evidence.documents().iter().skip(1).map(|document| document.id()).collect(),
        grant,
        barred_from_ct: dossier.barred_from_ct,
        escape_rates_above,
        looks,
        sections,
        parts: Vec::new(),
        slips: Vec::new(),
        unscoped_fails_from_ct: None,
        unlike: BTreeSet::new(),
        tuned_on: None,
        settings: BTreeMap::new(),
        plan: None,
    }
}

/// The log is for ever and travels, so it holds no absolute path.
pub(crate) fn relative_path(workspace: &Workspace, plan: &Path) -> Option<String> {
    crate::files::path_from(&workspace.root, plan)
}
