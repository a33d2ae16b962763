"""An example for each step of an episode, with the steps around it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.columns.allowance import Allowance
from ...features.columns.backends import NUMPY
from ...features.columns.types import Column, Deferred, Lists, concatenate, pick, take_rows
from ...features.deferred import as_deferred, deferred, leafwise
from ...records.buffers import Positions
from ...records.example.value_lists import Offsets
from ...records.record_batch import Records
from ..decoded_size import Growth, when_made
from ..feature_paths import NestedFeature, paths_of
from ..sources.combined import back_in_order
from .gather import Gathered, GatheringParser, as_lists
from .select import Select, leaf_paths
from .view import View

Keys = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Cuts:
    """Where the windows lie, and what they hold.

    Attributes:
        offsets: The number of steps before each episode, and then of all.
        history: How many steps a window has before its own.
        lengths: For each feature that is cut, and each mask, the number of steps in a window.
        masks: Those that are masks.
    """

    offsets: Offsets
    history: int
    lengths: Mapping[Keys, int]
    masks: frozenset[Keys]


class _Places(NamedTuple):
    """For some windows, the step that each is for, and the length of its episode."""

    steps: Positions
    totals: Positions


@dataclass(frozen=True, kw_only=True)
class WindowsParser(GatheringParser):
    """Cuts windows out of episodes while their media are still stored bytes."""

    cuts: Cuts

    operation = "windows"

    @functools.cached_property
    def _needed_view(self) -> View:
        return self.view.narrowed(frozenset(leaf_paths(self.features)))

    @functools.cached_property
    def _found(self) -> dict[Keys, NestedFeature]:
        return {found.keys: found for found in paths_of(self._needed_view.features).values()}

    @functools.cached_property
    def growth(self) -> Growth:
        """The size of a window in memory, from the stored size of its episode."""
        return when_made(self.features.shape, self.features.dtype)

    def weights(self, records: Records) -> Positions:
        episodes, _ = self._places(records.marks(0))
        # A placeholder's own size stands for the bytes that the window keeps of its episode.
        sizes = self.source.pick(episodes).sizes() if self.growth.ratio else episodes * 0
        return self.growth.of(sizes) + records.lengths

    def _groups(self, records: Records) -> Iterable[Records]:
        return [records] if self._leaves_episodes_stored else super()._groups(records)

    @functools.cached_property
    def _leaves_episodes_stored(self) -> bool:
        """An array of steps is decoded before it is cut, and so is what a step looks at."""
        view = self._needed_view
        cut = (found.feature for keys, found in self._found.items() if keys in self.cuts.lengths)
        return (
            view.runs_in_graph
            and all(isinstance(step, Select) for step in view.needed_steps)
            and all(isinstance(feature, Sequence) for feature in cut)
        )

    def _places(self, rows: Positions) -> tuple[Positions, _Places]:
        offsets = self.cuts.offsets
        episodes = np.searchsorted(offsets, rows, side="right") - 1
        starts = offsets[episodes]
        return episodes, _Places(rows - starts, offsets[episodes + 1] - starts)

    def _made(self, rows: Positions, salts: Positions) -> Column:
        # Each step of a window takes an index, whatever it holds.
        Allowance("have windows of").spend(8 * max(self.cuts.lengths.values()) * len(rows))
        episodes, places = self._places(rows)
        columns, requests = [], []
        for group in self._gathered(episodes, salts, np.arange(len(rows))):
            own = _Places(places.steps[group.requests], places.totals[group.requests])
            columns.append(self._column(self.features, (), group, own))
            requests.append(group.requests)
        order, column = back_in_order(requests), concatenate(columns)
        return column if (order[1:] > order[:-1]).all() else take_rows(column, order)

    def _column(self, feature: Any, keys: Keys, group: Gathered, places: _Places) -> Column:
        length, explain = self.cuts.lengths.get(keys), self._explain(group.picks)
        if length is None:
            if any(below[: len(keys)] == keys for below in self.cuts.lengths):
                assert isinstance(feature, FeaturesDict)
                return {n: self._column(f, (*keys, n), group, places) for n, f in feature.items()}
            return _taken(feature, pick(group.column, keys, NUMPY), group.rows, explain)
        wanted = places.steps[:, None] + np.arange(length) - self.cuts.history
        nearest = wanted.clip(0, places.totals[:, None] - 1)
        if keys in self.cuts.masks:
            mask: Column = wanted == nearest
            return mask
        lists = as_lists(self._found[keys].feature, pick(group.column, keys, NUMPY), explain)
        starts = lists.offsets[group.rows]
        found = lists.offsets[group.rows + 1] - starts
        self._require_lengths(group, "/".join(keys), found, places.totals)
        items = _taken(feature.feature, lists.values, (starts[:, None] + nearest).ravel(), explain)
        return Lists(items, np.arange(len(starts) + 1) * length, length)


def _taken(
    feature: FeatureConnector, column: Column, rows: Positions, explain: Callable[[], object]
) -> Column:
    """Rows of a deferred column. Of what is stored, only they are kept, and each decoded once."""
    stored = set()

    def unwrap(path: str, leaf: FeatureConnector, values: Column) -> Column:
        if not (isinstance(values, Deferred) and values.is_stored):
            return as_deferred(leaf, values)
        stored.add(path)
        return values.stored

    def wrap(path: str, leaf: FeatureConnector, values: Column) -> Column:
        return deferred(leaf, values, explain) if path in stored else values

    column = leafwise(unwrap, feature, column)
    if not stored:
        return take_rows(column, rows)
    distinct, places = np.unique(rows, return_inverse=True)
    column = leafwise(wrap, feature, take_rows(column, distinct))
    return column if np.array_equal(distinct, rows) else take_rows(column, places)
