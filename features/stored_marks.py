"""Tables that hold what users' connectors store, and not what those take.

A connector may take "25%" and store 0.25. A table of its dataset holds 0.25, and says so in the
metadata of that column, so that a write of the table does not convert the value a second time.
The mark only names classes to compare with the write's own features.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Set
from typing import Any

from .connector import FeatureConnector
from .connectors.features_dict import FeaturesDict
from .connectors.sequence import Sequence
from .connectors.translation import TranslationVariableLanguages
from .inputs.values import Values
from .media import Image
from .registry import is_built_in


def _converts(feature: FeatureConnector) -> bool:
    """Whether a connector may refuse or change a value that it has stored."""
    if is_built_in(type(feature)):
        # Floats are stored as the channels of a PNG, which no user's file should pass for.
        holds_floats = isinstance(feature, Image) and feature._is_float
        return holds_floats or isinstance(feature, TranslationVariableLanguages)
    return feature._takes_other_values


def _inside(feature: Any) -> Mapping[str, FeatureConnector]:
    """The connectors that `feature` hands its values to."""
    if isinstance(feature, FeaturesDict):
        return feature.feature_dict
    name = "feature" if isinstance(feature, Sequence) else "storage"
    return {name: getattr(feature, name)} if hasattr(feature, name) else {}


def _converters(feature: FeatureConnector) -> Iterator[str]:
    if _converts(feature):
        yield type(feature).__name__
    for inner in _inside(feature).values():
        yield from _converters(inner)


def has_custom_conversion(feature: FeatureConnector) -> bool:
    """Whether it is, or holds, a user's connector that may change a value that it has given."""
    is_custom = not is_built_in(type(feature)) and _converts(feature)
    return is_custom or any(map(has_custom_conversion, _inside(feature).values()))


def marks_of(features: FeatureConnector) -> dict[str, str]:
    """The mark of each column of a table of `features`, which is empty if it needs none."""
    if isinstance(features, FeaturesDict):
        inner = {name: " ".join(sorted(set(_converters(f)))) for name, f in features.items()}
    else:
        (holder,) = _inside(features).values()
        inner = marks_of(holder)
    own = type(features).__name__ if _converts(features) else ""
    return {name: f"{own} {mark}".strip() for name, mark in inner.items()}


def taking_stored(features: FeatureConnector, marks: Mapping[str, str]) -> FeatureConnector:
    """The features that write the same records from a table whose columns have these marks."""
    return _bypassed(features, {name: set(mark.split()) for name, mark in marks.items()})


def _bypassed(feature: Any, classes: Mapping[str, Set[str]] | Set[str]) -> FeatureConnector:
    """`classes` is by column down to the dict whose features are the columns."""
    inside, plain = _inside(feature), copy.copy(feature)
    if not isinstance(feature, FeaturesDict):
        vars(plain).update({name: _bypassed(inner, classes) for name, inner in inside.items()})
    elif isinstance(classes, Mapping):
        marked = {n: _bypassed(f, classes[n]) for n, f in inside.items() if n in classes}
        plain.feature_dict = {**inside, **marked}
    else:
        plain.feature_dict = {name: _bypassed(inner, classes) for name, inner in inside.items()}
    named = set().union(*classes.values()) if isinstance(classes, Mapping) else classes
    if _converts(feature) and type(feature).__name__ in named:
        plain.encode_column = plain.encode_example = _unchanged
    result: FeatureConnector = plain
    return result


def _unchanged(values: Values) -> Values:
    return values
