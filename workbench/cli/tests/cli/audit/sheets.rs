//! Sheets on their way out, and on their way back.

use super::*;

fn started(more: &str) -> (Pool, Value) {
    let pool = Pool::on(Sandbox::new(), 0);
    let state = pool.step(&format!("start a pool.csv --ct 2 --seed 1 {more}"));
    (pool, state)
}

fn refusal(pool: &Pool, rows: &[Row], more: &str, complaint: &str) {
    let before = pool.sandbox.read("audits/a/audit.json");
    pool.put("back.csv", rows);
    pool.sandbox.run(&format!("audit add a back.csv {more}")).exits(3).says(complaint);
    assert_eq!(pool.sandbox.read("audits/a/audit.json"), before);
}

#[test]
fn a_sheet_shows_the_action_as_text_and_nothing_of_the_verdict() {
    let pool = Pool::on(Sandbox::new(), 0);
    let long = format!("{}END", "é".repeat(40_000));
    let row = |id: usize| {
        let (said, status) = if is_blocked(id) { ("no", "held") } else { ("yes", "sent") };
        format!(
            "{id:05},{said},0.{id},fine,{status},{id},=1+{id},{}\n",
            if id % 25 == 11 { &long } else { "" }
        )
    };
    let header = "Ref,Approved,score,judge_notes,stage,credit_score,memo,log\n".to_owned();
    pool.sandbox.write("own.csv", header + &(0..1500).map(row).collect::<String>());
    let mapping = "--verifier judge --column action_id=Ref --column verifier_verdict=Approved \
                   --value verifier_verdict:pass=yes --value verifier_verdict:fail=no";
    let dry = pool.sandbox.json(
        &format!("audit start a own.csv --ct 2 {mapping} --show stage --hide log --dry-run"),
        2,
    );
    assert_eq!(dry["shown_columns"], json!(["stage", "credit_score", "memo"]));
    assert!(!pool.sandbox.path("audits").exists());
    let state = pool.step(&format!("start a own.csv --ct 2 --seed 1 {mapping}"));
    assert_eq!(state["shown_columns"], json!(["credit_score", "memo", "log"]));
    let text = pool.sandbox.read("audits/a/sheet-001.csv");
    assert!(
        text.starts_with('\u{feff}') && text.contains("END") && text.contains("\"log, part 3\"")
    );
    let mut rows = pool.rows(&state["sheet"]);
    assert!(
        rows.iter().all(|row| row["ground_truth"].is_empty() && row["memo"].starts_with("'=1+"))
    );
    let blocked: Vec<_> = rows.iter().map(|row| is_blocked(id(row))).collect();
    assert!(blocked.contains(&true) && !blocked.is_sorted());
    pool.sandbox.run("import audits/a/sheet-001.xlsx").says("=1+").says("00001");

    // A spreadsheet drops the ids' zeros, and may save with semicolons.
    rows.iter_mut().for_each(|row| label(row, " Correct"));
    let saved = rows
        .iter()
        .map(|row| format!("{};{};{}\r\n", row["audit_code"], id(row), row["ground_truth"]));
    pool.sandbox.write(
        "saved.csv",
        "audit_code;action_id;ground_truth\r\n".to_owned() + &saved.collect::<String>(),
    );
    assert_eq!(pool.step("add a saved.csv")["labels"], rows.len());
}

#[test]
fn labels_come_in_parts_and_none_changes_quietly() {
    let (pool, first) = started("");
    let mut rows = pool.labelled(&first);
    refusal(&pool, &pool.rows(&first["sheet"]), "", "no label");
    pool.save("other.csv", 5);
    pool.step("start other other.csv --ct 2");
    let part = pool.add("a", &rows[..10], "");
    assert_eq!([&part["sheet"], &part["waiting"]], [&first["sheet"], &json!(rows.len() - 10)]);
    for (column, value, complaint) in [
        ("action_id", "999999", "never handed out"),
        ("action_id", &*rows[0]["action_id"], "never handed out"),
        ("audit_code", "", "has no `audit_code`"),
        ("ground_truth", "maybe", "not `correct` or `wrong`"),
    ] {
        let mut odd = rows.clone();
        odd[20].insert(column.into(), value.into());
        refusal(&pool, &odd, "", complaint);
    }
    let mut twice = rows.clone();
    twice.iter_mut().for_each(|row| drop(row.insert("ground_truth_2".into(), "wrong".into())));
    refusal(&pool, &twice, "", "was not on the sheet");
    for row in &mut twice {
        row.remove("ground_truth_2");
        row.insert("Ground Truth".into(), "wrong".into());
    }
    refusal(&pool, &twice, "", "two columns like");
    let mut moved = rows.clone();
    for row in &mut moved {
        row.extend(
            [("mine", "correct"), ("ground_truth", "wrong")].map(|(a, b)| (a.into(), b.into())),
        );
    }
    refusal(&pool, &moved, "--column ground_truth=mine", "says otherwise");
    let mut checked = rows.clone();
    checked
        .iter_mut()
        .for_each(|row| drop(row.insert("notes".into(), "Incorrect: see memo".into())));
    refusal(&pool, &checked, "", "`notes` says otherwise");
    checked
        .iter_mut()
        .for_each(|row| drop((row.remove("notes"), row.insert("memo".into(), "wrong".into()))));
    refusal(&pool, &checked, "", "`memo` says otherwise");
    let second = pool.add("a", &rows, "");
    assert_ne!(second["sheet"], first["sheet"]);
    assert_eq!(pool.add("a", &rows, "--close"), second, "the same sheet again changes nothing");

    assert_eq!(pool.finish(second)["verdict"], "pass");
    label(passed(&mut rows), "wrong");
    refusal(&pool, &rows, "", "already has the other label");
    refusal(&pool, &rows, "--settle", "--reason");
    let changed = pool.add("a", &rows, "--settle --reason chargeback");
    assert_eq!(
        json!([changed["done"], changed["escapes"], changed["audit"]["overruled"]]),
        json!([false, 1, 1])
    );
}

