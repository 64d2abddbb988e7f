"""Runs schemathesis against a gate on loopback, once with each kind of token.

Usage: check_server.py LAAS [EXAMPLES]

It fails on a 5xx, on a way past authentication and on an answer that the OpenAPI document does not
describe. Then the trace that all those requests left must verify.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKS = [
    "not_a_server_error",
    "ignored_auth",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "unsupported_method",
]
CALLERS = {"proxy": "proxy", "operator": "operator", "actor": "k8s-remediator"}


def main(laas: Path, examples: str) -> None:
    def run(words: str) -> str:
        return subprocess.run(
            [laas, *words.split()], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run("demo .")
    run("key add --name gate --role gate")
    run("gate pin datasets/k8s-remediator/gate.toml")
    tokens = [run(f"gate token new {name} --role {role}").strip() for role, name in CALLERS.items()]
    serve = ["gate", "serve", "--trust", "trust.pub", "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen([laas, *serve], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            url = json.loads(server.stdout.readline())["listening"]
            for token in tokens:
                command = [
                    str(Path(sys.executable).with_name("schemathesis")),
                    "run",
                    f"{url}/openapi.json",
                ]
                command += [
                    "--checks",
                    ",".join(CHECKS),
                    "--header",
                    f"Authorization: Bearer {token}",
                ]
                command += ["--max-examples", examples, "--seed", "1", "--warnings", "off"]
                command += ["--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
                subprocess.run(command, check=True)
        finally:
            server.terminate()
    decisions = json.loads(run("trace verify --json"))["replayed"]
    if server.returncode != 0 or decisions == 0:
        sys.exit("the gate did not stop cleanly, or no request got as far as a decision")
    print(f"{decisions} decisions on generated requests replay the same")


if __name__ == "__main__":
    program = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as private:
        os.environ.update(LAAS_KEY_DIR=private, LAAS_GATE_STATE=f"{private}/state")
        os.chdir(workspace)
        main(program, sys.argv[2] if len(sys.argv) > 2 else "30")
