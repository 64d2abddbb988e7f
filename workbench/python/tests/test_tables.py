"""Tables in memory."""

import laas
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

BACKTEST = "datasets/fraud-judge/backtest.parquet"
HARD = "datasets/fraud-judge/hard-cases.parquet"
LABELS = ["ground_truth", "verifier_verdict", "stratum"]

READERS = {
    "pandas": pd.read_parquet,
    "pandas objects": lambda path: pd.read_parquet(path).astype(dict.fromkeys(LABELS, object)),
    "pandas categories": lambda path: pd.read_parquet(path).astype(
        dict.fromkeys(LABELS, "category")
    ),
    "pandas with an index": lambda path: pd.read_parquet(path).rename(index=lambda at: at * at),
    "Polars": pl.read_parquet,
    "Polars categories": lambda path: pl.read_parquet(path).cast(
        dict.fromkeys(LABELS, pl.Categorical)
    ),
    "pyarrow": pq.read_table,
    "a stream of small batches": lambda path: pq.read_table(path).to_reader(max_chunksize=7),
}


def only(result):
    (fields,) = result["results"]
    return fields


def numbers(result):
    return {k: v for k, v in only(result).items() if k not in ("evidence_id", "dataset_sha256")}


@pytest.mark.parametrize("reader", READERS)
def test_a_table_gives_its_files_numbers_and_one_id_whatever_holds_it(reader):
    result = laas.backtest(READERS[reader](BACKTEST), ct=3, by="stratum")
    assert numbers(result) == numbers(laas.backtest(BACKTEST, ct=3, by="stratum"))
    assert result == laas.backtest(pq.read_table(BACKTEST), ct=3, by="stratum")


def test_the_other_jobs_take_tables_and_lists():
    assert numbers(laas.independence(pd.read_parquet(HARD))) == numbers(laas.independence(HARD))
    before = pl.read_parquet(BACKTEST)
    after = before.with_columns(verifier_verdict=pl.lit("pass"))
    caught = before.filter(ground_truth="wrong", verifier_verdict="fail").height
    before.head(1000).write_parquet("head.parquet")
    compared = laas.compare(["head.parquet", before.slice(1000)], after, ct=3)
    assert (only(compared)["pairs"], only(compared)["newly_escaped"]) == (before.height, caught)


def test_a_filtered_frame_counts_only_its_rows():
    frame = pd.read_parquet(BACKTEST)
    wrong = frame[frame.ground_truth == "wrong"]
    assert only(laas.backtest(wrong, ct=3))["n"] == len(wrong) < len(frame)


def test_booleans_mean_nothing_until_they_are_mapped():
    frame = pd.DataFrame(
        {
            "id": [1, 2, 3, 4],
            "ground_truth": [False, False, True, False],
            "score": [0.9, 0.1, 0.5, float("nan")],
        }
    )
    mapping = {"columns": {"action_id": "id"}, "threshold": 0.5}
    with pytest.raises(laas.InputError, match="false"):
        laas.backtest(frame, ct=2, mapping=mapping)
    mapping["values"] = {"ground_truth": {"correct": True, "wrong": False}}
    result = only(laas.backtest(frame, ct=2, mapping=mapping))
    assert (result["n"], result["wrong"], result["escapes"], result["unresolved"]) == (4, 3, 1, 1)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("verdicts", [[None, "fail"], [None, None]])
def test_a_missing_verdict_is_unresolved(library, verdicts):
    rows = {"action_id": [1, 2], "ground_truth": ["wrong", "wrong"], "verifier_verdict": verdicts}
    assert only(laas.backtest(library(rows), ct=2))["unresolved"] == verdicts.count(None)


def test_other_columns_of_any_type_are_no_obstacle():
    frame = pl.read_parquet(BACKTEST).with_columns(
        at=pl.datetime(2027, 1, 1, time_zone="Europe/Paris"),
        took=pl.duration(seconds=1),
        turns=pl.lit([1, 2]),
        record=pl.struct(a=pl.lit(1)),
        blob=pl.lit(b"\xff"),
        amount=pl.lit("1.50").cast(pl.Decimal(10, 2)),
        nothing=None,
        no_turns=pl.lit([]),
    )
    for table in [frame, frame.to_pandas(), frame.to_arrow()]:
        assert numbers(laas.backtest(table, ct=3)) == numbers(laas.backtest(BACKTEST, ct=3))


def test_a_bad_row_is_named():
    frame = pl.read_parquet(BACKTEST).head(2)
    with pytest.raises(laas.InputError, match=r"`table` row 1.*`table` row 3"):
        laas.backtest(pl.concat([frame, frame]), ct=3)


def test_a_stream_that_breaks_off_is_an_error_and_not_a_smaller_set():
    table = pq.read_table(BACKTEST)

    def batches():
        yield from table.slice(0, 1000).to_batches()
        raise ConnectionError("the database went away")

    with pytest.raises(laas.InputError, match="went away"):
        laas.backtest(pa.RecordBatchReader.from_batches(table.schema, batches()), ct=3)


def test_an_empty_table_does_not_pass():
    assert laas.backtest(pl.read_parquet(BACKTEST).clear(), ct=3).verdict == "indeterminate"


def test_a_column_is_not_a_table():
    with pytest.raises(ValueError, match="Schema"):
        laas.backtest(pl.read_parquet(BACKTEST)["action_id"], ct=3)
