"""Times the jobs other than a scan of Parquet, beside the same job in Polars, on synthetic sets.

    python benches/other_jobs.py target/release/laas [--rows N] [--only NAME ...]

`laas` is timed as a whole process. Polars is timed warm inside this one, with the file's SHA-256 on
a second thread. It counts, checks for repeated ids, and sorts or writes where the job does.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from sets import table
from timing import digest, output, peak_megabytes, race

LABELS = ["ct", "stratum", "ground_truth", "verifier_verdict"]
WRONG = pl.col("ground_truth") == "wrong"
ESCAPED = WRONG & (pl.col("verifier_verdict") == "pass")
REASON = 'The amount, {}, does not match the "invoice" total; checked twice.'


class Job(NamedTuple):
    file: str
    write: Callable[[pl.DataFrame, Path], object]
    words: list[str]
    """The command, with the file after its first word."""
    finish: Callable[[pl.DataFrame, Path], object] | None = None
    """What Polars does besides counting."""


def with_reason(frame: pl.DataFrame, path: Path) -> None:
    frame.with_columns(reason=pl.format(REASON, pl.int_range(pl.len()))).write_csv(path)


def with_times(frame: pl.DataFrame, path: Path) -> None:
    frame.with_columns(at=pl.int_range(pl.len()).shuffle(1)).write_parquet(path)


def escapes_by_score(frame: pl.DataFrame, _: Path) -> pl.DataFrame:
    at_tier = frame.filter(pl.col("ct") == 3)
    return at_tier.sort("score", descending=True).select("score", WRONG.cum_sum())


def escapes_by_time(frame: pl.DataFrame, _: Path) -> pl.DataFrame:
    return frame.sort("at").select(ESCAPED.cum_sum().over("ct"))


def to_parquet(frame: pl.DataFrame, path: Path) -> None:
    frame.write_parquet(path.with_name("peer.parquet"))


BACKTEST = ["backtest", "--by", "stratum"]
JOBS = {
    "csv": Job("a.csv", pl.DataFrame.write_csv, BACKTEST),
    "quoted-column": Job("a.csv", with_reason, BACKTEST),
    "all-quoted": Job("a.csv", lambda f, p: f.write_csv(p, quote_style="non_numeric"), BACKTEST),
    "json-lines": Job("a.jsonl", lambda f, p: f.head(f.height // 3).write_ndjson(p), BACKTEST),
    "import": Job("a.csv", pl.DataFrame.write_csv, ["import", "--out", "b.parquet"], to_parquet),
    "tune": Job("a.parquet", pl.DataFrame.write_parquet, ["tune", "--ct", "3"], escapes_by_score),
    "monitor": Job("a.parquet", with_times, ["monitor", "--order-by", "at"], escapes_by_time),
}
SCANS: dict[str, Callable[[Path], pl.LazyFrame]] = {
    ".csv": pl.scan_csv,
    ".jsonl": pl.scan_ndjson,
    ".parquet": pl.scan_parquet,
}


def with_polars(job: Job, path: Path, streaming: bool) -> int:
    """Gives the escapes."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(digest, path)
        rows = SCANS[path.suffix](path).select(pl.exclude("reason", "verifier_truth"))
        if job.finish:
            frame = rows.collect()
            job.finish(frame, path)
            rows = frame.lazy()
        queries = [rows.select(pl.col("action_id").hash().n_unique()), rows.group_by(LABELS).len()]
        distinct, counts = pl.collect_all(queries, engine="streaming" if streaming else "in-memory")
    if distinct.item() != counts["len"].sum():
        raise SystemExit("the ids are not distinct")
    return int(counts.filter(ESCAPED)["len"].sum())


def report(binary: Path, name: str, rows: int, runs: int) -> str:
    job, path = JOBS[name], Path(JOBS[name].file)
    job.write(pl.DataFrame(table(rows, "scored" if name == "tune" else "default")), path)
    output([binary, "init"])
    command = [binary, job.words[0], path, *job.words[1:], "--json"]
    if job.words == BACKTEST:
        escapes = sum(result["escapes"] for result in json.loads(output(command))["results"])
        if escapes != with_polars(job, path, streaming=False):
            raise SystemExit(f"{name}: the counts differ")
    contestants: dict[str, Callable[[], object]] = {
        "laas": partial(output, command),
        "streaming": partial(with_polars, job, path, streaming=True),
        "in memory": partial(with_polars, job, path, streaming=False),
    }
    ours, *peers = race(contestants, runs).values()
    return (
        f"{name}, {path.stat().st_size / 1e6:,.0f} MB: laas {ours:.3f} s and "
        f"{peak_megabytes(command):.0f} MB, Polars {min(peers):.3f} s, {min(peers) / ours:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of laas")
    parser.add_argument("--rows", type=int, default=3_000_000, help="JSON Lines take a third")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    binary = options.binary.resolve()
    for name in options.only:
        with tempfile.TemporaryDirectory() as keys, tempfile.TemporaryDirectory() as folder:
            os.environ["LAAS_KEY_DIR"] = keys
            os.chdir(folder)
            print(report(binary, name, options.rows, options.runs), flush=True)


if __name__ == "__main__":
    main()
