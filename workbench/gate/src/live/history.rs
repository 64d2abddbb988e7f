//! What earlier rules still mean. Pinning new rules, or older ones again, clears and revives nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use laas_evidence::{Digest, EvidenceId, Name};
use laas_registry::{Event, Ledger, RegistryError, Snapshot};

use super::forerunners::Forerunners;
use super::knowledge::StoredRecord;
use super::rules::{Arguments, Case, ClaimSubject, SCHEMA, Tool, shaped};
use super::{Amount, Period, Rules};
use crate::GateError;

/// How long a tool and its successor under another name may both be in the rules.
const LONGEST_RENAME: Period = Period::days(90);

/// The event from which something in the rules has been as it is now. Pinning older rules again
/// starts it afresh, so that it revives nothing that was signed under them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UnchangedSince {
    pub sequence: u64,
    pub at: Timestamp,
}

impl UnchangedSince {
    pub fn precedes<T>(self, held: &StoredRecord<T>) -> bool {
        let by_the_log = held.intake.as_ref().map(|intake| intake.registry_size >= self.sequence);
        by_the_log.unwrap_or(held.issued >= self.at)
    }
}

pub(crate) fn read_rules(snapshot: &Snapshot, id: EvidenceId) -> Result<Rules, GateError> {
    let stored: serde_json::Value =
        serde_json::from_slice(snapshot.document(id)?.bytes()).unwrap_or_default();
    let schema = stored.get("schema").and_then(|name| name.as_str()).unwrap_or_default();
    RegistryError::check_format(&id.to_string(), schema, SCHEMA)?;
    shaped(stored)
}

pub(crate) fn digest_of(bundle: Option<EvidenceId>, rules: &Rules) -> Digest {
    Digest::of_json(&(bundle, &rules.baseline, &rules.sources, &rules.cases))
}

/// What all of a registry's pins add up to.
#[derive(Default)]
pub(crate) struct History {
    /// The policy's digest, and since when it has been that.
    pub digest: Option<(Digest, UnchangedSince)>,
    /// The same for each case.
    pub cases: HashMap<Name, (Digest, UnchangedSince)>,
    pub forerunners: Forerunners,
    /// For each window, those that it has taken over from, and when each was last added to.
    pub inherited: HashMap<Name, HashMap<Name, Timestamp>>,
    /// For each window, the periods that it has had, and the pin that ended the last rules with each.
    pub periods: HashMap<Name, BTreeMap<Period, UnchangedSince>>,
    /// For each window, the pin that ended the last rules that kept no totals for sessions in it.
    pub sessionless: HashMap<Name, UnchangedSince>,
    /// The same for each tool, and the last rules that gave it no window.
    pub windowless: HashMap<Name, UnchangedSince>,
    /// The same for the last that gave it no `amount`, or read it otherwise.
    pub amountless: HashMap<Name, UnchangedSince>,
    /// The same for each rate that a currency has had. Rules that list none count any as 1.
    pub rates: BTreeMap<(Option<String>, Amount), UnchangedSince>,
    /// The case that last covered each actor and tool, unless rules have since freed them of it.
    pub covered: HashMap<(Name, Name), Name>,
    /// By property, the subjects that any claim has needed it of.
    pub claimed: HashMap<Name, Vec<ClaimSubject>>,
    /// For each tool, the windows that it has left, and when.
    left: HashMap<Name, HashMap<Name, Timestamp>>,
    /// The tools that the rules no longer have, and the pin that dropped each.
    lost: BTreeMap<Name, (Tool, UnchangedSince)>,
    /// The tools that actors no longer have.
    given_up: Vec<GivenUp>,
    /// When each actor was last given each tool.
    gained: HashMap<(Name, Name), UnchangedSince>,
}

/// A tool that an actor lost, or whose name went to what may be another tool.
struct GivenUp {
    actor: Name,
    name: Name,
    was: Tool,
    until: UnchangedSince,
}

