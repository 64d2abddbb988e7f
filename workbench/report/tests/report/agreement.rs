//! The formats tell one story.

use laas_counts::{Exchange, RunSummary};
use laas_engine::Verdict;
use laas_policy::Tier;
use laas_registry::Standing;
use laas_report::{Report, WIDTH};

use crate::results::*;

/// The names that start with `prefix`, in the order in which each first appears.
fn names<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let mut seen = Vec::new();
    for word in words.filter(|word| word.starts_with(prefix)) {
        if !seen.contains(&word) {
            seen.push(word);
        }
    }
    seen
}

fn junit_verdict(report: &Report) -> Verdict {
    let xml = report.junit();
    let tests = roxmltree::Document::parse(&xml).unwrap();
    let has = |tag: &str| tests.descendants().any(|node| node.has_tag_name(tag));
    assert!(has("testcase"));
    match (has("failure"), has("error")) {
        (true, _) => Verdict::Fail,
        (_, true) => Verdict::Indeterminate,
        _ => Verdict::Pass,
    }
}

#[test]
fn of_forty_strata_the_terminal_and_the_page_lead_with_the_same_worst() {
    // No stratum has an escape, so only the upper bounds tell them apart. The last is the smallest.
    let mut strata: Vec<_> = (0..39).map(|at| (format!("s-{at}"), [0, 10, 0, 90 + at])).collect();
    strata.push(("s-tiny".to_owned(), [0, 1, 0, 4]));
    let report = Report::backtest(&backtests(&judge([0, 391, 0, 4255]), &strata), Some(&context()));
    let (text, html) = (report.text(), report.html());
    assert_eq!(names(&text, "s-"), names(&html, "s-"));
    assert_eq!((names(&text, "s-")[0], names(&text, "s-").len()), ("s-tiny", 30));
    // 1 - 0.05^(1/5), rounded up.
    assert!(text.lines().any(|line| line.contains("s-tiny") && line.contains("45.08%")), "{text}");
    assert!(text.contains("the first 30 of 40") && html.contains("the first 30 of 40"));
}

#[test]
fn a_field_is_ranked_alike_in_every_format() {
    let field: Vec<_> =
        (0..12).map(|at| (format!("v-{at}"), [33 - 3 * at, 120, 120, 810])).collect();
    let best_first: Vec<_> = field.iter().rev().map(|(name, _)| name.as_str()).collect();
    for report in [
        Report::backtest(&backtests(&field, &[]), Some(&context())),
        Report::independence(&independence(&field), &context()),
    ] {
        let html = report.html();
        let ranking = html.split_once("</nav>").unwrap().1;
        for written in [&report.text(), ranking, &report.junit()] {
            assert_eq!(names(written, "v-"), best_first);
        }
    }
}

#[test]
fn a_backtests_summary_is_the_same_with_or_without_its_page() {
    let outcome = backtests(&judge([10, 90, 10, 890]), &[]);
    let [short, whole] = [None, Some(&context())].map(|known| Report::backtest(&outcome, known));
    assert_eq!(short.text(), whole.text());
}

#[test]
fn every_format_has_the_reports_verdict() {
    let at = "2029-01-01T00:00:00Z".parse().unwrap();
    let backtest = |rows| Report::backtest(&backtests(&judge(rows), &[]), Some(&context()));
    let qualification = |holds| Report::qualification(&attempt("fraud-judge", holds));
    for (report, verdict, word, colour) in [
        (backtest([1, 99, 0, 900]), Verdict::Pass, "pass", 32),
        (backtest([50, 50, 0, 900]), Verdict::Fail, "fail", 31),
        (backtest([0, 5, 0, 45]), Verdict::Indeterminate, "indeterminate", 33),
        (qualification(Ok(Tier::CT3)), Verdict::Pass, "pass", 32),
        (qualification(Ok(Tier::CT2)), Verdict::Fail, "fail", 31),
        (qualification(Err(Standing::Expired)), Verdict::Fail, "fail", 31),
        (Report::case(&argument(false), &[], at), Verdict::Pass, "pass", 32),
        (Report::case(&argument(true), &[], at), Verdict::Fail, "demoted", 31),
    ] {
        let capitals = word.to_uppercase();
        assert_eq!([report.verdict(), junit_verdict(&report)], [verdict; 2]);
        assert!(report.text().starts_with(&format!("{capitals}  ")));
        assert!(report.terminal(true).contains(&format!("\u{1b}[{colour}m{capitals}\u{1b}[0m  ")));
        assert!(report.markdown(false).lines().next().unwrap().contains(&format!(" {capitals}: ")));
        assert!(report.html().contains(&format!("<p class=\"verdict\">{word}</p>")));
    }
}

#[test]
fn colour_changes_nothing_else_and_no_name_can_ask_for_it() {
    let name = format!("x\nPASS  \u{1b}[32m{}", "long name ".repeat(12));
    let report = Report::backtest(&backtests(&[(name, [50, 50, 0, 900])], &[]), None);
    let coloured = report.terminal(true);
    assert_eq!(coloured.replace("\u{1b}[1m\u{1b}[31mFAIL\u{1b}[0m", "FAIL"), report.text());
    assert!(!report.text().contains('\u{1b}') && !report.text().contains("\nPASS"));
    assert!(report.text().lines().all(|line| line.chars().count() <= WIDTH));
}

#[test]
fn the_terminal_lists_as_many_ids_as_it_is_asked_to() {
    let text = Report::comparison(&comparison(), &context()).with_ids_in_text(1).text();
    assert!(text.contains("case-1, and 1 more") && !text.contains("case-2"), "{text}");
}

#[test]
fn a_run_shows_the_end_of_a_failed_reply_and_a_trial_what_all_would_cost() {
    let exchange = Exchange {
        action_id: "case-7".to_owned(),
        reply: Some(format!("START {} END\u{1b}", "word ".repeat(100))),
        reason: Some("no verdict".to_owned()),
        ..Exchange::default()
    };
    let shown = vec![exchange];
    let run = RunSummary { total: 50, asked: 1, cost: Some(0.01), shown, ..RunSummary::default() };
    let finished = Report::run(&run, Some("out.parquet".as_ref())).text();
    assert!(finished.contains("Case case-7: no verdict") && finished.contains("END\\u{1b}"));
    assert!(!finished.contains("START"));
    let trial = Report::run(&run, None).text();
    assert!(trial.contains("START") && trial.contains("All 50 would cost about 0.5000"));
}
