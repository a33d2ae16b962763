"""Names for inferred features. A feature's path is its stored key, unless that cannot work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from ..connector import FeatureConnector
from ..connectors.features_dict import FeaturesDict
from ..schema.layout import stored_kinds
from .key_statistics import Source


def choose_names(
    features: Mapping[Source, FeatureConnector],
) -> tuple[dict[Source, str], list[str]]:
    """A distinct path for each source, and a note on each that is not its key."""
    kinds = Counter((source.key, source.is_feature_list) for source in features)
    reserved = {
        name for source, feature in features.items() for name in _needed_by(source.key, feature)
    }
    taken = reserved | {source.key for source in features}
    names, notes = {}, []
    for source, feature in features.items():
        name, reason = source.key or "_", None if source.key else "a feature needs a name"
        if source.is_feature_list and (source.key, False) in kinds:
            name, reason = f"{name}.steps", "the context has the same key"
        if kinds[source.key, source.is_feature_list] > 1:
            name = f"{name}.{source.kind.name.lower()}"
            reason = "the key holds other kinds of values in other records"
        if source.key in reserved:
            reason = reason or "the name is needed for the mask or the lengths of another feature"
        if reason:
            while not taken.isdisjoint(needed := {name, *_needed_by(name, feature)}):
                name += "_"
            taken |= needed
            what = "feature list" if source.is_feature_list else "key"
            notes.append(f"the {what} {source.key!r} is read as {name!r}, since {reason}")
        names[source] = name
    return names, notes


def _needed_by(name: str, feature: FeatureConnector) -> set[str]:
    """The names beside its own that a feature takes, in records and in batches."""
    if not feature.shape and not feature.optional:
        return set()
    needed = set(stored_kinds(feature.layout(name)))
    if any(inner.optional for _, inner in feature.walk()):
        needed.add(f"{name}.present")
    return needed - {name}


def nested(features: Mapping[str, FeatureConnector]) -> FeaturesDict:
    """Features by path as dicts within dicts. A `/` stays in a name where it cannot nest."""
    masks = {f"{name}.present" for name, feature in features.items() if feature.optional}
    leaves = features.keys() | masks
    tree: dict[str, Any] = {}
    for path, feature in features.items():
        *groups, name = _steps(path, leaves)
        level = tree
        for group in groups:
            level = level.setdefault(group, {})
        level[name] = feature
    return FeaturesDict(tree)


def _steps(path: str, leaves: Collection[str]) -> list[str]:
    parts = path.split("/")
    if "" in parts:
        return [path]
    depth = next(n for n in range(len(parts)) if "/".join(parts[: n + 1]) in leaves)
    return [*parts[:depth], "/".join(parts[depth:])]
