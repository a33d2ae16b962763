"""NumPy batches, and their place in a run."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from ...features.columns.backends import NUMPY
from ...features.columns.types import cut_rows
from ...records.arguments import as_count, as_flag
from ...records.errors import UsageError
from ...records.metadata.dataset_info import DatasetInfo
from ..order.read_plan import OrderOptions, Plan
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
        self._plan, self._options, self._info = plan, options, info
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
        plan = self._plan
        return {
            "seed": plan.seed,
            "epoch": plan.epoch,
            "start": plan.start + self._batches.position,
            "setup": self._setup,
        }

    @functools.cached_property
    def _setup(self) -> int:
        return _with_content(_setup(self._plan, self._options), self._plan, self._info)


def _batches(plan: Plan, batch_format: BatchFormat, taken: int) -> Iterator[Any]:
    view, size = batch_format.view, plan.batch_size
    for window in plan.windows(plan.epoch, taken):
        for count, column in view.in_groups(view.columns, window, size):
            bounds = np.array([*range(0, count, size), count])
            for part in cut_rows(column, bounds) if count > size else [column]:
                yield batch_format.batch(part, NUMPY)


def resumed(options: OrderOptions, state: Mapping[str, int]) -> OrderOptions:
    """The options that go on from a saved `Batches.state`."""
    if not isinstance(state, Mapping) or state.keys() != {"seed", "epoch", "start", "setup"}:
        raise UsageError(f"state must be the .state of an earlier batches(), found {state!r}")
    saved = {name: as_count(f"state[{name!r}]", value, 0) for name, value in state.items()}
    # The call that saved the state may be repeated, with its own options or their defaults.
    allowed: dict[str, Container[int]] = {
        "epoch": (0, saved["epoch"]),
        "start": range(saved["start"] + 1),
    }
    if as_flag("shuffle", options.get("shuffle")):
        allowed["seed"] = (saved["seed"],)
    for name, values in allowed.items():
        given = options.get(name)
        if given is not None and as_count(name, given, 0) not in values:
            raise UsageError(
                f"{name}={given} contradicts the state, whose {name} is {saved[name]}; "
                f"leave out {name}= or state="
            )
    return {**options, "seed": saved["seed"], "epoch": saved["epoch"], "start": saved["start"]}


def check_state(
    plan: Plan, options: OrderOptions, info: DatasetInfo | None, state: Mapping[str, int]
) -> None:
    """Refuses a state that would lead to other examples here."""
    setup = _setup(plan, options)
    # The first release saved states that say nothing of the content.
    if state["setup"] not in (setup, _with_content(setup, plan, info)):
        raise UsageError(
            "this state was saved from other files, or with another batch size, shuffle, number "
            "of shards, drop_remainder or bucketing"
        )


def _with_content(setup: int, plan: Plan, info: DatasetInfo | None) -> int:
    """Adds the shards' checksums or, where none are stored, how the first file begins."""
    splits = info.splits.values() if info else ()
    stored = {shard.name: shard.checksum for split in splits for shard in split.shards}
    files = [span.file for span in plan.source.store.spans]
    marks: list[Any] = [stored.get(file.location.name) for file in files]
    if not all(marks):
        marks.append(files[0].mark)
    return zlib.crc32(repr(marks).encode(), setup)


def _setup(plan: Plan, options: OrderOptions) -> int:
    # Neither the folder nor the shard's index counts: data moves, and one host saves for all.
    bucketing = options.get("bucket_by") and (options.get("bucket_by"), plan.bucket_window)
    buffer = plan.shuffle and not plan.source.store.seekable and plan.buffer
    order = plan.batch_size, plan.shuffle, plan.shard[1], plan.drop_remainder, bucketing, buffer
    return zlib.crc32(repr((plan.source.signature, order)).encode())
