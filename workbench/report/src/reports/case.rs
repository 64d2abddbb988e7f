//! An assurance case: its argument, drawn in its current state.

use laas_gate::live::rules::Rung;
use laas_gate::live::{Argument, ClaimView, DefeaterView, ExceptionView, Finding, Status};

use super::*;
use crate::Report;
use crate::document::{Cell, Check, Figure, Table, Tone, row};
use crate::live::{claim_state, standing, verdict};
use crate::plot::argument::{Node, tree};

impl Report {
    /// A case at some time, with the register of exceptions. Those of other cases are left out.
    pub fn case(argument: &Argument, register: &[ExceptionView], at: Timestamp) -> Self {
        let actor = code(&argument.actor);
        let decision = match (argument.status, argument.rung) {
            (Status::Blocked, _) => format!("{actor} may not act under this case"),
            (Status::Waived, _) => format!("{actor} may act only because of an exception"),
            (_, Rung::Autonomous) => format!("{actor} may act without being asked"),
            _ => format!("{actor} may act only with a person's approval"),
        };
        let subject = format!("{} as of {}", code(&argument.case), moment(at));
        let mut report = Self::new("Assurance case", subject, verdict(argument), decision);
        report.outcome = standing(argument).to_owned();
        report.reasons.push(format!(
            "It stands at the {} rung, and argues for {}.",
            argument.rung, argument.ceiling
        ));
        report.reasons.extend(
            argument.dry_run.then(|| {
                "This is a dry run on given facts, and no evidence was examined.".to_owned()
            }),
        );
        let claims =
            || argument.claims.iter().map(|claim| (claim, claim_state(claim, argument.dry_run)));
        report.checks = claims()
            .map(|(claim, state)| Check {
                name: code(&claim.id),
                verdict: verdict_of(state),
                reasons: claim.findings.iter().map(said).collect(),
            })
            .collect();

        let root = Node {
            title: argument.case.to_string(),
            state: argument.rung.to_string(),
            tone: report.verdict.into(),
            lines: vec![(format!("argues for {}", argument.ceiling), Tone::Neutral)],
        };
        let branches: Vec<_> =
            claims().take(MOST_ROWS).map(|(claim, state)| branch(claim, state)).collect();
        let rows = claims().take(MOST_ROWS).map(|(claim, state)| {
            row![
                Cell::detailed(code(&claim.id), claim.says.as_deref().unwrap_or_default()),
                Cell::badge(verdict_of(state), state),
                without(claim)
            ]
        });
        let figure = Figure {
            title: Some("The argument".to_owned()),
            caption: "Each claim hangs from the case. Under it are the evidence that it needs and the defeaters that would undo it.".to_owned(),
            picture: tree(&root, &branches),
            table: Table::new(["Claim", "State", "Without it"], rows).out_of(argument.claims.len()),
        };
        report.summary = argument
            .argues
            .iter()
            .map(|text| Block::paragraph(format!("What the case sets out to show: {text}")))
            .chain([figure.into()])
            .collect();

        let findings =
            argument.claims.iter().flat_map(|claim| &claim.findings).chain(&argument.findings);
        let latched = argument.claims.iter().filter(|claim| claim.latched).map(|claim| {
            let why = claim.rationale.as_deref().unwrap_or_default();
            format!(
                "{} demoted the case, and only {} can promote it again. {why}",
                code(&claim.id),
                code(&argument.owner)
            )
        });
        let against: Vec<_> = findings.map(said).chain(latched).take(MOST_ROWS).collect();
        report.section(
            "What stands against it",
            (!against.is_empty()).then_some(Block::Items(against)),
        );
        report.section("Defeaters", defeaters(argument));
        report.section("Evidence", evidence(argument));
        report.section("Exceptions", exceptions(argument, register));
        let identity =
            [("Owner", code(&argument.owner).into()), ("Expires", moment(argument.expires).into())];
        let limit = "A gate cannot see a wrong requirement, a defeater that nobody listed, or signers who collude.";
        report.section(
            "Review",
            [
                Block::facts(identity),
                Block::paragraph(limit),
                Block::SignOff(&["Owner", "Reviewed by"]),
            ],
        );
        report
    }
}

