"""The gate."""

import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import laas
import pytest

ACTION = Path("datasets/actions/payment.json")


@pytest.fixture
def gate():
    return laas.Gate("registry", "trust.pub")


@pytest.mark.parametrize(
    ("name", "allowed"),
    [("payment", True), ("payment-refused-verifier", False), ("transfer-understated", False)],
)
def test_a_decision_is_the_commands(gate, command, name, allowed):
    record = gate.emit(ACTION.with_stem(name), out_of_process=True)
    path = Path("record.json")
    path.write_text(json.dumps(record))
    expected = command("gate check record.json --registry registry --trust trust.pub")
    for form in [record, json.dumps(record), path]:
        decision = gate.check(form)
        assert (dict(decision), decision.allowed, bool(decision)) == (expected, allowed, allowed)


def test_a_properly_blocked_action_is_compliant_and_false(gate):
    decision = gate.check({**gate.emit(ACTION, out_of_process=True), "action_blocked": True})
    assert decision["compliant"]
    assert not decision


@pytest.mark.parametrize("record", [{}, "", "[]", "reports/payment.json", {"a": float("nan")}])
def test_a_malformed_record_is_not_allowed(gate, record):
    decision = gate.check(record)
    assert (bool(decision), decision["error_ids"]) == (False, ["INPUT_INVALID"])


def test_an_actions_id_stays_text_in_a_notebook(gate):
    record = gate.emit({**json.loads(ACTION.read_text()), "id": "<script>"})
    assert "&lt;script&gt;" in gate.check(record)._repr_html_()


def test_a_qualification_expires(gate):
    record = gate.emit(ACTION, out_of_process=True)
    assert not gate.check(record, at=datetime.now(timezone.utc) + timedelta(days=400))
    with pytest.raises(laas.InputError, match="time zone"):
        gate.check(record, at=datetime.now())


def test_a_registry_that_does_not_verify_makes_no_gate():
    evidence = next(Path("registry/evidence").iterdir())
    evidence.write_text(evidence.read_text() + " ")
    with pytest.raises(laas.RegistryError, match="does not verify"):
        laas.Gate("registry", "trust.pub")


def test_lint_takes_claims_as_they_stand_and_never_allows(gate, command):
    record = gate.emit(ACTION, out_of_process=True)
    Path("record.json").write_text(json.dumps(record))
    linted = laas.lint(record)
    assert dict(linted) == command("gate lint record.json")
    assert (linted["compliant"], linted.allowed, bool(linted)) == (True, False, False)
