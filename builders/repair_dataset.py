"""Copying every intact record of damaged files to a new place."""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..pipelines.discovery.find_files import Found, MetadataError, Paths, find
from ..pipelines.verification.check_dataset import check_options
from ..records.containers import file_format_of
from ..records.errors import DatasetError, ExistsError, NotFoundError, UsageError
from ..records.io import atomic_files
from ..records.io.location import Location
from ..records.io.storage_failures import raise_if_storage_failed
from ..records.limits import DEFAULT_LIMITS, Limits
from ..records.metadata.dataset_info import Shard
from ..records.metadata.directory import FEATURES_FILE, Directory
from ..records.metadata.manifest import index_name
from ..records.record_batch import Records
from ..records.tfrecord.file import RecordFile
from ..records.tfrecord.frames import frame
from ..records.tfrecord.index import encode_index
from ..records.tfrecord.resync import Damage
from .engine.stored_form import require_local
from .messages import counted
from .publishing.commit import Publication, StoredFeatures, fixed_names, settle
from .publishing.workspace import Workspace
from .settings import PathLike
from .shards.array_record_shard import write_array_record
from .shards.shard_writer import compressed, size_and_checksum


@dataclass(frozen=True, kw_only=True, repr=False)
class RepairResult:
    """What `repair` kept and what it could not. It prints as a report.

    Attributes:
        path: The repaired dataset directory, or the folder of repaired files.
        kept: The number of records that it holds.
        lost: The number of records lost, or None if the source does not say how many it had.
        damage: Each part of the source that was left out.
    """

    path: str
    kept: int
    lost: int | None
    damage: list[Damage] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """The last line of the report."""
        outcome = "nothing was damaged"
        if self.damage:
            skipped = counted(sum(damage.bytes_lost for damage in self.damage), "byte")
            outcome = f"skipped {skipped}" if self.lost is None else f"lost {self.lost:,}"
            outcome += f" in {counted(len(self.damage), 'damaged place')}"
        return f"Kept {counted(self.kept, 'record')} in {self.path}; {outcome}"

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.damage), self.summary])


