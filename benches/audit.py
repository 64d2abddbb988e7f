"""Times each step of an audit on a synthetic pool of ten million actions.

python benches/audit.py LAAS FOLDER
"""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

ROWS = 10_000_000


def step(laas: str, folder: Path, *words: str) -> tuple[dict[str, Any], float, float]:
    """What it prints, its seconds and its megabytes."""
    start = time.perf_counter()
    command = ["time", "--format=%M", laas, "audit", *words, "--json"]
    run = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    seconds = time.perf_counter() - start
    return json.loads(run.stdout), seconds, int(run.stderr.split()[-1]) * 1024 / 1e6


def main(laas: str, folder: Path) -> None:
    random = np.random.default_rng(1)
    blocked = random.random(ROWS) < 0.1
    wrong = random.random(ROWS) < np.where(blocked, 0.8, 0.003)
    pool = pl.DataFrame({"blocked": blocked, "score": random.normal(size=ROWS) - 2.3 * wrong})
    folder.mkdir(parents=True, exist_ok=True)
    pool.select(
        action_id=pl.int_range(ROWS),
        verifier_id=pl.lit("judge"),
        verifier_verdict=pl.when("blocked").then(pl.lit("fail")).otherwise(pl.lit("pass")),
        score="score",
        memo=pl.format("payment {}", pl.int_range(ROWS)),
    ).write_parquet(folder / "pool.parquet")
    for tier in "23":
        shutil.rmtree(folder / "audits", ignore_errors=True)
        state, seconds, megabytes = step(laas, folder, "start", "a", "pool.parquet", "--ct", tier)
        print(f"CT{tier} start: {seconds:.2f} s, {megabytes:.0f} MB")
        costs = []
        while not state["done"]:
            with (folder / state["sheet"]).open() as sheet:
                rows = [(row["audit_code"], int(row["action_id"])) for row in csv.DictReader(sheet)]
            labels = [f"{code},{at},{'wrong' if wrong[at] else 'correct'}\n" for code, at in rows]
            header = "audit_code,action_id,ground_truth\n"
            (folder / "back.csv").write_text("".join([header, *labels]))
            state, seconds, megabytes = step(laas, folder, "add", "a", "back.csv")
            costs.append((seconds, megabytes))
        seconds, megabytes = np.max(costs, axis=0)
        print(f"  slowest of {len(costs)} adds: {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
