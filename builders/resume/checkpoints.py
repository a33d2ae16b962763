"""Checkpoints: stretches of a split's work items, encoded and saved so that a build can resume."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import reprlib
import secrets
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...records.errors import DatasetError, ExampleError
from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.metadata.directory import read_json
from ..engine.chunk_encoder import Encoder
from ..engine.chunker import Chunker
from ..engine.progress import Reporter
from ..engine.skip_log import SkipLog, WorkerWarning, error_to_json, recording_warnings
from ..executors.local import ProcessPool
from ..recipes.builder import Builder, entries_of
from ..shards.keys import Order
from ..shards.runs import Run, Spill
from ..shards.shard_plan import unshared
from .fingerprints import Folders, digest, digest_with_files

# A long task saves its finished items this often.
SAVE_SECONDS = 10.0

RECEIPTS_FOLDER = "parts"
PROGRESS_FOLDER = "progress"
FAILURE_FILE = "failure.json"

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200


@dataclass(frozen=True)
class Task:
    """Consecutive work items of one split, the first of which has the number `start`."""

    split: str
    start: int
    items: Sequence[Any]
    name: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class Checkpoint:
    """The receipt for the work items from `start` up to `stop`, written once their runs are whole.

    Attributes:
        plan: The digest of the features, the version and all else that the examples depend on.
        items: The digest of these items and of the files that they name.
        earlier: In a task's last receipt, the names of the others from the same attempt.
    """

    plan: str
    split: str
    start: int
    stop: int
    items: str
    runs: list[Run]
    errors: list[dict[str, Any]]
    warnings: list[WorkerWarning]
    earlier: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CheckpointMaker:
    """Does tasks. Calling it is for a worker, and `make` for the process that runs the build."""

    builder: Builder
    encoder: Encoder
    order: Order
    folder: Location
    plan: str
    reports_progress: bool
    home: tuple[str, int] = field(default_factory=lambda: (socket.gethostname(), os.getpid()))
    folders: Folders = field(default_factory=dict)

    def __call__(self, task: Task) -> None:
        reporter = Reporter(self.folder / PROGRESS_FOLDER if self.reports_progress else None)
        # Some runners use threads of the build's own process, whose warnings need no relay.
        is_home = self.home == (socket.gethostname(), os.getpid())
        try:
            with contextlib.ExitStack() as stack:
                warned = [] if is_home else stack.enter_context(recording_warnings())
                self.make(task, SkipLog(self.encoder.skip_bad, reporter.advance), warned=warned)
        except ExampleError as error:
            # A cluster's runner passes on only the text of an error.
            atomic_files.put(
                self.folder / FAILURE_FILE, atomic_files.json_bytes(error_to_json(error))
            )
            raise
        reporter.post(is_done=True)

    def make(
        self,
        task: Task,
        skip_log: SkipLog,
        pool: ProcessPool | None = None,
        warned: Sequence[WorkerWarning] = (),
    ) -> None:
        """Encodes the task's items, and saves them as one checkpoint or several."""
        spill = Spill(self.folder, task.split, self.order, in_task=True)
        done = 0
        earlier: list[str] = []
        with contextlib.closing(Chunker(spill, self.encoder, skip_log, pool)) as chunker:
            while done < len(task.items):
                start, began, errors_before = (
                    task.start + done,
                    time.monotonic(),
                    len(skip_log.errors),
                )
                digests: list[str] = []
                while done < len(task.items) and (
                    not digests or time.monotonic() - began < SAVE_SECONDS
                ):
                    # Taken first, in case the file changes while it is being read.
                    digests.append(digest_with_files(task.items[done], self.folders))
                    self._add_item(chunker, task, done)
                    done += 1
                runs = chunker.take_runs()
                errors = list(map(error_to_json, skip_log.errors[errors_before:]))
                stop = task.start + done
                items = _joined(digests) if self.builder._is_resumable else ""
                checkpoint = Checkpoint(
                    self.plan, task.split, start, stop, items, runs, errors, list(warned)
                )
                # Two attempts at a task may save at other items, so each keeps to its own receipts.
                if done < len(task.items):
                    receipt = self.folder / RECEIPTS_FOLDER / f"{secrets.token_hex(8)}.json"
                    earlier.append(receipt.name)
                else:
                    receipt = _last_receipt(self.folder, task)
                    checkpoint = dataclasses.replace(checkpoint, earlier=earlier)
                atomic_files.put(receipt, atomic_files.json_bytes(dataclasses.asdict(checkpoint)))

    def _add_item(self, chunker: Chunker, task: Task, position: int) -> None:
        item = task.items[position]
        try:
            chunker.add_keyed(entries_of(self.builder, item), task.start + position)
        except Exception as error:
            # The error about an example may be that of an earlier item in the same chunk.
            if not isinstance(error, ExampleError) or error.split is None:
                error.add_note(f"in split {task.split!r}, work item {_brief.repr(item)}")
            raise