fn verdict_of(state: &str) -> Verdict {
    match state {
        "undermined" | "latched" => Verdict::Fail,
        "waived" => Verdict::Indeterminate,
        _ => Verdict::Pass,
    }
}

fn said(finding: &Finding) -> String {
    let cover = if finding.covered_by.is_some() { ", which an exception covers" } else { "" };
    format!("{}: {}{cover} ({}).", code(&finding.target), finding.message, code(&finding.code))
}

fn without(claim: &ClaimView) -> String {
    claim.fallback.map_or("nothing may be done".to_owned(), |rung| rung.to_string())
}

fn tested(defeater: &DefeaterView) -> (Tone, &'static str) {
    match defeater.holds {
        Some(false) => (Tone::Good, "clear"),
        Some(true) => (Tone::Bad, "defeated"),
        None => (Tone::Open, "unknown"),
    }
}

fn branch(claim: &ClaimView, state: &str) -> Node {
    let needs = claim.needs.iter().map(|need| (format!("needs {need}"), Tone::Neutral));
    let defeaters = claim.defeaters.iter().map(|defeater| match tested(defeater) {
        (Tone::Good, _) => (format!("unless {}", defeater.condition), Tone::Neutral),
        (tone, word) => (format!("{word}: {}", defeater.condition), tone),
    });
    let lines = needs.chain(defeaters).collect();
    Node {
        title: claim.id.to_string(),
        state: state.to_owned(),
        tone: verdict_of(state).into(),
        lines,
    }
}

fn table_of<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [Cell; N]>,
) -> Option<Block> {
    let rows: Vec<_> = rows.collect();
    let total = rows.len();
    (total > 0).then(|| Table::new(header, rows.into_iter().take(MOST_ROWS)).out_of(total).into())
}

fn defeaters(argument: &Argument) -> Option<Block> {
    let all = argument
        .claims
        .iter()
        .flat_map(|claim| claim.defeaters.iter().map(move |defeater| (claim, defeater)));
    table_of(
        ["Claim", "Defeated if", "Value now", "State"],
        all.map(|(claim, defeater)| {
            let (tone, word) = tested(defeater);
            row![
                code(&claim.id),
                code(&defeater.condition),
                or_unknown(defeater.value.as_ref().map(code)),
                Cell::badge(tone, word)
            ]
        }),
    )
}

fn evidence(argument: &Argument) -> Option<Block> {
    let ids = |ids: &[laas_evidence::Digest]| {
        let first: Vec<_> =
            ids.iter().take(LEADING_ROWS).map(|id| code(format!("{:.12}", id.hex()))).collect();
        Cell::detailed(count(ids.len() as u64), first.join(" "))
    };
    let claims = argument.claims.iter().filter(|claim| claim.subject.is_some());
    table_of(
        ["Claim and subject", "Admitted", "Failures"],
        claims.map(|claim| {
            row![
                Cell::detailed(code(&claim.id), or_unknown(claim.subject.as_ref().map(code))),
                ids(&claim.evidence),
                ids(&claim.failures)
            ]
        }),
    )
}

fn exceptions(argument: &Argument, register: &[ExceptionView]) -> Option<Block> {
    let own = register.iter().filter(|line| line.exception.case == argument.case);
    table_of(
        ["Exception", "Granted by", "Until", "State"],
        own.map(|ExceptionView { exception, grantor, expires, state, .. }| {
            let what = format!(
                "{} of {}",
                capitalized(spelt_out(exception.kind)),
                code(&exception.target)
            );
            row![
                Cell::detailed(what, &exception.rationale),
                or_unknown(grantor.as_ref().map(code)),
                moment(*expires),
                state
            ]
        }),
    )
}
