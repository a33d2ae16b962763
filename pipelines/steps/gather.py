"""What packed rows and windows share: both are made of the items of other examples."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...features import FeatureConnector, Sequence, Tensor, Video
from ...features.columns.error_paths import among_rows
from ...features.columns.types import Column, Deferred, Lists, Masked
from ...features.deferred import deferred, is_container, no_values, to_decoded
from ...records.buffers import Positions
from ...records.errors import MismatchError
from ...records.example.value_lists import offsets_of
from ...records.record_batch import Records
from ..parsers.parser import Parser
from ..sources.source import Picks, Source, Visit
from .view import View

_BYTES_AT_ONCE = 4 << 20


class Gathered(NamedTuple):
    """A few examples, each read once, and the requests that they answer.

    Attributes:
        requests: The places of those requests among all.
        rows: For each of them, the row of `column` that it asked for.
        picks: The examples, should they have to be read again.
    """

    requests: Positions
    rows: Positions
    column: Any
    picks: Picks


@dataclass(frozen=True, kw_only=True)
class GatheringParser(Parser, abc.ABC):
    """Makes the rows that placeholders stand for, from the examples of `source` and `view`."""

    source: Source
    view: View

    runs_in_graph: ClassVar[bool] = False
    # The method of `Dataset` that errors name.
    operation: ClassVar[str]

    @property
    def is_thread_safe(self) -> bool:
        return self.view.is_thread_safe

    @property
    def is_random(self) -> bool:
        return self.view.is_random

    @property
    def joined(self) -> list[Source]:
        return self.view.joined

    def columns(self, records: Records) -> Column:
        return to_decoded(self.features, self.deferred_columns(records))

    def deferred_columns(self, records: Records) -> Column:
        if not len(records):
            return no_values(self.features)
        return self._made(records.marks(0), records.marks(1))

    @abc.abstractmethod
    def _made(self, rows: Positions, salts: Positions) -> Column:
        """The deferred column of some rows, numbered through all splits."""

    @functools.cached_property
    def _needed_view(self) -> View:
        return self.view

    def _groups(self, records: Records) -> Iterable[Records]:
        """Examples that are small enough to be read together."""
        return self._needed_view.groups(records)

    def _gathered(
        self, examples: Positions, salts: Positions, owners: Positions
    ) -> Iterator[Gathered]:
        """Reads the examples of some requests in stored order, and holds only a few at a time.

        Args:
            owners: The row that each request is for, which an error is then about.
        """
        salts = salts if self.is_random else np.zeros_like(salts)
        order = np.lexsort((salts, examples)) if self.is_random else np.argsort(examples)
        examples, salts = examples[order], salts[order]
        is_new = np.ones(len(order), np.bool_)
        is_new[1:] = (examples[1:] != examples[:-1]) | (salts[1:] != salts[:-1])
        rows, firsts = np.cumsum(is_new) - 1, np.append(np.flatnonzero(is_new), len(order))
        picks, start = self.source.pick(examples[is_new], Visit(salts[is_new])), 0
        for part in picks.in_parts(_BYTES_AT_ONCE):
            for records in self._groups(part):
                stop = start + len(records)
                with among_rows(owners[order[firsts[start:stop]]]):
                    column = self._needed_view.deferred_columns(records)
                asked = slice(firsts[start], firsts[stop])
                yield Gathered(order[asked], rows[asked] - start, column, picks[start:stop])
                start = stop

    def _require_lengths(
        self, group: Gathered, path: str, found: Positions, scanned: Positions
    ) -> None:
        """Refuses a request whose example is not as long as the index says."""
        if (differs := found != scanned).any():
            at, operation = int(differs.argmax()), self.operation
            error = MismatchError(
                f"its length is {found[at]:,}, and was {scanned[at]:,} when {operation} was "
                f"called; a function before {operation} must give the same lengths every time, so "
                "write its results first if they vary",
                int(group.rows[at]),
                (path,),
            )
            raise group.picks.read().locate(error)

    def _explain(self, picks: Picks) -> Callable[[], None]:
        """What decodes these examples whole, so that an error says where the damage is."""
        view = self._needed_view

        def explain() -> None:
            for _ in view.in_groups(view.columns, picks.read()):
                pass

        return explain


def item_of(feature: FeatureConnector) -> FeatureConnector | None:
    """One item along the first axis, if the feature is a list or an array of like items."""
    if isinstance(feature, Sequence) and (is_container(feature) or isinstance(feature, Video)):
        return feature.feature
    shape = feature.shape
    if isinstance(shape, dict) or not shape or None in shape[1:]:
        return None
    return Tensor(shape=shape[1:], dtype=feature.dtype)


def as_lists(
    feature: FeatureConnector, column: Any, explain: Callable[[], object] = lambda: None
) -> Lists:
    """The deferred column of such a feature as lists of its items. A missing value has none."""
    if isinstance(column, Masked):
        lists = as_lists(feature, column.values, explain)
        return Lists(lists.values, lists.offsets[offsets_of(column.present)])
    if isinstance(column, Deferred) and isinstance(feature, Video):
        clips: Any = column.stored
        return Lists(deferred(feature.feature, clips.values, explain), clips.offsets)
    if isinstance(column, Deferred):
        column = column.decoded
    if isinstance(column, Lists):
        return column
    count, length, *inner = column.shape
    return Lists(column.reshape(count * length, *inner), np.arange(count + 1) * length)
