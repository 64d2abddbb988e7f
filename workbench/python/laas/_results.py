"""What the jobs and the gate give back."""

import html
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, cast

from laas import _native


class Document(Mapping[str, Any]):
    """The fields that the command's `--json` prints. It prints as the command's summary."""

    def __init__(self, outcome: _native.Outcome) -> None:
        self._fields: dict[str, Any] = json.loads(outcome.json)
        self._outcome = outcome

    def __getitem__(self, name: str) -> Any:  # noqa: ANN401
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return self._outcome.text.rstrip("\n")


class Result(Document):
    """A job's answer. It is true only for a pass."""

    @property
    def verdict(self) -> Literal["pass", "fail", "indeterminate"]:
        """With several results, the worst of them."""
        return cast('Literal["pass", "fail", "indeterminate"]', self["verdict"])

    def html(self) -> str:
        """The report as a page that needs no other file."""
        return self._outcome.html(framed=False)

    def _repr_html_(self) -> str:
        return self._outcome.html(framed=True)

    def __bool__(self) -> bool:
        return self.verdict == "pass"


class Decision(Document):
    """The gate's answer on one record. It is true only if the action may commit."""

    @property
    def allowed(self) -> bool:
        """Act on this. A properly blocked action is `compliant` too."""
        return self["allowed"] is True

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def __bool__(self) -> bool:
        return self.allowed
