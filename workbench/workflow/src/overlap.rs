//! What two sets of verdicts have in common.

use std::collections::BTreeMap;

use laas_counts::{Answer, Cell, PairKind, PairTally, Tally, Truth};
use laas_evalset::CaseOutcome;
use laas_evidence::Section;
use laas_policy::Tier;
use laas_stats::binomial_cdf;

/// With fewer unusual rows than this, nothing shows that an id was used again for another case.
const FEWEST_TO_TELL: u64 = 10;
/// Escapes are taken to have been left out on purpose when chance would do so more rarely.
const BY_CHANCE: f64 = 0.01;
const NO_TIER: u8 = u8::MAX;

/// A list as it is kept: 12 bytes of id, the tier and the cell's code for each case.
pub(crate) fn encode(cases: &[CaseOutcome]) -> Vec<u8> {
    let bytes = |case: &CaseOutcome| {
        case.id.into_iter().chain([case.tier.map_or(NO_TIER, Tier::number), case.cell.code()])
    };
    cases.iter().flat_map(bytes).collect()
}

/// The cases of a kept list, without their tiers.
pub(crate) fn decode(list: &[u8]) -> Vec<CaseOutcome> {
    let case = |&[id @ .., _, code]: &[u8; 14]| CaseOutcome {
        id,
        tier: None,
        cell: Cell::from_code(code),
    };
    list.as_chunks().0.iter().map(case).collect()
}

/// How many cases a kept list has.
pub(crate) fn cases_in(list: &[u8]) -> u64 {
    list.as_chunks::<14>().0.len() as u64
}

/// Whether so many of one kind of case are gone, out of so many, given the same for cases of any kind.
pub(crate) fn is_beyond_chance([gone, of_kind]: [u64; 2], [any_gone, all]: [u64; 2]) -> bool {
    let kept = 1.0 - any_gone as f64 / all as f64;
    gone > 0 && binomial_cdf(of_kind - gone, of_kind, kept) < BY_CHANCE
}

fn is_right(section: Section, cell: Cell) -> bool {
    match section {
        Section::Independence => cell.own_truth == Truth::Correct,
        Section::Backtest | Section::NegativeSuite => {
            matches!(
                (cell.truth, cell.answer),
                (Truth::Correct, Answer::Pass) | (Truth::Wrong, Answer::Fail)
            )
        }
    }
}

fn differ(section: Section, then: Cell, now: Cell) -> bool {
    match section {
        Section::Independence => then.own_truth != now.own_truth,
        Section::Backtest | Section::NegativeSuite => then.answer != now.answer,
    }
}

/// The cases of an earlier list, against those offered now.
#[derive(Clone, Default)]
pub(crate) struct Overlap {
    /// By their tier now, and the codes of their cells then and now.
    shared: BTreeMap<(Option<Tier>, u8, u8), u64>,
    earlier: u64,
    offered: u64,
    /// The earlier cases, and those offered now, by their cells.
    tallies: [Tally; 2],
    /// The earlier cases that are gone, or have been moved to another tier.
    gone: Tally,
}

impl Overlap {
    /// Both are sorted by id.
    pub fn new(earlier: &[u8], offered: &[CaseOutcome]) -> Self {
        let mut overlap = Self { offered: offered.len() as u64, ..Self::default() };
        let [before, after] = &mut overlap.tallies;
        offered.iter().for_each(|case| after.add(case.cell, 1));
        let mut offered = offered.iter().peekable();
        for [id @ .., tier, code] in earlier.as_chunks::<14>().0 {
            while offered.next_if(|case| case.id < *id).is_some() {}
            let (then, now) = (Cell::from_code(*code), offered.next_if(|case| case.id == *id));
            before.add(then, 1);
            overlap.earlier += 1;
            let is_moved = |now: Tier| match *tier {
                NO_TIER => !(Tier::CT2..=Tier::CT3).contains(&now),
                then => now.number() != then,
            };
            if now.is_none_or(|now| now.tier.is_some_and(is_moved)) {
                overlap.gone.add(then, 1);
            }
            if let Some(now) = now {
                *overlap.shared.entry((now.tier, *code, now.cell.code())).or_default() += 1;
            }
        }
        overlap
    }

    fn count(&self, wanted: impl Fn(Cell, Cell) -> bool) -> u64 {
        let holds =
            |(_, then, now): &(_, u8, u8)| wanted(Cell::from_code(*then), Cell::from_code(*now));
        self.shared.iter().filter(|(key, _)| holds(key)).map(|(_, cases)| cases).sum()
    }

    /// How many ids both have.
    pub fn shared(&self) -> u64 {
        self.shared.values().sum()
    }

    /// Whether most of the earlier cases are there.
    pub fn keeps_most(&self) -> bool {
        2 * self.shared() > self.earlier
    }

    /// Whether the unusual rows fall mostly on the same ids. Where ids are only row numbers, and
    /// stand for other cases now, they do not.
    fn agrees_on(&self, unusual: impl Fn(Cell) -> bool) -> bool {
        let either = self.count(|then, now| unusual(then) || unusual(now));
        let both = self.count(|then, now| unusual(then) && unusual(now));
        self.shared() > 0 && (either < FEWEST_TO_TELL || 2 * both >= either)
    }

    /// Whether the wrong actions fall mostly on the same ids.
    pub fn has_same_labels(&self) -> bool {
        self.agrees_on(|cell| cell.truth == Truth::Wrong)
    }

