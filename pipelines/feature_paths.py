"""Finds a feature by its path, as it appears in an example."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..features import FeatureConnector, FeaturesDict, Sequence
from ..features.connectors.features_dict import UnknownFeatureError, did_you_mean

# Each hint takes a search through all features.
_HINTS = 10


class NestedFeature(NamedTuple):
    """The keys that lead to a feature, and the feature inside the lists and masks on the way."""

    keys: tuple[str, ...]
    feature: FeatureConnector


def paths_of(features: FeatureConnector) -> dict[str, NestedFeature]:
    """Every feature under a dict, by path."""
    return {"/".join(found.keys): found for found in _below(features)}


def overlaps(path: str, others: Iterable[str]) -> bool:
    """Whether one of `others` is `path`, or lies above or below it. "" is above all."""
    here = f"{path}/"
    return any(
        not other or here.startswith(f"{other}/") or other.startswith(here) for other in others
    )


def unknown_feature(path: object, known: Iterable[str]) -> UnknownFeatureError:
    """The error for a path that leads nowhere."""
    return UnknownFeatureError(f"there is no feature {path!r}{did_you_mean(path, known)}")


def no_such_feature(path: str, known: dict[str, NestedFeature], earlier: int) -> str:
    """The problem of a path that leads nowhere, after `earlier` other problems."""
    return f"there is no such feature{did_you_mean(path, known) if earlier < _HINTS else ''}"


def may_be_missing(feature: FeatureConnector) -> bool:
    """Whether the value, or an item of it, is optional."""
    return feature.optional or (isinstance(feature, Sequence) and may_be_missing(feature.feature))


def _below(feature: FeatureConnector) -> Iterator[NestedFeature]:
    if isinstance(feature, Sequence):
        for keys, inner in _below(feature.feature):
            yield NestedFeature(keys, Sequence(inner, feature.length, optional=feature.optional))
    elif isinstance(feature, FeaturesDict):
        for name, child in feature.items():
            for keys, inner in (NestedFeature((), child), *_below(child)):
                masked = feature.optional and not inner.optional
                yield NestedFeature(
                    (name, *keys), inner.replace(optional=True) if masked else inner
                )
