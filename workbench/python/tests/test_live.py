"""The decorator, against a real gate on loopback. `.ci/check_agents.py` has the frameworks."""

import asyncio
import dataclasses
import decimal
import json
import subprocess
import threading
from pathlib import Path

import laas
import pydantic
import pytest

RULES = """
actors.agent = { tools = ["read", "mail", "write"], max_ct = 1, trusted_input = true }
tools.read = { read_only = true }
tools.mail = { read_only = true, untrusted_results = true }

[tools.write]
arguments = ["path", "data"]
reversibility = "reversible"
scope = "single"
consequence = "low"
resources = ["/path"]
raise = [{ argument = "/path", unless_in = ["tmp/*"], scope = "public" }]
"""


@pytest.fixture
def connect(program, command, tmp_path, monkeypatch):
    monkeypatch.setenv("LAAS_KEY_DIR", str(tmp_path / "keys"))
    monkeypatch.setenv("LAAS_GATE_STATE", str(tmp_path / "state"))
    command("init own")
    monkeypatch.chdir("own")
    Path("gate.toml").write_text(RULES)
    command("key add --name gate --role gate")
    command("gate pin gate.toml")
    token = command("gate token new proxy --role proxy")["token"]
    words = ["gate", "serve", "--trust", "trust.pub", "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen([program, *words], stdout=subprocess.PIPE) as server:
        url = json.loads(server.stdout.readline())["listening"]
        yield lambda **more: laas.LiveGate(url, actor="agent", token=token, **more)
        server.terminate()


def test_the_function_gets_a_copy_of_what_was_decided_with_its_defaults(connect):
    @dataclasses.dataclass
    class Price:
        amount: decimal.Decimal

    @connect().tool(skip=["lock"])
    def write(data, lock, path="etc/default"):
        return data, laas.current_receipt()

    given = [Price(decimal.Decimal("1.10"))]
    data, receipt = write(given, threading.Lock(), "tmp/a")
    assert data == given and data is not given and receipt and laas.current_receipt() is None
    with pytest.raises(laas.Blocked, match="OUT_OF_SCOPE"):
        write(given, None)
    with pytest.raises(laas.Blocked, match="cannot be shown"):
        write(float("nan"), None, "tmp/a")


def test_an_extra_field_cannot_stand_in_for_a_models_own(connect):
    class Place(pydantic.BaseModel, extra="allow"):
        path: str = pydantic.Field(alias="where")

    write = connect().tool(name="write")(lambda path, data: data.path)
    assert write("tmp/a", Place(where="a", note="b")) == "a"
    with pytest.raises(laas.Blocked, match="extra field"):
        write("tmp/a", Place(where="a", path="b"))


def test_an_exception_a_cancellation_and_work_left_undone_are_unknown(connect):
    gate = connect()

    @gate.tool(name="write")
    def plain(path):
        if path == "tmp/lazy":
            return (line for line in "ab")
        raise KeyboardInterrupt

    @gate.tool(name="write")
    async def cancelled(path):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    attempts = {
        "tmp/lazy": (plain, laas.InputError),
        "tmp/broken": (plain, KeyboardInterrupt),
        "tmp/slow": (lambda path: asyncio.run(cancelled(path)), asyncio.CancelledError),
    }
    for path, (attempt, error) in attempts.items():
        with pytest.raises(error):
            attempt(path)
        with pytest.raises(laas.Blocked, match="EFFECT_UNKNOWN"):
            attempt(path)


def test_distrust_lasts_for_its_run_and_no_call_escapes_one(connect):
    gate = connect()
    read, mail = gate.tool(name="read")(lambda: 1), gate.tool(name="mail")(lambda: 2)
    with gate.run():
        with gate.run():
            asyncio.run(asyncio.to_thread(mail))
        with pytest.raises(laas.Blocked, match="OUT_OF_SCOPE"):
            read()
    with gate.run():
        assert read() == 1
    with pytest.raises(laas.Blocked, match="outside every"):
        read()


def test_shadow_mode_blocks_nothing(connect, command):
    assert connect(shadow=True).tool(name="write")(lambda path: "done")("etc/a") == "done"
    assert command("trace shadow")["results"][0]["would_block"] == 1


def test_a_token_is_never_sent_in_the_clear():
    with pytest.raises(laas.InputError, match="https"):
        laas.LiveGate("http://gate.example.com", actor="agent", token="secret")
