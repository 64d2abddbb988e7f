//! `laas audit`, on synthetic pools whose truth only the test knows.

mod consequences;
mod sheets;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::*;

/// Of every 100 actions, 10 are blocked, of which 8 are wrong. `escapes` in 1,000 are wrong passes,
/// and have the lowest scores.
struct Pool {
    sandbox: Sandbox,
    escapes: usize,
}

type Row = BTreeMap<String, String>;

fn is_blocked(id: usize) -> bool {
    id % 100 < 10
}

impl Pool {
    fn on(sandbox: Sandbox, escapes: usize) -> Self {
        let pool = Self { sandbox, escapes };
        pool.save("pool.csv", 0);
        pool
    }

    fn save(&self, name: &str, first: usize) {
        let row = |id: usize| {
            let verdict = if is_blocked(id) { "fail" } else { "pass" };
            let score = if self.is_wrong(id) { id % 7 } else { 7 + id * 31 % 997 };
            format!("{id},judge,{verdict},{score},{},pay {id}\n", ["eu", "us"][id / 7 % 2])
        };
        let header = "action_id,verifier_id,verifier_verdict,score,region,memo\n";
        self.sandbox
            .write(name, header.to_owned() + &(first..first + 12_000).map(row).collect::<String>());
    }

    fn is_wrong(&self, id: usize) -> bool {
        id % 100 < 8 || !is_blocked(id) && (id / 100 + id % 100 * 10) % 1000 >= 1000 - self.escapes
    }

    fn step(&self, words: &str) -> Value {
        let run = self.sandbox.run(&format!("audit {words} --json"));
        let state = run.json();
        let exit = [("pass", 0), ("fail", 1), ("indeterminate", 2)]
            .into_iter()
            .find(|it| state["verdict"] == it.0);
        assert_eq!(run.code, exit.unwrap().1);
        assert_eq!(state["done"], state["sheet"].is_null());
        assert!(state["done"] == true || run.code == 2);
        state
    }

    fn rows(&self, sheet: &Value) -> Vec<Row> {
        let reader = csv::Reader::from_path(self.sandbox.path(sheet.as_str().unwrap()));
        reader.unwrap().deserialize().map(Result::unwrap).collect()
    }

    /// The open sheet, with its true labels.
    fn labelled(&self, state: &Value) -> Vec<Row> {
        let mut rows = self.rows(&state["sheet"]);
        for row in &mut rows {
            let is_wrong = self.is_wrong(id(row));
            label(row, if is_wrong { "wrong" } else { "correct" });
        }
        rows
    }

    fn put(&self, name: &str, rows: &[Row]) {
        let mut writer = csv::Writer::from_path(self.sandbox.path(name)).unwrap();
        writer.write_record(rows[0].keys()).unwrap();
        rows.iter().for_each(|row| writer.write_record(row.values()).unwrap());
    }

    fn add(&self, name: &str, rows: &[Row], more: &str) -> Value {
        self.put("back.csv", rows);
        self.step(&format!("add {name} back.csv {more}"))
    }

    fn finish(&self, mut state: Value) -> Value {
        while state["done"] == false {
            state = self.add(state["name"].as_str().unwrap(), &self.labelled(&state), "");
        }
        state
    }

    fn audit(&self, words: &str) -> Value {
        self.finish(self.step(&format!("start {words} --ct 2")))
    }

    fn plan(&self, audit: &str) -> &Sandbox {
        let (head, _) = PLAN.split_once("[backtest]").unwrap();
        let backtest = format!("[backtest]\naudit = '{audit}'\nlabelled_by = 'experts'\n");
        self.sandbox.write("plan.toml", head.replace("target_ct = 3", "target_ct = 2") + &backtest)
    }
}

fn id(row: &Row) -> usize {
    row["action_id"].parse().unwrap()
}

fn label(row: &mut Row, label: &str) {
    row.insert("ground_truth".into(), label.into());
}

fn passed(rows: &mut [Row]) -> &mut Row {
    rows.iter_mut().find(|row| !is_blocked(id(row))).unwrap()
}

