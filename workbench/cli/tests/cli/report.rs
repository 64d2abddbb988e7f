//! Reports on eval sets, in every format. `.ci/check_reports.py` opens them in a browser.

use laas_samples::Set;

use crate::harness::*;

const EVERY_FORMAT: &str = "--report r.html --report r.md --report r.xml --report r.csv";

/// A page's words, without its tags.
pub fn words(html: &str) -> String {
    let body = html.split_once("<body>").unwrap().1.replace("<code>", "").replace("</code>", "");
    let text = body.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    let text = text.collect::<Vec<_>>().join(" ").replace("&#39;", "'");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_shows(sandbox: &Sandbox, page: &str, phrases: &[&str]) {
    let words = words(&sandbox.read(page));
    phrases
        .iter()
        .for_each(|phrase| assert!(words.contains(phrase), "`{phrase}` is not in: {words}"));
}

/// Runs a command, and holds every format to its exit code.
#[track_caller]
pub fn assert_formats_agree(sandbox: &Sandbox, command: &str, code: i32) {
    let flags = "--report r.html --report r.md --report r.xml";
    sandbox.run(&format!("{command} {flags}")).exits(code).says("Report: r.html");
    let verdict = ["pass", "fail", "indeterminate"][code as usize];
    assert!(sandbox.read("r.html").contains(&format!("<p class=\"verdict\">{verdict}</p>")));
    let heading = sandbox.read("r.md").lines().next().unwrap().to_owned();
    assert!(heading.contains(&format!(" {}: ", verdict.to_uppercase())), "{heading}");
    let xml = sandbox.read("r.xml");
    let junit = roxmltree::Document::parse(&xml).unwrap();
    let has = |tag: &str| junit.descendants().any(|node| node.has_tag_name(tag));
    assert!(has("testcase") && !has("skipped"));
    assert_eq!(if has("failure") { 1 } else { 2 * i32::from(has("error")) }, code, "{xml}");
}

pub fn csv_rows(sandbox: &Sandbox) -> Vec<csv::StringRecord> {
    csv::Reader::from_path(sandbox.path("r.csv")).unwrap().records().map(Result::unwrap).collect()
}

fn numbered(labels: &[(usize, &str)]) -> Set {
    let mut set = Set::new(LABELS);
    let rows = labels.iter().flat_map(|&(rows, labels)| std::iter::repeat_n(labels, rows));
    rows.enumerate().for_each(|(at, labels)| set.push(&format!("case-{at},{labels}")));
    set
}

#[test]
fn every_format_agrees_with_the_exit_code() {
    let sandbox = Sandbox::new();
    sandbox.put("good", &backtest_set(3000, 1)).put("bad", &backtest_set(3000, 40));
    sandbox.put("small", &backtest_set(200, 0)).put("apart", &joint_set([10, 90, 90, 810]));
    sandbox.put("alike", &joint_set([80, 20, 20, 880])).put("flawless", &joint_set([0, 0, 5, 995]));
    let tiers = with_column(backtest_set(1100, 0), "ct", |at| [2, 3, 3, 4][at % 4].to_string());
    sandbox
        .put("tiers", &tiers)
        .put("field", &repeated(&backtest_set(700, 0), "verifier_id", &["a", "b", "c", "d"]));
    for (command, code) in [
        ("backtest good.parquet --ct 3", 0),
        ("backtest bad.parquet --ct 3", 1),
        ("backtest small.parquet --ct 3", 2),
        ("backtest good.parquet --ct 4", 2),
        ("backtest tiers.parquet", 2),
        ("backtest field.parquet --ct 3", 0),
        ("backtest field.parquet --ct 3 --all-of a,b", 0),
        ("independence apart.parquet", 0),
        ("independence alike.parquet", 1),
        ("independence flawless.parquet", 2),
        ("independence field.parquet", 2),
        ("compare bad.parquet good.parquet --ct 3 --margin 0.002", 0),
        ("compare good.parquet bad.parquet --ct 3", 1),
        ("compare good.parquet small.parquet --ct 3", 2),
        ("compare field.parquet field.parquet --ct 3", 0),
    ] {
        assert_formats_agree(&sandbox, command, code);
        let page = sandbox.read("r.html");
        assert!(!page.contains("NaN") && !page.contains("inf%"), "{command}");
    }
}

#[test]
fn the_stated_number_of_further_escapes_is_the_fewest_that_fail() {
    let sandbox = Sandbox::new();
    sandbox
        .put("set", &backtest_set(3000, 1))
        .run("backtest set.parquet --ct 3 --report r.html")
        .exits(0);
    assert_shows(
        &sandbox,
        "r.html",
        &["8 more escapes among", "0.159%", "one-sided 95% Clopper-Pearson"],
    );
    sandbox.put("set", &backtest_set(3000, 8)).run("backtest set.parquet --ct 3").exits(0);
    sandbox.put("set", &backtest_set(3000, 9)).run("backtest set.parquet --ct 3").exits(1);
}

#[test]
fn a_hollow_pass_is_called_so_beside_the_verdict() {
    let sandbox = Sandbox::new();
    sandbox.put("set", &Set::new(LABELS).with(700, "correct,pass"));
    sandbox.run("backtest set.parquet --ct 3 --report r.html").exits(0);
    let page = sandbox.read("r.html");
    assert!(page.split_once("<table").unwrap().0.contains("This pass is hollow"));
}

#[test]
fn unresolved_rows_are_not_passed_off_as_observed_escapes() {
    let sandbox = Sandbox::new();
    sandbox.put("set", &numbered(&[(2, "wrong,pass"), (50, "wrong,error"), (648, "correct,pass")]));
    sandbox
        .run("backtest set.parquet --ct 3 --report r.csv")
        .exits(1)
        .says("allows 0 escapes, and this one has 2, and 50 unresolved rows that count as escapes");
    let rows = csv_rows(&sandbox);
    let of_kind = |kind| rows.iter().filter(|row| &row[0] == kind).count();
    assert_eq!([of_kind("escaped"), of_kind("unresolved")], [2, 50]);
}

#[test]
fn case_lists_are_capped_say_so_and_stay_out_of_the_markdown() {
    let sandbox = Sandbox::new();
    sandbox.put("bad", &numbered(&[(1500, "wrong,pass"), (500, "correct,pass")]));
    sandbox.put("good", &numbered(&[(1500, "wrong,fail"), (500, "correct,pass")]));
    for command in ["backtest bad.parquet", "compare good.parquet bad.parquet"] {
        let run = sandbox.run(&format!("{command} --ct 3 {EVERY_FORMAT}")).exits(1);
        assert!(!run.out.contains("case-20"));
        assert_shows(&sandbox, "r.html", &["the first 20 of 1,500", "case-19"]);
        assert!(!sandbox.read("r.html").contains("case-20"));
        assert!(
            !sandbox.read("r.md").contains("case-") && !sandbox.read("r.xml").contains("case-")
        );
        let rows = csv_rows(&sandbox);
        assert_eq!(
            (rows.len(), &rows[999][1], &rows[0][6], &rows[0][7]),
            (1000, "case-999", "1000", "1500")
        );

        sandbox
            .run(&format!("{command} --ct 3 {EVERY_FORMAT} --list 2000 --markdown-cases"))
            .exits(1);
        assert_eq!(csv_rows(&sandbox).len(), 1500);
        assert!(sandbox.read("r.md").contains("`case-19`"));
    }
}

#[test]
fn users_text_stays_text() {
    let names = [
        "<script>alert(1)</script>",
        "\" onmouseover=\"x",
        "]]><x>&amp;",
        "=HYPERLINK(1)",
        "a` [link](//example.invalid) @team `b",
        "red\u{1b}[31m\u{202e}\u{ffff}",
    ];
    let mut set = Set::new(&format!("verifier_id stratum {LABELS}"));
    for (verifier, (at, text)) in
        names.iter().flat_map(|v| names.iter().enumerate().map(move |n| (v, n)))
    {
        (0..40).for_each(|n| {
            set.push(&format!(
                "{text}{n},{verifier},{text},wrong,{}",
                if at == n % 6 { "pass" } else { "fail" }
            ))
        });
    }
    let sandbox = Sandbox::new();
    sandbox.put("set", &set);
    let command = "backtest set.parquet --ct 2 --by stratum --markdown-cases --report-note <b>@all";
    let run = sandbox.run(&format!("{command} {EVERY_FORMAT}")).exits(1);
    let [html, markdown, xml, csv] =
        ["r.html", "r.md", "r.xml", "r.csv"].map(|name| sandbox.read(name));
    for text in [&run.out, &html, &markdown, &xml, &csv] {
        assert!(
            text.contains("red\\u{1b}[31m") && !text.contains(['\u{1b}', '\u{202e}', '\u{ffff}'])
        );
    }
    assert!(["<script", "<x>", "<b>", "\" onmouseover"].iter().all(|live| !html.contains(live)));
    let junit = roxmltree::Document::parse(&xml).unwrap();
    assert!(junit.descendants().any(|node| node.attribute("name") == Some("]]><x>&amp; at CT2")));
    let outside_code: String = markdown.split('`').step_by(2).collect();
    assert!(
        ["<script", "<b>", "](", "@team", "@all"].iter().all(|live| !outside_code.contains(live))
    );
    let rows = csv_rows(&sandbox);
    assert!(rows.iter().any(|row| &row[2] == "'=HYPERLINK(1)"));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with('=')));
}

