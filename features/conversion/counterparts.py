"""Pairing the connectors of two schemas that describe the same values."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..connector import FeatureConnector
from ..connectors.bounding_box import BBoxFeature
from ..connectors.class_label import ClassLabel
from ..connectors.features_dict import FeaturesDict
from ..connectors.sequence import Sequence
from ..connectors.tensor import Tensor
from ..media import Audio, Image, Video
from ..schema.layout import join_key


def counterparts(
    old: FeatureConnector, new: FeatureConnector, *, stored: bool
) -> Iterator[tuple[str, FeatureConnector, FeatureConnector]]:
    """The pairs of connectors that describe the same values, outermost first."""
    olds = _by_path(old, lambda feature: stored or not feature.changes_when_read)
    news = _by_path(new, lambda feature: stored or not feature._takes_other_values)
    for path, layers in news.items():
        if before := olds.get(path):
            if len(before) != len(layers):
                yield path, before[0], layers[0]
            shared = min(len(before), len(layers))
            for was, now in zip(before[-shared:], layers[-shared:], strict=True):
                yield path, was, now


def _by_path(
    root: FeatureConnector, passes_values_on: Callable[[FeatureConnector], bool]
) -> dict[str, list[FeatureConnector]]:
    """At each path, the connectors from the outermost list to the innermost value."""
    layers: dict[str, list[FeatureConnector]] = {}
    pending = [("", root)]
    while pending:
        path, feature = pending.pop()
        is_open = passes_values_on(feature) or isinstance(feature, Video)
        if isinstance(feature, FeaturesDict):
            pending += [(join_key(path, n), f) for n, f in feature.items() if is_open][::-1]
            continue
        layers.setdefault(path, []).append(feature)
        if is_open and (inner := inside(feature)) is not None:
            pending.append((path, inner))
    return layers


def inside(feature: FeatureConnector) -> FeatureConnector | None:
    """The item of a list, or what a user's own connector is stored as."""
    if isinstance(feature, Sequence):
        return feature.feature
    is_known = isinstance(feature, Tensor | ClassLabel | BBoxFeature | Audio | Image)
    return None if is_known else getattr(feature, "storage", None)
