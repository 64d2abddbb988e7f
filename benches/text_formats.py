"""Time `laas backtest` on synthetic CSV and JSON, beside Polars and Python's json module.

    python benches/text_formats.py target/release/laas [--csv-rows N] [--json-rows N] [--quoted]

`laas` is timed as a whole process. The peers are timed inside this one, without Python's start-up
or imports. Every tool's counts are checked against the generator's before a time is printed.
"""

import argparse
import hashlib
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

Counts = tuple[int, int]
"""Rows and escapes."""

ESCAPE = (pl.col("ground_truth") == "wrong") & (pl.col("verifier_verdict") == "pass")


def synthetic(rows: int) -> pl.DataFrame:
    """Distinct 16-character ids in no order, 5% wrong, of which 4% escape."""
    row = pl.int_range(rows, dtype=pl.Int64)
    scrambled = row * 2_654_435_761 % 10**12
    draw = row.hash(seed=1) % 1000
    return pl.select(
        action_id="act-" + scrambled.cast(pl.String).str.zfill(12),
        ct=pl.lit(3),
        verifier_verdict=pl.when(draw.is_between(2, 79))
        .then(pl.lit("fail"))
        .otherwise(pl.lit("pass")),
        ground_truth=pl.when(draw < 50).then(pl.lit("wrong")).otherwise(pl.lit("correct")),
    )


def with_laas(laas: Path, path: Path) -> Counts:
    command = [str(laas), "backtest", str(path), "--ct", "3", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    result = json.loads(done.stdout)["results"][0]
    return result["n"], result["escapes"]


def polars_counts(path: Path) -> Counts:
    rows, escapes = pl.scan_csv(path).select(pl.len(), ESCAPE.sum()).collect().row(0)
    return rows, escapes


def polars_same_job(path: Path) -> Counts:
    """The counts, the file's SHA-256 and a check for repeated ids.

    Comparing hashes of the ids is faster than comparing the ids, and is enough when none repeats.
    """
    with path.open("rb") as file:
        hashlib.file_digest(file, "sha256")
    distinct_ids = pl.col("action_id").hash().n_unique()
    query = pl.scan_csv(path).select(pl.len(), ESCAPE.sum(), distinct_ids)
    rows, escapes, distinct = query.collect().row(0)
    if distinct != rows:
        raise SystemExit("repeated ids")
    return rows, escapes


def json_load(path: Path) -> object:
    with path.open(encoding="utf-8") as file:
        return json.load(file)


def report(name: str, job: Callable[[], object], runs: int, expected: Counts | None) -> None:
    """Print the median of `runs` after a warm-up. Freeing the result is not timed."""
    seconds = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
        if expected is not None and result != expected:
            raise SystemExit(f"{name} gave {result}, not {expected}")
        del result
    timed = seconds[1:]
    print(f"  {name:<28}{statistics.median(timed):7.3f} s  ({min(timed):.3f} to {max(timed):.3f})")


def counts_of(frame: pl.DataFrame) -> Counts:
    return frame.height, frame.filter(ESCAPE).height


def time_csv(laas: Path, path: Path, rows: int, runs: int, *, quoted: bool) -> None:
    frame = synthetic(rows)
    frame.write_csv(path, quote_style="non_numeric" if quoted else "necessary")
    expected = counts_of(frame)
    del frame
    print(
        f"{'Quoted CSV' if quoted else 'CSV'}, {rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB"
    )
    report("laas backtest", lambda: with_laas(laas, path), runs, expected)
    report("Polars, the same job", lambda: polars_same_job(path), runs, expected)
    report("Polars, counts only", lambda: polars_counts(path), runs, expected)


def time_json(laas: Path, path: Path, rows: int, runs: int) -> None:
    """The layout is the reference harness's: one object, indented by two spaces."""
    frame = synthetic(rows)
    fields = ",\n".join(
        f'      "{name}": ' + ("{}" if name == "ct" else '"{}"') for name in frame.columns
    )
    objects = frame.select("    {\n" + pl.format(fields, *frame.columns) + "\n    }").to_series()
    with path.open("w", encoding="utf-8") as file:
        file.write('{\n  "description": "synthetic",\n  "samples": [\n')
        file.write(objects.str.join(",\n").item())
        file.write("\n  ]\n}\n")
    expected = counts_of(frame)
    del frame, objects
    print(f"JSON, {rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB")
    report("laas backtest", lambda: with_laas(laas, path), runs, expected)
    report("json.load alone", lambda: json_load(path), runs, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laas", type=Path, help="a release build")
    parser.add_argument("--csv-rows", type=int, default=5_000_000, help="0 skips CSV")
    parser.add_argument("--json-rows", type=int, default=1_000_000, help="0 skips JSON")
    parser.add_argument("--quoted", action="store_true", help="quote the CSV's text, as R does")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    laas = options.laas.resolve()
    with tempfile.TemporaryDirectory() as folder:
        if options.csv_rows:
            path = Path(folder, "rows.csv")
            time_csv(laas, path, options.csv_rows, options.runs, quoted=options.quoted)
        if options.json_rows:
            time_json(laas, Path(folder, "rows.json"), options.json_rows, options.runs)


if __name__ == "__main__":
    main()