#[test]
fn a_label_counts_only_beside_the_action_that_was_handed_out() {
    let pool = Pool::on(Sandbox::new(), 0);
    let row = |id: usize| {
        let verdict = if is_blocked(id) { "fail" } else { "pass" };
        format!("{id},{verdict},{id}.256,2026-03-01,true,caf\u{e9} {id}\n")
    };
    let header = "action_id,verifier_verdict,paid,day,known,memo\n".to_owned();
    pool.sandbox.write("own.csv", header + &(0..1500).map(row).collect::<String>());
    let rows = pool.labelled(&pool.step("start a own.csv --ct 2 --seed 1"));
    let changed = |cells: &[(&str, &str)]| {
        let mut rows = rows.clone();
        for row in &mut rows {
            let id = id(row).to_string();
            row.extend(cells.iter().map(|(name, it)| (name.to_string(), it.replace('@', &id))));
        }
        rows
    };
    // Another pool's sheet, and then a labeller who put the action right.
    refusal(&pool, &changed(&[("audit_code", ""), ("memo", "rent @")]), "", "is not what");
    refusal(&pool, &changed(&[("paid", "@.20")]), "", "`paid` is not what");
    refusal(&pool, &changed(&[("day", "2026-03-09")]), "", "`day` is not what");
    let saved = [("paid", "@,26"), ("day", "01/03/26"), ("known", "WAHR"), ("memo", "caf? @")];
    assert_eq!(pool.add("a", &changed(&saved), "")["labels"], rows.len());
}

#[test]
fn starting_again_loses_no_escape() {
    let (pool, first) = started("");
    let mut rows = pool.labelled(&first);
    rows.iter_mut().for_each(|row| label(row, "wrong"));
    pool.add("a", &rows, "");
    pool.put("back.csv", &pool.labelled(&pool.step("start b pool.csv --ct 2 --seed 1")));
    pool.sandbox.run("audit add b back.csv").exits(3).says("the audit `a` has");
}

#[test]
fn a_missing_label_waits_or_counts_as_an_escape() {
    let (pool, first) = started("");
    let mut rows = pool.labelled(&first);
    label(passed(&mut rows), "");
    assert_eq!(pool.add("a", &rows, "")["waiting"], 1);
    let closed = pool.add("a", &rows, "--close");
    let late = pool.add("a", &pool.labelled(&first), "");
    assert_eq!([&closed["unresolved"], &late["unresolved"]], [1, 0]);
    assert!(closed["residual_error_bound"].as_f64() > late["residual_error_bound"].as_f64());
    assert_eq!(closed["sheet"], late["sheet"]);
    let mut state = late;
    while state["done"] == false {
        state = pool.step("add a --close");
    }
    assert_eq!(
        [&state["verdict"], &state["shown_failure"]],
        [&json!("indeterminate"), &json!(false)]
    );
}

