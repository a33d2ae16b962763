"""Running the tasks of a build on Apache Beam."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...records.arguments import require_kind
from ...records.errors import BuildError, UsageError
from ...records.optional_imports import import_extra
from ..messages import warn
from .local import Executor, ProcessPool, Task, pickled, unpickled

_LOCAL_RUNNER = "FnApiRunner"


class BeamExecutor(Executor):
    """Runs a build on Apache Beam: one pipeline encodes, and a later one writes the shards.

    Every worker needs recordloom, and must see the source files and the dataset's path.

    Args:
        options: Beam's `PipelineOptions`, or its command-line flags as a list.
        runner: A Beam runner or its name, where `options` do not give one. By default it is
            `FnApiRunner`, which runs on this machine.
    """

    tasks_per_split = 4096

    def __init__(self, options: Any = None, *, runner: Any = None) -> None:
        beam = import_extra("apache_beam", "beam")
        known = beam.options.pipeline_options
        if options is None or isinstance(options, list | tuple):
            for flag in options or ():
                require_kind("each of Beam's flags", flag, str, "text")
            # Given no flags at all, Beam would parse this program's own command line.
            options = known.PipelineOptions(list(options or []))
        require_kind("options", options, known.PipelineOptions, "PipelineOptions or a list")
        kinds = str | type | beam.runners.PipelineRunner | None
        require_kind("runner", runner, kinds, "a Beam runner or its name")
        try:
            options.view_as(known.DirectOptions)
            named = options.view_as(known.StandardOptions).runner
        except SystemExit:
            raise UsageError("one of Beam's flags has a wrong value, as Beam has printed") from None
        if runner is not None and named and _family(runner) != _family(named):
            warn(f"runner={runner!r} is used, though the options name {named!r}; give only one")
        self._options = options
        # Beam's own default is Prism, which downloads a program.
        self._runner = (named or _LOCAL_RUNNER) if runner is None else runner

    def run(self, function: Callable[[Task], None], tasks: Sequence[Task]) -> Iterator[Task]:
        if not tasks:
            return
        beam = import_extra("apache_beam", "beam")
        # The user's objects go as bytes, so that Beam's choice of pickler does not matter.
        pipeline = _Pipeline(
            self._options,
            pickled(function),
            [pickled(task) for task in tasks],
            list(map(os.path.abspath, sys.path)),
        )
        direct = self._options.view_as(beam.options.pipeline_options.DirectOptions)
        is_object = not isinstance(self._runner, str | type)
        is_local = not is_object and _name(self._runner) == "fnapi"
        if is_local or direct.direct_running_mode == "multi_processing":
            # A runner object cannot be pickled, and in that mode the options set it up.
            runner = type(self._runner) if is_object else self._runner
            # Closing the pool also ends Beam's threads and processes, which nothing else can stop.
            with contextlib.closing(ProcessPool(1)) as pool:
                pool.result(pool.submit(_watch_workers, functools.partial(pipeline.run, runner)))
        else:
            pipeline.run(self._runner)
        yield from tasks


@dataclass(frozen=True)
class _Pipeline:
    """Calls one pickled function on each pickled task."""

    options: Any
    function: bytes
    tasks: list[bytes]
    import_path: list[str]

    def run(self, runner: Any) -> None:
        beam = import_extra("apache_beam", "beam")
        try:
            pipeline = beam.Pipeline(runner() if isinstance(runner, type) else runner, self.options)
        except (TypeError, ValueError) as error:
            raise UsageError(f"Beam refuses its runner or its options: {error}") from error
        _ = (
            pipeline
            | "Tasks" >> beam.Create(self.tasks, reshuffle=False)
            | "Spread" >> beam.Reshuffle()
            | "Run" >> beam.ParDo(_task_runner(beam), self.function, self.import_path)
        )
        try:
            state = _wait_or_cancel(pipeline.run())
        except Exception as error:
            raise _failure(error) from error
        if state not in (None, "DONE"):
            raise BuildError(f"the Beam pipeline ended in the state {state}")


def _wait_or_cancel(job: Any) -> Any:
    """The final state of a job. A cluster would go on with one that nobody waits for."""
    try:
        return job.wait_until_finish()
    except Exception:
        with contextlib.suppress(Exception):  # Most often it has ended.
            job.cancel()
        raise
    except BaseException as interruption:
        try:
            job.cancel()
        except Exception as error:
            interruption.add_note(f"the Beam job may still run; cancelling it failed: {error!r}")
        raise


def _name(runner: Any) -> str:
    """One name for all the ways in which Beam spells a runner."""
    kind = runner if isinstance(runner, type) else type(runner)
    name = (runner if isinstance(runner, str) else kind.__name__).rpartition(".")[2]
    return name.lower().removesuffix("runner")


def _family(runner: Any) -> str:
    """The name of a runner, with Beam's local ones counted as one."""
    return "direct" if _name(runner).endswith(("direct", "fnapi")) else _name(runner)


def _failure(error: BaseException | None) -> BuildError:
    last_line = str(error).strip().rpartition("\n")[2]
    return BuildError(f"the Beam pipeline failed: {last_line or repr(error)}")


def _watch_workers(pipeline: Callable[[], None]) -> None:
    """Runs a local pipeline, in a process of its own, and fails if one of Beam's workers dies.

    FnApiRunner would wait for ever. Only the thread that started the worker learns of its end.
    """
    failures: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def report(uncaught: threading.ExceptHookArgs) -> None:
        if uncaught.thread is runner:
            failures.put(uncaught.exc_value)
        elif uncaught.thread and uncaught.thread.name == "run_worker":
            failures.put(_failure(uncaught.exc_value))

    def run() -> None:
        pipeline()
        failures.put(None)

    threading.excepthook = report
    runner = threading.Thread(target=run, daemon=True)
    runner.start()
    if failure := failures.get():
        raise failure


def _task_runner(beam: Any) -> Any:
    class RunTask(beam.DoFn):  # type: ignore[misc]
        """Runs tasks in a child process, so that a crash is an error under every runner."""

        def setup(self) -> None:
            self._child = ProcessPool(1)

        def process(self, task: bytes, function: bytes, import_path: list[str]) -> Iterator[int]:
            try:
                self._child.result(self._child.submit(_call, (task, function, import_path)))
            except BaseException:
                self._child.close()  # A runner that retries then gets a new one.
                raise
            yield 1  # Beam refuses a `process` that is declared to return None.

        def teardown(self) -> None:
            self._child.close()

    return RunTask()


def _call(work: tuple[bytes, bytes, list[str]]) -> None:
    task, function, import_path = work
    # A worker that shares this file system can then import the builder's neighbours.
    sys.path.extend([folder for folder in import_path if folder not in sys.path])
    unpickled(function)(pickle.loads(task))