#[test]
fn a_clean_pool_passes_qualifies_and_replays() {
    let pool = Pool::on(Sandbox::ready(), 0);
    let first = pool.step("start march pool.csv --ct 2 --seed 1");
    assert!(pool.sandbox.read("registry/log.txt").contains("audit-started"));
    pool.plan("march").run("qualify plan.toml").exits(3).says("is not finished");
    let done = pool.finish(first);
    assert_eq!([&done["verdict"], &done["verifier_informative"]], [&json!("pass"), &json!(true)]);
    assert!(
        done["passed_labels"].as_u64() <= Some(230)
            && done["distinct_wrong_cases"].as_u64() >= Some(30)
    );
    // Two of every 92 correct actions are blocked, whatever the share of blocks among the labels.
    let blocks = &done["false_block_rate"];
    assert!(
        (blocks["rate"].as_f64().unwrap() - 2.0 / 92.0).abs() < 0.015
            && blocks["upper"].as_f64() > Some(2.0 / 92.0)
    );

    let dossier = pool.sandbox.json("qualify plan.toml --report page.html", 0);
    assert_eq!(dossier["tiers"][0]["residual_error_bound"], done["residual_error_bound"]);
    assert!(pool.sandbox.read("page.html").contains("The band is the tolerance"));
    pool.sandbox.run("evidence verify --recompute").exits(0);
    assert!(
        pool.sandbox
            .files("registry")
            .values()
            .all(|it| !String::from_utf8_lossy(it).contains("pay "))
    );
    std::fs::remove_dir_all(pool.sandbox.path("audits")).unwrap();
    pool.sandbox.run("evidence verify --recompute").exits(2);
    pool.sandbox.run("evidence verify --recompute --data pool.csv").exits(0);
}

#[test]
fn recomputing_finds_draws_that_the_pool_does_not_give() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.step("start a pool.csv --ct 2 --seed 1");
    pool.sandbox.edit("audits/a/audit.json", "\"seed\":1,", "\"seed\":2,");
    std::fs::remove_file(pool.sandbox.path("audits/a/sheet-001.csv")).unwrap();
    pool.finish(pool.step("extend a --attempt 2"));
    pool.plan("a").qualify(0);
    assert_ne!(pool.sandbox.run("evidence verify --recompute").code, 0);
}

#[test]
fn a_bad_verifier_is_shown_to_fail_and_barred() {
    let pool = Pool::on(Sandbox::ready(), 100);
    let done = pool.audit("a pool.csv --seed 2");
    assert_eq!([&done["verdict"], &done["audit"]["ending"]], ["fail", "shown_failure"]);
    assert!(done["lower_bound"].as_f64().is_some_and(|it| (0.02..0.1).contains(&it)));
    assert_eq!(pool.plan("a").qualify(1)["barred_from_ct"], 2);
    pool.sandbox.run("monitor --audit a").exits(1);
}

#[test]
fn a_failure_counts_though_nobody_puts_it_forward() {
    let mut pool = Pool::on(Sandbox::ready(), 0);
    pool.audit("march pool.csv --seed 1");
    pool.escapes = 100;
    pool.save("april.csv", 20_000);
    assert_eq!(pool.audit("april april.csv --seed 1")["verdict"], "fail");
    pool.sandbox.run("audit extend april --attempt 9").exits(3);
    let [here, away] = ["audits/april", "april"].map(|it| pool.sandbox.path(it));
    std::fs::rename(&here, &away).unwrap();
    pool.sandbox.run("monitor --audit march").exits(3).says("has no folder");
    assert!(objections(&pool.sandbox.qualify(1)).contains(&"barred"));
    assert_eq!(objections(&pool.plan("march").qualify(1)), ["barred"]);

    std::fs::rename(away, here).unwrap();
    pool.escapes = 0;
    pool.sandbox.write("prompt.txt", "A better one.");
    // The first has some of April's actions, and the others have none.
    for (name, first, is_dated, code) in
        [("part", 25_000, true, 1), ("old", 60_000, false, 1), ("may", 80_000, true, 0)]
    {
        pool.save("next.csv", first);
        pool.sandbox.write("next.csv", pool.sandbox.read("next.csv").replace("pay ", "paid "));
        pool.audit(&format!("{name} next.csv --seed 1 --attempt 9"));
        let date = if is_dated { format!("rerun_at = '{}'", in_days(0)) } else { String::new() };
        let plan = pool.plan(name).read("plan.toml").replace("1.0.0", "1.1.0") + &date;
        pool.sandbox
            .write("plan.toml", plan)
            .run("qualify plan.toml")
            .exits(code)
            .says("`april` showed a failure");
    }
}

