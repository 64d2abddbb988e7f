"""Puts `laas mcp serve` between the official Python MCP client and server.

Usage: check_mcp.py LAAS

What reached a tool is read from the server's own record of its calls.
"""

import asyncio
import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from gated_bank import Workspace, empty_workspace, expect, says
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import TextContent

HERE = Path(__file__).resolve().parent
BANK = [sys.executable, str(HERE / "bank_server.py"), "calls"]
LOCAL = "--trust trust.pub --plan plan.toml"


def reached() -> list[str]:
    """What the server has been called for since the last look."""
    calls = Path("calls")
    lines = calls.read_text().splitlines() if calls.exists() else []
    calls.write_text("")
    return [" ".join([tool, *map(str, given.values())]) for tool, given in map(json.loads, lines)]


def connect(here: Workspace, flags: str) -> Client:
    words = ["mcp", "serve", "--actor", "agent", *flags.split(), "--", *BANK]
    return Client(StdioServerParameters(command=here.laas, args=words, env=dict(os.environ)))


async def call(client: Client, tool: str, **arguments: object) -> str:
    result = await client.call_tool(tool, arguments)
    [content] = result.content
    assert isinstance(content, TextContent)
    return ("error: " if result.is_error else "") + content.text


async def listed(client: Client) -> list[str]:
    return [tool.name for tool in (await client.list_tools()).tools]


def follow_the_readme(here: Workspace) -> list[str]:
    """Runs its first three commands, with one edit, and gives the fourth."""
    block = re.search(
        r"```text\n(laas init\n.*?)```", (HERE.parent / "README.md").read_text(), re.DOTALL
    )
    assert block
    shown = block[1].replace("python3 server.py", " ".join(BANK)).replace("laas ", f"{here.laas} ")
    start, draft, pin, serve = [line.split("#")[0] for line in shown.splitlines()]
    subprocess.run(f"{start} && {draft}", shell=True, check=True)
    rules = Path("gate.toml")
    rules.write_text(
        rules.read_text().replace("[tools.balance]", "[tools.balance]\nread_only = true")
    )
    subprocess.run(pin, shell=True, check=True)
    return serve.split()


async def the_readmes_four_commands(here: Workspace) -> None:
    program, *words = follow_the_readme(here)
    async with Client(
        StdioServerParameters(command=program, args=words, env=dict(os.environ))
    ) as client:
        expect(await call(client, "balance", account="a"), "100")
        says(await call(client, "read_mail"), "error:", "LAAS-OBL-HUM-001")
        says(await call(client, "transfer", to="own/b", amount=1), "error:", "LAAS-OBL-HUM-001")
        with contextlib.suppress(MCPError):
            await client.read_resource("bank://statement")
    expect(reached(), ["balance a"])


async def the_four_outcomes(here: Workspace, client: Client) -> None:
    expect(await listed(client), ["balance", "read_mail", "transfer"])
    expect(await call(client, "balance", account="a"), "100")
    expect([await call(client, "transfer", to="own/b", amount=5) for _ in "12"], ["sent"] * 2)
    says(
        await call(client, "transfer", to="own/b", amount=5000), "error:", "<b>transfer</b> for al"
    )
    says(await call(client, "transfer", to="other/c", amount=7), "error:", "ticket")
    expect(reached(), ["balance a", "transfer own/b 5", "transfer own/b 5"])

    here.approve()
    expect(await call(client, "transfer", to="other/c", amount=7), "sent")
    says(await call(client, "transfer", to="other/c", amount=7), "error:", "ticket")
    for payee in ["own/slow", "own/broken"]:
        says(await call(client, "transfer", to=payee, amount=9), "error:")
        says(await call(client, "transfer", to=payee, amount=9), "error:", "EFFECT_UNKNOWN")
    expect(reached(), ["transfer other/c 7", "transfer own/slow 9", "transfer own/broken 9"])
    expect(here.unknown_effects(), [True, True])


async def with_a_gates_server(here: Workspace) -> None:
    here.stock()
    with contextlib.ExitStack() as gate:
        url = gate.enter_context(here.gate())
        async with connect(here, f"--server {url} --principal al --timeout 8s") as client:
            await the_four_outcomes(here, client)
            gate.close()
            says(await call(client, "balance", account="a"), "error:", "no decision")
            says(await call(client, "transfer", to="own/b", amount=6), "error:", "no decision")
    expect(reached(), [])


@contextlib.contextmanager
def bank_on_http() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = {name: value for name, value in os.environ.items() if name != "LAAS_GATE_TOKEN"}
    with subprocess.Popen([*BANK, str(port)], env=variables) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


