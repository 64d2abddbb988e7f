//! Gives meaning to a combination of values: checks its labels and finds its group.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;
use laas_counts::canonical::{canonical, could_be_same, is_placeholder, may_select};
use laas_counts::{Answer, Cell, Counts, Origin, Truth};
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Layout, Role};
use super::left_out::Filtered;
use crate::groups::{Group, Tag};
use crate::{ANY_VALUE, Place, Query, ScanError, column, quoted_list};

const MAX_GROUPS: usize = 250_000;

/// Exporters write one version as `2.0.0`, `v2.0.0` or `2.0`.
fn bare_version(text: &str) -> &str {
    text.trim_start_matches(['v', 'V']).trim_end_matches(".0")
}

/// What a combination of values stands for.
#[derive(Clone)]
pub(crate) struct Meaning {
    /// Its group and cell, unless the query leaves it out.
    pub tag: Option<Tag>,
    /// Its verifier, actor and epoch, within which an id must be unique.
    pub owner: Box<[u8]>,
    /// The hash of `owner`.
    pub salt: u64,
    pub tier: Option<laas_policy::Tier>,
    /// Nothing if the query has no filter.
    pub filtered: Option<Box<Filtered>>,
    pub reply: Reply,
}

/// What a row's verdict shows of its call. A call that failed often has the score 0, so a score
/// counts only if no row of its verifier shows more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reply {
    #[default]
    Error,
    Empty,
    Answer,
}

#[derive(Default)]
struct Entries {
    groups: HashMap<Group, u32>,
    /// The values met in each column that the query selects on, by the column's position.
    seen: HashMap<usize, BTreeSet<String>>,
    /// Each verifier, with its version where the query selects one.
    candidates: BTreeSet<(Option<String>, Option<String>)>,
    selected_verifiers: BTreeSet<Option<String>>,
    version_of: HashMap<(Option<String>, String), String>,
    actor_of: HashMap<Option<String>, Option<String>>,
}

/// What all threads have found so far.
pub(crate) struct Catalog<'a> {
    layout: &'a Layout,
    query: &'a Query,
    /// For each category, the values that select a row. None means all.
    wanted: Vec<Vec<String>>,
    entries: Mutex<Entries>,
    /// Set once some verifier has selected rows of two actors.
    pub pools_actors: AtomicBool,
}

/// The finished catalog.
pub(crate) struct Found {
    pub groups: Vec<Group>,
    pub verifiers: Vec<Option<String>>,
    pub verifiers_in_set: u64,
}

impl Found {
    /// Everything but the groups' counts and the listed cases.
    pub fn outline(&self, layout: &Layout, origin: Origin) -> Counts {
        Counts {
            origin,
            verifiers_in_set: self.verifiers_in_set,
            verifiers: self.verifiers.clone(),
            has_tiers: layout.has(&Role::Tier),
            has_verdicts: layout.has(&Role::Verdict),
            has_own_truth: layout.has(&Role::OwnTruth),
            groups: Vec::new(),
            listed: Vec::new(),
        }
    }
}

impl<'a> Catalog<'a> {
    pub fn new(layout: &'a Layout, query: &'a Query) -> Self {
        let selection = &query.selection;
        let wanted = |(_, role): &(String, Role)| {
            let values = match role {
                Role::Verifier if selection.all_of.is_empty() => selection.verifier.as_slice(),
                Role::Verifier => &selection.all_of,
                Role::Actor => selection.actor.as_slice(),
                Role::Filter(value) if value != ANY_VALUE => std::slice::from_ref(value),
                _ => &[],
            };
            values.iter().map(|value| canonical(value).into_owned()).collect()
        };
        let wanted = layout.categories.iter().map(wanted).collect();
        Self {
            layout,
            query,
            wanted,
            entries: Mutex::default(),
            pools_actors: AtomicBool::new(false),
        }
    }