#[test]
fn a_failure_is_not_escaped_by_a_blank_cell_or_a_versions_spelling() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.audit("march pool.csv --seed 1");
    pool.save("april.csv", 20_000);
    let versioned = pool.sandbox.read("april.csv").replace("region,", "verifier_version,");
    pool.sandbox.write("april.csv", versioned.replace(",eu,", ",v1.0,").replace(",us,", ",v1.0,"));
    let mut rows = pool.labelled(&pool.step("start april april.csv --ct 2 --seed 1"));
    pool.plan("march").run("qualify plan.toml").exits(0).says("1 later audit");
    rows.iter_mut().for_each(|row| label(row, "wrong"));
    label(passed(&mut rows), "");
    assert_eq!(pool.add("april", &rows, "")["verdict"], "fail");
    assert_eq!(objections(&pool.sandbox.qualify(1)), ["barred"]);
}

#[test]
fn an_older_copy_of_a_folder_does_not_qualify() {
    let pool = Pool::on(Sandbox::ready(), 0);
    let first = pool.step("start a pool.csv --ct 2 --seed 1");
    let mut rows = pool.labelled(&first);
    pool.finish(first);
    let copy = pool.sandbox.read("audits/a/audit.json");
    label(passed(&mut rows), "wrong");
    pool.add("a", &rows, "--settle --reason chargeback");
    pool.plan("a")
        .write("audits/a/audit.json", copy)
        .run("qualify plan.toml")
        .exits(3)
        .says("lacks labels");
    pool.sandbox.run("audit show a").exits(3).says("lacks labels");
}

#[test]
fn every_audit_that_was_started_is_a_try() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.step("start dropped pool.csv --ct 2");
    std::fs::remove_dir_all(pool.sandbox.path("audits")).unwrap();
    let second = pool.audit("second pool.csv --seed 3");
    assert_close(&second["confidence"], 1.0 - 0.05 / 6.0);
    pool.step("start third pool.csv --ct 2");
    assert_eq!(
        pool.sandbox.qualify(2)["tiers"][0]["attempt"],
        4,
        "a plain backtest comes after all three"
    );
    assert_eq!(pool.plan("second").qualify(0)["tiers"][0]["attempt"], 2);
    assert_close(&pool.step("start next pool.csv --ct 2")["confidence"], 0.95);

    let bare = Pool::on(Sandbox::new(), 0);
    bare.step("start a pool.csv --ct 2");
    assert_eq!(bare.audit("b pool.csv --seed 3")["warnings"], json!(["design_not_signed"]));
    bare.sandbox.write("prompt.txt", "").run("init").exits(0);
    assert_eq!(bare.plan("b").qualify(0)["tiers"][0]["attempt"], 2);
}

#[test]
fn a_plan_must_say_what_its_audit_did() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.audit("eu pool.csv --where region=eu --seed 1");
    let sandbox = pool.plan("eu");
    sandbox.run("qualify plan.toml").exits(3).says("where = { region = \"eu\" }");
    sandbox.write("plan.toml", sandbox.read("plan.toml") + "where = { region = 'eu' }\n");
    let plan = sandbox.read("plan.toml");
    sandbox
        .edit("plan.toml", "\"judge\"", "\"other\"")
        .run("qualify plan.toml")
        .exits(3)
        .says("not `other`");
    sandbox
        .write("plan.toml", plan.clone() + "mapping.threshold = 7")
        .run("qualify plan.toml")
        .exits(3)
        .says("another mapping");
    let stricter = sandbox.write("plan.toml", plan.clone() + "candidates = 5").qualify(2);
    assert_eq!(objections(&stricter), ["backtest_indeterminate"]);
    pool.finish(pool.step("extend eu --candidates 5"));
    assert_eq!(sandbox.qualify(0)["scope"], json!({"region": ["eu"]}));
    sandbox.run("evidence verify --recompute").exits(0);

    // The pool's verdicts are the old prompt's, whichever rows are drawn.
    pool.audit("again pool.csv --seed 9 --attempt 3");
    sandbox.write("prompt.txt", "Another.");
    let renewed = pool.plan("again").edit("plan.toml", "1.0.0", "1.1.0").qualify(2);
    assert_eq!(objections(&renewed), ["verdicts_not_fresh"]);
}

