"""From unlabelled traffic to a verdict, a sheet at a time. Each function is a step of `laas audit`.

A result is true only once the audit has passed. Until `result["done"]`, `result["sheet"]` is the
path of the CSV to label next.
"""

import os
from collections.abc import Sequence

from laas._arguments import ColumnMapping, Data, Names, Path, Where
from laas._jobs import run
from laas._results import Result

__all__ = ["add", "extend", "show", "start"]


def start(
    name: str,
    pool: Data,
    *,
    ct: int,
    budget: int | None = None,
    claim_class: str | None = None,
    seed: int | None = None,
    labellers: int = 1,
    seeded_faults: Path | None = None,
    show: Names = (),
    hide: Names = (),
    attempt: int = 1,
    candidates: int = 1,
    dry_run: bool = False,
    verifier: str | None = None,
    actor: str | None = None,
    where: Where | None = None,
    mapping: ColumnMapping | None = None,
    workspace: Path = ".",
    bundle: Path | None = None,
    trust: Path | None = None,
    key_dir: Path | None = None,
) -> Result:
    """Fixes an audit's design, and hands out its first sheet.

    `pool` has `action_id` and `verifier_verdict`, perhaps a `score`, and no labels. If it has no
    `verifier_id`, name the `verifier`. Give a file and not a table if the audit is to be recomputed later.
    """
    return run("audit start", locals())


def add(
    name: str,
    sheets: Path | Sequence[Path] = (),
    *,
    labeller: str | None = None,
    settle: bool = False,
    reason: str | None = None,
    close: bool = False,
    mapping: Path | None = None,
    workspace: Path = ".",
    bundle: Path | None = None,
    trust: Path | None = None,
    key_dir: Path | None = None,
) -> Result:
    """Takes labelled sheets back, whole or in part, and hands out the next.

    With `settle` these labels replace all others, and with `close` a missing one counts as an escape.
    """
    sheets = [sheets] if isinstance(sheets, str | os.PathLike) else list(sheets)
    return run("audit add", locals())


def show(
    name: str,
    *,
    workspace: Path = ".",
    bundle: Path | None = None,
    trust: Path | None = None,
    key_dir: Path | None = None,
) -> Result:
    """Says where an audit stands."""
    return run("audit show", locals())


def extend(
    name: str,
    *,
    budget: int | None = None,
    attempt: int = 1,
    candidates: int = 1,
    workspace: Path = ".",
    bundle: Path | None = None,
) -> Result:
    """Goes on with a larger budget, or at a stricter level. It is no retry."""
    return run("audit extend", locals())
