"""Times `laas gate lint` beside Open Policy Agent running the standard's own policy.

    python benches/opa.py target/release/laas POLICY.rego BUNDLE.json [--opa PROGRAM]

Both are timed as whole processes, on the tests' 1,500 synthetic records repeated, and give each
record's summary and violations. OPA gets its records in one list, in one process for each core.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from timing import race

CASES = Path(__file__).parent.parent / "workbench/policy/tests/policy/gate-cases.jsonl"
QUERY = """[decision | record := input[_]
    decision := [data.kellerai.laas.actions.summary, data.kellerai.laas.actions.violations]
        with input as record]"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["binary", "policy", "bundle"]:
        parser.add_argument(name, type=Path)
    parser.add_argument("--opa", default="opa")
    parser.add_argument("--copies", type=int, default=40)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    records = [json.loads(line)["record"] for line in CASES.read_text().splitlines()]
    records *= options.copies
    cores = os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as folder:
        lines, parts = Path(folder, "a.jsonl"), [Path(folder, f"{n}.json") for n in range(cores)]
        lines.write_text("".join(json.dumps(record) + "\n" for record in records))
        for number, part in enumerate(parts):
            part.write_text(json.dumps(records[number::cores]))
        ours = [options.binary, "gate", "lint", lines, "--bundle", options.bundle, "--json"]
        theirs = [options.opa, "eval", "-d", options.policy, "-d", options.bundle, "-f", "raw"]

        def with_laas() -> None:
            if subprocess.run(ours, stdout=subprocess.DEVNULL, check=False).returncode > 1:
                raise SystemExit("laas failed")

        def with_opa() -> None:
            commands = [[*theirs, "--fail", "-i", part, QUERY] for part in parts]
            running = [subprocess.Popen(words, stdout=subprocess.DEVNULL) for words in commands]
            if any(process.wait() for process in running):
                raise SystemExit("OPA failed")

        laas, opa = race({"laas": with_laas, "OPA": with_opa}, options.runs).values()
    print(f"{len(records):,} records: laas {laas:.3f} s, OPA {opa:.2f} s, {opa / laas:.0f}")


if __name__ == "__main__":
    main()
