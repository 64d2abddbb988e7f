//! The results of the jobs that read an eval set and record nothing.

use std::path::{Component, Path, PathBuf};

use laas_counts::{CaseLists, ListedCase};
use laas_engine::backtest::{Backtest, StackSummary};
use laas_engine::compare::Comparison;
use laas_engine::monitor::{Monitoring, NotJudged};
use laas_engine::{Cited, Verdict};
use serde::Serialize;

/// Several results and the worst of their verdicts.
#[derive(Clone, Debug, Serialize)]
pub struct Results<T> {
    /// The worst.
    pub verdict: Verdict,
    /// By verifier, then tier.
    pub results: Vec<T>,
}

impl<T> Results<T> {
    /// Some results, each of which has a verdict.
    pub fn new(results: Vec<T>, verdict: impl Fn(&T) -> Verdict) -> Self {
        Self { verdict: Verdict::worst(results.iter().map(verdict)), results }
    }
}

/// A comparison, and the first ids behind its counts.
#[derive(Clone, Debug, Serialize)]
pub struct Compared {
    /// The comparison.
    #[serde(flatten)]
    pub comparison: Comparison,
    /// The ids.
    pub cases: CaseLists,
}

/// Each verifier version at each tier, in production.
#[derive(Clone, Debug, Serialize)]
pub struct Monitored {
    /// The tiers that have a tolerance, or the one asked for.
    #[serde(flatten)]
    pub judged: Results<Monitoring>,
    /// The outcomes at any other tier.
    pub not_judged: Vec<NotJudged>,
}

/// Where an audit stands.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/auditing.md describes the fields")]
pub struct Audited {
    pub name: String,
    pub dry_run: bool,
    pub done: bool,
    pub sheet: Option<PathBuf>,
    pub labels: u64,
    pub passed_labels: u64,
    pub waiting: u64,
    pub waiting_ids: Vec<String>,
    pub disagreements: Option<PathBuf>,
    pub disputed_ids: Vec<String>,
    pub shown_columns: Vec<String>,
    pub hidden_columns: Vec<String>,
    #[serde(flatten)]
    pub result: Backtest,
}

/// Results by tier. Usable verifiers come first, since blocking everything meets any tolerance. Then
/// come passes, and then the lowest bound.
pub fn ranked(results: &[Cited<Backtest>]) -> Vec<&Cited<Backtest>> {
    let bound = |r: &Backtest| r.residual_error_bound.unwrap_or(r.bounds.clopper_pearson);
    let class = |r: &Backtest| (r.ct, !r.is_usable(), r.verdict != Verdict::Pass);
    let mut ranked: Vec<_> = results.iter().collect();
    ranked.sort_by(|a, b| class(a).cmp(&class(b)).then(bound(a).total_cmp(&bound(b))));
    ranked
}

/// A verifier, or a stack of them, on some cases taken as plain rows.
#[derive(Clone, Debug)]
pub struct OnCases {
    /// The verifiers.
    pub verifiers: Vec<String>,
    /// How many cases.
    pub cases: u64,
    /// Those that escaped, or could have.
    pub escapes: u64,
    /// The upper bound on their share.
    pub upper: f64,
    /// Those that were correct.
    pub correct: u64,
    /// Those of the correct ones that did not get a pass.
    pub not_passed: u64,
}

/// The best usable verifiers of a ranking, set against each other.
#[derive(Clone, Debug)]
pub struct Leaders {
    /// Each on the cases that all of them judged, best first. Empty if those are all the cases.
    pub on_shared_cases: Vec<OnCases>,
    /// The best usable pairs, each on the cases that both judged.
    pub pairs: Vec<OnCases>,
    /// How their misses go together, if there are three or more.
    pub misses: Option<StackSummary>,
}

/// What is known of a result's data. The default, knowing nothing, still makes a report.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The names of its files.
    pub files: Vec<String>,
    /// The first cases that are worth looking up.
    pub listed: Vec<ListedCase>,
    /// How the leading verifiers compare.
    pub leaders: Option<Leaders>,
    /// In a comparison, whether the actions themselves were said to have changed.
    pub new_actor: bool,
    /// In a comparison, whether it names versions in the registry and not files.
    pub is_from_registry: bool,
}

impl Context {
    /// Knows only what the files are called. A path that leads outside the current folder may be
    /// private, so then the folders that all of them share are left out.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let paths: Vec<_> = paths.into_iter().collect();
        let is_local = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
        let outside = paths.iter().find(|path| !path.components().all(is_local));
        let mut above = outside.into_iter().flat_map(|path| path.ancestors().skip(1));
        let shared = above.find(|folder| paths.iter().all(|path| path.starts_with(folder)));
        let name = |path: &&PathBuf| {
            let rest = path.strip_prefix(shared.unwrap_or(Path::new(""))).unwrap_or(path);
            let own = path.file_name().map_or(Path::new("."), Path::new);
            let plain = rest.components().all(is_local) && rest.components().count() <= 2;
            if outside.is_none() || plain { rest } else { own }.display().to_string()
        };
        Self { files: paths.iter().map(name).collect(), ..Self::default() }
    }
}
