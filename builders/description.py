"""A dataset's name, version, split names and description, checked before any work is done."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..features import FeatureConnector
from ..records.errors import SchemaError, UsageError
from ..records.io.location import Location
from ..records.metadata.dataset_info import DatasetInfo

DEFAULT_VERSION = "1.0.0"
TEXT_FIELDS = ("description", "citation", "license", "homepage")
DESCRIPTIVE_FIELDS = (*TEXT_FIELDS, "supervised_keys", "metadata")
_VERSION = re.compile(r"(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}", re.ASCII)
_NAME = re.compile(r"[a-zA-Z]\w*", re.ASCII)


def checked_split_name(name: Any) -> str:
    """A name that a split string can refer to, as a plain `str`."""
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name) or not name.strip("_-"):
        raise UsageError(f"a split's name is made of letters, digits, _ and -, found {name!r}")
    if name == "all":
        raise UsageError("no split may be called 'all', which stands for all splits together")
    return "".join(name)  # Not `str(name)`, which gives the name of an enum's member.


def identity_from(location: Location) -> tuple[str, str]:
    """The name and version that a directory suggests: `.../pets` or `.../pets/2.0.0`."""
    *parents, last = re.split(r"[/\\]", location.absolute.rstrip("/"))
    name, version = (parents[-1], last) if _VERSION.fullmatch(last) else (last, DEFAULT_VERSION)
    name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return name if _NAME.fullmatch(name) else f"dataset_{name}".rstrip("_"), version


def full_name(info: DatasetInfo) -> str:
    """The name, config and version, as in `pets small 1.0.0`."""
    return " ".join(filter(None, [info.name, info.config_name, info.version]))


def checked_info(info: DatasetInfo, features: FeatureConnector) -> DatasetInfo:
    """A description that TFDS can read, with its values in their stored forms."""
    if not isinstance(info.name, str) or not _NAME.fullmatch(info.name):
        raise UsageError(
            f"a dataset's name is a letter followed by letters, digits and _, found {info.name!r}"
        )
    if not isinstance(info.version, str) or not _VERSION.fullmatch(info.version):
        raise UsageError(f"a version is text such as '1.0.0', found {info.version!r}")
    for field in TEXT_FIELDS:
        if not isinstance(value := getattr(info, field), str):
            raise UsageError(f"{field} must be text, found {type(value).__name__}")
    keys = info.supervised_keys
    if keys is not None:
        if not isinstance(keys, tuple | list) or len(keys) not in (2, 3):
            raise UsageError(
                f"supervised_keys must be (input, label) or (input, label, weight), not {keys!r}"
            )
        known = _names_of(features)
        for key in _leaves(keys):
            if not isinstance(key, str) or key not in known:
                raise SchemaError(f"supervised_keys names {key!r}, but the features are {known}")
    metadata = checked_metadata(info.metadata)
    return replace(info, supervised_keys=keys and tuple(keys), metadata=metadata)


def has_features(features: FeatureConnector, supervised_keys: Any) -> bool:
    """Whether all that stored supervised keys name is among `features`."""
    return all(key in _names_of(features) for key in _leaves(supervised_keys or ()))


def _names_of(features: Any) -> list[str]:
    return list(getattr(features, "feature", features).keys())


def checked_metadata(metadata: Any) -> dict[str, Any]:
    """Free-form metadata as it will be read back."""
    try:
        text = json.dumps({**metadata}, default=_as_list)
        content: dict[str, Any] = json.loads(text, object_pairs_hook=_distinct)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"metadata must be a dict that JSON can hold: {error}") from error
    return content


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError("two of its keys are the same as text, such as 1 and '1'")
    return content


def _as_list(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"found {type(value).__name__}")
    return value.tolist()


def _leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, Mapping | tuple | list):
        for child in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _leaves(child)
    else:
        yield nest
