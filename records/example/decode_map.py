"""Finding the keys in the maps of many records, in whatever order each has them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..buffers import Bytes, Positions, binary_array, join_ranges, read_at
from ..errors import LimitError
from ..limits import Limits
from .wire import FIELD_1, NonCanonicalEncoding, contents_at, require, split_fields, tags_at

# Columns take memory for every key in every record, whether it is there or not.
_MOST_CELLS = 1 << 28


@dataclass(slots=True)
class Entries:
    """The entries of one map in each of `count` records.

    Attributes:
        count: The number of records.
        keys: The distinct keys.
        ids: Each entry's position in `keys`, or None if the entries form a full table, with a row
            per key and a column per record.
        owners: Each entry's record.
        values: The position of each entry's value field.
        stops: The byte after each entry's last.
    """

    count: int
    keys: list[str]
    ids: Positions | None
    owners: Positions
    values: Positions
    stops: Positions

    def tabulate(self, keys: Sequence[str], *columns: NDArray[Any]) -> list[NDArray[Any]]:
        """Each of `columns`, which have an item per entry, as a table of `keys` by records.

        A record without the key has 0.
        """
        shape = (len(keys), self.count)
        known = {key: row for row, key in enumerate(self.keys)}
        if self.ids is None and all(key in known for key in keys):
            rows = [known[key] for key in keys]
            return [column.reshape(len(known), self.count)[rows] for column in columns]
        # Entries of other keys land in a spare row.
        wanted = {key: row for row, key in enumerate(keys)}
        firsts = np.array([wanted.get(key, len(keys)) for key in self.keys], np.int64) * self.count
        cells = np.repeat(firsts, self.count) if self.ids is None else firsts.take(self.ids)
        cells += self.owners
        size = len(keys) * self.count
        tables = [np.zeros(size + self.count, column.dtype) for column in columns]
        for table, column in zip(tables, columns, strict=True):
            table[cells] = column
        if self.ids is not None:
            filled = np.zeros(size + self.count, np.bool_)
            filled[cells] = True
            if np.count_nonzero(filled[:size]) != np.count_nonzero(cells < size):
                distinct, repeats = np.unique(cells[cells < size], return_counts=True)
                raise NonCanonicalEncoding(distinct[repeats > 1] % self.count)
        return [table[:size].reshape(shape) for table in tables]

    def key_ids(self) -> Positions:
        """Each entry's position in `keys`."""
        return np.repeat(np.arange(len(self.keys)), self.count) if self.ids is None else self.ids

    def all_keys(self) -> list[str]:
        """The keys in order, for a column each. Refused if nearly every record has its own."""
        if len(self.keys) * self.count > max(_MOST_CELLS, 8 * len(self.owners)):
            raise LimitError(
                f"{self.count:,} records have {len(self.keys):,} distinct keys between them, too "
                "sparse to hold as columns; pass features= with the keys to read"
            )
        return sorted(self.keys)


def read_entries(data: Bytes, starts: Positions, stops: Positions, limits: Limits) -> Entries:
    """Splits the map between each start and stop into entries, and identifies their keys."""
    count = len(starts)
    fields = split_fields(data, starts, stops)
    key_starts, key_stops = contents_at(data, fields.starts)
    require((tags_at(data, fields.starts) == FIELD_1) & (key_stops < fields.stops), fields.owners)
    names, ids = None, None
    if fields.ranks is None and count:
        names = _keys_in_one_order(data, key_starts, key_stops, count)
    if names is None:
        names, ids = _keys_in_any_order(data, key_starts, key_stops)
    entries = Entries(count, [], ids, fields.owners, key_stops, fields.stops)
    if len(names) > limits.keys:
        error = limits.refusal("keys", f"the records have {len(names):,} distinct keys")
        error.index = int(fields.owners[entries_of(entries, limits.keys)][0])
        raise error
    for name in names:
        try:
            entries.keys.append(name.decode())
        except UnicodeDecodeError:
            raise NonCanonicalEncoding(
                fields.owners[entries_of(entries, len(entries.keys))]
            ) from None
    return entries


def entries_of(entries: Entries, key_id: int) -> Any:
    """An index for the entries that have one key."""
    if entries.ids is None:
        return slice(key_id * entries.count, (key_id + 1) * entries.count)
    return entries.ids == key_id


def _keys_in_one_order(
    data: Bytes, starts: Positions, stops: Positions, count: int
) -> list[bytes] | None:
    """The keys of the first record, if every record has just those, once each, in that order."""
    sizes = (stops - starts).reshape(-1, count)
    if (sizes != sizes[:, :1]).any():
        return None
    table = starts.reshape(-1, count)
    for size in set(sizes[:, 0].tolist()):
        rows = np.flatnonzero(sizes[:, 0] == size)
        words = (size + 7) // 8
        if words:
            found = read_at(data, table[rows].ravel(), f"V{8 * words}").view(np.uint64)
            found[words - 1 :: words] <<= 8 * (-size % 8)
            found = found.reshape(len(rows), count * words)
            if (found[:, words:] != found[:, :-words]).any():
                return None
    view = data.data
    firsts = zip(starts[::count].tolist(), stops[::count].tolist(), strict=True)
    names = [view[start:stop].tobytes() for start, stop in firsts]
    return names if len(set(names)) == len(names) else None


def _keys_in_any_order(
    data: Bytes, starts: Positions, stops: Positions
) -> tuple[list[bytes], Positions]:
    """The distinct keys, and the position among them of each entry's."""
    if not len(starts):
        return [], starts
    encoded = binary_array(*join_ranges(data, starts, stops)).dictionary_encode()
    ids = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(starts))
    return encoded.dictionary.to_pylist(), ids.astype(np.int64)
