//! The report on a search: the scorecard, what it does, and the trade-off behind its cut.

use std::path::Path;

use laas_counts::{Member, Scorecard};
use laas_engine::EscapeRate;
use laas_engine::search::{Method, Search};

use super::backtest::SCOPE;
use super::data::Command;
use super::glossary::{self, glossary};
use super::*;
use crate::document::Figure;
use crate::plot::charts;

const POINTS_LISTED: usize = 8;

impl Report {
    /// A search. `out` is where a scorecard that passed was written.
    pub fn search(result: &Cited<Search>, context: &Context, out: Option<&Path>) -> Self {
        let members = Vec::from_iter(result.members.iter().map(code)).join(", ");
        let what = match result.method {
            Method::Scorecard => format!("a scorecard over {members}"),
            Method::Stack => format!("the stack of {members}"),
            Method::Threshold => format!("a threshold on {members}"),
        };
        let (tier, among) = (result.ct, counted(result.verifiers.len() as u64, "verifier"));
        let decision = match (result.verdict, &result.scorecard) {
            (Verdict::Pass, _) => format!("{what} meets the escape tolerance of {tier}"),
            (_, Some(_)) => format!("{what} lets too little through at {tier}"),
            (_, None) => {
                format!("nothing made of {among} is shown to meet the tolerance of {tier}")
            }
        };
        let ruling = Ruling::new(result.verdict, decision + &selected(&result.origin))
            .because(&result.notes);
        let mut report = Self::analysis(
            "Search report",
            format!("{among} at {tier}"),
            result.verdict,
            vec![ruling.clone()],
        );
        report.evidence = Some(result.evidence_id);
        report.lead(Block::summary(Block::Decision(ruling)));
        let written =
            out.filter(|_| result.verdict == Verdict::Pass).map(|path| code(path.display()));
        let card = result.scorecard.iter().map(scorecard);
        let file = Facts::new().with_any("Written to", written);
        report.lead(Block::summary(blocks![
            figures(result),
            card,
            file,
            Block::Evidence(result.evidence_id)
        ]));
        report.section("The trade-off", trade_off(result));
        let limits = [
            SCOPE,
            "The rows must have been drawn without regard to any verifier's verdicts or scores.",
            "A search grants nothing. Name its scorecard under `search` in a plan, and run `laas qualify`.",
        ];
        report.section("Limitations", Block::items(limits));
        let split = result.split.map(|split| {
            format!(
                "Seed {}: {} to learn from, and the rest to certify on",
                split.seed,
                counted(result.learning_cases, "case")
            )
        });
        let facts = data::facts(&context.files, &result.origin)
            .with_any("Split", split)
            .with("Policy", code(&result.bundle_id));
        report.section("Data and method", blocks![facts, data::mapping(&result.origin)]);
        let check = Command::new(
            &format!("evidence verify {} --recompute --data", result.evidence_id),
            &context.files,
        );
        let how = "This makes the split, learns the scorecard and sets its cuts again, and compares every figure.";
        report
            .section("How to check this", [Block::paragraph(how), Block::verbatim([check.line()])]);
        report.section(
            "Glossary",
            glossary(&[glossary::PARTIES, glossary::ESCAPES, glossary::CLUSTERS]),
        );
        report
    }
}

fn figures(result: &Search) -> Option<Facts> {
    let per =
        if result.settings.decided_on == EscapeRate::EscapesPerCommit { " per commit" } else { "" };
    let unresolved = result
        .unresolved
        .filter(|rows| *rows > 0)
        .map(|rows| format!(", {} unresolved", count(rows)));
    let tolerance = percent_exact(result.residual_tolerance.get());
    let facts = Facts::new()
        .with("Let through", format!("{} of correct actions", percent(result.throughput)))
        .with("Escalated", format!("{} of all actions", percent(result.escalated?)))
        .with("False-block rate", rate(&result.false_block_rate?, "correct actions"))
        .with(
            "Escapes",
            among(result.escapes?, result.n, "certifying row") + &unresolved.unwrap_or_default(),
        )
        .with(
            "Certified bound",
            format!(
                "{}{per} against a tolerance of {tolerance}",
                percent_up(result.residual_error_bound?)
            ),
        )
        .with("Escapes per commit", rate(&result.escapes_per_commit?, "committed actions"))
        .with_any("Calls for each case", result.calls_per_case.map(|calls| format!("{calls:.1}")));
    Some(facts)
}