    /// `values` are in the order of the layout's categories.
    pub fn interpret(
        &self,
        values: &[&[u8]],
        place: impl Fn() -> Place,
    ) -> Result<Meaning, ScanError> {
        let mut cell =
            Cell { truth: Truth::Unknown, answer: Answer::Missing, own_truth: Truth::Unknown };
        let verifier = self.query.selection.verifier.clone();
        let mut group =
            Group { verifier, actor: None, epoch: None, tier: None, slices: Vec::new() };
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        // The first column that has to have some value, and has none.
        let (mut selected, mut lacking, mut version) = (true, None, None);
        let (mut refusing_filters, mut versions, mut reply) =
            (Vec::new(), Vec::new(), Reply::Answer);

        for (at, ((name, role), value)) in self.layout.categories.iter().zip(values).enumerate() {
            let refuse = |expected, fix| {
                let value = String::from_utf8_lossy(value).into_owned();
                ScanError::Value { place: place(), column: name.clone(), value, expected, fix }
            };
            let text = str::from_utf8(value).map_err(|_| refuse("text", "store it as UTF-8"))?;
            let text = &*canonical(text);
            let given = Some(text).filter(|text| !text.is_empty());
            let required = || {
                let missing = || ScanError::MissingValue { place: place(), column: name.clone() };
                given.map(str::to_owned).ok_or_else(missing)
            };
            let unknown = |expected| ScanError::UnknownLabel {
                place: place(),
                column: name.clone(),
                value: text.to_owned(),
                expected,
                seen: vec![text.to_owned()],
            };
            let truth = || {
                let truth = given.map_or(Some(Truth::Unknown), Truth::from_label);
                truth.ok_or_else(|| unknown("`correct` or `wrong`"))
            };
            if matches!(role, Role::Verdict | Role::Answered)
                && self.layout.number.as_deref() == Some(column::SCORE)
            {
                reply =
                    match text {
                        "" => Reply::Empty,
                        _ if let Some(said) = Answer::from_label(text) => {
                            if said == Answer::Missing { Reply::Error } else { Reply::Answer }
                        }
                        "true" | "false" | "1" | "0" => Reply::Answer,
                        _ if self.layout.demands.todays_rules && *role == Role::Answered => {
                            return Err(unknown(
                                "known to be an answer, so its score may not be one",
                            ));
                        }
                        _ => Reply::Answer,
                    };
            }
            match role {
                Role::Answered => {}
                Role::Version => versions.push((name.clone(), text.to_owned())),
                Role::Truth => cell.truth = truth()?,
                Role::OwnTruth => cell.own_truth = truth()?,
                Role::Verdict => {
                    let expected = "`pass`, `fail`, `abstain`, `indeterminate` or `error`";
                    let answer = given.map_or(Some(Answer::Missing), Answer::from_label);
                    cell.answer = answer.ok_or_else(|| unknown(expected))?;
                }
                Role::Tier => {
                    let tier = required()?.parse();
                    group.tier = Some(tier.map_err(|_| refuse("a tier", "write 0, 1, 2, 3 or 4"))?);
                }
                Role::Verifier => group.verifier = Some(required()?),
                Role::Actor => group.actor = Some(required()?),
                Role::Epoch => group.epoch = Some(required()?),
                Role::Slice => {
                    let labels = [column::GROUND_TRUTH, column::VERDICT, column::VERIFIER_TRUTH];
                    let is_label = labels.contains(&name.as_str());
                    let spell =
                        |text: &str| if is_label { text.to_lowercase() } else { text.into() };
                    group.slices.push(given.map(spell));
                }
                Role::Filter(value) if value == ANY_VALUE => {
                    lacking = lacking.or(given.is_none_or(is_placeholder).then_some(name))
                }
                // A row that cannot say whether it belongs must not drop out quietly.
                Role::Filter(_) if name == column::VERIFIER_VERSION => version = Some(required()?),
                Role::Filter(_) => drop(required()?),
            }
            let wanted = self.wanted(at);
            // `None` can name a region, but no party.
            let is_nobody = matches!(role, Role::Verifier | Role::Actor)
                && self.layout.demands.todays_rules
                && ["none", "na", "n/a"].iter().any(|word| text.eq_ignore_ascii_case(word));
            if !wanted.is_empty()
                && (is_placeholder(text) || is_nobody)
                && !wanted.iter().any(|value| value == text)
            {
                return Err(refuse("a value", "fill it in: the row may be one of those selected"));
            }
            let is_left_out =
                matches!(role, Role::Filter(_)) && (given.is_none() || is_placeholder(text));
            if *role == Role::Verifier || is_left_out || !wanted.is_empty() {
                entries.seen.entry(at).or_default().insert(text.to_owned());
                let is_wanted = wanted.is_empty() || wanted.iter().any(|value| value == text);
                match role {
                    Role::Filter(_) if !is_wanted => refusing_filters.push(name),
                    _ => selected &= is_wanted,
                }
            }
        }

        let is_at_tier =
            group.tier.zip(self.query.tier).is_none_or(|(held, wanted)| held == wanted);
        let is_watched = selected
            && is_at_tier
            && self.layout.demands.todays_rules
            && !self.query.selection.filters.is_empty();
        selected &= refusing_filters.is_empty();
        refusing_filters.extend(lacking);
        let filtered = (is_watched && refusing_filters.len() <= 1).then(|| {
            Box::new(Filtered {
                verifier: group.verifier.clone(),
                left_out_by: refusing_filters.pop().cloned(),
                cell,
            })
        });

        // A failed call often leaves the verifier's other fields empty, and so does a pass.
        let may_be_passed = !cell.answer.blocks() && self.layout.has(&Role::Verdict);
        if let Some(column) =
            lacking.filter(|_| selected && may_be_passed && cell.truth == Truth::Wrong)
        {
            return Err(ScanError::EscapeLeftOut { place: place(), column: column.clone() });
        }
        selected &= lacking.is_none();

        // Only one version is selected, so the others may have judged the same cases.
        let owner =
            format!("{:?}", (&group.verifier, &group.actor, &group.epoch, &version)).into_bytes();
        entries.candidates.insert((group.verifier.clone(), version));
        let (salt, tier) = (xxh3_64(&owner), group.tier);
        let mut meaning = Meaning { tag: None, salt, owner: owner.into(), tier, filtered, reply };
        if selected {
            entries.selected_verifiers.insert(group.verifier.clone());
        }
        if selected && is_at_tier {
            // A verdict of no stated version may be any version's. A failed call often states none.
            let is_answered = match self.layout.has(&Role::Verdict) {
                true => cell.answer != Answer::Missing,
                false => meaning.reply == Reply::Answer,
            };
            for (column, version) in
                versions.into_iter().filter(|it| is_answered || !it.1.is_empty())
            {
                let first = entries
                    .version_of
                    .entry((group.verifier.clone(), column.clone()))
                    .or_insert(version.clone());
                if *first != version {
                    let mut versions = [first.clone(), version];
                    versions.sort_unstable();
                    return Err(ScanError::SeveralVersions { column, versions });
                }
            }
            let actor =
                entries.actor_of.entry(group.verifier.clone()).or_insert(group.actor.clone());
            self.pools_actors.fetch_or(*actor != group.actor, Relaxed);
            let next = entries.groups.len() as u32;
            meaning.tag = Some(Tag::new(*entries.groups.entry(group).or_insert(next), cell.code()));
            if entries.groups.len() > MAX_GROUPS {
                let what = "groups of verifier, actor, epoch, tier and slice";
                return Err(ScanError::Limit { what, limit: MAX_GROUPS as u64 });
            }
        }
        Ok(meaning)
    }

