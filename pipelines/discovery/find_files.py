"""From what a user names to the record files of each split."""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import os
import re
import urllib.parse
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ...records.containers import open_loose_file
from ...records.errors import DatasetError, DataWarning, NotFoundError, UsageError
from ...records.io.location import Location
from ...records.io.range_reader import explaining
from ...records.io.retries import may_pass
from ...records.io.threads import concurrently
from ...records.limits import Limits
from ...records.metadata.directory import (
    Directory,
    is_dataset_directory,
    read_description,
    read_directory,
)
from ...records.tfrecord.file import RecordFile
from .list_folder import (
    Listing,
    in_natural_order,
    is_named_like_records,
    is_plainly_no_shard,
    some_of,
    walk,
)

if TYPE_CHECKING:
    from ...records.io.remote.block_cache import BlockCache

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Iterable[Path] | Mapping[str, Path | Iterable[Path]]

_SPLIT_WORDS = {"training": "train", "testing": "test"} | {
    word: word for word in ("train", "test", "validation", "valid", "val", "dev", "eval")
}
_SHARD = re.compile(r"(.*\D)(\d+)-of-(\d{1,6})(\D*)", re.DOTALL)


class MetadataError(DatasetError):
    """The metadata of a dataset directory cannot be used, though its shards may be intact."""

    directory: str


@dataclass(frozen=True)
class Found:
    """The files at a path.

    Attributes:
        label: The path, for messages.
        directory: The dataset directory, or None for loose files.
        missing: Shards that the names of loose files imply, and that are not there.
        folders: The folders whose whole content was asked for.
    """

    label: str
    splits: Mapping[str, Sequence[RecordFile]]
    directory: Directory | None = None
    missing: Sequence[str] = ()
    folders: Sequence[Location] = ()

    @property
    def files(self) -> list[RecordFile]:
        """The files of all splits."""
        return [file for files in self.splits.values() for file in files]

    def warn_of_missing(self) -> None:
        """Says which shards are missing, if any are."""
        if self.missing:
            _warn(f"going by the names of the others, shards are missing: {some_of(self.missing)}")


def find(
    path: Paths,
    limits: Limits,
    storage_options: Mapping[str, Any] | None,
    cache: BlockCache | None = None,
) -> Found:
    """Finds a dataset directory or loose files, and warns of what it leaves out."""
    listings: list[Listing] = []
    if isinstance(path, Mapping):
        if not path:
            raise UsageError("expected a mapping from split to files, found an empty one")
        splits = {
            _checked_name(name): _files_of(_locations(part, storage_options, cache), listings)
            for name, part in path.items()
        }
        label = ", ".join(_label(files) for files in splits.values())
    elif len(locations := _locations(path, storage_options, cache)) > 1:
        label, splits = _label(locations), {"train": _files_of(locations, listings)}
    else:
        label, listing = str(locations[0]), _expand(locations[0])
        if listing.datasets:
            directory = _read_metadata(listing.datasets[0], listing.description)
            shards = {name: directory.record_files(name, limits) for name in directory.info.splits}
            return Found(label, shards, directory, folders=[directory.location])
        listings.append(listing)
        splits = _by_name(listing.folder, listing) if listing.folder else {"train": listing.files}
    opened = {
        name: [open_loose_file(file, limits=limits) for file in files]
        for name, files in splits.items()
    }
    missing = [name for listing in listings for name in _missing_shards(listing)]
    folders = [listing.folder for listing in listings if listing.folder]
    return Found(label, opened, missing=missing, folders=folders)


def _read_metadata(location: Location, description: bytes | None) -> Directory:
    with explaining(location):
        try:
            return read_directory(location, description)
        except NotFoundError:
            raise
        except DatasetError as error:
            failure = MetadataError(*error.args)
            failure.directory = str(location)
            raise failure from error.__cause__


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


def _label(locations: Sequence[Location]) -> str:
    return str(locations[0]) + (f" and {len(locations) - 1:,} more" if locations[1:] else "")


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise UsageError(f"a split's name is made of letters, digits, _ and -, found {name!r}")
    return name


def _locations(
    paths: Any, storage_options: Mapping[str, Any] | None, cache: BlockCache | None
) -> list[Location]:
    if hasattr(paths, "splits"):  # Taken for a list of paths, a dataset would be read whole.
        raise UsageError(f"expected a path, found the loaded {paths!r}; pass its .path")
    is_one = isinstance(paths, str | bytes) or not isinstance(paths, Iterable)
    listed = [paths] if is_one else sorted(paths) if isinstance(paths, set) else list(paths)
    if not listed or "" in listed:
        raise UsageError("expected a file, a pattern, a folder or a URL, found nothing")
    return [Location(path, storage_options, cache) for path in listed]


def _files_of(locations: Sequence[Location], listings: list[Listing]) -> list[Location]:
    files = []
    for listing in _expand_all(locations):
        if listing.datasets:
            raise UsageError(
                f"{listing.datasets[0]} is a dataset directory, which has its own splits and "
                "schema; load it alone, or name its shards with a pattern"
            )
        files += listing.files
        listings.append(listing)
    return files


