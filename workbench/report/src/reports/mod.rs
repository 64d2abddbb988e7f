//! One builder for each kind of result, and the words that they share.
//!
//! A long report's first screen answers a reviewer's three questions: may this verifier gate this
//! tier, how sure are we, and what would change the answer.

mod analysis;
mod audit;
mod backtest;
mod case;
mod comparison;
mod data;
mod gate;
mod glossary;
mod import;
mod independence;
mod live;
mod monitoring;
mod plan;
mod qualification;
mod registry;
mod review;
mod run;
mod search;
pub(crate) mod status;
mod suite;

use std::fmt::Display;

use jiff::Timestamp;
use laas_counts::{Origin, Scope};
use laas_engine::text::{count, counted, percent, percent_exact, percent_up};
use laas_engine::{Cited, Estimate, Notes, Verdict};
use laas_results::{Context, Results};

use crate::document::{Block, Cell, Content, Facts, Report, Ruling, Table, Tone, blocks, row};
use crate::prose::{capitalized, code, literal};

/// A table of results has this many rows at most, and this many results get their detail.
const MOST_ROWS: usize = 200;
const MOST_DETAILED: usize = 20;
/// With more results than this, a ranking stands in for the detail of most of them.
const FEW: usize = 3;
/// The first screen has the whole of a ranking that is this short, and else its leading rows.
const WHOLE_RANKING: usize = 8;
const LEADING_ROWS: usize = 5;
const UNKNOWN: &str = "-";

const HOW_SURE: &str = "How sure are we?";
const WHAT_WOULD_CHANGE: &str = "What would change the answer?";
const LIMITATIONS: &str = "What are the main limitations?";

fn named(verifier: &Option<String>) -> String {
    verifier.as_ref().map_or("the verifier".to_owned(), code)
}

/// What follows a name when only some rows were selected, such as " where region = eu".
fn selected(origin: &Origin) -> String {
    let mut scope = Scope::default();
    let limiting = origin.selection.filters.iter().filter(|(name, _)| *name != Scope::SPLIT);
    limiting.for_each(|(name, value)| _ = scope.limit(name, [value.as_str()]));
    within(&scope)
}

/// The same for a qualification.
fn within(scope: &Scope) -> String {
    if scope.is_unlimited() { String::new() } else { format!(" where {}", literal(scope)) }
}

/// What a verifier is qualified for.
fn role(actor: impl Display, claim_class: impl Display) -> String {
    format!("for {} on {}", code(actor), code(claim_class))
}

/// A name from the JSON output, as words.
fn spelt_out(name: impl ToString) -> String {
    name.to_string().replace('_', " ")
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or(UNKNOWN.to_owned(), |value| value.to_string())
}

fn share(part: u64, whole: u64) -> String {
    or_unknown((whole > 0).then(|| percent(part as f64 / whole as f64)))
}

/// A confidence, rounded down.
fn level(confidence: f64) -> String {
    percent_exact((confidence * 1e6 + 1e-6).floor() / 1e6)
}

fn moment(time: Timestamp) -> String {
    time.strftime("%-d\u{a0}%B\u{a0}%Y, %H:%M\u{a0}UTC").to_string()
}

fn day(time: Timestamp) -> String {
    time.strftime("%-d\u{a0}%b\u{a0}%Y").to_string()
}

fn correlation(phi: Option<f64>) -> String {
    or_unknown(phi.map(|phi| format!("{phi:.3}")))
}

/// A rate and its bound. What was observed is kept apart from the worst case.
fn rate(estimate: &Estimate, of: &str) -> String {
    let Estimate { events, cases, rate, upper, unresolved, unweighted_upper } = *estimate;
    let (observed, upper) = (or_unknown(rate.map(percent)), percent_up(upper));
    let counts = format!("{} of {} {of}", count(events), count(cases));
    let (observed, counts) = match unweighted_upper {
        Some(_) => (observed + " at production weights", format!("unweighted, {counts}")),
        None => (observed, counts),
    };
    match unresolved {
        0 => format!("{observed}, at most {upper} ({counts})"),
        rows => format!(
            "{observed} observed ({counts}); at most {upper} in the worst case for {}",
            counted(rows, "unresolved row")
        ),
    }
}

/// Such as "1 in 3,000 rows".
fn among(events: u64, all: u64, noun: &str) -> String {
    format!("{} in {}", count(events), counted(all, noun))
}

fn warnings(notes: &Notes) -> impl Iterator<Item = String> {
    notes.warned().map(|(_, note)| format!("Warning: {note}"))
}

/// A result's ruling, with all that the engine says of it.
fn ruling(verdict: Verdict, subject: String, notes: &Notes) -> Ruling {
    Ruling::new(verdict, subject).because(notes.reasons()).because(warnings(notes))
}

/// How several results came out. One result speaks for itself.
fn overall(verdict: Verdict, verdicts: impl Iterator<Item = Verdict> + Clone) -> Option<String> {
    let [pass, fail, open] = [Verdict::Pass, Verdict::Fail, Verdict::Indeterminate]
        .map(|wanted| verdicts.clone().filter(|&verdict| verdict == wanted).count());
    (pass + fail + open > 1)
        .then(|| format!("Overall: {verdict} ({pass} pass, {fail} fail, {open} indeterminate)"))
}

/// Each item's blocks, under its name if there are several items.
fn each<T: Copy>(
    items: &[T],
    name: impl Fn(T) -> String,
    content: impl Fn(T) -> Vec<Block>,
) -> Vec<Block> {
    let headed = |&item: &T| {
        let content = content(item);
        let wanted = items.len() > 1 && !content.is_empty();
        blocks![wanted.then(|| Block::Heading(capitalized(name(item)))), content]
    };
    blocks![items.iter().map(headed)]
}
