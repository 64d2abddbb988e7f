//! Reports on what a registry holds, and the samples' reports.

use crate::harness::*;
use crate::report::{assert_formats_agree, assert_shows, csv_rows};

const FIRST: &str = "reports/judge-1.0.0-event-3.html";

fn recorded_at(shown: &str) -> String {
    shown.split_once("\"recorded_at\": \"").unwrap().1.split_once('"').unwrap().0.to_owned()
}

#[test]
fn qualify_writes_a_page_that_the_registry_alone_can_rebuild() {
    let sandbox = Sandbox::ready();
    sandbox.write(
        "plan.toml",
        format!("{PLAN}[report]\npurpose = \"\"\"Screens\npayments.\n\n<i>Only.\"\"\""),
    );
    assert_eq!(sandbox.qualify(0)["report_file"].as_str().unwrap().replace('\\', "/"), FIRST);
    assert_shows(
        &sandbox,
        FIRST,
        &["judge@1.0.0 may gate up to CT3", "Permitted use not provided"],
    );
    assert!(sandbox.read(FIRST).contains("<p>Screens payments.</p><p>&#60;i&#62;Only.</p>"));

    let at = recorded_at(&sandbox.run("registry show judge --json").out);
    sandbox.run("evidence export judge --out export.json").exits(0);
    let auditor = Sandbox::new();
    auditor
        .write("export.json", sandbox.read("export.json"))
        .write("trust.pub", sandbox.read("trust.pub"));
    auditor
        .run(&format!("report judge --export export.json --trust trust.pub --at {at} --out r.html"))
        .exits(0);
    let sections = |page: String| {
        let (from, to) =
            (page.find("<nav").unwrap(), page.rfind("This page is not signed").unwrap());
        page[from..to].to_owned()
    };
    assert!(sections(auditor.read("r.html")) == sections(sandbox.read(FIRST)));
}

#[test]
fn a_pass_that_no_longer_holds_is_never_reported_as_one() {
    let sandbox = Sandbox::qualified();
    assert_formats_agree(&sandbox, "report judge", 0);
    assert_formats_agree(&sandbox, "report", 0);
    assert_formats_agree(&sandbox, "status --warn-days 100", 2);
    let lapsed = |command: &str, why: &str| {
        assert_formats_agree(&sandbox, command, 1);
        assert_shows(&sandbox, "r.html", &[why]);
        assert!(!sandbox.read("r.html").contains("may gate up to"));
    };
    lapsed(&format!("report judge --at {}", in_days(91)), "it has expired");
    lapsed(&format!("report --at {}", in_days(91)), "No qualification is in force");

    let first = sandbox.json("registry list", 0).to_string();
    let first = &first.split_once("ev_dossier_").unwrap().1[..12];
    sandbox.put("backtest", &backtest_set(1000, 16)).qualify(1);
    lapsed(&format!("report {first}"), "earned CT3 for agent on payments, but now holds only CT2");
    sandbox.run("registry revoke judge@1.0.0 --reason unsafe").exits(0);
    lapsed(&format!("report {first}"), "it has been revoked");
    sandbox.run("report judge").exits(1).says("event-4-rebuilt.html");
    assert_shows(&sandbox, FIRST, &["may gate up to CT3"]);
}

#[test]
fn a_later_attempt_shows_its_history_its_findings_and_its_cases() {
    let sandbox = Sandbox::qualified();
    sandbox.edit("plan.toml", "1.0.0", "1.1.0").write("prompt.txt", "Judge it quickly.");
    sandbox.put("backtest", &backtest_set(1000, 3)).put("hard", &joint_set([11, 89, 89, 811]));
    sandbox.put("negative", &suite("fail", "pass").with(1, "amount,wrong,pass"));
    assert_formats_agree(&sandbox, "qualify plan.toml --report r.csv", 1);
    let expected = [
        "earned CT2 but not CT3 for agent on payments",
        "Changed since the attempt before: verifier.depends_on.prompt.",
        "3/1,000",
        "0/1,000",
        "known_bad_passed",
        "not all rejected",
    ];
    assert_shows(&sandbox, "reports/judge-1.1.0-event-4.html", &expected);
    let kinds: Vec<_> = csv_rows(&sandbox).iter().map(|row| row[0].to_owned()).collect();
    assert_eq!(kinds, ["escaped", "escaped", "escaped", "known_bad_passed"]);
    // An empty list would read as "nothing escaped".
    sandbox.run("report judge --report r.csv").exits(3).says("stores no case ids");
}

