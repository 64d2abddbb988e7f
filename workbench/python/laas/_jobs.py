"""The jobs. Each keyword is the command's flag of the same name."""

from collections.abc import Mapping
from typing import Any, Literal

from laas import _native
from laas._arguments import ColumnMapping, Data, Names, Path, Where, options, sources
from laas._errors import InputError
from laas._results import Result

# The arguments that hold data, and what messages call their tables.
_SETS = {"data": "table", "pool": "pool", "before": "before", "after": "after"}


def run(job: str, arguments: dict[str, Any]) -> Result:
    """Runs a job on the arguments of its function."""
    sets = [(name, sources(arguments[key])) for key, name in _SETS.items() if key in arguments]
    keywords = {key: value for key, value in arguments.items() if key not in _SETS}
    return Result(_native.run(job, sets, options(keywords)))


def backtest(
    data: Data,
    *,
    ct: int | None = None,
    by: Names = (),
    interval: Literal["clopper-pearson", "wilson"] = "clopper-pearson",
    confidence: float = 0.95,
    max_cluster_size: int | None = None,
    weights: Mapping[str, float] | None = None,
    weights_by: str = "stratum",
    verifier: str | None = None,
    actor: str | None = None,
    all_of: Names = (),
    scorecard: Path | None = None,
    where: Where | None = None,
    mapping: ColumnMapping | None = None,
    workspace: Path = ".",
    bundle: Path | None = None,
) -> Result:
    """Bounds the rate at which wrong actions get past each verifier, against tier `ct`'s tolerance.

    `data` is a path, a table or a list of them, with the columns `action_id`, `ground_truth` and
    `verifier_verdict`. For other columns or labels, give a `mapping`: a TOML file, or a dict with
    its keys. `by` adds slices, `weights` reweights to production shares, `all_of` joins verifiers
    into one check, `scorecard` joins them by a file that `search` wrote, and `verifier`,
    `actor` and `where` choose rows.
    """
    if weights is not None and not weights:
        raise InputError("`weights` is empty")
    return run("backtest", {**locals(), "weights_by": weights_by if weights else None})


def independence(
    data: Data,
    *,
    design: Literal["independent-runs", "judging"] = "independent-runs",
    max_cluster_size: int | None = None,
    verifier: str | None = None,
    actor: str | None = None,
    all_of: Names = (),
    where: Where | None = None,
    mapping: ColumnMapping | None = None,
    workspace: Path = ".",
    bundle: Path | None = None,
) -> Result:
    """Bounds phi, the correlation between the actor's errors and each verifier's.

    The standard's design takes the columns `action_id`, `ground_truth` and `verifier_truth`. Data
    and rows are given as for `backtest`.
    """
    return run("independence", locals())


def compare(
    before: Data,
    after: Data,
    *,
    ct: int | None = None,
    margin: float | None = None,
    false_block_margin: float | None = None,
    new_actor: bool = False,
    listed: int = 20,
    confidence: float = 0.95,
    max_cluster_size: int | None = None,
    verifier: str | None = None,
    actor: str | None = None,
    all_of: Names = (),
    where: Where | None = None,
    mapping: ColumnMapping | None = None,
    workspace: Path = ".",
    bundle: Path | None = None,
) -> Result:
    """Compares the same cases before and after a change.

    It passes when `after` passes its own backtest, and the rates of escapes and false blocks are
    shown to have risen by no more than their margins. `listed` is how many ids of each kind to give.
    """
    return run("compare", locals())


def search(
    data: Data,
    *,
    ct: int,
    out: Path | None = None,
    max_verifiers: int = 5,
    min_throughput: float = 0.5,
    max_false_block_rate: float = 0.02,
    reserve: float = 0.0,
    seed: int = 0,
    strata: str | None = None,
    no_strata: bool = False,
    per_commit: bool = False,
    max_cluster_size: int | None = None,
    verifier: str | None = None,
    actor: str | None = None,
    where: Where | None = None,
    mapping: ColumnMapping | None = None,
    workspace: Path = ".",
    bundle: Path | None = None,
    trust: Path | None = None,
    key_dir: Path | None = None,
) -> Result:
    """Combines several verifiers into a scorecard, certifies it, and on a pass writes it to `out`.

    The search is recorded in the workspace, and another `seed` is another try. A plan can name
    the scorecard as its backtest only if `data` was in files.
    """
    return run("search", locals())


def plan(
    *,
    ct: int,
    expected_rate: float | None = None,
    power: float = 0.8,
    cases: int | None = None,
    score_auc: float | None = None,
    confidence: float = 0.95,
    candidates: int = 1,
    attempt: int = 1,
    actor_rate: float | None = None,
    verifier_rate: float | None = None,
    expected_phi: float = 0.0,
    workspace: Path = ".",
    bundle: Path | None = None,
) -> Result:
    """Works out how many cases to label, or what a set of `cases` allows.

    `actor_rate` and `verifier_rate`, how often each is wrong alone, size an independence run.
    `score_auc` says how well a score would guide an audit.
    """
    return run("plan", {**locals(), "expected_phi": expected_phi or None})


def qualify(
    plan: Path,
    *,
    renew: bool = False,
    reason: str | None = None,
    workspace: Path = ".",
    bundle: Path | None = None,
    trust: Path | None = None,
    key_dir: Path | None = None,
) -> Result:
    """Judges a qualification plan, and signs the attempt into the registry whatever its outcome.

    The workspace is one that `laas init` made. Sections that name cases are run first; an
    interrupt stops that run and keeps its replies.
    """
    return run("qualify", locals())
