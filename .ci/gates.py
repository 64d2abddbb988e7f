"""A synthetic workspace, and gates that serve it on loopback."""

import http.client
import json
import os
import ssl
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from postgres import PASSWORD, free_port, until

# A principal's window takes 19 payments of 5. Each `deploy` needs a grant.
RULES = """
cases = ["case.toml"]
actors.agent = { tools = ["read", "pay", "deploy"], max_ct = 3, trusted_input = true }
windows.payments = { period = "1d", thresholds = [{ total = 100, ct = 4 }] }
tools.read = { read_only = true }

[tools.pay]
arguments = ["amount", "to"]
reversibility = "reversible"
scope = "single"
consequence = "low"
effect_class = "payments"
amount = "/amount"

[tools.deploy]
arguments = ["build"]
reversibility = "reversible"
scope = "single"
consequence = "low"
"""
CASE = """
id = "deploy"
actor = "agent"
tools = ["deploy"]
owner = "lead"
rung = "supervised"
expires = 2036-01-01
claims = [{ id = "calm", defeaters = [{ fact = "errors", op = "gt", value = 0 }] }]
"""
PAYMENTS_IN_A_WINDOW = 19


def call(tool: str, principal: str, **arguments: object) -> dict[str, object]:
    return {
        "actor": "agent",
        "tool": tool,
        "principal": principal,
        "self_check": "pass",
        "arguments": arguments,
    }


def laas(*words: object, code: int = 0) -> str:
    """Runs a command, of which the first argument may be several words."""
    command = [os.environ["LAAS"], *str(words[0]).split(), *map(str, words[1:])]
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=300)
    said = done.stdout + done.stderr
    assert done.returncode == code and PASSWORD not in said, f"{words[0]}: {said}"
    return done.stdout.strip() if code == 0 else " ".join(said.replace("│", " ").split())


class Gate:
    """One gate, with a witness of its own."""

    def __init__(self, name: str, state: str, *flags: str) -> None:
        self.name, self.port, self.log = name, free_port(), Path(f"{name}.log")
        self.flags = ["--trust", "trust.pub", "--state", state, "--witnesses", f"../{name}", *flags]
        self.tls: ssl.SSLContext | None = None
        self.process: subprocess.Popen[bytes] | None = None

    def launch(self) -> None:
        listen = ["--listen", f"127.0.0.1:{self.port}"]
        with self.log.open("a") as log:
            command = [os.environ["LAAS"], "gate", "serve", *listen, *self.flags]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def start(self) -> None:
        self.launch()
        self.await_health(200)

    def await_health(self, status: int) -> None:
        def has() -> bool:
            assert self.process and self.process.poll() is None, self.log.read_text()[-2000:]
            return self.send("/health")[0] == status

        until(has, f"{self.name} to answer {status}")

    def stop(self, kill: bool = False) -> None:
        if self.process and self.process.poll() is None:
            self.process.kill() if kill else self.process.terminate()
            assert self.process.wait() == 0 or kill, self.log.read_text()[-2000:]
        assert not self.log.exists() or PASSWORD not in self.log.read_text()

    def send(self, path: str, token: str = "", body: object = None) -> tuple[int, Any]:
        """The status is 0 if there is no whole answer."""
        connection = (
            http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self.tls)
            if self.tls
            else http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        )
        try:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, text, {"authorization": f"Bearer {token}"})
            response = connection.getresponse()
            said = response.read().decode()
            return response.status, json.loads(said) if said[:1] in ("{", "[") else said
        except (OSError, http.client.HTTPException):
            return 0, None
        finally:
            connection.close()

    def dispatches(self, token: str, proposal: object) -> bool:
        status, answer = self.send("/v1/decide", token, proposal)
        assert status == 200, answer
        return bool(answer["dispatch"])


@contextmanager
def serving(*gates: Gate) -> Iterator[None]:
    with ExitStack() as running:
        for gate in gates:
            running.callback(gate.stop, kill=True)
            gate.start()
        yield


@contextmanager
def workspace(program: Path, rules: str = RULES, under: Path | None = None) -> Iterator[None]:
    """The current folder, for as long as it lasts."""
    before = Path.cwd()
    with tempfile.TemporaryDirectory(dir=under) as name:
        folder = Path(name).resolve()
        os.environ.update(LAAS=str(program), LAAS_KEY_DIR=str(folder / "keys"))
        (folder / "workspace").mkdir()
        os.chdir(folder / "workspace")
        try:
            laas("init")
            for holder, role in [("gate", "gate"), ("lead", "approver"), ("watch", "observer")]:
                laas(f"key add --name {holder} --role {role}")
            Path("rules.toml").write_text(rules)
            Path("case.toml").write_text(CASE)
            laas("gate pin rules.toml")
            yield
        finally:
            os.chdir(before)


def prepare(state: str) -> str:
    """Promotes the case on a state that exists, and gives a proxy's token."""
    laas("gate observe errors=0 --valid-for 1d --state", state)
    laas("case promote deploy --rung supervised --reason test --state", state)
    return laas("gate token new proxy --role proxy --state", state)


def grant(state: str, principal: str, uses: int) -> None:
    terms = f"--principal {principal} --max-uses {uses} --valid-for 1d --reason test"
    laas(f"gate envelope --actor agent --tool deploy {terms} --state", state)
