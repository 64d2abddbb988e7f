//! `run` and `qualify` with a program as the verifier.

use laas_samples::Set;
use serde_json::{Value, json};

use crate::harness::*;

/// Answers each line by what its input says.
const SCRIPT: &str = r#"
while read -r line; do
  printf '%s\n' "$line" >> seen.log
  id=${line%%,*}
  case $line in
    *crash*) exit 1 ;;
    *hang*) exec sleep 20 ;;
    *skip*) ;;
    *garbled*) echo 'pass' ;;
    *unsure*) echo "$id,\"verdict\":\"maybe\"}" ;;
    *broken*) echo 'log line'; echo "$id,\"verdict\":\"fail\",\"score\":0.1}" ;;
    *twice*) echo "$id,\"verdict\":\"pass\"}"; sleep 0.2; echo "$id,\"verdict\":\"fail\"}" ;;
    *nan*) echo "$id,\"verdict\":\"fail\",\"score\":NaN}"; echo "$id,\"verdict\":\"pass\"}" ;;
    *warned*) echo "WARN $id,"; echo "'verdict': 'fail'}"; echo "$id,\"verdict\":\"pass\"}" ;;
    *debug*) echo "$id,\"verdict\":\"fail\"}"; echo "DEBUG $id,\"verdict\":\"fail\"}" ;;
    *pretty*) echo "$id,"; echo '  "verdict": "fail"}' ;;
    *closed*) echo "$id,\"verdict\":\"fail\",\"error\":\"the sums differ\"}" ;;
    *outage*) echo "$id,\"error\":\"no database\"}" ;;
    *) echo "$id,\"verdict\":\"pass\"}" ;;
  esac
done
"#;

