"""Planning a dataset of windows: its features, and one scan for the length of each episode."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...features import FeatureConnector, FeaturesDict, Sequence, Tensor
from ...features.connectors.features_dict import UnknownFeatureError, did_you_mean
from ...features.deferred import is_container
from ...records.arguments import as_count, require_kind
from ...records.buffers import Positions
from ...records.errors import SchemaError, UsageError
from ...records.example.value_lists import offsets_of
from ..feature_paths import NestedFeature, paths_of
from ..reading import Reading, Readings
from ..sources.combined import end_to_end
from ..sources.placeholders import placeholders
from ..sources.source import Source, checksum
from ..steps.gather import as_lists, item_of
from ..steps.select import leaf_paths, select_inputs
from ..steps.view import View
from ..steps.windows import Cuts, Keys, WindowsParser
from .choose_rows import require_seekable

# Of a window's size in memory, about this part is left when it is stored.
_STORED_SHARE = 1 / 8


def windowed(
    readings: Readings, path: str, size: int, future: Mapping[str, int] | None
) -> tuple[dict[str, Source], View]:
    """The windows of each split, and what reads them."""
    require_kind("path", path, str, "the path of a Sequence")
    size = as_count("size", size, 1)
    splits, (view, before) = readings.sources, readings.view.as_dict()
    select_inputs(before, path)
    known = paths_of(before)
    if item_of(known[path].feature) is None:
        raise SchemaError(
            f"windows needs a Sequence, a Video or an array of steps, and {path!r} is "
            f"{known[path].feature!r:.100}"
        )
    layout = _Layout(known, path, size, future)
    features = layout.members(before, ())
    for source in splits.values():
        require_seekable(source, "they cannot be cut into windows")

    lengths = readings.each(lambda reading: _scanned(reading, known, path))
    offsets = offsets_of(np.concatenate(list(lengths.values())))
    parser = WindowsParser(
        features,
        view.parser.limits,
        trusted=view.is_validated,
        source=end_to_end(list(splits.values())),
        view=view,
        cuts=Cuts(offsets, size - 1, layout.lengths, frozenset(layout.masks)),
    )
    rows = {split: (int(own.sum()), checksum(own)) for split, own in lengths.items()}
    return placeholders(splits, rows, _stored_size(parser)), View(parser)


def _of_each_step(known: Mapping[str, NestedFeature], path: str) -> dict[str, NestedFeature]:
    """The features in the steps, and lists that are named as if they were, as a transform's are."""
    steps = known[path]

    def is_like_steps(feature: FeatureConnector) -> bool:
        return item_of(feature) is not None and _length(feature) == _length(steps.feature)

    return {
        name: found
        for name, found in known.items()
        if _is_within(found.keys, steps.keys)
        or (name.startswith(f"{path}/") and is_like_steps(found.feature))
    }


def _length(feature: FeatureConnector) -> Any:
    return feature.length if isinstance(feature, Sequence) else feature.shape[0]


def _future_steps(inside: Mapping[str, NestedFeature], path: str, future: Any) -> dict[Keys, int]:
    if not isinstance(future, Mapping | None):
        raise UsageError(
            f"future must be a dict from a feature of {path!r} to its number of further steps, "
            f"not {future!r:.60}"
        )
    steps: dict[Keys, int] = {}
    for name, count in (future or {}).items():
        if (found := inside.get(name) or inside.get(f"{path}/{name}")) is None:
            hint = did_you_mean(name, [p.removeprefix(f"{path}/") for p in inside])
            raise UnknownFeatureError(f"future names {name!r}, which is not in {path!r}{hint}")
        if any(_is_within(found.keys, keys) or _is_within(keys, found.keys) for keys in steps):
            raise UsageError(f"future names {name!r} twice: also by a path above or below it")
        steps[found.keys] = as_count(f"future[{name!r}]", count, 0)
    return steps


class _Layout:
    """Makes the features of a window, and notes which are cut and which are masks.

    The members of a `Sequence` have one length, so one with a longer member becomes a dict of them.
    """

    def __init__(
        self, known: Mapping[str, NestedFeature], path: str, size: int, future: Any
    ) -> None:
        inside = _of_each_step(known, path)
        self._found, self._inside = dict(known.values()), dict(inside.values())
        self._steps, self._size = known[path].keys, size
        self._future = _future_steps(inside, path, future)
        self.lengths: dict[Keys, int] = {}
        self.masks: list[Keys] = []

    def members(self, feature: FeatureConnector, keys: Keys) -> FeaturesDict:
        """What becomes of a dict, or a list of dicts, with a cut feature inside."""
        while is_container(feature) and isinstance(feature, Sequence):
            feature = feature.feature
        if not is_container(feature):
            raise SchemaError(f"{'/'.join(keys)!r} decodes its members together; name it whole")
        assert isinstance(feature, FeaturesDict)
        members: dict[str, FeatureConnector] = {}
        for name in feature:
            here = (*keys, name)
            length = self._size + self._future.get(here, 0)
            members[name] = self._member(here, length)
            if here == self._steps or here in self._future:
                if (mask := f"{name}_mask") in feature:
                    raise SchemaError(
                        f"windows adds {'/'.join((*keys, mask))!r}, which the dataset has; remove "
                        "it with drop, or rename it with select"
                    )
                members[mask] = Tensor(shape=(length,), dtype="bool")
                self.lengths[*keys, mask] = length
                self.masks.append((*keys, mask))
        return FeaturesDict(members, doc=feature.doc)

    def _member(self, keys: Keys, length: int) -> FeatureConnector:
        feature = self._found[keys]
        if any(keys != cut and _is_within(cut, keys) for cut in (self._steps, *self._future)):
            return self.members(feature, keys)
        if keys not in self._inside:
            return feature
        self.lengths[keys] = length
        return Sequence(item_of(feature), length, doc=feature.doc)


def _is_within(keys: Keys, above: Keys) -> bool:
    return keys[: len(above)] == above


def _scanned(reading: Reading, known: Mapping[str, NestedFeature], path: str) -> Positions:
    """The number of steps in each episode, from the member that is cheapest to read."""

    def cost(leaf: str) -> tuple[bool, bool, int]:
        feature = known[leaf].feature
        sizes = () if isinstance(feature.shape, dict) else feature.shape[1:]
        return feature.has_media, None in sizes, math.prod(filter(None, sizes))

    leaf = min(leaf_paths(known[path].feature, path), key=cost)
    view = reading.view.select({"steps": leaf})

    def lengths(_: FeatureConnector, column: Any) -> Positions:
        offsets: Positions = as_lists(known[leaf].feature, column["steps"]).offsets
        return np.diff(offsets)

    groups = Reading(reading.source, view).scan_with(lambda group: view.finished(lengths, group))
    return np.concatenate([np.empty(0, np.int64), *(found for _, found in groups)])


def _stored_size(parser: WindowsParser) -> int:
    """About what a window takes when it is stored."""
    episode, offsets = parser.source.store.typical_bytes, parser.cuts.offsets
    mean_steps = max(int(offsets[-1]), 1) / max(len(offsets) - 1, 1)
    share = min(max(parser.cuts.lengths.values()) / mean_steps, 1)
    in_memory = int(parser.growth.of(np.array(episode)))
    return math.ceil(max(share * episode, _STORED_SHARE * in_memory, 1))
