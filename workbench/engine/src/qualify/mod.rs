//! Backtest, independence and negative suite, judged together into one tier ceiling.
//!
//! Each rule yields [`Finding`]s that apply from some tier upwards. The ceiling is the highest
//! tier that no finding stands against.

mod acceptance;
mod change;
mod choice;
mod finding;
mod rules;
mod statements;
mod tiers;
mod treatment;

use std::collections::BTreeMap;

pub use acceptance::{Acceptance, Performance};
pub use change::{Change, LastPass, RateChange};
pub use choice::tied_for_best;
pub use finding::{Code, Effect, Finding};
use laas_counts::{Counts, Scope};
use laas_evidence::{Actor, Basis, Document, EvidenceId, EvidenceKind, Name, Section, Verifier};
use laas_policy::{Bundle, Criteria, Tier};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use statements::Statements;
pub use tiers::{Level, TierResult};
pub use treatment::Treatment;

use crate::backtest::{self, Backtest};
use crate::independence::{self, Independence};
use crate::measure::is_default;
use crate::negative::{self, NegativeSuite};
use crate::{Cited, EngineError, EscapeRate, Verdict};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.qualification_dossier/v1";

/// What a plan asks to have granted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// The verifier.
    pub verifier: Verifier,
    /// The actor whose actions it is to gate.
    pub actor: Actor,
    /// The kind of claim that it checks.
    pub claim_class: Name,
    /// The actions that it speaks for.
    #[serde(default, skip_serializing_if = "Scope::is_unlimited")]
    pub scope: Scope,
    /// The property that a deterministic check decides exactly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decides: Option<String>,
    /// The plan's own limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub acceptance: Acceptance,
    /// The tier sought. Higher ones are only reported.
    pub target_ct: Tier,
    /// How long verdicts stay good.
    pub valid_for_days: u32,
    /// What a person says of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Statements>,
}

/// What the plan says of a section's data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// Who or what labelled it.
    pub labelled_by: Option<String>,
    /// When the verdicts were obtained, where that is known.
    pub rerun_at: Option<String>,
    /// Whether a run's stamp says whose verdicts they are. If not, only the plan does.
    pub observed: bool,
    /// The values that picked its rows without limiting the scope.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub holdout: BTreeMap<String, String>,
    /// The model that the verifier's endpoint named in its replies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// Which escape rate the backtest was decided on, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DecidingRate {
    /// The rate.
    pub rate: EscapeRate,
    /// What the plan said, or did not say, that chose it.
    pub reason: String,
}

impl DecidingRate {
    fn of(Offered { settings, provenance, .. }: &Offered<backtest::Settings>) -> Self {
        let reason = match settings.decided_on {
            EscapeRate::EscapesPerCommit
                if provenance.holdout.values().any(|value| value == Scope::ANY) =>
            {
                "Only the rows that have a label count, and blocked actions are often labelled \
                 more than passed ones. That would flatter the standard's rate."
            }
            EscapeRate::EscapesPerCommit => {
                "The plan does not say how the rows were drawn, and extra blocked rows would \
                 flatter the standard's rate. If they are all of the traffic or a random sample \
                 of it, declare `sampling = \"random\"`."
            }
            _ if settings.weights.is_some() => "The plan gives each stratum's share of production.",
            _ => {
                "The plan declares that the rows were drawn without regard to verdicts or outcomes."
            }
        };
        Self { rate: settings.decided_on, reason: reason.to_owned() }
    }
}

/// One section's data.
pub struct Offered<Settings> {
    /// The plan's verifier and actor only.
    pub counts: Counts,
    /// How to judge it.
    pub settings: Settings,
    /// What the plan says of it.
    pub provenance: Provenance,
    /// What the registry holds against it.
    pub objections: Vec<Finding>,
    /// Whether the verdicts were given by another version of either party, and so cannot show
    /// that this one fails.
    pub foreign: bool,
}

