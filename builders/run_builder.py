"""Running a builder: reuse, dry runs, and resuming from saved work."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..features.feature_lists import Record, stored_schema
from ..features.inputs.check_level import CheckLevel
from ..records.arguments import as_count, as_flag
from ..records.errors import BuildError, ExistsError, SchemaError, UsageError
from ..records.io import atomic_files
from ..records.io.location import Location
from ..records.metadata.directory import Directory, read_directory, read_json
from ..records.metadata.manifest import FORMAT_VERSION
from ..records.pickling import send_code_if_unimportable
from .description import checked_metadata, full_name
from .dry_run import try_examples
from .engine.job import Job
from .engine.skip_log import SkipLog, error_from_json
from .engine.storage_errors import storage_errors
from .engine.stored_form import require_form
from .executors.local import Executor, InProcess
from .messages import warn
from .publishing.revision import schema_changes
from .publishing.workspace import is_at_rest
from .recipes.checked_builder import Recipe
from .result import WriteResult
from .resume import checkpoints
from .resume.checkpoints import Checkpoint, CheckpointMaker, Task
from .resume.fingerprints import digest
from .settings import Compression, FileFormat, Mode, PathLike, Settings, suggests_mode
from .shards.keys import DuplicateKeyError
from .shards.runs import Run
from .shards.shard_plan import first_missing

DRY_RUN_EXAMPLES = 10

# Names the state that a build is about to commit, in case it is killed before it can clean up.
_INTENT_FILE = "intent.json"


@suggests_mode
def build(
    builder: Any,
    path: PathLike,
    *,
    mode: Mode = "create",
    workers: int = 1,
    executor: Executor | None = None,
    num_shards: int | None = None,
    shard_size: int | None = None,
    compression: Compression | None = None,
    record: Record | None = None,
    file_format: FileFormat | None = None,
    check: CheckLevel = "structure",
    skip_bad: int = 0,
    dry_run: bool | int = False,
    resume: bool = True,
    progress: bool | None = None,
    download_dir: str | os.PathLike[str] | None = None,
    work_dir: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> WriteResult:
    """Builds a dataset. If the build is stopped, the same call goes on from its finished items.

    Args:
        builder: A `Builder` or a TFDS `GeneratorBasedBuilder`, or the class of one.
        path: The dataset's own directory: a local path or an fsspec URL.
        mode: If a dataset is there, `create` reuses it provided that its name, config, version
            and features are the builder's. `overwrite` replaces it, `append` adds to it, and
            `update` replaces the builder's splits in it.
        workers: How many local processes work on the items.
        executor: Runs the work elsewhere, such as a `BeamExecutor`.
        dry_run: Try this many examples of each split, 10 if True, and write nothing.
        resume: Whether to use the work that an earlier attempt saved. Turn it off if the
            builder's code has changed and its version has not.
        download_dir: Where the builder keeps its downloads.

    The other arguments are those of `write`.

    Raises:
        ExampleError: An example does not fit the features, or two have the same key.
        SchemaError: The dataset at `path` has the same version and other features.
        BuildError: A worker died, the disk is full, or another write has the path.
    """
    settings = Settings.among(locals())
    location = Location(path, storage_options)
    if executor is not None and not isinstance(executor, Executor):
        raise UsageError(f"executor must be an Executor such as BeamExecutor(), not {executor!r}")
    if executor is not None and workers != 1:
        raise UsageError("give workers or executor, not both; an executor has its own options")
    if executor is not None:
        as_count(f"{type(executor).__name__}.tasks_per_split", executor.tasks_per_split, 1)
    resume = as_flag("resume", resume)
    is_switch = isinstance(dry_run, bool | np.bool_ | None)
    count = DRY_RUN_EXAMPLES * bool(dry_run) if is_switch else as_count("dry_run", dry_run, 0)
    recipe = Recipe(builder, download_dir)
    if count:
        return try_examples(recipe, location, settings, count)
    # This takes no lock, so that many processes can reuse a dataset at once, even a read-only one.
    with storage_errors(location):
        old = read_directory(location) if mode == "create" and is_at_rest(location) else None
    if old is not None:
        _require_same(old, recipe, settings)
        return _reuse(old)
    with contextlib.closing(Job(location, settings, executor=executor, resumable=True)) as job:
        with storage_errors(location):
            intent = read_json(job.scratch / _INTENT_FILE)
        has_committed = bool(job.old and intent and intent["state"] == job.old.fingerprint)
        job.keeps_scratch = not has_committed and _has_saved_work(job)
        if job.old is not None and mode == "create":
            _require_same(job.old, recipe, settings)
            return _reuse(job.old)
        splits = recipe.splits
        job.declare(recipe.features(), recipe.info(), recipe.order, splits)
        plan = _plan(job, recipe)
        if job.old and has_committed and settings.revises and resume and intent["plan"] == plan:
            return _reuse(job.old)
        with storage_errors(job.location):
            saved = checkpoints.recover(job.scratch, plan if resume else "", splits, skip_bad)
        with _saving_work(job):
            done = _encode(job, recipe, plan, saved)
            if not job.appends:  # A TFDS builder may fill in its metadata as it yields examples.
                metadata = checked_metadata(recipe.builder.metadata)
                job.info = replace(job.info, metadata=metadata or job.info.metadata)
            runs: dict[str, list[Run]] = {split: [] for split in splits}
            for checkpoint in done:
                runs[checkpoint.split] += checkpoint.runs
            intent = {"plan": plan, "state": job.prepare(runs)}
            with storage_errors(job.location):
                atomic_files.put(job.scratch / _INTENT_FILE, atomic_files.json_bytes(intent))
            result = job.publish()
        # The receipts go before the intent does, so that no later call resumes from them.
        with job.tidying():
            atomic_files.remove_tree(job.scratch / checkpoints.RECEIPTS_FOLDER)
        return replace(
            result, resumed_items=sum(checkpoint.stop - checkpoint.start for checkpoint in saved)
        )


def _require_same(old: Directory, recipe: Recipe, settings: Settings) -> None:
    if full_name(old.info) != full_name(recipe.info()):
        raise ExistsError(
            f"{old.location} holds {full_name(old.info)}, and the builder makes "
            f'{full_name(recipe.info())}; use another path, or mode="overwrite"'
        )
    with contextlib.suppress(SchemaError):
        require_form(old, recipe.features(), settings)
        if not schema_changes(old, recipe.features()):
            return
    # Listing the splits may download much, but some builders complete their features there.
    recipe.splits  # noqa: B018
    if changes := schema_changes(old, recipe.features()):
        raise SchemaError(
            f"{old.location} holds {full_name(old.info)} with other features: {changes}; give the "
            'builder a new version and path, or use mode="overwrite"'
        )


def _reuse(old: Directory) -> WriteResult:
    shards = (shard for split in old.info.splits.values() for shard in split.shards)
    with storage_errors(old.location):
        file = first_missing({old.location / shard.name: shard.size for shard in shards})
    if file is not None:
        raise BuildError(f'{file} is missing or changed; mode="overwrite" builds it again')
    warn(f'{old.location} is already built and was reused; mode="overwrite" builds it again')
    return WriteResult(path=str(old.location), info=old.info, reused=True)


def _plan(job: Job, recipe: Recipe) -> str:
    """A digest of all that the records of a work item depend on, save for the builder's code."""
    info = recipe.info()
    return digest(
        [
            [FORMAT_VERSION, info.name, info.config_name, info.version, recipe.order.value],
            [stored_schema(job.encoder.features, job.encoder.list_keys), job.encoder.check],
            recipe.splits,
            recipe.state(),
        ]
    )


