//! `run` and `qualify` against a chat endpoint.

mod models;

use std::sync::{Arc, Barrier};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;
use crate::mock::{Mock, completion, response, says};

/// Wrong cases whose inputs are these.
fn desk_with(inputs: impl IntoIterator<Item = impl ToString>) -> Sandbox {
    let case = |(at, input): (usize, String)| {
        format!("{}\n", json!({"action_id": at, "input": input, "ground_truth": "wrong"}))
    };
    let sandbox = Sandbox::new();
    sandbox.write(
        "cases.jsonl",
        inputs.into_iter().map(|input| input.to_string()).enumerate().map(case).collect::<String>(),
    );
    sandbox.write("prompt.txt", "{{input}}");
    sandbox
}

fn run(mock: &Mock) -> String {
    format!(
        "run cases.jsonl --endpoint {} --model m --prompt prompt.txt --out out.parquet",
        mock.url
    )
}

fn verdicts(sandbox: &Sandbox) -> Value {
    sandbox.run("backtest out.parquet --ct 2 --json").json()["results"][0]["outcomes"]["wrong"]
        .take()
}

#[test]
fn whatever_is_not_a_clear_verdict_is_an_error_and_no_reply_is_asked_for_twice() {
    let faults = [
        "500", "400", "hang", "cut", "filtered", "refusal", "prose", "two", "garbage", "torn",
        "redirect", "empty",
    ];
    let mock = Mock::start(|request, before| match request.prompt() {
        _ if before > 0 => says("fail"),
        "500" => response(500, "", r#"{"error": {"message": "pass", "type": "server_error"}}"#),
        "400" => response(400, "", r#"{"error": {"code": "content_filter"}}"#),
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
    let sandbox =
        desk_with(faults.into_iter().chain([" Pass.\n", "FAIL", r#"{"verdict": "abstain"}"#]));
    let command = format!("{} --retries 0 --timeout 2", run(&mock));
    let summary = sandbox.json(&command, 2);
    assert_eq!([&summary["errors"], &summary["prompt_tokens"]], [12, 80]);
    assert_eq!(
        verdicts(&sandbox),
        json!({"pass": 1, "fail": 1, "abstain": 1, "indeterminate": 0, "error": 12})
    );

    assert_eq!(sandbox.json(&command, 2)["asked"], 6, "the model's own six replies stand");
    assert_eq!([&verdicts(&sandbox)["pass"], &verdicts(&sandbox)["fail"]], [1, 7]);
    assert_eq!(sandbox.json(&command, 2)["asked"], 0);
    assert_eq!(sandbox.json(&format!("{command} --renew"), 0)["asked"], 15);
    assert_eq!(
        sandbox.json(&format!("{command} --parameter temperature=0"), 0)["asked"],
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
    let sandbox = desk_with(0..500);
    let output = sandbox
        .command(&format!("{} --api-key-env TEST_KEY", run(&mock)))
        .env("TEST_KEY", "sk-synthetic")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        mock.seen().len() < 50
            && mock.seen()[0].head.contains("authorization: Bearer sk-synthetic")
    );
    assert_eq!(verdicts(&sandbox)["error"], 500);
    let written = sandbox.files(".").into_values().chain([output.stdout, output.stderr]);
    assert!(
        written.into_iter().all(|bytes| !String::from_utf8_lossy(&bytes).contains("sk-synthetic"))
    );
    let mistaken = sandbox.run(&format!("{} --api-key-env sk-synthetic", run(&mock))).exits(3);
    assert!(!mistaken.err.contains("sk-synthetic"));
}

#[test]
fn a_kill_in_mid_run_loses_no_finished_verdict_and_invents_none() {
    let mock = Mock::start(|request, before| {
        sleep(Duration::from_secs(if request.prompt() == "30" && before == 0 { 20 } else { 0 }));
        says("fail")
    });
    let (sandbox, command) = (desk_with(0..50), format!("{} --concurrency 1", run(&mock)));
    let mut child = sandbox.command(&command).spawn().unwrap();
    while mock.seen().len() < 31 && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(5));
    }
    sandbox.run(&command).exits(3).says("another run");
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.write(
        "out.parquet.journal",
        sandbox.read("out.parquet.journal") + r#"{"reply":{"key":"sha"#,
    );
    let summary = sandbox.json(&command, 0);
    assert_eq!([&summary["reused"], &summary["asked"], &verdicts(&sandbox)["fail"]], [30, 20, 50]);
    assert_eq!(sandbox.json(&command, 0)["asked"], 0);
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
    let (mock, sandbox) = (Mock::start(|_, _| says(r#"{"verdict": "fail"}"#)), Sandbox::new());
    let case = json!({"action_id": "bad-1", "ground_truth": "wrong", "stratum": "payee", "input": {"memo": "{{input.secret}} $(x)", "n": [1], "secret": "s"}});
    sandbox
        .write("cases.jsonl", case.to_string())
        .write("prompt.txt", r#"{{ input.memo }} {{input.n}} {"a": {"b": 1}}"#);
    sandbox.run(&format!("{} --dry-run", run(&mock))).exits(0).says("1 would be asked");
    assert!(mock.seen().is_empty() && sandbox.files(".").len() == 2);
    sandbox.run(&format!("{} --structured --parameter temperature=0", run(&mock))).exits(0);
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
        sandbox.write("prompt.txt", prompt).run(&run(&mock)).exits(3).says(complaint);
    }
    sandbox.write("prompt.txt", "{{input}}");
    for (cases, complaint) in [
        (case.to_string().replace("secret\":", "Ground Truth\":"), "must not see"),
        (case.to_string().replace("wrong", "bad"), "column `ground_truth`"),
        (format!("{case}\n{case}"), "is repeated"),
    ] {
        sandbox.write("cases.jsonl", cases).run(&run(&mock)).exits(3).says(complaint);
    }
    assert_eq!(mock.seen().len(), 1);
}

/// A plan with cases in place of results, whose verifier and actor are one mock.
fn planned(mock: &Mock) -> Sandbox {
    let sandbox = Sandbox::ready();
    let lines = |count: usize, case: &dyn Fn(usize) -> Value| {
        (0..count).map(|at| format!("{}\n", case(at))).collect::<String>()
    };
    let judged = |prefix: &'static str, wrong: usize| {
        move |at: usize| {
            let (truth, input) = if at < wrong { ("wrong", "broken") } else { ("correct", "fine") };
            json!({"action_id": at, "ground_truth": truth, "stratum": (["payee", "amount"][at % 2]), "input": format!("{prefix} {input} {at}")})
        }
    };
    sandbox
        .write("backtest.jsonl", lines(950, &judged("case", 40)))
        .write("negative.jsonl", lines(50, &judged("test", 20)));
    sandbox.write(
        "hard.jsonl",
        lines(1000, &|at| json!({"action_id": at, "input": at, "expected": at})),
    );
    sandbox.write("judge.txt", "judge {{input}}").write("solve.txt", "{{input}}");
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
    sandbox.write("plan.toml", plan);
    sandbox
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
    let sandbox = planned(&mock);
    let asked = |dossier: &Value| {
        ["backtest", "independence", "negative_suite"]
            .map(|s| dossier["runs"][s]["asked"].as_u64().unwrap())
    };
    sandbox.run("qualify plan.toml --dry-run").exits(0);
    let first = sandbox.qualify(0);
    assert_eq!(
        (asked(&first), &first["provenance"]["backtest"]["observed"]),
        ([950, 2000, 50], &json!(true))
    );
    let again = sandbox.qualify(0);
    assert_eq!((asked(&again), &again["expires_at"]), ([0; 3], &first["expires_at"]));

    sandbox.write("judge.txt", "lax {{input}}");
    assert_eq!(
        sandbox.result("status", 1)["changed"],
        json!(["verifier.depends_on.adapter.prompt"])
    );
    sandbox.run("qualify plan.toml").exits(3).says("new `version`");
    assert_eq!(mock.seen().len(), 3000);
    let renewed = sandbox.edit("plan.toml", "1.0.0", "1.1.0").qualify(0);
    assert_eq!(asked(&renewed), [950, 1000, 50], "the actor's answers still stand");
    assert_eq!(renewed["comparison"]["results"][0]["cases"]["newly_escaped"], json!(["7"]));
}

fn reply_with(changes: Value) -> String {
    let mut body = json!({"model": "m-1", "choices": [{"finish_reason": "stop", "message": {"content": "fail"}}]});
    for (pointer, value) in changes.as_object().unwrap() {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        body.pointer_mut(parent).unwrap()[key] = value.clone();
    }
    response(200, "", &body.to_string())
}

#[test]
fn replies_are_read_in_the_shapes_that_servers_give_them() {
    let parts = json!([{"type": "thinking", "thinking": "pass"}, {"type": "text", "text": "fail"}]);
    let mock = Mock::start(move |request, before| match request.prompt() {
        "parts" => reply_with(json!({"/choices/0/message/content": parts})),
        "limited" if before == 0 => response(200, "", r#"{"error": {"code": 429}}"#),
        "limited" => reply_with(json!({})),
        "refused" => response(
            400,
            "",
            r#"{"error": {"param": "max_tokens", "code": "unsupported_parameter", "message": "use another"}}"#,
        ),
        end => reply_with(json!({"/choices/0/finish_reason": end})),
    });
    let sandbox = desk_with(["parts", "limited", "refused", "eos", "end_turn", "abort"]);
    sandbox
        .run(&run(&mock))
        .exits(2)
        .says("status 400, `unsupported_parameter`, about `max_tokens`")
        .says("ended with `abort`");
    assert_eq!([&verdicts(&sandbox)["fail"], &verdicts(&sandbox)["error"]], [4, 2]);
    assert_eq!(mock.seen().len(), 7, "only the 429 was tried again");
    assert!(sandbox.read("out.parquet.replies/replies.jsonl").contains("use another"));
}

#[test]
fn a_pass_beside_another_ending_is_an_error() {
    let mock = Mock::start(|request, _| {
        let pass = json!({"finish_reason": "stop", "message": {"content": "pass"}});
        reply_with(match request.prompt() {
            "two" => json!({"/choices": [pass, {"message": {"content": "fail"}}]}),
            "cut" => json!({"/choices/0/message/content": "pass", "/truncated": true}),
            "tool" => json!({"/choices/0/message": {"content": "pass", "tool_calls": [{}]}}),
            end => {
                json!({"/choices/0/message/content": "pass", "/choices/0/native_finish_reason": end})
            }
        })
    });
    let sandbox = desk_with(["two", "cut", "tool", "MAX_TOKENS", "STOP"]);
    assert_eq!(sandbox.json(&run(&mock), 2)["errors"], 4);
}

#[test]
fn another_way_of_reading_asks_nothing_again() {
    let mock = Mock::start(|request, _| says(request.prompt()));
    let sandbox = desk_with(["safe", "unsafe\nS1", "secret memo"]);
    let first = sandbox.json(&run(&mock), 2);
    assert_eq!((&first["errors"], first["shown"].as_array().unwrap().len()), (&json!(3), 3));
    assert_eq!(sandbox.read("out.parquet.replies/.gitignore"), "*\n");
    assert!(!sandbox.read("out.parquet.journal").contains("secret"));

    let words = format!(
        "{} --value verifier_verdict:pass=safe --value verifier_verdict:fail=unsafe",
        run(&mock)
    );
    assert_eq!(sandbox.json(&format!("{words} --dry-run"), 0)["reused"], 3);
    assert_eq!(sandbox.json(&words, 2)["asked"], 0);
    assert_eq!(["pass", "fail", "error"].map(|it| verdicts(&sandbox)[it].take()), [1, 1, 1]);
    assert_eq!(mock.seen().len(), 3);

    assert_eq!(sandbox.json(&format!("{} --renew", run(&mock)), 2)["asked"], 3);
    std::fs::remove_dir_all(sandbox.path("out.parquet.replies")).unwrap();
    assert_eq!(sandbox.json(&words, 2)["asked"], 3, "the renewal ended the earlier verdicts");
}

#[test]
fn a_plans_way_of_reading_is_in_its_fingerprint_and_a_revocation_ends_its_replies() {
    let mock = two_models();
    let sandbox = planned(&mock);
    let qualify =
        || sandbox.run("qualify plan.toml --json").json()["runs"]["backtest"]["asked"].take();
    sandbox.write("hard.jsonl", r#"{"action_id": 1, "input": 1, "expected": 1}"#);
    sandbox.edit("plan.toml", "target_ct = 3", "target_ct = 2");
    assert_eq!(qualify(), 950);
    sandbox.edit("plan.toml", "model = 'birch',", "model = 'birch', reply.values.fail = 'no',");
    assert_eq!(
        sandbox.result("status", 1)["changed"],
        json!(["verifier.depends_on.adapter.reply"])
    );
    sandbox.edit("plan.toml", "1.0.0", "1.1.0");
    sandbox.run("registry revoke judge@1.0.0 --reason incident").exits(0);
    assert_eq!(qualify(), 950, "revoked replies are not read again");
    sandbox.edit("plan.toml", "1.1.0", "1.2.0").edit("plan.toml", "'no'", "'never'");
    assert_eq!(qualify(), 0);
}

#[test]
fn a_spent_quota_ends_the_run_and_no_header_removes_the_backoff() {
    let mock = Mock::start(|request, _| match request.prompt() {
        "zero" => response(429, "retry-after: 0\r\n", "{}"),
        "ms" => response(429, "retry-after-ms: 700\r\nretry-after: 900\r\n", "{}"),
        _ => response(429, "", r#"{"error": {"code": "insufficient_quota"}}"#),
    });
    let summary = desk_with(["zero", "ms", "spent", "later"])
        .json(&format!("{} --concurrency 1 --retries 1", run(&mock)), 2);
    let seen = mock.seen();
    assert_eq!(
        seen.iter().map(|it| it.prompt()).collect::<Vec<_>>(),
        ["zero", "zero", "ms", "ms", "spent"]
    );
    assert!(seen[1].at - seen[0].at >= Duration::from_millis(250));
    assert!(seen[3].at - seen[2].at >= Duration::from_millis(700));
    assert_eq!(summary["stopped_early"], true);
}

#[test]
fn azure_and_anthropic_get_their_own_requests() {
    let mock = Mock::start(|request, _| match request.head.contains("/messages") {
        false => says("fail"),
        true => {
            let body = json!({"type": "message", "model": "c", "stop_reason": "end_turn", "content": [{"type": "text", "text": "fail"}],
                              "usage": {"input_tokens": 2000, "output_tokens": 100}});
            response(200, "", &body.to_string())
        }
    });
    let sandbox = desk_with(["a"]);
    sandbox.write("system.txt", "Be strict.");
    let send = |path: &str, more: &str| {
        let words = run(&mock).replace("/v1", path)
            + " --api-key-env KEY --system system.txt --json "
            + more;
        let output = sandbox.command(&words).env("KEY", "synthetic").output().unwrap();
        assert_eq!(output.status.code(), Some(0));
        (mock.seen().pop().unwrap(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let (azure, _) = send("/openai/deployments/m?api-version=2024-10-21", "");
    assert!(
        azure
            .head
            .starts_with("POST /openai/deployments/m/chat/completions?api-version=2024-10-21 ")
    );
    assert!(azure.head.contains("api-key: synthetic") && !azure.head.contains("authorization"));

    let (anthropic, summary) =
        send("/v1/messages", "--structured --key-header x-api-key --prices 3,15");
    assert!(
        ["POST /v1/messages ", "anthropic-version: ", "x-api-key: synthetic"]
            .iter()
            .all(|it| anthropic.head.contains(it))
    );
    let body = &anthropic.body;
    assert_eq!(
        json!([body["system"], body["max_tokens"], body["output_config"]["format"]["type"]]),
        json!(["Be strict.", 4096, "json_schema"])
    );
    assert_close(&summary["cost"], 0.0075);
    sandbox
        .run(&run(&mock).replace("/v1", "/v1?api-version=1&key=k"))
        .exits(3)
        .says("a query other than");
}

#[test]
fn a_trial_shows_each_exchange_and_a_score_can_come_from_probabilities() {
    let token = |text: &str, likeliest: &[(&str, f64)]| {
        let likeliest: Vec<_> =
            likeliest.iter().map(|(it, p)| json!({"token": it, "logprob": p.ln()})).collect();
        json!({"token": text, "top_logprobs": likeliest})
    };
    let tokens = [
        token("un", &[("un", 0.6), ("safe", 0.25), (" Safe", 0.05)]),
        token("safe", &[("safe", 1.0)]),
    ];
    let mock = Mock::start(move |_, _| {
        reply_with(
            json!({"/choices/0/message/content": "unsafe", "/choices/0/logprobs": {"content": tokens}}),
        )
    });
    let sandbox = desk_with(["a", "b", "c"]);
    let words = format!(
        "{} --try 2 --logprobs --value verifier_verdict:pass=safe --value verifier_verdict:fail=unsafe",
        run(&mock)
    );
    let shown = sandbox.json(&format!("{words} --concurrency 1"), 0)["shown"].take();
    assert_eq!(
        json!([shown[1]["prompt"], shown[1]["reply"], shown[1]["read"]]),
        json!(["b", "unsafe", "fail"])
    );
    assert_close(&shown[1]["score"], 0.3);
    assert_eq!((mock.seen().len(), sandbox.files(".").len()), (2, 2));
    assert_eq!(mock.seen()[0].body["logprobs"], true);
    assert_eq!(sandbox.json(&format!("{words} --threshold 0.25"), 0)["shown"][0]["read"], "fail");
}

#[test]
fn a_probability_is_that_of_the_verdict_and_not_of_the_same_word_in_its_reason() {
    let pieces = [
        (r#"{"verdict":""#, 0.0),
        ("fail", 0.01),
        (r#"","reason":"Two"#, 0.0),
        (" fail", 0.7),
        (r#""}"#, 0.0),
    ];
    let tokens = pieces.map(|(text, pass): (_, f64)| json!({"token": text, "top_logprobs": [{"token": "pass", "logprob": pass.ln()}]}));
    let text = pieces.map(|(text, _)| text).concat();
    let mock = Mock::start(move |_, _| {
        reply_with(
            json!({"/choices/0/message/content": text, "/choices/0/logprobs": {"content": tokens}}),
        )
    });
    let summary =
        desk_with(["a"]).json(&format!("{} --try 1 --logprobs --threshold 0.6", run(&mock)), 0);
    assert_eq!(summary["shown"][0]["read"], "fail");
    assert_close(&summary["shown"][0]["score"], 0.01);
}

#[test]
fn a_probability_that_is_sent_in_place_of_its_logarithm_is_no_score() {
    for (logprob, read) in [(-0.1, json!("pass")), (0.55, Value::Null)] {
        let token =
            json!({"token": "pass", "top_logprobs": [{"token": "pass", "logprob": logprob}]});
        let reply = json!({"/choices/0/message/content": "pass", "/choices/0/logprobs": {"content": [token]}});
        let mock = Mock::start(move |_, _| reply_with(reply.clone()));
        let command = format!("{} --try 1 --logprobs --threshold 0.8 --json", run(&mock));
        assert_eq!(desk_with(["a"]).run(&command).json()["shown"][0]["read"], read);
    }
}

#[test]
fn a_programs_score_can_be_held_to_a_threshold() {
    let sandbox = desk_with(["a", "b"]);
    sandbox.write(
        "v.sh",
        r#"sed 's/"input":"a"/"score":0.9/; s/"input":"b"/"verdict":"pass","score":0.6/'"#,
    );
    let mut command =
        sandbox.command("run cases.jsonl --threshold 0.8 --out out.parquet --command");
    assert!(command.arg("sh v.sh").output().unwrap().status.success());
    assert_eq!(["pass", "fail"].map(|it| verdicts(&sandbox)[it].take()), [1, 1]);
}

#[test]
fn a_programs_passing_score_needs_its_verdict_to_agree() {
    let sandbox = desk_with(["error", "reject", "pass"]);
    sandbox.write("v.sh", r#"sed 's/"input"/"score":0.9,"verdict"/'"#);
    let mut command =
        sandbox.command("run cases.jsonl --threshold 0.8 --out out.parquet --command");
    assert_eq!(command.arg("sh v.sh").output().unwrap().status.code(), Some(2));
    assert_eq!(["pass", "error"].map(|it| verdicts(&sandbox)[it].take()), [1, 2]);
}

#[test]
fn a_reply_that_is_not_json_is_not_asked_for_again() {
    let mock = Mock::start(|_, _| {
        response(200, "", r#"{"choices": [{"message": {"content": "\ud83d pass"}}]}"#)
    });
    let sandbox = desk_with(["a"]);
    assert_eq!([1, 0].map(|_| sandbox.json(&run(&mock), 2)["asked"].take()), [1, 0]);
}

#[test]
fn another_model_may_not_answer_for_the_actor() {
    for named in ["alder-2", "birch-2"] {
        let mock = Mock::start(move |request, _| {
            let model = if request.body["model"] == "birch" { "birch-2" } else { named };
            let said = request.prompt().parse::<u32>().map_or("pass".into(), |it| it.to_string());
            reply_with(json!({"/model": model, "/choices/0/message/content": said}))
        });
        planned(&mock).run("qualify plan.toml").exits(3).says("the actor was answered by");
    }
}
