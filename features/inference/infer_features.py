"""From a survey of records to the narrowest features that hold all of their values."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...records.errors import SchemaError
from ...records.example.value_lists import Kind
from ..connector import FeatureConnector
from ..connectors.features_dict import FeaturesDict, UnknownFeatureError, as_connector, did_you_mean
from ..connectors.sequence import Sequence
from ..connectors.tensor import Scalar, Tensor
from .feature_names import choose_names, nested
from .key_statistics import KeyStatistics, Source, Survey

_DTYPES = {Kind.INT64: "int64", Kind.FLOAT: "float32"}


@dataclass(frozen=True)
class Inference:
    """Inferred features, and how they relate to the records.

    Attributes:
        leaves: Each feature by its path.
        sources: Where the values of each path are stored, for those left out too.
        declared: The paths whose features the user gave.
        notes: By path or key, what the user should be told.
        unparsed: By path, the tensor that each string is, where the strings are left as they are.
    """

    leaves: Mapping[str, FeatureConnector]
    sources: Mapping[str, Source]
    declared: frozenset[str] = frozenset()
    notes: Mapping[str, str] = field(default_factory=dict)
    unparsed: Mapping[str, Tensor] = field(default_factory=dict)

    @functools.cached_property
    def features(self) -> FeaturesDict:
        """The features, nested by `/`."""
        return nested(self.leaves)


def infer(survey: Survey, *, forgiving: bool = False, parse_tensors: bool = False) -> Inference:
    """The features that the surveyed records fit.

    Args:
        forgiving: Take a key for media if most of its values are, so that a check finds the rest.
        parse_tensors: Take strings that are serialized TensorProtos for the tensors in them.
    """
    typed = {(source.key, source.is_feature_list) for source in survey.statistics}
    # A key that never has a kind is always missing. Any kind would do for it.
    statistics = survey.statistics | {
        Source(key, Kind.BYTES, is_list): KeyStatistics(lengths={1})
        for key, is_list in survey.kindless - typed
    }
    filled = {(s.key, s.is_feature_list) for s, t in statistics.items() if max(t.lengths)}
    features, doubts, unparsed = {}, {}, {}
    for source in sorted(statistics, key=lambda s: (s.is_feature_list, s.key, s.kind)):
        if (depth := source.key.count("/") + 1) > survey.limits.nesting_depth:
            found = f"the key {source.key[:40]!r}... is nested {depth:,} deep"
            raise survey.limits.refusal("nesting_depth", found)
        stats, place = statistics[source], (source.key, source.is_feature_list)
        # Some writers store a missing value as an empty list of any kind.
        if not max(stats.lengths) and place in filled:
            continue
        filled.add(place)
        item: FeatureConnector
        if place not in typed:
            item = Scalar(bytes)
        elif source.kind is Kind.BYTES:
            item, doubts[source] = stats.contents.connector(forgiving=forgiving)
            tensor = stats.contents.tensors.connector()
            if parse_tensors:
                item = item if tensor is None else tensor
                doubts[source] = doubts[source] or stats.contents.tensors.doubt
            elif tensor is not None:
                unparsed[source] = tensor
        else:
            item = Scalar(_DTYPES[source.kind])
        features[source] = _feature(source, stats, item, survey)
    names, renamings = choose_names(features)
    renamed = [name for source, name in names.items() if name != source.key]
    notes = dict(zip(renamed, renamings, strict=True))
    for source, doubt in doubts.items():
        if doubt:
            notes[names[source]] = (
                f"{names[source]!r} is left as bytes, since {doubt}; to decode it, give its "
                "feature in overrides="
            )
    leaves = {names[source]: feature for source, feature in features.items()}
    sources = {name: source for source, name in names.items()}
    tensors = {names[source]: tensor for source, tensor in unparsed.items()}
    return Inference(leaves, sources, notes=notes, unparsed=tensors)


def _feature(
    source: Source, stats: KeyStatistics, item: FeatureConnector, survey: Survey
) -> FeatureConnector:
    is_optional = stats.records < survey.count
    length = max(stats.lengths) if len(stats.lengths) == 1 else None
    if not source.is_feature_list:
        return _list_of(item, length or None, is_optional)
    has_gaps = stats.has_gaps or (source.key, True) in survey.kindless
    step = _list_of(item, length or None, has_gaps and bool(length))
    return Sequence(step, optional=is_optional)


def _list_of(item: FeatureConnector, length: int | None, optional: bool) -> FeatureConnector:
    if length == 1:
        return item.replace(optional=True) if optional else item
    if type(item) is Scalar:
        return Tensor(shape=(length,), dtype=item.dtype, optional=optional)
    return Sequence(item, length, optional=optional)


def with_overrides(
    inference: Inference, overrides: Mapping[str, Any], *, is_complete: bool
) -> Inference:
    """Replaces the features at some paths, or below them. None leaves a feature out.

    Args:
        is_complete: Whether every record was surveyed. If not, a path may be a new one.
    """
    leaves: dict[str, Any] = dict(inference.leaves)
    notes, declared = dict(inference.notes), set()
    below: dict[str, list[str]] = {}
    stored_as: dict[str, list[str]] = {}
    for name, source in inference.sources.items():
        stored_as.setdefault(source.key, []).append(name)
        for group in _groups_of(name):
            below.setdefault(group, []).append(name)
    # An override for a whole group comes first, so that it never undoes one for a member.
    for path, given in sorted(overrides.items(), key=lambda item: item[0].count("/")):
        covered = [path] if path in leaves else below.get(path) or stored_as.get(path, [])
        if not covered and (is_complete or given is None):
            hint = did_you_mean(path, inference.leaves)
            raise UnknownFeatureError(f"overrides: the records have no key {path!r}{hint}")
        for name in covered:
            leaves[name] = None
            notes.pop(name, None)
        if given is not None:
            try:
                leaves[path] = as_connector(given)
            except SchemaError as error:
                raise SchemaError(f"overrides: feature {path!r}: {error}") from None
            declared |= {inner for inner, _ in leaves[path].walk(path)}
    kept = {name: feature for name, feature in leaves.items() if feature is not None}
    return replace(inference, leaves=kept, declared=frozenset(declared), notes=notes)


def _groups_of(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]