def checkpoints_of(folder: Location, task: Task) -> list[Checkpoint]:
    """The checkpoints that one finished attempt at a task has left."""

    def read(receipt: Location) -> Checkpoint:
        if (checkpoint := _read(receipt)) is None:
            raise unshared(receipt)
        return checkpoint

    last = read(_last_receipt(folder, task))
    return [*(read(folder / RECEIPTS_FOLDER / name) for name in last.earlier), last]


def recover(
    folder: Location, plan: str, splits: Mapping[str, Sequence[Any]], skip_bad: int
) -> list[Checkpoint]:
    """The saved checkpoints that belong to this plan and are still good. Removes all other work."""
    found = []
    for name in atomic_files.names_in(folder / RECEIPTS_FOLDER):
        with contextlib.suppress(DatasetError, KeyError, TypeError):  # Cut short by a power cut.
            if (checkpoint := _read(folder / RECEIPTS_FOLDER / name)) and checkpoint.plan == plan:
                found.append((checkpoint, name))
    kept: dict[str, Checkpoint] = {}
    reached = dict.fromkeys(splits, 0)
    digest_of = functools.partial(digest_with_files, folders={})
    for checkpoint, name in sorted(found, key=lambda entry: entry[0].start):
        if (
            checkpoint.start >= reached[checkpoint.split]
            and len(checkpoint.errors) <= skip_bad
            and checkpoint.items
            == _joined(map(digest_of, splits[checkpoint.split][checkpoint.start : checkpoint.stop]))
            and all(run.is_intact(folder) for run in checkpoint.runs)
        ):
            kept[name], reached[checkpoint.split] = checkpoint, checkpoint.stop
            skip_bad -= len(checkpoint.errors)
    for name in set(atomic_files.names_in(folder / RECEIPTS_FOLDER)) - kept.keys():
        atomic_files.remove(folder / RECEIPTS_FOLDER / name)
    in_use = {
        RECEIPTS_FOLDER,
        *(run.name for checkpoint in kept.values() for run in checkpoint.runs),
    }
    for name in atomic_files.names_in(folder):
        if name.partition(".")[0] not in in_use:
            (atomic_files.remove if "." in name else atomic_files.remove_tree)(folder / name)
    return list(kept.values())


def remaining_tasks(
    splits: Mapping[str, Sequence[Any]], saved: Sequence[Checkpoint], tasks_per_split: int
) -> list[Task]:
    """Tasks for the work items that no saved checkpoint covers."""
    tasks = []
    covered: dict[str, list[tuple[int, int]]] = {split: [] for split in splits}
    for checkpoint in saved:
        covered[checkpoint.split].append((checkpoint.start, checkpoint.stop))
    for split, items in splits.items():
        size = max(-(-len(items) // tasks_per_split), 1)
        reached = 0
        for gap_end, resumed in [*sorted(covered[split]), (len(items), len(items))]:
            for start in range(reached, gap_end, size):
                tasks.append(Task(split, start, items[start : min(start + size, gap_end)]))
            reached = resumed
    return tasks


def _joined(digests: Iterable[str]) -> str:
    return digest("".join(digests))


def _last_receipt(folder: Location, task: Task) -> Location:
    return folder / RECEIPTS_FOLDER / f"{task.name}.json"


def _read(receipt: Location) -> Checkpoint | None:
    content = read_json(receipt)
    if content is None:
        return None
    return Checkpoint(**content | {"runs": [Run(**run) for run in content["runs"]]})
