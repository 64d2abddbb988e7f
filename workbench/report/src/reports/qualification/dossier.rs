//! The dossier's sections, and what keeps its result true.

use laas_counts::Concern;
use laas_engine::negative::Category;
use laas_engine::qualify::{Claim, Treatment};
use laas_evidence::{Basis, Dependency};

use super::*;
use crate::document::{Case, CaseList};

pub(super) fn configuration(dossier: &Dossier) -> Vec<Block> {
    let Claim { verifier, actor, claim_class, target_ct, .. } = &dossier.claim;
    let basis = match dossier.independence_basis {
        None => "None was established",
        Some(Basis::Deterministic) if dossier.treatment() == Treatment::ExactCheck => {
            "It is an exact check"
        }
        Some(Basis::Deterministic) => "It is a deterministic check, judged on a sample",
        Some(Basis::Human) => "It is a person",
        Some(Basis::DistinctLineage) => "It is a model of another family",
        Some(Basis::DistinctLineageLowCorrelation) => {
            "It is a model of another family, whose errors were shown to be little correlated"
        }
    };
    let claimed = Facts::new()
        .with("Role claimed", format!("Up to {target_ct}, {}", role(&actor.id, claim_class)))
        .with("Tier ceiling earned", dossier.ct_ceiling.map_or("None".into(), Cell::from))
        .with("Basis of independence", basis);
    let components = verifier.components().enumerate().map(|(at, part)| {
        let role = if at == 0 { "Verifier" } else { "Member" };
        (format!("{role} {}", code(&part.id)), &part.depends_on)
    });
    let parties = components.chain([(format!("Actor {}", code(&actor.id)), &actor.depends_on)]);
    let configured = parties.map(|(party, depends_on)| {
        let facts = depends_on.iter().map(|(name, dependency)| match dependency {
            Dependency::Value(value) => (code(name), code(value).into()),
            Dependency::File(digest) => {
                (code(name), Cell::detailed("Recorded by its digest", code(digest)))
            }
        });
        let none = depends_on.is_empty().then(|| Block::paragraph("No dependency is declared."));
        blocks![Block::Heading(party), Facts::from_iter(facts), none]
    });
    blocks![claimed, configured]
}

pub(super) fn coverage(attempt: &Attempt) -> Vec<Block> {
    let Some(suite) = &attempt.evidence.negative_suite else {
        return vec![Block::paragraph(
            "No negative suite was offered, so no category of fault is covered.",
        )];
    };
    let least = suite.settings.min_per_category;
    let row = |category: &Category| {
        let result = match category {
            Category { not_rejected: 1.., .. } => Cell::badge(Tone::Bad, "not all rejected"),
            Category { claimed: false, .. } => Cell::badge(Tone::Neutral, "not claimed"),
            _ if category.known_bad < least => Cell::badge(Tone::Open, "too few cases"),
            _ => Cell::badge(Tone::Good, "covered"),
        };
        let name =
            if category.name.is_empty() { "(none given)".to_owned() } else { code(&category.name) };
        row![name, count(category.known_bad), count(category.not_rejected), result]
    };
    let mut categories: Vec<_> = suite.categories.iter().collect();
    categories.sort_by_key(|category| (!category.claimed, category.not_rejected == 0));
    let header = ["Category of fault", ">Known-bad cases", ">Rows not rejected", "Result"];
    let table = Table::new(header, categories.iter().copied().take(MOST_ROWS).map(row))
        .out_of(categories.len())
        .noting(format!(
            "Covering a category takes {}, all rejected. No other is claimed.",
            counted(least, "known-bad case")
        ));
    let by_label = backtest::outcomes::by_label(&suite.outcomes, ["Known-bad", "Controls"]);
    blocks![table, by_label, cases(attempt)]
}

