"""What every step of a view can do."""

from __future__ import annotations

import abc
from typing import TypeAlias

from ...features import FeatureConnector
from ...features.columns.backends import Backend
from ...features.columns.types import Column
from ...records.buffers import Positions
from ...records.record_batch import Records
from ..sources.source import Source

Paths: TypeAlias = frozenset[str]


class Step(abc.ABC):
    """Turns a column into another with the same rows.

    Attributes:
        features: What the step gives.
        operation: The method of `Dataset` that errors name, for a step that only Python runs.
        runs_in_graph: Whether it has `apply_tf`.
        takes_stored: Whether it works from the stored form of `Deferred` values.
        decodes: Whether it may decode values that are much larger than they are stored.
        keeps_records: Whether `Dataset.records` still gives the records as they are stored.
        is_validated: Whether what it adds has passed the checks of a write.
        is_random: Whether its results depend on the seed and the epoch.
        is_thread_safe: Whether it runs no code of a user's, so that threads may apply it at once.
        inputs: The paths that it reads.
    """

    features: FeatureConnector
    operation: str
    runs_in_graph = False
    takes_stored = False
    decodes = False
    keeps_records = False
    is_validated = True
    is_random = False
    is_thread_safe = False
    inputs: tuple[str, ...] = ()

    @abc.abstractmethod
    def apply(self, column: Column, records: Records) -> Column:
        """The step's NumPy column. Both may hold `Deferred` values, and lack unwanted features."""

    def apply_tf(self, column: Column, backend: Backend) -> Column:
        """The same in a graph."""
        raise NotImplementedError

    @abc.abstractmethod
    def narrowed(self, wanted: Paths) -> tuple[Step | None, Paths]:
        """A step that gives at least the `wanted` paths, if one is needed; and what it needs."""

    @property
    def joined(self) -> list[Source]:
        """The other side of each join in it."""
        return []

    def for_stored(self) -> Step:
        """The same step for a reader of stored columns."""
        return self

    def weights(self, records: Records) -> Positions | int:
        """A bound on the bytes that the step adds for each record."""
        return 0
