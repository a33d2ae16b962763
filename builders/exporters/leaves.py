"""Changing the values of some features, wherever they lie in the rows of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ...features import Audio, FeatureConnector, FeaturesDict, Image, Sequence, Tensor
from ...features.connectors.class_label import ClassLabel
from ...features.schema.layout import join_key

Convert = Callable[[Any], Any]
# From a leaf's path and connector, what to do to each of its values, or None for nothing.
Rule = Callable[[str, Any], Convert | None]

# COCO's run-length masks are single values.
_WHOLE_DICTS = ("rle", "packed_rle")
_SHAPES = FeaturesDict | Sequence | Tensor | Image | Audio | ClassLabel


def shape_of(feature: FeatureConnector) -> Any:
    """What a table holds for a feature: the connector itself, or the one it is stored as."""
    while not isinstance(feature, _SHAPES):
        feature = feature.storage
    return feature


def is_file(leaf: FeatureConnector) -> bool:
    """Whether a table holds a leaf's values as the bytes of files."""
    return isinstance(leaf, Image) or (isinstance(leaf, Audio) and leaf.lazy_decode)


def columns_of(features: FeatureConnector) -> dict[str, FeatureConnector]:
    """The connector of each column. An example that is a list of dicts is a dict of lists."""
    if isinstance(root := shape_of(features), Sequence):
        return {name: Sequence(each) for name, each in columns_of(root.feature).items()}
    return dict(root.items())


def flattened(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """What nested dicts of connectors or of values hold, by path."""
    for name, child in tree.items():
        if isinstance(child, dict | FeaturesDict) and name not in _WHOLE_DICTS:
            yield from flattened(child, join_key(path, name))
        else:
            yield join_key(path, name), child


def converter(feature: FeatureConnector, rule: Rule, path: str = "") -> Convert | None:
    """What applies `rule` to one value of `feature`, or None if the rule changes nothing in it.

    >>> double = converter(Sequence({"n": "int64"}), lambda path, leaf: lambda n: 2 * n)
    >>> double([{"n": 1}, {"n": None}])
    [{'n': 2}, {'n': None}]
    """
    feature = shape_of(feature)
    if isinstance(feature, FeaturesDict):
        every = {name: converter(f, rule, join_key(path, name)) for name, f in feature.items()}
        convert = _in_dict({name: inner for name, inner in every.items() if inner})
    elif isinstance(feature, Sequence):
        convert = _in_list(converter(feature.feature, rule, path))
    else:
        convert = rule(path, feature)
    return convert and (lambda value: None if value is None else convert(value))


def row_converter(features: FeatureConnector, rule: Rule) -> Convert:
    """What applies `rule` to a whole row."""
    return converter(FeaturesDict(columns_of(features)), rule) or (lambda row: row)


# A value of another form passes as it is, for whatever checks it next to name.
def _in_dict(inner: dict[str, Convert]) -> Convert | None:
    def convert(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return value | {name: inner[name](value[name]) for name in inner if name in value}

    return convert if inner else None


def _in_list(inner: Convert | None) -> Convert | None:
    return inner and (lambda value: list(map(inner, value)) if isinstance(value, list) else value)
