//! The dossier's sections, and what keeps its result true.

use laas_counts::Concern;
use laas_engine::negative::{Category, NegativeSuite, Origins, REAL_ESCAPE};
use laas_engine::qualify::{Claim, Treatment};
use laas_evidence::{Basis, Dependency};
use laas_results::{Seen, shell_word};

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
        let name = Cell::detailed(name, origin_of(category, suite));
        row![name, count(category.known_bad), count(category.not_rejected), result]
    };
    let mut categories: Vec<_> = suite.categories.iter().collect();
    categories.sort_by_key(|category| (!category.claimed, category.not_rejected == 0));
    let header = ["Category of fault", ">Known-bad cases", ">Rows not rejected", "Result"];
    let table = Table::new(header, categories.iter().copied().take(MOST_ROWS).map(row))
        .out_of(categories.len())
        .noting(format!(
            "Covering a category takes {}, all rejected. No other is claimed. A category's cases are \
             the rows with its name as `stratum` in the suite whose digest starts {}.",
            counted(least, "known-bad case"),
 code(format!("{:.12}", suite.origin.dataset_sha256.hex()))
        ));
    let by_label = backtest::outcomes::by_label(&suite.outcomes, ["Known-bad", "Controls"]);
    blocks![Block::Paragraph(origins(suite)), table, by_label, cases(attempt)]
}

/// How many of the known-bad cases are made up, and how many are real.
pub(super) fn origins(suite: &NegativeSuite) -> String {
    let Some(Origins { made_up, escapes, .. }) = suite.origins else {
        return "The suite does not say which of its known-bad cases are made up.".to_owned();
    };
    let rest = suite.known_bad.saturating_sub(made_up + escapes);
    let rest =
        (rest > 0).then(|| format!(" It does not say where the other {} came from.", count(rest)));
    format!(
        "Of its known-bad cases, {} were made up from good ones and {} really escaped a verifier.{}",
        count(made_up),
        count(escapes),
        rest.unwrap_or_default()
    )
}

/// The evidence counts origins and categories apart, so this is known only where the counts agree.
fn origin_of(category: &Category, suite: &NegativeSuite) -> &'static str {
    let real = suite
        .categories
        .iter()
        .filter(|it| it.name == REAL_ESCAPE)
        .map(|it| it.known_bad)
        .sum::<u64>();
    let agree = |it: Origins| it.escapes == real && it.made_up + real == suite.known_bad;
    match category.name == REAL_ESCAPE {
        _ if category.known_bad == 0 || !suite.origins.is_some_and(agree) => "",
        true => "real",
        false => "made up",
    }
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
        "A reviewer's finding that is blocking or overdue, until it is closed.",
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
    let (place, verify, from, data) = match &attempt.seen {
        Seen::InExport { file, .. } => {
            let from = format!("--export={} --trust trust.pub", shell_word(file));
            ("In a folder that has the export and the data", "evidence", from, " --data .")
        }
        _ => ("In the workspace", "registry", "--trust trust.pub".to_owned(), ""),
    };
    let commands = [
        format!("laas {verify} verify {from}"),
        format!("laas evidence verify {short} --recompute {from}{data}"),
        format!("laas report {short} {from}"),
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
        Block::paragraph(format!(
            "This page is not signed, but the evidence behind it is. Get `trust.pub` from the signer \
             by another route. {place}, these commands check every signature, work the \
             figures out again from the data, and write this report again.",
        )),
        Block::verbatim(commands),
        Facts::from_iter(ids.into_iter().map(|(name, id)| (name, code(id)))),
        recount,
    ]
}
