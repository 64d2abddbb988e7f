"""Times `laas backtest --by stratum` beside the same job in DuckDB and in Polars.

The job is the file's SHA-256, a check for repeated ids, and counts by tier, stratum, label and
verdict; with clusters, also how many there are of each size and number of escapes. The peers get
every advantage: they run warm inside this process, take the digest on a second thread, compare
64-bit hashes in place of ids, check no labels and compute no bounds. `laas` is a new process each
time. All the data is synthetic.

    cargo build --release
    python benches/peers.py target/release/laas
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import polars as pl
from sets import SHAPES, obtain
from timing import digest, files, output, peak_megabytes, race

LABELS = ["ground_truth", "verifier_verdict"]
# The distinct ids, and the rows by verifier (if any), tier, stratum, label and verdict.
Counted = tuple[int, list[tuple[Any, ...]]]


class Answer(NamedTuple):
    """What every contestant must agree on, by tier and stratum."""

    digest: str
    rows: Counter[tuple[int, str]]
    escapes: Counter[tuple[int, str]]


def answer_of_laas(printed: bytes) -> Answer:
    results = json.loads(printed)["results"]
    answer = Answer(results[0]["dataset_sha256"], Counter(), Counter())
    for result in results:
        for part in result["slices"]:
            answer.rows[result["ct"], part["value"]] += part["n"]
            answer.escapes[result["ct"], part["value"]] += part["escapes"]
    return answer


def with_peer(count: Callable[[Path], Counted], path: Path) -> Answer:
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(digest, path)
        distinct, counts = count(path)
    answer = Answer(pending.result(), Counter(), Counter())
    for *_, ct, stratum, truth, verdict, rows in counts:
        answer.rows[ct, stratum] += rows
        answer.escapes[ct, stratum] += rows * ((truth, verdict) == ("wrong", "pass"))
    if distinct != answer.rows.total():
        raise SystemExit("the ids are not distinct")
    return answer


def count_with_duckdb(path: Path) -> Counted:
    table = duckdb.read_parquet(str(path / "*.parquet" if path.is_dir() else path))
    owner = "verifier_id, " if "verifier_id" in table.columns else ""
    [(distinct,)] = table.aggregate(f"count(distinct hash({owner}action_id))").fetchall()
    if "cluster" in table.columns:
        escapes = "count_if(ground_truth = 'wrong' and verifier_verdict = 'pass')"
        for scope in ["ct", "ct, stratum"]:
            clusters = table.aggregate(f"{scope}, cluster, count(*) as size, {escapes} as escapes")
            clusters.aggregate(f"{scope}, size, escapes, count(*)").fetchall()
    counts = table.aggregate(f"{owner}ct, stratum, {', '.join(LABELS)}, count(*)")
    return distinct, counts.fetchall()


def count_with_polars(path: Path, streaming: bool) -> Counted:
    table = pl.scan_parquet(files(path))
    columns = table.collect_schema().names()
    owner = [name for name in columns if name == "verifier_id"]
    key = pl.struct(*owner, "action_id") if owner else pl.col("action_id")
    queries = [
        table.select(key.hash().n_unique()),
        table.group_by(*owner, "ct", "stratum", *LABELS).len(),
    ]
    if "cluster" in columns:
        escaped = (pl.col("ground_truth") == "wrong") & (pl.col("verifier_verdict") == "pass")
        for scope in [["ct"], ["ct", "stratum"]]:
            clusters = table.group_by(*scope, "cluster").agg(size=pl.len(), escapes=escaped.sum())
            queries.append(clusters.group_by(*scope, "size", "escapes").len())
    distinct, counts, *_ = pl.collect_all(queries, engine="streaming" if streaming else "in-memory")
    return distinct.item(), counts.rows()


def report(binary: Path, path: Path, runs: int) -> str:
    command = [binary, "backtest", path, "--by", "stratum", "--json"]
    peers = {
        "DuckDB": partial(with_peer, count_with_duckdb, path),
        "Polars, streaming": partial(with_peer, partial(count_with_polars, streaming=True), path),
        "Polars, in memory": partial(with_peer, partial(count_with_polars, streaming=False), path),
    }
    answer = answer_of_laas(output(command))

    def agree(peer: Callable[[], Answer]) -> None:
        if peer() != answer:
            raise SystemExit("the contestants disagree")

    # A peer that is far behind in the first round does not run again.
    first = race({name: partial(agree, peer) for name, peer in peers.items()}, 1)
    close = {name: peer for name, peer in peers.items() if first[name] < 1.4 * min(first.values())}
    times = race({"laas": partial(output, command), "hash": partial(digest, path), **close}, runs)
    times = first | times
    ours, hashing = times.pop("laas"), times.pop("hash")
    megabytes = sum(file.stat().st_size for file in files(path)) / 1e6
    others = "; ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
    return (
        f"{megabytes:.0f} MB, SHA-256 alone {hashing:.2f} s; "
        f"laas {ours:.3f} s, {peak_megabytes(command):.0f} MB resident; {others}; "
        f"{min(times.values()) / ours:.2f} times the best"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time laas beside DuckDB and Polars.")
    parser.add_argument("binary", type=Path, help="a release build of laas")
    parser.add_argument("--rows", type=int, default=20_000_000, help="`wide` gets a tenth")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["default"])
    parser.add_argument("--keep", type=Path, help="a folder to keep the generated files in")
    options = parser.parse_args()

    duckdb.execute("SET enable_progress_bar = false")
    print(f"DuckDB {duckdb.__version__}, Polars {pl.__version__}, {options.rows:,} rows")
    with tempfile.TemporaryDirectory() as scratch:
        for shape in options.shapes:
            rows = options.rows // 10 if shape == "wide" else options.rows
            path = obtain(options.keep or Path(scratch), rows, shape)
            print(f"{shape}: {report(options.binary, path, options.runs)}", flush=True)


if __name__ == "__main__":
    main()
