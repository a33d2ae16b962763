"""The label map that lies beside the records of the Object Detection API."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterable

from ...features import ClassLabel, FeatureConnector, Sequence, Tensor
from ...features.label_map import LABEL_KEY, LABEL_MAP_FILE, label_for, parse_label_map
from ...features.schema.replace_leaves import with_leaves
from ...records.errors import DataWarning, Error, SchemaError
from ...records.io.location import Location
from ..reading import Reading
from .list_folder import some_of

# A graph is also saved as .pbtxt, and may be huge.
_MOST_BYTES = 16 << 20
_MOST_FOLDERS = 8


def named_features(readings: Collection[Reading]) -> FeatureConnector:
    """The features of some splits `with_label_map`, unless a step has made the ids anew."""
    view = next(iter(readings)).view
    made, read = (dict(f.walk()).get(LABEL_KEY) for f in (view.features, view.parser.features))
    if made is not read:
        return view.features
    spans = (span for reading in readings for span in reading.source.store.spans)
    return with_label_map(view.features, (span.file.location for span in spans))


def with_label_map(features: FeatureConnector, files: Iterable[Location]) -> FeatureConnector:
    """The features, with the names that a label map beside `files` gives to plain class ids."""
    ids = dict(features.walk()).get(LABEL_KEY)
    if not isinstance(ids, Tensor) or ids.dtype.kind != "i":
        return features
    if (label := _label_beside(files)) is None:
        return features
    named: FeatureConnector = label.replace(optional=ids.optional)
    for length in reversed(ids.shape):
        named = Sequence(label if ids.optional else named, length, optional=ids.optional)
    return with_leaves(features, lambda path, feature: named if path == LABEL_KEY else feature)


def _label_beside(files: Iterable[Location]) -> ClassLabel | None:
    folders = list(dict.fromkeys(_folder_of(file) for file in files if not file.is_web))
    labels = {}
    for file in (file for folder in folders[:_MOST_FOLDERS] for file in _candidates(folder)):
        try:
            text = file.read_bytes().decode("utf-8-sig")
            if re.search(r"\bitem\b", text) and (classes := parse_label_map(text)):
                labels[file] = label_for(classes)
        except (SchemaError, UnicodeDecodeError, OSError) as error:
            _warn(f"{file} is not used: {error}")
    if len({tuple(label.names) for label in labels.values()}) > 1:
        _warn(
            f"the label maps {some_of(list(labels))} differ, so none is used; keep one, or call "
            f"it {LABEL_MAP_FILE}"
        )
        return None
    return next(iter(labels.values()), None)


def _folder_of(file: Location) -> Location:
    before, _, after = str(file).rpartition(file.name)
    return Location(before + after or ".", file.storage_options)


def _candidates(folder: Location) -> list[Location]:
    try:
        names = sorted(n for n, is_folder in folder.entries().items() if not is_folder)
        names = [LABEL_MAP_FILE] if LABEL_MAP_FILE in names else names
        files = [folder / name for name in names if name.endswith(".pbtxt")]
        return [file for file in files if file.stat().size <= _MOST_BYTES]
    except (OSError, Error):  # Leave to read a file does not include leave to list its folder.
        return []


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)
