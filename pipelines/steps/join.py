"""Adding the features of another dataset's rows."""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import NDArray

from ...features import FeaturesDict
from ...features.columns.backends import NUMPY
from ...features.columns.error_paths import among_present
from ...features.columns.types import Column, Masked, pick
from ...features.deferred import no_values
from ...records.buffers import Positions
from ...records.errors import SchemaError
from ...records.record_batch import Records
from ..feature_paths import overlaps
from ..sources.source import Picks, Source, Visit
from .step import Paths, Step
from .view import View


class Join(Step):
    """Reads, for each record, the row of another dataset that its mark names.

    Args:
        optional: Whether some marks name no row.
    """

    operation = "join"

    def __init__(
        self, before: FeaturesDict, source: Source, view: View, *, marks_at: int, optional: bool
    ) -> None:
        self._source, self._marks_at, self._optional = source, marks_at, optional
        self._view, added = view.as_dict()
        if clashes := [name for name in added if name in before]:
            raise SchemaError(
                f"both sides of the join have {', '.join(map(repr, clashes))}; remove one with "
                "drop, or rename it with select"
            )
        self._names = tuple(added)
        self.features = before | {
            name: f._as_optional() if optional else f for name, f in added.items()
        }
        self.is_validated, self.is_random = view.is_validated, view.is_random
        self.is_thread_safe = view.is_thread_safe

    def narrowed(self, wanted: Paths) -> tuple[Step | None, Paths]:
        if "" in wanted:
            return self, wanted
        if not any(overlaps(name, wanted) for name in self._names):
            return None, wanted
        step = copy.copy(self)
        step._view = self._view.narrowed(wanted)
        step.is_thread_safe = step._view.is_thread_safe
        return step, wanted

    @property
    def joined(self) -> list[Source]:
        return [self._source, *self._view.joined]

    def for_stored(self) -> Step:
        step = copy.copy(self)
        step._view = self._view.for_stored
        return step

    def weights(self, records: Records) -> Positions:
        picks, present = self._picks(records)
        weights = np.zeros(len(records), np.int64)
        if len(picks):
            weights[present] = self._view.weights(picks.outline())
        return weights

    def apply(self, column: Column, records: Records) -> Column:
        assert isinstance(column, dict)
        picks, present = self._picks(records)
        with among_present(present):
            view = self._view
            added = view.deferred_columns(picks.read()) if len(picks) else no_values(view.features)
        assert isinstance(added, dict)
        if not self._optional:
            return column | added
        return column | {name: pick(Masked(added, present), [name], NUMPY) for name in added}

    def _picks(self, records: Records) -> tuple[Picks, NDArray[np.bool_]]:
        rows, salts = (records.marks(self._marks_at + n) for n in (0, 1))
        present = rows >= 0
        return self._source.pick(rows[present], Visit(salts[present])), present
