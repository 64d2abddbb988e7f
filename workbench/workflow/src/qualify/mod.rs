//! From a plan to a signed registry entry.

mod gathering;
mod history;
mod plan;
mod plan_file;

use std::collections::BTreeMap;
use std::path::Path;

use history::{History, Identity};
use jiff::{SignedDuration, Timestamp};
use laas_counts::{Cell, Counts};
use laas_engine::qualify::{
    Application, Claim, Dossier, Offered, Qualification, needed_from, qualify as judge,
};
use laas_engine::{Disposition, Verdict};
use laas_evalset::{CaseId, Query, Reading, column};
use laas_evidence::{Digest, EvidenceId, Section};
use laas_policy::{Tier, VerifierKind};
use laas_registry::{Attempt, Event, Grant, Look, SectionRecord};
pub(crate) use plan::{Plan, Planned};
use serde::Serialize;

use crate::analysis::{Compared, Results, sliced_columns};
use crate::{Error, Workspace, tuning};
use laas_runner::{Progress, Summary};

/// A `rerun_at` may be this far ahead, since clocks differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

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

/// What a dry run found: the plan is sound, and its data can be read.
#[derive(Serialize)]
pub struct DryRun {
    /// What the plan asks for.
    #[serde(flatten)]
    pub claim: Claim,
    /// The rows that count in each section.
    pub rows: BTreeMap<Section, u64>,
    /// The sections that the target needs and the plan lacks.
    pub missing: Vec<Section>,
}

struct Scanned {
    counts: Counts,
    /// What the rows say, as far as whoever counted them could tell.
    rows: Digest,
    /// Nothing, when an outside engine counted.
    ids: Option<Vec<CaseId>>,
}

impl Scanned {
    fn identity(&self) -> Identity {
        let mut tally = BTreeMap::new();
        for (cell, rows) in self.counts.groups.iter().flat_map(|group| group.sample.tally.iter()) {
            let said = if self.counts.has_own_truth {
                cell.own_truth.label()
            } else {
                Some(cell.answer.label())
            };
            *tally.entry((cell.truth.label(), said)).or_insert(0) += rows;
        }
        let tally = Digest::of_json(&Vec::from_iter(tally));
        Identity { content: self.ids.as_ref().map(|_| self.rows), tally }
    }
}

/// Reads every section's data. This is the slow part, so it is done before the lock is taken.
fn scan(plan: &Plan, path: &Path) -> Result<BTreeMap<Section, Scanned>, Error> {
    let mut scanned = BTreeMap::new();
    for (&section, planned) in plan.sections.iter().filter(|(_, p)| !p.input.paths.is_empty()) {
        if planned.rerun_at > Timestamp::now().checked_add(CLOCK_SKEW).ok() {
            return Err(Error::content(
                path,
                format!("`rerun_at` in `[{section}]` is in the future"),
                "say when the verifier was run",
            ));
        }
        let (dataset, stratum) = (planned.input.open()?, vec![column::STRATUM.to_owned()]);
        let table = dataset.count_table()?;
        let has_strata = dataset.has_column(column::STRATUM)
            || table.as_ref().is_some_and(|table| table.has_column(column::STRATUM));
        let (reading, slice_by) = match section {
            Section::Backtest if has_strata => {
                (Reading::Verdicts, sliced_columns(&stratum, &plan.backtest))
            }
            Section::Backtest => (Reading::Verdicts, sliced_columns(&[], &plan.backtest)),
            Section::Independence => (Reading::Attempts, Vec::new()),
            Section::NegativeSuite => (Reading::PooledVerdicts, stratum),
        };
        let query = planned.input.query(reading, None, slice_by);
        let query = Query { listed: crate::reporting::LISTED_CASES, ..query };
        let ((counts, content), ids) = match table {
            Some(table) => (table.count(&query)?, None),
            None => {
                let cases = dataset.cases(&query)?;
                ((cases.counts()?, cases.content()?), Some(cases.ids()?))
            }
        };
        if counts.groups.is_empty() && dataset.rows() > 0 {
            let fault =
                format!("no row of `[{section}]` is of both the plan's verifier and its actor");
            return Err(Error::content(path, fault, "check the ids, and any `where`"));
        }
        let rows = if counts.has_own_truth { content.attempts } else { content.verdicts };
        scanned.insert(section, Scanned { counts, rows, ids });
    }
    Ok(scanned)
}

