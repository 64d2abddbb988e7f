//! What an audit's labels do to qualifications that stand.

use super::*;

/// The ceiling that a gate goes by, for each qualification.
fn ceilings(sandbox: &Sandbox) -> Vec<Value> {
    let status = sandbox.run("status --json").json();
    status["results"].as_array().unwrap().iter().map(|it| it["ct_ceiling"].clone()).collect()
}

#[test]
fn the_escapes_of_a_dropped_audit_can_be_neither_left_out_nor_put_right() {
    for (verdict, complaint) in [(None, "that escaped there"), (Some(",fail,"), "put right")] {
        let pool = Pool::on(Sandbox::ready(), 0);
        let all = pool.sandbox.read("pool.csv");
        pool.sandbox.write("pool.csv", Vec::from_iter(all.lines().take(1001)).join("\n"));
        let mut rows = pool.labelled(&pool.step("start a pool.csv --ct 2 --seed 1"));
        let escapes = rows.iter_mut().filter(|row| !is_blocked(id(row))).take(2);
        let escapes = Vec::from_iter(escapes.map(|row| {
            label(row, "wrong");
            format!("{},", id(row))
        }));
        pool.add("a", &rows, "");
        let mend = |line: &str| match escapes.iter().any(|id| line.starts_with(id)) {
            true => verdict.map(|it| line.replace(",pass,", it)),
            false => Some(line.to_owned()),
        };
        pool.sandbox
            .write("new.csv", Vec::from_iter(all.lines().take(1001).filter_map(mend)).join("\n"));
        assert_eq!(pool.audit("b new.csv --seed 2")["verdict"], "pass");
        let run = pool.plan("b").run("qualify plan.toml");
        assert_ne!(run.code, 0);
        run.says(complaint);
    }
}

#[test]
fn a_labeller_who_missed_faults_is_not_cleared_by_another() {
    let pool = Pool::on(Sandbox::new(), 0);
    let faults = String::from_iter((20_010..20_015).map(|id| format!("{id},eu,pay {id}\n")));
    pool.sandbox.write("faults.csv", "action_id,region,memo\n".to_owned() + &faults);
    for (name, said) in [("ann", "correct"), ("bo", "wrong")] {
        let words = format!("start {name} pool.csv --ct 2 --seeded-faults faults.csv");
        let mut rows = pool.labelled(&pool.step(&words));
        rows.iter_mut().filter(|row| id(row) > 20_000).for_each(|row| label(row, said));
        pool.add(name, &rows, &format!("--labeller {name}"));
    }
    pool.put("back.csv", &pool.labelled(&pool.step("start c pool.csv --ct 2")));
    for (who, exit) in [("--labeller Ann", 3), ("", 3), ("--labeller bo", 2)] {
        pool.sandbox.run(&format!("audit add c back.csv {who}")).exits(exit);
    }
}

#[test]
fn a_later_failure_ends_a_qualification_until_its_labels_are_corrected() {
    let pool = Pool::on(Sandbox::qualified(), 0);
    let first = pool.step("start april pool.csv --ct 2 --seed 1");
    let mut rows = pool.labelled(&first);
    rows.iter_mut().for_each(|row| label(row, "wrong"));
    assert_eq!(pool.add("april", &rows, "")["verdict"], "fail");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);
    pool.sandbox.run("status").exits(1).says("The audit `april`");
    pool.add("april", &pool.labelled(&first), "--labeller bo");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);
    pool.add("april", &pool.labelled(&first), "--settle --reason misread");
    assert_eq!(ceilings(&pool.sandbox), [3]);
}

#[test]
fn a_failure_reaches_every_tier_that_it_is_shown_at_and_no_other() {
    for (escapes, ct, ceiling) in [(300, 3, Value::Null), (14, 3, json!(2)), (16, 2, json!(2))] {
        let pool = Pool::on(Sandbox::qualified(), escapes);
        pool.finish(pool.step(&format!("start a pool.csv --ct {ct} --seed 1 --column score=")));
        assert_eq!(ceilings(&pool.sandbox), [ceiling], "{escapes} at CT{ct}");
    }
}

#[test]
fn a_failure_follows_a_verifier_under_another_name_and_spares_other_claims() {
    let pool = Pool::on(Sandbox::qualified(), 100);
    let twin = pool.sandbox.read("plan.toml").replace("\"judge\"", "\"twin\"");
    pool.sandbox.write("twin.toml", twin).run("qualify twin.toml").exits(0);
    pool.audit("a pool.csv --seed 1 --claim-class refunds");
    assert_eq!(ceilings(&pool.sandbox), [3, 3]);
    pool.audit("b pool.csv --seed 2");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null, Value::Null]);
    pool.sandbox.run("qualify twin.toml").exits(1);
    pool.sandbox.write("twin.csv", pool.sandbox.read("pool.csv").replace(",judge,", ",twin,"));
    pool.step("start c twin.csv --ct 2");
    pool.sandbox.run("monitor --audit c").exits(3).says("would be left out");
}

