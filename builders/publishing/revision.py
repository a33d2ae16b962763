"""What an append or an update may change in the dataset that is there, and what it keeps."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ...features import FeatureConnector, differences
from ...features.tfds import features_of
from ...records.errors import NotFoundError, SchemaError, UsageError
from ...records.io.location import Location
from ...records.metadata.dataset_info import DatasetInfo
from ...records.metadata.directory import Directory
from ..description import (
    DEFAULT_VERSION,
    DESCRIPTIVE_FIELDS,
    checked_info,
    has_features,
    identity_from,
)
from ..settings import Settings


def schema_changes(old: Directory, features: FeatureConnector) -> str:
    """How `features` differ from those of a stored dataset; empty if they do not."""
    changes = differences(features_of(old), features)
    more = f"; and {len(changes) - 8} more" if len(changes) > 8 else ""
    return "; ".join(changes[:8]) + more


def nothing_to_update(location: Location) -> NotFoundError:
    """The error for an update of a path that holds no dataset, which is most often mistyped."""
    return NotFoundError(f"there is no dataset at {location} to update")


def keeps_features(
    old: Directory, features: FeatureConnector, settings: Settings, splits: Collection[str]
) -> bool:
    """Whether the stored features stay. Refuses examples that cannot stand beside those kept."""
    action = "append to" if settings.mode == "append" else "update"
    if settings.compression not in (None, old.info.compression):
        raise UsageError(
            f"cannot {action} {old.location} with compressed shards, since it has plain ones"
        )
    others = [name for name in old.info.splits if name not in splits]
    if settings.mode == "update" and not others:
        return features.to_config() == features_of(old).to_config()
    if changes := schema_changes(old, features):
        advice = f"; to change them, update the splits {others} too" * (settings.mode == "update")
        raise SchemaError(
            f"cannot {action} {old.location}, whose features differ: {changes}{advice}"
        )
    return True


def revised_info(
    old: Directory,
    new: DatasetInfo,
    features: FeatureConnector,
    settings: Settings,
    given: Collection[str],
) -> tuple[DatasetInfo, list[str]]:
    """The description after the write, and warnings about it. Only an update changes it.

    Args:
        given: Which of the name and the version the user chose, and did not leave to default.
    """
    new = checked_info(new, features)
    chosen = {field: getattr(new, field) for field in ("name", "version", *DESCRIPTIVE_FIELDS)}
    if "name" not in given:
        del chosen["name"]
    if "version" not in given and new.version in (DEFAULT_VERSION, identity_from(old.location)[1]):
        del chosen["version"]
    changes = {f: value for f, value in chosen.items() if value and value != getattr(old.info, f)}
    if settings.mode == "append":
        note = (
            f"an append keeps the dataset's own {' and '.join(changes)}; what was given differs "
            "and is not stored"
        )
        return old.info, [note] if changes else []
    if "name" in changes:
        raise UsageError(
            f"an update cannot rename {old.info.name!r} to {new.name!r}, since its files carry the "
            'name; use mode="overwrite"'
        )
    info = replace(old.info, **changes)
    if has_features(features, info.supervised_keys):
        return info, []
    note = f"the supervised keys {info.supervised_keys} are dropped, since a feature is gone"
    return replace(info, supervised_keys=None), [note]