impl History {
    pub fn of(snapshot: &Snapshot, ledger: &Ledger) -> Self {
        let (mut history, mut bundle, mut rules) = (Self::default(), None, Rules::default());
        for entry in ledger.entries() {
            let here = UnchangedSince { sequence: entry.sequence, at: entry.recorded_at };
            match &entry.event {
                Event::BundlePinned { bundle: id, .. } => bundle = Some(*id),
                Event::RulesPinned { rules: id, .. } => {
                    // Rules that cannot be read were a change.
                    let new = read_rules(snapshot, *id).unwrap_or_default();
                    history.follow_cases(&rules, &new, here);
                    history.follow_windows(&rules, &new, here);
                    rules = new;
                }
                _ => continue,
            }
            let digest = digest_of(bundle, &rules);
            history.digest =
                history.digest.filter(|(last, _)| *last == digest).or(Some((digest, here)));
        }
        history
    }

    fn follow_cases(&mut self, old: &Rules, rules: &Rules, here: UnchangedSince) {
        let carried = |case: &Case| {
            let digest = Digest::of_json(case);
            // What was shown of one tool says nothing of another that takes its name.
            let has_its_tools = !case.tools.iter().any(|tool| rules.reuses_name(tool, old));
            let same =
                self.cases.get(&case.id).filter(|(last, _)| *last == digest && has_its_tools);
            (case.id.clone(), same.copied().unwrap_or((digest, here)))
        };
        self.cases = rules.cases.iter().map(carried).collect();
        self.forerunners.follow_cases(old, rules);
        self.forerunners.follow_tools(old, rules);
        for claim in rules.claims() {
            for (property, subject) in claim.properties.iter().zip(claim.subject.iter().cycle()) {
                let known = self.claimed.entry(property.clone()).or_default();
                known.retain(|other| other.reference != subject.reference);
                known.push(subject.clone());
            }
        }
        for (actor, tool) in rules.uses() {
            let pair = (actor.clone(), tool.clone());
            match rules.case_for(actor, tool) {
                Some(case) => self.covered.insert(pair, case.id.clone()),
                None => self.covered.remove(&pair),
            };
        }
    }

    /// Notes what the old rules did not count, and the windows and tools that they leave behind.
    fn follow_tools(&mut self, old: &Rules, new: &Rules, here: UnchangedSince) {
        for (name, tool) in &old.tools {
            let now = new.tools.get(name);
            self.windowless.extend(tool.effect_class.is_none().then(|| (name.clone(), here)));
            let unmeasured = tool.amount.is_none() || now.is_some_and(|now| !now.measures_as(tool));
            self.amountless.extend(unmeasured.then(|| (name.clone(), here)));
            let stays = |class: &Name| now.and_then(|now| now.effect_class.as_ref()) == Some(class);
            if let Some(class) = tool.effect_class.as_ref().filter(|class| !stays(class)) {
                self.left.entry(name.clone()).or_default().insert(class.clone(), here.at);
            }
            self.lost.extend(now.is_none().then(|| (name.clone(), (tool.clone(), here))));
        }
    }

    /// A new tool has the past of each lost one that it may be: any with its name or its arguments,
    /// and any that went as it came and is like no other new tool.
    fn follow_renaming(&mut self, old: &Rules, new: &Rules, here: UnchangedSince) {
        let added = new.tools.iter().filter(|(name, _)| !old.tools.contains_key(*name));
        for (name, tool) in added.clone() {
            let may_be = self.lost.iter().filter(|(former, (was, went))| {
                let is_unclaimed =
                    *went == here && !added.clone().any(|(_, other)| other.takes_as(was));
                *former == name
                    || (was.read_only == tool.read_only && (tool.takes_as(was) || is_unclaimed))
            });
            for (former, (was, went)) in may_be {
                let remeasured = (!tool.measures_as(was)).then_some(*went);
                for (ends, own) in
                    [(&mut self.windowless, None), (&mut self.amountless, remeasured)]
                {
                    let last = ends.get(former).max(ends.get(name)).copied().max(own);
                    ends.extend(last.map(|end| (name.clone(), end)));
                }
                for (class, at) in self.left.get(former).cloned().unwrap_or_default() {
                    let known = self.left.entry(name.clone()).or_default();
                    let latest = known.entry(class).or_insert(at);
                    *latest = at.max(*latest);
                }
            }
        }
        self.lost.retain(|name, _| !new.tools.contains_key(name));
    }