impl Offered<()> {
    /// Adds the settings.
    pub fn with<Settings>(self, settings: Settings) -> Offered<Settings> {
        let Self { counts, provenance, objections, foreign, settings: () } = self;
        Offered { counts, settings, provenance, objections, foreign }
    }
}

/// Everything that a qualification is judged on.
pub struct Application {
    /// What is asked.
    pub claim: Claim,
    /// The backtest. Its level is replaced tier by tier.
    pub backtest: Option<Offered<backtest::Settings>>,
    /// The independence run.
    pub independence: Option<Offered<independence::Settings>>,
    /// The negative suite.
    pub negative_suite: Option<Offered<negative::Settings>>,
    /// The fewest distinct wrong cases in a backtest.
    pub min_wrong_cases: u64,
    /// Which try the backtest is at each tier, and among how many candidates.
    pub levels: BTreeMap<Tier, Level>,
    /// The same for the other sections, where it is not the first try of the only candidate.
    pub section_levels: BTreeMap<Section, Level>,
    /// What the backtest is compared with.
    pub last_pass: Option<LastPass>,
    /// What the registry holds against the verifier, whatever its data.
    pub objections: Vec<Finding>,
    /// Earlier shown failures that still stand: the tier barred, and the dossier that shows it.
    pub bars: Vec<(Tier, EvidenceId)>,
}

/// The record of one attempt to qualify.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Dossier {
    pub schema: String,
    pub verdict: Verdict,
    pub ct_ceiling: Option<Tier>,
    pub independence_basis: Option<Basis>,
    pub barred_from_ct: Option<Tier>,
    #[serde(flatten)]
    pub claim: Claim,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_on: Option<DecidingRate>,
    pub tiers: Vec<TierResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub performance: Vec<Performance>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub section_levels: BTreeMap<Section, Level>,
    pub independence_id: Option<EvidenceId>,
    pub negative_suite_id: Option<EvidenceId>,
    pub provenance: BTreeMap<Section, Provenance>,
    pub findings: Vec<Finding>,
    pub bundle_id: String,
    pub criteria: Criteria,
}

/// A dossier and the evidence that it cites.
pub struct Qualification {
    /// The dossier.
    pub dossier: Cited<Dossier>,
    /// One for each tier that has a tolerance.
    pub backtests: Vec<Cited<Backtest>>,
    /// The independence check, if one was offered.
    pub independence: Option<Cited<Independence>>,
    /// The negative suite, if one was offered.
    pub negative_suite: Option<Cited<NegativeSuite>>,
}

impl Qualification {
    /// Everything to be stored, the dossier first.
    pub fn documents(&self) -> Vec<Document> {
        let mut documents = vec![self.dossier.document()];
        documents.extend(self.backtests.iter().map(Cited::document));
        documents.extend(self.independence.iter().map(Cited::document));
        documents.extend(self.negative_suite.iter().map(Cited::document));
        documents
    }
}