#[test]
fn a_budget_is_never_exceeded_and_can_be_raised() {
    let pool = Pool::on(Sandbox::new(), 12);
    pool.sandbox.run("audit start a pool.csv --ct 2 --budget 100").exits(3).says("could not pass");
    let short = pool.audit("a pool.csv --budget 260 --seed 4 --column score=");
    assert_eq!([&short["verdict"], &short["audit"]["ending"]], ["indeterminate", "out_of_labels"]);
    assert!(short["labels"].as_u64() <= Some(260));
    let longer = pool.step("extend a --budget 3000");
    assert_eq!((&longer["done"], &longer["confidence"]), (&json!(false), &json!(0.95)));
}

#[test]
fn a_pool_that_the_bets_do_not_hold_for_is_refused_or_cannot_pass() {
    let pool = Pool::on(Sandbox::new(), 0);
    let start = |extra: &str, cell: &dyn Fn(usize) -> String| {
        let rows = (0..3000).map(|id| format!("{id},pass,{}\n", cell(id)));
        pool.sandbox.write(
            "odd.csv",
            format!("action_id,verifier_verdict,{extra}\n") + &rows.collect::<String>(),
        );
        pool.sandbox.run("audit start a odd.csv --ct 2 --verifier judge --json")
    };
    start("cluster", &|id| (id / 2).to_string()).exits(3).says("clusters");
    start("ground_truth", &|id| if id == 5 { "wrong" } else { "" }.into())
        .exits(3)
        .says("1 label already");
    start("split,ground_truth", &|id| if id < 9 { "tune,wrong" } else { "test," }.into());
    pool.sandbox
        .run("audit start a odd.csv --ct 2 --where split=test")
        .exits(3)
        .says("9 labels already");
    start("label", &|id| if id == 5 { "wrong" } else { "" }.into()).exits(3).says("labels already");
    start("judge_model", &|id| format!("birch-{}", id % 2)).exits(3).says("pools the versions");
    start("prompt", &|id| format!("text {}", id % 40)).exits(3).says("`prompt`");
    start("actor_id", &|id| format!("agent-{}", id % 2)).exits(3).says("several values");
    start("score", &|_| "high".into()).exits(3).says("no number");
    pool.sandbox.run("audit start ../a pool.csv --ct 2").exits(3).says("cannot name");
    pool.sandbox.run("audit start a pool.csv --ct 4").exits(3).says("no escapes");
    let mut state = start("input", &|id| format!("text {}", id % 40)).exits(2).json();
    while state["done"] == false {
        let mut rows = pool.rows(&state["sheet"]);
        rows.iter_mut().for_each(|row| label(row, "correct"));
        state = pool.add("a", &rows, "");
    }
    assert_eq!(state["verdict"], "indeterminate", "forty inputs are forty cases");
}

#[test]
fn seeded_faults_that_are_missed_raise_the_bound() {
    let pool = Pool::on(Sandbox::new(), 0);
    let faults = (0..100).map(|at| format!("{0},eu,pay {0}\n", 100_000 + 100 * at));
    pool.sandbox
        .write("faults.csv", "action_id,region,memo\n".to_owned() + &faults.collect::<String>());
    pool.sandbox.write("bare.csv", "action_id\n100000\n");
    pool.sandbox
        .run("audit start a pool.csv --ct 2 --seeded-faults bare.csv")
        .exits(3)
        .says("lacks");
    let mut state = pool.step("start a pool.csv --ct 2 --seed 1 --seeded-faults faults.csv");
    let unseeded = pool.step("start beside pool.csv --ct 2 --seed 2");
    while state["done"] == false {
        let mut rows = pool.labelled(&state);
        rows.iter_mut()
            .filter(|row| (100_000..102_000).contains(&id(row)))
            .for_each(|it| label(it, "correct"));
        pool.put("back.csv", &rows);
        pool.sandbox.run("audit add a back.csv").exits(3).says("names no labeller");
        state = pool.add("a", &rows, "--labeller al");
    }
    assert_eq!([&state["verdict"], &state["audit"]["seeded_caught"]], [&json!("pass"), &json!(80)]);
    // SciPy's `beta.ppf(0.01, 80, 21)`.
    assert_close(&state["audit"]["least_caught"], 0.690_791_286_593_434_9);
    assert!(state["passed_labels"].as_u64() > Some(270));
    pool.sandbox.run("audit start b pool.csv --ct 2").exits(3).says("missed seeded faults");
    pool.sandbox.run("monitor --audit a").exits(3).says("missed seeded faults");
    let mut state = unseeded;
    while state["done"] == false {
        state = pool.add("beside", &pool.labelled(&state), "--labeller bo");
    }
    assert_eq!(state["verdict"], "indeterminate");
    pool.sandbox.run("monitor --audit beside").exits(3).says("missed seeded faults");
}

