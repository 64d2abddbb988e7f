//! Runs the commands that the manual shows, a page at a time, in one shell.
//!
//! In a `console` block, `$ ` starts a command and the other lines are its output, where `...`
//! stands for any text. The commands of an `sh` block must not end in an error. A block with
//! `title="NAME"` is saved as that file.

use std::path::Path;
use std::process::Command;

use crate::harness::{Sandbox, backtest_set, repeated, repository, shared, with_column};

/// Comes between a command's output and its exit code, and again after that.
const MARK: char = '\u{1e}';

struct Step {
    command: String,
    output: Option<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for block in page.replace("\\\n", "").split("\n```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        let unchecked = |command: &str| Step { command: command.to_owned(), output: None };
        if let Some((_, name)) = kind.split_once("title=") {
            steps.push(unchecked(&format!("cat > {name} <<'END'\n{body}\nEND")));
        } else if kind == "sh" {
            // The tests cannot build or run themselves.
            steps.extend(body.lines().filter(|line| !line.starts_with("cargo ")).map(unchecked));
        } else if kind == "console" {
            steps.extend(format!("\n{body}").split("\n$ ").skip(1).map(|step| {
                let (command, output) = step.split_once('\n').unwrap_or((step, ""));
                Step { command: command.to_owned(), output: Some(output.to_owned()) }
            }));
        }
    }
    steps
}

/// Line breaks and the width of columns do not count.
fn matches(shown: &str, actual: &str) -> bool {
    let words =
        |text: &str| format!("\0{}\0", text.split_whitespace().collect::<Vec<_>>().join(" "));
    let (shown, actual) = (words(shown), words(actual));
    let mut parts = shown.split("...").map(str::trim);
    parts.try_fold(&*actual, |rest, part| Some(rest.split_once(part)?.1)) == Some("")
}

#[track_caller]
fn follow(page: &str, sandbox: &Sandbox) {
    let steps = steps(&std::fs::read_to_string(repository(page)).unwrap());
    assert!(!steps.is_empty(), "{page} shows no commands");
    let script = steps.iter().map(|Step { command, .. }| {
        format!("{command}\ncode=$?; printf '{MARK}%s{MARK}' $code; (exit $code)\n")
    });
    let programs = Path::new(env!("CARGO_BIN_EXE_laas")).parent().unwrap();
    let ran = Command::new("sh")
        .args(["-c", &format!("exec 2>&1\n{}", script.collect::<String>())])
        .current_dir(&sandbox.folder)
        .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
        .envs([("HOME", sandbox.keys.path()), ("LAAS_KEY_DIR", sandbox.keys.path())])
        .env("LAAS_GATE_STATE", sandbox.keys.path().join("gate-state"))
        .output()
        .unwrap();
    let ran = String::from_utf8(ran.stdout).unwrap();
    let mut pieces = ran.split(MARK);
    for Step { command, output } in &steps {
        let (actual, code) = pieces.next().zip(pieces.next()).expect(command);
        let as_shown = output.as_ref().is_none_or(|shown| matches(shown, actual));
        let may_fail = output.as_ref().is_some_and(|shown| shown.starts_with("error:"));
        let ended_well = may_fail || code.parse::<u8>().unwrap() < 3;
        assert!(as_shown && ended_well, "{page}\n$ {command}\n{actual}(exit {code})");
    }
}

/// The demo's workspace, with samples under the names that the reference pages use.
fn stocked(names: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("demo .").exits(0);
    for (name, sample) in names {
        std::fs::copy(sandbox.path("datasets").join(sample), sandbox.path(name)).unwrap();
    }
    sandbox
}

#[test]
fn output_is_matched_whole_but_for_its_gaps() {
    assert!(matches("PASS  a\n...\nb...d", "PASS a\n1\n2\nb c d\n"));
    assert!(matches("... b ...", "a b c") && matches("", "\n"));
    for (shown, actual) in
        [("PASS", "PASS or not"), ("PASS ...", "no PASS"), ("a ... b", "a"), ("", "a")]
    {
        assert!(!matches(shown, actual), "{shown}");
    }
}

#[test]
fn readme_and_installing() {
    let sandbox = stocked(&[]);
    follow("README.md", &sandbox);
    follow("docs/installing.md", &sandbox);
}

#[test]
fn reports() {
    follow("docs/reports.md", &stocked(&[]));
}

