"""NumPy batches, and their place in a run."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...features.columns.backends import NUMPY
from ...features.columns.types import Column, cut_rows
from ...records.metadata.dataset_info import DatasetInfo
from ...records.record_batch import Records
from ..order.options import OrderOptions
from ..order.read_plan import Plan
from ..order.saved_state import States
from ..threaded_decoding import decoded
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
        threads: int | None = None,
    ) -> None:
        del options  # The plan has them, but this signature has been released.
        self._plan, self._state = plan, States(plan, info)
        read_from = functools.partial(_batches, plan, finish, threads)
        self._batches = Resuming(read_from, lambda batch: 1)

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


def _batches(
    plan: Plan, batch_format: BatchFormat, threads: int | None, taken: int
) -> Iterator[Any]:
    size = plan.batch_size

    def batches_of(group: Records, column: Column) -> Iterable[Any]:
        if len(group) <= size:
            return [batch_format.batch(column, NUMPY)]
        # Padding may make these much larger than their column, so each is made when it is due.
        parts = cut_rows(column, np.array([*range(0, len(group), size), len(group)]))
        return (batch_format.batch(part, NUMPY) for part in parts)

    windows = plan.windows(plan.epoch, taken)
    for batches in decoded(batch_format.view, plan, windows, batches_of, threads):
        yield from batches
