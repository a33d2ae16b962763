"""A schema with some of its connectors exchanged."""

from __future__ import annotations

import copy
from collections.abc import Callable

from ..connector import FeatureConnector
from ..connectors.features_dict import FeaturesDict
from ..connectors.sequence import Sequence
from .layout import join_key

Exchange = Callable[[str, FeatureConnector], FeatureConnector]


def with_leaves(feature: FeatureConnector, exchange: Exchange, path: str = "") -> FeatureConnector:
    """`feature` with what `exchange` gives for each connector that is not a dict or a list."""
    if isinstance(feature, FeaturesDict):
        children = {n: with_leaves(f, exchange, join_key(path, n)) for n, f in feature.items()}
        if all(children[name] is child for name, child in feature.items()):
            return feature
        changes: dict[str, object] = {"feature_dict": children}
    elif isinstance(feature, Sequence):
        if (item := with_leaves(feature.feature, exchange, path)) is feature.feature:
            return feature
        changes = {"feature": item}
        if item.shape != feature.feature.shape:
            # What was said of decoded values does not hold for their bytes.
            changes |= {"_element": None, "_axes": None}
    else:
        return exchange(path, feature)
    # A subclass may have a constructor of its own, which `replace` could not call.
    rebuilt = copy.copy(feature)
    vars(rebuilt).update(changes)
    return rebuilt


def as_declared(feature: FeatureConnector) -> FeatureConnector:
    """`feature` as it was before a reader chose to leave its media undecoded."""
    return with_leaves(feature, lambda _, leaf: _declared(leaf))


def _declared(leaf: FeatureConnector) -> FeatureConnector:
    declared = leaf._decoding_form
    if declared is None:
        return leaf
    return declared._as_optional() if leaf.optional else declared
