"""Checks that count tables from DuckDB, and with `--spark` from Spark, give what a scan gives.

    python .ci/check_engines.py target/debug/laas [--spark] [--rows N] [FILE.parquet ...]

`--spark` needs Java and `pip install pyspark`. Besides the files named, it runs on a synthetic set
of `--rows` rows with untidy values, and on faulty sets that both ways must refuse.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

# Quotes and SQL words, to show that names and values are never code.
TABLE = 'eval "results`; select'
ODD_COLUMN = "It's \"odd`"
ODD_VALUE = "o'b\\ ${x} é"
# Spellings of one value, as lists in SQL.
ENDINGS = "'', '.0', chr(8203)"
NAMES = "'Task - ', 'task  ' || chr(8211) || chr(160), chr(65279) || 'TASK -' || chr(10)"
ZEROS = "'', '00'"
FLAGS = "'true', 'TRUE', 'False'"
# What says where the counts came from, and so must differ.
ORIGIN = {"evidence_id", "dataset_sha256", "counted_by", "measured_at", "notes", "warnings"}
# Runs a query with a Parquet file as TABLE, and saves the result.
Engine = Callable[[Path, str, Path], None]


def run_duckdb(data: Path, query: str, out: Path) -> None:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.read_parquet(str(data)).create_view(TABLE)
        database.sql(query).write_parquet(str(out))


def start_spark() -> Engine:
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "8",
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()

    def run(data: Path, query: str, out: Path) -> None:
        quoted = TABLE.replace("`", "``")
        spark.read.parquet(str(data)).createOrReplaceTempView(f"`{quoted}`")
        spark.sql(query).write.parquet(str(out))

    return run


def pick(values: str, seed: str) -> str:
    return f"[{values}][1 + (hash({seed}) % len([{values}]))::INT]"


def untidy(rows: int) -> str:
    """Two verifiers, actors and epochs for each case, spelt in every way that the scan accepts."""
    odd_name, odd_value = ODD_COLUMN.replace('"', '""'), ODD_VALUE.replace("'", "''")
    return f"""SELECT
        {pick("'', ' ', chr(160), chr(12288)", "i, 1")} || (i // 8) AS "Action ID",
        {pick("'the judge', 'the' || chr(160) || 'judge ' ", "i, 2")} AS spelt,
        CASE WHEN i % 2 = 0 THEN spelt ELSE 'rules' END AS verifier_id,
        'agent-' || (i // 2 % 2) AS actor_id,
        i // 4 % 2 AS epoch,
        {pick("'', 'CT', 'ct '", "i, 3")} || (2 + i // 8 % 2) AS ct,
        (i // 40) || {pick("'', chr(9)", "i, 4")} AS cluster,
        {pick("'a', 'A', 'b ', '', NULL", "i // 8, 5")} AS stratum,
        {pick(f"'{odd_value}', 'plain'", "i // 8, 6")} AS "{odd_name}",
        {pick("'correct', 'correct', 'Correct ', 'WRONG', NULL", "i // 4, 7")} AS ground_truth,
        {pick("'pass', 'Pass', 'fail', 'fail', 'abstain', 'error', '', NULL", "i, 8")}
            AS "verifier-verdict",
        {pick("'correct', 'wrong', 'correct', NULL", "i, 9")} AS verifier_truth
        FROM range({rows}) AS numbers(i)"""


def respelled(rows: int) -> Iterator[tuple[str, list[str], bool]]:
    """Sets whose ids, clusters and categories are of other types, or spelt in several ways."""
    labels = f"""{pick("'correct', 'correct', 'wrong'", "i // 2, 1")} AS ground_truth,
        {pick("'pass', 'fail'", "i, 2")} AS verifier_verdict"""
    hour = "(TIMESTAMP '2027-03-01' + INTERVAL (i // 10) HOUR)"
    uuid = "md5((i // 2)::TEXT)::UUID"
    for kind in ["DOUBLE", "FLOAT", "DECIMAL(12, 2)"]:
        columns = f"""(i // 2 + 9999000)::{kind} AS action_id, (i % 2)::{kind} AS epoch,
            (2 + i // 2 % 2)::{kind} AS ct, (i // 10)::{kind} AS cluster,
            coalesce({pick("0.7, 1, 10000000, NULL", "i // 2, 3")},
                CASE WHEN ground_truth = 'wrong' THEN 1 END)::{kind} AS stratum,
            {pick("0.7, 1", "i // 2, 4")}::{kind} AS temperature"""
        for chosen in ["temperature=1", "temperature=0.7", "stratum=*"]:
            yield f"SELECT {labels}, {columns} FROM range({rows}) t(i)", ["--where", chosen], True
    ids = [uuid, pick(f"{uuid}::TEXT, upper({uuid}::TEXT)", "i, 5")]
    ids += [f"(i // 2) || {pick(ENDINGS, 'i, 5')}"] * 2
    clusters = [
        hour,
        pick(f"{hour}::TEXT, {hour} || 'Z', ({hour} + INTERVAL 2 HOUR) || '+02:00'", "i, 6"),
        f"{pick(NAMES, 'i, 6')} || (i // 10)",
        f"{pick(ZEROS, 'i, 6')} || (i // 10)",
    ]
    for action_id, cluster in zip(ids, clusters, strict=True):
        columns = f"""{action_id} AS action_id, i % 2 AS epoch, {cluster} AS cluster,
            {pick(FLAGS, "i // 2, 7")} AS stratum"""
        yield f"SELECT {columns}, {labels} FROM range({rows}) t(i)", [], True
    yield f"SELECT i AS action_id, {{'cluster': i}} AS meta, {labels} FROM range(9) t(i)", [], False
    for twins in ["'7', '7.0'", "'1e-05', '0.00001'", "'caf' || chr(233), 'cafe' || chr(769)"]:
        yield f"SELECT [{twins}][i] AS action_id, {labels} FROM range(1, 3) t(i)", [], False


def synthetic(rows: int) -> Iterator[tuple[str, list[str], bool]]:
    """Each set's SQL, the rows to select, and whether it is sound."""
    every = f"({untidy(rows)})"
    once = "actor_id = 'agent-0' AND epoch = 0"
    yield f"FROM {every}", [], True
    chosen = ["--actor", "agent-1", "--where", f"{ODD_COLUMN}={ODD_VALUE}"]
    yield f"SELECT * EXCLUDE (cluster) FROM {every}", chosen, True
    yield f"SELECT * EXCLUDE (actor_id, epoch) FROM {every} WHERE {once}", [], True
    yield f"SELECT * EXCLUDE (actor_id, epoch, cluster) FROM {every} WHERE {once}", [], True
    small = f"({untidy(80)})"
    yield f"FROM {small} LIMIT 0", [], True
    for fault in [
        """' 0' AS "Action ID" """,
        """NULL::TEXT AS "Action ID" """,
        """'new' AS "Action ID", ' ' AS cluster""",
        """'new' AS "Action ID", 'incorrect' AS ground_truth""",
        """'new' AS "Action ID", NULL AS epoch""",
        "2 AS epoch, 'another' AS cluster",
    ]:
        yield f"FROM {small} UNION ALL (SELECT * REPLACE ({fault}) FROM {small} LIMIT 1)", [], False
    yield from respelled(min(rows, 2000))


def laas(binary: Path, *words: object) -> tuple[int, str]:
    run = subprocess.run([binary, *map(str, words)], capture_output=True, text=True, check=False)
    return run.returncode, run.stdout or run.stderr


def outcome(binary: Path, job: list[str], data: Path) -> tuple[int, list[dict[str, Any]]]:
    code, text = laas(binary, *job, data, "--json")
    results = json.loads(text)["results"] if code < 3 else []
    return code, [{key: r[key] for key in r.keys() - ORIGIN} for r in results]


def compare(
    binary: Path, engines: dict[str, Engine], data: Path, chosen: list[str], sound: bool
) -> int:
    """Returns how many results agreed."""
    columns = pq.read_schema(data).names
    by = ["--by", "ground_truth"]
    slices = [*by, "--by", "stratum"] if "stratum" in columns else by
    jobs = [["backtest", "--ct", "2", *slices], ["independence", "--design", "judging"]]
    jobs += [["independence"], ["backtest", "--max-cluster-size", "100000"]]
    jobs[-1] += [] if "ct" in columns else ["--ct", "3"]
    scanned = [outcome(binary, [*job, *chosen], data) for job in jobs]
    if any((code < 3) != sound for code, _ in scanned):
        raise SystemExit(f"the scan of {data} exits {[code for code, _ in scanned]}")
    has_uuids = any(str(c.logical_type) == "UUID" for c in pq.ParquetFile(data).schema)
    # Spark has no type for a UUID.
    for name, run in [each for each in engines.items() if each[0] != "spark" or not has_uuids]:
        flags = ["--snapshot", "1", "--no-time-travel", "--columns", ",".join(columns), *by]
        # An eval set's own columns are counted all the same.
        flags += ["--ignore", ",".join(columns)]
        _, query = laas(binary, "sql", TABLE, "--engine", name, *flags, *chosen)
        with tempfile.TemporaryDirectory() as folder:
            counts = Path(folder) / "counts.parquet"
            run(data, query, counts)
            for job, expected in zip(jobs, scanned, strict=True):
                if outcome(binary, [*job, *chosen], counts) != expected:
                    _, text = laas(binary, *job, *chosen, counts)
                    raise SystemExit(f"{name} differs on {data} in {job}:\n{text}")
    return sum(len(results) for _, results in scanned)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare count tables with the scan.")
    parser.add_argument("binary", type=Path)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--spark", action="store_true")
    parser.add_argument("--rows", type=int, default=20_000)
    options = parser.parse_intermixed_args()
    engines = {"duckdb": run_duckdb, **({"spark": start_spark()} if options.spark else {})}

    agreed = sum(compare(options.binary, engines, file, [], True) for file in options.files)
    with tempfile.TemporaryDirectory() as folder:
        for number, (query, chosen, sound) in enumerate(synthetic(options.rows)):
            data = Path(folder) / f"synthetic-{number}.parquet"
            duckdb.execute(f"COPY ({query}) TO ? (FORMAT parquet)", [str(data)])
            agreed += compare(options.binary, engines, data, chosen, sound)
    print(f"{agreed} results are the same from the scan and from {' and '.join(engines)}")


if __name__ == "__main__":
    main()
