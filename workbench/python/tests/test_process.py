"""Threads, forks and signals. A test that would hang runs in a process of its own."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, pipes and signals")

PLAN = Path("datasets/ledger-check/plan.toml")
JOURNAL = PLAN.with_name("runs") / "plan.negative_suite.journal"


def python(code):
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_python_runs_while_a_job_waits():
    """The job reads a pipe that only Python code can fill."""
    python("""
import laas, os, threading, time
from pathlib import Path
os.mkfifo("pipe.toml")
def feed():
    time.sleep(0.5)
    Path("pipe.toml").write_text("")
threading.Thread(target=feed).start()
assert laas.backtest("datasets/fraud-judge/backtest.parquet", ct=3, mapping="pipe.toml")
""")


def test_a_forked_process_can_gate_and_is_told_why_it_cannot_scan():
    python("""
import laas, multiprocessing, pytest
from pathlib import Path
def scan():
    return laas.backtest("datasets/fraud-judge/backtest.parquet", ct=3).verdict
def decide():
    return laas.Gate("registry", "trust.pub").check(Path("reports/payment.json")).allowed
assert scan() == "pass" and decide()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(decide).get(60)
    with pytest.raises(RuntimeError, match="spawn"):
        pool.apply_async(scan).get(60)
""")


@pytest.mark.parametrize("how", ["function", "command"])
def test_an_interrupt_keeps_the_replies_and_records_nothing(how, program):
    PLAN.write_text(PLAN.read_text().replace('check.py" }', 'check.py", limits = { rate = 2 } }'))
    log = Path("registry/log.txt").read_text()
    words = {
        "function": [sys.executable, "-c", f"import laas; laas.qualify('{PLAN}')"],
        "command": [program, "qualify", PLAN],
    }
    # A background job inherits an ignored SIGINT, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(words[how]) as running:
        while not (JOURNAL.exists() and "reply" in JOURNAL.read_text()):
            assert running.poll() is None
            time.sleep(0.05)
        running.send_signal(signal.SIGINT)
        assert running.wait() == -signal.SIGINT
    assert 0 < JOURNAL.read_text().count("said") < 100
    assert Path("registry/log.txt").read_text() == log


def test_the_commands_exit_code_comes_through(program):
    for words, code in [("plan --ct 3", 0), ("plan --ct 4", 2), ("plan --no-such-flag", 3)]:
        for start in [[program], [sys.executable, "-m", "laas"]]:
            assert subprocess.run([*start, *words.split()], check=False).returncode == code