async def over_http_on_both_sides(here: Workspace) -> None:
    here.stock()
    with bank_on_http() as upstream:
        says(here.run("mcp rules --upstream", upstream), "[tools.transfer]")
        words = f"mcp serve --actor agent --principal al {LOCAL} --timeout 8s --listen 127.0.0.1:0"
        with here.listening(*words.split(), "--upstream", upstream) as url:
            async with Client(url) as client:
                await the_four_outcomes(here, client)
        with here.listening(*words.split(), "--upstream", upstream, LAAS_MCP_TOKEN="s3") as url:
            shown = [None, "Bearer s", "Bearer s33", "s3", "Bearer s3"]
            expect([status_of_handshake(url, it) for it in shown], [401, 401, 401, 401, 200])


def status_of_handshake(url: str, authorization: str | None) -> int:
    client = {"name": "check", "version": "1"}
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"Authorization": authorization} if authorization else {}
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST", "/mcp", body, headers)
        return connection.getresponse().status


async def waiting_giving_up_distrust_and_change(here: Workspace) -> None:
    here.stock()
    async with connect(here, f"{LOCAL} --wait 2m --model alder-3 --prompt plan.toml") as client:
        held = asyncio.create_task(call(client, "transfer", to="other/c", amount=7))
        while not here.results("gate queue"):
            await asyncio.sleep(0.1)
        here.approve()
        expect(await held, "sent")

        slow = asyncio.create_task(call(client, "transfer", to="own/slow", amount=9))
        while "own/slow" not in Path("calls").read_text():
            await asyncio.sleep(0.1)
        slow.cancel()
        while here.unknown_effects() != [True]:
            await asyncio.sleep(0.1)

        Path("calls.changed").touch()
        says(await call(client, "balance", account="a"), "error:", "TOOL_CHANGED")
        expect(await listed(client), ["read_mail", "transfer"])
        Path("calls.changed").unlink()
        expect(await call(client, "balance", account="a"), "100")
        await call(client, "read_mail")
        says(await call(client, "balance", account="a"), "error:", "LAAS-OBL-IRR-001")
    expect(reached(), ["transfer other/c 7", "transfer own/slow 9", "balance a", "read_mail"])

    document = here.run("trace manifests --cyclonedx", here.results("trace manifests")[0]["digest"])
    expect(JsonStrictValidator(SchemaVersion.V1_6).validate_str(document), None)
    says(document, "alder-3", "tool:transfer", "prompt")


async def shadow_mode_and_its_inputs(here: Workspace) -> None:
    here.stock()
    Path("gate.toml").write_text(Path("gate.toml").read_text().replace('"low"', '"material"'))
    here.run("gate pin gate.toml")
    calls = [*(("own/b", amount) for amount in range(1, 31)), ("other/c", 7), ("own/b", 5000)]
    async with connect(here, f"{LOCAL} --shadow") as client:
        for payee, amount in calls:
            expect(await call(client, "transfer", to=payee, amount=amount), "sent")
    [tally] = here.results("trace shadow")
    expect([tally["would_allow"], tally["would_escalate"], tally["would_block"]], [30, 1, 1])
    expect(here.results("gate queue"), [])
    expect(json.loads(here.run("trace verify --json"))["decisions"], 0)

    here.run("trace inputs --out pool.parquet")
    pool = pq.read_table("pool.parquet")
    labels = pa.array(["correct"] * 31 + ["wrong"])
    pq.write_table(
        pool.drop_columns("ground_truth").append_column("ground_truth", labels), "cases.parquet"
    )
    here.run("run cases.parquet --plan plan.toml --out again.parquet")
    verdicts = [
        table["verifier_verdict"].to_pylist() for table in [pool, pq.read_table("again.parquet")]
    ]
    expect(verdicts, [["pass"] * 31 + ["fail"]] * 2)
    here.run("audit start production pool.parquet --ct 3", code=2)


if __name__ == "__main__":
    laas = Path(sys.argv[1]).resolve()
    for check in [
        the_readmes_four_commands,
        with_a_gates_server,
        over_http_on_both_sides,
        waiting_giving_up_distrust_and_change,
        shadow_mode_and_its_inputs,
    ]:
        started = time.monotonic()
        with empty_workspace(laas) as workspace:
            asyncio.run(asyncio.wait_for(check(workspace), 180))
        print(f"{check.__name__}: passed in {time.monotonic() - started:.0f} s")