#[test]
fn the_command_in_a_report_makes_its_evidence_again() {
    let sandbox = Sandbox::new();
    let set = with_column(backtest_set(3000, 2), "stratum", |at| ["easy", "hard"][at % 2].into());
    sandbox
        .put("set", &repeated(&set, "verifier_id", &["a", "b"]))
        .put("hard", &joint_set([10, 90, 90, 810]));
    sandbox.write("own.csv", "id,label,said\n1,bad,pass\n2,correct,pass\n");
    sandbox.write("own.toml", "columns = { action_id = 'id', ground_truth = 'label', verifier_verdict = 'said' }\n[values.ground_truth]\nwrong = 'bad'\ncorrect = 'correct'\n");
    for command in [
        "backtest set.parquet --ct 3 --by stratum --confidence 0.99 --interval wilson",
        "backtest set.parquet --ct 2 --verifier b --weights easy=0.9,hard=0.1",
        "backtest set.parquet --ct 3 --all-of b,a --where stratum=easy --max-cluster-size 2",
        "backtest own.csv --ct 2 --mapping own.toml",
        "independence hard.parquet --max-cluster-size 3",
    ] {
        sandbox.run(&format!("{command} --report r.html"));
        let page = sandbox.read("r.html").replace("&#34;", "\"");
        let blocks = page
            .split("<pre><code>")
            .skip(1)
            .map(|rest| rest.split_once("</code></pre>").unwrap().0);
        let (again, mapping) =
            blocks.collect::<Vec<_>>().split_last().map(|(a, m)| (*a, m.concat())).unwrap();
        sandbox.write("mapping.toml", mapping.replace("</code><code>", "\n"));
        let printed = sandbox.run(again.strip_prefix("laas ").unwrap());
        let id = page.split_once("<code>ev_").unwrap().1.split_once('<').unwrap().0;
        printed.says(id);
    }
}

