//! Ways in which a report could mislead a reviewer who reads only its first screen.

use laas_samples::Set;

use crate::harness::*;
use crate::report::{assert_formats_agree, assert_shows, words};

/// The markup above the table of contents.
fn first_screen(sandbox: &Sandbox, page: &str) -> String {
    let page = sandbox.read(page);
    page[page.find("<body>").unwrap()..page.find("<nav").unwrap()].to_owned()
}

#[track_caller]
fn assert_opens_with(sandbox: &Sandbox, page: &str, phrases: &[&str]) {
    let words = words(&first_screen(sandbox, page));
    phrases.iter().for_each(|it| assert!(words.contains(it), "`{it}` is not in: {words}"));
}

#[test]
fn a_changed_or_revoked_verifier_has_nothing_green_and_says_why() {
    let sandbox = Sandbox::qualified();
    assert_formats_agree(&sandbox, "report judge", 0);
    assert!(first_screen(&sandbox, "r.html").contains("badge good"));
    sandbox.write("prompt.txt", "Judge it kindly.");
    assert_formats_agree(&sandbox, "report judge", 1);
    assert_opens_with(&sandbox, "r.html", &["has changed since", "verifier.depends_on.prompt"]);
    assert!(!first_screen(&sandbox, "r.html").contains("badge good"));

    sandbox.edit("plan.toml", "valid_for_days", "valid_days");
    assert_formats_agree(&sandbox, "report judge", 2);
    sandbox.edit("plan.toml", "valid_days", "valid_for_days");

    sandbox
        .write("prompt.txt", "Judge it.")
        .run("registry revoke judge@1.0.0 --reason drifted")
        .exits(0);
    assert_formats_agree(&sandbox, "report judge", 1);
    assert_opens_with(&sandbox, "r.html", &["revoked it: drifted"]);
    assert!(!first_screen(&sandbox, "r.html").contains("badge good"));
}

#[test]
fn a_page_from_an_export_says_so_and_its_commands_work_there() {
    let (sandbox, away) = (Sandbox::qualified(), Sandbox::new());
    sandbox.run("evidence export judge --out record.json").exits(0);
    for name in ["record.json", "trust.pub", "backtest.parquet", "hard.parquet", "negative.parquet"]
    {
        away.write(name, std::fs::read(sandbox.path(name)).unwrap());
    }
    away.run("report judge --export record.json --trust trust.pub --out r.html").exits(0);
    assert_opens_with(
        &away,
        "r.html",
        &["from the export record.json", "cannot show a later revocation"],
    );
    let page = away.read("r.html");
    assert!(!page.contains("may gate up to"));
    let commands =
        page.split_once("<pre><code>laas ").unwrap().1.split_once("</code></pre>").unwrap().0;
    let commands: Vec<_> = commands.split("</code><code>laas ").collect();
    assert_eq!(commands.len(), 3);
    commands.iter().for_each(|command| drop(away.run(command).exits(0)));
}

#[test]
fn the_first_screen_has_the_plans_limits_the_tier_the_tries_the_refusal_and_the_data() {
    let sandbox = Sandbox::ready();
    sandbox.put("hard", &joint_set([25, 75, 75, 825])).qualify(1);
    let page = "reports/judge-1.0.0-event-3.html";
    assert_opens_with(&sandbox, page, &["Data: backtest.parquet. Period: not provided."]);
    let screen = first_screen(&sandbox, page);
    let decision = words(screen.split_once("</div>").unwrap().0);
    assert!(
        decision
            .split_once("Why it was refused: ")
            .unwrap()
            .1
            .to_lowercase()
            .contains("correlation"),
        "{decision}"
    );

    let said = "known_limitations = 'Only invoices in English.'\ndata_name = 'EU payments'\ndata_period = 'March'";
    sandbox.write("plan.toml", format!("{PLAN}[report]\n{said}")).run("qualify plan.toml");
    let expected = [
        "Known limitations: Only invoices in English.",
        "CT3 is the standard's tier for actions that are hard to undo",
        "1 earlier attempt in this role, of which 1 did not earn",
        "Data: EU payments. Period: March.",
    ];
    assert_opens_with(&sandbox, "reports/judge-1.0.0-event-4.html", &expected);
    // A tile's badge says whether the verifier passed, so its words must not use that for a case.
    let tiles = screen.split_once("class=\"tiles\"").unwrap().1.split_once("</dl>").unwrap().0;
    assert!(tiles.contains("missed 0") && !tiles.contains("passed"), "{tiles}");
}