#[test]
fn one_labellers_catches_do_not_vouch_for_another() {
    let pool = Pool::on(Sandbox::new(), 0);
    let faults = (0..100).map(|at| format!("{0},eu,pay {0}\n", 100_000 + 100 * at));
    pool.sandbox
        .write("faults.csv", "action_id,region,memo\n".to_owned() + &faults.collect::<String>());
    let mut state = pool.step("start a pool.csv --ct 2 --seed 1 --seeded-faults faults.csv");
    let mut early = Vec::new();
    while state["audit"]["seeded_caught"] != 100 {
        let rows = pool.labelled(&state);
        state = pool.add("a", &rows, "--labeller al");
        early.extend(rows);
    }
    let (seeded, _): (Vec<_>, Vec<_>) = early.into_iter().partition(|row| id(row) >= 100_000);
    pool.add("a", &seeded[..1], "--labeller bo");
    state = pool.add("a", &pool.labelled(&state), "--labeller bo");
    // One catch in one try gives the 1% quantile of a uniform share.
    assert_close(&state["audit"]["least_caught"], 0.01);
    assert_eq!([&state["done"], &state["verdict"]], [&json!(true), &json!("indeterminate")]);
    pool.sandbox.run("audit show a").says("only 1 of 100 seeded faults");
    state = pool.add("a", &seeded, "--labeller bo");
    assert_close(&state["audit"]["least_caught"], 0.01_f64.powf(0.01));
    while state["done"] == false {
        state = pool.add("a", &pool.labelled(&state), "--labeller bo");
    }
    assert_eq!(state["verdict"], "pass");
}

#[test]
fn monitor_takes_audits_and_leaves_out_no_later_one() {
    let mut pool = Pool::on(Sandbox::new(), 0);
    pool.audit("march pool.csv --seed 1");
    let once = pool.sandbox.result("monitor --audit march --report watch.html", 0);
    pool.sandbox.run("monitor --audit march --where region=eu").exits(3);
    let again = pool.audit("again pool.csv --seed 1");
    // It walks the same rows first, so the two together show no more than the longer one.
    let both = pool.sandbox.result("monitor --audit march", 0)["anytime_upper"].take();
    assert!(both.as_f64() < once["anytime_upper"].as_f64());
    assert!(both.as_f64() > again["residual_error_bound"].as_f64().map(|bound| bound / 2.0));
    pool.escapes = 100;
    pool.save("april.csv", 20_000);
    let april = pool.step("start april april.csv --ct 2 --seed 1");
    assert_eq!(pool.sandbox.result("monitor --audit march", 2)["disposition"], "unresolved_rows");
    assert!(
        pool.sandbox.result("monitor --audit march --wait 7d", 0)["waiting"].as_u64() > Some(0)
    );
    pool.finish(april);
    assert_eq!(
        pool.sandbox.result("monitor --audit march", 1)["audits"],
        json!(["march", "again", "april"])
    );
}

#[test]
fn monitor_counts_an_input_once_under_any_id() {
    let pool = Pool::on(Sandbox::new(), 0);
    for (name, first) in [("a", 0), ("b", 1000), ("c", 2000)] {
        let rows =
            (10..100).chain(110..170).map(|at| format!("{},judge,pass,text {at}\n", first + at));
        pool.sandbox.write(
            "pool.csv",
            "action_id,verifier_id,verifier_verdict,input\n".to_owned() + &rows.collect::<String>(),
        );
        pool.audit(&format!("{name} pool.csv --seed 1"));
    }
    pool.sandbox.run("monitor --audit a").exits(2);
}

