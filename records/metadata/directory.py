"""Reading the metadata of a dataset directory, whether recordloom or TFDS wrote it."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..containers import open_record_file
from ..errors import DatasetError, DataWarning, NotFoundError
from ..io.location import Location
from ..io.range_reader import explaining
from ..io.retries import status_of
from ..io.stat import Stat
from ..io.threads import ProcessLock, concurrently
from ..limits import Limits
from ..tfrecord.file import RecordFile
from .dataset_info import DatasetInfo, Shard, info_from_json, inside, member
from .manifest import (
    JOURNAL_FILE,
    OWN_FOLDER,
    check_format,
    fingerprint,
    manifest_name,
    with_manifest,
)

INFO_FILE = "dataset_info.json"
FEATURES_FILE = "features.json"
METADATA_FILE = "metadata.json"
# A store lists a thousand objects in one request.
_MOST_SHARDS_LISTED = 2000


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
                checksum=shard.checksum,
                is_plain=shard.size is not None and self.info.compression is None,
                limits=limits or Limits(),
                listed=self._edition.listed.get(shard.name),
                is_current=functools.partial(self._edition.has, shard),
            )
            for shard in self.info.splits[split].shards
        ]

    @functools.cached_property
    def _edition(self) -> _Edition:
        shards = sum(len(split.shards) for split in self.info.splits.values())
        return _Edition(self.location, self.fingerprint, lists=shards <= _MOST_SHARDS_LISTED)


class _Edition:
    """Tells a reader whether a shard that it has not opened yet still belongs to its dataset.

    Attributes:
        listed: The versions of the shards at first, if known. One that still has it needs no look.
    """

    def __init__(self, location: Location, state: str, *, lists: bool) -> None:
        self._location = location
        # S3 stamps equal content alike, and only the manifest differs with the shards' bytes.
        self._watched = [INFO_FILE] if location.is_local else [INFO_FILE, manifest_name(state)]
        self._stamps, self.listed = _both(location, self._stamp_all, self._list if lists else dict)
        # The dataset's shards, once it is no longer the one first seen.
        self._shards: frozenset[Shard] | None = None
        self._looking, self._looks_begun, self._last_look = ProcessLock(), 0, 0

    def _list(self) -> dict[str, Stat]:
        with contextlib.suppress(DatasetError), explaining(self._location):
            return self._location.listed_stats()
        return {}

    def _stamp_all(self) -> list[Stat | None]:
        return concurrently(_stamp, [self._location / name for name in self._watched])

    def has(self, shard: Shard) -> bool:
        """Whether the description is untouched, or lists the shard with the same checksum."""
        begun_before = self._looks_begun
        with self._looking:
            # Shards that are opened together share a look, if it began after they were opened.
            if self._last_look <= begun_before:
                self._looks_begun += 1
                self._look()
                self._last_look = self._looks_begun
            return self._shards is None or shard in self._shards

    def _look(self) -> None:
        if (stamps := self._stamp_all()) != self._stamps:
            with explaining(self._location):
                splits = read_directory(self._location).info.splits.values()
            self._shards = frozenset(s for split in splits for s in split.shards if s.checksum)
            self._stamps = stamps


def _stamp(file: Location) -> Stat | None:
    with explaining(file):
        try:
            return file.stat()
        except OSError as error:
            if isinstance(error, FileNotFoundError) or status_of(error) == 403:
                return None
            raise


def is_dataset_directory(location: Location) -> bool:
    """Whether `location` is for `read_directory`, and not a folder of loose record files.

    That includes a first write that has not finished, whose shards are not a dataset yet.
    """
    return _is_seen(location / INFO_FILE) or _is_seen(location / OWN_FOLDER)


def _is_seen(location: Location) -> bool:
    try:
        return location.exists()
    except OSError as error:
        if not location.is_missing(error):
            raise
        return False


def read_description(location: Location) -> bytes | None:
    """The content of a directory's `dataset_info.json`, or None if it has none."""
    return _read(location / INFO_FILE)


def read_directory(location: Location, description: bytes | None = None) -> Directory:
    """Reads the metadata of a dataset directory, as of one moment even while a write runs.

    Args:
        description: What `read_description` has just given, to save a request.

    Raises:
        NotFoundError: There is no finished dataset at `location`.
        DatasetError: The metadata is malformed, or is in a newer format.
    """
    content = description or _read(location / INFO_FILE)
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
    if _is_seen(location / OWN_FOLDER):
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
    tfds_features, journal = _both(
        location,
        lambda: inline_features or read_json(location / FEATURES_FILE),
        lambda: read_json(location / JOURNAL_FILE),
    )
    state = fingerprint(info, tfds_features)
    with _blaming(location / JOURNAL_FILE):
        promised = journal["texts"] if journal and journal["fingerprint"] == state else {}
    directory = Directory(location, info, None, tfds_features, message, state, promised)

    # The journal comes first: a write removes it only when the files that it promises are there.
    manifest, metadata = _both(
        location,
        lambda: read_json(location / manifest_name(state)),
        lambda: directory.read_text(METADATA_FILE),
    )
    schema = None
    if manifest is not None:
        with _blaming(location / manifest_name(state)):
            info, schema = with_manifest(info, manifest), manifest["schema"]
    with _blaming(location / METADATA_FILE):
        info = replace(info, metadata=json.loads(metadata or "{}"))
    return replace(directory, info=info, schema=schema), manifest is not None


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
    if _checked_manifests(location) and not _is_seen(location / JOURNAL_FILE):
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
    except KeyError:  # What older versions of fsspec raise for a name that a ZIP archive lacks.
        return None
    except OSError as error:
        if not location.is_missing(error):
            raise
        return None


def _both(location: Location, first: Callable[[], Any], second: Callable[[], Any]) -> list[Any]:
    """The results of two reads, which overlap if the directory is remote."""
    return concurrently(lambda read: read(), [first, second], 1 if location.is_local else 2)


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