/// The suite's cases that are worth looking up.
pub(super) fn cases(attempt: &Attempt) -> Vec<CaseList> {
    let Some(suite) = &attempt.evidence.negative_suite else { return Vec::new() };
    let listed = attempt.listed.get(&Section::NegativeSuite).map_or(&[][..], Vec::as_slice);
    let kinds = [
        (Concern::Escaped, "Known-bad passed", suite.outcomes.wrong.pass),
        (Concern::Flipped, "Flipped in the suite", suite.flipped_cases),
    ];
    let list = |(concern, kind, total)| CaseList {
        kind,
        verifier: suite.verifier_id.clone(),
        tier: attempt.evidence.dossier.claim.target_ct,
        total,
        cases: listed.iter().filter(|case| case.concern == concern).map(Case::from).collect(),
    };
    kinds.into_iter().map(list).filter(|list| list.total > 0).collect()
}

pub(super) fn repeatability(attempt: &Attempt) -> Block {
    let repeats = distinct_backtests(attempt).into_iter().filter_map(|result| result.repeats);
    let backtest =
        repeats.fold((0, 0), |sum, r| (sum.0 + r.repeated_cases, sum.1 + r.flipped_cases));
    let suite = attempt
        .evidence
        .negative_suite
        .as_ref()
        .map_or((0, 0), |s| (s.repeated_cases, s.flipped_cases));
    let measured = [("backtest", backtest), ("negative suite", suite)]
        .into_iter()
        .filter(|(_, (repeated, _))| *repeated > 0);
    let said: Vec<_> = measured
        .map(|(name, (repeated, flipped))| {
            format!(
                "In the {name}, {} of {} changed verdict.",
                count(flipped),
                counted(repeated, "repeated case")
            )
        })
        .collect();
    Block::Paragraph(if said.is_empty() {
        "No case was run twice, so repeatability is unknown.".to_owned()
    } else {
        said.join(" ")
    })
}

pub(super) fn voided_by(attempt: &Attempt) -> Vec<Block> {
    let Some(grant) = &attempt.judged.attempt.grant else {
        return vec![Block::paragraph("Nothing was granted. The attempt stays on the record.")];
    };
    let causes = [
        &format!("Time. It expires on {}.", moment(grant.expires_at)),
        "A change to anything that the verifier or the actor depends on, whether declared or not.",
        "A change to the policy's tolerances or limits.",
        "A failure shown in a later attempt.",
        "Revocation by a validator, or a compromise of the signer's key.",
        "Production traffic that is unlike the cases tested, or labels that prove wrong.",
    ];
    let watch =
        "`laas status` notices declared changes and expiry. `laas monitor` watches production.";
    vec![Block::items(causes), Block::aside(watch)]
}

pub(super) fn how_to_check(attempt: &Attempt) -> Vec<Block> {
    let evidence = &attempt.evidence;
    let short = format!("{:.12}", evidence.dossier.evidence_id.digest.hex());
    let commands = [
        "laas registry verify --trust trust.pub".to_owned(),
        format!("laas evidence verify {short} --recompute --trust trust.pub"),
        format!("laas report {short} --trust trust.pub"),
    ];
    let mut ids = vec![("Dossier".to_owned(), evidence.dossier.evidence_id)];
    ids.extend(evidence.backtests.iter().map(|r| (format!("Backtest at {}", r.ct), r.evidence_id)));
    ids.extend(
        evidence.independence.iter().map(|r| (section_name(Section::Independence), r.evidence_id)),
    );
    ids.extend(
        evidence
            .negative_suite
            .iter()
            .map(|r| (section_name(Section::NegativeSuite), r.evidence_id)),
    );
    let origins = evidence.backtests.iter().map(|result| &result.origin);
    let mut origins = origins
        .chain(evidence.independence.iter().map(|result| &result.origin))
        .chain(evidence.negative_suite.iter().map(|suite| &suite.origin));
    let recount = origins.any(|origin| origin.counted_by.is_some()).then(|| {
        Block::paragraph(
            "Another engine counted some of the data. Run the query that `laas evidence show` \
             prints, and give its result to the second command with `--data`.",
        )
    });
    blocks![
        Block::paragraph(
            "This page is not signed, but the evidence behind it is. Get `trust.pub` from the signer \
             by another route. In the workspace, these commands check every signature, work the \
             figures out again from the data, and write this report again with today's standing.",
        ),
        Block::verbatim(commands),
        Facts::from_iter(ids.into_iter().map(|(name, id)| (name, code(id)))),
        recount,
    ]
}
