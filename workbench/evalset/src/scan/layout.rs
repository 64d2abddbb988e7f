//! Which columns a query reads, and where each file keeps them.

use std::collections::BTreeSet;

use laas_counts::Member;

use super::Spelling;
use crate::lookalikes::may_hold_versions;
use crate::{
    Dataset, Demands, Query, Reading, ScanError, Source, Usage, column, in_every_source,
    normalize_name,
};

/// What a categorical column is read for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    Truth,
    Verdict,
    OwnTruth,
    Tier,
    Verifier,
    Actor,
    Epoch,
    Slice,
    /// The verdict, only to tell whether a score is of a call that answered.
    Answered,
    /// A verifier's version, of which it may have only one.
    Version,
    /// Only rows with this value are selected.
    Filter(String),
}

/// The columns to read. A batch holds the id, the cluster and the number, if any, and then the
/// categories.
pub(crate) struct Layout {
    pub has_cluster: bool,
    pub is_stack: bool,
    pub number: Option<String>,
    pub demands: Demands,
    /// Whether the user has said that no call failed.
    pub has_no_failed_calls: bool,
    pub categories: Vec<(String, Role)>,
    /// For each source, where it keeps those columns.
    positions: Vec<Vec<(usize, Usage)>>,
}

impl Layout {
    pub fn new(dataset: &Dataset, query: &Query) -> Result<Self, ScanError> {
        let present =
            |name: &str| in_every_source(dataset.sources(), name, |it| it.position(name).is_some());
        let mut categories = Vec::new();
        let mut add = |name: &str, role: Role, wanted: bool| {
            categories.extend(wanted.then(|| (normalize_name(name), role)));
        };

        let attempts = query.reading == Reading::Attempts && present(column::VERIFIER_TRUTH)?;
        let members = query.selection.scorecard.as_ref().map(|card| &card.members);
        let (verdicts, scores) = match (members, &query.reading) {
            (Some(members), _) => {
                let scores = members.iter().any(|member| member.score.is_some());
                (!scores || members.iter().any(Member::uses_verdicts), scores)
            }
            (None, Reading::Outputs) => {
                let uneven = |_: &_| log::warn!("only some files have a `score`, so none is used");
                let scores = present(column::SCORE).inspect_err(uneven).unwrap_or(false);
                (!scores || present(column::VERDICT)?, scores)
            }
            (None, Reading::Labels | Reading::Times(_)) => (false, false),
            (None, Reading::Scores) => (false, true),
            (None, _) => (!attempts || present(column::VERDICT)?, false),
        };
        let pooled = matches!(
            query.reading,
            Reading::Attempts | Reading::PooledVerdicts | Reading::Times(_)
        );
        let stack = query.selection.all_of.len() > 1;
        let labelled = !matches!(query.reading, Reading::Pool | Reading::Times(_))
            || present(column::GROUND_TRUTH)?;
        add(column::GROUND_TRUTH, Role::Truth, labelled);
        add(column::VERDICT, Role::Verdict, verdicts);
        add(column::VERIFIER_TRUTH, Role::OwnTruth, attempts);
        add(column::CT, Role::Tier, !pooled && present(column::CT)?);
        add(column::VERIFIER_ID, Role::Verifier, stack || present(column::VERIFIER_ID)?);
        add(column::ACTOR_ID, Role::Actor, present(column::ACTOR_ID)?);
        add(column::EPOCH, Role::Epoch, present(column::EPOCH)?);
        let has_verdicts = matches!(present(column::VERDICT), Ok(true));
        add(column::VERDICT, Role::Answered, scores && !verdicts && has_verdicts);
        if dataset.demands.one_version && !dataset.ruled_out.contains(&column::VERIFIER_VERSION) {
            let names = dataset.sources().iter().flat_map(|source| source.columns());
            let names: BTreeSet<_> = names.collect();
            for name in names.into_iter().filter(|name| may_hold_versions(name)) {
                add(name, Role::Version, present(&normalize_name(name))?);
            }
        }
        query.slice_by.iter().for_each(|name| add(name, Role::Slice, true));
        for (name, value) in &query.selection.filters {
            add(name, Role::Filter(value.clone()), true);
        }

        let has_cluster = present(column::CLUSTER)?;
        super::unused_columns::check(dataset, !dataset.shows_inputs())?;
        let number = match &query.reading {
            _ if scores => Some(column::SCORE.to_owned()),
            Reading::VerdictsOrderedBy(name) | Reading::Times(name) => Some(normalize_name(name)),
            _ => None,
        };
        let as_stored = dataset.id_spelling == Spelling::AsStored;
        let id = (column::ACTION_ID, if as_stored { Usage::FirstReleasedId } else { Usage::Value });
        let values = [has_cluster.then_some(column::CLUSTER), number.as_deref()];
        let values = values.into_iter().flatten().map(|name| (name, Usage::Value));
        let wanted: Vec<_> = std::iter::once(id)
            .chain(values)
            .chain(categories.iter().map(|(name, _)| (name.as_str(), Usage::Category)))
            .collect();
        let positions = dataset.sources().iter().map(|source| locate(source.as_ref(), &wanted));
        Ok(Self {
            has_cluster,
            is_stack: stack,
            positions: positions.collect::<Result<_, _>>()?,
            number,
            demands: dataset.demands,
            has_no_failed_calls: dataset.ruled_out.contains(&column::ERROR),
            categories,
        })
    }

    pub fn has(&self, role: &Role) -> bool {
        self.categories.iter().any(|(_, held)| held == role)
    }

    /// Whether every file keeps whole numbers in the column that is `at` this place in a batch.
    pub fn holds_only_numbers(&self, dataset: &Dataset, at: usize) -> bool {
        let mut sources = dataset.sources().iter().zip(&self.positions);
        sources.all(|(source, held)| {
            let stored = held.get(at).and_then(|(at, _)| source.data_type(*at));
            stored.is_some_and(|kind| kind.is_signed_integer())
        })
    }

    pub fn positions(&self, source: usize) -> &[(usize, Usage)] {
        self.positions.get(source).map(Vec::as_slice).unwrap_or_default()
    }
}

fn locate(source: &dyn Source, wanted: &[(&str, Usage)]) -> Result<Vec<(usize, Usage)>, ScanError> {
    let file = || source.name().to_owned();
    let names: Vec<_> = source.columns().iter().map(|name| normalize_name(name)).collect();
    let positions = wanted.iter().map(|&(name, usage)| {
        // pandas reads a second `x` as `x.1`.
        let is_named = |held: &str| {
            held == name || names.iter().any(|n| n == name) && held.strip_suffix(".1") == Some(name)
        };
        let mut matches = names.iter().enumerate().filter(|(_, held)| is_named(held));
        let column = name.to_owned();
        match (matches.next(), matches.next()) {
            (Some((at, _)), None) => Ok((at, usage)),
            (Some(_), Some(_)) => Err(ScanError::AmbiguousColumn { file: file(), column }),
            _ => Err(ScanError::MissingColumn {
                file: file(),
                column,
                found: source.columns().to_vec(),
            }),
        }
    });
    positions.collect()
}
