"""NumPy batches, and their place in a run."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...features.columns.backends import NUMPY
from ...features.columns.types import cut_rows
from ...records.metadata.dataset_info import DatasetInfo
from ..order.options import OrderOptions
from ..order.read_plan import Plan
from ..order.saved_state import States
from .batch_format import BatchFormat
from .resumable_iterators import Resuming


class Batches(Iterator[Any]):
    """An iterator over NumPy batches, which knows where it is.

    After an error, the next call tries the same batch again.
    """

    def __init__(
        self,
        plan: Plan,
        finish: BatchFormat,
        options: OrderOptions,
        info: DatasetInfo | None = None,
    ) -> None:
        self._plan, self._state = plan, States(plan, options, info)
        self._batches = Resuming(functools.partial(_batches, plan, finish), lambda batch: 1)

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        """The number of batches from the start, whether or not they have been taken."""
        count = self._plan.batch_count
        if count is None:
            raise TypeError("batches that repeat without end have no length")
        return count

    @property
    def state(self) -> dict[str, int]:
        """A few numbers, ready for JSON, from which `state=` goes on with the next batch."""
        return self._state.after(self._batches.position)


def _batches(plan: Plan, batch_format: BatchFormat, taken: int) -> Iterator[Any]:
    view, size = batch_format.view, plan.batch_size
    for window in plan.windows(plan.epoch, taken):
        for count, column in view.in_groups(view.columns, window, size):
            bounds = np.array([*range(0, count, size), count])
            for part in cut_rows(column, bounds) if count > size else [column]:
                yield batch_format.batch(part, NUMPY)
