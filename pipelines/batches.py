"""NumPy batches, and their place in a run."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..features.backends import NUMPY
from ..features.columns import slice_rows
from ..records.errors import UsageError
from .finishing import Finish
from .plan import OrderOptions, Plan


class Batches(Iterator[Any]):
    """An iterator over NumPy batches, which knows where it is."""

    def __init__(self, plan: Plan, finish: Finish, options: OrderOptions) -> None:
        self._plan, self._options = plan, options
        self._taken = 0
        self._batches = _batches(plan, finish)

    def __next__(self) -> Any:
        batch = next(self._batches)
        self._taken += 1
        return batch

    def __len__(self) -> int:
        """The number of batches from the start, whether or not they have been taken."""
        count = self._plan.batch_count
        if count is None:
            raise TypeError("batches that repeat without end have no length")
        return count

    @property
    def state(self) -> dict[str, int]:
        """A few numbers, ready for JSON, from which `state=` goes on with the next batch."""
        plan = self._plan
        return {
            "seed": plan.seed,
            "epoch": plan.epoch,
            "start": plan.start + self._taken,
            "setup": _setup(plan, self._options),
        }


def _batches(plan: Plan, finish: Finish) -> Iterator[Any]:
    view, size = finish.view, plan.batch_size
    for window in plan.windows(plan.epoch):
        whole = None if view.expands or len(window) <= size else view.columns(window)
        for start in range(0, len(window), size):
            stop = min(start + size, len(window))
            if whole is None:
                yield finish.batch(view.columns(window[start:stop]), NUMPY)
            else:
                yield finish.batch(slice_rows(whole, start, stop, NUMPY), NUMPY)


def resumed(options: OrderOptions, state: Mapping[str, int]) -> OrderOptions:
    """The options that go on from a saved `Batches.state`."""
    if not isinstance(state, Mapping) or state.keys() != {"seed", "epoch", "start", "setup"}:
        raise UsageError(f"state must be the .state of an earlier batches(), found {state!r}")
    return {**options, "seed": state["seed"], "epoch": state["epoch"], "start": state["start"]}


def check_state(plan: Plan, options: OrderOptions, state: Mapping[str, int]) -> None:
    """Refuses a state that would lead to other examples here."""
    if state["setup"] != _setup(plan, options):
        raise UsageError(
            "this state was saved from other files, or with another batch size, shuffle, number "
            "of shards, drop_remainder or bucketing"
        )


def _setup(plan: Plan, options: OrderOptions) -> int:
    # Neither the folder nor the shard's index counts: data moves, and one host saves for all.
    spans = [(span.file.location.name, span.start, span.count) for span in plan.rows.spans]
    bucketing = options.get("bucket_by") and (options.get("bucket_by"), plan.bucket_window)
    buffer = plan.shuffle and not plan.rows.seekable and plan.buffer
    order = plan.batch_size, plan.shuffle, plan.shard[1], plan.drop_remainder, bucketing, buffer
    return zlib.crc32(repr((spans, order)).encode())
