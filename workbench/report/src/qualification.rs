//! Qualification attempts.

use laas_engine::backtest::ByVerdict;
use laas_engine::negative::NegativeSuite;
use laas_engine::qualify::{
    Change, Claim, Dossier, Effect, Qualification, RateChange, TierResult, Treatment,
};
use laas_engine::text::{count, counted, percent, percent_exact, percent_up, phi_up};

use laas_workflow::qualify::{DryRun, Recorded};

use crate::page::{NONE, Page, correlation, or_none, within};

fn role(claim: &Claim) -> String {
    format!("`{}` on `{}`", claim.actor.id, claim.claim_class)
}

/// What an exact check is exact about, and whether it has met any real error.
pub(crate) fn property(
    evidence: &Qualification,
    quote: impl Fn(String) -> String,
) -> Option<String> {
    let dossier: &Dossier = &evidence.dossier;
    let property = match (dossier.treatment(), &dossier.claim.decides) {
        (Treatment::ExactCheck, Some(property)) => format!(
            "It is judged as an exact check of one property, {}, and says nothing of any other.",
            quote(property.clone())
        ),
        (Treatment::ExactCheck, None) => {
            "It was taken to be exact, but its plan did not say of what property.".to_owned()
        }
        _ => return None,
    };
    let real =
        evidence.backtests.iter().map(|result| result.distinct_wrong_cases).max().unwrap_or(0);
    Some(match real {
        0 => format!("{property} No real error was tried."),
        _ => format!("{property} Real errors were tried in its backtest."),
    })
}

/// A suite's misses and rejections, each against the rows that it is a share of.
pub(crate) fn suite_counts(suite: &NegativeSuite) -> [String; 2] {
    let of = |events, verdicts: ByVerdict, cases, noun: &str| match verdicts.total() {
        rows if rows == cases => format!("{} of {}", count(events), counted(cases, noun)),
        rows => format!("{} of {} ({})", count(events), counted(rows, "row"), counted(cases, noun)),
    };
    [
        of(suite.outcomes.wrong.pass, suite.outcomes.wrong, suite.known_bad, "known-bad case"),
        of(suite.controls_rejected.events, suite.outcomes.correct, suite.controls, "control"),
    ]
}

/// Both rates against the last pass, in a sentence.
pub(crate) fn change(change: &Change) -> String {
    let went = |name, RateChange { before, after, worse, .. }: RateChange, verb| {
        let newly = (change.shared_cases > 0).then(|| format!(" ({} newly {verb})", count(worse)));
        format!(
            "{name} went from {} to {}{}",
            percent(before),
            percent(after),
            newly.unwrap_or_default()
        )
    };
    let shared = (change.shared_cases > 0)
        .then(|| format!(", on {}", counted(change.shared_cases, "shared case")));
    format!(
        "{} and {}{}",
        went("escapes", change.escapes, "escaped"),
        went("false blocks", change.false_blocks, "blocked"),
        shared.unwrap_or_default()
    )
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
    page.heading(
        dossier.verdict,
        format!("{pin}{} {earned} for {}", within(&dossier.claim.scope), role(&dossier.claim)),
    );
    property(evidence, |text| format!("\"{text}\""))
        .iter()
        .for_each(|property| page.paragraph(property));

    let row = |tier: &TierResult| {
        let result = evidence.backtests.iter().find(|result| result.ct == tier.ct);
        [
            tier.ct.to_string(),
            or_none(result.map(|r| match r.weighted_escape_rate {
                Some(rate) => format!("{} weighted", percent(rate)),
                None => format!("{}/{}", count(r.escapes), count(r.denominator())),
            })),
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
    if let Some(decided) = &dossier.decided_on {
        page.field("Decided on", format!("The {}. {}", decided.rate.name(), decided.reason));
    }
    for measured in &dossier.performance {
        let at = measured.ct.map(|tier| format!(" at {tier}")).unwrap_or_default();
        page.rate(&format!("False blocks{at}"), &measured.false_block_rate, "correct actions");
        if measured.escalation_rate.events + measured.escalation_rate.unresolved > 0 {
            page.rate(&format!("Escalations{at}"), &measured.escalation_rate, "actions");
        }
        if let Some(since) = &measured.change {
            page.field(
                "Since the last pass",
                format!("Against {}{at}, {}", since.verifier, change(since)),
            );
        }
    }
    for (section, provenance) in &dossier.provenance {
        let held: Vec<_> =
            provenance.holdout.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        if !held.is_empty() {
            page.field("Rows held out", format!("{section}: {}", held.join(", ")));
        }
    }
    if let Some(result) = &evidence.independence {
        let bound = result.phi_upper.map_or(NONE.to_owned(), phi_up);
        let (phi, limit) = (correlation(result.phi), result.max_error_correlation.get());
        page.field(
            "Independence",
            format!("{}: phi {phi}, at most {bound}, against a limit of {limit}", result.verdict),
        );
    }
    if let Some(suite) = &evidence.negative_suite {
        let [missed, rejected] = suite_counts(suite);
        page.field(
            "Negative suite",
            format!("{}: missed {missed}, and rejected {rejected}", suite.verdict),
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
        "The plan puts {}{} forward for {} for {}.",
        run.claim.verifier.pin(),
        within(&run.claim.scope),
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
