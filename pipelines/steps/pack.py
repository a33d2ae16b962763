"""Rows of a fixed length, each filled with the items of several examples."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...features import FeatureConnector, Tensor
from ...features.columns.allowance import Allowance
from ...features.columns.types import Column, Lists
from ...features.deferred import to_decoded
from ...records.buffers import Positions, join_ranges
from ...records.example.value_lists import offsets_of
from ...records.record_batch import Records
from ..decoded_size import when_made
from ..sources.combined import back_in_order
from .gather import GatheringParser, as_lists, item_of
from .select import pruned_column
from .view import View

_COUNTER = np.dtype(np.int32)


class Packed(NamedTuple):
    """One feature of a packed row.

    Attributes:
        lane: Features of one lane give an example the same places in the row.
        filler: What pads it.
    """

    path: str
    lane: int
    filler: Any

    def features(self, feature: FeatureConnector, length: int) -> dict[str, FeatureConnector]:
        """What becomes of the feature in rows of that length."""
        counter = Tensor(shape=(length,), dtype=_COUNTER)
        return {
            self.path: Tensor(shape=(length, *feature.shape[1:]), dtype=feature.dtype),
            f"{self.path}_segment_ids": counter,
            f"{self.path}_positions": counter,
        }


@dataclass(frozen=True, eq=False)
class Pieces:
    """What each row holds. A piece is an example, or one of the parts that a long one is cut into.

    Attributes:
        counts: The number of pieces before each row, and then of all.
        examples: The example of each piece.
        parts: Which of its parts the piece is.
        lengths: The length of the whole example in each lane.
    """

    counts: NDArray[Any]
    examples: NDArray[Any]
    parts: NDArray[Any]
    lengths: NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class PackParser(GatheringParser):
    """Copies pieces into their rows.

    Attributes:
        view: Gives the packed features, each named by its path.
        capacities: The length of a row in each lane.
    """

    packed: tuple[Packed, ...]
    capacities: tuple[int, ...]
    pieces: Pieces

    operation = "pack"

    @property
    def row_bytes(self) -> int:
        """The size of a row in memory."""
        return when_made(self.features.shape, self.features.dtype).fixed

    def weights(self, records: Records) -> Positions:
        return np.full(len(records), self.row_bytes)

    def _made(self, rows: Positions, salts: Positions) -> Column:
        Allowance("be packed into").spend(self.row_bytes * len(rows))
        firsts = self.pieces.counts[rows].astype(np.int64)
        counts = self.pieces.counts[rows + 1] - firsts
        owners, offsets = np.repeat(np.arange(len(rows)), counts), offsets_of(counts)
        segments = np.arange(len(owners)) - offsets[owners]
        pieces = firsts[owners] + segments
        skipped = self.pieces.parts[pieces, None] * np.array(self.capacities)
        sizes = piece_sizes(self.pieces.lengths[pieces], self.pieces.parts[pieces], self.capacities)

        columns: dict[str, Column] = {}
        items = self._items(pieces, skipped, sizes, salts[owners], owners)
        for (path, lane, filler), (values, starts, own) in zip(self.packed, items, strict=True):
            length = self.capacities[lane]
            ends = offsets_of(sizes[:, lane])
            places = owners * length + ends[:-1] - ends[offsets[owners]]
            # Each piece is followed by padding, which is mostly of no items.
            runs = _by_turns(own, np.diff(places, append=len(rows) * length) - own)
            padding = np.full((length, *values[0].shape[1:]), filler, values[0].dtype)
            counting = np.arange(-length, length, dtype=_COUNTER).clip(0)
            made = {
                path: _joined(np.concatenate([padding, *values]), starts + length, runs),
                f"{path}_segment_ids": np.repeat(_by_turns(segments + 1, 0).astype(_COUNTER), runs),
                f"{path}_positions": _joined(counting, np.full(len(own), length), runs),
            }
            columns |= {n: a.reshape(len(rows), length, *a.shape[1:]) for n, a in made.items()}
        return pruned_column(self.features, columns)

    def _items(
        self,
        pieces: Positions,
        skipped: Positions,
        sizes: Positions,
        salts: Positions,
        owners: Positions,
    ) -> list[tuple[list[NDArray[Any]], Positions, Positions]]:
        """For each feature: arrays with the pieces' items; and where and how many each has."""
        examples = self.pieces.examples[pieces].astype(np.int64)
        values: list[list[NDArray[Any]]] = [[] for _ in self.packed]
        counts: list[list[Positions]] = [[] for _ in self.packed]
        requests = []
        for group in self._gathered(examples, salts, owners):
            at = group.requests
            lists = item_lists(self.view, group.column)
            found = lane_lengths(self.packed, lists)[group.rows]
            for number, (path, lane, _) in enumerate(self.packed):
                scanned = self.pieces.lengths[pieces[at], lane]
                self._require_lengths(group, path, found[:, lane], scanned)
                offsets = lists[number].offsets
                stops = offsets[group.rows + 1]
                starts = np.minimum(offsets[group.rows] + skipped[at, lane], stops)
                own = np.minimum(stops - starts, sizes[at, lane])
                items = np.asarray(lists[number].values)
                is_whole = own.sum() == len(items) and (starts == offsets_of(own)[:-1]).all()
                counts[number].append(own)
                values[number].append(items if is_whole else _ranges(items, starts, own))
            requests.append(at)
        order = back_in_order(requests)
        return [
            (arrays, offsets_of(own)[order], own[order])
            for arrays, own in zip(values, map(np.concatenate, counts), strict=True)
        ]


