//! The jobs that read an eval set and record nothing.

use std::path::PathBuf;

use itertools::Itertools;
use laas_counts::{Paired, Selection};
use laas_engine::backtest::{self, Backtest};
use laas_engine::compare::Margins;
use laas_engine::independence::{self, Independence};
use laas_engine::{Cited, EngineError, Verdict};
use laas_evalset::{Dataset, Names, Query, Reading, column, normalize_name};
use laas_policy::{Bundle, Tier};
pub use laas_results::{Compared, Context, Monitored, Results};

use crate::leaders::leaders;
use crate::outcome_columns::check_outcomes;
use crate::selection::{check_against_others, check_none_fails_alone};
use crate::{Error, Mapping};

/// How many cases of each kind a report lists, unless it is told otherwise.
pub const LISTED_CASES: usize = 1000;

/// An eval set, and which of its rows a job is about.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// Files and folders.
    pub paths: Vec<PathBuf>,
    /// Tables in memory.
    pub tables: Vec<laas_import::MemoryTable>,
    /// How to read them.
    pub mapping: Mapping,
    /// Which rows.
    pub selection: Selection,
}

impl Input {
    pub(crate) fn open(&self) -> Result<Dataset, Error> {
        check_outcomes(&self.mapping, &self.selection, true)?;
        let filtered: Vec<_> = self.selection.filters.keys().map(String::as_str).collect();
        Ok(laas_import::open_with(&self.paths, &self.tables, &self.mapping, &filtered)?)
    }

    pub(crate) fn query(
        &self,
        reading: Reading,
        tier: Option<Tier>,
        slice_by: Vec<String>,
    ) -> Query {
        Query { reading, selection: self.selection.clone(), tier, slice_by, listed: 0 }
    }

    /// Refuses before the slow work what would be refused after it.
    pub(crate) fn open_for(&self, bundle: &Bundle, tier: Option<Tier>) -> Result<Dataset, Error> {
        tier.map(|tier| backtest::tolerance(bundle, tier)).transpose()?;
        let dataset = self.open()?;
        let is_eval_set =
            dataset.has_column(column::ACTION_ID) && dataset.has_column(column::GROUND_TRUTH);
        if tier.is_none() && is_eval_set && !dataset.has_column(column::CT) {
            return Err(EngineError::TierNeeded.into());
        }
        Ok(dataset)
    }

    /// The same, for a job that takes each verifier's rows as one sample of one check.
    pub(crate) fn open_sample(
        &self,
        bundle: &Bundle,
        tier: Option<Tier>,
        settings: &backtest::Settings,
    ) -> Result<Dataset, Error> {
        let mut dataset = self.open_for(bundle, tier)?;
        dataset.demands_mut().one_version = true;
        dataset.demands_mut().random_labels = settings.weights.is_none();
        Ok(dataset)
    }
}

/// The columns to slice by: those asked for and the one that weights need, each once.
pub(crate) fn sliced_columns(asked: &[String], settings: &backtest::Settings) -> Vec<String> {
    let weighted = settings.weights.as_ref().map(|weights| weights.column().to_owned());
    asked.iter().map(|name| normalize_name(name)).chain(weighted).unique().collect()
}

/// Bounds the escape rate of each verifier at each tier. For a page, `listed` is how many cases of
/// each kind to name beside the results.
pub fn backtest(
    input: &Input,
    bundle: &Bundle,
    tier: Option<Tier>,
    slice_by: &[String],
    settings: &backtest::Settings,
    listed: Option<usize>,
) -> Result<(Results<Cited<Backtest>>, Option<Context>), Error> {
    let query = input.query(Reading::Verdicts, tier, sliced_columns(slice_by, settings));
    let dataset = input.open_sample(bundle, tier, settings)?;
    let counts = dataset.count(&Query { listed: listed.unwrap_or(0), ..query.clone() })?;
    let results = backtest::all(&counts, bundle, tier, settings)?;
    let is_chosen = input.selection.verifier.is_some() || !input.selection.all_of.is_empty();
    if results.iter().all(|result| result.verdict == Verdict::Pass) {
        // A part's failure takes a lower bound, since a small part cannot pass.
        let fails = |own: &Input| {
            let counts =
                dataset.count(&Query { selection: own.selection.clone(), ..query.clone() }).ok();
            let results = counts.and_then(|it| backtest::all(&it, bundle, tier, settings).ok());
            results.iter().flatten().any(|it| it.lower_bound > it.residual_tolerance.get())
        };
        check_none_fails_alone((input, &dataset), |it| it == Names::Judge, fails)?;
    }
    if is_chosen
        && counts.verifiers_in_set > 1
        && results.iter().any(|result| result.verdict == Verdict::Pass)
        && dataset.count_table()?.is_none()
    {
        check_against_others(&dataset.cases(&query)?, &query)?;
    }
    let context = listed.map(|_| {
        let leaders = leaders(&dataset, &input.selection, bundle, &results);
        Context { listed: counts.listed, leaders, ..Context::of(&input.paths) }
    });
    Ok((Results::new(results, |result| result.verdict), context))
}

