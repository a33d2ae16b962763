"""Reading the metadata of a dataset directory, whether recordloom or TFDS wrote it."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..containers import open_record_file
from ..errors import DatasetError, DataWarning, NotFoundError
from ..io.location import Location, Stat
from ..io.range_reader import explaining
from ..limits import Limits
from ..tfrecord.file import RecordFile
from .dataset_info import DatasetInfo, Shard, Split, info_from_json, inside, member
from .manifest import (
    JOURNAL_FILE,
    OWN_FOLDER,
    check_format,
    fingerprint,
    manifest_name,
    with_manifest,
)

__all__ = ["DatasetInfo", "Directory", "Shard", "Split", "is_dataset_directory", "read_directory"]

INFO_FILE = "dataset_info.json"
FEATURES_FILE = "features.json"
METADATA_FILE = "metadata.json"


@dataclass(frozen=True)
class Directory:
    """One state of a dataset directory.

    Attributes:
        location: The directory.
        info: Its description and splits.
        schema: The exact features as JSON, or None where TFDS wrote the directory.
        tfds_features: The features as declared to TFDS, or None if there is no declaration.
        tfds_info: The whole content of `dataset_info.json`.
        fingerprint: Changes whenever the shards or the features do.
    """

    location: Location
    info: DatasetInfo
    schema: Any = field(repr=False)
    tfds_features: Any = field(repr=False)
    tfds_info: Mapping[str, Any] = field(repr=False)
    fingerprint: str
    # Files with fixed names that a write has committed to, but has not yet put in place.
    _promised: Mapping[str, str | None] = field(default_factory=dict, repr=False)

    def read_text(self, name: str) -> str | None:
        """The text of a file in the directory, such as a label file, or None if it is absent."""
        if name in self._promised:
            return self._promised[name]
        with _blaming(self.location / name):
            content = _read(self.location / inside(name))
            return None if content is None else content.decode()

    def record_files(self, split: str, limits: Limits | None = None) -> list[RecordFile]:
        """The shards of a split, in stored order and not yet opened."""
        return [
            open_record_file(
                self.location / shard.name,
                file_format=self.info.file_format,
                count=shard.count,
                size=shard.size,
                index=self.location / shard.index if shard.index else None,
                limits=limits or Limits(),
                is_current=functools.partial(self._edition.has, shard),
            )
            for shard in self.info.splits[split].shards
        ]

    @functools.cached_property
    def _edition(self) -> _Edition:
        return _Edition(self.location)


class _Edition:
    """Tells a reader whether a shard that it has not opened yet still belongs to its dataset."""

    def __init__(self, location: Location) -> None:
        self._location = location
        # The stamp of the description, and its shards if it is not the one first seen.
        self._seen: tuple[Stat | None, frozenset[Shard] | None] = self._stamp(), None

    def _stamp(self) -> Stat | None:
        with contextlib.suppress(NotFoundError), explaining(self._location / INFO_FILE):
            return (self._location / INFO_FILE).stat()
        return None

    def has(self, shard: Shard) -> bool:
        """Whether the description is untouched, or lists the shard with the same checksum."""
        if (stamp := self._stamp()) != self._seen[0]:
            with explaining(self._location):
                splits = read_directory(self._location).info.splits.values()
            self._seen = stamp, frozenset(s for split in splits for s in split.shards if s.checksum)
        return self._seen[1] is None or shard in self._seen[1]


def is_dataset_directory(location: Location) -> bool:
    """Whether `location` is for `read_directory`, and not a folder of loose record files.

    That includes a first write that has not finished, whose shards are not a dataset yet.
    """
    return (location / INFO_FILE).exists() or (location / OWN_FOLDER).exists()


def read_directory(location: Location) -> Directory:
    """Reads the metadata of a dataset directory, as of one moment even while a write runs.

    Raises:
        NotFoundError: There is no finished dataset at `location`.
        DatasetError: The metadata is malformed, or is in a newer format.
    """
    content = _read(location / INFO_FILE)
    while content is not None:
        try:
            directory, has_manifest = _read_state(location, content)
        except DatasetError:
            _checked_manifests(location)  # What looks malformed may be in a newer format.
            raise
        # A write that commits meanwhile removes the files that go with the older content.
        content, before = _read(location / INFO_FILE), content
        if content == before:
            if not has_manifest:
                _report_other_manifests(location)
            return directory
    if (location / OWN_FOLDER).exists():
        raise NotFoundError(
            f"{location} has no {INFO_FILE}: a write is still running there, or was stopped; "
            "run it again to finish it"
        )
    raise NotFoundError(f"{location} is not a dataset directory: it has no {INFO_FILE}")


def read_json(location: Location) -> Any:
    """The content of a JSON file, or None if it is absent."""
    content = _read(location)
    with _blaming(location):
        return None if content is None else json.loads(content)


def _read_state(location: Location, content: bytes) -> tuple[Directory, bool]:
    with _blaming(location / INFO_FILE):
        message = json.loads(content)
        if isinstance(message.get("splits"), dict):
            raise DatasetError(
                "this describes a Hugging Face dataset, not a TFDS one; import it to use it here"
            )
        info = info_from_json(message)
        inline_features = member(message, "features", {})
    tfds_features = inline_features or read_json(location / FEATURES_FILE)
    state = fingerprint(info, tfds_features)

    schema = None
    manifest = read_json(location / manifest_name(state))
    if manifest is not None:
        with _blaming(location / manifest_name(state)):
            info, schema = with_manifest(info, manifest), manifest["schema"]

    journal = read_json(location / JOURNAL_FILE)
    with _blaming(location / JOURNAL_FILE):
        promised = journal["texts"] if journal and journal["fingerprint"] == state else {}
    directory = Directory(location, info, schema, tfds_features, message, state, promised)
    with _blaming(location / METADATA_FILE):
        info = replace(info, metadata=json.loads(directory.read_text(METADATA_FILE) or "{}"))
    return replace(directory, info=info), manifest is not None


def _checked_manifests(location: Location) -> list[str]:
    """The names of all manifests, none of which is in a newer format."""
    folder, names = location / OWN_FOLDER, []
    with contextlib.suppress(OSError):
        names = fnmatch.filter(folder.entries(), "manifest-*.json")
    for name in names:
        if (manifest := read_json(folder / name)) is not None:
            with _blaming(folder / name):
                check_format(manifest)
    return names


def _report_other_manifests(location: Location) -> None:
    # With a journal, the manifest is that of a write which has not committed.
    if _checked_manifests(location) and not (location / JOURNAL_FILE).exists():
        warnings.warn(
            f"{location}: another tool changed the splits or features in {INFO_FILE}, so the "
            f"exact schema, checksums and indexes in {OWN_FOLDER}/ no longer apply; "
            "the dataset is read as TFDS describes it",
            DataWarning,
            stacklevel=2,
        )


def _read(location: Location) -> bytes | None:
    try:
        return location.read_bytes()
    # For a name that a ZIP archive lacks, older versions of fsspec raise KeyError.
    except (FileNotFoundError, NotADirectoryError, KeyError):
        return None


@contextlib.contextmanager
def _blaming(location: Location) -> Iterator[None]:
    """Turns what goes wrong in making sense of a metadata file into an error that names it."""
    try:
        yield
    except DatasetError as error:
        raise DatasetError(f"{location}: {error}") from None
    except KeyError as error:
        raise DatasetError(f"{location} is malformed: it needs a value for {error}") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DatasetError(f"{location} is malformed: {error}") from error