#[test]
fn a_report_never_replaces_or_joins_the_data() {
    let sandbox = Sandbox::ready();
    let rows = "action_id,ground_truth,verifier_verdict\n1,wrong,fail\n";
    sandbox.write("set/a.csv", rows).write("labels.csv", rows);
    let before = sandbox.files(".");
    for (command, why) in [
        ("backtest set/a.csv --ct 2 --report set/a.csv", "would overwrite the input"),
        ("backtest set --ct 2 --report set/new/cases.csv", "a folder that is read whole"),
        ("backtest set --ct 2 --report labels.csv", "not a list of cases"),
        ("backtest set --ct 2 --report r.pdf", ".html, .md, .xml or .csv"),
        ("qualify plan.toml --report registry/r.html", "a folder that is read whole"),
        ("qualify plan.toml --report labels.csv", "not a list of cases"),
    ] {
        sandbox.run(command).exits(3).says(why);
    }
    assert!(sandbox.files(".") == before);
    sandbox.run("backtest set --ct 2 --report md=new/summary").exits(2);
    assert!(sandbox.read("new/summary").starts_with("## "));
}

#[test]
fn a_report_does_not_name_folders_outside_the_current_one() {
    let sandbox = Sandbox::new();
    sandbox.put("old/set", &backtest_set(700, 0)).put("new/set", &backtest_set(700, 0));
    let [old, new] = ["old/set.parquet", "new/set.parquet"].map(|name| sandbox.path(name));
    sandbox.command("compare --ct 3 --report r.html").args([old, new]).output().unwrap();
    let page = sandbox.read("r.html").replace('\\', "/").replace("&#39;", "");
    assert!(page.contains("laas compare old/set.parquet new/set.parquet"));
    assert!(!page.contains(sandbox.folder.path().file_name().unwrap().to_str().unwrap()));
}

#[test]
fn a_huge_field_makes_a_small_page_and_a_comment_that_fits() {
    let names: Vec<_> = (0..2000).map(|at| format!("{at}-{}", "long".repeat(200))).collect();
    let set = Set::new(LABELS).with(1, "wrong,pass").with(1, "correct,pass");
    let sandbox = Sandbox::new();
    sandbox.put(
        "set",
        &repeated(&set, "verifier_id", &names.iter().map(String::as_str).collect::<Vec<_>>()),
    );
    sandbox.run(&format!("backtest set.parquet --ct 2 --markdown-cases {EVERY_FORMAT}")).exits(2);
    assert_shows(&sandbox, "r.html", &["the first 200 of 2,000"]);
    assert!(sandbox.read("r.html").len() < 1_000_000 && sandbox.read("r.md").len() < 65_536);
}

#[test]
fn the_terminal_gets_colour_only_when_it_wants_it_and_fits_100_columns() {
    let sandbox = Sandbox::new();
    sandbox.put("set", &backtest_set(700, 0));
    let printed = |flags: &str, variables: &[&str]| {
        let mut command = sandbox.command(&format!("backtest set.parquet --ct 3 {flags}"));
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        command.envs(variables.iter().map(|name| (name, "1")));
        String::from_utf8(command.output().unwrap().stdout).unwrap().contains('\u{1b}')
    };
    assert!(printed("", &["CLICOLOR_FORCE"]));
    assert!(!printed("", &[]) && !printed("", &["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!printed("--json", &["CLICOLOR_FORCE"]));

    let demo = sandbox.run("demo").exits(0);
    let is_whole =
        |line: &str| line.starts_with("$ ") || line.contains(sandbox.keys.path().to_str().unwrap());
    let long: Vec<_> =
        demo.out.lines().filter(|l| l.chars().count() > 100 && !is_whole(l)).collect();
    assert!(long.is_empty() && demo.err.is_empty(), "{long:?} {}", demo.err);
}
