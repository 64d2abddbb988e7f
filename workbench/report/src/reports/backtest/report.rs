//! The report on a backtest: of one verifier, or of a ranked field.

use std::collections::BTreeMap;

use laas_results::ranked;

use super::glossary::{self, glossary};
use super::*;

impl Report {
    /// A backtest. Several verifiers are ranked, and the best are shown in detail.
    ///
    /// Without a context it stops at what a terminal shows, since the rest takes time to work out.
    pub fn backtest(outcome: &Results<Cited<Backtest>>, context: Option<&Context>) -> Self {
        let ranked = ranked(&outcome.results);
        let results: Vec<&Backtest> = ranked.iter().map(|result| &result.content).collect();
        let judged = |result: &Backtest| ruling(result.verdict, subject(result), &result.notes);
        let checks = results.iter().map(|result| judged(result)).collect();
        let mut report =
            Self::analysis("Backtest report", field::subject(&results), outcome.verdict, checks);
        let Some(&first) = results.first() else { return report };

        let (decision, answers) = match results.as_slice() {
            [only] => single(only),
            _ => field::field(&results, first),
        };
        report.decide(decision, &first.origin, |rows| field::ranking(&results, rows));
        report.lead(answers);
        let detailed = field::detailed(&ranked);
        let detail = |result: &&Cited<Backtest>| {
            blocks![judged(result), outcomes::figures(result), Block::Evidence(result.evidence_id)]
        };
        report.detail("The passes and the nearest misses", detailed.iter().map(detail).collect());
        report.section(
            "The best choice",
            Block::summary(field::best_choice(&results).into_iter().map(Block::line)),
        );
        let Some(context) = context else { return report };

        let mut listed: BTreeMap<_, Vec<_>> = BTreeMap::new();
        context.listed.iter().for_each(|case| listed.entry(&case.verifier).or_default().push(case));
        let cases = |result: &Backtest| {
            outcomes::cases(result, listed.get(&result.verifier_id).map_or(&[][..], Vec::as_slice))
        };
        report.cases = results.iter().flat_map(|result| cases(result)).collect();
        report.section("Escapes against false blocks", field::trade_offs(&results));
        report.section("On the same cases", context.leaders.iter().map(field::on_shared_cases));
        report.section("Shared mistakes", context.leaders.iter().map(field::shared_mistakes));
        let outcomes = |result| blocks![outcomes::outcomes(result), cases(result)];
        report.section("Outcomes and cases", each(&detailed, |r| title(r), |r| outcomes(r)));
        if let [only] = ranked.as_slice() {
            report.evidence = Some(only.evidence_id);
            report.section("Sensitivity", sensitivity::sensitivity(only));
        }

        let facts = data::facts(&context.files, &first.origin).and(method(first));
        let one_tier = results.iter().all(|result| result.ct == first.ct);
        let command = Command::new("backtest", &context.files)
            .flag("ct", one_tier.then_some(first.ct.number()));
        let command = with_settings(command, first).switch("json", results.len() > 1);
        let how = command.to_check(detailed.iter().map(|r| (title(r), r.evidence_id)));
        report.close(facts.with("Policy", code(&first.bundle_id)), &first.origin, how);
        let phi = context.leaders.is_some() || results.iter().any(|result| result.stack.is_some());
        let phi = if phi { glossary::PHI } else { &[] };
        let terms = [glossary::PARTIES, glossary::ESCAPES, glossary::CLUSTERS, phi];
        report.section("Glossary", glossary(&terms));
        report
    }
}

/// The decision on one result, and the answers to a reviewer's questions.
fn single(result: &Backtest) -> (Ruling, Block) {
    let decision = Ruling::new(result.verdict, decision(result))
        .because(result.notes.reasons().first())
        .because([tier_in_words(result.ct)])
        // A hollow pass must not look like a sound one.
        .because(warnings(&result.notes));
    let limits = [SCOPE, "A backtest alone does not qualify a verifier to gate anything."];
    let answers = vec![
        (HOW_SURE, how_sure(result)),
        (WHAT_WOULD_CHANGE, what_would_change(result)),
        (LIMITATIONS, limits.map(str::to_owned).into()),
    ];
    (decision, Block::Answers(answers))
}