#[test]
fn the_ci_recipe_fails_once_a_prompt_changes() {
    let page = std::fs::read_to_string(repository("docs/installing.md")).unwrap();
    let steps = page.lines().filter_map(|line| line.trim().strip_prefix("- run: "));
    let script = steps.skip(1).collect::<Vec<_>>().join("\n");
    let (sandbox, stranger) = (Sandbox::qualified(), Sandbox::ready());
    let job = |trusted: &Sandbox| {
        let script = script.replace("laas ", concat!("'", env!("CARGO_BIN_EXE_laas"), "' "));
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).current_dir(&sandbox.folder);
        shell.env("LAAS_TRUST", trusted.read("trust.pub")).env("RUNNER_TEMP", stranger.keys.path());
        shell.output().unwrap().status.code()
    };
    assert_eq!([job(&sandbox), job(&stranger)], [Some(0), Some(3)]);
    sandbox.write("prompt.txt", "Judge it kindly.");
    assert_eq!(job(&sandbox), Some(1));
}

#[test]
fn the_analysts_walk_through() {
    follow("docs/analyst.md", &Sandbox::new());
}

#[test]
#[ignore = "needs Python 3"]
fn the_operators_walk_through() {
    follow("docs/operator.md", &Sandbox::new());
}

#[test]
#[ignore = "needs Python 3"]
fn the_live_gate() {
    follow("docs/live-gate.md", &stocked(&[]));
    follow("docs/approvals.md", &stocked(&[]));
}

#[test]
#[ignore = "needs Python 3"]
fn searching() {
    follow("docs/search.md", &Sandbox::new());
}

#[test]
fn the_gates_rules_and_operations() {
    follow("docs/gate-rules.md", &stocked(&[]));
    follow("docs/gate-operations.md", &stocked(&[]));
    follow("docs/rollout.md", &stocked(&[]));
    follow("docs/agents.md", &stocked(&[]));
}

#[test]
fn assurance_cases() {
    follow("docs/cases.md", &stocked(&[]));
}

#[test]
fn the_reviewers_walk_through() {
    follow("docs/reviewer.md", &Sandbox::new());
}

#[test]
fn building_a_suite() {
    follow("docs/suite.md", &stocked(&[]));
}

#[test]
fn eval_sets() {
    let (sandbox, set) = (stocked(&[]), backtest_set(1000, 1));
    let alternating = |column: &str, values: [&str; 2]| {
        with_column(set.clone(), column, |at| values[at % 2].to_owned())
    };
    let enriched = alternating("stratum", ["routine", "hard"]);
    let scores = with_column(alternating("split", ["valid", "test"]), "score", |at| at.to_string());
    sandbox.put("results", &repeated(&enriched, "verifier_id", &["judge", "rules"]));
    sandbox.put("enriched", &enriched).put("scores", &scores).put("old", &set).put("new", &set);
    follow("docs/eval-sets.md", &sandbox);
}

#[test]
fn reports_records_and_the_registry() {
    let sandbox = stocked(&[
        ("action.json", "actions/payment.json"),
        ("backtest.parquet", "fraud-judge/backtest.parquet"),
    ]);
    sandbox.run("evidence export fraud-judge --out judge.json").exits(0);
    for page in ["docs/reports.md", "docs/gate.md", "docs/registry.md"] {
        follow(page, &sandbox);
    }
}

#[test]
#[ignore = "needs Python 3"]
fn running() {
    let sandbox = stocked(&[
        ("cases.jsonl", "ledger-check/negative.jsonl"),
        ("check.py", "ledger-check/check.py"),
        ("plan.toml", "ledger-check/plan.toml"),
    ]);
    follow("docs/running.md", sandbox.edit("plan.toml", "../tools.json", "datasets/tools.json"));
}

#[test]
fn importing() {
    let sandbox = Sandbox::new();
    sandbox.write("results.csv", "id,human,judge\n1,yes,true\n2,no,false\n");
    sandbox.write("scores.csv", "traceId,name,value\nt1,human,1\nt1,judge,1\nt2,human,0\n");
    follow("docs/importing.md", &sandbox);
}

#[test]
fn outside_evidence() {
    follow("docs/outside-evidence.md", &stocked(&[]));
}

#[test]
#[ignore = "reads the outside test data"]
fn harness_logs() {
    let sandbox = Sandbox::new();
    for (name, log) in [
        ("run.eval", "inspect/sums.eval"),
        ("actor.jsonl", "lm-eval/samples_sums_mc_run1.jsonl"),
        ("verifier.jsonl", "lm-eval/samples_sums_mc_run2.jsonl"),
    ] {
        sandbox.write(name, std::fs::read(shared(&format!("harness/{log}"))).unwrap());
    }
    follow("docs/harness-logs.md", &sandbox);
}
