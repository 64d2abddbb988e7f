//! Picks the method that suits a set, and reads the rows that it needs.

use std::collections::BTreeSet;

use laas_counts::{Panel, Scope, Scorecard, Selection, Truth};
use laas_engine::backtest::MIN_WRONG_CASES;
use laas_engine::qualify::Level;
use laas_engine::search::{self, Method, Proposal, Search, Settings};
use laas_engine::{Cited, Verdict};
use laas_evalset::{Cases, Dataset, Query, Reading, column};
use laas_policy::{Bundle, Tier};
use laas_stats::{Alpha, attempt_alpha};

use crate::outcome_columns::rival_columns;
use crate::selection::{check_against_others, check_one_version_each, scope_choices};
use crate::{Error, Mapping};

/// Fitting takes time with the cube of this, and a validator has to read them all.
const MAX_STRATA: usize = 100;

/// A set, and what is sought in it.
pub(crate) struct Searcher<'a> {
    pub dataset: &'a Dataset,
    pub mapping: &'a Mapping,
    pub selection: &'a Selection,
    pub tier: Tier,
    pub bundle: &'a Bundle,
    pub settings: &'a Settings,
}

impl<'a> Searcher<'a> {
    fn query(&self, selection: Selection) -> Query {
        let slice_by = Vec::from_iter(self.settings.strata.clone());
        Query { reading: Reading::Outputs, selection, tier: Some(self.tier), slice_by, listed: 0 }
    }

    /// Every verifier's rows.
    pub fn read(&self) -> Result<Cases<'a>, Error> {
        let query = self.query(self.selection.clone());
        let all = self.dataset.cases(&query)?;
        let verifiers = Vec::from_iter(all.outline().verifiers.iter().flatten().cloned());
        check_one_version_each(self.dataset, &query, &verifiers)?;
        check_against_others(&all, &query)?;
        Ok(all)
    }

    /// Whoever picked the scope or the one verifier may have seen these cases.
    fn candidates(&self, all: &Cases) -> Result<u64, Error> {
        let mut scope = Scope::default();
        let limits = |name: &str| ![Scope::SPLIT, column::VERIFIER_VERSION].contains(&name);
        for (name, value) in self.selection.filters.iter().filter(|(name, _)| limits(name)) {
            scope.limit(name, [value.as_str()]);
        }
        let rivals = rival_columns(self.dataset, self.mapping)?.len() as u64;
        let in_set = all.outline().verifiers_in_set + rivals;
        let picked_from = if in_set > all.outline().verifiers.len() as u64 { in_set } else { 1 };
        Ok(scope_choices(self.dataset, &self.query(self.selection.clone()), &scope)?
            .saturating_mul(picked_from))
    }

    /// Searches the rows that [`Searcher::read`] gave, as this try.
    pub fn find(&self, all: Cases, attempt: u64) -> Result<Cited<Search>, Error> {
        let Self { settings, tier, bundle, .. } = *self;
        let (target, most) = (settings.target(bundle, tier)?, settings.max_verifiers);
        let level = Level { attempt, candidates: self.candidates(&all)? };
        let alpha = attempt_alpha(attempt, level.candidates, Alpha::STANDARD);
        let (origin, is_bare) =
            (all.outline().origin.clone(), settings.strata.is_none() && !all.has_scores()?);
        let verifiers = Vec::from_iter(all.outline().verifiers.iter().flatten().cloned());
        let propose = |card, method, panel| Proposal {
            card,
            method,
            panel,
            split: None,
            level,
            origin: origin.clone(),
            verifiers: verifiers.clone(),
            unreliable: Vec::new(),
        };
        let no_cases = Panel::default();
        if settings.threshold_only {
            let [id] = verifiers.as_slice() else {
                return Err(Error::request(
                    "`--out` writes one verifier's threshold",
                    "choose one with `--verifier`",
                ));
            };
            return self.certify(&propose(
                search::threshold_card(id.clone(), settings.lower_is_better),
                Method::Threshold,
                &no_cases,
            ));
        }

        let whole = is_bare.then(|| all.panel(None)).transpose()?.unwrap_or_default();
        // Every stack is paid for, and longer ones are many.
        let longest = most.min(search::UNCONDITIONAL_MEMBERS);
        if let Some(stacks) = search::affordable_stacks(&whole, longest, target, alpha) {
            let level = Level { candidates: level.candidates.saturating_mul(stacks), ..level };
            let mut first = None;
            for card in search::promising_stacks(
                &whole,
                longest,
                target,
                (alpha.split(stacks), settings.decided_on),
            ) {
                let found =
                    self.certify(&Proposal { level, ..propose(card, Method::Stack, &whole) })?;
                if found.scorecard.is_some() || found.verdict == Verdict::Indeterminate {
                    return Ok(found);
                }
                first.get_or_insert(found);
            }
            if let Some(nearest) = first {
                return Ok(nearest);
            }
        }

        let split = all.split(settings.seed)?;
        let panel = all.panel(Some(split))?;
        drop(all);
        if panel.stratum_names.len() > MAX_STRATA {
            let fault = format!(
                "the set has {} strata, and a scorecard takes {MAX_STRATA}",
                panel.stratum_names.len()
            );
            return Err(Error::request(
                fault,
                "name a coarser column with `--strata`, or use `--no-strata`",
            ));
        }
        let cases = || panel.strata.iter().zip(&panel.truths);
        let strata_of = |truth| {
            BTreeSet::from_iter(cases().filter(|(_, own)| **own == truth).filter_map(|(it, _)| *it))
        };
        let wrong = panel.truths.iter().filter(|it| **it == Truth::Wrong).count() as u64;
        let [of_wrong, of_correct] = [Truth::Wrong, Truth::Correct].map(strata_of);
        if wrong >= MIN_WRONG_CASES
            && !of_correct.is_empty()
            && !of_wrong.is_empty()
            && of_wrong.is_disjoint(&of_correct)
        {
            let help = "a stratum must be known when the action is made; name another with `--strata`, or use `--no-strata`";
            return Err(Error::request(
                "the strata alone tell the wrong actions from the correct ones",
                help,
            ));
        }
        let search::Draft { card, unreliable, .. } =
            search::learn(&panel, settings.strata.as_deref(), most, target);
        if card.members.is_empty() {
            return Err(Error::request(
                format!("the set has no rows at {tier}"),
                "check `--ct` and any `--where`",
            ));
        }
        self.certify(&Proposal {
            split: Some(split),
            unreliable,
            ..propose(card, Method::Scorecard, &panel)
        })
    }

    /// The rows are joined just as `backtest` and `qualify` will join them.
    fn certify(&self, proposal: &Proposal) -> Result<Cited<Search>, Error> {
        let selection = self.selection.clone().joined_by(proposal.card.clone(), proposal.split);
        let joined = self.dataset.cases(&self.query(selection))?;
        let counts_at = |card: &Scorecard| Ok(joined.counts_by_cuts(card)?);
        search::certify(
            proposal,
            &joined.by_score()?.distinct,
            counts_at,
            (self.tier, self.bundle, self.settings),
        )
    }
}