#[test]
fn one_escape_ends_an_exact_check() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.sandbox.run("qualify exact.toml").exits(0);
    pool.sandbox.write("pool.csv", pool.sandbox.read("pool.csv").replace(",judge,", ",ledger,"));
    let mut rows = pool.labelled(&pool.step("start a pool.csv --ct 2 --seed 1"));
    label(passed(&mut rows), "wrong");
    pool.add("a", &rows, "");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);
    pool.sandbox.run("qualify exact.toml").exits(1).says("showed an escape");
}

#[test]
fn a_label_that_is_taken_back_ends_the_qualification_that_rests_on_it() {
    let pool = Pool::on(Sandbox::ready(), 0);
    let first = pool.step("start a pool.csv --ct 2 --seed 1");
    let mut rows = pool.labelled(&first);
    pool.finish(first);
    pool.plan("a").qualify(0);
    label(passed(&mut rows), "wrong");
    let reopened = pool.add("a", &rows, "--settle --reason chargeback");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);
    pool.finish(reopened);
    pool.sandbox.qualify(0);
    assert_eq!(ceilings(&pool.sandbox), [2]);
}

#[test]
fn an_escape_that_a_later_audit_finds_disputes_the_earlier_label() {
    for (old, new, is_same) in [
        ("pay", "pay", true),
        ("judge", "other", true),
        ("\n", ",web\n", true),
        ("pay", "send", false),
    ] {
        let pool = Pool::on(Sandbox::ready(), 0);
        pool.audit("a pool.csv --seed 1");
        let first = pool.rows(&json!("audits/a/sheet-001.csv"));
        pool.plan("a").qualify(0);
        pool.sandbox.write("new.csv", pool.sandbox.read("pool.csv").replace(old, new));
        let mut rows = pool.labelled(&pool.step("start b new.csv --ct 2 --seed 1"));
        let is_in_both = |it: usize| !is_blocked(it) && first.iter().any(|row| id(row) == it);
        label(rows.iter_mut().find(|row| is_in_both(id(row))).unwrap(), "wrong");
        pool.add("b", &rows, "");
        assert_eq!(pool.step("show a")["audit"]["disputed"], u8::from(is_same), "{new}");
        assert_eq!(ceilings(&pool.sandbox) == [Value::Null], is_same);
    }
}

#[test]
fn missed_faults_end_a_qualification_whose_audit_allowed_for_none() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.audit("a pool.csv --seed 1");
    pool.plan("a").qualify(0);
    let faults = String::from_iter((20_010..20_015).map(|id| format!("{id},eu,pay {id}\n")));
    pool.sandbox.write("faults.csv", "action_id,region,memo\n".to_owned() + &faults);
    let mut rows = pool.labelled(&pool.step("start b pool.csv --ct 2 --seeded-faults faults.csv"));
    rows.iter_mut().filter(|row| id(row) > 20_000).for_each(|row| label(row, "correct"));
    assert_eq!(ceilings(&pool.sandbox), [json!(2)]);
    pool.add("b", &rows, "--labeller ann");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);
}

#[test]
fn a_failure_counts_however_its_verifier_and_scope_are_spelt() {
    let pool = Pool::on(Sandbox::ready(), 0);
    pool.audit("a pool.csv --seed 1 --where region=eu");
    let plan = pool.plan("a").read("plan.toml") + "where = { region = 'eu' }";
    pool.sandbox.write("plan.toml", plan).qualify(0);
    let pool = Pool { escapes: 100, ..pool };
    pool.save("b.csv", 20_000);
    pool.sandbox.edit("b.csv", ",judge,", ",judge@1.0.0,").edit("b.csv", ",eu,", ",EU,");
    pool.audit("us b.csv --seed 1 --where region=us");
    assert_eq!(ceilings(&pool.sandbox), [2]);
    pool.audit("eu b.csv --seed 1 --where region=EU");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);

    std::fs::remove_dir_all(pool.sandbox.path("audits/eu")).unwrap();
    pool.put("back.csv", &pool.labelled(&pool.step("start again b.csv --ct 2")));
    pool.sandbox.run("audit add again back.csv").exits(3).says("has no folder here");
}

#[test]
fn an_audit_from_before_a_revocation_does_not_qualify() {
    let pool = Pool::on(Sandbox::qualified(), 0);
    pool.save("b.csv", 20_000);
    pool.audit("b b.csv --seed 1");
    pool.sandbox.run("registry revoke judge@1.0.0 --reason incident").exits(0);
    assert_eq!(objections(&pool.plan("b").qualify(2)), ["verdicts_not_fresh"]);
}

