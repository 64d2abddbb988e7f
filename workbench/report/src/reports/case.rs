//! An assurance case: its argument, drawn in its current state.

use itertools::Itertools;
use laas_gate::live::rules::Rung;
use laas_gate::live::{Argument, ClaimView, DefeaterView, ExceptionView, Status};

use super::live::{exception, finding};
use super::*;
use crate::document::Figure;
use crate::plot::argument::{Node, tree};

impl Report {
    /// A case at some time, with the register of exceptions. Those of other cases are left out.
    pub fn case(argument: &Argument, register: &[ExceptionView], at: Timestamp) -> Self {
        let (verdict, word) = standing(argument);
        let (case, actor, owner) =
            (code(&argument.case), code(&argument.actor), code(&argument.owner));
        let kind = if argument.dry_run { "Dry run of an assurance case" } else { "Assurance case" };
        let mut report = Self::new(kind, format!("{case} as of {}", moment(at)), verdict);
        let authority = match (argument.status, argument.rung) {
            (Status::Blocked, _) if argument.dry_run => {
                format!("On these facts, {actor} could not act under this case.")
            }
            (Status::Blocked, _) => format!("{actor} may not act under this case."),
            (Status::Waived, _) => format!("{actor} may act only because of an exception."),
            (_, Rung::Autonomous) if argument.dry_run => {
                "No defeater is true of these facts. That grants nothing.".to_owned()
            }
            _ if argument.dry_run => {
                "On these facts, each action would need an approval.".to_owned()
            }
            (_, Rung::Autonomous) => format!("{actor} may act without being asked."),
            _ => format!("{actor} may act only with a person's approval."),
        };
        let unexamined =
            "A dry run tests defeaters only. `laas case show` examines the evidence too.";
        let is = if argument.dry_run { "could be at most" } else { "is" };
        let subject = format!("{case} {is} {}; it argues for {}", argument.rung, argument.ceiling);
        let decision = Ruling::worded(verdict, word, subject)
            .because([authority])
            .because((!argument.harms.is_empty()).then(|| {
                let open = counted(argument.harms.len() as u64, "open finding");
                format!("Harmful effects have left {open}, for {owner} to answer with `laas case promote`.")
            }))
            .because(argument.dry_run.then_some(unexamined));
        report.lead(Block::summary(Block::Decision(decision)));
        let aim = |text| Block::paragraph(format!("What the case sets out to show: {text}"));
        report.lead(argument.argues.iter().map(aim));
        report.lead(Block::summary(figure(argument, verdict)));
        let check = |claim: &ClaimView| {
            Ruling::new(ClaimState::of(claim, argument).verdict(), code(&claim.id))
                .because(claim.findings.iter().map(finding))
        };
        report.checks = argument.claims.iter().map(check).collect();

        let findings =
            argument.claims.iter().flat_map(|claim| &claim.findings).chain(&argument.findings);
        let latched = argument.claims.iter().filter(|claim| claim.latched).map(|claim| {
            let (id, why) = (code(&claim.id), claim.rationale.as_deref().unwrap_or_default());
            format!("{id} demoted the case, and only {owner} can promote it again. {why}")
        });
        let harms = argument.harms.iter().take(MOST_ROWS).map(|harm| {
            format!(
                "The effect of {} was found harmful on {}.",
                code(&harm.receipt),
                moment(harm.at)
            )
        });
        let against = Block::items(findings.map(finding).chain(latched).chain(harms));
        report.section("What stands against it", Block::summary(against));
        report.section("Defeaters", defeaters(argument));
        report.section("Evidence", evidence(argument));
        let own = register.iter().filter(|entry| entry.exception.case == argument.case);
        report.section("Exceptions", own.take(MOST_ROWS).map(exception));
        let identity = Facts::new().with("Owner", owner).with("Expires", moment(argument.expires));
        let limit = "A gate cannot see a wrong requirement, a defeater that nobody listed, or \
                     signers who collude.";
        let roles = Block::SignOff(&["Owner", "Reviewed by"]);
        report.section("Review", blocks![identity, Block::paragraph(limit), roles]);
        report
    }
}