#[test]
fn the_overview_leads_to_current_pages_and_warns_of_expiry() {
    let sandbox = Sandbox::qualified();
    sandbox.write("prompt.txt", "Judge it kindly.").run("report --out site/a#b.html").exits(1);
    assert!(
        sandbox.read("site/a#b.html").contains("href=\"./a%23b-reports/judge-1.0.0-event-3.html\"")
    );
    assert_opens_with(
        &sandbox,
        "site/a#b-reports/judge-1.0.0-event-3.html",
        &["has changed since"],
    );

    sandbox.write("prompt.txt", "Judge it.");
    assert_formats_agree(&sandbox, &format!("report --at {}", in_days(89)), 2);
    assert_opens_with(&sandbox, "r.html", &["1 needs attention", "Look at judge@1.0.0"]);
    assert_formats_agree(&sandbox, &format!("status --at {}", in_days(89)), 0);
    assert_opens_with(&sandbox, "r.html", &["the next to expire does so within a day"]);
}

#[test]
fn slices_are_flagged_against_the_tier_that_was_sought() {
    let strata = |escapes: usize, rows: usize| {
        let hard =
            Set::new("stratum ground_truth verifier_verdict").with(escapes, "hard,wrong,pass");
        hard.with(600 - escapes, "hard,wrong,fail").with(rows, "easy,correct,pass")
    };
    // 10 in 600 is shown to be above CT3's 0.5%, and is below CT2's 2%.
    let sandbox = Sandbox::ready();
    sandbox
        .put("backtest", &strata(10, 5000))
        .edit("plan.toml", "target_ct = 3", "target_ct = 2")
        .qualify(0);
    let page = "reports/judge-1.0.0-event-3.html";
    assert!(
        !sandbox.read(page).contains("too high for")
            && !first_screen(&sandbox, page).contains("slice")
    );

    let sandbox = Sandbox::ready();
    sandbox.put("backtest", &strata(14, 100)).qualify(1);
    assert_shows(&sandbox, page, &["too high for CT3"]);
}

#[test]
fn a_rise_with_no_margin_is_no_pass_and_every_case_can_be_found() {
    let set = |escapes: usize, rows: usize| {
        let mut set = Set::new(LABELS);
        let labels = |at| {
            if at < escapes {
                "wrong,pass"
            } else if at < 100 {
                "wrong,fail"
            } else {
                "correct,pass"
            }
        };
        (0..rows).for_each(|at| set.push(&format!("case-{at},{}", labels(at))));
        set
    };
    let sandbox = Sandbox::ready();
    sandbox.put("old", &set(1, 3007)).put("new", &set(36, 3000));
    assert_formats_agree(&sandbox, "compare old.parquet new.parquet --ct 2", 2);
    assert_opens_with(
        &sandbox,
        "r.html",
        &["lets more wrong actions through", "7 rows only in the earlier set"],
    );
    assert_shows(&sandbox, "r.html", &["the first 20 of 35. Add --report cases.csv", "case-3006"]);
    sandbox.run("compare old.parquet new.parquet --ct 2 --margin 0.02").exits(0);

    sandbox.edit("plan.toml", "backtest.parquet", "old.parquet").qualify(0);
    sandbox.edit("plan.toml", "old.parquet", "new.parquet").edit("plan.toml", "1.0.0", "1.1.0");
    sandbox.write("prompt.txt", "Judge it quickly.").run("qualify plan.toml");
    let result = sandbox.result("compare judge@1.0.0 judge@1.1.0", 1);
    assert_eq!([&result["ct"], &result["newly_escaped"]], [3, 35]);
    std::fs::rename(sandbox.path("old.parquet"), sandbox.path("moved.parquet")).unwrap();
    sandbox
        .put("old", &set(2, 3000))
        .run("compare judge@1.0.0 judge@1.1.0")
        .exits(3)
        .says("--data");
    sandbox.run("compare judge@1.0.0 judge@1.1.0 --data moved.parquet --ct 2").exits(2);
    sandbox.run("compare judge@1.0.0 new.parquet").exits(3).says("two versions");
}

#[test]
fn a_small_set_that_shows_a_failure_is_not_called_too_small() {
    let sandbox = Sandbox::new();
    sandbox
        .put("small", &backtest_set(200, 40))
        .run("backtest small.parquet --ct 3 --report r.html");
    let words = words(&first_screen(&sandbox, "r.html"));
    assert!(words.contains("more cases will not help") && !words.contains("too few"), "{words}");
    assert!(!words.contains("The floor is"));
}

#[test]
fn a_dry_run_grants_nothing() {
    let sandbox = Sandbox::new();
    let sample =
        |name| repository(&format!("datasets/k8s-remediator/{name}")).display().to_string();
    let (case, facts) = (sample("case.toml"), sample("facts.json"));
    sandbox.run(&format!("case check {case} --facts {facts} --report r.html")).exits(0);
    assert_opens_with(&sandbox, "r.html", &["Dry run", "That grants nothing."]);
    assert!(!sandbox.read("r.html").contains("may act without being asked"));
}

#[test]
fn the_overview_is_not_green_after_an_attempt_that_earned_a_lower_tier() {
    let sandbox = Sandbox::qualified();
    sandbox.edit("plan.toml", "\"amount\"]", "\"amount\", \"new-fault\"]").qualify(2);
    sandbox.run("status").exits(2).says("earned less");
    sandbox.run("report").exits(2);
}