    /// A rename may be spread over several pins, in any order, or leave the old tool to other actors.
    fn follow_actors(&mut self, old: &Rules, new: &Rules, here: UnchangedSince) {
        let has = |actor: &Name, name: &Name| new.uses().any(|it| it == (actor, name));
        let gained = new.uses().filter(|own| !old.uses().any(|it| it == *own));
        self.gained.extend(gained.map(|(actor, name)| ((actor.clone(), name.clone()), here)));
        for (actor, name) in old.uses() {
            let Some(was) = old.tools.get(name) else { continue };
            if !has(actor, name) || new.reuses_name(name, old) {
                let (actor, name, was) = (actor.clone(), name.clone(), was.clone());
                self.given_up.push(GivenUp { actor, name, was, until: here });
            }
        }
        for GivenUp { actor, name: former, was, until } in &self.given_up {
            let own = was.effect_class.iter().map(|class| (class.clone(), until.at));
            let windows =
                Vec::from_iter(self.left.get(former).cloned().into_iter().flatten().chain(own));
            // A successor may take other arguments, and be added some time before the old tool goes.
            let gained = |name: &Name| self.gained.get(&(actor.clone(), name.clone()));
            let follows = |name: &Name, tool: &Tool| {
                tool.amount.is_some() == was.amount.is_some()
                    && gained(name) > gained(former)
                    && gained(name).is_some_and(|it| it.at > LONGEST_RENAME.before(until.at))
            };
            let alike = new.tools.iter().filter(|(name, tool)| {
                has(actor, name) && (tool.takes_as(was) || follows(name, tool))
            });
            for (name, tool) in alike {
                // What the old tool did uncounted is unknown for its successor too.
                let remeasured = (!tool.measures_as(was)).then_some(*until);
                for (ends, own) in
                    [(&mut self.windowless, None), (&mut self.amountless, remeasured)]
                {
                    let its = ends.get(former).map(|end| *end.min(until)).max(own);
                    let last = its
                        .filter(|_| was.read_only == tool.read_only && tool.takes_as(was))
                        .max(ends.get(name).copied());
                    ends.extend(last.map(|end| (name.clone(), end)));
                }
                for (class, until) in
                    windows.iter().filter(|it| Some(&it.0) != tool.effect_class.as_ref())
                {
                    let latest = self
                        .left
                        .entry(name.clone())
                        .or_default()
                        .entry(class.clone())
                        .or_insert(*until);
                    *latest = (*until).max(*latest);
                }
            }
        }
    }

    /// A window takes over from those that its tools have left. A new one also takes over from
    /// any that went as it came, since its tools may have been renamed too.
    pub fn follow_windows(&mut self, old: &Rules, new: &Rules, here: UnchangedSince) {
        let at = here.at;
        self.follow_tools(old, new, here);
        self.follow_renaming(old, new, here);
        self.follow_actors(old, new, here);
        for (class, window) in &old.windows {
            self.periods.entry(class.clone()).or_default().insert(window.period, here);
            if window.session_thresholds.is_empty() {
                self.sessionless.insert(class.clone(), here);
            }
        }
        let listed = old.currencies.iter().map(|(code, rate)| (Some(code.clone()), *rate));
        let unlisted =
            (old.currencies.is_empty() && !old.windows.is_empty()).then_some((None, Amount::ONE));
        self.rates.extend(listed.chain(unlisted).map(|rate| (rate, here)));
        let gone = old.windows.keys().filter(|class| !new.windows.contains_key(*class));
        for (name, tool) in &new.tools {
            let Some(class) = &tool.effect_class else { continue };
            let replaced = gone.clone().filter(|_| !old.windows.contains_key(class));
            let left = self.left.get(name).into_iter().flatten();
            let through = replaced.clone().filter_map(|class| self.inherited.get(class)).flatten();
            let earlier = left.chain(through).map(|(class, at)| (class.clone(), *at));
            for (earlier, until) in
                Vec::from_iter(earlier.chain(replaced.map(|class| (class.clone(), at))))
            {
                let known = self.inherited.entry(class.clone()).or_default();
                let latest = known.entry(earlier).or_insert(until);
                *latest = until.max(*latest);
            }
        }
    }
}

