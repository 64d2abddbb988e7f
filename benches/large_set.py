"""Backtests a synthetic set too large for the memory budget, clean and with one repeated id.

cargo build --release
python benches/large_set.py target/release/laas FOLDER     # 300M rows take 5.4 GB in FOLDER
"""

import argparse
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
from sets import table

FILE_ROWS = 10_000_000


def backtest(binary: Path, paths: list[Path]) -> str:
    command = ["time", "--format=%e s, %M KiB resident", binary, "backtest", *paths]
    run = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False
    )
    return run.stdout + run.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description="Backtest a set that has to spill.")
    parser.add_argument("binary", type=Path, help="a release build of laas")
    parser.add_argument("folder", type=Path, help="where the generated files are kept")
    parser.add_argument("--rows", type=int, default=300_000_000)
    options = parser.parse_args()

    options.folder.mkdir(exist_ok=True)
    paths = []
    for first in range(0, options.rows, FILE_ROWS):
        rows = min(FILE_ROWS, options.rows - first)
        paths.append(options.folder / f"{rows}-from-{first}.parquet")
        if not paths[-1].exists():
            pq.write_table(table(rows, first=first), paths[-1])
    repeat = options.folder / "repeat.parquet"
    pq.write_table(table(1, first=options.rows // 3), repeat)

    print(backtest(options.binary, paths))
    refusal = backtest(options.binary, [*paths, repeat])
    print(refusal)
    if "is repeated" not in refusal:
        raise SystemExit("the repeated id was not found")


if __name__ == "__main__":
    main()