/// The verdict on a case as a whole, and the word for it. A case that has lost any of its authority
/// is no pass. What rests on an exception has not been shown, so it is neither a pass nor a fail.
fn standing(argument: &Argument) -> (Verdict, &'static str) {
    match argument.status {
        Status::Pass if argument.holds() && !argument.harms.is_empty() => {
            (Verdict::Indeterminate, "open finding")
        }
        Status::Pass if argument.holds() => (Verdict::Pass, "pass"),
        Status::Pass => (Verdict::Fail, "demoted"),
        Status::Waived if argument.rung == argument.ceiling => (Verdict::Indeterminate, "waived"),
        Status::Waived => (Verdict::Fail, "waived"),
        Status::Blocked => (Verdict::Fail, "blocked"),
    }
}

#[derive(Clone, Copy)]
enum ClaimState {
    Waived,
    Undermined,
    Latched,
    NotYetDue,
    /// A dry run found no defeater, and did not look for the evidence that it needs.
    NotDefeated,
    Supported,
}

impl ClaimState {
    fn of(claim: &ClaimView, argument: &Argument) -> Self {
        match () {
            _ if claim.findings.iter().any(|found| found.covered_by.is_some()) => Self::Waived,
            _ if claim.is_undermined() => Self::Undermined,
            _ if claim.latched => Self::Latched,
            _ if claim.due.is_some() => Self::NotYetDue,
            _ if argument.dry_run && !claim.needs.is_empty() => Self::NotDefeated,
            _ => Self::Supported,
        }
    }

    fn verdict(self) -> Verdict {
        match self {
            Self::Undermined | Self::Latched => Verdict::Fail,
            Self::Waived => Verdict::Indeterminate,
            Self::NotYetDue | Self::NotDefeated | Self::Supported => Verdict::Pass,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Waived => "waived",
            Self::Undermined => "undermined",
            Self::Latched => "latched",
            Self::NotYetDue => "not yet due",
            Self::NotDefeated => "not defeated",
            Self::Supported => "supported",
        }
    }
}

fn figure(argument: &Argument, verdict: Verdict) -> Figure {
    let root = Node {
        title: argument.case.to_string(),
        state: argument.rung.to_string(),
        tone: verdict.into(),
        lines: vec![(format!("argues for {}", argument.ceiling), Tone::Neutral)],
    };
    let claims = argument.claims.iter().take(MOST_ROWS);
    let claims = claims.map(|claim| (claim, ClaimState::of(claim, argument)));
    let branches: Vec<_> = claims.clone().map(|(claim, state)| branch(claim, state)).collect();
    let rows = claims.map(|(claim, state)| {
        let fallback = claim.fallback.map_or("mandatory".to_owned(), |rung| rung.to_string());
        let state = Cell::badge(state.verdict(), state.word());
        row![code(&claim.id), state, fallback, or_unknown(claim.says.as_ref())]
    });
    Figure {
        title: Some("The argument".to_owned()),
        caption: "Each claim hangs from the case. Under it are the evidence that it needs and the \
                  defeaters that would undo it. Without it, the case drops to its fallback."
            .to_owned(),
        picture: tree(&root, &branches),
        table: Table::new(["Claim", "State", "Fallback", "Says"], rows)
            .out_of(argument.claims.len()),
    }
}

fn tested(defeater: &DefeaterView) -> (Tone, &'static str) {
    match defeater.holds {
        Some(false) => (Tone::Good, "clear"),
        Some(true) => (Tone::Bad, "defeated"),
        None => (Tone::Open, "unknown"),
    }
}

fn branch(claim: &ClaimView, state: ClaimState) -> Node {
    let needs = claim.needs.iter().map(|need| (format!("needs {need}"), Tone::Neutral));
    let defeaters = claim.defeaters.iter().map(|defeater| match tested(defeater) {
        (Tone::Good, _) => (format!("unless {}", defeater.condition), Tone::Neutral),
        (tone, word) => (format!("{word}: {}", defeater.condition), tone),
    });
    let lines = needs.chain(defeaters).collect();
    Node {
        title: claim.id.to_string(),
        state: state.word().to_owned(),
        tone: state.verdict().into(),
        lines,
    }
}

fn table_of<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [Cell; N]>,
) -> Option<Table> {
    let rows: Vec<_> = rows.collect();
    let total = rows.len();
    (total > 0).then(|| Table::new(header, rows.into_iter().take(MOST_ROWS)).out_of(total))
}

fn defeaters(argument: &Argument) -> Option<Table> {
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

fn evidence(argument: &Argument) -> Option<Table> {
    let ids = |ids: &[laas_evidence::Digest]| {
        let first =
            ids.iter().take(LEADING_ROWS).map(|id| code(format!("{:.12}", id.hex()))).join(" ");
        Cell::detailed(count(ids.len() as u64), first)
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
