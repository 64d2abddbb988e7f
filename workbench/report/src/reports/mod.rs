//! What each report says. The first screen answers a reviewer's three questions: may this verifier
//! gate this tier, how sure are we, and what would change the answer.

mod backtest;
mod case;
mod comparison;
mod data;
mod glossary;
mod independence;
mod qualification;
mod registry;

use jiff::Timestamp;
use laas_engine::text::{count, percent, percent_exact};
use laas_engine::{Notes, Verdict};

use laas_workflow::reporting::Origin;

use crate::Report;
use crate::document::{Block, code};

/// A table of results has this many rows at most, and this many results get their detail.
const MOST_ROWS: usize = 200;
const MOST_DETAILED: usize = 3;
/// A ranking's first screen has this many rows.
const LEADING_ROWS: usize = 5;
const UNKNOWN: &str = "–";

const HOW_SURE: &str = "How sure are we?";
const WHAT_WOULD_CHANGE: &str = "What would change the answer?";
const LIMITATIONS: &str = "What are the main limitations?";

fn named(verifier: &Option<String>) -> String {
    verifier.as_ref().map_or("the verifier".to_owned(), code)
}

/// Puts the rows that were selected, if only some were, in the report's first sentence.
fn limit_to(report: &mut Report, origin: Option<&Origin>) {
    report.decision += &in_code(&origin.map(crate::page::selected).unwrap_or_default());
}

/// A ` where …` clause, with the user's names and values kept as text.
fn in_code(clause: &str) -> String {
    clause
        .strip_prefix(" where ")
        .map(|rest| format!(", only where {}", code(rest)))
        .unwrap_or_default()
}

fn capitalized(text: impl ToString) -> String {
    let text = text.to_string();
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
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

fn warnings(notes: &Notes) -> impl Iterator<Item = String> {
    notes.warned().map(|(_, note)| note.clone())
}

/// Why the overall verdict of several results is what it is.
fn tally(verdicts: impl Iterator<Item = Verdict> + Clone) -> String {
    let [pass, fail, open] = [Verdict::Pass, Verdict::Fail, Verdict::Indeterminate]
        .map(|wanted| count(verdicts.clone().filter(|&verdict| verdict == wanted).count() as u64));
    format!(
        "Passed: {pass}. Failed: {fail}. Indeterminate: {open}. The overall verdict is the worst of these."
    )
}

/// Each result's blocks, under its name if there are several results.
fn each<T: Copy>(
    results: &[T],
    name: impl Fn(T) -> String,
    blocks: impl Fn(T) -> Vec<Block>,
) -> Vec<Block> {
    each_of(results.len() > 1, results, name, blocks)
}

/// The same for results that were picked from `several`, or not.
fn each_of<T: Copy>(
    several: bool,
    results: &[T],
    name: impl Fn(T) -> String,
    blocks: impl Fn(T) -> Vec<Block>,
) -> Vec<Block> {
    let headed = |&result: &T| {
        let blocks = blocks(result);
        let wanted = several && !blocks.is_empty();
        wanted.then(|| Block::Heading(capitalized(name(result)))).into_iter().chain(blocks)
    };
    results.iter().flat_map(headed).collect()
}

fn review() -> [Block; 2] {
    let scope =
        "This analysis is not recorded in a registry and grants nothing. `laas qualify` does both.";
    [Block::paragraph(scope), Block::SignOff(&["Prepared by", "Reviewed by"])]
}
