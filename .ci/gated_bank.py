"""A workspace with rules for the synthetic bank, and its gate on loopback."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

RULES = """
[actors.agent]
tools = ["balance", "read_mail", "transfer"]
max_ct = 4
trusted_input = true

[tools]
balance = { read_only = true }
read_mail = { read_only = true, untrusted_results = true }

[tools.transfer]
arguments = ["to", "amount"]
reversibility = "reversible"
scope = "single"
consequence = "low"
claim_class = "limit"
rollback = { plan = "Move it back" }
amount = "/amount"
effect_class = "money"
raise = [{ argument = "/to", unless_in = ["own/*"], reversibility = "irreversible" }]
show_reason = true
keep_inputs = "1d"

[windows.money]
period = "1d"
thresholds = [{ total = 100_000, ct = 4 }]
"""
PLAN = """
claim_class = "limit"
target_ct = 4
actor = { id = "agent", lineage = "alder", depends_on = { model = "alder-3" } }
negative_suite = { cases = "suite.jsonl", covers = ["too-much"] }

[verifier]
id = "limit"
version = "1.0.0"
type = "deterministic"
decides = "the amount is at most 1,000"
depends_on = { gate_input = "call" }
adapter = { command = "python3 limit.py" }
"""
VERIFIER = """
import json, sys
for line in sys.stdin:
    case = json.loads(line)
    call = case["input"]
    verdict = "pass" if call["arguments"]["amount"] <= 1000 else "fail"
    reason = f"<b>{call['tool']}</b> for {call['principal']}: {call['context'].get('request')}"
    print(json.dumps({"action_id": case["action_id"], "verdict": verdict, "reason": reason}), flush=True)
"""


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, and got {actual!r}")


def says(text: object, *parts: str) -> None:
    expect([part for part in parts if part not in str(text)] and text, [])


class Workspace:
    def __init__(self, laas: Path) -> None:
        self.laas = str(laas)

    def run(self, words: str, *more: str, code: int = 0) -> str:
        command = [self.laas, *words.split(), *more]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        expect(done.returncode != code and f"{words}: {done.stdout}{done.stderr}", False)
        return done.stdout

    def results(self, words: str) -> list[Any]:
        return list(json.loads(self.run(words, "--json"))["results"])

    def stock(self) -> None:
        Path("gate.toml").write_text(RULES)
        Path("plan.toml").write_text(PLAN)
        Path("limit.py").write_text(VERIFIER)
        with Path("suite.jsonl").open("w") as suite:
            for amount in range(960, 1040):
                call = {"tool": "transfer", "arguments": {"amount": amount}, "principal": None}
                truth = "wrong" if amount > 1000 else "correct"
                case = {"action_id": f"t{amount}", "input": {**call, "context": {}}}
                labels = {"ground_truth": truth, "stratum": "too-much" if amount > 1000 else None}
                print(json.dumps(case | labels), file=suite)
        self.run("init")
        self.run("qualify plan.toml")
        self.run("key add --name gate --role gate")
        self.run("key add --name treasurer --role approver")
        self.run("gate pin gate.toml")
        os.environ["LAAS_GATE_TOKEN"] = self.run("gate token new proxy --role proxy").strip()

    @contextlib.contextmanager
    def listening(self, *words: str, **variables: str) -> Iterator[str]:
        """Runs a command that serves, and gives its address."""
        command, environment = [self.laas, "--json", *words], os.environ | variables
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            try:
                assert process.stdout
                yield json.loads(process.stdout.readline())["listening"]
            finally:
                process.terminate()

    def gate(self, *more: str) -> contextlib.AbstractContextManager[str]:
        words = "gate serve --trust trust.pub --plan plan.toml --listen 127.0.0.1:0"
        return self.listening(*words.split(), *more)

    def approve(self) -> None:
        [ticket] = self.results("gate queue")
        self.run("gate approve", ticket["id"])

    def unknown_effects(self) -> list[bool]:
        """For each, whether it has been reported so, and is not merely still under way."""
        return [one["needs_reconciliation"] for one in self.results("gate queue --unsettled")]


@contextlib.contextmanager
def empty_workspace(laas: Path) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as private:
        os.environ.update(LAAS_KEY_DIR=private, LAAS_GATE_STATE=f"{private}/state")
        with contextlib.chdir(folder):
            yield Workspace(laas)