#[test]
fn an_audit_that_names_no_verifier_qualifies_one_and_its_failure_counts_against_any() {
    let mut pool = Pool::on(Sandbox::ready(), 0);
    pool.sandbox.edit("pool.csv", "verifier_id,", "").edit("pool.csv", ",judge,", ",");
    let mut state = pool.step("start a pool.csv --ct 2 --seed 1");
    while state["done"] == false {
        let mut rows = pool.labelled(&state);
        rows.iter_mut().for_each(|row| drop(row.remove("audit_code")));
        state = pool.add("a", &rows, "");
    }
    pool.plan("a").qualify(0);
    let other = pool.sandbox.read("plan.toml").replace("\"judge\"", "\"other\"");
    pool.sandbox
        .write("other.toml", other)
        .run("qualify other.toml")
        .exits(3)
        .says("put forward for `judge`");
    pool.escapes = 100;
    pool.save("b.csv", 20_000);
    pool.sandbox.edit("b.csv", "verifier_id,", "").edit("b.csv", ",judge,", ",");
    pool.audit("b b.csv --seed 1");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);
}

#[test]
fn faults_that_the_verifier_blocked_are_refused_in_the_pools_own_words() {
    let pool = Pool::on(Sandbox::new(), 0);
    let sandbox = pool.sandbox.edit("pool.csv", "verifier_verdict", "approved");
    for (said, memo, code) in
        [("pass", "new", 2), ("fail", "new", 3), ("reject", "new", 3), ("", "pay", 3)]
    {
        let row = |id: usize| format!("x{id},{said},{},{memo} {id}\n", ["eu", "us"][id / 7 % 2]);
        let rows: String = (0..12_000).filter(|id| id % 100 < 2).map(row).collect();
        sandbox.write("faults.csv", format!("action_id,approved,region,memo\n{rows}"));
        let flags = "--column verifier_verdict=approved --seeded-faults faults.csv --dry-run";
        sandbox.run(&format!("audit start a pool.csv --ct 2 --seed 1 {flags}")).exits(code);
    }
}

#[test]
fn disputed_escapes_show_a_failure_in_whichever_order_they_come() {
    for order in [["correct", "wrong"], ["wrong", "correct"]] {
        let pool = Pool::on(Sandbox::ready(), 0);
        pool.audit("a pool.csv --seed 1");
        pool.plan("a").qualify(0);
        pool.save("b.csv", 20_000);
        let mut rows = pool.labelled(&pool.step("start b b.csv --ct 2 --seed 1"));
        for said in order {
            rows.iter_mut().for_each(|row| label(row, said));
            pool.add("b", &rows, &format!("--labeller says-{said}"));
        }
        pool.sandbox.run("status").exits(1);
        pool.sandbox.qualify(1);
    }
}

#[test]
fn monitor_follows_an_actor_in_any_letter_case() {
    let mut pool = Pool::on(Sandbox::new(), 0);
    pool.audit("a pool.csv --seed 1 --constant actor_id=agent");
    pool.escapes = 100;
    pool.save("b.csv", 20_000);
    pool.audit("b b.csv --seed 1 --constant actor_id=Agent");
    pool.sandbox.run("monitor --audit a").exits(1);
}

#[test]
fn a_pool_whose_party_is_a_marker_of_no_value_is_refused() {
    for (column, id) in [("verifier_id", "NaN"), ("actor_id", "unknown")] {
        let pool = Pool::on(Sandbox::new(), 0);
        pool.sandbox.edit("pool.csv", "verifier_id", column).edit("pool.csv", "judge", id);
        pool.sandbox.run("audit start a pool.csv --ct 2").exits(3).says("names nobody");
    }
}

#[test]
fn a_marker_of_no_value_is_no_second_labeller() {
    let pool = Pool::on(Sandbox::new(), 0);
    let mut rows = pool.labelled(&pool.step("start a pool.csv --ct 2 --seed 1 --labellers 2"));
    for name in ["nan", "#N/A", "None"] {
        rows.iter_mut().for_each(|row| drop(row.insert("labeller".into(), name.into())));
        pool.put("back.csv", &rows);
        pool.sandbox.run("audit add a back.csv").exits(3).says("names no labeller");
    }
}

#[test]
fn monitor_does_not_start_after_a_failure_of_a_verifier_that_never_qualified() {
    let pool = Pool::on(Sandbox::new(), 0);
    let mut rows = pool.labelled(&pool.step("start bad pool.csv --ct 2 --seed 1"));
    rows.iter_mut().for_each(|row| label(row, "wrong"));
    assert_eq!(pool.add("bad", &rows, "")["verdict"], "fail");
    pool.sandbox.write("new.csv", pool.sandbox.read("pool.csv").replace("pay ", "send "));
    pool.step("start good new.csv --ct 2 --seed 2");
    pool.sandbox.run("monitor --audit good").exits(3).says("`bad` shows that this verifier fails");
}

