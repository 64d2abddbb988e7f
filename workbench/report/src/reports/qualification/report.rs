//! The order of a qualification's sections.

use laas_engine::qualify::{Claim, Statements};
use laas_results::DryRun;

use super::glossary::{self, glossary};
use super::*;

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
            ..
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

        let nobody = attempt
            .review
            .signed()
            .next()
            .is_none()
            .then(|| Block::paragraph("No reviewer's signature stands on this dossier."));
        report.section(
            "Review and sign-off",
            blocks![nobody, review::record(&attempt.review, attempt.at)],
        );
        report.section("Identity", validation::identity(attempt));
        let intent = [
            ("Purpose", purpose),
            ("Permitted use", permitted_use),
            ("Design rationale", design_rationale),
        ];
        report.section("Purpose and use", statements(intent));
        report.section("Data", validation::data(attempt));
        report.section(
            "Outcomes",
            each(&backtests, tier, |result| validation::outcomes(attempt, result)),
        );
        report.section("Sensitivity", deciding(attempt).map(backtest::sensitivity::sensitivity));
        report.section("Independence", validation::independence(attempt));
        report.section("Earlier attempts", validation::history(attempt));
        let accepted =
            [("Exceptions", exceptions), ("Compensating controls", compensating_controls)];
        report.section(
            "Findings of the rules",
            blocks![validation::findings(attempt), statements(accepted)],
        );

        report.section("Dossier: role and configuration", dossier::configuration(dossier));
        report.section("Dossier: coverage", dossier::coverage(attempt));
        let limits = [
            dossier::repeatability(attempt),
            statements([("Known limitations", known_limitations)]),
        ];
        report.section("Dossier: repeatability and limits", limits);
        report.section("What voids this result", dossier::voided_by(attempt));
        report.section(
            "How to check this",
            blocks![dossier::how_to_check(attempt), Block::aside(FRAMING)],
        );
        use glossary::{CLUSTERS, ESCAPES, PARTIES, PHI, QUALIFICATION};
        report.section("Glossary", glossary(&[PARTIES, ESCAPES, CLUSTERS, PHI, QUALIFICATION]));
        report
    }

    /// What checking a plan found.
    pub fn dry_run(run: &DryRun) -> Self {
        let Claim { verifier, scope, target_ct, actor, claim_class, .. } = &run.claim;
        let (pin, scope, role) = (verifier.pin(), within(scope), role(&actor.id, claim_class));
        let rows = run.rows.iter().map(|(section, rows)| (section, counted(*rows, "row")));
        let missing = run.missing.iter().map(|section| (section, "missing, and needed".to_owned()));
        let content = blocks![
            Block::line(format!("The plan puts {pin}{scope} forward for {target_ct} {role}.")),
            Facts::from_iter(rows.chain(missing)),
            Block::line("No bound was computed and nothing was recorded."),
        ];
        let verdict = if run.missing.is_empty() { Verdict::Pass } else { Verdict::Indeterminate };
        Self::short("Dry run", verdict, content)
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