def repair(
    source: Paths,
    out: PathLike,
    *,
    limits: Limits = DEFAULT_LIMITS,
    storage_options: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> RepairResult:
    """Copies every record that passes its checksums to `out`, in order and byte for byte.

    A dataset directory gives a dataset directory with the same schema and description, and new
    counts, checksums and indexes. Loose files give files of the same names, format and compression.

    Args:
        source: Anything that `load` opens. It is only read.
        out: A new or empty directory outside `source`.
        on_progress: Called with the number of records and of bytes that were just copied.

    Raises:
        ExistsError: `out` is not empty.
        DatasetError: Nothing could be saved, or the source's metadata cannot be read.
    """
    check_options(limits, on_progress)
    target = Location(out, storage_options)
    try:
        found = find(source, limits, storage_options)
    except MetadataError as error:
        raise_if_storage_failed(error)
        error.add_note(f"to save the records alone, repair '{error.directory}/*.tfrecord*'")
        raise
    _check_target(found, target)
    salvage = _Salvage(on_progress)
    if found.directory is None:
        salvage.damage += map(_missing, found.missing)
        _repair_files(found.files, target, salvage)
        lost = None if salvage.damage else 0
    else:
        _repair_directory(found.directory, found.splits, target, salvage)
        lost = max(sum(map(len, found.files)) - salvage.kept, 0)
    return RepairResult(path=str(target), kept=salvage.kept, lost=lost, damage=salvage.damage)


def _missing(file: str) -> Damage:
    return Damage(file, 0, None, 0, "this shard is missing")


def _check_target(found: Found, target: Location) -> None:
    for folder in found.folders:
        if atomic_files.is_within(target, folder):
            raise UsageError(
                f"{target} is inside the source {folder}, which repair never changes; "
                "write to another directory"
            )
    if target.exists() and (not target.is_dir() or atomic_files.names_in(target)):
        raise ExistsError(f"{target} is not empty; repair writes to a new or empty directory")


class _Salvage:
    """Reads intact records, and keeps the account of what was saved and lost."""

    def __init__(self, on_progress: Callable[[int, int], object] | None) -> None:
        self._on_progress = on_progress
        self.damage: list[Damage] = []
        self.kept = 0

    def blocks(self, file: RecordFile, *, report: bool) -> Iterator[Records]:
        """The intact records of a file, which may be missing."""
        if self.is_there(file, report=report):
            yield from file.blocks(on_damage=self.damage.append if report else lambda damage: None)

    def kept_blocks(self, file: RecordFile, *, report: bool) -> Iterator[Records]:
        """The same, counted as they are copied."""
        for block in self.blocks(file, report=report):
            self.kept += len(block)
            yield block
            if self._on_progress:
                self._on_progress(len(block), block.nbytes)

    def is_there(self, file: RecordFile, *, report: bool) -> bool:
        """Whether the file exists. One that vanishes while it is read is an error instead."""
        try:
            file.size  # noqa: B018
        except NotFoundError as error:
            raise_if_storage_failed(error)
            if report:
                self.damage.append(_missing(str(file.location)))
            return False
        return True

    def copy(
        self, file: RecordFile, target: Location, compression: str | None, *, report: bool
    ) -> tuple[Shard, bytes]:
        """Writes the intact records of a file. Returns a description of it, and its index."""
        lengths = [np.empty(0, np.int64)]

        def frames() -> Iterator[Any]:
            for block in self.kept_blocks(file, report=report):
                lengths.append(block.lengths)
                yield frame(block)[0]

        with atomic_files.replacing(target) as stream:
            size, checksum = size_and_checksum(compressed(frames(), compression), stream)
        shard = Shard(target.name, sum(map(len, lengths)), size, f"crc32c:{checksum:08x}")
        return shard, encode_index(np.concatenate(lengths))

    def require_any(self, count: int) -> None:
        """Refuses to make an empty result of a source that is all damage."""
        if self.damage and not count:
            raise DatasetError(f"there is no intact record to save: {self.damage[0]}")


def _repair_files(sources: Sequence[RecordFile], target: Location, salvage: _Salvage) -> None:
    sources = list({file.location: file for file in sources}.values())
    # What follows ? in a web address is not part of the file's name.
    paths = [
        file.location.absolute.partition("?")[0] if file.location.is_web else file.location.absolute
        for file in sources
    ]
    paths = [os.path.normpath("/" + path.rpartition("://")[2].lstrip("/")) for path in paths]
    if len(set(paths)) < len(paths):
        raise UsageError("two of the files would get the same name; repair them one at a time")
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    with _appearing_whole(target) as folder:
        for file, path in zip(sources, paths, strict=True):
            if salvage.is_there(file, report=True):
                copy = folder / os.path.relpath(path, root)
                if file_format_of(file) == "array_record":
                    require_local(target)
                    write_array_record(copy, salvage.kept_blocks(file, report=True))
                else:
                    salvage.copy(file, copy, file.compression, report=True)
        salvage.require_any(salvage.kept)


@contextlib.contextmanager
def _appearing_whole(target: Location) -> Iterator[Location]:
    """A folder that is gone after a failure, and locally has its name only once it is whole."""
    is_renamed = target.is_local and not target.exists()
    folder = Location(f"{target.path}.{secrets.token_hex(4)}.partial") if is_renamed else target
    try:
        yield folder
        if is_renamed:
            atomic_files.move_folder(folder, target)
    except BaseException:
        for name in atomic_files.names_in(folder):
            remove = atomic_files.remove_tree if (folder / name).is_dir() else atomic_files.remove
            remove(folder / name)
        if is_renamed:
            atomic_files.remove_if_empty(folder)
        raise


def _repair_directory(
    old: Directory, splits: Mapping[str, Sequence[RecordFile]], target: Location, salvage: _Salvage
) -> None:
    # The names of shards hold their number, so the survivors are counted before any is written.
    survivors: dict[str, list[tuple[RecordFile, int, int]]] = {name: [] for name in splits}
    for name, shards in splits.items():
        for file in shards:
            sizes = [(len(block), block.nbytes) for block in salvage.blocks(file, report=True)]
            if sizes:
                survivors[name].append((file, sum(s[0] for s in sizes), sum(s[1] for s in sizes)))
    salvage.require_any(sum(map(len, survivors.values())))

    # What TFDS wrote becomes TFRecord, and what recordloom wrote keeps its format.
    info = replace(old.info, file_format=old.info.file_format if old.schema else "tfrecord")
    if info.file_format == "array_record":
        require_local(target)
    workspace = Workspace(target, None, resumable=False)
    try:
        if workspace.current() is not None:
            raise ExistsError(f"another write has just put a dataset at {target}")
        publication = Publication(workspace, None, info, "create")
        for name, kept in survivors.items():
            publication.add_split(name, [count for _, count, _ in kept], sum(s for *_, s in kept))
        texts = {name: old.read_text(name) for name in fixed_names(old) if name != FEATURES_FILE}
        beside = {name: text for name, text in texts.items() if text is not None}
        publication.begin(StoredFeatures(old.schema, old.tfds_features, beside), "")
        written = {}
        for name, kept in survivors.items():
            for (file, *_), shard in zip(kept, publication.new_shards[name], strict=True):
                place = publication.place_of(shard.name)
                if info.file_format == "array_record":
                    outcome = write_array_record(place, salvage.kept_blocks(file, report=False))
                    written[shard.name] = replace(shard, **outcome)
                    continue
                copy, index = salvage.copy(file, place, info.compression, report=False)
                atomic_files.put(publication.place_of(index_name(shard.name)), index)
                written[shard.name] = replace(shard, size=copy.size, checksum=copy.checksum)
        publication.commit(written)
        settle(workspace)
    except BaseException:
        with contextlib.suppress(OSError, DatasetError):
            settle(workspace)
        raise
    finally:
        workspace.close(keep_scratch=False)
