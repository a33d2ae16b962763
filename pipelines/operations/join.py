"""Finding each row's partner in another dataset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ...features import FeatureConnector, FeaturesDict
from ...features.conversion.widen import Missing
from ...features.schema.layout import stored_kinds
from ...records.arguments import require_one_of
from ...records.buffers import Positions
from ...records.errors import SchemaError, UsageError
from ..feature_paths import overlaps
from ..key_matching import equal_pairs, match_rows
from ..keys import never_missing, require_comparable
from ..reading import Reading
from ..sources.combined import end_to_end
from ..sources.marked import Marked
from ..sources.source import Index, Source, index_dtype
from ..steps.join import Join
from ..steps.select import Drop, leaf_paths
from ..steps.view import View
from .choose_rows import keys_of, require_seekable

On: TypeAlias = str | list[str] | tuple[str, ...] | Mapping[str, str] | None
Repeated: TypeAlias = Literal["error", "first", "last", "all"]


def joined(
    left: Mapping[str, Source],
    view: View,
    right: Mapping[str, Source],
    right_view: View,
    on: On,
    missing: Missing,
    repeated: Repeated,
) -> tuple[dict[str, Source], View]:
    """Each split of `left`, with the features of that of `right`."""
    require_one_of("missing", missing, get_args(Missing))
    require_one_of("repeated", repeated, get_args(Repeated))
    if on is None and repeated != "error":
        raise UsageError("repeated= is about keys, so it needs on=")
    pairs = _key_paths(on)
    keys = _key_views(view, right_view, pairs) if pairs else None
    partners = list({id(source): source for source in right.values()}.values())
    for source in partners:
        require_seekable(source, "they cannot be the other side of a join")
    at = max(source.mark_count for source in left.values())
    view, features = view.as_dict()
    added = _without(right_view, list(pairs.values()))
    step = Join(features, end_to_end(partners), added, marks_at=at, optional=missing == "optional")
    refuse_optional_empty_dicts(step.features)
    result: dict[str, Source] = {}
    for split, source in left.items():
        other, place = right[split], f"split {split!r}: " if len(left) > 1 else ""
        kept: Index | None
        try:
            if keys is None:
                kept, rows = _by_position(source.count, other.count, missing)
            else:
                sides = Reading(source, keys[0]), Reading(other, keys[1])
                kept, rows = _by_key(*sides, missing, repeated)
        except UsageError as error:
            raise UsageError(f"{place}{error}") from None
        rows[rows >= 0] += sum(s.count for s in partners[: partners.index(other)])
        rows = rows.astype(index_dtype(int(rows.max(initial=0)) + 1))
        result[split] = Marked(source if kept is None else source.chosen(kept), at, rows)
    return result, view.then(step)


def _key_paths(on: Any) -> dict[str, str]:
    if on is None:
        return {}
    paths = [on] if isinstance(on, str) else on
    if isinstance(paths, list | tuple) and all(isinstance(path, str) for path in paths):
        paths = {path: path for path in paths}
    if not isinstance(paths, Mapping) or not paths:
        raise UsageError(
            "on must be a path, a list of paths, or a dict from this dataset's paths to the "
            f"other's, not {on!r:.60}"
        )
    return dict(paths)


def _key_views(left: View, right: View, pairs: Mapping[str, str]) -> tuple[View, View]:
    left = left.select({path: path for path in pairs})
    try:
        right = right.select(pairs)
    except SchemaError as error:
        raise type(error)(f"on the other side of the join, {error}") from None
    require_comparable(left.features, right.features)
    return left, right


def _without(view: View, keys: list[str]) -> View:
    if not keys:
        return view
    if all(overlaps(path, keys) for path in leaf_paths(view.features)):
        raise UsageError("the other side of the join has no feature beside the key")
    return view.then(Drop(view.features, keys))


def _by_position(count: int, others: int, missing: Missing) -> tuple[range | None, Positions]:
    if others > count or (others < count and missing == "error"):
        raise UsageError(
            f"a join by position needs as many examples on both sides, found {count:,} and "
            f"{others:,}; name a key with on=, or slice the longer side"
        )
    rows = np.arange(others if missing == "drop" else count)
    rows[others:] = -1
    return (range(others) if len(rows) < count else None), rows


def _by_key(
    left: Reading, right: Reading, missing: Missing, repeated: Repeated
) -> tuple[Positions | None, Positions]:
    """The left rows that stay, unless each does once; and the partner of each, or -1."""
    kept = None
    if repeated == "all":
        kept, rows = _all_partners(left, right)
    else:
        matches = match_rows(keys_of(left), never_missing(keys_of(right)))
        rows, again = matches.rows, matches.repeated
        if len(again) and repeated == "error":
            _refuse_repeats(right, again, matches.firsts)
        if len(again) and repeated == "last":
            # Of several assignments to one place, NumPy keeps the last.
            lasts = np.arange(len(matches.firsts))
            lasts[matches.firsts[again]] = again
            rows = np.where(rows < 0, rows, lasts[rows])
        del matches
    lacking = np.flatnonzero(rows < 0)
    if len(lacking) and missing == "error":
        row = int(lacking[0] if kept is None else kept[lacking[0]])
        raise UsageError(
            f"the other side of the join lacks the key of {len(lacking):,} of the examples; the "
            f'first is example {row}, with {_key_of(left, row)}; pass missing="optional" to keep '
            'them without the new features, or missing="drop"'
        )
    if len(lacking) and missing == "drop":
        found = np.flatnonzero(rows >= 0)
        return (found if kept is None else kept[found]), rows[found]
    return kept, rows


def _all_partners(left: Reading, right: Reading) -> tuple[Positions, Positions]:
    pairs = equal_pairs(keys_of(left), keys_of(right))
    alone = np.flatnonzero(np.bincount(pairs[:, 0], minlength=left.source.count) == 0)
    places = np.searchsorted(pairs[:, 0], alone)
    return np.insert(pairs[:, 0], places, alone), np.insert(pairs[:, 1], places, -1)


def _refuse_repeats(right: Reading, again: Positions, firsts: Positions) -> None:
    row = int(again[0])
    raise UsageError(
        f"the other side of the join repeats keys in {len(again):,} of its rows; rows "
        f'{firsts[row]} and {row} both have {_key_of(right, row)}; pass repeated="first" or '
        '"last" to choose one, or "all" to get an example for each'
    )


def _key_of(reading: Reading, row: int) -> str:
    (example,) = reading.view.examples(reading.source.take(np.array([row])))
    values = {n: v.tolist() if hasattr(v, "tolist") else v for n, v in example.items()}
    return ", ".join(f"{name}={value!r:.80}" for name, value in values.items())


def refuse_optional_empty_dicts(features: FeatureConnector) -> None:
    """A dict is present where its values are, so one that holds none cannot be missing."""
    for path, feature in features.walk():
        is_optional_dict = isinstance(feature, FeaturesDict) and feature.optional
        if is_optional_dict and not stored_kinds(feature.layout(path)):
            raise SchemaError(
                f"feature {path!r} is a dict without values, which cannot be optional; "
                "leave it out with drop"
            )