#[test]
fn monitor_waits_for_late_labels_and_watches_slices() {
    let sandbox = Sandbox::new();
    let write = |truth: &dyn Fn(i64) -> &'static str| {
        let row = |id| {
            let time =
                in_days(if id < 1960 { -30 } else { -1 }) + jiff::SignedDuration::from_secs(id);
            format!(
                "{id},{},pass,{time},{}\n",
                truth(id),
                if id % 20 == 0 { "abroad" } else { "home" }
            )
        };
        sandbox.write(
            "seen.csv",
            "action_id,ground_truth,verifier_verdict,at,channel\n".to_owned()
                + &(0..2000).map(row).collect::<String>(),
        );
    };
    let watch = "monitor seen.csv --ct 2 --order-by at";
    write(&|id| if id < 1960 { "correct" } else { "" });
    sandbox.run(watch).exits(2).says("--wait");
    assert_eq!(sandbox.result(&format!("{watch} --wait 7d"), 0)["waiting"], 40);
    sandbox.run(&format!("{watch} --wait 12h")).exits(2);
    sandbox.run(&format!("{watch} --wait 7d --at {}", in_days(-10))).exits(2);
    sandbox.run("monitor seen.csv --ct 2 --wait 7d").exits(3).says("--order-by");
    write(&|id| if id < 1980 { "correct" } else { "wrong" });
    assert_eq!(sandbox.result(&format!("{watch} --wait 7d"), 1)["disposition"], "drift_alarm");
    write(&|id| if id % 120 == 0 { "wrong" } else { "correct" });
    let slices = sandbox.result(&format!("{watch} --by channel"), 0)["slices"].take();
    assert_eq!([&slices[0]["exceeds_tolerance"], &slices[1]["exceeds_tolerance"]], [true, false]);
    sandbox.run("monitor seen.csv --ct 2 --order-by at --constant ct=2 --wait soon").exits(3);
}

#[test]
fn a_stored_audit_and_its_events_still_open() {
    let stored = repository("workbench/cli/tests/fixtures/audited");
    let sandbox = Sandbox::new();
    for (name, bytes) in sandbox.files(stored.to_str().unwrap()) {
        sandbox.write(name.strip_prefix(&format!("{}/", stored.display())).unwrap(), bytes);
    }
    sandbox.run("evidence verify").exits(0);
    let shown = sandbox.json("audit show april", 1);
    // Its first sheet, of which the labeller called every third action wrong.
    let rows = sandbox.read("labelled.csv").lines().count() - 1;
    assert_eq!(
        [&shown["labels"], &shown["audit"]["ending"]],
        [&json!(rows), &json!("shown_failure")]
    );
    assert!(sandbox.read("registry/log.txt").contains("audit-result"));
    sandbox.run("monitor --audit april").exits(1);
}

#[test]
fn a_pools_own_columns_are_held_to_the_plan() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.sandbox
        .edit("pool.csv", "region", "judge_version")
        .edit("pool.csv", ",eu,", ",0.9.0,")
        .edit("pool.csv", ",us,", ",0.9.0,");
    pool.audit("a pool.csv --seed 1");
    pool.plan("a").run("qualify plan.toml").exits(3).says("`judge_version` holds");
    pool.sandbox.edit("plan.toml", "1.0.0", "0.9.0").qualify(0);
    pool.sandbox.edit("pool.csv", "judge_version", "agent_id");
    pool.audit("b pool.csv --seed 1");
    pool.plan("b").run("qualify plan.toml").exits(3).says("`agent_id` holds");
}

#[test]
fn a_pools_verdicts_are_as_old_as_its_columns_say() {
    let pool = Pool::on(Sandbox::ready(), 0);
    let then = format!(",{},", in_days(-700));
    pool.sandbox
        .edit("pool.csv", "region", "judged_at")
        .edit("pool.csv", ",eu,", &then)
        .edit("pool.csv", ",us,", &then);
    let unnamed = pool.sandbox.read("pool.csv").replace("verifier_id,", "").replace("judge,", "");
    let other = Pool::on(Sandbox::ready(), 0);
    other.sandbox.write("pool.csv", unnamed);
    for pool in [pool, other] {
        assert_eq!(pool.audit("a pool.csv --seed 1")["verdict"], "pass");
        pool.plan("a").run("qualify plan.toml").exits(2).says("judged_at");
    }
}

#[test]
fn monitor_does_not_wait_for_a_second_opinion_on_an_escape() {
    let pool = Pool::on(Sandbox::new(), 0);
    pool.audit("a pool.csv --seed 1");
    pool.save("b.csv", 20_000);
    let mut rows = pool.labelled(&pool.step("start b b.csv --ct 2 --seed 1 --labellers 2"));
    label(passed(&mut rows), "wrong");
    pool.add("b", &rows, "--labeller ann");
    pool.sandbox.run("monitor --audit a --wait 7d").exits(2);
}
