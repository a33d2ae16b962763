"""The features that several datasets have in common, and each one's column as a column of those."""

from __future__ import annotations

import collections.abc
import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ...records.errors import MismatchError, SchemaError
from ..columns.types import Column, Deferred, Dense, Lists, Masked, dense
from ..connector import FeatureConnector
from ..connectors.class_label import UNLABELLED, ClassLabel
from ..connectors.features_dict import FeaturesDict
from ..connectors.sequence import Sequence
from ..deferred import as_deferred, column_of_values, is_container, no_values
from ..media import LabeledImage
from ..schema.diff import differences
from ..schema.layout import join_key
from .apply_changes import with_numbers

Missing = Literal["error", "optional", "drop"]
# From a deferred column and its number of rows.
Widening = Callable[[Any, int], Column]
_Parts = collections.abc.Mapping[int, FeatureConnector]


def common_features(
    parts: collections.abc.Sequence[FeatureConnector], missing: Missing
) -> FeatureConnector:
    """Features that hold the examples of all parts. Label sets are joined by name."""
    common = _common(dict(enumerate(parts)), missing, "")
    if common is None:
        raise SchemaError("the datasets have no feature in common")
    return common


def _common(parts: _Parts, missing: Missing, path: str) -> FeatureConnector | None:
    (number, first), *others = parts.items()
    if all(feature == first for _, feature in others):
        return first
    is_optional = any(feature.optional for feature in parts.values())
    if missing != "error" and is_optional:
        parts = {n: feature._as_optional() for n, feature in parts.items()}
        first = parts[number]
    merged: FeatureConnector | None = first
    if all(type(feature) is type(first) for feature in parts.values()):
        merged, parts = _merged(parts, missing, path)
    for other, feature in parts.items():
        if merged is not None and feature != parts[number]:
            found = differences(*({path or "example": f} for f in (parts[number], feature)))  # type: ignore[arg-type]
            advice = '; pass missing="optional"' if feature.optional != first.optional else ""
            raise SchemaError(
                f"from dataset {number} to dataset {other}, "
                f"{'; '.join(found) or f'feature {path!r} has another type'}"
                f"{advice or '; make them alike with map, or leave the feature out with drop'}"
            )
    return merged


def _merged(parts: _Parts, missing: Missing, path: str) -> tuple[FeatureConnector | None, _Parts]:
    """The common feature, if the parts are alike once each has its members or classes."""
    features: list[Any] = list(parts.values())
    first = features[0]
    if isinstance(first, ClassLabel | LabeledImage) and all(map(_has_names, features)):
        names = list(dict.fromkeys(name for feature in features for name in feature.names))
        option = "names" if isinstance(first, ClassLabel) else "labels"
        parts = {n: feature.replace(**{option: names}) for n, feature in parts.items()}
    elif not is_container(first) or first._takes_other_values:
        pass
    elif isinstance(first, Sequence):
        item = _common({n: f.feature for n, f in zip(parts, features, strict=True)}, missing, path)
        if item is None:
            return None, parts
        parts = {n: f.with_feature(item) for n, f in zip(parts, features, strict=True)}
    else:
        members = _members(dict(zip(parts, features, strict=True)), missing, path)
        if not members:
            return None, parts
        parts = {n: FeaturesDict(members, **f._common_options()) for n, f in parts.items()}
    return next(iter(parts.values())), parts


def _members(parts: dict[int, FeaturesDict], missing: Missing, path: str) -> dict[str, Any]:
    members = {}
    for name in dict.fromkeys(name for part in parts.values() for name in part):
        below = join_key(path, name)
        owners = {n: part[name] for n, part in parts.items() if name in part}
        lacking = [n for n in parts if n not in owners]
        if lacking and missing == "error":
            raise SchemaError(
                f"feature {below!r} is in dataset {next(iter(owners))} and not in dataset "
                f'{lacking[0]}; pass missing="optional" to keep it, or missing="drop"'
            )
        if (
            not (lacking and missing == "drop")
            and (member := _common(owners, missing, below)) is not None
        ):
            members[name] = member._as_optional() if lacking else member
    return members


def _has_names(feature: ClassLabel | LabeledImage) -> bool:
    return (feature if isinstance(feature, ClassLabel) else feature.class_label).has_names


def widening(old: FeatureConnector | None, new: FeatureConnector) -> Widening:
    """How a column of `old`, which is None if a part lacks it, becomes one of the common `new`."""
    if old is None:
        return lambda _, count: Masked(no_values(new), np.zeros(count, np.bool_))
    inner = _of_present(old, new)
    if old.optional:
        return lambda c, _: Masked(inner(c.values, int(c.present.sum())), c.present)
    if new.optional:
        return lambda column, count: Masked(inner(column, count), np.ones(count, np.bool_))
    return inner


def _of_present(old: Any, new: FeatureConnector) -> Widening:
    if is_container(new) and isinstance(new, Sequence):
        item = widening(old.feature, new.feature)
        return lambda c, _: Lists(item(c.values, int(c.offsets[-1])), c.offsets, c.length)
    if is_container(new) and isinstance(new, FeaturesDict):
        members = {n: widening(old.feature_dict.get(n), f) for n, f in new.items()}
        return lambda c, count: {n: widen(c.get(n), count) for n, widen in members.items()}
    if isinstance(new, ClassLabel | LabeledImage) and new.names[: len(old.names)] != old.names:
        return functools.partial(_relabelled, old, new, _table(old, new))
    if new._is_read_as_stored:
        return lambda column, _: column
    # One part may have made what another has stored.
    return lambda column, _: as_deferred(new, column)


def _table(old: ClassLabel | LabeledImage, new: ClassLabel | LabeledImage) -> Any:
    places = {name: index for index, name in enumerate(new.names)}
    return np.array([places[name] for name in old.names], np.int64)


def _relabelled(old: Any, new: Any, table: Any, column: Column, count: int) -> Column:
    is_mask = isinstance(new, LabeledImage)
    unlabelled = np.iinfo(new.decoded_dtype).max if is_mask else UNLABELLED

    def relabel(labels: Any) -> Dense:
        is_class = (labels >= 0) & (labels < len(table))
        if not (is_known := is_class | (labels == unlabelled)).all():
            found = labels[is_known.argmin()]
            raise MismatchError(f"the label {found} is none of the {len(table)} classes of {old!r}")
        relabelled = labels.copy()
        relabelled[is_class] = table[labels[is_class]]
        return dense(relabelled)

    if new._is_read_as_stored:
        return relabel(dense(column))
    both = as_deferred(old, column)
    if is_mask and not old.decode:
        masks = [relabel(old.to_array(file)) for file in dense(both.stored)]
        return column_of_values(new.replace(optional=False), masks, lambda _: {})
    if is_mask:
        return as_deferred(new, with_numbers(both.decoded, relabel))
    stored = relabel(dense(both.stored))
    return Deferred(count, lambda: new._from_stored(stored, False), lambda: stored, is_stored=True)
