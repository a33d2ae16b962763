"""The options that choose an order."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any, Literal, TypedDict

from ...features.connectors.features_dict import did_you_mean
from ...records.arguments import as_count, as_flag
from ...records.errors import DataWarning, UsageError


class OrderOptions(TypedDict, total=False):
    """How to go through a dataset. `Dataset.batches` and `Dataset.as_tf` take the same options.

    Attributes:
        shuffle: Read in an order that depends only on `seed` and the epoch. It is a shuffle of
            the whole dataset, except that compressed files are shuffled by shard and buffer.
            "blocks" mixes runs of neighbouring examples, which suits buckets and spinning disks.
        seed: Chooses the shuffle. By default one is drawn at random.
        epoch: The number of the first epoch.
        repeat: The number of epochs, or None for no end. No batch spans two epochs.
        drop_remainder: Leave out each epoch's short last batch. All shards then have the same
            number of batches.
        shard: `(index, count)`: read one of `count` parts, which hold each example once.
        elastic: Deal each global batch, of `batch_size` times `count` examples, out to the shards.
            A state then serves any `count` that gives the same global batch size. All shards have
            the same number of batches, so an epoch's last may be empty on some.
        start: The number of batches to skip, counted from the first epoch.
        bucket_by: A feature's path. Examples with a similar length of it share a batch.
        bucket_window: The number of batches whose examples are sorted together for that.
        budget: With `bucket_by`, the most that a batch's rows times their padded length may be.
            `batch_size` is then the most rows. All shards have the same number of batches.
        shuffle_buffer: The number of examples held to shuffle compressed files.
    """

    shuffle: bool | Literal["blocks"]
    seed: int | None
    epoch: int | None
    repeat: int | None
    drop_remainder: bool
    shard: tuple[int, int] | None
    elastic: bool
    start: int
    bucket_by: str | None
    bucket_window: int
    budget: int | None
    shuffle_buffer: int


def check_options(options: OrderOptions, others: Iterable[str], *, is_random: bool) -> None:
    """Refuses unknown and conflicting options, and warns of those that do nothing alone.

    Args:
        others: The reader's further options, which an unknown name may be a misspelling of.
    """
    known = OrderOptions.__annotations__
    for name in options.keys() - known.keys():
        hint = did_you_mean(name, [*known, *others])
        raise UsageError(f"unknown option {name!r}{hint}; see recordloom.Dataset.batches")
    if options.get("budget") is not None and options.get("bucket_by") is None:
        raise UsageError("budget needs the feature whose length it counts; name it with bucket_by=")
    if "shuffle_buffer" in options and as_shuffle(options.get("shuffle")) == "blocks":
        raise UsageError("shuffle_buffer is for compressed files; shuffle='blocks' takes none")
    idle = []
    if "bucket_window" in options and "bucket_by" not in options:
        idle.append("bucket_window does nothing alone; name a feature with bucket_by=")
    if "shuffle" not in options:
        in_order = "does nothing alone, so the examples come in order; add shuffle=True"
        if "shuffle_buffer" in options:
            idle.append(f"shuffle_buffer {in_order}")
        if options.get("seed") is not None and not is_random:
            idle.append(f"seed {in_order}")
    for message in idle:
        warnings.warn(message, DataWarning, stacklevel=4)


def as_shuffle(shuffle: Any) -> bool | Literal["blocks"]:
    """The option `shuffle`, checked."""
    if not isinstance(shuffle, str):
        return as_flag("shuffle", shuffle)
    if shuffle != "blocks":
        raise UsageError(f"shuffle must be True or False, or 'blocks', not {shuffle!r:.60}")
    return "blocks"


def as_shard(shard: Any) -> tuple[int, int]:
    """The option `shard` as an index and a count."""
    if shard is None:
        return 0, 1
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise UsageError(f"shard must be (index, count), not {shard!r}")
    index, count = (
        as_count("a shard's index", shard[0], 0),
        as_count("the count of shards", shard[1], 1),
    )
    if index >= count:
        raise UsageError(
            f"shard must be (index, count) with the index from 0 to {count - 1}: {shard!r}"
        )
    return index, count
