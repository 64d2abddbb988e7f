"""The gate, inside a Python process."""

import json
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeAlias, cast

from laas import _native
from laas._arguments import Path, plain
from laas._results import Decision

Document: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]


def as_json(given: Document) -> str:
    """A string is never taken for a path, since a record may come from the actor."""
    if isinstance(given, os.PathLike):
        with open(given, encoding="utf-8-sig") as file:
            return file.read()
    return given if isinstance(given, str) else json.dumps(given, default=plain)


def lint(record: Document, *, bundle: Path | None = None) -> Decision:
    """Applies the obligations to one record, taking its claims as they stand.

    Read `["compliant"]`. The result is never allowed, and so never true: only a `Gate` allows.
    """
    return Decision(_native.lint(as_json(record), bundle))


class Gate:
    """Decides on actions from a registry, verified now against the keys in the file `trust`.

    It holds the registry as it was. Make a new gate to pick up revocations. `since` is an earlier
    checkpoint, which exposes a rollback.
    """

    def __init__(self, registry: Path, trust: Path, *, since: Path | None = None) -> None:
        self._gate = _native.Gate(registry, trust, since)

    def check(self, record: Document, *, at: datetime | None = None) -> Decision:
        """Decides on one record: a dict, JSON text or a `pathlib.Path`.

        A malformed record is not allowed, and raises nothing. `at` is when to evaluate expiry.
        """
        return Decision(self._gate.check(as_json(record), at.isoformat() if at else None))

    def emit(
        self, action: Document, *, out_of_process: bool = False, at: datetime | None = None
    ) -> dict[str, Any]:
        """Turns the description of an action into a decision record.

        `out_of_process` declares that this runs where the actor cannot touch it.
        """
        record = self._gate.emit(as_json(action), out_of_process, at.isoformat() if at else None)
        return cast("dict[str, Any]", json.loads(record))
