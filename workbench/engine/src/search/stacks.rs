//! With only bare verdicts there is nothing to learn, so every stack is tested on every case.

use std::cmp::Reverse;

use laas_counts::{Answer, Cell, Panel, Scorecard, Truth};
use laas_stats::{Alpha, Rate, cp_upper, sample_floor};

use crate::EscapeRate;

/// Counting every stack takes this many steps at most. Past that a scorecard is learned instead.
const MAX_STEPS: u64 = 1 << 30;
const MAX_STACKS: u64 = 1 << 20;
/// Clusters and copies can fail a stack that passes as plain rows. This many are tried.
const MOST_TRIED: usize = 20;

/// How many stacks there are of up to `max_members`, if the cases can pay for testing them all.
pub fn affordable_stacks(
    panel: &Panel,
    max_members: usize,
    tolerance: Rate,
    alpha: Alpha,
) -> Option<u64> {
    let (verifiers, cases) = (panel.verifiers.len() as u64, panel.truths.len() as u64);
    let sizes = (0..verifiers.min(max_members as u64)).scan(1_u64, |ways, picked| {
        *ways = ways.checked_mul(verifiers - picked).map_or(u64::MAX, |it| it / (picked + 1));
        Some(*ways)
    });
    let stacks = sizes.fold(0, u64::saturating_add);
    let is_quick = stacks <= MAX_STACKS && stacks * cases.div_ceil(64) <= MAX_STEPS;
    (is_quick && cases >= sample_floor(tolerance, alpha.split(stacks))?).then_some(stacks)
}

/// For each case, whether it could escape and whether it is a correct action that passed.
type Bits = Vec<[u64; 2]>;

/// The stacks that pass as plain rows, those that commit most first. With none, the nearest miss.
pub fn promising_stacks(
    panel: &Panel,
    max_members: usize,
    tolerance: Rate,
    (alpha, rate): (Alpha, EscapeRate),
) -> Vec<Scorecard> {
    let pack = |(truths, answers): (&[Truth], &[Answer])| {
        truths.iter().zip(answers).fold([0, 0], |[escapes, commits], (&truth, &answer)| {
            let could_escape = Cell { truth, answer, own_truth: Truth::Unknown }.could_escape();
            let is_good = truth == Truth::Correct && answer == Answer::Pass;
            [escapes << 1 | u64::from(could_escape), commits << 1 | u64::from(is_good)]
        })
    };
    let bits = panel
        .verifiers
        .iter()
        .map(|own| panel.truths.chunks(64).zip(own.answers.chunks(64)).map(pack).collect());
    let (bits, mut found): (Vec<Bits>, _) = (bits.collect(), Vec::new());
    let everything = vec![[u64::MAX; 2]; panel.truths.len().div_ceil(64)];
    extend(&everything, &[], &bits, max_members, &mut found);

    let cases = |[escapes, commits]: [u64; 2]| match rate {
        EscapeRate::EscapesPerAction => panel.truths.len() as u64,
        EscapeRate::EscapesPerCommit => escapes + commits,
    };
    found.sort_by_key(|(members, [_, commits])| (Reverse(*commits), members.len()));
    let passing = found.iter().filter(|(_, counts @ [escapes, _])| {
        *escapes as f64 <= tolerance.get() * cases(*counts) as f64
            && cp_upper(*escapes, cases(*counts), alpha) <= tolerance.get()
    });
    let mut tried = Vec::from_iter(passing.take(MOST_TRIED));
    let correct = panel.truths.iter().filter(|truth| **truth == Truth::Correct).count() as u64;
    let nearest =
        found.iter().min_by_key(|(_, [escapes, commits])| (2 * commits <= correct, *escapes));
    tried.extend(nearest.filter(|_| tried.is_empty()));
    let card = |(members, _): &(Vec<usize>, _)| {
        let mut members = Vec::from_iter(members.iter().filter_map(|&at| panel.verifiers.get(at)));
        // The one that fails most goes first, since a fail saves asking the others.
        members.sort_by_key(|own| {
            Reverse(own.answers.iter().filter(|it| **it == Answer::Fail).count())
        });
        Scorecard::all_of(members.into_iter().map(|own| own.id.clone()))
    };
    tried.into_iter().map(card).collect()
}

/// Adds each later verifier to a stack in turn, and notes the counts of every stack that gives.
fn extend(
    stack: &Bits,
    members: &[usize],
    all: &[Bits],
    room: usize,
    found: &mut Vec<(Vec<usize>, [u64; 2])>,
) {
    let later = all.iter().enumerate().skip(members.last().map_or(0, |last| last + 1));
    for (at, next) in later.filter(|_| room > 0) {
        let both: Bits = stack.iter().zip(next).map(|([a, b], [c, d])| [a & c, b & d]).collect();
        let count = |[escapes, commits]: [u64; 2], [a, b]: &[u64; 2]| {
            [escapes + u64::from(a.count_ones()), commits + u64::from(b.count_ones())]
        };
        let members = [members, &[at]].concat();
        extend(&both, &members, all, room - 1, found);
        found.push((members, both.iter().fold([0; 2], count)));
    }
}