pub(crate) fn independence_reading(settings: independence::Settings) -> Reading {
    if settings.judging { Reading::PooledVerdicts } else { Reading::Attempts }
}

/// Bounds the correlation of each verifier's errors with the actor's.
pub fn independence(
    input: &Input,
    bundle: &Bundle,
    settings: independence::Settings,
) -> Result<Results<Cited<Independence>>, Error> {
    check_outcomes(&input.mapping, &input.selection, false)?;
    let mut dataset = input.open()?;
    dataset.demands_mut().one_version = true;
    let judge = |input: &Input| {
        let counts =
            dataset.count(&input.query(independence_reading(settings), None, Vec::new()))?;
        Ok::<_, Error>(Results::new(independence::all(&counts, bundle, settings)?, |result| {
            result.verdict
        }))
    };
    let results = judge(input)?;
    if results.verdict == Verdict::Pass {
        let fails = |own: &Input| judge(own).is_ok_and(|it| it.verdict == Verdict::Fail);
        check_none_fails_alone((input, &dataset), |it| it == Names::Judge, fails)?;
    }
    Ok(results)
}

/// What a comparison leaves to its user, beyond the backtest's settings.
#[derive(Clone, Copy, Debug)]
pub struct CompareOptions {
    /// The acceptable rises.
    pub margins: Margins,
    /// Whether the actions themselves changed, so that a changed label is a real change.
    pub new_actor: bool,
    /// How many ids of each kind to list.
    pub listed: usize,
}

/// Pairs two sets by id, and judges the change.
pub fn compare(
    [before, after]: [&Input; 2],
    bundle: &Bundle,
    tier: Option<Tier>,
    settings: &backtest::Settings,
    options: CompareOptions,
) -> Result<Results<Compared>, Error> {
    let (old_set, new_set) = (before.open()?, after.open_sample(bundle, tier, settings)?);
    let old = old_set.cases(&before.query(Reading::Verdicts, tier, Vec::new()))?;
    let new = new_set.cases(&after.query(Reading::Verdicts, tier, Vec::new()))?;
    let mut pairings = laas_evalset::pair(&old, &new, options.new_actor, options.listed)?;
    let counts = new.counts()?;

    // A verifier or tier that has vanished from the later set still gets a result.
    let mut subjects = backtest::subjects(&counts, bundle, tier)?;
    let vanished: Vec<_> =
        pairings.iter().map(|p| (p.counts.verifier.clone(), p.counts.tier.or(tier))).collect();
    let vanished =
        vanished.iter().filter_map(|(verifier, tier)| Some((verifier.as_deref(), (*tier)?)));
    subjects.extend(vanished.filter(|(_, tier)| bundle.tolerance(*tier).is_some()));
    subjects.sort_unstable();
    subjects.dedup();

    let judge = |(verifier, tier): (Option<&str>, Tier)| {
        let matches = |paired: &Paired| {
            paired.verifier.as_deref() == verifier && paired.tier.is_none_or(|t| t == tier)
        };
        let found = pairings.iter_mut().find(|pairing| matches(&pairing.counts));
        let (paired, cases) =
            found.map(|p| (p.counts.clone(), std::mem::take(&mut p.cases))).unwrap_or_default();
        let backtest = backtest::one(&counts, verifier, tier, bundle, settings)?;
        Ok(Compared {
            comparison: laas_engine::compare::compare(&paired, backtest, options.margins)?,
            cases,
        })
    };
    let results = subjects.into_iter().map(judge).collect::<Result<_, Error>>()?;
    Ok(Results::new(results, |result| result.comparison.verdict))
}

/// Whether `laas suite` made any of the selected rows.
pub(crate) fn has_made_up_cases(dataset: &Dataset, query: &Query) -> Result<bool, Error> {
    if !dataset.has_column(laas_engine::negative::ORIGIN) {
        return Ok(false);
    }
    let slice_by = vec![laas_engine::negative::ORIGIN.to_owned()];
    let counts = dataset.count(&Query { slice_by, listed: 0, ..query.clone() })?;
    let mut slices = counts.groups.iter().flat_map(|group| &group.slices);
    Ok(slices.any(|slice| slice.value.as_deref() == Some(laas_engine::negative::MADE_UP)))
}
