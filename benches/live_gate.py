"""Times `laas gate check` on JSON Lines, and `laas gate serve` under load on loopback.

Usage: live_gate.py LAAS [--seconds 10] [--connections 32] [--folder DIR]

It needs `wrk`. Everything is synthetic. The state is kept in DIR, so choose a real disk: the sync
rate that is printed beside the server's figures shows what that disk allows with no batching.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from timing import peak_megabytes, race

RULES = """
actors.agent = { tools = ["read", "pay"], max_ct = 3, trusted_input = true }
windows.payments = { period = "1h", thresholds = [{ total = 1e12, ct = 4 }] }
tools.read = { read_only = true }

[tools.pay]
arguments = ["amount", "to"]
reversibility = "reversible"
scope = "single"
consequence = "low"
effect_class = "payments"
amount = "/amount"
"""
# Every request is a new action. With `report`, each dispatch is followed by its effect.
LOAD = """
local number, reports, tool, report = 0, {}, nil, nil
function init(args) tool, report, number = args[1], args[2] == "report", tonumber(args[3] or 0) end
function request()
  local effect = table.remove(reports)
  if effect then return wrk.format("POST", "/v1/effect", nil, effect) end
  number = number + 1
  return wrk.format("POST", "/v1/decide", nil, string.format(
    '{"actor":"agent","tool":"%s","self_check":"pass","session":"s%d","arguments":{"amount":5,"to":"a%d"}}',
    tool, number % 100, number))
end
function response(status, headers, body)
  if status ~= 200 or body:sub(1, 17) == '{"dispatch":false' then error(body) end
  local id = report and body:match('^{"dispatch":true,"id":"([^"]+)"')
  if id then reports[#reports + 1] = '{"receipt":"' .. id .. '","outcome":"failed"}' end
end
function done(summary, latency)
  io.write(string.format("result %f %f\\n", latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
"""
LOADS = [("Reads", "read", ""), ("Payments", "pay", ""), ("Payments and effects", "pay", "report")]


def run(laas: Path, words: str) -> str:
    done = subprocess.run([laas, *words.split()], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def time_check(laas: Path, records: int) -> None:
    record = json.loads(Path("reports/payment.json").read_bytes())
    with Path("records.jsonl").open("w") as file:
        for number in range(records):
            record["action"]["id"] = f"synthetic-{number}"
            print(json.dumps(record, separators=(",", ":")), file=file)
    checked = "check --registry registry --trust trust.pub"
    for name, flags in [("claims", "lint"), ("a registry", checked)]:
        command = [str(laas), "gate", *flags.split(), "records.jsonl", "--json"]

        def check(command: list[str] = command) -> None:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

        seconds, memory = race({name: check}, 3)[name], peak_megabytes(command)
        rate = records / seconds
        print(f"{records:,} records on {name}: {seconds:.3f} s, {rate:,.0f}/s, {memory:.0f} MB")


def syncs_a_second() -> float:
    with Path("sync").open("wb", buffering=0) as file:
        start = time.perf_counter()
        for _ in range(200):
            file.write(bytes(4096))
            os.fsync(file.fileno())
        return 200 / (time.perf_counter() - start)


def time_server(laas: Path, load: tuple[str, str, str], seconds: int, connections: int) -> None:
    name, tool, report = load
    state = f"--state state-{tool}{report}"
    run(laas, f"gate init --afresh {state}")
    token = run(laas, f"gate token new bench --role proxy {state}")
    serve = f"gate serve --trust trust.pub --listen 127.0.0.1:0 --json {state}"
    with subprocess.Popen([laas, *serve.split()], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            url = json.loads(server.stdout.readline())["listening"]
            # Its log of decisions is read, as it would be in use.
            subprocess.Popen(["cat"], stdin=server.stdout, stdout=subprocess.DEVNULL)
            wrk = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-sload.lua"]
            wrk += [f"-HAuthorization: Bearer {token}", url, "--", tool, report]
            said = subprocess.run(wrk, check=True, capture_output=True, text=True).stdout
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
        finally:
            server.terminate()
    median, slow = map(float, said.rpartition("result")[2].split())
    start = time.perf_counter()
    decisions = json.loads(run(laas, f"trace verify --json {state}"))["replayed"]
    verified = decisions / (time.perf_counter() - start)
    print(
        f"{name}: {decisions / seconds:,.0f} durable decisions/s, p50 {median:.1f} ms, "
        f"p99 {slow:.1f} ms, {int(peak[0]) / 1000:.0f} MB; trace verify {verified:,.0f}/s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laas", type=Path)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--records", type=int, nargs="*", default=[1_000, 1_000_000])
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    laas = given.laas.resolve()
    with tempfile.TemporaryDirectory(dir=given.folder) as name:
        folder = Path(name).resolve()
        os.environ["LAAS_KEY_DIR"] = str(folder / "keys")
        os.chdir(folder)
        run(laas, "demo workspace")
        os.chdir("workspace")
        for records in given.records:
            time_check(laas, records)
        Path("rules.toml").write_text(RULES)
        Path("load.lua").write_text(LOAD)
        run(laas, "key add --name gate --role gate")
        run(laas, "gate pin rules.toml")
        print(f"The disk: {syncs_a_second():,.0f} syncs/s")
        for load in LOADS if given.seconds else []:
            time_server(laas, load, given.seconds, given.connections)


if __name__ == "__main__":
    main()
