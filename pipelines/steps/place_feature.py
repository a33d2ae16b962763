"""Putting a feature at a path of a schema, and its values at that path of a column."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...features import FeatureConnector, FeaturesDict, Sequence, as_connector
from ...features.columns.error_paths import among_present, inside_lists
from ...features.columns.types import Column, Lists, Masked
from ...features.deferred import is_container
from ...records.errors import ExampleError, SchemaError, UsageError
from ..feature_paths import paths_of
from .select import leaf_paths


def with_declared(before: FeaturesDict, declared: Any) -> tuple[FeatureConnector, tuple[str, ...]]:
    """`before` with the features of a dict by path added or exchanged; and those paths."""
    if declared is None:
        return before, ()
    if not isinstance(declared, Mapping | FeaturesDict):
        raise UsageError(f"features must be a dict from path to feature, not {declared!r:.80}")
    features: FeatureConnector = before
    for path, feature in declared.items():
        if not isinstance(path, str):
            raise SchemaError(f"a feature's name must be text, found {path!r}")
        try:
            features = _with_feature(features, _keys_for(features, path), as_connector(feature))
        except SchemaError as error:
            raise SchemaError(f"feature {path!r}: {error}") from None
    return features, tuple(declared)


def _keys_for(features: FeatureConnector, path: str) -> tuple[str, ...]:
    """A new path goes into the innermost dict that it names."""
    known, above = paths_of(features), path
    if path in known:
        return known[path].keys
    while above := above.rpartition("/")[0]:
        if above in known and isinstance(known[above].feature.shape, dict):
            return (*known[above].keys, path.removeprefix(f"{above}/"))
    return (path,)


def _with_feature(
    parent: FeatureConnector, keys: tuple[str, ...], feature: FeatureConnector
) -> FeatureConnector:
    if not keys:
        return feature
    if not is_container(parent) or parent._takes_other_values:
        raise SchemaError(
            f"a {type(parent).__name__} converts its members together; replace it whole"
        )
    if isinstance(parent, Sequence):
        return parent.with_feature(_with_feature(parent.feature, keys, feature))
    assert isinstance(parent, FeaturesDict)
    child = _with_feature(parent[keys[0]], keys[1:], feature) if keys[1:] else feature
    return FeaturesDict({**parent, keys[0]: child}, optional=parent.optional, doc=parent.doc)


def beside(before: FeaturesDict, declared: Iterable[str]) -> frozenset[str]:
    """For each nested path, an old feature next to it, which shows how long its lists must be."""
    known = paths_of(before)
    parents = ("/".join(_keys_for(before, path)[:-1]) for path in declared)
    return frozenset(next(leaf_paths(known[p].feature, p)) for p in parents if p in known)


def placed(feature: FeatureConnector, old: Any, keys: tuple[str, ...], made: Column) -> Column:
    """The column `old` of `feature`, with the values at `keys` from a column as `pick` gives it.

    `old` is None where nothing of it has been read.
    """
    if not keys:
        return made
    if not feature.optional:
        return _placed_in_present(feature, old, keys, made)
    assert isinstance(made, Masked)
    present = made.present if old is None else old.present
    _refuse(made.present & ~present, "it has a value where the feature around it is missing")
    if _is_masked_inside(feature, keys):
        inner: Column = Masked(made.values, made.present[present])
    else:
        _refuse(present & ~made.present, "it is missing, and is not declared optional")
        inner = made.values
    with among_present(present):
        return Masked(_placed_in_present(feature, old and old.values, keys, inner), present)


def _placed_in_present(
    feature: FeatureConnector, old: Any, keys: tuple[str, ...], made: Column
) -> Column:
    if isinstance(feature, Sequence):
        assert isinstance(made, Lists)
        if old is not None and not np.array_equal(old.offsets, made.offsets):
            had, has = np.diff(old.offsets), np.diff(made.offsets)
            row = int((had != has).argmax())
            raise ExampleError(
                f"expected {had[row]} values, one for each item of its Sequence, found {has[row]}; "
                "to change the number of items, return every feature of the Sequence",
                row,
            )
        with inside_lists(made.offsets):
            items = placed(feature.feature, old and old.values, keys, made.values)
        return Lists(items, made.offsets, feature.length)
    assert isinstance(feature, FeaturesDict)
    members, name = old or {}, keys[0]
    return members | {name: placed(feature[name], members.get(name), keys[1:], made)}


def _is_masked_inside(feature: FeatureConnector, keys: tuple[str, ...]) -> bool:
    """Whether `pick` joins the mask of `feature` with that of a member on the way."""
    for name in keys:
        if not isinstance(feature, FeaturesDict):
            return False
        if (feature := feature[name]).optional:
            return True
    return False


def _refuse(is_wrong: Any, reason: str) -> None:
    if is_wrong.any():
        raise ExampleError(reason, int(is_wrong.argmax()))
