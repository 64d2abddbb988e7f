"""Synthetic eval sets, in the shapes that the benchmarks read."""

from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

SHAPES = [
    "default",
    "integer-ids",
    "short-ids",
    "uuid-ids",
    "zstd",
    "plain",
    "one-group",
    "one-plain-group",
    "small-files",
    "wide",
    "verifiers",
    "clusters",
    "polars",
    "duckdb",
    "spark",
]
SMALL_FILES = 5_000
VERIFIERS = 200
CLUSTER_ROWS = 20


def hex_text(numbers: np.ndarray, digits: int) -> pa.Array:
    text = pa.py_buffer(numbers.tobytes().hex().encode())
    count = text.size // digits
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(digits), count, [None, text]).cast(
        pa.large_string()
    )


def labels(names: list[str], picks: np.ndarray) -> pa.Array:
    return pa.array(names).take(picks.astype(np.int16))


def ids(numbers: np.ndarray, shape: str) -> pa.Array:
    # Multiplying by an odd number scatters the numbers and keeps them distinct.
    scattered = numbers * np.uint64(0x9E3779B97F4A7C15)
    if shape == "integer-ids":
        return pa.array(scattered.view(np.int64))
    if shape == "short-ids":
        return ("case-" + pl.Series(numbers).cast(pl.String)).to_arrow()
    if shape == "uuid-ids":
        random = np.random.default_rng(2).integers(0, 256, len(numbers) * 16, dtype=np.uint8)
        digits = pl.Series(hex_text(random, 32)).str
        parts = [digits.slice(*part) for part in [(0, 8), (8, 4), (12, 4), (16, 4), (20, 12)]]
        return pl.select(pl.concat_str(parts, separator="-")).to_series().to_arrow()
    return hex_text(scattered, 16)


def table(rows: int, shape: str = "default", first: int = 0, seed: int = 1) -> pa.Table:
    """Sets that differ only in `seed` hold the same cases and labels, with other verdicts."""
    cases, verdicts = np.random.default_rng([0, first]), np.random.default_rng([seed, first])
    numbers = np.arange(first, first + rows, dtype=np.uint64)
    wrong = cases.random(rows) < 0.1
    passes = verdicts.random(rows) < np.where(wrong, 0.02, 0.97)
    columns = {
        "action_id": ids(numbers // VERIFIERS if shape == "verifiers" else numbers, shape),
        "ct": cases.integers(2, 4, rows),
        "stratum": labels([f"category-{n}" for n in range(12)], cases.integers(0, 12, rows)),
        "ground_truth": labels(["correct", "wrong"], wrong),
        "verifier_verdict": labels(["fail", "pass"], passes),
    }
    if shape == "verifiers":
        names = [f"judge-{n}" for n in range(VERIFIERS)]
        columns["verifier_id"] = labels(names, numbers % VERIFIERS)
    if shape == "clusters":
        columns["cluster"] = cases.permutation(rows) // CLUSTER_ROWS
    if shape == "wide":
        for name in ["prompt", "output"]:
            columns[name] = hex_text(cases.integers(0, 256, rows * 128, dtype=np.uint8), 256)
    if shape == "scored":
        columns["verifier_truth"] = labels(["correct", "wrong"], verdicts.random(rows) < 0.1)
        columns["score"] = np.round(verdicts.beta(np.where(wrong, 2, 8), np.where(wrong, 8, 2)), 4)
    return pa.table(columns)


def write_with_spark(source: Path, path: Path) -> None:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
    for address in ["spark.driver.host", "spark.driver.bindAddress"]:
        builder = builder.config(address, "127.0.0.1")
    with builder.getOrCreate() as spark:
        spark.read.parquet(str(source)).write.parquet(str(path))


def obtain(folder: Path, rows: int, shape: str, seed: int = 1) -> Path:
    """The set's file or folder, which is written unless it is there already."""
    path = folder / f"{shape}-{rows}-{seed}.parquet"
    if path.exists():
        return path
    if shape == "spark":
        write_with_spark(obtain(folder, rows, "default"), path)
        return path
    data = table(rows, shape, seed=seed)
    if shape == "small-files":
        path.mkdir()
        each = max(rows // SMALL_FILES, 1)
        for first in range(0, rows, each):
            pq.write_table(data.slice(first, each), path / f"{first:010}.parquet")
    elif shape == "polars":
        pl.DataFrame(data).write_parquet(path)
    elif shape == "duckdb":
        duckdb.from_arrow(data).write_parquet(str(path))
    else:
        pq.write_table(
            data,
            path,
            row_group_size=rows if shape.startswith("one-") else None,
            use_dictionary="plain" not in shape,
            compression="zstd" if shape == "zstd" else "snappy",
        )
    return path
