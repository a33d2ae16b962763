"""Dividing rows into splits, by a column that names them or by a stable hash."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...features.connectors.features_dict import did_you_mean
from ...features.inputs.arrow import unwrapped
from ...records.errors import SourceError, UsageError
from ..description import checked_split_name
from .columns import arrow_types
from .options import ImportOptions
from .source_rows import Rows, changed_source, one_array

TRAIN = "train"
_FEW_SPLITS = 6

# A split of the source, and the number of one of its parts.
Part = tuple[str, int]


class Splitter:
    """Says which rows of each of the source's splits go to each of the dataset's.

    Each split is written in a pass of its own, and hashing costs more than parsing. So a row is
    hashed once, when it is observed, and its share is kept in a byte.

    Args:
        key: The column that identifies a row, unless the options name one. None for all columns.
    """

    def __init__(self, options: ImportOptions, key: str | None) -> None:
        self._column, self._shares = options.split_column, options.splits
        self._key = options.split_key or key
        self._named: dict[str, dict[str, None]] = {}
        self._drawn: dict[Part, bytearray] = {}

    def observe(self, part: Part, rows: Rows) -> None:
        """Notes the splits that the next rows of a part belong to."""
        origin, _ = part
        names = [origin] if self._column is None else self._checked_names(rows)
        self._named.setdefault(origin, {}).update(dict.fromkeys(names))
        if self._shares and (origin == TRAIN or self._column is not None):
            shares = shares_of(self._keys(rows), self._shares).astype(np.uint8)
            self._drawn.setdefault(part, bytearray()).extend(shares.tobytes())

    def _checked_names(self, rows: Rows) -> list[str]:
        cells, names = self._names(rows), []
        for name in cells.unique().to_pylist():
            try:
                names.append(checked_split_name(name))
            except UsageError as error:
                where = rows.place(cells.to_pylist().index(name))
                raise SourceError(f"{where}, column {self._column!r}: {error}") from None
        return names

    def origins(self, all_origins: Iterable[str]) -> dict[str, list[str]]:
        """For each split of the dataset, the splits of the source that have rows for it."""
        origins: dict[str, list[str]] = {}
        for origin in all_origins:
            for name in self._named.get(origin) or ([] if self._column else [origin]):
                origins.setdefault(name, []).append(origin)
        if not self._shares:
            return origins
        if TRAIN not in origins:
            raise UsageError(f"shares divide the split 'train', and the source has {list(origins)}")
        divided = origins.pop(TRAIN)
        for name in self._shares.keys() & origins.keys():
            raise UsageError(
                f"the source already has a split {name!r}; shares divide 'train' into new ones"
            )
        return dict.fromkeys(self._shares, divided) | origins

    def divide(self, part: Part, blocks: Iterable[Rows]) -> Iterator[tuple[Rows, dict[str, Any]]]:
        """Each block of a part, and by split the positions of the rows that go there."""
        drawn, start = np.frombuffer(self._drawn.get(part, b""), np.uint8), 0
        for rows in blocks:
            count = rows.table.num_rows
            if self._column is None:
                chosen = {part[0]: np.arange(count)}
            else:
                names = self._names(rows).dictionary_encode(null_encoding="encode")
                chosen = _grouped(names.indices.to_numpy(), names.dictionary.to_pylist())
            if self._shares and TRAIN in chosen:
                if start + count > len(drawn):
                    raise changed_source(rows.place(len(drawn) - start), "it has more rows")
                divided = chosen.pop(TRAIN)
                shares = _grouped(drawn[start + divided], list(self._shares))
                chosen |= {name: divided[positions] for name, positions in shares.items()}
            start += count
            yield rows, {name: positions for name, positions in chosen.items() if len(positions)}

    def select(self, split: str, part: Part, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """The rows that go to `split`, among all those of a part of one of its origins."""
        for rows, chosen in self.divide(part, blocks):
            if split in chosen:
                mask = np.zeros(rows.table.num_rows, np.bool_)
                mask[chosen[split]] = True
                yield rows.where(mask)

    def has_many(self, origin: str) -> bool:
        """Whether one of the source's splits goes to too many to be read again for each."""
        names = self._named.get(origin, {})
        return len(names) + (len(self._shares or ()) if TRAIN in names else 0) > _FEW_SPLITS

    def _names(self, rows: Rows) -> Any:
        assert self._column is not None
        return pc.utf8_trim_whitespace(_as_text(_column_of(rows, self._column)).cast(pa.string()))

    def _keys(self, rows: Rows) -> list[bytes]:
        table = rows.table
        if self._key:
            return list(_as_bytes(_column_of(rows, self._key)).fill_null(b"").to_pylist())
        # In the order of their names and without nulls, so that a column that moves, or that only
        # other rows have, moves no row.
        order = sorted(range(table.num_columns), key=table.column_names.__getitem__)
        nothing, end = (pa.scalar(text, pa.large_binary()) for text in (b"", b"\x1f"))
        cells = [pc.binary_join_element_wise(_as_bytes(table[at]), end, nothing) for at in order]
        joined = pc.binary_join_element_wise(*cells, nothing, null_handling="replace")
        return list(joined.to_pylist())


def _grouped(numbers: Any, names: list[str]) -> dict[str, Any]:
    """For each name, the positions at which its index stands, in order."""
    ends = np.cumsum(np.bincount(numbers, minlength=len(names)))
    return dict(zip(names, np.split(np.argsort(numbers, kind="stable"), ends), strict=False))


def shares_of(keys: Iterable[bytes], shares: Mapping[str, float]) -> Any:
    """For each key, the index of its share: where its SHA-256 falls, as a fraction of the range.

    >>> shares_of([b"a", b"b", b"a"], {"train": 0.5, "test": 0.5}).tolist()
    [1, 0, 1]
    """
    digests = b"".join([hashlib.sha256(key).digest() for key in keys])
    fractions = np.frombuffer(digests, ">u8")[::4] / 2.0**64
    ends = np.cumsum(list(shares.values()), dtype=np.float64)
    return np.searchsorted(ends[:-1] / ends[-1], fractions, side="right")


def _column_of(rows: Rows, name: str) -> Any:
    names = rows.table.column_names
    if name not in names:
        raise UsageError(f"there is no column {name!r} to split by{did_you_mean(name, names)}")
    return rows.table.column(names.index(name))


def _as_bytes(column: Any) -> Any:
    return _as_text(column).cast(pa.large_binary())


def _as_text(column: Any) -> Any:
    array = unwrapped(one_array(column))
    if pa.types.is_nested(array.type) or arrow_types.stored_as(array.type) is None:
        texts = [json.dumps(_without_nulls(value), default=repr) for value in array.to_pylist()]
        return pa.array(texts, pa.large_string())
    array = arrow_types.to_stored(array)
    return array if arrow_types.is_bytes(array.type) else array.cast(pa.large_string())


def _without_nulls(value: Any) -> Any:
    """A struct gains null fields when other rows gain keys, which must not move this row."""
    if isinstance(value, dict):
        return {key: _without_nulls(value[key]) for key in sorted(value) if value[key] is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