#[test]
fn a_report_that_cannot_be_written_loses_no_attempt() {
    let sandbox = Sandbox::ready();
    std::fs::remove_dir(sandbox.path("reports")).unwrap();
    sandbox
        .write("reports", "")
        .run("qualify exact.toml")
        .exits(3)
        .says("recorded as event 3")
        .says("laas report");
    sandbox.run("report ledger --out r.html").exits(0);
    assert_shows(&sandbox, "r.html", &["up to CT4", "needs a person's approval", "Not measured"]);
    sandbox.run("report nobody").exits(3).says("names no verifier");
}

#[test]
fn a_verifiers_name_cannot_steer_its_report_out_of_the_folder() {
    let sandbox = Sandbox::ready();
    sandbox.edit("plan.toml", "id = \"judge\"", "id = \"../../org/judge\"").qualify(0);
    assert_eq!(
        sandbox.files("reports").into_keys().collect::<Vec<_>>(),
        ["reports/org-judge-1.0.0-event-3.html"]
    );
    sandbox.edit("plan.toml", "\"payments\"", "\"refunds\"").run("qualify plan.toml");
    sandbox.run("report ../../org/judge").exits(3).says("more than one role").says("on `refunds`");
}

/// Platforms differ in the last digits of a logarithm, and so in the ids of fresh evidence.
fn without_digests(page: &str) -> String {
    let runs = page.as_bytes().chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit());
    let kept = runs.filter(|run| run.len() < 12 || !run[0].is_ascii_hexdigit());
    String::from_utf8(kept.flatten().copied().collect()).unwrap()
}

#[test]
fn the_samples_reports_are_current() {
    // The last attempt's own time, so that the pages do not change as the samples expire.
    let last = Sandbox::new()
        .command("registry show echo-judge --json")
        .current_dir(repository(""))
        .output();
    let at = recorded_at(&String::from_utf8(last.unwrap().stdout).unwrap());
    let fraud = "datasets/fraud-judge";
    for (name, command) in [
        ("fraud-judge.html", format!("report fraud-judge --at {at}")),
        ("echo-judge.html", format!("report echo-judge --at {at}")),
        ("registry.html", format!("report --at {at}")),
        ("backtest.html", format!("backtest {fraud}/backtest.parquet --ct 3 --by stratum")),
        ("independence.html", "independence datasets/echo-judge/hard-cases.parquet".to_owned()),
        (
            "comparison.html comparison.md comparison.xml comparison.csv",
            format!(
                "compare {fraud}/backtest.parquet {fraud}/shorter-prompt.parquet --ct 3 --margin 0.002"
            ),
        ),
    ] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&command);
        command.args([
            "--report-note",
            "A synthetic sample. No real agent, verifier or payment is behind it.",
        ]);
        name.split(' ').for_each(|name| _ = command.arg("--report").arg(sandbox.path(name)));
        let output = command.current_dir(repository("")).output().unwrap();
        assert!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        let linked =
            sandbox.path("registry-reports").exists().then(|| sandbox.files("registry-reports"));
        let linked = linked.unwrap_or_default();
        for name in name.split(' ').chain(linked.keys().map(String::as_str)) {
            let (committed, fresh) = (repository(&format!("reports/{name}")), sandbox.read(name));
            if std::env::var_os("LAAS_WRITE_REPORTS").is_some() {
                std::fs::create_dir_all(committed.parent().unwrap()).unwrap();
                std::fs::write(&committed, &fresh).unwrap();
            }
            assert!(
                without_digests(&std::fs::read_to_string(committed).unwrap())
                    == without_digests(&fresh),
                "reports/{name} is stale; run `LAAS_WRITE_REPORTS=1 cargo test --workspace samples_reports`"
            );
        }
    }
}
