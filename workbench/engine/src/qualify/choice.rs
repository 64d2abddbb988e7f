//! Whether a verifier or a stack is the one that another set of cases would have picked.

use laas_stats::possible_stacks;

/// Comparing every stack takes this many steps at most. Past that, no choice is shown.
const MAX_STEPS: u64 = 1 << 31;

/// For each case, whether a verifier could have let it escape.
type Escapes = Vec<u64>;

/// How many stacks of its size have as few escapes as `chosen`, itself included, provided that
/// none has fewer. Only those could have been picked on other grounds.
///
/// `escapes` has, for each verifier, the same cases in the same order.
pub fn tied_for_best(escapes: &[Vec<bool>], chosen: &[usize]) -> Option<u64> {
    let pack =
        |cases: &[bool]| cases.iter().fold(0, |word, &escaped| word << 1 | u64::from(escaped));
    let verifiers: Vec<Escapes> =
        escapes.iter().map(|cases| cases.chunks(64).map(pack).collect()).collect();
    let everything = vec![u64::MAX; verifiers.first()?.len()];
    let stacks = possible_stacks(verifiers.len() as u64, chosen.len() as u64);
    if stacks.saturating_mul(everything.len().max(1) as u64) > MAX_STEPS {
        return None;
    }
    let join = |stack: Escapes, member: &usize| Some(both(&stack, verifiers.get(*member)?));
    let own = total(&chosen.iter().try_fold(everything.clone(), join)?);
    ties(&everything, &verifiers, chosen.len(), own)
}

/// Completes a stack with `wanted` of `rest` in every way.
fn ties(stack: &Escapes, rest: &[Escapes], wanted: usize, own: u64) -> Option<u64> {
    if wanted == 0 {
        return total(stack).checked_sub(own).map(|more| u64::from(more == 0));
    }
    let firsts = rest.iter().zip(1..).take((rest.len() + 1).saturating_sub(wanted));
    firsts
        .map(|(member, next)| ties(&both(stack, member), rest.get(next..)?, wanted - 1, own))
        .sum()
}

fn both(stack: &Escapes, member: &Escapes) -> Escapes {
    stack.iter().zip(member).map(|(a, b)| a & b).collect()
}

fn total(stack: &Escapes) -> u64 {
    stack.iter().map(|word| u64::from(word.count_ones())).sum()
}
