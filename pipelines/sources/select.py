"""Choosing and renaming features."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.columns.backends import Backend
from ...features.columns.types import Arrays, Column, Lists, Masked, pick
from ...features.connectors.features_dict import UnknownFeatureError, did_you_mean
from ...features.schema.layout import join_key
from ...records.errors import UsageError
from ..transforms.feature_paths import Found, paths_of

Selection: TypeAlias = str | Iterable[str] | Mapping[str, str]


class Select:
    """A step that keeps some features: a list keeps their nesting, and a dict names them anew.

    Attributes:
        features: What the step gives.
        inputs: The paths that it reads.
    """

    def __init__(self, features: FeatureConnector, selection: Selection) -> None:
        if not isinstance(selection, Iterable):
            raise UsageError(f"select a list of paths, or a dict of them, not {selection!r}")
        known = paths_of(features)
        self._keys: dict[str, tuple[str, ...]] | None = None
        if isinstance(selection, Mapping):
            found = {name: _find(known, path, name) for name, path in selection.items()}
            self.inputs = tuple(selection.values())
            self._keys = {name: keys for name, (keys, _) in found.items()}
            self.features: FeatureConnector = FeaturesDict({n: f for n, (_, f) in found.items()})
        else:
            self.inputs = (selection,) if isinstance(selection, str) else tuple(selection)
            for path in self.inputs:
                _find(known, path)
            self.features = pruned(features, set(self.inputs))
        if not self.inputs:
            raise UsageError("select at least one feature")

    def apply(self, columns: Column, backend: Backend) -> Column:
        """The chosen columns."""
        if self._keys is None:
            return _pruned_column(self.features, columns)
        return {name: pick(columns, keys, backend) for name, keys in self._keys.items()}


def _find(known: Mapping[str, Found], path: Any, name: str | None = None) -> Found:
    if isinstance(path, str) and path in known:
        return known[path]
    hint = did_you_mean(path, known)
    if name in known:
        hint = f"; a dict goes from the new name to the path, as in {{{path!r}: {name!r}}}"
    raise UnknownFeatureError(f"there is no feature {path!r}{hint}")


def pruned(feature: FeatureConnector, paths: Set[str], path: str = "") -> FeatureConnector:
    """`feature` with only what lies on or under `paths`. It reads the same records."""
    if path in paths or feature.changes_when_read:
        return feature
    if isinstance(feature, Sequence):
        return feature.with_feature(pruned(feature.feature, paths, path))
    if not isinstance(feature, FeaturesDict):
        return feature
    kept = {}
    for name, child in feature.items():
        below = join_key(path, name)
        if below in paths or any(inner in paths for inner, _ in child.walk(below)):
            kept[name] = pruned(child, paths, below)
    return FeaturesDict(kept, optional=feature.optional, doc=feature.doc)


def _pruned_column(feature: FeatureConnector, column: Column) -> Column:
    if isinstance(column, Masked):
        return Masked(_pruned_column(feature, column.values), column.present)
    if isinstance(feature, Sequence) and isinstance(column, Lists):
        return Lists(_pruned_column(feature.feature, column.values), column.offsets, column.length)
    if isinstance(feature, FeaturesDict):
        assert not isinstance(column, Lists | Arrays)
        return {name: _pruned_column(child, column[name]) for name, child in feature.items()}
    return column
