"""Choosing and renaming features."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, TypeAlias

from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.columns.backends import NUMPY, Backend
from ...features.columns.types import Column, Lists, Masked, pick
from ...features.connectors.features_dict import UnknownFeatureError
from ...features.schema.layout import join_key
from ...records.errors import UsageError
from ...records.record_batch import Records
from ..feature_paths import NestedFeature, overlaps, paths_of, unknown_feature
from .step import Paths, Step

Selection: TypeAlias = str | Iterable[str] | Mapping[str, str]


class Select(Step):
    """Keeps some features: a list keeps their nesting, and a dict names them anew."""

    runs_in_graph = keeps_records = is_thread_safe = True

    def __init__(self, features: FeatureConnector, selection: Selection) -> None:
        if not isinstance(selection, Iterable):
            raise UsageError(f"select a list of paths, or a dict of them, not {selection!r}")
        self._keys: dict[str, tuple[str, ...]] | None = None
        if isinstance(selection, Mapping):
            known = paths_of(features)
            found = {name: _find(known, path, name) for name, path in selection.items()}
            self.inputs = tuple(selection.values())
            self._keys = {name: keys for name, (keys, _) in found.items()}
            self.features = FeaturesDict({n: f for n, (_, f) in found.items()})
        else:
            self.inputs, self.features = select_inputs(features, selection)
        if not self.inputs:
            raise UsageError("select at least one feature")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.inputs)

    def apply(self, column: Column, records: Records) -> Column:
        return self.apply_tf(column, NUMPY)

    def apply_tf(self, column: Column, backend: Backend) -> Column:
        if self._keys is None:
            return pruned_column(self.features, column)
        return {name: pick(column, keys, backend) for name, keys in self._keys.items()}

    def narrowed(self, wanted: Paths) -> tuple[Step | None, Paths]:
        if "" in wanted:
            return self, frozenset(self.inputs)
        step = copy.copy(self)
        step.features = pruned(self.features, wanted)
        if self._keys is None:
            return step, frozenset(leaf_paths(step.features))
        kept: Any = step.features
        step._keys = {name: keys for name, keys in self._keys.items() if name in kept}
        below = (leaf_paths(kept[name], "/".join(keys)) for name, keys in step._keys.items())
        return step, frozenset(itertools.chain.from_iterable(below))


def selected_as(selection: Selection | None, path: str) -> list[str]:
    """The paths that the feature at `path`, or its parts, have after a selection."""
    if not isinstance(selection, Mapping):
        return [path]
    return [name + path[len(old) :] for name, old in selection.items() if overlaps(path, [old])]


class Keep(Select):
    """Keeps the features on and under some paths, which need not exist."""

    def __init__(self, features: FeatureConnector, paths: Paths) -> None:
        self._keys, self.features = None, pruned(features, paths)
        self.inputs = tuple(leaf_paths(self.features))


class Drop(Select):
    """Keeps all but some features."""

    keeps_records = False

    def __init__(self, features: FeatureConnector, paths: str | Iterable[str]) -> None:
        if paths is None:
            raise UsageError("drop takes a list of paths, not None")
        dropped, _ = select_inputs(features, paths)
        found = paths_of(features)
        gone = [found[path].keys for path in dropped]
        for keys in gone:
            if any(
                found["/".join(keys[:n])].feature.changes_when_read for n in range(1, len(keys))
            ):
                raise UsageError(f"{'/'.join(keys)!r} is decoded with its siblings; drop them all")
        leaves = filter(None, leaf_paths(features))
        kept = [p for p in leaves if not any(found[p].keys[: len(k)] == k for k in gone)]
        if not kept:
            raise UsageError("drop would leave no feature")
        super().__init__(features, kept)


def select_inputs(
    features: FeatureConnector, paths: Selection | None
) -> tuple[tuple[str, ...], FeatureConnector]:
    """A user's path or list of paths, and those features in their nesting. None is all."""
    if paths is None:
        return ("",), features
    if isinstance(paths, Mapping | bytes) or not isinstance(paths, Iterable):
        raise UsageError(f"expected a list of paths, found {paths!r:.60}")
    known, listed = paths_of(features), (paths,) if isinstance(paths, str) else tuple(paths)
    for path in listed:
        _find(known, path)
    return listed, pruned(features, set(listed))


def leaf_paths(feature: FeatureConnector, path: str = "") -> Iterator[str]:
    """The paths of the innermost features that can be read apart."""
    while isinstance(feature, Sequence) and not feature.changes_when_read:
        feature = feature.feature
    if isinstance(feature, FeaturesDict) and len(feature) and not feature.changes_when_read:
        for name, child in feature.items():
            yield from leaf_paths(child, join_key(path, name))
    elif path or not isinstance(feature, FeaturesDict) or len(feature):
        yield path


def _find(known: Mapping[str, NestedFeature], path: Any, name: str | None = None) -> NestedFeature:
    if isinstance(path, str) and path in known:
        return known[path]
    if name in known:
        raise UnknownFeatureError(
            f"there is no feature {path!r}; a dict goes from the new name to the path, as in "
            f"{{{path!r}: {name!r}}}"
        )
    raise unknown_feature(path, known)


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


def pruned_column(feature: FeatureConnector, column: Column) -> Column:
    """The part of a column that `feature` describes."""
    if isinstance(column, Masked):
        return Masked(pruned_column(feature, column.values), column.present)
    if isinstance(feature, Sequence) and isinstance(column, Lists):
        return Lists(pruned_column(feature.feature, column.values), column.offsets, column.length)
    if isinstance(feature, FeaturesDict) and isinstance(column, dict):
        return {name: pruned_column(child, column[name]) for name, child in feature.items()}
    return column