/// Checks a plan and the shape of its data. It computes no bound and records nothing.
pub fn dry_run(workspace: &Workspace, path: &Path) -> Result<DryRun, Error> {
    let (mut plan, criteria) = (Plan::load(path)?, workspace.bundle()?.criteria());
    let to_run = gathering::check(&mut plan, path)?;
    let scanned = scan(&plan, path)?;
    let count = |scanned: &Scanned| {
        scanned.counts.groups.iter().map(|group| group.sample.tally.rows()).sum()
    };
    let needed = |section: &Section| {
        needed_from(*section, plan.claim.verifier.whole.kind, &criteria)
            .is_some_and(|tier| tier <= plan.claim.target_ct)
    };
    let sections = [Section::Backtest, Section::Independence, Section::NegativeSuite];
    Ok(DryRun {
        rows: scanned
            .iter()
            .map(|(section, scanned)| (*section, count(scanned)))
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
    let mut plan = Plan::load(path)?;
    workspace.trust()?;
    let (runs, comparison) = gathering::gather(workspace, &mut plan, path, renew, progress)?;
    let mut scanned = scan(&plan, path)?;
    let listed = scanned.iter().map(|(section, s)| (*section, s.counts.listed.clone())).collect();
    let tuned_on = plan.tuned_on.as_ref().map(|input| {
        let dataset = input.open()?;
        let reading = if dataset.has_column(column::VERDICT) {
            Reading::PooledVerdicts
        } else {
            Reading::Scores
        };
        Ok::<_, Error>(dataset.cases(&input.query(reading, None, Vec::new()))?.ids()?)
    });
    let tuned_on = tuned_on.transpose()?.unwrap_or_default();

    let claim = &plan.claim;
    let (mut publisher, key) = workspace.publisher(Some(&claim.verifier.whole.id))?;
    let (bundle, now) = (workspace.signed_bundle(&publisher)?, Timestamp::now());
    let (ledger, mut sections) = (publisher.ledger(), BTreeMap::new());
    let history = History::new(ledger, claim);
    let looks = scanned
        .get(&Section::Backtest)
        .map(|data| looks(&plan, data, &history))
        .unwrap_or_default();
    let mut offer = |section| {
        let (data, planned) = scanned.remove(&section).zip(plan.sections.get(&section))?;
        let freshness = history.freshness(section, data.identity(), planned.rerun_at, now);
        let (counts, ids) = (data.counts, data.ids.as_deref());
        sections.extend(freshness.record.map(|record| (section, record)));
        let mut objections = Vec::from_iter(freshness.objection);
        // A threshold cannot flatter the verifier's own attempts, only its verdicts.
        if section != Section::Independence {
            objections.extend(tuning::objections(workspace, ledger, &claim.verifier, ids));
            objections.extend(tuning::overlap(&tuned_on, ids, "the plan"));
        }
        Some(Offered {
            counts,
            settings: (),
            provenance: planned.provenance.clone(),
            objections,
            foreign: freshness.record.is_none(),
        })
    };
    let application = Application {
        claim: claim.clone(),
        backtest: offer(Section::Backtest).map(|offered| offered.with(plan.backtest.clone())),
        independence: offer(Section::Independence).map(|offered| offered.with(plan.independence)),
        negative_suite: offer(Section::NegativeSuite)
            .map(|offered| offered.with(plan.negative_suite.clone())),
        min_wrong_cases: plan.min_wrong_cases,
        levels: looks
            .iter()
            .map(|look| {
                (
                    look.ct,
                    laas_engine::qualify::Level {
                        attempt: look.attempt,
                        candidates: look.candidates,
                    },
                )
            })
            .collect(),
        bars: history.bars(),
    };

    let evidence = judge(&application, &bundle)?;
    let attempt = attempt(&evidence, looks, sections, relative_path(workspace, path));
    let expires_at = attempt.grant.as_ref().map(|grant| grant.expires_at);
    let event = Event::Attempted(Box::new(attempt));

    let sequence =
        publisher.append(event, &evidence.documents(), reason, &key, whole_second(now))?;
    let (dossier_id, dossier) = (evidence.dossier.evidence_id, evidence.dossier.content.clone());
    Ok(Recorded { dossier_id, dossier, expires_at, sequence, runs, comparison, evidence, listed })
}

/// People read and type these times, and one typed just after a qualification must find it valid.
fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// The chance that this backtest would be at each tier.
fn looks(plan: &Plan, data: &Scanned, history: &History) -> Vec<Look> {
    let verifier = Some(plan.claim.verifier.whole.id.as_str());
    let look = |ct| {
        // The same rows regrouped or reweighted are another chance to pass.
        let shape = data.counts.at(verifier, ct).map(|group| {
            let weighted = group.slices.iter().filter(|_| plan.backtest.weights.is_some());
            let samples = std::iter::once(&group.sample).chain(weighted.map(|slice| &slice.sample));
            let clusters = |sample: &laas_counts::Sample| {
                sample.clusters.iter().map(|(_, copies)| copies).sum::<u64>()
            };
            samples
                .map(|s| (s.tally.rows(), s.tally.count(Cell::could_escape), clusters(s)))
                .collect::<Vec<_>>()
        });
        let identity = Digest::of_json(&(
            data.rows,
            shape,
            &plan.backtest.weights,
            plan.backtest.max_cluster_size,
        ));
        let level = history.level(ct, identity, plan.candidates.max(data.counts.verifiers_in_set));
        Look {
            section: Section::Backtest,
            ct,
            data: identity,
            attempt: level.attempt,
            candidates: level.candidates,
        }
    };
    Tier::CT2.and_above().map(look).collect()
}

/// The part of a dossier that the gate and later attempts need.
fn attempt(
    evidence: &Qualification,
    mut looks: Vec<Look>,
    sections: BTreeMap<Section, SectionRecord>,
    plan: Option<String>,
) -> Attempt {
    let (dossier, claim) = (&evidence.dossier, &evidence.dossier.claim);
    let kind = claim.verifier.whole.kind;
    // A look is spent only where the data could have passed.
    looks.retain(|look| {
        let own = evidence.backtests.iter().find(|result| result.ct == look.ct);
        let judged = own.is_some_and(|r| {
            r.verdict != Verdict::Indeterminate || r.disposition == Disposition::UnresolvedRows
        });
        judged && look.ct <= claim.target_ct && kind != VerifierKind::Deterministic
    });
    let grant = dossier.ct_ceiling.zip(dossier.independence_basis).and_then(
        |(ct_ceiling, independence_basis)| {
            let relied_on = |section| {
                needed_from(section, kind, &dossier.criteria).is_some_and(|tier| tier <= ct_ceiling)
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
        scope: Default::default(),
        decides: None,
        target_ct: claim.target_ct,
        criteria: dossier.criteria.clone(),
        dossier: dossier.evidence_id,
        evidence: evidence.documents().iter().skip(1).map(|document| document.id()).collect(),
        grant,
        barred_from_ct: dossier.barred_from_ct,
        looks,
        sections,
        plan,
    }
}

/// The log is for ever and travels, so it holds no absolute path.
pub(crate) fn relative_path(workspace: &Workspace, plan: &Path) -> Option<String> {
    let relative =
        pathdiff::diff_paths(plan.canonicalize().ok()?, workspace.root.canonicalize().ok()?)?;
    let parts = relative.iter().map(|part| part.to_str()).collect::<Option<Vec<_>>>()?;
    relative.is_relative().then(|| parts.join("/"))
}
