//! Which model answered: in a run, in a qualification and at the gate.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn a_run_without_a_plan_is_held_to_the_plans_model_and_prompt() {
    let mock = two_models();
    let sandbox = planned(&mock);
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    sandbox
        .write("plan.toml", plan)
        .write("prompt.txt", "judge {{input}}")
        .write("other.txt", "{{input}}.");
    for (flags, code) in [
        ("--model other --prompt prompt.txt", 3),
        ("--model birch-2 --prompt other.txt", 3),
        ("--model birch-2 --prompt prompt.txt", 0),
    ] {
        let words =
            format!("run backtest.jsonl --endpoint {} {flags} --out backtest.parquet", mock.url);
        sandbox.run(&words).exits(0);
        sandbox.run("qualify plan.toml").exits(code);
    }
}

#[test]
fn a_model_that_is_swapped_gives_no_verdict() {
    let mock = Mock::start(|request, _| {
        reply_with(json!({"/model": request.prompt().trim_end_matches('+')}))
    });
    let (sandbox, command) =
        (desk_with(["m-1", "m-2", "m-1+", ""]), format!("{} --concurrency 1", run(&mock)));
    for asked in [4, 2] {
        let summary = sandbox.json(&command, 2);
        assert_eq!(
            json!([summary["asked"], summary["errors"], summary["model"]]),
            json!([asked, 2, "m-1"])
        );
    }
    sandbox.run(&command).says("named the model `m-2`, and before that the model `m-1`");
}

#[test]
fn saved_replies_of_two_models_are_not_pooled() {
    let mock = Mock::start(|request, _| reply_with(json!({"/model": request.prompt()})));
    let sandbox = desk_with(["m-jan", "m-feb"]);
    let both = sandbox.read("cases.jsonl");
    for case in both.lines() {
        sandbox.write("cases.jsonl", case).run(&run(&mock)).exits(0);
    }
    sandbox.write("cases.jsonl", both).run(&run(&mock)).exits(3).says("`m-jan` and `m-feb`");
}

#[test]
fn the_gate_takes_no_verdict_from_another_model_than_was_qualified() {
    let mock = Mock::start(|request, _| {
        let said =
            if request.prompt().contains("broken") { "fail" } else { "Fine.\nVerdict: pass" };
        let model = if request.prompt().contains("swapped") { "birch-3" } else { "birch-2" };
        reply_with(json!({"/model": model, "/choices/0/message/content": said}))
    });
    let sandbox = planned(&mock);
    let plan =
        sandbox.read("plan.toml").replace("cases = \"hard.jsonl\"", "data = \"hard.parquet\"");
    sandbox.write("plan.toml", plan);
    assert_eq!(sandbox.qualify(0)["provenance"]["backtest"]["model"], "birch-2");
    let rules = "[actors.agent]\ntools = ['pay']\nmax_ct = 3\ntrusted_input = true\n\
                 [tools.pay]\narguments = 'any'\nclaim_class = 'payments'\n\
                 reversibility = 'hard'\nscope = 'single'\nconsequence = 'material'\nrollback.plan = 'recall it'\n";
    sandbox.write("gate.toml", rules).run("gate pin gate.toml").exits(0);
    sandbox.run("gate init").exits(0);
    let propose = |memo: &str| {
        let proposal = json!({"actor": "agent", "tool": "pay", "arguments": {"memo": memo}});
        sandbox.write("pay.json", proposal.to_string());
        sandbox.run("gate propose pay.json --trust trust.pub --out-of-process --plan plan.toml")
    };
    propose("usual").exits(0);
    assert_ne!(propose("swapped").says("named the model `birch-3`").code, 0);

    sandbox.edit("plan.toml", "[backtest]", "[backtest]\nmapping.threshold = 0.8");
    sandbox.edit("plan.toml", "[negative_suite]", "[negative_suite]\nmapping.threshold = 0.8");
    propose("usual").exits(3).says("a gate applies none");
}

#[test]
fn a_stack_that_is_run_as_one_records_its_members_models() {
    let mock = Mock::start(|request, _| {
        let says = if request.prompt().contains("broken") { "fail" } else { "pass" };
        let model = format!("{}-1", request.body["model"].as_str().unwrap());
        reply_with(json!({"/model": model, "/choices/0/message/content": says}))
    });
    let member = |id| {
        let adapter = format!("endpoint = '{}', model = '{id}', prompt = 'judge.txt'", mock.url);
        format!("{{ id = '{id}', type = 'model', lineage = 'birch', adapter = {{ {adapter} }} }}")
    };
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    let members = format!("members = [{}, {}]", member("a"), member("b"));
    let plan = plan.replace("type = \"model\"\nlineage = \"birch\"", &members);
    let sandbox = planned(&mock);
    sandbox.write("plan.toml", plan.replace("data =", "cases =").replace(".parquet", ".jsonl"));
    let models = sandbox.qualify(0)["provenance"]["backtest"]["member_models"].take();
    assert_eq!(models, json!({"a": "a-1", "b": "b-1"}));
}

#[test]
fn a_judge_that_answers_as_the_actors_model_is_refused() {
    let mock = Mock::start(|_, _| reply_with(json!({"/model": "alder-3-2026-09-01"})));
    let sandbox = planned(&mock);
    sandbox.write("plan.toml", sandbox.read("plan.toml").split("[independence]").next().unwrap());
    sandbox.run("qualify plan.toml").exits(3).says("the actor's model");
}

#[test]
fn replies_must_name_the_model_that_the_plan_depends_on_throughout() {
    for (usual, odd, code) in [
        ("org/birch-2-2026-09-01", "org/birch-2-2026-09-01", 0),
        ("birch-2-mini", "birch-2-mini", 3),
        ("birch-2", "birch-3", 3),
    ] {
        let asked = AtomicUsize::new(0);
        let mock = Mock::start(move |request, _| {
            let says = if request.prompt().contains("broken") { "fail" } else { "pass" };
            let model = if asked.fetch_add(1, Ordering::Relaxed) == 100 { odd } else { usual };
            reply_with(json!({"/model": model, "/choices/0/message/content": says}))
        });
        let sandbox = planned(&mock);
        let plan = PLAN.split("[independence]").next().unwrap();
        sandbox.write("plan.toml", plan.replace("target_ct = 3", "target_ct = 2"));
        let flags = "--model birch-2 --prompt prompt.txt --out backtest.parquet";
        sandbox
            .write("prompt.txt", "{{input}}")
            .run(&format!("run backtest.jsonl --endpoint {} {flags}", mock.url));
        sandbox.run("qualify plan.toml").exits(code);
    }
}
