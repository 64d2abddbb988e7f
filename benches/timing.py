"""How the benchmarks take times and memory."""

import hashlib
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


def race(contestants: Mapping[str, Callable[[], object]], runs: int) -> dict[str, float]:
    """Median seconds. The contestants take turns, so that they share any disturbance."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(runs):
        for name, run in contestants.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def output(command: Sequence[object]) -> bytes:
    """What a `laas` command prints, whatever its verdict."""
    run = subprocess.run([str(word) for word in command], capture_output=True, check=False)
    if run.returncode > 2:
        raise SystemExit(run.stderr.decode())
    return run.stdout


def peak_megabytes(command: Sequence[object]) -> float:
    """By GNU time, since a child forked from this process would inherit its peak."""
    words = ["time", "--format=%M", *map(str, command)]
    run = subprocess.run(words, capture_output=True, check=False)
    return int(run.stderr.split()[-1]) * 1024 / 1e6


def files(path: Path) -> list[Path]:
    return sorted(path.glob("*.parquet")) if path.is_dir() else [path]


def digest(path: Path) -> str:
    """A file's or a folder's `dataset_sha256`."""
    digests = []
    for name in files(path):
        with name.open("rb") as file:
            digests.append("sha256:" + hashlib.file_digest(file, "sha256").hexdigest())
    listed = json.dumps(sorted(digests), separators=(",", ":")).encode()
    return digests[0] if len(digests) == 1 else "sha256:" + hashlib.sha256(listed).hexdigest()
