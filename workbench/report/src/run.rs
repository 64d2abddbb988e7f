//! What a run asked, and what went wrong.

use std::path::Path;

use laas_engine::text::{count, counted};
use laas_runner::Summary;

use crate::page::Page;

/// A finished run or, with nothing `written`, a dry one.
pub fn run(summary: &Summary, written: Option<&Path>) -> String {
    let mut page = Page::default();
    let (total, reused) = (counted(summary.total, "answer"), count(summary.reused));
    let Some(path) = written else {
        page.line(format!(
            "The cases are sound. Of {total}, {reused} are saved and {} would be asked for.",
            count(summary.total - summary.reused)
        ));
        return page.finish();
    };
    page.line(format!("Wrote {}", path.display()));
    describe(&mut page, "Answers", summary);
    if summary.errors > 0 {
        page.paragraph(
            "Errors count against the verifier. The same command asks for those cases again.",
        );
    }
    page.finish()
}

pub(crate) fn describe(page: &mut Page, label: &str, summary: &Summary) {
    let [total, reused, asked] = [summary.total, summary.reused, summary.asked].map(count);
    page.field(
        label,
        format!(
            "{total} needed, {reused} reused, {asked} asked for, {}",
            counted(summary.errors, "error")
        ),
    );
    if summary.prompt_tokens > 0 || summary.completion_tokens > 0 {
        page.field(
            "Tokens",
            format!(
                "{} in, {} out",
                count(summary.prompt_tokens),
                count(summary.completion_tokens)
            ),
        );
    }
    summary.causes.iter().for_each(|(why, times)| page.item(format!("{}: {why}", count(*times))));
    if summary.stopped_early {
        page.paragraph("It stopped early, because everything was failing or the endpoint asked for a long wait.");
    }
}
