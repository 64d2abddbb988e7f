"""Kills two gates and their PostgreSQL server under load, and checks what is left.

Usage: check_kills.py LAAS [GATE_KILLS DATABASE_KILLS]

Every kill is a SIGKILL. A killed gate is started again, and a gate that outlives the database must
recover by itself. The data is synthetic.
"""

import itertools
import json
import random
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from gates import PAYMENTS_IN_A_WINDOW, Gate, call, grant, laas, prepare, serving, workspace
from postgres import Postgres, postgres, until

CALLERS = 8
USES = 5


class Load:
    """Callers who all press on the same window and the same grant, through both gates."""

    def __init__(self, gates: list[Gate], token: str) -> None:
        self.gates, self.token, self.numbers = gates, token, itertools.count()
        self.round, self.running = 0, True
        # The id, tool, principal and dispatch of each, and when it was asked for and answered.
        self.answers: list[tuple[str, str, str, bool, float, float]] = []

    def press(self, seed: int) -> None:
        chance = random.Random(seed)
        while self.running:
            number = next(self.numbers)
            tool = "deploy" if number % 4 == 0 else "pay"
            principal = f"p{self.round}" if tool == "deploy" else f"p{len(self.answers) // 40}"
            arguments = {"build": number} if tool == "deploy" else {"amount": 5, "to": number}
            asked, proposal = time.monotonic(), call(tool, principal, **arguments)
            status, answer = chance.choice(self.gates).send("/v1/decide", self.token, proposal)
            if status == 200:
                decided = answer["id"], tool, principal, answer["dispatch"]
                self.answers.append((*decided, asked, time.monotonic()))
            else:
                time.sleep(0.02)

    def await_answers(self, more: int) -> None:
        enough = len(self.answers) + more
        until(lambda: len(self.answers) >= enough, "decisions")


def kill(server: Postgres, load: Load, victims: list[str]) -> list[tuple[float, float]]:
    """Gives the times at which the database was away."""
    chance, away = random.Random(1), []
    chance.shuffle(victims)
    for number, victim in enumerate(victims):
        # A fresh grant, so that the kill falls while it is being spent.
        load.await_answers(60)
        load.round = number
        load.await_answers(chance.randrange(1, 4 * USES))
        if victim == "gate":
            gate = chance.choice(load.gates)
            gate.stop(kill=True)
            gate.start()
            continue
        server.kill()
        since = time.monotonic()
        for gate in load.gates:
            gate.await_health(503)
            assert gate.send("/live")[0] == 200
        away.append((since, time.monotonic()))
        server.start()
        for gate in load.gates:
            gate.await_health(200)
    load.await_answers(60)
    return away


def check(server: Postgres, load: Load, away: list[tuple[float, float]]) -> str:
    query = "SELECT sequence, encode(hash, 'hex'), payload FROM laas.trace JOIN laas.payloads"
    traced, dispatched = {}, Counter[tuple[str, str]]()
    for line in server.sql(f"{query} USING (sequence)", "gate").splitlines():
        sequence, digest, text = line.split("|", 2)
        payload = json.loads(text)
        traced[f"{sequence}-{digest[:32]}"] = payload["dispatched"]
        context = payload["receipt"]["context"]
        dispatched[context["tool"], context["principal"]] += payload["dispatched"]

    for receipt, _, _, dispatch, asked, answered in load.answers:
        assert traced.get(receipt) == dispatch, f"{receipt} was acknowledged and is lost"
        assert not any(since < asked and answered < end for since, end in away), receipt
    full = {}
    for tool, limit in [("pay", PAYMENTS_IN_A_WINDOW), ("deploy", USES)]:
        counts = [count for (used, _), count in dispatched.items() if used == tool]
        assert max(counts) == limit, f"{tool}: {max(counts)} of {limit}"
        full[tool] = counts.count(limit)
    return (
        f"{len(load.answers):,} acknowledged decisions are all among the {len(traced):,} traced; "
        f"{full['pay']} windows and {full['deploy']} grants were used up, and none overspent"
    )


def main(program: Path, gate_kills: int = 50, database_kills: int = 10) -> None:
    victims = ["gate"] * gate_kills + ["database"] * database_kills
    with postgres() as server, workspace(program):
        laas("gate init --serving-role serving --state", server.database("gate"))
        state = server.address("gate", "serving")
        gates = [Gate(name, state, "--anchor-every", "1s") for name in ["first", "second"]]
        load = Load(gates, prepare(state))
        for number in range(len(victims)):
            grant(state, f"p{number}", USES)
        with serving(*gates):
            callers = [threading.Thread(target=load.press, args=[at]) for at in range(CALLERS)]
            try:
                for caller in callers:
                    caller.start()
                away = kill(server, load, victims)
            finally:
                load.running = False
                for caller in callers:
                    caller.join()
        said = check(server, load, away)
        laas("trace verify --state", state)
    print(f"{gate_kills} kills of a gate and {database_kills} of the database: {said}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
