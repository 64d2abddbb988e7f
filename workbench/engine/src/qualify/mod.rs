//! Backtest, independence and negative suite, judged together into one tier ceiling.
//!
//! Each rule yields [`Finding`]s that apply from some tier upwards. The ceiling is the highest
//! tier that no finding stands against.

mod acceptance;
mod application;
mod change;
mod choice;
mod dossier;
mod finding;
mod level;
mod rules;
mod statements;
mod tiers;
mod treatment;

pub use acceptance::Performance;
pub use application::{Acceptance, Application, Claim, Offered, Provenance};
pub use change::{Change, LastPass, RateChange};
pub use choice::tied_for_best;
pub use dossier::{DecidingRate, Dossier, Qualification, SCHEMA};
pub use finding::{Code, Effect, Finding};
use laas_evidence::{Basis, EvidenceKind, Section};
use laas_policy::{Bundle, Tier};
pub use level::Level;
pub use statements::Statements;
pub use tiers::TierResult;
pub use treatment::Treatment;

use crate::{Cited, EngineError, Verdict, independence, negative};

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
    let performance = acceptance::measure(application, &backtests)?;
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
