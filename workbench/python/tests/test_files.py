"""On files, each job gives what the command line gives."""

from pathlib import Path

import laas
import numpy as np
import polars as pl
import pytest

BACKTEST = "datasets/fraud-judge/backtest.parquet"
ECHO = "datasets/echo-judge/backtest.parquet"
HARD = "datasets/fraud-judge/hard-cases.parquet"


def evidence(document):
    """Without the two fields that the command adds outside the evidence."""
    outside = ("tolerance_source", "measured_at")
    results = [{k: v for k, v in r.items() if k not in outside} for r in document["results"]]
    return {**document, "results": results}


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--ct 3", {"ct": 3}),
        ("--ct 3 --by stratum", {"ct": np.int64(3), "by": "stratum"}),
        (
            "--ct 3 --interval wilson --confidence 0.99",
            {"ct": 3, "interval": "wilson", "confidence": 0.99},
        ),
        ("--ct 3 --where Stratum=domestic", {"ct": 3, "where": {" STRATUM": "domestic "}}),
        (
            "--ct 3 --weights correct=0.9,wrong=0.1 --weights-by ground_truth",
            {"ct": 3, "weights": {"correct": 0.9, "wrong": 0.1}, "weights_by": "ground_truth"},
        ),
        (
            "--ct 3 --column cluster=stratum --max-cluster-size 3000",
            {"ct": 3, "mapping": {"columns": {"cluster": "stratum"}}, "max_cluster_size": 3000},
        ),
    ],
)
def test_backtest_gives_the_same_evidence_and_id(command, flags, keywords):
    result = laas.backtest(Path(BACKTEST), **keywords)
    assert result["results"][0]["evidence_id"].startswith("ev_backtest_")
    assert dict(result) == evidence(command(f"backtest {BACKTEST} {flags}"))


def test_verifiers_and_actors_are_chosen_alike(command):
    rows = pl.read_parquet(BACKTEST)
    parties = [("a", "x"), ("b", "x"), ("b", "y")]
    named = [rows.with_columns(verifier_id=pl.lit(v), actor_id=pl.lit(a)) for v, a in parties]
    pl.concat(named).write_csv("all.csv")
    for flags, keywords in [
        ("--verifier b --actor y", {"verifier": "b", "actor": "y"}),
        ("--all-of a,b --actor x", {"all_of": ["a", "b"], "actor": "x"}),
    ]:
        expected = evidence(command(f"backtest all.csv --ct 3 {flags}"))
        assert dict(laas.backtest("all.csv", ct=3, **keywords)) == expected


def test_independence(command):
    assert dict(laas.independence(HARD)) == command(f"independence {HARD}")
    judged = laas.independence(BACKTEST, design="judging")
    assert dict(judged) == command(f"independence {BACKTEST} --design judging")


def test_compare(command):
    result = laas.compare(BACKTEST, ECHO, ct=3, margin=0.002, false_block_margin=0.01, listed=2)
    flags = "--ct 3 --margin 0.002 --false-block-margin 0.01 --list 2"
    assert dict(result) == command(f"compare {BACKTEST} {ECHO} {flags}")


def test_plan(command):
    # The standard's own floor for CT3.
    assert laas.plan(ct=3)["min_samples_required"] == 598
    result = laas.plan(ct=2, expected_rate=0.005, power=0.9, cases=2000, candidates=3, attempt=2)
    flags = "--ct 2 --expected-rate 0.005 --power 0.9 --cases 2000 --candidates 3 --attempt 2"
    assert dict(result) == command(f"plan {flags}")


def test_a_mapping_is_a_file_or_a_dict():
    Path("mapping.toml").write_text('[columns]\nstratum = "ground_truth"\n')
    given = laas.backtest(BACKTEST, ct=3, mapping={"columns": {"stratum": "ground_truth"}})
    assert given == laas.backtest(BACKTEST, ct=3, mapping="mapping.toml")
    assert given != laas.backtest(BACKTEST, ct=3)


def test_the_workspaces_bundle_applies_unless_another_is_given():
    bundle = Path("bundle/data.json")
    Path("usual.json").write_text(bundle.read_text())
    bundle.write_text(bundle.read_text().replace("0.005", "0.001"))
    assert laas.backtest(BACKTEST, ct=3).verdict == "fail"
    assert laas.backtest(BACKTEST, ct=3, bundle="usual.json").verdict == "pass"
    assert laas.backtest(BACKTEST, ct=3, workspace="datasets").verdict == "pass"


def test_only_a_pass_is_true():
    results = [
        laas.backtest(BACKTEST, ct=3),
        laas.independence("datasets/echo-judge/hard-cases.parquet"),
        laas.backtest(BACKTEST, ct=4),
    ]
    assert [(result.verdict, bool(result)) for result in results] == [
        ("pass", True),
        ("fail", False),
        ("indeterminate", False),
    ]


