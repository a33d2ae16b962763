"""Trying the first few examples of each split, with nothing written."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..features import FeatureConnector
from ..features.tfds import describe_for_tfds
from ..records.io.location import Location
from .description import checked_info
from .engine.chunk_encoder import Encoder
from .engine.chunker import Chunker
from .engine.input_batches import Batch, checked_keys, rows_of, sliceable
from .engine.skip_log import SkipLog
from .engine.stored_form import choose_form
from .messages import warn
from .recipes.builder import entries_of
from .recipes.checked_builder import Recipe
from .result import WriteResult
from .settings import Settings
from .shards.keys import Order, duplicate_error, ranks_of
from .shards.runs import Sizes, Spill


def try_examples(recipe: Recipe, location: Location, settings: Settings, count: int) -> WriteResult:
    """Takes `count` examples of each split as far as a build would before it writes them."""
    started = time.monotonic()
    splits, features = recipe.splits, recipe.features()
    info = checked_info(recipe.info(), features)
    features.to_config()
    list_keys = choose_form(location, features, settings, None).list_keys
    for note in describe_for_tfds(features, list_keys).notes:
        warn(note)
    encoder = Encoder(features, settings.check, settings.skip_bad, list_keys)
    skip_log = SkipLog(settings.skip_bad, lambda count, size: None)
    passed = {}
    for split, items in splits.items():
        spill = _Counter(location, split, recipe.order)
        chunker = Chunker(spill, encoder, skip_log)
        for number, item in enumerate(items):
            if chunker.position < count:
                entries = entries_of(recipe.builder, item)
                chunker.add_keyed(_first(entries, count - chunker.position, features), number)
        chunker.spill_all()
        passed[split] = spill.count
    return WriteResult(
        path=str(location),
        info=info,
        written=passed,
        skipped=skip_log.skipped,
        seconds=time.monotonic() - started,
        dry_run=True,
    )


def _first(entries: Any, count: int, features: FeatureConnector) -> Iterator[Any]:
    for entry in entries:
        if isinstance(entry, Batch):
            values = sliceable(entry.columns, features)
            size = min(len(values), count)
            keys = None if entry.keys is None else checked_keys(entry.keys, len(values))[:size]
            yield Batch(rows_of(values, 0, size), keys)
            count -= size
        else:
            yield entry
            count -= 1
        if count == 0:
            return


class _Counter(Spill):
    """Checks the keys of the records that it is given, and keeps no record."""

    def __init__(self, folder: Location, split: str, order: Order) -> None:
        super().__init__(folder, split, order)
        self.count = 0
        self._seen: dict[bytes, Any] = {}

    def add(self, frames: Any, sizes: Sizes, keys: Sequence[Any], *, positional: bool) -> None:
        self.count += len(sizes)
        if self.order is not Order.GIVEN:
            for key, rank in zip(keys, ranks_of(keys, self.split, self.order), strict=True):
                if rank.tobytes() in self._seen:
                    raise duplicate_error(self.split, [self._seen[rank.tobytes()], key])
                self._seen[rank.tobytes()] = key
