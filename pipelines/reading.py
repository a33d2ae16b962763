"""One split of a dataset: which records it holds, and what it makes of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from ..features.columns.types import Column
from ..records.errors import ExampleError
from ..records.record_batch import Records
from .sources.source import Source
from .steps.select import Selection
from .steps.view import View
from .threaded_decoding import scanned

_T = TypeVar("_T")


class Reading(NamedTuple):
    """What the operations, and the layers above this one, work on. Users have no need of it."""

    source: Source
    view: View

    def select(self, selection: Selection | None) -> Reading:
        """The same rows with some features only."""
        return Reading(self.source, self.view.select(selection))

    def scan(self) -> Iterator[tuple[int, Column]]:
        """All rows in order, a few megabytes at a time: how many, and their column."""
        return scanned(self.view, self.source.blocks())

    def scan_with(self, decode: Callable[[Records], _T]) -> Iterator[tuple[int, _T]]:
        """The same with any method of the view, on one thread."""
        for block in self.source.blocks():
            yield from self.view.in_groups(decode, block)


class Readings(NamedTuple):
    """All the splits that an operation applies to.

    Attributes:
        chosen: The split string that chose the only one, if any did.
    """

    sources: Mapping[str, Source]
    view: View
    chosen: str | None

    def each(self, work: Callable[[Reading], _T]) -> dict[str, _T]:
        """The result of `work` on each split. An error about an example names its split."""
        results = {}
        for name, source in self.sources.items():
            try:
                results[name] = work(Reading(source, self.view))
            except ExampleError as error:
                error.split = name if self.chosen is None else self.chosen
                raise
        return results