fn points(points: f64) -> String {
    format!("{:+.2}", points + 0.0)
}

/// A scorecard as a validator reads it.
pub(super) fn scorecard(card: &Scorecard) -> Vec<Block> {
    if card.is_stack() {
        let order = Vec::from_iter(card.ids().iter().map(code)).join(", then ");
        let rule = "Commit if all pass, block at the first fail, and otherwise ask a person";
        return blocks![Facts::new().with("Ask", order).with("Rule", rule)];
    }
    let of_score = |member: &Member| {
        let score = member.score.as_ref()?;
        Some(match (score.ranked_among.first(), score.ranked_among.last()) {
            (Some(&low), Some(&high)) => {
                format!(
                    "{} at {low:.3} to {} at {high:.3}",
                    points(score.of(low)),
                    points(score.of(high))
                )
            }
            _ => format!("{} times the score", score.per_unit),
        })
    };
    let member = |(member, turn): (&Member, usize)| {
        let name = format!("{turn}.\u{a0}{}", code(&member.id));
        row![
            name,
            points(member.pass),
            points(member.undecided),
            points(member.fail),
            or_unknown(of_score(member))
        ]
    };
    let header = ["Ask in turn", ">Pass", ">Undecided", ">Fail", "Score"];
    let members = Table::new(header, card.members.iter().zip(1..).map(member));
    let strata = card.strata.as_ref().map(|strata| {
        let rows = strata.points.iter().map(|(name, own)| row![code(name), points(*own)]);
        Table::new([&code(&strata.column), ">Points"], rows)
    });
    let band = match card.block_above {
        Some(cut) if cut <= card.commit_at_most => "A failed call",
        _ => "Any other risk, a failed call or an unknown stratum",
    };
    let cuts = Facts::new()
        .with("Risk", format!("{}, plus the points below", points(card.base)))
        .with("Commit", format!("At {} or less", card.commit_at_most))
        .with("Block", card.block_above.map_or("Never".to_owned(), |cut| format!("Above {cut}")))
        .with("Ask a person", band);
    blocks![cuts, members, strata]
}

fn trade_off(result: &Search) -> Option<Figure> {
    let all = Some(&result.trade_off).filter(|all| all.len() > 1)?;
    let cut = result.scorecard.as_ref().map(|card| card.commit_at_most);
    let chosen = all.iter().position(|point| Some(point.commit_at_most) == cut);
    let listed = all
        .iter()
        .enumerate()
        .filter(|(at, _)| at % all.len().div_ceil(POINTS_LISTED) == 0 || Some(*at) == chosen);
    let rows = listed.map(|(at, point)| {
        let cut = Cell::detailed(
            format!("{:.3}", point.commit_at_most),
            if Some(at) == chosen { "chosen" } else { "" },
        );
        row![cut, percent(point.throughput), percent(point.escape_rate)]
    });
    let curve = Vec::from_iter(all.iter().map(|point| (point.throughput, point.escape_rate)));
    Some(Figure {
        title: None,
        caption: "A laxer cut lets more correct actions through, and more wrong ones. The band is the tolerance, \
            and the dot is the chosen cut. It lies below the band's edge by the allowance for chance."
            .to_owned(),
        picture: charts::cuts(&curve, chosen, result.residual_tolerance.get()),
        table: Table::new(["Cut", ">Let through", ">Escape rate"], rows).noting("Observed on the certifying rows."),
    })
}