#[test]
fn monitor_lets_no_claim_class_hide_the_failure_of_another() {
    let rows = (0..20_000).map(|id| {
        let (class, truth) = match id % 200 {
            0 => ("refund", "wrong"),
            1..10 => ("refund", "correct"),
            _ => ("lookup", "correct"),
        };
        format!("{id},{truth},pass,{class}\n")
    });
    let (sandbox, rows) = (Sandbox::new(), String::from_iter(rows));
    for (name, exit) in [("kind", 0), ("claim_class", 3), ("actor_model", 3), ("grader", 3)] {
        sandbox.write("a.csv", format!("action_id,ground_truth,verifier_verdict,{name}\n{rows}"));
        sandbox.run("monitor a.csv --ct 2").exits(exit);
    }
    sandbox.run("backtest a.csv --ct 2").exits(3).says("fail by themselves");
}

#[test]
fn a_failure_of_a_version_with_no_number_counts_against_every_version() {
    let pool = Pool { escapes: 100, ..Pool::on(Sandbox::qualified(), 0) };
    pool.save("b.csv", 20_000);
    pool.sandbox.edit("b.csv", ",judge,", ",judge@latest,");
    assert_eq!(pool.audit("b b.csv --seed 1")["verdict"], "fail");
    assert_eq!(ceilings(&pool.sandbox), [Value::Null]);
}

#[test]
fn no_audit_pools_two_roles_and_monitor_pools_no_two_versions() {
    let pool = Pool::on(Sandbox::new(), 0);
    pool.sandbox.write("two.csv", pool.sandbox.read("pool.csv").replace("region", "claim_class"));
    for choice in ["", "--where claim_class=eu --claim-class us"] {
        pool.sandbox
            .run(&format!("audit start x two.csv --ct 2 {choice}"))
            .exits(3)
            .says("`claim_class` holds");
    }
    for (name, first) in [("old", 0), ("new", 20_000)] {
        pool.save("m.csv", first);
        let own = format!(",{name},");
        pool.sandbox
            .edit("m.csv", "region", "judge_model")
            .edit("m.csv", ",eu,", &own)
            .edit("m.csv", ",us,", &own);
        pool.audit(&format!("{name} m.csv --seed 1"));
    }
    assert_eq!(pool.sandbox.json("monitor --audit old", 0)["results"].as_array().unwrap().len(), 2);
}

#[test]
fn an_audits_labels_revoke_another_verifiers_pass_that_they_disprove() {
    let pool = Pool::on(Sandbox::ready(), 0);
    let all = pool.sandbox.read("pool.csv");
    let first = Vec::from_iter(all.lines().take(1001));
    // The first labels miss half of the wrong actions, and `judge` passes those.
    let old = (0..1000).map(|id| {
        if id % 100 < 4 { format!("{id},wrong,fail\n") } else { format!("{id},correct,pass\n") }
    });
    pool.sandbox.write(
        "old.csv",
        "action_id,ground_truth,verifier_verdict\n".to_owned() + &String::from_iter(old),
    );
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    pool.sandbox
        .write("first.toml", plan.replace("backtest.parquet", "old.csv"))
        .run("qualify first.toml")
        .exits(0);
    pool.sandbox.write("pool.csv", first.join("\n").replace(",judge,", ",other,"));
    pool.audit("a pool.csv --seed 1");
    pool.plan("a").edit("plan.toml", "id = \"judge\"", "id = 'other'").edit(
        "plan.toml",
        "birch-2",
        "birch-3",
    );
    pool.sandbox.run("qualify plan.toml").says("`judge@1.0.0` is revoked");
}

#[test]
fn one_pool_of_verdicts_is_not_two_verifiers() {
    let pool = Pool::on(Sandbox::new(), 0);
    pool.sandbox.edit("pool.csv", "verifier_id,", "").edit("pool.csv", "judge,", "");
    pool.step("start a pool.csv --ct 2 --verifier judge");
    pool.sandbox
        .run("audit start b pool.csv --ct 2 --verifier other")
        .exits(3)
        .says("as those of `judge`");
}

#[test]
fn monitor_follows_a_failure_to_a_name_that_a_plan_has_tied_to_it() {
    let pool = Pool { escapes: 100, ..Pool::on(Sandbox::qualified(), 0) };
    pool.save("b.csv", 20_000);
    pool.audit("bad b.csv --seed 1");
    let pool = Pool { escapes: 0, ..pool };
    pool.sandbox.edit("pool.csv", ",judge,", ",other,");
    pool.audit("good pool.csv --seed 1");
    pool.plan("good").edit("plan.toml", "id = \"judge\"", "id = 'other'").qualify(1);
    pool.sandbox.run("monitor --audit good").exits(3).says("`bad` shows");
}