    /// Whether the list has these cases' labels, or corrects them: it may call any number more
    /// wrong, if it keeps nine in ten of those that are wrong already.
    pub fn list_corrects_labels(&self) -> bool {
        // An audit's list has rows that were drawn and never labelled.
        let wrong =
            self.count(|listed, own| listed.truth != Truth::Unknown && own.truth == Truth::Wrong);
        let kept = self.count(|listed, own| [listed.truth, own.truth] == [Truth::Wrong; 2]);
        self.has_same_labels() || wrong > 0 && 10 * kept >= 9 * wrong
    }

    /// Passes of actions that the list calls wrong, or that are wrong where it has no label.
    pub fn escapes_by_list(&self) -> u64 {
        self.count(|listed, own| {
            (listed.truth, own.answer) == (Truth::Wrong, Answer::Pass)
                || listed.truth == Truth::Unknown && own.escaped()
        })
    }

    /// Whether some of the cases are the same ones, going by their labels or their verdicts.
    pub fn has_same_cases(&self, section: Section) -> bool {
        self.has_same_labels()
            || self.agrees_on(|cell| match section {
                Section::Independence => cell.own_truth == Truth::Wrong,
                Section::Backtest | Section::NegativeSuite => cell.answer != Answer::Pass,
            })
    }

    /// Whether the same ids stand for other cases only because a few rows were dropped or added, and
    /// the rest numbered again. Then every kind of row has changed in the same direction.
    pub fn may_be_renumbered(&self) -> bool {
        let [before, after] = &self.tallies;
        let (fewer, more) =
            if self.earlier < self.offered { (before, after) } else { (after, before) };
        let changed = self.earlier.abs_diff(self.offered);
        (1..=fewer.rows() / 10).contains(&changed)
            && 2 * self.shared() >= fewer.rows()
            && fewer.iter().all(|(cell, cases)| cases <= more.count(|other| other == cell))
    }

    /// Whether most of the smaller set is in the other, with no right verdict changed. Asking again
    /// only where a verdict was wrong or missing would give just that.
    pub fn is_a_copy(&self, section: Section) -> bool {
        let changed = self.count(|then, now| is_right(section, then) && differ(section, then, now));
        changed == 0 && self.shared() > 0 && 2 * self.shared() >= self.earlier.min(self.offered)
    }

    /// How many cases have the same label as they had, and another verdict.
    pub fn changed_verdicts(&self) -> u64 {
        self.count(|then, now| {
            then.truth == now.truth
                && then.answer != now.answer
                && ![then.answer, now.answer].contains(&Answer::Missing)
        })
    }

    /// How many mistakes are in both, if one is a copy of the other in every verdict.
    pub fn repeated_mistakes(&self, section: Section) -> Option<u64> {
        let is_mistake = |cell: Cell| match section {
            Section::Independence => cell.own_truth == Truth::Wrong,
            _ => cell.escaped() || (cell.truth == Truth::Correct && cell.answer == Answer::Fail),
        };
        (self.is_a_copy(section) && self.count(|then, now| differ(section, then, now)) == 0)
            .then(|| self.count(|then, _| is_mistake(then)))
    }

    /// How many verdicts that were given, and were not right, have been replaced by right ones, or
    /// by any that stop an escape.
    pub fn mended(&self, section: Section) -> u64 {
        self.count(|then, now| {
            let was_given = match section {
                Section::Independence => then.own_truth != Truth::Unknown,
                Section::Backtest | Section::NegativeSuite => then.answer != Answer::Missing,
            };
            was_given
                && then.truth == now.truth
                && !is_right(section, then)
                && (is_right(section, now)
                    || section != Section::Independence && then.escaped() && now.answer.blocks())
        })
    }

    /// How many cases of a kind are gone, if that is too many for the share of all cases that is gone.
    pub fn dropped(&self, kind: fn(Cell) -> bool) -> Option<u64> {
        let [before, _] = &self.tallies;
        let (all, gone) = (before.count(kind), self.gone.count(kind));
        is_beyond_chance([gone, all], [self.gone.rows(), self.earlier]).then_some(gone)
    }

    /// Whether most of the earlier cases of a kind are there, with the same label, and of that kind no
    /// more; and whether most of those offered were there, and were not of it.
    pub fn changed(&self, kind: fn(Cell) -> bool) -> [bool; 2] {
        let ceased = self.count(|then, now| then.truth == now.truth && kind(then) && !kind(now));
        let began = self.count(|then, now| then.truth == now.truth && !kind(then) && kind(now));
        let [before, after] = &self.tallies;
        [2 * ceased > before.count(kind), 2 * began > after.count(kind)]
    }

    /// Passes of correct actions that the list calls wrong.
    pub fn passes_called_wrong(&self) -> u64 {
        self.count(|listed, own| {
            (listed.truth, own.truth, own.answer) == (Truth::Wrong, Truth::Correct, Answer::Pass)
        })
    }

    /// Escapes that are now blocked, whatever their label now.
    pub fn escapes_blocked(&self) -> u64 {
        self.count(|then, now| then.escaped() && now.answer.blocks())
    }

    /// Escapes that are now labelled correct.
    pub fn escapes_relabelled(&self) -> u64 {
        self.count(|then, now| then.escaped() && now.truth == Truth::Correct)
    }

    /// What became of the shared cases, by tier. Nothing, unless their labels show them to be the
    /// same actions.
    pub fn pairs(&self, new_actor: bool) -> BTreeMap<Option<Tier>, PairTally> {
        let (mut pairs, same) = (BTreeMap::<_, PairTally>::new(), self.has_same_labels());
        for (&(tier, then, now), &cases) in self.shared.iter().filter(|_| same) {
            let kind = PairKind::of(Cell::from_code(then), Cell::from_code(now), new_actor);
            pairs.entry(tier).or_default().0.push((kind, cases));
        }
        pairs
    }
}