def _expand_all(locations: Sequence[Location]) -> Iterator[Listing]:
    """The listing of each path. The requests that tell remote files from folders overlap."""
    named = [at for at in locations if not at.is_local and is_named_like_records(at)]
    are_files = dict(zip(named, concurrently(_is_file, named), strict=True))
    for location in locations:
        yield Listing(files=[location]) if are_files.get(location) else _expand(location)


def _is_file(location: Location) -> bool:
    """True only for a file. What else is there, or is wrong, is left for `_expand` to find."""
    with contextlib.suppress(Exception):
        return not glob.has_magic(location.name.partition("?")[0]) and location.stat().size > 0
    return False


def _expand(location: Location) -> Listing:
    """The record files that one path stands for, or else the one dataset directory."""
    with explaining(location):
        if _is_pattern(location):
            listing = _matches(location)
        elif description := _remote_description(location):
            return Listing(datasets=[location], description=description)
        elif not location.is_dir():
            if location.exists():
                return Listing(files=[location])
            raise NotFoundError(f"{location} does not exist{_hint(location)}")
        elif is_dataset_directory(location):
            return Listing(datasets=[location])
        else:
            listing = walk(location)
    return _settled(location, listing)


def _is_pattern(location: Location) -> bool:
    if location.is_web:
        return glob.has_magic(urllib.parse.urlsplit(str(location)).path)
    # A name may hold brackets of its own.
    return glob.has_magic(str(location)) and not location.exists()


def _remote_description(location: Location) -> bytes | None:
    """Asking for the metadata is the quickest way to a dataset, and needs no right to list."""
    if location.is_local or "?" in str(location) or is_named_like_records(location):
        return None
    try:
        return read_description(location)
    except OSError as error:
        # Each file system has its own error for a path below a file.
        if location.is_web or may_pass(error):
            raise
        return None


def _matches(pattern: Location) -> Listing:
    matches = in_natural_order(pattern.glob())
    if not matches:
        raise NotFoundError(f"no file matches {pattern}")
    listing = Listing(pattern=pattern.name)
    folders = [m for m in matches if (m.is_local or not is_named_like_records(m)) and m.is_dir()]
    listing.sort_in(in_natural_order(set(matches) - set(folders)))
    if "**" in str(pattern):
        return listing
    if listing.files:
        listing.strays += folders
        return listing
    for folder in folders:
        inner = Listing(datasets=[folder]) if is_dataset_directory(folder) else walk(folder)
        listing.files += inner.files
        listing.strays += inner.strays
        listing.datasets += inner.datasets
    listing.pattern = "*"
    return listing


def _settled(location: Location, listing: Listing) -> Listing:
    if listing.files:
        listing.strays += listing.datasets
        listing.datasets = []
    elif len(listing.datasets) > 1:
        raise UsageError(
            f"{location} holds {len(listing.datasets)} datasets; load one of them: "
            f"{some_of(listing.datasets)}"
        )
    elif listing.datasets:
        return listing
    else:
        others = f", only {some_of(listing.strays)}" if listing.strays else ""
        raise NotFoundError(f"there are no TFRecord files at {location}{others}")
    if listing.strays:
        # The message names only a few, and a doubtful one must not hide behind the plain ones.
        strays = sorted(listing.strays, key=is_plainly_no_shard)
        _warn(f"{location}: left out, as not files of records: {some_of(strays)}")
    return listing


def _hint(location: Location) -> str:
    if location.is_local and glob.glob(glob.escape(location.path) + "?*"):
        return f"; for the files whose names start that way, use the pattern '{location}*'"
    return ""


def _by_name(folder: Location, listing: Listing) -> dict[str, list[Location]]:
    """A folder's files by split, if the path of every one names its split."""
    splits: dict[str | None, list[Location]] = {}
    for file in listing.files:
        splits.setdefault(_split_in(file.path.removeprefix(folder.path)), []).append(file)
    if None not in splits:
        return {name: splits[name] for name in _SPLIT_WORDS.values() if name in splits}
    if splits.keys() - {None, "train"}:
        _warn(
            f"{folder}: all files are read as the split 'train', since the name of "
            f"{splits[None][0].name!r} does not tell its split; to keep splits apart, "
            "load a mapping from split to pattern"
        )
    return {"train": listing.files}


def _split_in(path: str) -> str | None:
    """The split that the outermost telling part of a path names."""
    for part in re.split(r"[/\\]", path.lower()):
        if named := {_SPLIT_WORDS[w] for w in re.findall("[a-z]+", part) if w in _SPLIT_WORDS}:
            return named.pop() if len(named) == 1 else None
    return None


def _missing_shards(listing: Listing) -> list[str]:
    if listing.pattern is None:
        return []
    sets: dict[tuple[str, int, str, str], set[int]] = {}
    for file in listing.files:
        if match := _SHARD.fullmatch(str(file)):
            start, number, total, end = match.groups()
            sets.setdefault((start, len(number), total, end), set()).add(int(number))
    names: list[str] = []
    for (start, width, total, end), found in sets.items():
        if width == len(total):
            first = int(int(total) in found)  # Some writers count from 1.
            absent = (n for n in range(first, first + int(total)) if n not in found)
            names += (f"{start}{number:0{width}d}-of-{total}{end}" for number in absent)
    return [name for name in names if fnmatch.fnmatch(os.path.basename(name), listing.pattern)]
