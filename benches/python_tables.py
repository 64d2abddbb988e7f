"""Time `laas.backtest` on a synthetic Parquet file, and on the same rows in memory.

pip install . && python benches/python_tables.py [--rows N]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import laas
import polars as pl
import pyarrow.parquet as pq
from sets import obtain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = obtain(Path(folder), options.rows, "default")
        table = pq.read_table(path)
        forms = {
            "the file": path,
            "pyarrow": table,
            "pandas": table.to_pandas(),
            "Polars": pl.read_parquet(path),
        }
        seconds: dict[str, list[float]] = {name: [] for name in forms}
        answers = set()
        for _ in range(options.runs):
            for name, data in forms.items():
                start = time.perf_counter()
                result = laas.backtest(data, by="stratum")
                seconds[name].append(time.perf_counter() - start)
                answers.add(tuple((each["n"], each["escapes"]) for each in result["results"]))
    if len(answers) != 1:
        raise SystemExit(f"the forms disagree: {answers}")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name:<10}{median:7.3f} s  {median / medians['the file']:.2f} of the file's time")


if __name__ == "__main__":
    main()
