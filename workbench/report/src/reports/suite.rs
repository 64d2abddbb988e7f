//! Building a negative suite, and checking a sample of it.

use laas_engine::negative::{MIN_CONTROLS, MIN_PER_CATEGORY};
use laas_results::shell_word;
use laas_results::suite::{Added, Built, Checked, Made};

use super::*;

impl Report {
    /// What each fault made, and what was dropped.
    pub fn suite(built: &Built) -> Self {
        let total = |all: &[Made], noun| counted(all.iter().map(|made| made.cases).sum(), noun);
        let (bad, good) =
            (total(&built.faults, "known-bad case"), total(&built.controls, "control"));
        let thin = built.thin().map(|made| {
            format!(
                "Covering {} takes {MIN_PER_CATEGORY} cases, each from another good one.",
                code(&made.name)
            )
        });
        let word = if built.verdict() == Verdict::Pass { "built" } else { "too small" };
        let subject =
            format!("{} has {bad} and {good}, from seed {}", code(&built.file), built.seed);
        let ruling = Ruling::worded(built.verdict(), word, subject).because(thin).because(
            built.lacks_controls().then(|| format!("A suite needs {MIN_CONTROLS} controls.")),
        );
        let row = |kind, made: &Made| {
            let Made { name, cases, did_not_apply, changed_nothing, copies } = made;
            row![code(name), kind, cases, did_not_apply, changed_nothing, copies]
        };
        let rows = built.faults.iter().map(|made| row("fault", made));
        let rows = rows.chain(built.controls.iter().map(|made| row("control", made)));
        let header =
            ["Category", "Kind", ">Cases", ">Did not apply", ">Changed nothing", ">Copies"];
        let some =
            |number: u64, why: &str| (number > 0).then(|| format!("{}, {why}", count(number)));
        let facts = Facts::new()
            .with("Good cases", count(built.good_cases))
            .with_any(
                "Rows passed over",
                some(built.passed_over, "as copies or not labelled correct"),
            )
            .with_any("Other cases kept", some(built.kept, "from the suite that was there"));
        let next = format!("$ laas suite sample {} --out sample.csv", shell_word(&built.file));
        let check = Block::line("A change may have done no harm. To have a person check some:");
        let content =
            blocks![ruling, Table::new(header, rows), facts, check, Block::verbatim([next])];
        Self::short("Negative suite", built.verdict(), content)
    }

    /// How many real escapes are now in a suite.
    pub fn suite_addition(Added { file, escapes, added, replaced, total }: &Added) -> Self {
        let (found, total) = (counted(*escapes, "escape"), counted(*total, "real escape"));
        let said = format!("Added {} of {found}. {} now has {total}.", count(*added), code(file));
        let replaced = (*replaced > 0).then(|| {
            Block::line(format!("They replace {} with the same input.", counted(*replaced, "case")))
        });
        Self::notice("Negative suite", blocks![Block::line(said), replaced])
    }

    /// Whether a person's labels agree with a suite's.
    pub fn suite_check(Results { verdict, results }: &Results<Checked>) -> Self {
        let said = match verdict {
            Verdict::Pass => "every label agrees with the suite",
            Verdict::Fail => {
                "some labels differ from the suite's, so narrow those changes and build it again"
            }
            Verdict::Indeterminate => "some cases or categories have no label yet",
        };
        let row = |one: &Checked| {
            let ids: Vec<_> = one.disputed.iter().take(LEADING_ROWS).map(code).collect();
            row![code(&one.name), one.labelled, one.blank, one.disputed.len(), ids.join(" ")]
        };
        let table = Table::new(
            ["Category", ">Labelled", ">Blank", ">Disputed", "Such as"],
            results.iter().map(row),
        );
        Self::short("Negative suite", *verdict, blocks![Ruling::new(*verdict, said), table])
    }
}
