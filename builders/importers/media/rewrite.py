"""Exchanging the files in an import's rows for those that are to be stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ....features.schema.layout import join_key
from ....records.cores import own_cores
from ...engine.input_batches import Batch

# By path, what makes the file to store from a value that is not missing.
Rewriters = Mapping[str, Callable[[Any], Any]]

# A row may name a file of any size, so few are held at once.
_ROWS_AT_ONCE = 16
_MOST_THREADS = 4


def rewritten(batch: Batch, rewriters: Rewriters) -> Iterator[Batch]:
    """A batch of Arrow structs, a few rows at a time. Codecs release the GIL, so threads help."""

    def visit(value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [visit(item, path) for item in value]
        if value is not None and path in rewriters:
            return rewriters[path](value)
        if isinstance(value, dict):
            return {key: visit(item, join_key(path, key)) for key, item in value.items()}
        return value

    names = [field.name for field in batch.columns.type]
    changed = [n for n in names if any(f"{path}/".startswith(f"{n}/") for path in rewriters)]
    with ThreadPoolExecutor(min(own_cores(), _MOST_THREADS)) as threads:
        for start in range(0, len(batch.columns), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            columns = dict(zip(names, batch.columns[rows].flatten(), strict=True))
            for name in changed:
                values = columns[name].to_pylist()
                columns[name] = list(threads.map(visit, values, [name] * len(values)))
            yield Batch(columns, None if batch.keys is None else batch.keys[rows])