#[test]
fn a_disagreement_counts_against_the_verifier_until_it_is_settled() {
    let (pool, first) = started("--labellers 2");
    let (ours, mut theirs) = (pool.labelled(&first), pool.labelled(&first));
    label(passed(&mut theirs), "wrong");
    refusal(&pool, &ours, "", "names no labeller");
    refusal(&pool, &ours, "--settle", "yet to get");
    refusal(&pool, &ours, "--labeller Judge", "by the verifier");
    assert_eq!(pool.add("a", &ours, "--labeller ann")["sheet"], first["sheet"]);
    assert_eq!(pool.add("a", &ours, "--labeller Ann")["sheet"], first["sheet"]);
    let both = pool.add("a", &theirs, "--labeller bo");
    assert_eq!([&both["unresolved"], &both["audit"]["disputed"]], [1, 1]);
    // For two labellers and two labels, alpha is 1 - (n - 1) × disagreements / (correct × wrong).
    let all = 2.0 * ours.len() as f64;
    let wrong =
        [&ours, &theirs].into_iter().flatten().filter(|it| it["ground_truth"] == "wrong").count()
            as f64;
    assert_close(&both["audit"]["agreement"]["alpha"], 1.0 - (all - 1.0) / (wrong * (all - wrong)));
    let mut disputed = pool.rows(&both["disagreements"]);
    label(&mut disputed[0], "correct");
    let settled = pool.add("a", &disputed, "--settle");
    assert_eq!(
        json!([settled["unresolved"], settled["audit"]["overruled"], settled["disagreements"]]),
        json!([0, 0, null])
    );
    assert_eq!(
        pool.add("a", &theirs, "--labeller cy")["unresolved"],
        1,
        "a later label reopens it"
    );
}

#[test]
fn label_studios_exports_are_read() {
    for name in ["export.json", "export.csv", "export-min.json"] {
        let (pool, _) = started("");
        let export = repository("workbench/cli/tests/cli/audit/label-studio").join(name);
        let renamed = format!("audit add a {} --labeller ann", export.display());
        pool.sandbox.run(&renamed).exits(3).says("`--labeller` says `ann`");
        let state = pool.step(&format!("add a {}", export.display()));
        // Of four tasks, one has two labels that differ, one was skipped and one is untouched.
        assert_eq!([&state["labels"], &state["audit"]["disputed"]], [2, 1], "{name}");
    }
}

#[test]
fn a_label_that_went_into_label_studio_is_not_lost() {
    let (pool, _) = started("");
    let export = std::fs::read_to_string(repository(
        "workbench/cli/tests/cli/audit/label-studio/export.json",
    ));
    pool.sandbox.write(
        "export.json",
        export.unwrap().replace(r#""ground_truth":"""#, r#""ground_truth":"wrong""#),
    );
    pool.sandbox.run("audit add a export.json").exits(3).says("`ground_truth` says otherwise");
}

#[test]
fn a_review_a_comment_or_another_tab_is_not_passed_over() {
    let (pool, first) = started("");
    let mut rows = pool.labelled(&first);
    let row = passed(&mut rows);
    let task = |reviews: Value, comments: Value| {
        let result = json!([{"from_name": "label", "value": {"choices": ["correct"]}}]);
        let annotations = json!([{"id": 1, "result": result, "reviews": reviews}]);
        let tasks = json!([{"data": row, "annotations": annotations, "comments": comments}]);
        pool.sandbox.write("export.json", tasks.to_string()).run("audit add a export.json")
    };
    task(json!([{"accepted": false}]), json!([])).exits(3).says("no label");
    task(json!([]), json!([{"text": "should be wrong"}])).exits(3).says("says otherwise");
    let renamed = pool.sandbox.read("export.json").replace("should be wrong", "").replace(
        r#""annotations":["#,
        r#""annotations":[{"result":[{"from_name":"choice","value":{"choices":["wrong"]}}]},"#,
    );
    pool.sandbox.write("export.json", renamed).run("audit add a export.json").exits(3);
    for (comment, tab, exit) in
        [("wrong payee", "", 3), ("", "@", 3), ("", "see @, please", 3), ("fine", "x@", 2)]
    {
        let mut book = rust_xlsxwriter::Workbook::new();
        let sheet = book.add_worksheet();
        sheet.write_row(0, 0, row.keys()).unwrap().write_row(1, 0, row.values()).unwrap();
        sheet.insert_note(1, 2, &rust_xlsxwriter::Note::new(comment)).unwrap();
        book.add_worksheet().write(0, 1, tab.replace('@', &row["action_id"])).unwrap();
        book.save(pool.sandbox.path("back.xlsx")).unwrap();
        pool.sandbox.run("audit add a back.xlsx").exits(exit);
        pool.sandbox.run("audit add a back.xlsx --sheet Sheet1").exits(exit);
    }
}

#[test]
fn a_kill_at_any_point_loses_no_label() {
    let (pool, mut state) = started("");
    let expected = started("");
    let expected = expected.0.finish(expected.1);
    let mut delay = 0;
    while state["done"] == false {
        pool.put("back.csv", &pool.labelled(&state));
        let mut child = pool.sandbox.command("audit add a back.csv").spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(delay));
        drop((child.kill(), child.wait()));
        let after = pool.step("show a");
        let whole = state["labels"].as_u64().unwrap() + state["waiting"].as_u64().unwrap();
        assert!(after["labels"] == state["labels"] || after["labels"] == whole);
        (state, delay) = (after, delay + 4);
    }
    assert_eq!(state["audit"]["batches"], expected["audit"]["batches"]);
}
