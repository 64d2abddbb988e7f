"""Times `laas backtest --by stratum` beside the same job in DuckDB and in Polars.

The job is the file's SHA-256, a check for repeated ids, and counts by tier, stratum, label and
verdict. The peers get every advantage: they run warm inside this process, take the digest on a
second thread, compare 64-bit hashes in place of ids, and check no labels. `laas` is a new process
each time. All the data is synthetic.

    cargo build --release
    python benches/peers.py target/release/laas
"""

import argparse
import hashlib
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

KEYS = ["ct", "stratum", "ground_truth", "verifier_verdict"]
SHAPES = ["default", "one-group", "integer-ids", "polars", "duckdb", "clusters"]
Counts = list[tuple[int, str, str, str, int]]


class Answer(NamedTuple):
    """What every contestant must agree on."""

    digest: str
    rows_and_escapes: dict[tuple[int, str], tuple[int, int]]


def generate(path: Path, rows: int, shape: str) -> None:
    rng = np.random.default_rng(1)
    # Multiplying by an odd number scatters the row numbers and keeps them distinct.
    numbers = np.arange(rows, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    text = pa.py_buffer(numbers.tobytes().hex().encode())
    ids = pa.FixedSizeBinaryArray.from_buffers(pa.binary(16), rows, [None, text])
    wrong = rng.random(rows) < 0.1
    passes = rng.random(rows) < np.where(wrong, 0.02, 0.97)
    table = pa.table(
        {
            "action_id": numbers.view(np.int64) if shape == "integer-ids" else ids.cast("string"),
            "ct": rng.integers(2, 4, rows),
            "stratum": pa.array([f"category-{n}" for n in range(12)]).take(
                rng.integers(0, 12, rows)
            ),
            "ground_truth": pa.array(["correct", "wrong"]).take(wrong.astype(np.int8)),
            "verifier_verdict": pa.array(["fail", "pass"]).take(passes.astype(np.int8)),
        }
    )
    if shape == "clusters":
        table = table.append_column("cluster", pa.array(rng.permutation(rows) // 20))
    if shape == "polars":
        pl.DataFrame(table).write_parquet(path)
    elif shape == "duckdb":
        duckdb.from_arrow(table).write_parquet(str(path))
    elif shape == "one-group":
        pq.write_table(table, path, row_group_size=rows, use_dictionary=False)
    else:
        pq.write_table(table, path)


def with_laas(binary: Path, path: Path) -> Answer:
    command = [str(binary), "backtest", str(path), "--by", "stratum", "--json"]
    results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)[
        "results"
    ]
    slices = {(r["ct"], s["value"]): (s["n"], s["escapes"]) for r in results for s in r["slices"]}
    return Answer(results[0]["dataset_sha256"].removeprefix("sha256:"), slices)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def with_peer(count: Callable[[Path], tuple[int, Counts]], path: Path) -> Answer:
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(digest, path)
        distinct, counts = count(path)
    if distinct != sum(row[-1] for row in counts):
        raise SystemExit("the ids are not distinct")
    slices: dict[tuple[int, str], tuple[int, int]] = {}
    for ct, stratum, truth, verdict, rows in counts:
        total, escapes = slices.get((ct, stratum), (0, 0))
        slices[ct, stratum] = (
            total + rows,
            escapes + rows * ((truth, verdict) == ("wrong", "pass")),
        )
    return Answer(pending.result(), slices)


def count_with_duckdb(path: Path) -> tuple[int, Counts]:
    table = duckdb.read_parquet(str(path))
    [(distinct,)] = table.aggregate("count(distinct hash(action_id))").fetchall()
    return distinct, table.aggregate(f"{', '.join(KEYS)}, count(*)").fetchall()


def polars_counter(streaming: bool) -> Callable[[Path], tuple[int, Counts]]:
    def count(path: Path) -> tuple[int, Counts]:
        table = pl.scan_parquet(path)
        queries = [table.select(pl.col("action_id").hash().n_unique()), table.group_by(KEYS).len()]
        distinct, counts = pl.collect_all(queries, engine="streaming" if streaming else "in-memory")
        return distinct.item(), counts.rows()

    return count


def peak_megabytes(binary: Path, path: Path) -> float:
    """By GNU time, since a child forked from this process would inherit its peak."""
    command = ["time", "--format=%M", str(binary), "backtest", str(path), "--by", "stratum"]
    run = subprocess.run(command, capture_output=True, check=False)
    return int(run.stderr.split()[-1]) * 1024 / 1e6


def race(binary: Path, path: Path, runs: int) -> dict[str, float]:
    """Median seconds. The contestants take turns, so that they share any disturbance."""
    contestants: dict[str, Callable[[], Answer]] = {
        "laas": lambda: with_laas(binary, path),
        "DuckDB": lambda: with_peer(count_with_duckdb, path),
        "Polars, streaming": lambda: with_peer(polars_counter(streaming=True), path),
        "Polars, in memory": lambda: with_peer(polars_counter(streaming=False), path),
    }
    answers = [run() for run in contestants.values()]
    if any(answer != answers[0] for answer in answers):
        raise SystemExit("the contestants disagree")
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(runs):
        for name, run in contestants.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time laas beside DuckDB and Polars.")
    parser.add_argument("binary", type=Path, help="a release build of laas")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["default"])
    parser.add_argument("--keep", type=Path, help="a folder to keep the generated files in")
    options = parser.parse_args()

    print(f"DuckDB {duckdb.__version__}, Polars {pl.__version__}, {options.rows:,} rows")
    with tempfile.TemporaryDirectory() as scratch:
        for shape in options.shapes:
            path = (options.keep or Path(scratch)) / f"{shape}-{options.rows}.parquet"
            if not path.exists():
                generate(path, options.rows, shape)
            times = race(options.binary, path, options.runs)
            ours = times.pop("laas")
            peers = "; ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
            print(
                f"{shape} ({path.stat().st_size / 1e6:.0f} MB): laas {ours:.3f} s, "
                f"{peak_megabytes(options.binary, path):.0f} MB resident; {peers}; "
                f"{min(times.values()) / ours:.2f} times the best"
            )


if __name__ == "__main__":
    main()
