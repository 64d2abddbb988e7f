"""Times one read through the official MCP client: direct, gated, and by a plain Python proxy.

Usage: mcp_proxy.py LAAS [CALLS]

It needs the package `mcp`. The plain proxy is the SDK's own server and client, and decides nothing.
The gate's state is in the temporary folder, and each decision is synced to its disk.
"""

import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

SERVER = """
from mcp.server import MCPServer
server = MCPServer("bank", log_level="CRITICAL")

@server.tool()
async def balance(account: str) -> str:
    return "100"

server.run()
"""
PLAIN_PROXY = """
import asyncio, sys
from mcp import Client, StdioServerParameters
from mcp.server import Server
from mcp.server.stdio import stdio_server

async def main():
    async with Client(StdioServerParameters(command=sys.executable, args=["server.py"]), mode="legacy") as up:
        async def list_tools(context, params):
            return await up.list_tools()
        async def call_tool(context, params):
            return await up.call_tool(params.name, params.arguments)
        server = Server("proxy", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

asyncio.run(main())
"""
WARM_UP = 50


def commands(laas: str) -> dict[str, list[str]]:
    Path("server.py").write_text(SERVER)
    Path("proxy.py").write_text(PLAIN_PROXY)
    server = [sys.executable, "server.py"]
    subprocess.run([laas, "init"], check=True, capture_output=True)
    draft = subprocess.check_output([laas, "mcp", "rules", "--", *server], text=True)
    Path("gate.toml").write_text(
        draft.replace("[tools.balance]", "[tools.balance]\nread_only = true")
    )
    subprocess.run([laas, "gate", "pin", "gate.toml"], check=True, capture_output=True)
    return {
        "direct": server,
        "gated": [laas, "mcp", "serve", "--actor", "agent", "--trust", "trust.pub", "--", *server],
        "plain proxy": [sys.executable, "proxy.py"],
    }


async def race(commands: dict[str, list[str]], calls: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in commands}
    async with contextlib.AsyncExitStack() as stack:
        clients = {}
        for name, (program, *words) in commands.items():
            start = StdioServerParameters(command=program, args=words, env=dict(os.environ))
            # All three speak the same revision of the protocol.
            clients[name] = await stack.enter_async_context(Client(start, mode="legacy"))
        # They take turns, so that they share any disturbance.
        for number in range(WARM_UP + calls):
            for name, client in clients.items():
                started = time.perf_counter()
                result = await client.call_tool("balance", {"account": f"a{number}"})
                times[name].append(1000 * (time.perf_counter() - started))
                assert not result.is_error, result
    direct, gated, plain = (statistics.median(taken[WARM_UP:]) for taken in times.values())
    print(f"Medians of {calls}: direct {direct:.2f} ms, gated {gated:.2f}, plain proxy {plain:.2f}")
    print(f"Gated over direct: {gated / direct:.2f}")
    print(f"Its delay over the plain proxy's: {(gated - direct) / (plain - direct):.2f}")


if __name__ == "__main__":
    program = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as private:
        os.environ.update(LAAS_KEY_DIR=private, LAAS_GATE_STATE=f"{private}/state")
        os.chdir(folder)
        asyncio.run(race(commands(program), int(sys.argv[2]) if sys.argv[2:] else 1000))
