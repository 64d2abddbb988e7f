//! The validation report and the dossier of one attempt to qualify.

mod dossier;
mod summary;
mod validation;

use laas_engine::backtest::Backtest;
use laas_engine::qualify::{Dossier, Statements};
use laas_evidence::Section;
use laas_workflow::reporting::Attempt;

use super::glossary::{self, glossary};
use super::*;
use crate::Report;
use crate::document::{Cell, Table, Tone, row};

const FRAMING: &str = "The validation sections are organized along SR 11-7 and SR 26-2, and the \
    dossier is analogous to tool qualification under DO-330. That is no claim of compliance with \
    any of them.";

impl Report {
    /// One attempt to qualify. A pass that has since expired or been revoked is a fail.
    pub fn qualification(attempt: &Attempt) -> Self {
        let (mut report, dossier) = (summary::summary(attempt), &*attempt.evidence.dossier);
        let said = dossier.claim.report.clone().unwrap_or_default();
        let Statements {
            purpose,
            permitted_use,
            design_rationale,
            known_limitations,
            exceptions,
            compensating_controls,
        } = said;
        let backtests = distinct_backtests(attempt);
        let tier = |result: &Backtest| result.ct.to_string();
        let listed = attempt.listed.get(&Section::Backtest).map_or(&[][..], Vec::as_slice);
        let of_backtests =
            backtests.iter().flat_map(|result| backtest::outcomes::cases(result, listed));
        report.cases = of_backtests.chain(dossier::cases(attempt)).collect();
        report
            .cases
            .extend(attempt.comparison.iter().flat_map(|c| &c.results).flat_map(comparison::cases));

        report.section("Identity", validation::identity(attempt));
        let intent = [
            ("Purpose", purpose),
            ("Permitted use", permitted_use),
            ("Design rationale", design_rationale),
        ];
        report.section("Purpose and use", [statements(intent)]);
        report.section("Data", validation::data(attempt));
        report.section(
            "Outcomes",
            each(&backtests, tier, |result| validation::outcomes(attempt, result)),
        );
        report.section(
            "Sensitivity",
            deciding(attempt).into_iter().flat_map(backtest::sensitivity::sensitivity),
        );
        report.section("Independence", validation::independence(attempt));
        report.section("Earlier attempts", validation::history(attempt));
        let accepted =
            [("Exceptions", exceptions), ("Compensating controls", compensating_controls)];
        report.section("Findings", [validation::findings(dossier), statements(accepted)]);

        report.section("Dossier: role and configuration", dossier::configuration(dossier));
        report.section("Dossier: coverage", dossier::coverage(attempt));
        let limits = [
            dossier::repeatability(attempt),
            statements([("Known limitations", known_limitations)]),
        ];
        report.section("Dossier: repeatability and limits", limits);
        report.section("What voids this result", dossier::voided_by(attempt));
        report.section("How to check this", dossier::how_to_check(attempt));
        let roles = Block::SignOff(&["Validator", "Owner of the actor", "Approver"]);
        report.section("Sign-off", [Block::paragraph(FRAMING), roles]);
        use glossary::{CLUSTERS, ESCAPES, PARTIES, PHI, QUALIFICATION};
        report.section("Glossary", glossary(&[PARTIES, ESCAPES, CLUSTERS, PHI, QUALIFICATION]));
        report
    }
}

/// The backtest that the answer turns on: the lowest tier sought that failed, or else the highest.
fn deciding(attempt: &Attempt) -> Option<&Backtest> {
    let target = attempt.evidence.dossier.claim.target_ct;
    let all = attempt.evidence.backtests.iter().map(|result| &result.content);
    let mut sought = all.filter(|r| r.ct <= target && r.n > 0 && !r.residual_tolerance.is_zero());
    sought.clone().find(|result| result.verdict == Verdict::Fail).or(sought.next_back())
}

/// Where the same rows stand for every tier, they are described once.
fn distinct_backtests(attempt: &Attempt) -> Vec<&Backtest> {
    let listed = attempt.listed.get(&Section::Backtest).into_iter().flatten();
    let has_tiers = listed.into_iter().any(|case| case.tier.is_some());
    let mut distinct = Vec::from_iter(deciding(attempt));
    for result in attempt.evidence.backtests.iter().filter(|result| result.n > 0) {
        let same = |other: &&Backtest| {
            other.ct == result.ct || (!has_tiers && other.outcomes == result.outcomes)
        };
        if !distinct.iter().any(same) {
            distinct.push(result);
        }
    }
    distinct.sort_by_key(|result| result.ct);
    distinct
}

/// A person's own words, from the plan.
fn statements<const N: usize>(said: [(&str, Option<String>); N]) -> Block {
    Block::facts(said.map(|(label, text)| {
        let words: Vec<_> = text.iter().flat_map(|text| text.split_whitespace()).collect();
        match words.is_empty() {
            true => (label, Cell::badge(Tone::Neutral, "not provided")),
            false => (label, words.join(" ").into()),
        }
    }))
}

fn role(dossier: &Dossier) -> String {
    format!(
        "actions of {} in the class {}",
        code(&dossier.claim.actor.id),
        code(&dossier.claim.claim_class)
    )
}

fn section_name(section: Section) -> String {
    capitalized(spelt_out(section))
}
