"""Arguments, in the form that the native module takes."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from laas._errors import InputError


class Table(Protocol):
    """Anything with Arrow's C stream interface, as pandas, Polars and pyarrow tables have."""

    def __arrow_c_stream__(self) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Path | Table | Sequence[Path | Table]
Names: TypeAlias = str | Sequence[str]
Where: TypeAlias = Mapping[str, str | int | bool]
ColumnMapping: TypeAlias = Path | Mapping[str, Any]


def as_list(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple) else [given]


def sources(data: Data) -> list[object]:
    """Polars exports its type `Null`, alone or nested, with a buffer that Arrow's reader refuses."""
    polars = sys.modules.get("polars")
    items = as_list(data)
    for at, item in enumerate(items):
        if polars and isinstance(item, polars.DataFrame | polars.LazyFrame):
            nested = [name for name, kind in item.collect_schema().items() if kind.is_nested()]
            items[at] = item.drop(nested).cast({polars.Null: polars.String})
    return items


def plain(value: object) -> object:
    """A value that the json module does not know, as one that it does."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    # NumPy's numbers and arrays.
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"`{type(value).__name__}` cannot be an argument")


def options(**given: object) -> str:
    try:
        return json.dumps(given, default=plain, allow_nan=False)
    except ValueError as cause:
        raise InputError(f"an argument is not usable: {cause}") from None


def rows(
    verifier: str | None,
    actor: str | None,
    all_of: Names,
    where: Where | None,
    mapping: ColumnMapping | None,
) -> dict[str, object]:
    """The options that choose rows and say how to read them."""
    kind = "mapping_file" if isinstance(mapping, str | os.PathLike) else "mapping"
    chosen = {"verifier": verifier, "actor": actor, "all_of": as_list(all_of), "where": where}
    return {**chosen, kind: mapping}
