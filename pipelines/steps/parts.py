"""Reading the records of several datasets, each in its own way, as one column."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ...features import LabeledImage
from ...features.columns.error_paths import among_rows
from ...features.columns.types import Column, concatenate, take_rows
from ...features.conversion.widen import Widening, widening
from ...features.deferred import no_values, to_decoded
from ...records.buffers import Positions
from ...records.record_batch import Records
from ..feature_paths import paths_of
from ..parsers.parser import Parser
from ..sources.combined import back_in_order, grouped
from ..sources.source import Source
from .select import leaf_paths
from .view import View


@dataclass(frozen=True, kw_only=True)
class PartsParser(Parser):
    """Gives each record to the view that its mark names, and widens that to the common features.

    Attributes:
        drops_nothing: Whether those were chosen to hold every feature of every view.
    """

    views: tuple[View, ...]
    marks_at: int
    drops_nothing: bool

    runs_in_graph: ClassVar[bool] = False

    @property
    def is_random(self) -> bool:
        return any(view.is_random for view in self.views)

    @property
    def is_thread_safe(self) -> bool:
        return all(view.is_thread_safe for view, _ in self._readers)

    def __getstate__(self) -> dict[str, Any]:
        # They hold functions, and are quick to find again.
        return {name: value for name, value in vars(self).items() if name != "_readers"}

    @functools.cached_property
    def _readers(self) -> list[tuple[View, Widening]]:
        readers = []
        for view in self.views:
            known = paths_of(view.features)
            paths = (_nearest(path, known) for path in leaf_paths(self.features))
            narrow = view.narrowed(frozenset(path for path in paths if path is not None))
            readers.append((narrow, widening(narrow.features, self.features)))
        return readers

    @property
    def joined(self) -> list[Source]:
        return [source for view in self.views for source in view.joined]

    def for_stored(self) -> Parser:
        # A mask is decoded in order to number its classes anew.
        if any(isinstance(feature, LabeledImage) for _, feature in self.features.walk()):
            return self
        return replace(self, views=tuple(view.for_stored for view in self.views))

    def weights(self, records: Records) -> Positions:
        weights = np.empty(len(records), np.int64)
        for view, _, at in self._parts(records):
            weights[at] = view.weights(records.take(at))
        return weights

    def columns(self, records: Records) -> Column:
        return to_decoded(self.features, self.deferred_columns(records))

    def deferred_columns(self, records: Records) -> Column:
        if not len(records):
            return no_values(self.features)
        columns, places = [], []
        for view, widen, at in self._parts(records):
            with among_rows(at):
                columns.append(widen(view.deferred_columns(records.take(at)), len(at)))
            places.append(at)
        order, column = back_in_order(places), concatenate(columns)
        return column if (order[1:] > order[:-1]).all() else take_rows(column, order)

    def _parts(self, records: Records) -> Iterator[tuple[View, Widening, Positions]]:
        for number, at in grouped(records.marks(self.marks_at)):
            yield *self._readers[number], at


def _nearest(path: str, known: Any) -> str | None:
    """A part that lacks a feature still says how many items the Sequence around it has."""
    while path and path not in known:
        if not (path := path.rpartition("/")[0]):
            return None
    return path