impl Tool {
    fn is(&self, other: &Self) -> bool {
        Digest::of_json(self) == Digest::of_json(other)
    }

    /// Whether it reads its amount as an earlier tool did.
    fn measures_as(&self, was: &Self) -> bool {
        self.amount == was.amount && (was.currency.is_none() || self.currency == was.currency)
    }

    /// Whether both list the same arguments, or neither lists any.
    fn takes_as(&self, other: &Self) -> bool {
        self.listed_arguments() == other.listed_arguments()
    }

    pub(super) fn listed_arguments(&self) -> Option<BTreeSet<&String>> {
        match &self.arguments {
            Some(Arguments::Only(names)) => Some(BTreeSet::from_iter(names)),
            _ => None,
        }
    }
}

impl Rules {
    /// Whether a name may now be another tool's: it takes other arguments, or it changed as another
    /// name came to stand for what it was.
    pub(super) fn reuses_name(&self, name: &Name, old: &Self) -> bool {
        let Some((now, was)) = self.tools.get(name).zip(old.tools.get(name)) else { return false };
        let takes_over = |(other, tool): (&Name, &Tool)| match old.tools.get(other) {
            None => tool.takes_as(was),
            Some(before) => {
                !tool.is(before) && (tool.is(was) || tool.takes_as(was) && !tool.takes_as(before))
            }
        };
        let mut others = self.tools.iter().filter(|(other, _)| *other != name);
        !now.takes_as(was) || (!now.is(was) && others.any(takes_over))
    }

    /// An actor who would use a tool under no case, and the case that last covered that.
    pub fn frees(&self, registry: &Snapshot) -> Option<(Name, Name)> {
        let ledger = registry.ledger();
        let here = UnchangedSince { sequence: u64::MAX, at: ledger.entries().last()?.recorded_at };
        let mut history = History::of(registry, ledger);
        let old = ledger.rules().and_then(|id| read_rules(registry, id).ok()).unwrap_or_default();
        history.follow_actors(&old, self, here);
        let History { covered, cases, given_up, gained, .. } = history;
        let is_recent = |it: &UnchangedSince| it.at > LONGEST_RENAME.before(here.at);
        let mut free = self.uses().filter(|(actor, tool)| self.case_for(actor, tool).is_none());
        free.find_map(|(actor, tool)| {
            // A tool that comes as its actor's case or tool goes may be that tool renamed.
            let gained = |name: &Name| gained.get(&(actor.clone(), name.clone()));
            let is_new = gained(tool) == Some(&here) || self.reuses_name(tool, &old);
            let goes = |case: &Name| cases.contains_key(case) && self.case(case.as_str()).is_none();
            let may_be = |it: &GivenUp| {
                let now = self.tools.get(tool).filter(|now| now.read_only == it.was.read_only)?;
                let came_first =
                    gained(tool) > gained(&it.name) && gained(tool).is_some_and(is_recent);
                Some(match it.until == here {
                    true => now.takes_as(&it.was) || is_new || came_first,
                    false => is_new && (now.takes_as(&it.was) || is_recent(&it.until)),
                })
            };
            let was = |name: &Name| {
                let mut lost = given_up.iter().filter(|it| (&it.actor, &it.name) == (actor, name));
                lost.any(|it| may_be(it) == Some(true))
            };
            let mut own = covered.iter().filter(|((whose, _), _)| whose == actor);
            let (_, case) =
                own.find(|((_, old), case)| old == tool || was(old) || (is_new && goes(case)))?;
            Some((actor.clone(), case.clone()))
        })
    }
}
