"""Checking everything that can be checked about a dataset, and going on after each problem."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...features.inference import Survey
from ...records.arguments import require_kind
from ...records.containers import file_format_of
from ...records.errors import DatasetError, LimitError, RecordError, SchemaError
from ...records.io.location import Location
from ...records.io.storage_failures import raise_if_storage_failed
from ...records.limits import DEFAULT_LIMITS, Limits
from ...records.record_batch import Records
from ...records.tfrecord.file import RecordFile
from ...records.tfrecord.many_files import any_remote, in_turn
from ...records.tfrecord.scanner import ScanHints
from ..discovery.find_files import Found, MetadataError, Paths, find
from ..parsers.choose_parser import choose_parser, has_schema, stored_parser, surveyed_parser
from ..parsers.parser import Parser
from .check_file import FileCheck, OnProgress, Problem, problem_of


@dataclass(frozen=True, kw_only=True, repr=False)
class VerifyResult:
    """What `verify` found. It prints as a report, and is true if nothing is wrong.

    Attributes:
        path: What was verified.
        files: The number of record files.
        records: The number of intact records in them.
        checked: What was checked, such as "CRCs" and "media".
        problems: All that is wrong, file by file.
    """

    path: str
    files: int = 0
    records: int = 0
    checked: tuple[str, ...] = ()
    problems: list[Problem] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether nothing is wrong."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    @property
    def summary(self) -> str:
        """The last line of the report."""
        verdict = "OK" if self.ok else _counted(len(self.problems), "problem")
        extent = f"{_counted(self.records, 'intact record')} in {_counted(self.files, 'file')}"
        return f"{self.path}: {verdict}; {extent}; checked {', '.join(self.checked)}"

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.problems), self.summary])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def verify(
    path: Paths,
    *,
    features: Any = None,
    limits: Limits = DEFAULT_LIMITS,
    storage_options: Mapping[str, Any] | None = None,
    on_progress: OnProgress | None = None,
) -> VerifyResult:
    """Reads every record of every split, and reports all that is wrong.

    It checks CRCs and counts, each file's stored size, checksum and index, that records fit the
    schema, and that media decodes. Loose files are held to a schema inferred from all of them.

    Args:
        path: Anything that `load` opens.
        features: Check against these features in place of the stored or inferred ones.
        on_progress: Called with the number of records and of bytes that were just checked.

    Raises:
        NotFoundError: Nothing is at `path`. Bad data is never raised: it is in the result.
        DatasetError: Storage failed, so that nothing can be said of the data.
    """
    check_options(limits, on_progress)
    try:
        found = find(path, limits, storage_options)
    except MetadataError as error:
        raise_if_storage_failed(error)
        problem = Problem(error.directory, str(error))
        return VerifyResult(path=error.directory, checked=("metadata",), problems=[problem])
    is_read_twice = features is None and found.directory is None and any_remote(found.files)
    with _kept_on_disk(found) if is_read_twice else contextlib.nullcontext(found) as found:
        return _verified(found, features, limits, on_progress)


@contextlib.contextmanager
def _kept_on_disk(found: Found) -> Iterator[Found]:
    """The same loose files behind a cache, so that the pass that infers is the one that fetches."""
    from ...records.io.remote.block_cache import BlockCache

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        cache = BlockCache(folder, None)
        splits = {
            name: [RecordFile(Location(f.location, cache=cache), limits=f.limits) for f in files]
            for name, files in found.splits.items()
        }
        yield replace(found, splits=splits)


def _verified(
    found: Found, features: Any, limits: Limits, on_progress: OnProgress | None
) -> VerifyResult:
    problems = [Problem(name, "this shard is missing") for name in found.missing]
    parser = None
    try:
        parser = _parser_for(found, features, limits)
    except (SchemaError, DatasetError, LimitError) as error:
        if features is not None:
            raise
        raise_if_storage_failed(error)
        problems.append(problem_of(error, found.label))
    directory = found.directory
    splits = directory.info.splits.values() if directory else ()
    shards = [shard for split in splits for shard in split.shards]
    records, files = 0, found.files
    pending = {number: FileCheck(file, parser, on_progress) for number, file in enumerate(files)}
    for number, blocks in enumerate(in_turn(files, lambda n, size: pending[n].blocks(size))):
        file, check = files[number], pending[number]
        try:
            check.read(blocks)
            if directory and not check.is_damaged:
                check.compare(shards[number], directory.location)
        except (RecordError, DatasetError) as error:
            raise_if_storage_failed(error)
            check.problems.append(problem_of(error, str(file.location)))
        problems += sorted(check.problems, key=lambda p: (p.record is None, p.record))
        records += pending.pop(number).count
    checks = {
        "CRCs": all(file_format_of(file) == "tfrecord" for file in found.files),
        "counts": directory is not None,
        "checksums": any(shard.checksum for shard in shards),
        "indexes": any(shard.index for shard in shards),
        "schema": parser is not None,
        "media": parser is not None and parser.features.has_media,
    }
    return VerifyResult(
        path=found.label,
        files=len(found.files),
        records=records,
        checked=tuple(name for name, is_made in checks.items() if is_made),
        problems=problems,
    )


def check_options(limits: Any, on_progress: Any) -> None:
    """Checks the options that `verify` and `repair` share."""
    require_kind("limits", limits, Limits, "a recordloom.Limits")
    if on_progress:
        require_kind("on_progress", on_progress, Callable, "a function of two numbers")


def _parser_for(found: Found, features: Any, limits: Limits) -> Parser | None:
    """None for records that are not Examples."""
    if features is not None:
        parser = choose_parser(found, limits, features=features, skip_damage=True)
        parser.features  # noqa: B018 - refuses records that are not Examples
        return parser
    if found.directory is not None and has_schema(found.directory):
        return stored_parser(found.directory, limits)
    survey = Survey(limits)
    files = found.files
    for blocks in in_turn(files, lambda n, first_bytes: _readable_blocks(files[n], first_bytes)):
        for block in blocks:
            survey.add(block)
            if survey.is_surely_other:
                return None
    if survey.payload == "other":
        return None
    return surveyed_parser(survey, True, {}, forgiving=True)[0]


def _readable_blocks(file: RecordFile, first_bytes: int) -> Iterator[Records]:
    """What stops a file here is reported when the file is checked."""
    try:
        yield from file.blocks(
            on_damage=lambda damage: None, hints=ScanHints(first_bytes=first_bytes)
        )
    except (RecordError, DatasetError) as error:
        raise_if_storage_failed(error)
