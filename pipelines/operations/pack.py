"""Planning a packed dataset: one scan for the lengths, and an index of what each row holds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from ...features import FeatureConnector, FeaturesDict
from ...features.columns.pad_option import fill_value
from ...features.connectors.features_dict import did_you_mean
from ...records.arguments import as_count, require_one_of
from ...records.errors import ExampleError, SchemaError, UsageError
from ...records.example.value_lists import offsets_of
from ..feature_paths import may_be_missing
from ..reading import Reading, Readings
from ..sources.combined import end_to_end
from ..sources.placeholders import placeholders
from ..sources.source import Source, checksum, index_dtype
from ..steps.gather import item_of
from ..steps.pack import Packed, PackParser, Pieces, item_lists, lane_lengths, piece_sizes
from ..steps.select import leaf_paths, select_inputs
from ..steps.view import View
from .bin_packing import compact, rows_of
from .choose_rows import require_seekable

Overlong: TypeAlias = Literal["error", "split", "truncate"]
# Neighbours are packed among themselves: at least so many, and enough for so many rows.
_PIECES_AT_ONCE, _ROWS_AT_ONCE = 1 << 15, 512
_LONGEST_ROW = (1 << 31) - 1


def packed(
    readings: Readings,
    length: int | Mapping[str, int],
    paths: str | Iterable[str] | None,
    overlong: Overlong,
    pad_value: Any,
) -> tuple[dict[str, Source], View]:
    """The packed rows of each split, and what reads them."""
    require_one_of("overlong", overlong, get_args(Overlong))
    lanes, capacities = _lanes(readings.view.features, length, paths)
    splits, view = readings.sources, readings.view.select({path: path for path in lanes})
    given: Any = view.features
    known = set(leaf_paths(readings.view.features))
    for path in lanes:
        _require_packable(path, given[path])
        if f"{path}_segment_ids" in known:
            raise SchemaError(
                f"feature {path!r} is packed already, as '{path}_segment_ids' shows, and its "
                "padding would pass for data; pack the examples that it was made of"
            )
    fillers = _fillers(given, pad_value)
    features = tuple(Packed(path, lane, fillers[path]) for path, lane in lanes.items())
    made = _row_features(given, features, capacities)
    for source in splits.values():
        require_seekable(source, "they cannot be packed")

    def index_of(reading: Reading) -> Pieces:
        return _pieces(_scanned(reading, features, capacities, overlong), capacities, overlong)

    indexes = readings._replace(view=view).each(index_of)
    parser = PackParser(
        made,
        view.parser.limits,
        trusted=True,
        source=end_to_end(list(splits.values())),
        view=view,
        packed=features,
        capacities=capacities,
        pieces=_end_to_end(list(indexes.values()), [s.count for s in splits.values()]),
    )
    rows = {
        split: (len(index.counts) - 1, (capacities, *map(checksum, vars(index).values())))
        for split, index in indexes.items()
    }
    # Stored, a row takes about a byte for each of its four-byte numbers.
    return placeholders(splits, rows, parser.row_bytes // 4), View(parser)


def _lanes(
    features: FeatureConnector, length: Any, paths: Any
) -> tuple[dict[str, int], tuple[int, ...]]:
    """The lane of each path, and the length of each lane."""
    is_by_path = isinstance(length, Mapping)
    if is_by_path and paths is not None:
        raise UsageError("a dict of lengths names the features to pack; leave out features=")
    capacities = tuple(
        as_count("length", n, 1) for n in (length.values() if is_by_path else [length])
    )
    if max(capacities, default=0) > _LONGEST_ROW:
        raise UsageError(f"length must be at most {_LONGEST_ROW:,}, since positions are int32")
    chosen = list(length) if is_by_path else leaf_paths(features) if paths is None else paths
    listed, _ = select_inputs(features, chosen)
    if not listed:
        raise UsageError("pack needs at least one feature")
    return {path: at if is_by_path else 0 for at, path in enumerate(listed)}, capacities


def _require_packable(path: str, feature: FeatureConnector) -> None:
    item = item_of(feature)
    if isinstance(feature.shape, dict):
        members = ", ".join(map(repr, leaf_paths(feature, path)))
        problem = f"it is a dict; name some of its members, {members}"
    elif feature.dtype.kind == "O":
        problem = "it holds strings; turn them into numbers with map, or name only the others"
    elif not feature.shape:
        problem = "it is one value; repeat it for each token with map, or name only the others"
    elif item is None or None in item.shape:
        problem = f"only the first axis may vary, and its shape is {feature.shape}"
    elif may_be_missing(item):
        problem = "some of its items may be missing; fill them with map"
    else:
        return
    raise SchemaError(f"feature {path!r} cannot be packed: {problem}")


def _fillers(features: FeaturesDict, pad_value: Any) -> dict[str, Any]:
    values = pad_value if isinstance(pad_value, Mapping) else dict.fromkeys(features, pad_value)
    for path in values:
        if path not in list(features):
            hint = did_you_mean(path, features)
            raise UsageError(f"pad_value names {path!r}, which is not packed{hint}")
    return {path: fill_value(values.get(path, 0), path, f.dtype) for path, f in features.items()}


def _row_features(
    given: FeaturesDict, features: tuple[Packed, ...], capacities: tuple[int, ...]
) -> FeaturesDict:
    made: dict[str, FeatureConnector] = {}
    for own in features:
        for name, feature in own.features(given[own.path], capacities[own.lane]).items():
            if name in made:
                raise SchemaError(f"pack would make {name!r} twice; rename that one with select")
            made[name] = feature
    return FeaturesDict(made)


def _scanned(
    reading: Reading, features: tuple[Packed, ...], capacities: tuple[int, ...], overlong: Overlong
) -> NDArray[Any]:
    """The length of each example in each lane."""
    view, done = reading.view, 0
    found = [np.empty((0, len(capacities)), np.uint8)]
    for count, lists in reading.scan_with(
        lambda records: view.finished(lambda _, column: item_lists(view, column), records)
    ):
        if overlong == "error":
            for (path, lane, _), own in zip(features, lists, strict=True):
                _refuse_overlong(path, np.diff(own.offsets), capacities[lane], done)
        found.append(compact(lane_lengths(features, lists)))
        done += count
    return np.concatenate(found)


def _refuse_overlong(path: str, lengths: NDArray[Any], capacity: int, first: int) -> None:
    if (is_over := lengths > capacity).any():
        at = int(is_over.argmax())
        error = ExampleError(
            f"its length is {lengths[at]:,}, and a row holds {capacity:,}; pass "
            'overlong="split" to go on in further rows, or "truncate" to drop the rest',
            path=(path,),
        )
        error.key = first + at
        raise error


def _pieces(lengths: NDArray[Any], capacities: tuple[int, ...], overlong: Overlong) -> Pieces:
    """Packs a stretch of examples at a time. An example without items is in no row."""
    longest = max(capacities)
    mean = max(lengths.sum(dtype=np.float64) / max(lengths.size, 1), 1)
    step = max(_PIECES_AT_ONCE, math.ceil(_ROWS_AT_ONCE * longest / mean))
    stretches, bounds = [], range(0, len(lengths) or 1, step)
    for start in bounds:
        own = lengths[start : start + step]
        counts = (-(-own.astype(np.int64) // capacities)).max(axis=1)
        counts = counts if overlong == "split" else counts.clip(max=1)
        examples = np.repeat(np.arange(len(own), dtype=np.int32), counts)
        parts = compact(np.arange(len(examples)) - offsets_of(counts)[examples])
        rows = rows_of(piece_sizes(own[examples], parts, capacities), capacities)
        order = np.argsort(compact(rows), kind="stable")
        examples = examples[order]
        before = offsets_of(np.bincount(rows))
        stretches.append(Pieces(before, examples, parts[order], own[examples]))
    return _end_to_end(stretches, [min(step, len(lengths) - start) for start in bounds])


def _end_to_end(indexes: list[Pieces], example_counts: list[int]) -> Pieces:
    """One index for runs of examples that follow each other."""
    if len(indexes) == 1:
        return indexes[0]
    counts = offsets_of(np.concatenate([np.diff(index.counts) for index in indexes]))
    firsts = offsets_of(np.array(example_counts))
    firsts = firsts.astype(index_dtype(int(firsts[-1])))
    return Pieces(
        counts.astype(index_dtype(int(counts[-1]))),
        np.concatenate([index.examples + firsts[n : n + 1] for n, index in enumerate(indexes)]),
        np.concatenate([index.parts for index in indexes]),
        np.concatenate([index.lengths for index in indexes]),
    )
