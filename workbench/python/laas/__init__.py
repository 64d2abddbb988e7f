"""Decides whether a verifier may gate an AI agent's actions.

Each function does what the `laas` command of the same name does. A verdict is returned and never
raised; bad input raises `InputError`, and a file that cannot be read an `OSError`.
"""

from laas import _native, audit
from laas._errors import Error, InputError, RegistryError
from laas._gate import Gate, lint
from laas._jobs import backtest, compare, independence, plan, qualify, search
from laas._live import Blocked, LiveGate, current_receipt
from laas._results import Decision, Result

__version__ = _native.VERSION
__all__ = [
    "Blocked",
    "Decision",
    "Error",
    "Gate",
    "InputError",
    "LiveGate",
    "RegistryError",
    "Result",
    "audit",
    "backtest",
    "compare",
    "current_receipt",
    "independence",
    "lint",
    "plan",
    "qualify",
    "search",
]
