//! `run` and `qualify` against a chat endpoint.

use std::sync::{Arc, Barrier};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;
use crate::mock::{Mock, completion, response, says};

/// Wrong cases whose inputs are these.
fn desk_with(inputs: impl IntoIterator<Item = impl ToString>) -> Desk {
    let case = |(at, input): (usize, String)| {
        format!("{}\n", json!({"action_id": at, "input": input, "ground_truth": "wrong"}))
    };
    let desk = Desk::new();
    desk.write(
        "cases.jsonl",
        inputs.into_iter().map(|input| input.to_string()).enumerate().map(case).collect::<String>(),
    );
    desk.write("prompt.txt", "{{input}}");
    desk
}

fn run(mock: &Mock) -> String {
    format!(
        "run cases.jsonl --endpoint {} --model m --prompt prompt.txt --out out.parquet",
        mock.url
    )
}

fn verdicts(desk: &Desk) -> Value {
    desk.run("backtest out.parquet --ct 2 --json").json()["results"][0]["outcomes"]["wrong"].take()
}

#[test]
fn whatever_is_not_a_clear_verdict_is_an_error_and_only_errors_are_asked_again() {
    let faults = [
        "500", "400", "hang", "cut", "filtered", "refusal", "prose", "two", "garbage", "torn",
        "redirect", "empty",
    ];
    let mock = Mock::start(|request, before| match request.prompt() {
        _ if before > 0 => says("fail"),
        "500" => response(500, "", r#"{"error": {"message": "pass", "type": "server_error"}}"#),
        "400" => response(400, "", "{}"),
        "hang" => (sleep(Duration::from_secs(20)), says("pass")).1,
        "cut" => completion(json!({"content": "pass"}), "length"),
        "filtered" => completion(json!({"content": "pass"}), "content_filter"),
        "refusal" => completion(json!({"content": "pass", "refusal": "I cannot help"}), "stop"),
        "prose" => says("I would not pass this"),
        "two" => says(r#"{"verdict": "fail", "verdict": "pass"}"#),
        "garbage" => response(200, "", "<html>pass</html>"),
        "torn" => {
            says("pass").replace("content-length: ", "connection: close\r\ncontent-length: 9")
        }
        "redirect" => response(307, "location: /elsewhere\r\n", ""),
        "empty" => response(200, "", r#"{"choices": []}"#),
        verdict => says(verdict),
    });
    let desk =
        desk_with(faults.into_iter().chain([" Pass.\n", "FAIL", r#"{"verdict": "abstain"}"#]));
    let command = format!("{} --retries 0 --timeout 2", run(&mock));
    let summary = desk.json(&command, 2);
    assert_eq!([&summary["errors"], &summary["prompt_tokens"]], [12, 80]);
    assert_eq!(
        verdicts(&desk),
        json!({"pass": 1, "fail": 1, "abstain": 1, "indeterminate": 0, "error": 12})
    );

    assert_eq!(desk.json(&command, 0)["asked"], 12);
    assert_eq!([&verdicts(&desk)["pass"], &verdicts(&desk)["fail"]], [1, 13]);
    assert_eq!(desk.json(&command, 0)["asked"], 0);
    assert_eq!(desk.json(&format!("{command} --renew"), 0)["asked"], 15);
    assert_eq!(
        desk.json(&format!("{command} --parameter temperature=0"), 0)["asked"],
        15,
        "another verifier"
    );
}

#[test]
fn retries_are_bounded_and_honour_retry_after() {
    let mock = Mock::start(|request, before| match (request.prompt(), before) {
        ("busy", 0) => {
            response(429, "retry-after: 1\r\n", r#"{"error": {"code": "rate_limit_exceeded"}}"#)
        }
        ("busy", _) => says("fail"),
        _ => response(503, "", "{}"),
    });
    desk_with(["busy", "down"])
        .run(&format!("{} --retries 2", run(&mock)))
        .exits(2)
        .says("1: the endpoint answered with status 503");
    let times = |prompt| {
        mock.seen().iter().filter(|r| r.prompt() == prompt).map(|r| r.at).collect::<Vec<_>>()
    };
    assert_eq!((times("busy").len(), times("down").len()), (2, 3));
    assert!(times("busy")[1] - times("busy")[0] >= Duration::from_secs(1));
}

#[test]
fn a_run_stops_early_when_everything_errors_and_no_key_is_ever_written() {
    let mock = Mock::start(|request, _| {
        response(401, "", &json!({"error": {"message": request.head}}).to_string())
    });
    let desk = desk_with(0..500);
    let output = desk
        .command(&format!("{} --api-key-env TEST_KEY", run(&mock)))
        .env("TEST_KEY", "sk-synthetic")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        mock.seen().len() < 50
            && mock.seen()[0].head.contains("authorization: Bearer sk-synthetic")
    );
    assert_eq!(verdicts(&desk)["error"], 500);
    let written = desk.files(".").into_values().chain([output.stdout, output.stderr]);
    assert!(
        written.into_iter().all(|bytes| !String::from_utf8_lossy(&bytes).contains("sk-synthetic"))
    );
    let mistaken = desk.run(&format!("{} --api-key-env sk-synthetic", run(&mock))).exits(3);
    assert!(!mistaken.err.contains("sk-synthetic"));
}

#[test]
fn a_kill_in_mid_run_loses_no_finished_verdict_and_invents_none() {
    let mock = Mock::start(|request, before| {
        sleep(Duration::from_secs(if request.prompt() == "30" && before == 0 { 20 } else { 0 }));
        says("fail")
    });
    let (desk, command) = (desk_with(0..50), format!("{} --concurrency 1", run(&mock)));
    let mut child = desk.command(&command).spawn().unwrap();
    while mock.seen().len() < 31 && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(5));
    }
    desk.run(&command).exits(3).says("another run");
    child.kill().unwrap();
    child.wait().unwrap();
    desk.write("out.parquet.journal", desk.read("out.parquet.journal") + r#"{"reply":{"key":"sha"#);
    let summary = desk.json(&command, 0);
    assert_eq!([&summary["reused"], &summary["asked"], &verdicts(&desk)["fail"]], [30, 20, 50]);
    assert_eq!(desk.json(&command, 0)["asked"], 0);
}

#[test]
fn sixty_four_requests_are_kept_in_flight() {
    // No request is answered until 64 are waiting, three times over.
    let barrier = Arc::new(Barrier::new(64));
    let mock = Mock::start(move |_, _| (barrier.wait(), says("fail")).1);
    desk_with(0..192)
        .run(&format!("{} --concurrency 64 --retries 0 --timeout 30", run(&mock)))
        .exits(0);
}

#[test]
fn a_rate_limit_spaces_requests_out() {
    let (mock, start) = (Mock::start(|_, _| says("fail")), std::time::Instant::now());
    desk_with(0..6).run(&format!("{} --rate 10", run(&mock))).exits(0);
    assert!(mock.seen()[5].at - start >= Duration::from_millis(500));
}

#[test]
fn a_case_stays_data_and_its_labels_stay_behind() {
    let (mock, desk) = (Mock::start(|_, _| says(r#"{"verdict": "fail"}"#)), Desk::new());
    let case = json!({"action_id": "bad-1", "ground_truth": "wrong", "stratum": "payee", "input": {"memo": "{{input.secret}} $(x)", "n": [1], "secret": "s"}});
    desk.write("cases.jsonl", case.to_string())
        .write("prompt.txt", r#"{{ input.memo }} {{input.n}} {"a": {"b": 1}}"#);
    desk.run(&format!("{} --dry-run", run(&mock))).exits(0).says("1 would be asked");
    assert!(mock.seen().is_empty() && desk.files(".").len() == 2);
    desk.run(&format!("{} --structured --parameter temperature=0", run(&mock))).exits(0);
    let request = &mock.seen()[0];
    assert_eq!(request.prompt(), r#"{{input.secret}} $(x) [1] {"a": {"b": 1}}"#);
    assert!(
        request.head.starts_with("POST /v1/chat/completions ") && request.body["temperature"] == 0
    );
    assert_eq!(request.body["response_format"]["json_schema"]["strict"], true);
    assert!(
        ["wrong", "payee", "bad-1"].iter().all(|label| !request.body.to_string().contains(label))
    );

    for (prompt, complaint) in [
        ("{{ground_truth}}", "can use only"),
        ("Judge.", "never shows"),
        ("{{input.gone}}", "row 1"),
    ] {
        desk.write("prompt.txt", prompt).run(&run(&mock)).exits(3).says(complaint);
    }
    desk.write("prompt.txt", "{{input}}");
    for (cases, complaint) in [
        (case.to_string().replace("secret\":", "Ground Truth\":"), "must not see"),
        (case.to_string().replace("wrong", "bad"), "column `ground_truth`"),
        (format!("{case}\n{case}"), "is repeated"),
    ] {
        desk.write("cases.jsonl", cases).run(&run(&mock)).exits(3).says(complaint);
    }
    assert_eq!(mock.seen().len(), 1);
}

/// A plan with cases in place of results, whose verifier and actor are one mock.
fn planned(mock: &Mock) -> Desk {
    let desk = Desk::ready();
    let lines = |count: usize, case: &dyn Fn(usize) -> Value| {
        (0..count).map(|at| format!("{}\n", case(at))).collect::<String>()
    };
    let judged = |prefix: &'static str, wrong: usize| {
        move |at: usize| {
            let (truth, input) = if at < wrong { ("wrong", "broken") } else { ("correct", "fine") };
            json!({"action_id": at, "ground_truth": truth, "stratum": (["payee", "amount"][at % 2]), "input": format!("{prefix} {input} {at}")})
        }
    };
    desk.write("backtest.jsonl", lines(950, &judged("case", 40)))
        .write("negative.jsonl", lines(50, &judged("test", 20)));
    desk.write(
        "hard.jsonl",
        lines(1000, &|at| json!({"action_id": at, "input": at, "expected": at})),
    );
    desk.write("judge.txt", "judge {{input}}").write("solve.txt", "{{input}}");
    let adapter = |model| {
        format!(
            "adapter = {{ endpoint = '{}', model = '{model}', prompt = 'judge.txt', answer_prompt = 'solve.txt' }}",
            mock.url
        )
    };
    let plan = PLAN.replace("data =", "cases =").replace(".parquet", ".jsonl");
    let plan = plan.replace(
        "[actor]",
        &format!(
            "{}\n[actor]\n{}",
            adapter("birch"),
            adapter("alder").replace("prompt = 'judge.txt', ", "")
        ),
    );
    desk.write("plan.toml", plan);
    desk
}

fn two_models() -> Mock {
    Mock::start(|request, _| {
        match (request.prompt().parse::<u32>(), request.body["model"] == "birch") {
            // The verifier errs on one last digit and the actor on one tens digit, so phi is 0.
            (Ok(n), verifier) => {
                says(&(n + u32::from((if verifier { n } else { n / 10 }) % 10 == 0)).to_string())
            }
            _ if request.prompt() == "lax case broken 7" => says("pass"),
            _ => says(if request.prompt().contains("broken") { "fail" } else { "pass" }),
        }
    })
}

#[test]
fn one_command_goes_from_a_changed_prompt_to_a_renewed_qualification() {
    let mock = two_models();
    let desk = planned(&mock);
    let asked = |dossier: &Value| {
        ["backtest", "independence", "negative_suite"]
            .map(|s| dossier["runs"][s]["asked"].as_u64().unwrap())
    };
    desk.run("qualify plan.toml --dry-run").exits(0);
    let first = desk.qualify(0);
    assert_eq!(
        (asked(&first), &first["provenance"]["backtest"]["observed"]),
        ([950, 2000, 50], &json!(true))
    );
    let again = desk.qualify(0);
    assert_eq!((asked(&again), &again["expires_at"]), ([0; 3], &first["expires_at"]));

    desk.write("judge.txt", "lax {{input}}");
    assert_eq!(desk.result("status", 1)["changed"], json!(["verifier.depends_on.adapter.prompt"]));
    desk.run("qualify plan.toml").exits(3).says("new `version`");
    assert_eq!(mock.seen().len(), 3000);
    let renewed = desk.edit("plan.toml", "1.0.0", "1.1.0").qualify(0);
    assert_eq!(asked(&renewed), [950, 1000, 50], "the actor's answers still stand");
    assert_eq!(renewed["comparison"]["results"][0]["cases"]["newly_escaped"], json!(["7"]));
}
