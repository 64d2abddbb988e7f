//! Backtest, independence and negative suite, judged together into one tier ceiling.
//!
//! Each rule yields [`Finding`]s that apply from some tier upwards. The ceiling is the highest
//! tier that no finding stands against.

mod finding;
mod rules;
mod statements;
mod tiers;

use std::collections::BTreeMap;

pub use finding::{Code, Effect, Finding};
use laas_counts::Counts;
use laas_evidence::{Actor, Basis, Document, EvidenceId, EvidenceKind, Name, Section, Verifier};
use laas_policy::{Bundle, Criteria, Tier, VerifierKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use statements::Statements;
pub use tiers::{Level, TierResult};

use crate::backtest::{self, Backtest};
use crate::independence::{self, Independence};
use crate::negative::{self, NegativeSuite};
use crate::{Cited, EngineError, Verdict};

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
    /// Which try this is at each tier, and among how many candidates.
    pub levels: BTreeMap<Tier, Level>,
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
    pub tiers: Vec<TierResult>,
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

/// The lowest tier for which this kind of verifier needs a section, if any tier does.
pub fn needed_from(section: Section, kind: VerifierKind, criteria: &Criteria) -> Option<Tier> {
    let independent = criteria.independence_floor.clamp(Tier::CT2, Tier::CT3);
    match (section, kind) {
        (Section::NegativeSuite, VerifierKind::Deterministic) => Some(Tier::CT2),
        (_, VerifierKind::Deterministic) | (Section::Independence, VerifierKind::Human) => None,
        (Section::Backtest, _) => Some(Tier::CT2),
        (Section::Independence | Section::NegativeSuite, _) => Some(independent),
    }
}

/// Judges an application.
pub fn qualify(application: &Application, bundle: &Bundle) -> Result<Qualification, EngineError> {
    let (claim, criteria) = (&application.claim, bundle.criteria());
    let backtests = tiers::backtests(application, bundle)?;
    let independence = application.independence.as_ref().map(|offered| {
        let verifier = offered.counts.verifiers.first().and_then(Option::as_deref);
        independence::one(&offered.counts, verifier, bundle, offered.settings)
    });
    let negative_suite =
        application.negative_suite.as_ref().map(|o| negative::judge(&o.counts, &o.settings));
    let (independence, negative_suite) = (independence.transpose()?, negative_suite.transpose()?);

    let mut findings = rules::on_the_parties(application, &criteria);
    let (mut tiers, on_tiers) = tiers::judge(application, &backtests, &criteria);
    let on_independence = independence.as_deref().map(rules::on_independence).unwrap_or_default();
    let on_suite = negative_suite.iter().flat_map(|suite| suite.findings.clone()).collect();
    let kind = claim.verifier.whole.kind;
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
        |ceiling| needed_from(Section::Independence, kind, &criteria) <= Some(ceiling);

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
        independence_basis: ct_ceiling.map(|ceiling| match kind {
            VerifierKind::Deterministic => Basis::Deterministic,
            VerifierKind::Human => Basis::Human,
            VerifierKind::Model if low_correlation(ceiling) => Basis::DistinctLineageLowCorrelation,
            VerifierKind::Model => Basis::DistinctLineage,
        }),
        barred_from_ct: shown.map(|finding| finding.from_ct).min(),
        claim: claim.clone(),
        tiers,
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