def _has_saved_work(job: Job) -> bool:
    return bool(atomic_files.names_in(job.scratch / checkpoints.RECEIPTS_FOLDER))


@contextlib.contextmanager
def _saving_work(job: Job) -> Iterator[None]:
    """Decides what a failure leaves behind, and says so."""
    job.keeps_scratch = True
    try:
        yield
    except DuplicateKeyError:
        job.keeps_scratch = False  # The saved keys would fail again, however the builder changes.
        raise
    except BaseException as error:
        with contextlib.suppress(OSError):
            job.keeps_scratch = _has_saved_work(job)
        if job.keeps_scratch:
            error.add_note(f"finished work items are saved in {job.scratch}; call again to resume")
        raise


def _encode(job: Job, recipe: Recipe, plan: str, saved: list[Checkpoint]) -> list[Checkpoint]:
    """Does the work items that are not saved. Returns all checkpoints, in the items' order."""
    tasks = checkpoints.remaining_tasks(recipe.splits, saved, job.executor.tasks_per_split)
    maker = CheckpointMaker(
        recipe.builder, job.encoder, job.order, job.scratch, plan, job.progress.shown
    )
    is_here = recipe.is_bound_to_process or isinstance(job.executor, InProcess)
    finished = _run_here(job, maker, tasks) if is_here else _run_on_workers(job, maker, tasks)
    made = (checkpoint for task in finished for checkpoint in _checkpoints_of(job, task))
    done = []
    job.progress.start("Encoding")
    with storage_errors(job.location, only_disk_full=True), contextlib.closing(finished):
        for checkpoint in itertools.chain(saved, made):
            done.append(checkpoint)
            job.skip_log.repeat(checkpoint.warnings)
            for error in checkpoint.errors:
                job.skip_log.skip(error_from_json(error))
    places = {split: place for place, split in enumerate(recipe.splits)}
    done.sort(key=lambda checkpoint: (places[checkpoint.split], checkpoint.start))
    job.skip_log.errors = [
        error_from_json(error) for checkpoint in done for error in checkpoint.errors
    ]
    return done


def _checkpoints_of(job: Job, task: Task) -> list[Checkpoint]:
    with storage_errors(job.scratch):
        return checkpoints.checkpoints_of(job.scratch, task)


def _run_here(
    job: Job, maker: CheckpointMaker, tasks: Sequence[Task]
) -> Generator[Task, None, None]:
    for task in tasks:
        skip_log = job.skip_log.scope.run(SkipLog, job.settings.skip_bad, job.progress.advance)
        maker.make(task, skip_log, job.pool)
        yield task


def _run_on_workers(
    job: Job, maker: CheckpointMaker, tasks: Sequence[Task]
) -> Generator[Task, None, None]:
    send_code_if_unimportable(type(maker.builder))
    try:
        with job.progress.following(job.scratch / checkpoints.PROGRESS_FOLDER):
            yield from _each_once(job.executor, maker, tasks)
    except BuildError as error:
        if failure := read_json(job.scratch / checkpoints.FAILURE_FILE):
            raise error_from_json(failure) from error
        raise


def _each_once(executor: Executor, maker: CheckpointMaker, tasks: Sequence[Task]) -> Iterator[Task]:
    """An executor may be the user's own, and must not make the build drop or repeat examples."""
    waiting = {task.name: task for task in tasks}
    for task in executor.run(maker, tasks) or ():
        if isinstance(task, Task) and task.name in waiting:
            yield waiting.pop(task.name)
    if waiting:
        raise BuildError(
            f"{type(executor).__name__}.run() ended, but did not yield {len(waiting):,} of its "
            f"{len(tasks):,} tasks; it must yield each task once that is done"
        )
