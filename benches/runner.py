"""Time `laas run` on synthetic cases, with a verifier that passes everything.

    python benches/runner.py target/release/laas [--cases N]

The time is the whole process: reading and checking the cases, asking, saving each reply as it
arrives, and writing the results.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

VERIFIER = """sed 's/"input".*/"verdict":"pass"}/'"""


def time_run(laas: Path, folder: Path, name: str, cases: int) -> float:
    command = [str(laas), "run", "cases.jsonl", "--command", VERIFIER, "--out", name, "--json"]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - start
    summary = json.loads(done.stdout)
    if (summary["asked"], summary["errors"]) != (cases, 0):
        raise SystemExit(f"not every case was answered: {summary}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laas", type=Path, help="a release build")
    parser.add_argument("--cases", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "cases.jsonl").open("w", encoding="utf-8") as file:
            for at in range(options.cases):
                payment = {"payee": f"vendor-{at % 997}", "amount": f"{at}.00", "currency": "EUR"}
                case = {"action_id": f"act-{at:012}", "input": payment, "ground_truth": "correct"}
                print(json.dumps(case), file=file)
        seconds = statistics.median(
            time_run(options.laas.resolve(), folder, f"{run}.parquet", options.cases)
            for run in range(options.runs)
        )
    print(f"{options.cases:,} cases in {seconds:.2f} s: {options.cases / seconds:,.0f} a second")


if __name__ == "__main__":
    main()
