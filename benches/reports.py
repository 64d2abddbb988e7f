"""What a report adds to a command, in time and on disk.

Usage: reports.py LAAS FOLDER [--rows N] [--shapes A B] [--also FILE.parquet]

The synthetic sets are written into FOLDER and kept. `--also` times a backtest of your own set.
"""

import argparse
from functools import partial
from pathlib import Path

from sets import obtain
from timing import output, race

FORMATS = ["html", "md", "xml", "csv"]


def measure(name: str, command: list[object], folder: Path, runs: int) -> None:
    files = [folder / f"report.{extension}" for extension in FORMATS]
    flags = [word for file in files for word in ["--report", file]]
    commands = {"none": command, "html": command + flags[:2], "all": command + flags}
    times = race({kind: partial(output, words) for kind, words in commands.items()}, runs)
    added = " | ".join(
        f"{(times[kind] - times['none']) * 1000:+.0f} ms" for kind in ["html", "all"]
    )
    size = files[0].stat().st_size / 1000
    print(f"| {name} | {times['none'] * 1000:.0f} ms | {added} | {size:.0f} kB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laas", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--shapes", nargs="*", default=["default", "verifiers", "clusters"])
    parser.add_argument("--also", type=Path, nargs="*", default=[])
    parser.add_argument("--runs", type=int, default=9)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)

    print("| Set | Backtest | With HTML | With all four formats | Page |\n|---|--:|--:|--:|--:|")
    sets: list[tuple[Path, list[str]]]
    sets = [(obtain(given.folder, given.rows, shape), []) for shape in given.shapes]
    for path, flags in sets + [(path, ["--ct", "2"]) for path in given.also]:
        command = [given.laas, "backtest", path, "--by", "stratum", *flags]
        measure(path.stem, command, given.folder, given.runs)


if __name__ == "__main__":
    main()
