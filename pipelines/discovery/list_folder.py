"""Telling the record files in a folder from whatever else lies there."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...records.io.compression import InflatingStream
from ...records.io.location import Location
from ...records.io.range_reader import open_source, read_bytes
from ...records.io.sniff import ARRAY_RECORD_MAGIC, HEAD_BYTES, detect_compression
from ...records.metadata.directory import INFO_FILE
from ...records.metadata.manifest import OWN_FOLDER, WORK_MARK
from ...records.tfrecord.frames import HEADER_BYTES, find_headers

# Deep enough for TFDS's name/config/version below a data folder.
_DEEPEST = 4
_RECORDS_NAME = re.compile(r"tfrec|array_?record|\.records?\b|\.recordio\b|\d-of-\d", re.IGNORECASE)
_SIDECAR_NAME = re.compile(
    r"[._-](idx|\w*index|crc\w*|md5(sum)?|sha\d*(sum)?|checksums?|meta(data)?)$"
    r"|\.(jsonl?|txt|md|[ct]sv|ya?ml|toml|xml|log|pbtxt|lock|np[yz]|pkl|pickle|dvc|py|sh)$",
    re.IGNORECASE,
)
# Records of other messages: TF-Agents' description of a shard, and TensorBoard's log.
_OTHER_MESSAGES_NAME = re.compile(r"\.spec$|\.tfevents\.", re.IGNORECASE)
_COMPRESSION_SUFFIX = re.compile(r"gz|gzip|zz?|zlib|zst|bz2|xz|\d+", re.IGNORECASE)
# These are left unopened, since a folder may hold a great many.
_OTHER_NAME = re.compile(r"^\.|\.(jpe?g|png|gif|webp|bmp|wav|flac|mp[34])$", re.IGNORECASE)
_LOOKS_AT_A_FAMILY = 4
# What a download or a write leaves while it is not finished.
_UNFINISHED_NAME = re.compile(
    rf"\.(tmp|part|partial|crdownload|incomplete|{WORK_MARK})$|^incomplete\.|_\.gstmp$"
)


@dataclass
class Listing:
    """What was found at a path.

    Attributes:
        files: The files of records.
        strays: All other files and folders.
        datasets: The dataset directories.
        pattern: What chose the names, or None where the user named the file.
        folder: The folder that was walked, if one was.
        description: The `dataset_info.json` of the one dataset, if it was read to find that.
    """

    files: list[Location] = field(default_factory=list)
    strays: list[Location] = field(default_factory=list)
    datasets: list[Location] = field(default_factory=list)
    pattern: str | None = None
    folder: Location | None = None
    description: bytes | None = None

    def sort_in(self, files: Sequence[Location]) -> None:
        """Adds files. One that is named as records are is kept, so that damage is an error."""
        families: set[str] = set()
        looks: Counter[str] = Counter()
        paths = set(map(str, files))
        for file in filter(_may_be_records, files):
            looks[family := _family(file)] += 1
            if family in families or looks[family] > _LOOKS_AT_A_FAMILY:
                continue
            is_shard = is_named_like_records(file) and not _accompanies(file, paths)
            if is_shard or _holds_records(file):
                families.add(family)
        families = {name for name in families if not _OTHER_MESSAGES_NAME.search(name)} or families
        for file in files:
            (self.files if _family(file) in families else self.strays).append(file)


def _accompanies(file: Location, paths: Collection[str]) -> bool:
    """Whether a file is named for another, as `a.tfrecord.stats` is for `a.tfrecord`."""
    stem, _, suffix = str(file).rpartition(".")
    is_part = _COMPRESSION_SUFFIX.fullmatch(suffix) or _RECORDS_NAME.search(f".{suffix}")
    return stem in paths and not is_part


def is_named_like_records(file: Location) -> bool:
    """Whether the name alone says that the file is one of records."""
    is_shard = _RECORDS_NAME.search(file.name) and not _SIDECAR_NAME.search(file.name)
    return bool(is_shard) and _may_be_records(file)


def is_plainly_no_shard(file: Location) -> bool:
    """Whether the name is that of a picture, an index, a checksum or the like."""
    return any(n.search(file.name) for n in (_SIDECAR_NAME, _OTHER_MESSAGES_NAME, _OTHER_NAME))


def _may_be_records(file: Location) -> bool:
    return not (_OTHER_NAME.search(file.name) or _UNFINISHED_NAME.search(file.name))


def _family(file: Location) -> str:
    """What the names of a file and its fellow shards have in common."""
    return re.sub(r"\d+", "0", file.name)


def _holds_records(file: Location) -> bool:
    """Whether a record's header stands near the file's start. The first may be damaged."""
    if file.is_local and not os.path.isfile(file.path):
        return False
    with open_source(file, None, 128 * HEAD_BYTES) as source:
        head = np.frombuffer(read_bytes(source, 0, 128 * HEAD_BYTES), np.uint8)
        if head[:HEAD_BYTES].tobytes().startswith(ARRAY_RECORD_MAGIC):
            return True
        if compression := detect_compression(head[:HEAD_BYTES].tobytes()):
            head = InflatingStream(source, compression).extend(head[:0], HEADER_BYTES)
    # An archive of record files has their headers too.
    is_archive = head[257:262].tobytes() == b"ustar" or head[:4].tobytes() == b"PK\x03\x04"
    return not is_archive and bool(len(find_headers(head[: 128 * HEAD_BYTES])[0]))


def walk(folder: Location) -> Listing:
    """Sorts all that is in a folder and the folders below it."""
    listing = Listing(pattern="*", folder=folder)
    files: list[Location] = []

    def visit(parent: Location, depth: int) -> None:
        entries = parent.entries()
        if INFO_FILE in entries or OWN_FOLDER in entries:
            listing.datasets.append(parent)
            return
        for child in in_natural_order(parent / name for name in entries):
            if not entries[child.name]:
                files.append(child)
            elif depth == _DEEPEST or child.name[0] == "." or _UNFINISHED_NAME.search(child.name):
                listing.strays.append(child)
            else:
                visit(child, depth + 1)

    visit(folder, 0)
    listing.sort_in(files)
    return listing


def in_natural_order(locations: Iterable[Location]) -> list[Location]:
    """Sorted by path, with `part-2` before `part-10`."""

    def key(location: Location) -> tuple[str, str]:
        return re.sub(r"\d+", lambda number: number[0].zfill(24), str(location)), str(location)

    return sorted(locations, key=key)


def some_of(items: Sequence[object]) -> str:
    """The first few of a list, for a message."""
    more = f" and {len(items) - 5:,} more" if len(items) > 5 else ""
    return ", ".join(map(str, items[:5])) + more
