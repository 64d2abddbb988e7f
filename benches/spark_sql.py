"""Times the query of `laas sql` in Spark, beside plain counts and a distinct count.

    python benches/spark_sql.py target/release/laas [--rows N]

The set is synthetic. The count table must give the same counts as a scan of the file.
"""

import argparse
import json
import tempfile
from pathlib import Path

from sets import obtain
from timing import output, race

COLUMNS = "ct, stratum, ground_truth, verifier_verdict"
PLAIN = [
    f"SELECT {COLUMNS}, count(*) FROM results GROUP BY {COLUMNS}",
    "SELECT count(DISTINCT action_id) FROM results",
]


def counts(binary: Path, data: Path) -> list[tuple[int, int, int]]:
    results = json.loads(output([binary, "backtest", data, "--json"]))["results"]
    return [(result["ct"], result["n"], result["escapes"]) for result in results]


def main() -> None:
    from pyspark.sql import SparkSession

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of laas")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=3, help="0 only compares the counts")
    options = parser.parse_args()
    flags = ["--engine", "spark", "--snapshot", "1", "--no-time-travel"]
    columns = ["--columns", "action_id," + COLUMNS.replace(" ", "")]
    query = output([options.binary, "sql", "results", *flags, *columns]).decode()
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "6g",
    }
    builder = SparkSession.builder.master("local[*]").config(map=settings)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        data, counted = obtain(Path(folder), options.rows, "default"), Path(folder, "counted")
        spark.read.parquet(str(data)).createOrReplaceTempView("results")
        spark.sql(query).write.parquet(str(counted))
        if counts(options.binary, counted) != counts(options.binary, data):
            raise SystemExit("Spark's counts differ from the scan's")
        print(f"{options.rows:,} rows: Spark's counts equal the scan's")
        if options.runs:
            contestants = {
                "ours": lambda: spark.sql(query).collect(),
                "plain": lambda: [spark.sql(plain).collect() for plain in PLAIN],
            }
            ours, plain = race(contestants, options.runs).values()
            print(f"ours {ours:.1f} s, plain {plain:.1f} s, {plain / ours:.2f}")


if __name__ == "__main__":
    main()