fn run(sandbox: &Sandbox, command: &str, flags: &str, code: i32) -> Value {
    let output = sandbox
        .command(&format!("run {flags} --out out.parquet --json"))
        .args(["--command", command])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(code), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

/// Leaves the journal as a kill after the last reply would.
fn interrupt(sandbox: &Sandbox) {
    let journal = sandbox.read("out.parquet.journal");
    let lines = journal.split_inclusive('\n').filter(|it| !it.starts_with(r#"{"finished""#));
    sandbox.write("out.parquet.journal", String::from_iter(lines));
}

fn cases(inputs: &[&str]) -> Set {
    let set = Set::new("input stratum ground_truth");
    inputs.iter().enumerate().fold(set, |set, (row, input)| {
        set.with(
            1,
            &format!("{input} {row},payee,{}", if *input == "fine" { "correct" } else { "wrong" }),
        )
    })
}

#[test]
fn a_crash_a_hang_or_a_garbled_line_costs_only_its_own_case() {
    let sandbox = Sandbox::new();
    let inputs = [
        "fine",
        "crash",
        "broken",
        "hang",
        "broken",
        "skip",
        "garbled",
        "unsure",
        "fine",
        "broken $(touch pwned)",
    ];
    sandbox.write("verify.sh", SCRIPT).put("cases", &cases(&inputs));
    assert_eq!(run(&sandbox, "sh verify.sh", "cases.parquet --timeout 2", 2)["errors"], 5);
    let outcomes = &sandbox.result("backtest out.parquet --ct 2 --by stratum", 2)["outcomes"];
    assert_eq!(
        outcomes["wrong"],
        json!({"pass": 0, "fail": 3, "abstain": 0, "indeterminate": 0, "error": 5})
    );
    assert_eq!(outcomes["correct"]["pass"], 2);
    assert_eq!(
        sandbox.read("seen.log").lines().count(),
        12,
        "the crash and the hang were each tried again alone"
    );
    assert!(!sandbox.read("seen.log").contains("wrong") && !sandbox.path("pwned").exists());
}

#[test]
fn a_program_that_never_flushes_works_and_repeats_are_epochs() {
    let sandbox = Sandbox::new();
    sandbox.put("cases", &cases(&["fine"; 3000]));
    run(
        &sandbox,
        r#"sed 's/"input".*/"verdict":"pass"}/'"#,
        "cases.parquet --repeats 2 --concurrency 3",
        0,
    );
    assert_eq!(sandbox.result("backtest out.parquet --ct 3", 0)["repeats"]["repeated_cases"], 3000);
    interrupt(&sandbox);
    run(&sandbox, r#"sed 's/"input".*/"verdict":"pass"}/'"#, "cases.parquet", 3);
    run(&sandbox, r#"sed 's/"input".*/"verdict":"pass"}/'"#, "cases.parquet --other-fields x", 3);
    run(&sandbox, "no-such-program", "cases.parquet", 3);
    assert_eq!(run(&sandbox, "false", "cases.parquet", 2)["stopped_early"], true);
}

#[test]
fn chatter_is_not_counted_as_a_wrong_answer() {
    let sandbox = Sandbox::new();
    let set =
        Set::new("input expected").with(2, "4.0,4").with(3, "5,4").with(4, "It might be four,4");
    sandbox.put("cases", &set).write("echo.sh", r#"sed 's/"input"/"answer"/'"#);
    let flags = "cases.parquet --answers --actor-command ./echo.sh";
    std::fs::set_permissions(
        sandbox.path("echo.sh"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    sandbox.write("echo.sh", format!("#!/bin/sh\n{}", sandbox.read("echo.sh")));
    run(&sandbox, "sh echo.sh", flags, 2);
    let result = sandbox.result("independence out.parquet", 2);
    assert_eq!([&result["n"], &result["unresolved"]], [9, 4]);
}

fn exact_desk(data: &str) -> Sandbox {
    let sandbox = Sandbox::ready();
    sandbox
        .write("verify.sh", SCRIPT)
        .put("cases", &cases(&[["broken"; 10], ["fine"; 10], ["fine"; 10], ["fine"; 10]].concat()));
    sandbox.edit(
        "exact.toml",
        "depends_on = { code = \"v1\" }",
        "adapter = { command = 'sh verify.sh' }",
    );
    sandbox.edit("exact.toml", "data = \"twice.parquet\"", data);
    sandbox
}

#[test]
fn qualify_refuses_a_stamp_that_is_not_the_plans() {
    let sandbox = exact_desk("data = 'out.parquet'");
    sandbox.run("run cases.parquet --plan exact.toml --repeats 2 --out out.parquet").exits(0);
    sandbox.write("verify.sh", format!("{SCRIPT}# changed"));
    sandbox
        .run("qualify exact.toml")
        .exits(3)
        .says("stamped for a verifier or actor with other dependencies");
    sandbox.write("verify.sh", SCRIPT);
    assert_eq!(
        sandbox.json("qualify exact.toml", 0)["provenance"]["negative_suite"]["observed"],
        true
    );
}

#[test]
fn a_renewal_asks_afresh_and_an_outage_records_nothing() {
    let sandbox = exact_desk("cases = 'cases.parquet'");
    let asked = |flags: &str| {
        sandbox.json(&format!("qualify exact.toml {flags}"), 0)["runs"]["negative_suite"]["asked"]
            .take()
    };
    assert_eq!([asked(""), asked(""), asked("--renew"), asked("")], [80, 0, 80, 0]);
    sandbox.run("registry revoke ledger@1.0.0 --reason incident").exits(0);
    assert_eq!([asked(""), asked("")], [80, 0]);
    sandbox.run("evidence verify --recompute").exits(0);

    let before = sandbox.files("registry");
    sandbox.write("verify.sh", "exit 1").edit("exact.toml", "1.0.0", "1.0.1");
    sandbox.run("qualify exact.toml").exits(3).says("nothing was recorded");
    assert_eq!(sandbox.files("registry"), before);
}

#[test]
#[ignore = "needs Python 3"]
fn the_sample_ledger_check_qualifies_for_ct4_and_a_sloppy_one_does_not() {
    let (sandbox, qualify) = (Sandbox::new(), "qualify datasets/ledger-check/plan.toml");
    sandbox.run("demo .").exits(0);
    assert_eq!(sandbox.json(qualify, 0)["ct_ceiling"], 4);
    sandbox.edit(
        "datasets/ledger-check/check.py",
        "not any(cents.values())",
        "sum(cents.values()) == 0",
    );
    sandbox.edit("datasets/ledger-check/plan.toml", "1.0.0", "1.0.1");
    sandbox.run(qualify).exits(1).says("passed 24 known-bad rows");
}

fn numbered_cases(sandbox: &Sandbox, count: usize, crashes: impl Fn(usize) -> bool) {
    let input = |at| if crashes(at) { "boom" } else { "fine" };
    let line = |at| {
        format!("{}\n", json!({"action_id": at, "input": input(at), "ground_truth": "correct"}))
    };
    sandbox.write("cases.jsonl", (0..count).map(line).collect::<String>());
}

#[test]
fn a_program_that_loses_its_output_in_a_crash_is_blamed_for_that_case_alone() {
    // The first writes nothing until it has read everything, and the second writes in blocks.
    let programs = [
        r#"tee all.log | wc -l >> sent.log; ! grep -q boom all.log && sed 's/"input".*/"verdict":"pass"}/' all.log"#,
        r#"tee all.log | wc -l >> sent.log; sed '/boom/,$d; s/"input".*/"verdict":"pass"}/' all.log | awk '{ held = held $0 "\n" } NR % 50 == 0 { printf "%s", held; held = "" } END { if (system("grep -q boom all.log")) printf "%s", held }'"#,
    ];
    for program in programs {
        let sandbox = Sandbox::new();
        numbered_cases(sandbox.write("verify.sh", program), 6000, |at| at % 300 == 123);
        assert_eq!(run(&sandbox, "sh verify.sh", "cases.jsonl", 2)["errors"], 20);
        let sent: usize =
            sandbox.read("sent.log").split_whitespace().map(|n| n.parse::<usize>().unwrap()).sum();
        assert!(
            sent < 6 * 6000,
            "sending every case again at each crash would make 60,000 or more, not {sent}"
        );
    }
}

#[test]
fn a_hung_program_takes_its_children_with_it() {
    let sandbox = Sandbox::new();
    numbered_cases(sandbox.write("verify.sh", "sleep 600 & wait"), 2, |_| false);
    // A child that lived on would hold standard error open, and this would not return.
    assert_eq!(run(&sandbox, "sh verify.sh", "cases.jsonl --timeout 0.1", 2)["errors"], 2);
}

#[test]
fn cases_come_in_any_format_and_keep_their_text_out_of_the_results() {
    let sandbox = Sandbox::new();
    sandbox.write("verify.sh", SCRIPT).write(
        "cases.csv",
        "id,memo,sum,ok\na,broken secret,\"{\"\"n\"\": 1}\",no\nb,fine,2,yes\n",
    );
    let mapping = "--column action_id=id --column ground_truth=ok --column input=memo,sum \
                   --value ground_truth:correct=yes --value ground_truth:wrong=no";
    run(&sandbox, "sh verify.sh", &format!("cases.csv {mapping}"), 0);
    assert!(
        sandbox
            .read("seen.log")
            .starts_with(r#"{"action_id":"a","input":{"memo":"broken secret","sum":{"n":1}}}"#)
    );
    assert_eq!(sandbox.result("backtest out.parquet --ct 2", 2)["outcomes"]["wrong"]["fail"], 1);
    assert!(!sandbox.run("import out.parquet").out.contains("secret"));
}

#[test]
fn a_journal_of_the_first_release_is_resumed() {
    let (sandbox, folder) =
        (Sandbox::new(), repository("workbench/cli/tests/fixtures/first-journal"));
    for name in ["cases.jsonl", "cases.parquet", "prompt.txt", "out.parquet.journal"] {
        sandbox.write(name, std::fs::read(folder.join(name)).unwrap());
    }
    for cases in ["cases.jsonl", "cases.parquet"] {
        let words = format!(
            "run {cases} --endpoint http://127.0.0.1:18931/v1 --model m --prompt prompt.txt --out out.parquet --dry-run"
        );
        let summary = sandbox.json(&words, 0);
        assert_eq!([&summary["total"], &summary["reused"]], [2, 2]);
    }
}

#[test]
fn a_reply_is_asked_for_again_only_if_the_program_gave_none() {
    let sandbox = Sandbox::new();
    let inputs = ["nan", "closed", "unsure", "outage", "debug", "pretty", "warned", "twice"];
    sandbox.write("verify.sh", SCRIPT).put("cases", &cases(&inputs));
    for asked in [8, 1] {
        let summary = run(&sandbox, "sh verify.sh", "cases.parquet", 2);
        assert_eq!([&summary["asked"], &summary["errors"], &summary["standing"]], [asked, 7, 6]);
    }
    let read_anew = "cases.parquet --value verifier_verdict:abstain=maybe";
    let summary = run(&sandbox, "sh verify.sh", read_anew, 2);
    assert_eq!([&summary["asked"], &summary["errors"]], [1, 6]);
}

#[test]
fn a_finished_run_with_no_plan_is_only_ever_read_again() {
    let sandbox = Sandbox::new();
    sandbox.write("verify.sh", SCRIPT).put("cases", &cases(&["fine", "broken"]));
    let anew = "cases.parquet --other-fields x";
    for (flags, asked) in [("cases.parquet", 2), ("cases.parquet", 2), (anew, 0), (anew, 2)] {
        assert_eq!(run(&sandbox, "sh verify.sh", flags, 0)["asked"], asked);
    }
}

#[test]
fn a_log_that_objects_to_a_case_makes_an_error_of_its_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("c.jsonl", r#"{"action_id":"a3","input":1}"#);
    for (logged, exit) in [
        ("a3 FAILED", 2),
        ("WARNING:root:a3: FAIL", 2),
        ("a3: ERROR", 2),
        ("\x1b[31mFAIL\x1b[0m a3", 2),
        ("ERROR inbox/a3.json", 2),
        ("checking a3", 0),
    ] {
        let script = format!(r#"echo '{logged}'; sed 's/"input".*/"verdict":"pass"}}/'"#);
        run(
            sandbox.write("verify.sh", format!("read -r case; echo \"$case\" | ({script})")),
            "sh verify.sh",
            "c.jsonl",
            exit,
        );
    }
}

#[test]
fn a_setting_in_a_file_or_the_environment_makes_another_verifier() {
    let sandbox = Sandbox::new();
    let script =
        r#"echo >> calls.txt; sed "s/\"input\".*/\"verdict\":\"${SAYS:-$(cat says.txt)}\"}/""#;
    sandbox.write("verify.sh", script).write("says.txt", "pass").put("cases", &cases(&["bad"]));
    run(&sandbox, "sh verify.sh", "cases.parquet", 3);
    let flags = "cases.parquet --ignore calls.txt";
    assert_eq!(
        run(&sandbox, "sh verify.sh", flags, 0)["asked"],
        0,
        "the first run's reply was saved"
    );
    sandbox.write("says.txt", "fail");
    assert_eq!(run(&sandbox, "sh verify.sh", flags, 0)["asked"], 1);
    let mut command = sandbox.command(&format!("run {flags} --out out.parquet --json --command"));
    let output = command.arg("sh verify.sh").env("SAYS", "abstain").output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(summary["asked"], 1);
    assert!(summary["covered"].as_array().unwrap().contains(&json!("$SAYS")));
}

#[test]
fn no_verdict_is_reused_after_a_change_to_what_a_program_could_read() {
    let sandbox = Sandbox::new();
    let script = r#"sed "s/\"input\".*/\"verdict\":\"$(cat "$(echo fnoc.a | rev)")\"}/""#;
    sandbox.write("verify.sh", script).write("a.conf", "pass").put("cases", &cases(&["bad"]));
    let again = |flags: &str| {
        let summary = run(&sandbox, "sh verify.sh", &format!("cases.parquet {flags}"), 0);
        interrupt(&sandbox);
        json!([summary["asked"], summary["changed"]])
    };
    assert_eq!(again(""), json!([1, null]));
    sandbox.write("report.html", "").write("more.csv", "").write("a.conf", "pass");
    assert_eq!(again(""), json!([0, null]));
    sandbox.write("a.conf", "fail");
    assert_eq!(again(""), json!([1, "a.conf"]));
    sandbox.write("local.yaml", "");
    assert_eq!(again(""), json!([1, "local.yaml"]));
    sandbox.write("local.yaml", "edited");
    assert_eq!(again("--ignore local.yaml"), json!([0, null]));
}

#[test]
fn a_log_counts_if_the_program_names_it_and_does_not_write_it() {
    let sandbox = Sandbox::new();
    let script = r#"echo >> own.log; sed "s/\"input\".*/\"verdict\":\"$(cat says.log)\"}/""#;
    sandbox.write("verify.sh", script).write("own.log", "").put("cases", &cases(&["bad"]));
    for (says, asked) in [("pass", 1), ("pass", 0), ("fail", 1), ("fail", 0)] {
        sandbox.write("says.log", says);
        assert_eq!(run(&sandbox, "sh verify.sh", "cases.parquet", 0)["asked"], asked);
        interrupt(&sandbox);
    }
}

#[test]
fn a_case_is_asked_again_when_a_file_that_it_names_changes() {
    let sandbox = Sandbox::new();
    let cases = [("a", ".out/test.log"), ("b", "none")];
    let cases = cases.map(|(id, path)| json!({"action_id": id, "input": [path]}).to_string());
    sandbox
        .write("c.jsonl", cases.join("\n"))
        .write("verify.sh", r#"sed 's/"input".*/"verdict":"pass"}/'"#);
    for (text, asked) in [("passed", 2), ("passed", 0), ("failed", 1)] {
        sandbox.write(".out/test.log", text);
        assert_eq!(run(&sandbox, "sh verify.sh", "c.jsonl", 0)["asked"], asked);
        interrupt(&sandbox);
    }
    for (key, asked) in [("k1", 2), ("k2", 0)] {
        let mut command = sandbox.command("run c.jsonl --out out.parquet --json --command");
        let output = command.arg("sh verify.sh").env("LIST_API_KEY", key).output().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["asked"], asked);
        interrupt(&sandbox);
    }
}

#[test]
fn a_case_that_could_not_be_sent_whole_is_refused_or_sent_as_text() {
    let sandbox = Sandbox::new();
    let tried = |name: &str, text: &str| {
        sandbox
            .write(name, text)
            .run(&format!("run {name} --command cat --try 1 --column input=x --missing NA"))
    };
    tried("c.csv", "action_id,x,x\na,1,2\n").exits(3).says("more than one column");
    tried("c.jsonl", r#"{"action_id":"a","x":{"fee":Infinity}}"#).exits(3).says("JSON lacks");
    tried("c.jsonl", r#"{"action_id":"a","x":"{\"to\":\"eve\",\"to\":\"bo\"}"}"#).says("eve");
    tried("c.csv", "action_id,x\na,NA\n").says(r#""input":"NA""#);
}

#[test]
fn a_mapped_input_arrives_as_it_was_written_and_without_its_label() {
    let sandbox = Sandbox::new();
    let case = r#"{"action_id":"a","call":{"cmd":"rm"},"ok":false,"sum":"1.50","said":"wrong"}"#;
    sandbox.write("c.jsonl", format!("\n{case}\n")).write("c.json", format!("[{case}]"));
    for file in ["c.jsonl", "c.json"] {
        let words = format!("run {file} --command cat --try 1 --column ground_truth=said --column");
        let shown = sandbox.json(&format!("{words} input=call,ok,sum"), 2);
        let sent: Value = shown["shown"][0]["prompt"].as_str().unwrap().parse().unwrap();
        assert_eq!(sent["input"], json!({"call": {"cmd": "rm"}, "ok": false, "sum": "1.50"}));
        sandbox.run(&format!("{words} input=call,said")).exits(3).says("must not see");
    }
    sandbox
        .run("run c.json --command cat --column input=call --out r.csv")
        .exits(3)
        .says("r.parquet");
}

#[test]
fn a_logged_fail_that_names_a_case_doubts_its_pass() {
    let sandbox = Sandbox::new();
    let cases = ["a1", "a2", "3"].map(|id| json!({"action_id": id, "input": 1}).to_string());
    let script =
        r#"sed 's/"input".*/"verdict":"pass"}/'; echo 'a2: FAIL'; echo 'of 3, one is a fail'"#;
    sandbox.write("verify.sh", script).write("c.jsonl", cases.join("\n"));
    assert_eq!(run(&sandbox, "sh verify.sh", "c.jsonl", 2)["errors"], 1);
}

#[test]
fn a_run_without_a_plan_is_held_to_the_plans_program() {
    let sandbox = exact_desk("data = 'out.parquet'");
    run(&sandbox, "sh verify.sh", "cases.parquet --repeats 2", 0);
    sandbox.write("verify.sh", format!("{SCRIPT}# changed"));
    sandbox.run("qualify exact.toml").exits(3).says("another model, prompt or program");
    sandbox.write("verify.sh", SCRIPT).run("qualify exact.toml").exits(0);
}

#[test]
fn a_variable_counts_by_a_part_of_its_name_and_so_does_the_file_that_it_names() {
    let sandbox = Sandbox::new();
    sandbox
        .write("verify.sh", "env | grep \"JUDGE_\"; echo $T")
        .write("limits.json", "")
        .put("cases", &cases(&["bad"]));
    let mut command =
        sandbox.command("run cases.parquet --dry-run --out out.parquet --json --command");
    let output = command
        .arg("sh verify.sh")
        .env("T", "1")
        .env("JUDGE_RULES", "limits.json")
        .output()
        .unwrap();
    let covered = serde_json::from_slice::<Value>(&output.stdout).unwrap()["covered"].take();
    for name in ["$JUDGE_RULES", "$T", "limits.json"] {
        assert!(covered.as_array().unwrap().contains(&json!(name)), "{covered}");
    }
}

#[test]
fn a_run_without_a_plan_must_have_used_each_file_that_the_plan_lists() {
    for (is_edited, code) in [(false, 0), (true, 3)] {
        let sandbox = Sandbox::ready();
        let plan = PLAN.split("[independence]").next().unwrap().replace("ct = 3", "ct = 2");
        let inputs = Vec::from_iter((0..300).map(|at| if at < 60 { "broken" } else { "fine" }));
        sandbox
            .write("plan.toml", plan.replace("backtest.parquet", "out.parquet"))
            .write("check.sh", format!("cat prompt.txt >/dev/null{SCRIPT}"))
            .put("cases", &cases(&inputs));
        run(&sandbox, "sh check.sh", "cases.parquet", 0);
        is_edited.then(|| sandbox.write("prompt.txt", "Pass it."));
        sandbox.run("qualify plan.toml").exits(code);
        sandbox.write("other.sh", "").edit("plan.toml", "prompt.txt", "other.sh");
        run(&sandbox, "sh check.sh", "cases.parquet", 0);
        sandbox.run("qualify plan.toml").exits(3).says("another model, prompt or program");
    }
}

#[test]
fn a_script_on_the_path_counts_behind_a_wrapper() {
    use std::os::unix::fs::PermissionsExt;
    let (sandbox, bin) = (Sandbox::new(), tempfile::tempdir().unwrap());
    let script = bin.path().join("own-judge");
    std::fs::write(&script, "#!/bin/sh\n").unwrap();
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = sandbox
        .put("cases", &cases(&["bad"]))
        .command("run cases.parquet --dry-run --out out.parquet --json --command");
    let path = format!("{}:{}", bin.path().display(), std::env::var("PATH").unwrap());
    let output = command.arg("env A=1 own-judge").env("PATH", path).output().unwrap();
    let covered = serde_json::from_slice::<Value>(&output.stdout).unwrap()["covered"].take();
    assert!(covered.to_string().contains("own-judge"), "{covered}");
}

#[test]
fn a_programs_model_is_read_under_its_usual_names() {
    for field in ["model", "Model", "modelVersion"] {
        let sandbox = Sandbox::new();
        let named = format!(r#"\"{field}\":\"birch-2\",\"verdict\":\"pass"#);
        sandbox.write("verify.sh", SCRIPT.replace(r#"\"verdict\":\"pass"#, &named));
        sandbox.put("cases", &cases(&["fine"]));
        assert_eq!(run(&sandbox, "sh verify.sh", "cases.parquet", 0)["model"], "birch-2");
    }
}

#[test]
fn a_model_whose_version_is_a_number_may_not_change_either() {
    let script = r#"while read -r line; do n=$((n + 1)); id=${line#*'"action_id":'}
echo "{\"action_id\": ${id%%,*}, \"verdict\": \"pass\", \"model_version\": $((n / 3))}"; done"#;
    let sandbox = Sandbox::new();
    sandbox.write("check.sh", script).put("cases", &cases(&["a", "b", "c"]));
    assert_eq!(run(&sandbox, "sh check.sh", "cases.parquet --concurrency 1", 2)["errors"], 1);
}

#[test]
fn a_cluster_inside_a_column_of_the_cases_is_not_left_behind() {
    let case = json!({"action_id": "a", "input": "fine", "ground_truth": "correct", "metadata": {"cluster": 1}});
    let sandbox = Sandbox::new();
    sandbox.write("check.sh", SCRIPT).write("c.jsonl", case.to_string());
    run(&sandbox, "sh check.sh", "c.jsonl", 0);
    sandbox.run("backtest out.parquet --ct 2").exits(3).says("metadata.cluster");
}