/// Judges an application.
pub fn qualify(application: &Application, bundle: &Bundle) -> Result<Qualification, EngineError> {
    let (claim, criteria) = (&application.claim, bundle.criteria());
    let backtests = tiers::backtests(application, bundle)?;
    let level = |section| application.section_levels.get(&section).copied();
    let independence = application.independence.as_ref().map(|offered| {
        let verifier = offered.counts.verifiers.first().and_then(Option::as_deref);
        let alpha = level(Section::Independence).map(Level::alpha);
        independence::one(
            &offered.counts,
            verifier,
            bundle,
            independence::Settings { alpha, ..offered.settings },
        )
    });
    let negative_suite = application.negative_suite.as_ref().map(|offered| {
        let alpha = level(Section::NegativeSuite).unwrap_or(Level::FIRST).alpha();
        negative::judge(&offered.counts, &offered.settings.at_level(alpha))
    });
    let (independence, negative_suite) = (independence.transpose()?, negative_suite.transpose()?);

    let mut findings = rules::on_the_parties(application, &criteria);
    let (mut tiers, on_tiers) = tiers::judge(application, &backtests, &criteria);
    let performance = acceptance::measure(application, &backtests, &tiers)?;
    let accepted = performance.iter().flat_map(|measured| measured.findings(claim.acceptance));
    findings.extend(accepted.map(|finding| finding.about(Section::Backtest)));
    let mut on_independence =
        independence.as_deref().map(rules::on_independence).unwrap_or_default();
    on_independence.extend(level(Section::Independence).map(Level::finding));
    let mut on_suite: Vec<_> =
        negative_suite.iter().flat_map(|suite| suite.findings.clone()).collect();
    on_suite.extend(level(Section::NegativeSuite).map(Level::finding));
    let treatment = claim.treatment();
    let rules = rules::Sections { claim, criteria: &criteria };
    findings.extend(rules.apply(Section::Backtest, application.backtest.as_ref(), on_tiers));
    findings.extend(rules.apply(
        Section::Independence,
        application.independence.as_ref(),
        on_independence,
    ));
    findings.extend(rules.apply(
        Section::NegativeSuite,
        application.negative_suite.as_ref(),
        on_suite,
    ));
    // Tiers above the target are only reported, but a shown failure there is still on the record.
    findings.retain(|f| f.from_ct <= claim.target_ct || f.effect == Effect::ShownFailure);
    findings.sort_by_key(|finding| (finding.effect == Effect::Warning, finding.from_ct));

    let against = |tier: Tier| {
        findings.iter().filter(move |f| f.from_ct <= tier).filter_map(|f| f.effect.verdict())
    };
    let earned = |tier: Tier| tier <= claim.target_ct && against(tier).next().is_none();
    tiers.iter_mut().for_each(|tier| tier.earned = earned(tier.ct));
    let ct_ceiling = Tier::CT2.and_above().rfind(|&tier| earned(tier));
    let shown = findings.iter().filter(|finding| finding.effect == Effect::ShownFailure);
    let low_correlation =
        |ceiling| treatment.needs_from(Section::Independence, &criteria) <= Some(ceiling);

    let provenance = [
        (Section::Backtest, application.backtest.as_ref().map(|o| &o.provenance)),
        (Section::Independence, application.independence.as_ref().map(|o| &o.provenance)),
        (Section::NegativeSuite, application.negative_suite.as_ref().map(|o| &o.provenance)),
    ];
    let dossier = Dossier {
        schema: SCHEMA.to_owned(),
        verdict: if ct_ceiling == Some(claim.target_ct) {
            Verdict::Pass
        } else {
            Verdict::worst(against(claim.target_ct))
        },
        ct_ceiling,
        independence_basis: ct_ceiling.map(|ceiling| match treatment {
            Treatment::ExactCheck | Treatment::SampledCheck => Basis::Deterministic,
            Treatment::Human => Basis::Human,
            Treatment::Model if low_correlation(ceiling) => Basis::DistinctLineageLowCorrelation,
            Treatment::Model => Basis::DistinctLineage,
        }),
        barred_from_ct: shown.map(|finding| finding.from_ct).min(),
        claim: claim.clone(),
        decided_on: (application.backtest.as_ref())
            .filter(|_| treatment != Treatment::ExactCheck)
            .map(DecidingRate::of),
        tiers,
        performance,
        section_levels: application.section_levels.clone(),
        independence_id: independence.as_ref().map(|result| result.evidence_id),
        negative_suite_id: negative_suite.as_ref().map(|result| result.evidence_id),
        provenance: provenance
            .into_iter()
            .filter_map(|(s, given)| Some((s, given?.clone())))
            .collect(),
        findings,
        bundle_id: bundle.id().to_owned(),
        criteria,
    };
    Ok(Qualification {
        dossier: Cited::new(EvidenceKind::Dossier, dossier),
        backtests,
        independence,
        negative_suite,
    })
}
