//! Count tables, written here by hand. `.ci/check_engines.py` has real engines write them.

use laas_samples::Set;
use serde_json::{Value, json};

use crate::harness::*;

const CHECKS: &str = "missing_id missing_cluster unknown_label repeated_id split_cluster cluster_field uncomposed_name";
const PLAIN: &str = "action_id,ground_truth,verifier_verdict";

/// Lines of a kind, a key and a count.
#[derive(Clone)]
struct Lines(Vec<(&'static str, Value, i64)>);

impl Lines {
    /// What the query gives for a faultless table of `columns`, with rows such as `wrong,pass`.
    fn new(columns: &str, flags: &str, rows: &[(&str, i64)]) -> Self {
        let command =
            format!("sql evals.results --engine spark --snapshot 7 --columns {columns} {flags}");
        let query = Sandbox::new().run(&command).exits(0).out;
        let request = serde_json::from_str(query.rsplit('\'').nth(1).unwrap()).unwrap();
        let mut lines = vec![
            ("request", request, 0),
            ("columns", columns.split(',').collect(), 0),
            ("rows", json!([""]), rows.iter().map(|(_, n)| n).sum()),
        ];
        lines.extend(CHECKS.split(' ').map(|check| ("check", json!([check, ""]), 0)));
        let key = |values: &str| values.split(',').chain(["1"]).collect();
        lines.extend(rows.iter().map(|(values, n)| ("rows_with", key(values), *n)));
        Self(lines)
    }

    /// The counts of `backtest_set(1000, escapes)`.
    fn backtest(escapes: i64) -> Self {
        let rows = [("wrong,fail", 100 - escapes), ("correct,pass", 900), ("wrong,pass", escapes)];
        Self::new(PLAIN, "", &rows[..2 + usize::from(escapes > 0)])
    }

    /// 1,000 cases, each judged twice alike, in 500 clusters.
    fn clustered() -> Self {
        let rows = [
            ("wrong,fail,1", 100),
            ("wrong,fail,2", 100),
            ("correct,pass,1", 900),
            ("correct,pass,2", 900),
        ];
        let mut lines = Self::new(&format!("{PLAIN},epoch,cluster"), "", &rows);
        let profiles = [
            ("clusters", "wrong/fail/=4", 50),
            ("clusters", "correct/pass/=4", 450),
            ("cases", "wrong/fail/=2", 100),
            ("cases", "correct/pass/=2", 900),
        ];
        lines.0.extend(profiles.map(|(kind, cells, n)| (kind, json!(["", "", "", "", cells]), n)));
        lines
    }

    fn with(mut self, change: impl FnOnce(&mut Vec<(&'static str, Value, i64)>)) -> Self {
        change(&mut self.0);
        self
    }

    fn put<'a>(&self, sandbox: &'a Sandbox, name: &str) -> &'a Sandbox {
        let row = |(kind, key, n): &(&str, Value, i64)| {
            vec![kind.to_string(), key.to_string(), n.to_string()]
        };
        let columns = ["laas_line", "laas_key", "laas_count"].map(String::from).into();
        sandbox.put(name, &Set { columns, rows: self.0.iter().map(row).collect() })
    }

    fn run(&self, words: &str) -> Run {
        self.put(&Sandbox::new(), "counts").run(&words.replace("DATA", "counts.parquet"))
    }
}

#[test]
fn it_gives_the_result_of_its_rows_and_says_who_counted() {
    let sandbox = Sandbox::new();
    let clustered = with_column(backtest_set(1000, 0), "cluster", |at| (at / 2).to_string());
    for (lines, set) in [
        (Lines::backtest(3), backtest_set(1000, 3)),
        (Lines::clustered(), repeated(&clustered, "epoch", &["1", "2"])),
    ] {
        lines.put(&sandbox, "counts").put("rows", &set);
        let counted = sandbox.result("backtest counts.parquet --ct 2", 0);
        let scanned = sandbox.result("backtest rows.parquet --ct 2", 0);
        for field in "n escapes residual_error_bound outcomes clusters repeats miss_rate".split(' ')
        {
            assert_eq!(counted[field], scanned[field], "{field}");
        }
        assert_eq!(counted["counted_by"]["snapshot"], "7");
        let query = counted["counted_by"]["query"].as_str().unwrap();
        assert!(query.contains("FROM `evals`.`results` VERSION AS OF 7"), "{query}");
        sandbox
            .run("backtest counts.parquet --ct 2")
            .says("Spark counted `evals.results`, at snapshot `7`");

        lines.with(|lines| lines.reverse()).put(&sandbox, "counts");
        let reordered = sandbox.result("backtest counts.parquet --ct 2", 0);
        assert_eq!(reordered["evidence_id"], counted["evidence_id"]);
    }
}

#[test]
fn its_report_says_who_counted_and_that_escapes_are_not_listed() {
    let sandbox = Sandbox::new();
    let command = "backtest counts.parquet --ct 2 --report r.html --report r.csv";
    Lines::backtest(3).put(&sandbox, "counts").run(command).exits(0);
    let expected = ["Counted elsewhere Spark counted evals.results", "Escaped: 3, not listed"];
    crate::report::assert_shows(&sandbox, "r.html", &expected);
    assert_eq!(crate::report::csv_rows(&sandbox), [vec!["escaped", "", "", "", "", "2", "0", "3"]]);
}

#[test]
fn no_line_can_be_lost_or_doubled_and_no_count_changed() {
    let whole = Lines::clustered();
    for at in 0..whole.0.len() {
        let lost = whole.clone().with(|lines| drop(lines.remove(at)));
        let doubled = whole.clone().with(|lines| lines.push(lines[at].clone()));
        for damaged in [lost, doubled] {
            damaged.run("backtest DATA --ct 2").exits(3).says("is not a whole count table");
        }
        for change in [1, -1, i64::MAX / 2].into_iter().filter(|_| at > 1) {
            whole.clone().with(|lines| lines[at].2 += change).run("backtest DATA --ct 2").exits(3);
        }
    }
}

#[test]
fn what_the_engine_found_wrong_or_was_not_asked_is_refused() {
    let refused = |lines: Lines, text| drop(lines.run("backtest DATA --ct 2").exits(3).says(text));
    let clean = || Lines::backtest(0);
    refused(
        clean().with(|lines| lines[6] = ("check", json!(["repeated_id", "a-17"]), 2)),
        "`evals.results` has repeated ids (2), such as `a-17`",
    );
    refused(
        Lines::new(PLAIN, "", &[("incorrect,pass", 5), ("correct,pass", 995)]),
        "`incorrect` is not",
    );
    refused(
        Lines::new(
            &format!("{PLAIN},verifier_id"),
            "",
            &[("correct,pass,a ", 9), ("correct,pass,a", 9)],
        ),
        "spellings of one value",
    );
    refused(clean().with(|lines| lines[0].1[2]["snapshot"] = "8".into()), "its query is not one");
    for column in ["Cluster", "epoch", "actor_id", "verifier_id", "ct"] {
        let wider = clean().with(|lines| lines[1].1.as_array_mut().unwrap().push(column.into()));
        refused(wider, "the query did not count");
    }
    refused(
        clean().with(|lines| lines[1].1.as_array_mut().unwrap().push("cluster_id".into())),
        "but no column `cluster`",
    );

    refused(
        clean().with(|lines| lines[1].1.as_array_mut().unwrap().push("input".into())),
        "copies",
    );

    Lines::clustered().run("backtest DATA --ct 2 --where epoch=1").exits(3).says("of other rows");
    Lines::clustered().run("backtest DATA --ct 2 --by epoch").exits(3).says("did not count");
    for job in ["compare DATA DATA", "monitor DATA", "backtest DATA --all-of a,b"] {
        clean().run(&format!("{job} --ct 2")).exits(3).says("needs the rows themselves");
    }
}

#[test]
fn each_column_is_counted_or_answered_for() {
    let rows = [("wrong,fail", 100), ("correct,pass", 900)];
    for (column, flags, exit) in [
        ("score", "", 3),
        ("note", "", 3),
        ("note", "--ignore other", 3),
        ("cluster", "--ignore cluster", 3),
        ("Score", "--ignore score", 0),
        ("status", "--ignore status", 0),
    ] {
        let lines = Lines::new(PLAIN, flags, &rows);
        let wider = lines.with(|lines| lines[1].1.as_array_mut().unwrap().push(column.into()));
        wider.run("backtest DATA --ct 2").exits(exit);
    }
    let listed = format!("sql t --engine spark --snapshot 7 --columns {PLAIN},note");
    Sandbox::new().run(&listed).exits(3).says("does not read: note");
}

#[test]
fn epochs_that_share_no_id_are_refused() {
    let rows = [("correct,pass,1", 200), ("correct,pass,2", 200)];
    for (each, exit) in [(1, 3), (2, 0)] {
        let mut lines = Lines::new(&format!("{PLAIN},epoch"), "", &rows);
        let key = json!(["", "", "", "", format!("correct/pass/={each}")]);
        lines.0.extend(["clusters", "cases"].map(|kind| (kind, key.clone(), 400 / each)));
        assert_eq!(lines.run("backtest DATA --ct 2").exits(exit).err.contains("epoch"), exit == 3);
    }
}

#[test]
fn names_are_quoted_and_values_stay_text() {
    let sql = |words: &str| Sandbox::new().run(&format!("sql {words} --snapshot it's"));
    sql("a`b --engine spark")
        .exits(0)
        .says("FROM `a``b` VERSION AS OF CAST(unhex('69742773') AS STRING)");
    sql("a\"b --engine duckdb")
        .exits(0)
        .says("FROM \"a\"\"b\" AT (VERSION => decode(unhex('69742773')))");
    sql("${env:HOME} --engine spark").exits(3).says("cannot be written safely");
    sql("t --engine spark --by region").exits(3).says("does not list `region`");
}

#[test]
fn it_qualifies_and_is_recomputed_only_from_a_new_run() {
    let sandbox = Sandbox::ready();
    Lines::backtest(0).put(&sandbox, "backtest");
    let dossier = sandbox.qualify(0);
    assert!(dossier["findings"].to_string().contains("Spark counted `evals.results`"));

    let data = "--data hard.parquet negative.parquet again.parquet";
    sandbox.run("evidence verify --recompute").exits(2).says("run the query");
    Lines::backtest(0)
        .put(&sandbox, "again")
        .run(&format!("evidence verify --recompute {data}"))
        .exits(0);
    Lines::backtest(1)
        .put(&sandbox, "again")
        .run(&format!("evidence verify --recompute {data}"))
        .exits(1);
}

#[test]
fn old_verdicts_do_not_become_new_by_being_counted_another_way() {
    for counts_first in [true, false] {
        let sandbox = Sandbox::ready();
        let put = |as_counts| match as_counts {
            true => Lines::backtest(0).put(&sandbox, "backtest"),
            false => sandbox.put("backtest", &backtest_set(1000, 0)),
        };
        put(counts_first).qualify(0);
        put(!counts_first).edit("plan.toml", "1.0.0", "2.0.0").write("prompt.txt", "Another.");
        let dossier = sandbox.run("qualify plan.toml --json").json();
        let mut findings = dossier["findings"].as_array().unwrap().iter();
        assert!(
            findings.any(|f| f["code"] == "verdicts_not_fresh" && f["section"] == "backtest"),
            "{dossier}"
        );
        assert!(dossier["ct_ceiling"].is_null());
    }
}

#[test]
fn it_cannot_rule_out_tuning_cases() {
    let sandbox = Sandbox::ready();
    Lines::backtest(0).put(&sandbox, "backtest");
    let mut other_cases = Set::new(LABELS);
    other_cases.push("elsewhere,correct,pass");
    sandbox
        .put("tuning", &other_cases)
        .write("plan.toml", format!("{PLAN}\n[tuning]\ndata = \"tuning.parquet\""));
    assert_eq!(objections(&sandbox.qualify(2)), ["tuning_cases_unknown"]);
}

/// Stored count tables and evidence name the query, so other text needs a new format version.
#[test]
fn the_query_never_changes() {
    let columns = format!("{PLAIN},verifier_truth,ct,verifier_id,actor_id,epoch,cluster,stratum");
    let flags = "--actor a --where stratum=b";
    for (engine, now, first_body) in [
        (
            "spark",
            "2db0fe80b4da529c",
            "dfd7d76aa28d6d1b90cdfba50801c2db62abbe25a8d2f191b7b6435655ad2d60",
        ),
        (
            "duckdb",
            "24bcc856ece7bac8",
            "08457b6ae8d83b6005946c0bfb84d83e5b9304a8672ad03cce14a24500d606a7",
        ),
    ] {
        let query = Sandbox::new()
            .run(&format!("sql t --engine {engine} --snapshot 4 --columns {columns} {flags}"))
            .out;
        assert!(laas_evidence::Digest::of(&query).hex().starts_with(now));

        let mut request: Value = serde_json::from_str(query.rsplit('\'').nth(1).unwrap()).unwrap();
        (request[0], request[1]) =
            (json!("laas.count_table.v1"), json!(format!("sha256:{first_body}")));
        let first = Lines(vec![("request", request, 0), ("columns", json!([]), 0)]);
        // The request is accepted, and the next fault is met.
        first.run("backtest DATA --ct 2").exits(3).says("lacks one `missing_id` check");
    }
}

/// DuckDB wrote both, for 1,000 rows with 3 escapes in clusters of two.
#[test]
fn each_stored_version_is_read() {
    let sandbox = Sandbox::new();
    let read = |version| {
        let path = repository(&format!("workbench/cli/tests/files/count_table_{version}.parquet"));
        sandbox.write("counts.parquet", std::fs::read(path).unwrap());
        let result = sandbox.result("backtest counts.parquet --ct 2 --by temperature", 0);
        let slices = result["slices"].as_array().unwrap().iter();
        let slices: Value = slices.map(|s| json!([s["value"], s["n"], s["escapes"]])).collect();
        assert_eq!(slices, json!([["0.5", 500, 1], ["1", 500, 2]]));
        result["dataset_sha256"].clone()
    };
    let as_released = "sha256:5331fec87ec1ff78b998c8383d000fbd496ca37ebfe07ae7be0faae787eddbf5";
    assert_eq!(read("v1"), as_released);
    assert_ne!(read("v2"), as_released);
}
