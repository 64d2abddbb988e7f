"""Times each command that reads an eval set, on synthetic sets of each size.

Where DuckDB can do the command's counting, it is timed too: warm, with the file's SHA-256 on a
second thread and hashes in place of ids for the duplicate check, and computing no bounds.

    cargo build --release
    python benches/commands.py target/release/laas
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
from sets import obtain
from timing import digest, output, peak_megabytes, race

DISTINCT = "SELECT count(*) = count(DISTINCT hash(action_id)) FROM {}"
QUERIES = {
    "backtest": "SELECT ct, stratum, ground_truth, verifier_verdict, count(*) FROM {} GROUP BY ALL",
    "independence": "SELECT ground_truth, verifier_truth, count(*) FROM {} GROUP BY ALL",
    "compare": """SELECT coalesce(b.ct, a.ct), a.ground_truth, a.verifier_verdict, b.ground_truth,
        b.verifier_verdict, count(*) FROM {} a FULL JOIN {} b USING (action_id) GROUP BY ALL""",
}
PLAN = """
claim_class = "payments"
target_ct = 2
verifier = {{ id = "judge", version = "1.0.0", type = "human" }}
actor = {{ id = "agent", lineage = "alder", depends_on = {{ model = "alder-3" }} }}
backtest = {{ data = "{}", labelled_by = "ledger" }}
"""


def with_duckdb(query: str, paths: list[Path]) -> None:
    tables = [f"read_parquet('{path}')" for path in paths]
    with ThreadPoolExecutor(1) as pool:
        digests = pool.map(digest, paths)
        for statement in [*map(DISTINCT.format, tables), query.format(*tables)]:
            duckdb.execute(statement).fetchall()
        list(digests)


def commands(data: Path, earlier: Path, desk: Path) -> dict[str, list[object]]:
    plan = desk / "plan.toml"
    plan.write_text(PLAN.format(data.resolve()))
    return {
        "backtest": ["backtest", data, "--by", "stratum"],
        "independence": ["independence", data],
        "compare": ["compare", earlier, data],
        "monitor": ["monitor", data],
        "qualify": ["qualify", plan],
        "recompute": ["evidence", "verify", "--recompute"],
        "report": ["backtest", data, "--by", "stratum", "--report", desk / "report.html"],
        "import": ["import", data, "--out", desk / "copy.parquet"],
        "tune": ["tune", data, "--ct", "3"],
        "status": ["status"],
        "plan": ["plan", "--ct", "3", "--expected-rate", "0.002"],
        "sql": ["sql", "results", "--engine", "spark", "--snapshot", "1"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Time each command.")
    parser.add_argument("binary", type=Path, help="a release build of laas")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 1_000_000, 10_000_000])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", nargs="+", help="the commands to time")
    parser.add_argument("--keep", type=Path, help="a folder to keep the generated files in")
    options = parser.parse_args()
    duckdb.execute("SET enable_progress_bar = false")

    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            desk, folder = Path(scratch, "desk"), options.keep or Path(scratch)
            data, earlier = (obtain(folder, rows, "scored", seed) for seed in [1, 2])
            os.environ["LAAS_KEY_DIR"] = str(Path(scratch, "keys"))
            laas = [options.binary, "--workspace", desk]
            output([*laas, "init"])
            for name, words in commands(data, earlier, desk).items():
                if options.only and name not in options.only:
                    continue
                command = [*laas, *words]
                contestants: dict[str, Callable[[], object]] = {"laas": partial(output, command)}
                if name in QUERIES:
                    paths = [earlier, data] if name == "compare" else [data]
                    contestants["DuckDB"] = partial(with_duckdb, QUERIES[name], paths)
                megabytes, times = peak_megabytes(command), race(contestants, options.runs)
                shown = ", ".join(f"{who} {1000 * took:.1f} ms" for who, took in times.items())
                print(f"{rows:,} rows, {name}: {shown}, {megabytes:.0f} MB resident", flush=True)


if __name__ == "__main__":
    main()
