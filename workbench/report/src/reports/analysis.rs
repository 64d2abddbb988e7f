//! The steps that every report on an eval set takes, in this order.

use super::*;

impl Report {
    /// Starts with one check for each result.
    pub(super) fn analysis(
        kind: &'static str,
        subject: String,
        verdict: Verdict,
        all: Vec<Ruling>,
    ) -> Self {
        Self { checks: all, ..Self::new(kind, subject, verdict) }
    }

    fn overall(&self) -> Option<String> {
        overall(self.verdict, self.checks.iter().filter_map(|check| check.verdict))
    }

    /// Opens the page with its decision, and with the results as `ranking` gives their first rows.
    pub(super) fn decide(
        &mut self,
        decision: Ruling,
        origin: &Origin,
        ranking: impl Fn(usize) -> Vec<Block>,
    ) {
        let (subject, only) = (decision.subject + &selected(origin), selected(origin));
        let reasons = self.overall().into_iter().chain(decision.reasons);
        self.lead(Block::Decision(Ruling::new(self.verdict, subject).because(reasons)));
        let only = (!only.is_empty()).then(|| Block::line(format!("Only rows{only}:")));
        let whole = || Block::summary(blocks![only, ranking(MOST_ROWS)]);
        if self.checks.len() <= FEW {
            self.lead(ranking(FEW));
        } else if self.checks.len() <= WHOLE_RANKING {
            self.lead(whole());
        } else {
            self.lead(ranking(LEADING_ROWS));
            self.section("Ranking", whole());
        }
    }

    /// Gives some of the results in detail. `chosen` says which, if they are not all.
    pub(super) fn detail(&mut self, chosen: &str, results: Vec<Vec<Block>>) {
        let which = (results.len() < self.checks.len()).then(|| {
            Block::line(format!("{chosen} follow. `--verifier ID` gives the detail of any other."))
        });
        let summary = blocks![which, results, self.overall().map(Block::line)];
        self.section("Results", Block::Summary(summary));
    }

    /// Says where the figures came from, and how to get them again.
    pub(super) fn close(&mut self, facts: Facts, origin: &Origin, how_to_check: impl Content) {
        self.section("Data and method", blocks![facts, data::mapping(origin)]);
        self.section("How to check this", how_to_check);
        let scope = "This analysis is not recorded in a registry and grants nothing. \
                     `laas qualify` does both.";
        let roles = Block::SignOff(&["Prepared by", "Reviewed by"]);
        self.section("Review", [Block::paragraph(scope), roles]);
    }
}
