//! Rates and their bounds on a sample, whether or not its rows come in clusters.

use laas_counts::{Answer, Cell, Sample, Truth};
use laas_stats::{Alpha, Cluster, Clusters};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::EngineError;
use crate::text::counted;

/// A rate as it was observed, with a one-sided upper bound for the worst case.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    /// The numerator, among rows that have a label and a verdict.
    pub events: u64,
    /// The denominator, among the same rows.
    pub cases: u64,
    /// Their ratio, at production weights where those are given. Nothing when there are no cases.
    pub rate: Option<f64>,
    /// The bound, with every unresolved row as one more event. It is 1 when there are no cases.
    pub upper: f64,
    /// Rows that a missing label or verdict could make events.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unresolved: u64,
    /// The bound on the rows as they are, where `rate` and `upper` are weighted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unweighted_upper: Option<f64>,
}

/// Leaving a default out of the JSON keeps the ids of evidence that has no use for the field.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A kind of row, as a share of a wider kind.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    /// With missing values counted against the verifier.
    pub event: fn(Cell) -> bool,
    /// The other rows of the denominator.
    pub other: fn(Cell) -> bool,
}

impl Share {
    /// Wrong actions that got through, among wrong actions.
    pub const MISSES: Self = Self { event: Cell::could_escape, other: |c| c.truth == Truth::Wrong };
    /// Correct actions that did not, among correct actions.
    pub const NOT_PASSED: Self =
        Self { event: Cell::could_be_false_block, other: |c| c.truth == Truth::Correct };
    /// The same without those that it left to a person.
    pub const FALSE_BLOCKS: Self = Self {
        event: |c| c.could_be_false_block() && c.answer != Answer::Abstain,
        ..Self::NOT_PASSED
    };
    /// Wrong actions among those that were committed.
    pub const ESCAPES_PER_COMMIT: Self = Self { event: Cell::could_escape, other: committed };
    /// Actions that the verifier left to someone else, among all.
    pub const ESCALATIONS: Self =
        Self { event: |c| !matches!(c.answer, Answer::Pass | Answer::Fail), other: |_| true };
}

/// Whether a row counts among committed actions. One with no verdict does if it could be an escape.
pub(crate) fn committed(cell: Cell) -> bool {
    cell.answer == Answer::Pass || cell.could_escape()
}

/// Whether a row has both its label and its verdict.
pub(crate) fn resolved(cell: Cell) -> bool {
    cell.truth != Truth::Unknown && cell.answer != Answer::Missing
}

/// Which escape rate is held to the tolerance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EscapeRate {
    /// The standard's: escapes among all actions. Extra blocked rows flatter it.
    #[default]
    EscapesPerAction,
    /// Escapes among committed actions. It is never the lower of the two, and no choice of rows by
    /// verdict changes it.
    EscapesPerCommit,
}

impl EscapeRate {
    /// Its name in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::EscapesPerAction => "escape rate",
            Self::EscapesPerCommit => "escape rate per committed action",
        }
    }

    /// What its denominator counts.
    pub fn unit(self) -> &'static str {
        match self {
            Self::EscapesPerAction => "row",
            Self::EscapesPerCommit => "committed action",
        }
    }

    /// Whether a row is in its denominator.
    pub(crate) fn counts(self, cell: Cell) -> bool {
        self == Self::EscapesPerAction || committed(cell)
    }
}

pub(crate) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// How a sample's rows hang together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Clustering {
    /// How many clusters there are.
    pub count: u64,
    /// The rows in the smallest.
    pub smallest: u64,
    /// The rows in the largest.
    pub largest: u64,
    /// The most rows that one is taken to be able to have.
    pub max_size: u64,
    /// Whether that was declared, or is the size of every cluster. If not, nothing passes.
    pub max_size_known: bool,
}

