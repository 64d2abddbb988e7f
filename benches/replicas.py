"""Times one and two gates on a PostgreSQL server of its own, and pgbench on the same server.

Usage: replicas.py LAAS [--seconds 10] [--connections 32] [--folder DIR]

It needs `wrk` and PostgreSQL. The server has its default settings, so every commit is synced, and
keeps its data in DIR. Everything is synthetic and on loopback.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from live_gate import LOAD, LOADS, RULES

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / ".ci"))

from gates import Gate, laas, serving, workspace
from postgres import Postgres, postgres, program


def time_pgbench(server: Postgres, seconds: int, connections: int) -> None:
    """Its default transaction, at the scale that its manual asks for so many clients."""
    pgbench, address = program("pgbench"), server.database("pgbench")
    subprocess.run([pgbench, "-iq", f"-s{connections}", address], check=True, capture_output=True)
    server.sql("CHECKPOINT")
    for mode in ["simple", "prepared"]:
        flags = [f"-c{connections}", "-j2", f"-T{seconds}", f"-M{mode}", "-l", "--log-prefix=times"]
        said = subprocess.check_output([pgbench, "-n", *flags, address], text=True)
        logs = list(Path().glob("times.*"))
        times = sorted(int(row.split()[2]) for log in logs for row in log.read_text().splitlines())
        for log in logs:
            log.unlink()
        rate, slow = float(re.findall(r"tps = ([\d.]+)", said)[0]), times[len(times) * 99 // 100]
        print(f"pgbench, {mode} protocol: {rate:,.0f} transactions/s, p99 {slow / 1000:.1f} ms")


def time_gates(
    server: Postgres, load: tuple[str, str, str], count: int, seconds: int, connections: int
) -> None:
    name, tool, report = load
    database = f"{tool}{report}{count}"
    laas("gate init --afresh --serving-role serving --state", server.database(database))
    state = server.address(database, "serving")
    token = laas("gate token new bench --role proxy --state", state)
    gates = [Gate(f"gate{at}", state) for at in range(count)]
    wrk = ["wrk", "-t1", f"-c{connections // count}", f"-d{seconds}s", "-sload.lua"]
    wrk += [f"-HAuthorization: Bearer {token}"]
    server.sql("CHECKPOINT")
    with serving(*gates):
        loads = [
            subprocess.Popen(
                [*wrk, f"http://127.0.0.1:{gate.port}", "--", tool, report, str(at * 10**8)],
                stdout=subprocess.PIPE,
                text=True,
            )
            for at, gate in enumerate(gates)
        ]
        slow = max(float(one.communicate()[0].split()[-1]) for one in loads)
        assert all(one.returncode == 0 for one in loads)
    decisions = int(server.sql("SELECT sum(decisions) FROM laas.strata", database))
    print(f"{name}, {count} gate(s): {decisions / seconds:,.0f} decisions/s, p99 {slow:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laas", type=Path)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with postgres(under=given.folder) as server, workspace(given.laas.resolve(), RULES):
        Path("load.lua").write_text(LOAD)
        for load in LOADS:
            for count in [1, 2]:
                time_gates(server, load, count, given.seconds, given.connections)
        time_pgbench(server, given.seconds, given.connections)


if __name__ == "__main__":
    main()
