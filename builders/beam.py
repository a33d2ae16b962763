"""Running the tasks of a build on Apache Beam."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..records.errors import BuildError
from ..records.extras import import_extra
from .executors import Executor, ProcessPool, Task, pickled, unpickled


class BeamExecutor(Executor):
    """Runs a build on Apache Beam: one pipeline encodes, and a later one writes the shards.

    Every worker needs recordloom, and must see the source files and the dataset's path.

    Args:
        options: Beam's `PipelineOptions`, or its command-line flags as a list.
        runner: A Beam runner or its name, where `options` do not give one.
    """

    tasks_per_split = 4096

    def __init__(self, options: Any = None, *, runner: Any = None) -> None:
        beam = import_extra("apache_beam", "beam")
        if options is None or isinstance(options, list | tuple):
            # Given no flags at all, Beam would parse this program's own command line.
            options = beam.options.pipeline_options.PipelineOptions(list(options or []))
        self._options, self._runner = options, runner

    def run(self, function: Callable[[Task], None], tasks: Sequence[Task]) -> Iterator[Task]:
        if not tasks:
            return
        beam = import_extra("apache_beam", "beam")
        import_path = list(map(os.path.abspath, sys.path))
        # The user's objects go as bytes, so that Beam's choice of pickler does not matter.
        pipeline = beam.Pipeline(runner=self._runner, options=self._options)
        _ = (
            pipeline
            | "Tasks" >> beam.Create([pickled(task) for task in tasks], reshuffle=False)
            | "Spread" >> beam.Reshuffle()
            | "Run" >> beam.ParDo(_task_runner(beam), pickled(function), import_path)
        )
        try:
            state = pipeline.run().wait_until_finish()
        except Exception as error:
            last_line = str(error).strip().rpartition("\n")[2]
            raise BuildError(f"the Beam pipeline failed: {last_line or repr(error)}") from error
        if state not in (None, "DONE"):
            raise BuildError(f"the Beam pipeline ended in the state {state}")
        yield from tasks


def _task_runner(beam: Any) -> Any:
    class RunTask(beam.DoFn):  # type: ignore[misc]
        """Runs tasks in a child process: FnApiRunner waits for ever if its own worker dies."""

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
