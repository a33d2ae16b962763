"""Which kind of record a write makes, and in which kind of file."""

from __future__ import annotations

from dataclasses import dataclass

from ...features import FeatureConnector
from ...features.feature_lists import ListKeys, choose_list_keys, stored_list_keys
from ...records.containers import import_array_record
from ...records.errors import DatasetError, UsageError
from ...records.io.location import Location
from ...records.metadata.directory import Directory
from ..publishing.revision import schema_changes
from ..settings import Settings


@dataclass(frozen=True)
class StoredForm:
    """The format of the shards, and the feature lists that make the records SequenceExamples."""

    file_format: str
    list_keys: ListKeys


def choose_form(
    location: Location, features: FeatureConnector, settings: Settings, kept: Directory | None
) -> StoredForm:
    """The form that the settings ask for, or that of a dataset which is `kept` in part."""
    if kept is None:
        has_lists = settings.record == "sequence_example"
        form = StoredForm(
            settings.file_format or "tfrecord", choose_list_keys(features) if has_lists else {}
        )
    else:
        require_form(kept, features, settings)
        keys = stored_list_keys(kept.schema)
        if keys and schema_changes(kept, features):
            keys = choose_list_keys(features)
        form = StoredForm(kept.info.file_format, keys)
    if form.file_format == "array_record":
        if settings.compression:
            raise UsageError(
                "ArrayRecord files compress each record already; leave out compression"
            )
        require_local(location)
        import_array_record()
    elif form.file_format != "tfrecord":
        raise DatasetError(
            f"{location} is stored as {form.file_format}, and recordloom writes only TFRecord and "
            "ArrayRecord; write the old and the new examples to another path"
        )
    return form


def require_local(location: Location) -> None:
    """Refuses a place where ArrayRecord files could be neither written nor read."""
    if not location.is_local:
        raise UsageError(
            f"ArrayRecord files must be local, and {location} is not; write them to a local "
            "directory, and copy that"
        )


def require_form(old: Directory, features: FeatureConnector, settings: Settings) -> None:
    """Refuses a `record` or a `file_format` that is not that of the dataset which is there."""
    record = "sequence_example" if stored_list_keys(old.schema) else "example"
    # Without a feature list, a SequenceExample is an Example.
    if record == "example" and settings.record not in (None, record):
        record = record if choose_list_keys(features) else "sequence_example"
    for name, stored in {"record": record, "file_format": old.info.file_format}.items():
        if (given := getattr(settings, name)) not in (None, stored):
            raise UsageError(
                f"{old.location} was written with {name}={stored!r}, not {given!r}; "
                'to change that, use mode="overwrite" or another path'
            )