def item_lists(view: View, column: Any) -> list[Lists]:
    """Each feature of the view's deferred column as lists over one array of its items."""
    found = []
    for path, feature in view.features.items():  # type: ignore[attr-defined]
        lists, item = as_lists(feature, column[path]), item_of(feature)
        assert item is not None
        items: Any = to_decoded(item, lists.values)
        while isinstance(items, Lists):
            items = items.values
        found.append(Lists(items.reshape(lists.offsets[-1], *item.shape), lists.offsets))
    return found


def lane_lengths(packed: tuple[Packed, ...], lists: list[Lists]) -> Positions:
    """For each example and lane, the length of its longest feature there."""
    lengths = np.zeros((len(lists[0].offsets) - 1, packed[-1].lane + 1), np.int64)
    for (_, lane, _), own in zip(packed, lists, strict=True):
        np.maximum(lengths[:, lane], np.diff(own.offsets), out=lengths[:, lane])
    return lengths


def piece_sizes(
    lengths: NDArray[Any], parts: NDArray[Any], capacities: tuple[int, ...]
) -> Positions:
    """The room that each piece takes in each lane."""
    most = np.array(capacities)
    sizes: Positions = (lengths.astype(np.int64) - parts[:, None] * most).clip(0, most)
    return sizes


def _by_turns(even: Positions, odd: Positions | int) -> Positions:
    both = np.empty(2 * len(even), np.int64)
    both[::2], both[1::2] = even, odd
    return both


def _joined(items: NDArray[Any], starts: Positions, runs: Positions) -> NDArray[Any]:
    """By turns, a run of items from each of `starts`, and a run of the padding that comes first."""
    return _ranges(items, _by_turns(starts, 0), runs)


def _ranges(items: Any, starts: Positions, counts: Positions) -> NDArray[Any]:
    """Ranges of an array's rows, end to end."""
    inner = items.shape[1:]
    size = items.itemsize * math.prod(inner)
    data = np.ascontiguousarray(items).reshape(-1).view(np.uint8)
    joined, _ = join_ranges(data, starts * size, (starts + counts) * size)
    rows: NDArray[Any] = joined.view(items.dtype).reshape(counts.sum(), *inner)
    return rows
