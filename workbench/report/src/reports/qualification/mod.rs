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
        report.evidence = Some(attempt.evidence.dossier.evidence_id);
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
    let all = attempt.evidence.backtests.iter().map(|result| &result.content);
    let mut listed = attempt.listed.get(&Section::Backtest).into_iter().flatten();
    let same_rows = |one: &&Backtest| all.clone().all(|other| other.outcomes == one.outcomes);
    match deciding(attempt).filter(same_rows) {
        Some(one) if listed.all(|case| case.tier.is_none()) => vec![one],
        _ => all.filter(|result| result.n > 0).collect(),
    }
}

/// A person's own words, from the plan. A blank line or a list's dash starts a paragraph.
fn statements<const N: usize>(said: [(&'static str, Option<String>); N]) -> Block {
    let paragraphs = |text: String| {
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        let paragraphs = lines.chunk_by(|_, next| !next.is_empty() && !next.starts_with("- "));
        let joined = paragraphs
            .map(|lines| lines.join(" ").split_whitespace().collect::<Vec<_>>().join(" "));
        joined.filter(|paragraph| !paragraph.is_empty()).collect()
    };
    Block::Statements(
        said.map(|(label, text)| (label, paragraphs(text.unwrap_or_default()))).into(),
    )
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
