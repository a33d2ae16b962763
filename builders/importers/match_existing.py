"""Fitting a source's features to those of the dataset that it is appended to."""

from __future__ import annotations

import re
from typing import Any

from ...features import ClassLabel, FeatureConnector, FeaturesDict, Image, Sequence
from ...features.schema.layout import join_key
from ...records.errors import SchemaError
from .columns.scalar import optional_if
from .options import ImportOptions

_UNIT = re.compile(r"(days|\w*seconds)( since .*)?")


def lacks(stored: FeatureConnector | None, name: str, options: ImportOptions) -> bool:
    """Whether there is a dataset, and it has no such feature, though the user does not skip it."""
    return isinstance(stored, FeaturesDict) and name not in {*stored, *options.types}


def classes_in(stored: FeatureConnector | None, path: str = "") -> dict[str, list[str]]:
    """By path, the names of each label's classes."""
    if isinstance(stored, Sequence):
        return classes_in(stored.feature, path)
    if isinstance(stored, FeaturesDict):
        inner = (classes_in(child, join_key(path, name)) for name, child in stored.items())
        return {path: names for classes in inner for path, names in classes.items()}
    return {path: list(stored.names)} if isinstance(stored, ClassLabel) and stored.has_names else {}


def widened(
    found: FeatureConnector, stored: FeatureConnector | None, path: str = ""
) -> FeatureConnector:
    """`found`, with each part replaced by the stored one where that takes the same values.

    A source need not have a gap or a second size of picture because an earlier one did.
    What still differs is left for the write to name.
    """
    if stored is None or type(found) is not type(stored):
        return found
    _require_same_meaning(found.doc.desc or "", stored.doc.desc or "", path)
    if isinstance(found, FeaturesDict) and isinstance(stored, FeaturesDict):
        known = dict(stored.items())
        children = {k: widened(f, known.get(k), join_key(path, k)) for k, f in found.items()}
        found = found.replace(feature_dict=children)
    elif isinstance(found, Sequence) and isinstance(stored, Sequence):
        found = found.replace(feature=widened(found.feature, stored.feature, path))
    elif (
        isinstance(found, Image) and found.dtype == stored.dtype and _holds_channels(found, stored)
    ):
        found = found.replace(shape=stored.shape)
    return optional_if(stored.optional, found)


def _holds_channels(found: Any, stored: Any) -> bool:
    """An `Image` with fewer channels would drop colour or transparency."""
    channels = (found.shape[-1], stored.shape[-1])
    return channels[1] in (None, channels[0]) or channels == (1, 3)


def _require_same_meaning(found: str, stored: str, path: str) -> None:
    """Only its `doc` says that a column holds JSON, or what its numbers count."""
    docs = (found, stored)
    if found != stored and ("JSON" in docs or all(map(_UNIT.fullmatch, docs))):
        raise SchemaError(
            f"the dataset's feature {path!r} holds {stored or 'plain text'}, and the source has "
            f"{found or 'plain text'}; import the old and the new rows together"
        )