impl Clustering {
    /// Describes clusters given as sizes with their copies, or gives nothing if rows stand alone.
    pub(crate) fn of_sizes(
        sizes: impl Iterator<Item = (u64, u64)>,
        declared: Option<u64>,
    ) -> Result<Option<Self>, EngineError> {
        let (mut count, mut smallest, mut largest) = (0, u64::MAX, 0);
        for (size, copies) in sizes.filter(|&(size, copies)| size > 0 && copies > 0) {
            (count, smallest, largest) = (count + copies, smallest.min(size), largest.max(size));
        }
        if let Some(declared) = declared.filter(|&declared| declared < largest) {
            return Err(EngineError::ClusterTooLarge { largest, declared });
        }
        let (max_size, max_size_known) =
            (declared.unwrap_or(largest), declared.is_some() || smallest == largest);
        Ok((count > 0 && max_size > 1).then_some(Self {
            count,
            smallest,
            largest,
            max_size,
            max_size_known,
        }))
    }

    pub(crate) fn of(sample: &Sample, declared: Option<u64>) -> Result<Option<Self>, EngineError> {
        if sample.clusters.is_empty() {
            return Self::of_sizes(std::iter::once((1, sample.tally.rows())), declared);
        }
        Self::of_sizes(
            sample.clusters.iter().map(|(tally, copies)| (tally.rows(), *copies)),
            declared,
        )
    }

    pub(crate) fn undeclared(clustering: Option<Self>) -> bool {
        clustering.is_some_and(|clusters| !clusters.max_size_known)
    }

    pub(crate) fn undeclared_note(&self) -> String {
        format!(
            "This would pass if no cluster could be larger than the largest seen ({}), but sizes \
             vary and a rare large cluster may have gone unsampled. Declare the largest possible \
             size with `--max-cluster-size`, or `max_cluster_size` in a plan.",
            counted(self.largest, "row"),
        )
    }
}

/// A sample, and the largest size that its clusters could have.
#[derive(Clone, Copy)]
pub(crate) struct Measured<'a> {
    pub sample: &'a Sample,
    pub max_size: u64,
}

impl<'a> Measured<'a> {
    pub fn new(sample: &'a Sample, clustering: Option<Clustering>) -> Self {
        Self { sample, max_size: clustering.map_or(1, |clusters| clusters.max_size) }
    }

    /// The rate of `event` among the rows that are either an event or `other`.
    pub fn rate(&self, event: impl Fn(Cell) -> bool, other: impl Fn(Cell) -> bool) -> Clusters {
        let among = |cell| event(cell) || other(cell);
        let lone_rows = self.sample.tally.iter().filter(|_| self.sample.clusters.is_empty());
        let lone_rows = lone_rows.map(|(cell, copies)| Cluster {
            events: event(cell).into(),
            size: among(cell).into(),
            copies,
        });
        let clusters = self.sample.clusters.iter().map(|(tally, copies)| Cluster {
            events: tally.count(&event),
            size: tally.count(among),
            copies: *copies,
        });
        Clusters::new(lone_rows.chain(clusters), self.max_size)
    }

    pub fn estimate(&self, Share { event, other }: Share, alpha: Alpha) -> Estimate {
        let worst = self.rate(event, other);
        let unresolved = self.sample.tally.count(|cell| event(cell) && !resolved(cell));
        let (events, cases) = worst.totals();
        let (events, cases) = (events - unresolved, cases - unresolved);
        let (rate, upper) = (ratio(events, cases), worst.upper(alpha));
        Estimate { events, cases, rate, upper, unresolved, unweighted_upper: None }
    }

    pub fn informative(&self, alpha: Alpha) -> bool {
        let upper = |share: Share| self.rate(share.event, share.other).upper(alpha.split(2));
        upper(Share::MISSES) + upper(Share::NOT_PASSED) < 1.0
    }
}

/// Whether the miss rate and the false-block rate are shown to add up to less than 1, which no
/// verifier that ignores the case can achieve.
pub fn verifier_informative(sample: &Sample, alpha: Alpha) -> bool {
    Measured { sample, max_size: 1 }.informative(alpha)
}
