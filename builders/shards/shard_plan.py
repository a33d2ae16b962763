"""From the runs of each split to its finished shards, with an executor doing the work."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import secrets
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

from ...records.errors import BuildError
from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.io.threads import concurrently
from ...records.metadata.dataset_info import Shard
from ...records.metadata.directory import read_json
from ...records.metadata.manifest import index_name
from ..engine.progress import Progress
from ..executors.local import Executor, InProcess
from ..executors.threads import overlapped
from ..publishing.commit import Publication
from . import merge
from .array_record_shard import ArrayRecordTask
from .keys import Order
from .merge import RepeatedRankError, RunSpan
from .runs import Run
from .shard_writer import ShardTask, shard_ends

_UPLOADS_AT_ONCE = 8


class ShardPlan:
    """Plans and writes the shards of one write, from the runs in `folder`."""

    def __init__(self, folder: Location, order: Order, executor: Executor) -> None:
        self._folder, self._order, self._executor = folder, order, executor
        self._spans: dict[str, list[list[RunSpan]]] = {}

    def plan(
        self, split: str, runs: list[Run], num_shards: int | None, shard_size: int | None
    ) -> list[int]:
        """Divides a split into shards, and returns their counts. Refuses duplicate keys."""
        count, size = sum(run.count for run in runs), sum(run.size for run in runs)
        ends = shard_ends(count, size, num_shards, shard_size)
        if self._order is Order.GIVEN:
            shards = merge.cut_in_sequence(runs, ends)
        else:
            try:
                shards = merge.cut_merged(self._folder, self._few_enough(runs), ends)
            except RepeatedRankError as repeat:
                rank = repeat.args[0]
                error = merge.duplicate_key_error(self._folder, runs, split, self._order, rank)
                raise error from None
        if shards:
            self._spans[split] = shards
        return [sum(span.stop - span.start for span in spans) for spans in shards]

    def write(self, publication: Publication, progress: Progress) -> dict[str, Shard]:
        """Writes the planned shards. Returns them by name, with sizes and checksums."""
        shards = [shard for split in self._spans for shard in publication.new_shards[split]]
        tasks = [
            self._task(publication, shard, spans)
            for split, planned in self._spans.items()
            for shard, spans in zip(publication.new_shards[split], planned, strict=True)
        ]
        if len(tasks) > 1:
            progress.start("Writing shards", "shards", len(tasks))
        written = {}
        with contextlib.closing(self._write(tasks)) as outcomes:
            for number, outcome in outcomes:
                written[shards[number].name] = dataclasses.replace(shards[number], **outcome)
                if len(tasks) > 1:
                    progress.advance(1, outcome["size"])
        return written

    def _task(
        self, publication: Publication, shard: Shard, spans: list[RunSpan]
    ) -> ShardTask | ArrayRecordTask:
        info, file = publication.info, publication.place_of(shard.name)
        if info.file_format == "array_record":
            return ArrayRecordTask(self._folder, spans, self._order, file)
        index = publication.place_of(index_name(shard.name))
        return ShardTask(self._folder, spans, self._order, info.compression, file, index)

    def _write(
        self, tasks: Sequence[ShardTask | ArrayRecordTask]
    ) -> Generator[tuple[int, Any], None, None]:
        """Yields each task's number and its outcome."""
        uploads = [t for t in tasks if isinstance(t, ShardTask) and not t.shard.is_local]
        if len(tasks) > 1 and type(self._executor) is not InProcess:
            sizes = {}
            for number, outcome in self._run(tasks):
                sizes[tasks[number].shard] = outcome["size"]
                yield number, outcome
            if missing := first_missing(sizes):
                raise unshared(missing)
        elif len(uploads) == len(tasks):
            stop = threading.Event()
            # Runs in a store are read in large windows, so fewer tasks fit in memory.
            threads = _UPLOADS_AT_ONCE // (1 if self._folder.is_local else 2)
            with contextlib.closing(overlapped(lambda t: t(stop), uploads, threads, stop)) as done:
                yield from enumerate(done)
        else:
            yield from enumerate(task() for task in tasks)

    def _few_enough(self, runs: list[Run]) -> list[Run]:
        while len(runs) > merge.FAN_IN:
            groups = -(-len(runs) // merge.FAN_IN)
            # More groups than are needed cost nothing more, and keep more workers busy.
            groups = max(groups, min(self._executor.tasks_per_split, merge.FAN_IN // 2))
            tasks = [
                functools.partial(_merge, self._folder, runs[n::groups]) for n in range(groups)
            ]
            runs = [Run(**outcome) for _, outcome in self._run(tasks)]
        return runs

    def _run(self, tasks: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
        """Yields each task's number and the JSON that it returns, as they finish."""
        folder = self._folder / "outcomes" / secrets.token_hex(8)
        numbered = [(number, task, folder / f"{number}.json") for number, task in enumerate(tasks)]
        for number, _, file in self._executor.run(_run_and_record, numbered):
            if (outcome := read_json(file)) is None:
                raise unshared(file)
            yield number, outcome


def first_missing(sizes: Mapping[Location, int | None]) -> Location | None:
    """The first of the files that is not there, or has another size than the one given."""

    def is_whole(file: Location) -> bool:
        try:
            size = file.stat().size
        except FileNotFoundError:
            return False
        return sizes[file] in (None, size)

    found = concurrently(is_whole, list(sizes))
    return next((file for file, is_there in zip(sizes, found, strict=True) if not is_there), None)


def unshared(file: Location) -> BuildError:
    """The error for a file that a worker has written and this process cannot see."""
    return BuildError(
        f"a worker wrote {file}, but it is not there; every worker must see the same files, "
        "so use a shared file system or an object store"
    )


def _merge(folder: Location, runs: list[Run]) -> dict[str, Any]:
    return dataclasses.asdict(merge.merge_runs(folder, runs))


def _run_and_record(numbered: tuple[int, Callable[[], Any], Location]) -> None:
    _, task, file = numbered
    atomic_files.put(file, atomic_files.json_bytes(task()))
