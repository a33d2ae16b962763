"""A reader's place in a run, as a few numbers."""

from __future__ import annotations

import functools
import warnings
import zlib
from collections.abc import Container, Mapping
from typing import Any

from ...records.arguments import as_count
from ...records.errors import DataWarning, UsageError
from ...records.metadata.dataset_info import DatasetInfo
from .options import OrderOptions, as_shuffle
from .read_plan import Plan

_KEYS = {"seed", "epoch", "start", "setup"}
_LANDMARK = {"stretch", "stretch_start"}


class States:
    """The states that a reader of `plan` goes through."""

    def __init__(self, plan: Plan, info: DatasetInfo | None) -> None:
        self._plan, self._info = plan, info

    def after(self, taken: int) -> dict[str, int]:
        """The state when so many batches have been taken."""
        plan = self._plan
        start = plan.start + taken
        state = {"seed": plan.seed, "epoch": plan.epoch, "start": start, "setup": self._setup}
        return state | plan.landmark(start)

    @functools.cached_property
    def _setup(self) -> int:
        return _with_content(_setup(self._plan), self._plan, self._info)


def resumed(options: OrderOptions, state: Mapping[str, int]) -> OrderOptions:
    """The options that go on from a saved `Batches.state`."""
    if not isinstance(state, Mapping) or state.keys() not in (_KEYS, _KEYS | _LANDMARK):
        raise UsageError(f"state must be the .state of an earlier batches(), found {state!r}")
    saved = {name: as_count(f"state[{name!r}]", value, 0) for name, value in state.items()}
    # The call that saved the state may be repeated, with its own options or their defaults.
    allowed: dict[str, Container[int]] = {
        "epoch": (0, saved["epoch"]),
        "start": range(saved["start"] + 1),
    }
    if as_shuffle(options.get("shuffle")):
        allowed["seed"] = (saved["seed"],)
    for name, values in allowed.items():
        given = options.get(name)
        if given is not None and as_count(name, given, 0) not in values:
            warnings.warn(
                f"{name}={given} contradicts the state, whose {name} of {saved[name]} is used; "
                f"leave out {name}= or state=",
                DataWarning,
                stacklevel=4,
            )
    return {**options, "seed": saved["seed"], "epoch": saved["epoch"], "start": saved["start"]}


def check_state(plan: Plan, info: DatasetInfo | None, state: Mapping[str, int]) -> None:
    """Refuses a state that would lead to other examples here."""
    setup = _setup(plan)
    # The first release saved states that say nothing of the content.
    if state["setup"] not in (setup, _with_content(setup, plan, info)):
        raise UsageError(
            "this state was saved from other files, or with another batch size, shuffle, number "
            "of shards, drop_remainder, bucketing or budget; the number of shards may change only "
            "with elastic=True in both runs, and if batch_size times that number stays the same"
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


def _setup(plan: Plan) -> int:
    # Neither the folder nor the shard's index counts: data moves, and one host saves for all.
    return zlib.crc32(repr((plan.source.signature, plan.setup)).encode())
