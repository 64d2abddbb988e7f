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


def sources(data: Data) -> list[object]:
    """Polars exports its type `Null`, alone or nested, with a buffer that Arrow's reader refuses."""
    polars = sys.modules.get("polars")
    items: list[object] = list(data) if isinstance(data, list | tuple) else [data]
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


def options(keywords: dict[str, object]) -> str:
    """A job's keywords as JSON. A mapping that is no file has no flag, so it goes beside them."""
    is_file = isinstance(keywords.get("mapping"), str | os.PathLike)
    mapping = None if is_file else keywords.pop("mapping", None)
    try:
        return json.dumps(
            {"keywords": keywords, "mapping": mapping}, default=plain, allow_nan=False
        )
    except ValueError as cause:
        raise InputError(f"an argument is not usable: {cause}") from None
