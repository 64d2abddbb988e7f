//! What a run asked, and what went wrong.

use std::collections::BTreeMap;
use std::path::Path;

use laas_counts::{Exchange, RunSummary};
use laas_evidence::Section;

use super::*;

/// A verdict comes at the end of a reply, so this many of its last characters are shown.
const REPLY_SHOWN: usize = 300;
const FILES_SHOWN: usize = 20;

impl Report {
    /// A finished run. With nothing `written` it is a trial, or a dry run if nothing was asked.
    pub fn run(run: &RunSummary, written: Option<&Path>) -> Self {
        let content = match written {
            Some(path) => {
                let again = (run.errors > run.standing)
                    .then_some(" The same command asks again for the cases that got no reply.");
                let standing = (run.standing > 0).then_some(
                    " A reply that could not be read is not asked for again: change the prompt or \
                     how replies are read.",
                );
                let advice =
                    ["Errors count against the verifier."].into_iter().chain(again).chain(standing);
                let advice = (run.errors > 0).then(|| Block::paragraph(advice.collect::<String>()));
                let wrote = Block::line(format!("Wrote {}", path.display()));
                blocks![wrote, answers("Answers", run), advice]
            }
            None if run.asked > 0 => trial(run),
            None => blocks![
                Block::line(format!(
                    "The cases are sound. Of {}, {} are saved and {} would be asked for.",
                    counted(run.total, "answer"),
                    count(run.reused),
                    count(run.total - run.reused)
                )),
                changed(run),
                covered(run)
            ],
        };
        let verdict = if run.errors > 0 { Verdict::Indeterminate } else { Verdict::Pass };
        Self::short("Run", verdict, content)
    }

    /// Adds what a qualification asked of its verifier. Replies can quote cases, so this is not
    /// for a page that is kept.
    #[must_use]
    pub fn with_runs(mut self, runs: &BTreeMap<Section, RunSummary>) -> Self {
        let each = runs.iter().map(|(section, run)| answers(&format!("Ran {section}"), run));
        self.section("Runs", Block::summary(each));
        self
    }
}

fn changed(run: &RunSummary) -> Option<Block> {
    let name = run.changed.as_ref()?;
    Some(Block::paragraph(format!(
        "No saved reply is used, since `{name}` has changed and the program may read it. If it does \
         not, list it under `ignore`."
    )))
}

/// What counts as the program.
fn covered(RunSummary { covered, .. }: &RunSummary) -> Option<Block> {
    let shown = Vec::from_iter(covered.iter().take(FILES_SHOWN).map(String::as_str)).join(", ");
    let more = covered.len().checked_sub(FILES_SHOWN).filter(|more| *more > 0);
    let more = more.map(|more| format!(" and {} more", count(more as u64))).unwrap_or_default();
    (!covered.is_empty()).then(|| Block::paragraph(format!("The fingerprint covers {shown}{more}")))
}

fn spending(run: &RunSummary) -> Facts {
    let tokens = format!("{} in, {} out", count(run.prompt_tokens), count(run.completion_tokens));
    Facts::new()
        .with_any("Model", run.model.as_ref().map(code))
        .with_any("Tokens", (run.prompt_tokens > 0 || run.completion_tokens > 0).then_some(tokens))
        .with_any("Cost", run.cost.map(|cost| format!("{cost:.4}")))
}

fn answers(label: &str, run: &RunSummary) -> Vec<Block> {
    let [total, reused, asked] = [run.total, run.reused, run.asked].map(count);
    let errors = counted(run.errors, "error");
    let tally = format!("{total} needed, {reused} reused, {asked} asked for, {errors}");
    let failed = |exchange: &Exchange| {
        let reply = exchange.reply.as_deref().unwrap_or_default();
        let skipped = reply.chars().count().saturating_sub(REPLY_SHOWN);
        let end: String = reply.chars().skip(skipped).collect();
        [Block::paragraph(outcome(exchange)), quoted(&end)]
    };
    let stopped = "It stopped early: everything was failing, the quota is spent, or the endpoint \
                   asked for a long wait.";
    let replies = run.replies.iter().map(|path| format!("Every reply is in {}", path.display()));
    blocks![
        Facts::new().with(label, tally).and(spending(run)),
        changed(run),
        Block::items(run.causes.iter().map(|(why, times)| format!("{}: {why}", count(*times)))),
        run.shown.iter().map(failed),
        replies.map(Block::Paragraph),
        run.stopped_early.then(|| Block::paragraph(stopped)),
    ]
}

fn trial(run: &RunSummary) -> Vec<Block> {
    let exchanges = run.shown.iter().map(|exchange| {
        let parts = [("Prompt:", &exchange.prompt), ("Reply:", &exchange.reply)].into_iter();
        let parts = parts.filter_map(|(label, text)| Some((label, text.as_ref()?)));
        let parts = parts.map(|(label, text)| [Block::paragraph(label), quoted(text)]);
        blocks![Block::line(outcome(exchange)), parts]
    });
    let whole = run.cost.map(|cost| {
        let cost = cost * run.total as f64 / run.asked as f64;
        Block::line(format!("All {} would cost about {cost:.4}", count(run.total)))
    });
    blocks![exchanges, Block::summary(spending(run)), whole, covered(run)]
}

/// What was read from a reply, or why nothing was.
fn outcome(Exchange { action_id, read, score, reason, .. }: &Exchange) -> String {
    let said = or_unknown(reason.as_ref().or(read.as_ref()));
    let score = score.map(|score| format!(", with a score of {score}")).unwrap_or_default();
    format!("Case {action_id}: {said}{score}")
}

fn quoted(text: &str) -> Block {
    Block::verbatim(text.lines().map(|line| format!("  {line}")))
}
