//! Qualification attempts.

use laas_engine::qualify::{Claim, Effect, TierResult};
use laas_engine::text::{count, counted, percent_exact, percent_up, phi_up};
use laas_workflow::analysis::Compared;
use laas_workflow::qualify::{DryRun, Recorded};

use crate::page::{NONE, Page, correlation, or_none};

fn role(claim: &Claim) -> String {
    format!("`{}` on `{}`", claim.actor.id, claim.claim_class)
}

/// What an attempt earned, and why not more.
pub fn qualification(recorded: &Recorded) -> String {
    let (mut page, dossier, evidence) = (Page::default(), &recorded.dossier, &recorded.evidence);
    let (pin, target) = (dossier.claim.verifier.pin(), dossier.claim.target_ct);
    let earned = match dossier.ct_ceiling {
        Some(ceiling) if ceiling == target => format!("may gate up to {ceiling}"),
        Some(ceiling) => format!("earned {ceiling} but not {target}"),
        None => "earned no tier".to_owned(),
    };
    page.heading(dossier.verdict, format!("{pin} {earned} for {}", role(&dossier.claim)));

    let row = |tier: &TierResult| {
        let result = evidence.backtests.iter().find(|result| result.ct == tier.ct);
        [
            tier.ct.to_string(),
            or_none(result.map(|r| format!("{}/{}", count(r.escapes), count(r.n)))),
            or_none(result.and_then(|r| r.residual_error_bound).map(percent_up)),
            or_none(result.map(|r| percent_exact(r.residual_tolerance.get()))),
            or_none(result.map(|r| r.verdict)),
            match tier.earned {
                true => "yes",
                false if tier.ct > target => "not sought",
                false => "no",
            }
            .to_owned(),
        ]
    };
    page.table(
        ["tier", ">escapes", ">bound", ">tolerance", "backtest", "earned"],
        dossier.tiers.iter().map(row),
    );
    if let Some(result) = &evidence.independence {
        let bound = result.phi_upper.map_or(NONE.to_owned(), phi_up);
        let (phi, limit) = (correlation(result.phi), result.max_error_correlation.get());
        page.field(
            "Independence",
            format!("{}: phi {phi}, at most {bound}, against a limit of {limit}", result.verdict),
        );
    }
    if let Some(suite) = &evidence.negative_suite {
        let (bad, controls) =
            (counted(suite.known_bad, "known-bad case"), counted(suite.controls, "control"));
        let (missed, rejected) =
            (count(suite.outcomes.wrong.pass), count(suite.controls_rejected.events));
        page.field(
            "Negative suite",
            format!(
                "{}: {missed} missed in {bad}, {rejected} rejected in {controls}",
                suite.verdict
            ),
        );
    }
    if let Some((basis, expiry)) = dossier.independence_basis.zip(recorded.expires_at) {
        page.field("Independence basis", basis);
        page.field("Expires", expiry);
    }

    let declared: Vec<_> = dossier
        .provenance
        .iter()
        .filter(|(_, p)| !p.observed)
        .map(|(section, _)| section.to_string())
        .collect();
    if !declared.is_empty() {
        page.field(
            "Declared, not observed",
            format!("whose results these are: {}", declared.join(", ")),
        );
    }
    for (section, summary) in &recorded.runs {
        crate::run::describe(&mut page, &format!("Ran {section}"), summary);
    }
    for Compared { comparison: change, .. } in
        recorded.comparison.iter().flat_map(|outcome| &outcome.results)
    {
        let [escaped, caught, blocked] =
            [change.newly_escaped, change.newly_caught, change.false_blocks.newly_blocked]
                .map(count);
        let pairs = counted(change.escapes.pairs, "shared case");
        page.field("Since the last pass", format!("{escaped} newly escaped, {caught} newly caught and {blocked} newly blocked in {pairs}"));
    }

    page.gap();
    for finding in &dossier.findings {
        let effect = match finding.effect {
            Effect::Warning => "Note".to_owned(),
            Effect::Indeterminate => format!("Open from {}", finding.from_ct),
            Effect::Fail => format!("Fails from {}", finding.from_ct),
            Effect::ShownFailure => format!("Barred from {}", finding.from_ct),
        };
        let section = finding.section.map(|section| format!(" ({section})")).unwrap_or_default();
        page.item(format!("{effect}{section}: {}", finding.message));
    }
    page.gap();
    page.paragraph(format!("Recorded as event {}, with the dossier", recorded.sequence));
    page.verbatim(recorded.dossier_id);
    page.finish()
}

/// What a dry run found.
pub fn dry_run(run: &DryRun) -> String {
    let mut page = Page::default();
    page.line(format!(
        "The plan puts {} forward for {} for {}.",
        run.claim.verifier.pin(),
        run.claim.target_ct,
        role(&run.claim)
    ));
    run.rows
        .iter()
        .for_each(|(section, rows)| page.field(&section.to_string(), counted(*rows, "row")));
    run.missing.iter().for_each(|section| page.field(&section.to_string(), "missing, and needed"));
    page.line("No bound was computed and nothing was recorded.");
    page.finish()
}