    fn wanted(&self, category: usize) -> &[String] {
        self.wanted.get(category).map(Vec::as_slice).unwrap_or_default()
    }

    /// Ends the scan. A selection that matched nothing is a mistake, not an empty sample.
    pub fn finish(&self) -> Result<Found, ScanError> {
        let mut entries =
            std::mem::take(&mut *self.entries.lock().unwrap_or_else(PoisonError::into_inner));
        let verifiers_in_set = entries.candidates.len().max(1) as u64;
        for (at, (column, role)) in self.layout.categories.iter().enumerate() {
            let seen = entries.seen.remove(&at).unwrap_or_default();
            if let Some(value) = self.wanted(at).iter().find(|value| !seen.contains(*value)) {
                let (column, value) = (column.clone(), value.clone());
                return Err(ScanError::NoMatch {
                    column,
                    value,
                    found: seen.into_iter().collect(),
                });
            }
            let wanted = self.wanted(at);
            // A verifier's or an actor's name is often part of another's.
            let is_near = |value: &str, held: &str| match role {
                Role::Filter(_)
                    if column == column::VERIFIER_VERSION
                        && bare_version(value) == bare_version(held) =>
                {
                    true
                }
                Role::Filter(_) => may_select(value, held),
                // A gateway puts the provider before a model's name.
                _ => {
                    let is_prefixed = |bare: &str, whole: &str| {
                        whole.rsplit_once('/').is_some_and(|(_, name)| could_be_same(bare, name))
                    };
                    could_be_same(value, held)
                        || self.layout.demands.todays_rules
                            && (is_prefixed(value, held) || is_prefixed(held, value))
                }
            };
            let near = |held: &&String| {
                !wanted.contains(held) && wanted.iter().any(|value| is_near(value, held))
            };
            if let Some(other) = seen.iter().find(near) {
                return Err(ScanError::TwoSpellings {
                    column: column.clone(),
                    other: other.clone(),
                });
            }
            // No list of spellings is complete, so the user sees what the filter did not take.
            if matches!(role, Role::Filter(_) | Role::Actor) && seen.len() > wanted.len() {
                let others = seen.iter().filter(|held| !wanted.contains(held));
                let others =
                    if wanted.is_empty() { "missing".to_owned() } else { quoted_list(others) };
                log::warn!("left out the rows whose `{column}` is {others}");
            }
        }
        let mut groups: Vec<_> = entries.groups.into_iter().collect();
        groups.sort_unstable_by_key(|(_, number)| *number);
        let mut verifiers: Vec<_> = entries.selected_verifiers.into_iter().collect();
        if verifiers.is_empty() {
            verifiers.push(self.query.selection.verifier.clone());
        }
        Ok(Found {
            groups: groups.into_iter().map(|(g, _)| g).collect(),
            verifiers,
            verifiers_in_set,
        })
    }
}