def test_qualify_records_the_attempt(command):
    result = laas.qualify("datasets/ledger-check/plan.toml", reason="From a notebook")
    assert (result.verdict, result["ct_ceiling"]) == ("pass", 4)
    assert command("registry show ledger-check")["results"][0]["dossier_id"] == result["dossier_id"]
    assert not laas.qualify("datasets/echo-judge/plan.toml")


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"data": "absent.csv"}, FileNotFoundError, "absent.csv"),
        ({"data": BACKTEST, "mapping": "absent.toml"}, FileNotFoundError, "absent.toml"),
        ({"data": []}, laas.InputError, "empty"),
        ({"data": {"action_id": [1]}}, TypeError, "not `dict`"),
        ({"data": HARD}, laas.InputError, "verifier_verdict"),
        ({"data": BACKTEST, "ct": 7}, ValueError, "`ct`"),
        ({"data": BACKTEST, "confidence": 95}, laas.Error, "write 95% as 0.95"),
        ({"data": BACKTEST, "confidence": float("nan")}, laas.InputError, "not usable"),
        ({"data": BACKTEST, "interval": "wald"}, laas.InputError, "clopper-pearson"),
        ({"data": BACKTEST, "max_cluster_size": 0}, laas.InputError, "max_cluster_size"),
        ({"data": BACKTEST, "verifier": "a", "all_of": ["a", "b"]}, laas.InputError, "`all_of`"),
        ({"data": BACKTEST, "verifier": "--help"}, laas.InputError, "`--help`"),
        ({"data": BACKTEST, "weights": {}}, laas.InputError, "weights"),
        ({"data": BACKTEST, "mapping": {"colums": {}}}, laas.InputError, "colums"),
    ],
)
def test_bad_input_raises(keywords, kind, message):
    with pytest.raises(kind, match=message):
        laas.backtest(**{"ct": 3, **keywords})


def test_a_keyword_has_the_limits_of_its_flag():
    with pytest.raises(laas.InputError, match=r"`power`.*0\.01 to 0\.9999"):
        laas.plan(ct=3, power=1)
    with pytest.raises(laas.InputError, match="`verifier_rate`"):
        laas.plan(ct=3, actor_rate=0.1)
    with pytest.raises(laas.InputError, match="`new_actor`"):
        laas.compare(BACKTEST, BACKTEST, ct=3, new_actor="no")


def test_a_comma_is_part_of_a_name():
    names = ["a,b", "c"]
    rows = [f'{at},"{name}",correct,pass' for name in names for at in range(10)]
    header = "action_id,verifier_id,ground_truth,verifier_verdict"
    Path("commas.csv").write_text("\n".join([header, *rows]))
    stack = laas.backtest("commas.csv", ct=2, all_of=names)["results"][0]["stack"]
    assert [member["verifier_id"] for member in stack["members"]] == names


def test_a_damaged_file_is_bad_input_and_prints_nothing(capfd):
    whole = Path(BACKTEST).read_bytes()
    Path("damaged.parquet").write_bytes(whole[:40] + bytes(4000) + whole[4040:])
    with pytest.raises(laas.InputError, match=r"damaged\.parquet"):
        laas.backtest("damaged.parquet", ct=3)
    assert capfd.readouterr() == ("", "")


def test_a_result_is_shown_as_its_report_and_text_stays_text():
    rows = pl.read_parquet(BACKTEST).with_columns(verifier_id=pl.lit("<script>x</script>"))
    results = [
        laas.backtest(rows, ct=3),
        laas.independence(rows),
        laas.compare(rows, rows, ct=3),
        laas.qualify("datasets/fraud-judge/plan.toml"),
    ]
    for result in results:
        page, frame = result.html(), result._repr_html_()
        assert page.startswith("<!doctype html>")
        assert frame.startswith("<iframe")
        assert "<script" not in page + frame
    assert "0.159%" in results[0].html()
    assert results[3].html() in [path.read_text() for path in Path("reports").glob("*.html")]
    assert "598" in laas.plan(ct=3)._repr_html_()


def test_search_writes_a_scorecard_that_qualify_takes(command):
    judges, card = "datasets/refunds/judges.parquet", "datasets/refunds/scorecard.toml"
    found = laas.search(judges, ct=2, strata="channel", out=card)
    same = command(f"search {judges} --ct 2 --strata channel")
    assert found["evidence_id"] == same["evidence_id"]
    assert "<svg" in found.html()
    with pytest.raises(laas.InputError, match="searched on cases of this set"):
        laas.backtest(judges, ct=2, scorecard=card)
    assert laas.qualify("datasets/refunds/plan.toml")
