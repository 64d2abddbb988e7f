//! Each kind of report in each format, against the files in `tests/snapshots`.

use laas_engine::plan::{Question, plan};
use laas_policy::Tier;
use laas_registry::{Scope, Standing};
use laas_report::Report;
use laas_results::{State, Status, Statuses};
use laas_stats::{Alpha, Rate};

use crate::results::*;

/// Platforms differ in the last digits of a logarithm, and so in the ids of fresh evidence.
fn without_digests(page: &str) -> String {
    let runs = page.as_bytes().chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit());
    let masked = runs.map(|run| match run {
        [first, ..] if run.len() >= 12 && first.is_ascii_hexdigit() => b"DIGEST",
        run => run,
    });
    String::from_utf8(masked.flatten().copied().collect()).unwrap()
}

/// A page's body, one element to a line. Its pictures are left to the samples in `reports/`.
fn body(html: &str) -> String {
    let body = html.split_once("<body>").unwrap().1;
    let pieces = body.split("<svg").map(|piece| piece.split_once("</svg>").map_or(piece, |p| p.1));
    let breaks = ["</p>", "</tr>", "</div>", "</h2>", "</h3>", "</li>"];
    let body = pieces.collect::<Vec<_>>().join("<svg/>");
    breaks
        .iter()
        .fold(body, |body, tag| body.replace(tag, &format!("{tag}\n")))
        .replace("\n\n", "\n")
}

#[track_caller]
fn assert_snapshots(name: &str, report: &Report) {
    let formats = [
        ("txt", report.text()),
        ("md", report.markdown(true)),
        ("xml", report.junit()),
        ("html", body(&report.html())),
        ("csv", report.cases_csv()),
    ];
    for (extension, written) in formats {
        let file = repository(&format!("workbench/report/tests/snapshots/{name}.{extension}"));
        let written = without_digests(&written);
        // Most reports list no cases.
        if extension == "csv" && written.lines().count() == 1 && !file.exists() {
            continue;
        }
        if std::env::var_os("LAAS_WRITE_REPORTS").is_some() {
            std::fs::write(&file, &written).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap_or_default().lines().eq(written.lines()),
            "{name}.{extension} differs. If that is meant, run again with LAAS_WRITE_REPORTS=1 and \
             read the diff. It is now:\n{written}"
        );
    }
}

#[test]
fn a_backtest_with_slices() {
    let strata = [("hard".to_owned(), [9, 41, 5, 45]), ("routine".to_owned(), [1, 49, 5, 845])];
    let outcome = backtests(&judge([10, 90, 10, 890]), &strata);
    assert_snapshots("backtest", &Report::backtest(&outcome, Some(&context())));
}

#[test]
fn a_ranked_field() {
    let field = [("lax", 40), ("near", 15), ("sound", 2), ("loose", 25)];
    let field = field.map(|(name, escapes)| (name.to_owned(), [escapes, 100 - escapes, 9, 891]));
    assert_snapshots("field", &Report::backtest(&backtests(&field, &[]), Some(&context())));
}

#[test]
fn an_independence_check() {
    let outcome = independence(&judge([10, 90, 90, 810]));
    assert_snapshots("independence", &Report::independence(&outcome, &context()));
}

#[test]
fn a_comparison() {
    assert_snapshots("comparison", &Report::comparison(&comparison(), &context()));
}

#[test]
fn a_sample_size_plan() {
    let question = Question {
        score_auc: None,
        tier: Tier::CT2,
        alpha: Alpha::STANDARD,
        power: Rate::try_from(0.8).unwrap(),
        expected_rate: Rate::try_from(0.005).ok(),
        cases: Some(500),
        phi: None,
    };
    assert_snapshots("plan", &Report::plan(&plan(question, &bundle()).unwrap()));
}

#[test]
fn monitoring_with_a_tier_that_is_not_judged() {
    assert_snapshots("monitoring", &Report::monitoring(&monitoring()));
}

#[test]
fn a_refused_qualification() {
    let refused = attempt("echo-judge", Err(Standing::Refused));
    assert_snapshots("qualification", &Report::qualification(&refused));
}

#[test]
fn a_registry_whose_verifier_has_changed() {
    let (registry, granted) = (registry(), attempt("fraud-judge", Ok(Tier::CT3)));
    let claim = &granted.evidence.dossier.claim;
    let status = Status {
        verifier: claim.verifier.pin(),
        actor_id: claim.actor.id.clone(),
        claim_class: claim.claim_class.clone(),
        scope: Scope::default(),
        state: State::RevalidationRequired,
        ct_ceiling: Some(Tier::CT3),
        expires_at: None,
        expiring: false,
        changed: vec!["verifier.depends_on.prompt".to_owned()],
        rerun: [laas_evidence::Section::Backtest].into(),
        notes: vec!["A changed verifier needs a new `version` in its plan.".to_owned()],
        commands: vec!["laas qualify plan.toml".to_owned()],
    };
    let all = Statuses { verdict: status.verdict(), results: vec![status], rules: Vec::new() };
    assert_snapshots(
        "status",
        &Report::status(&all, granted.at, Some((&registry, &[], &Default::default()))),
    );
}

#[test]
fn a_demoted_case() {
    let at = "2029-01-01T00:00:00Z".parse().unwrap();
    assert_snapshots("case", &Report::case(&argument(true), &[], at));
}
