"""Running the tasks of a build on Apache Beam."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..records.errors import BuildError
from ..records.extras import import_extra
from .executors import Executor, Task, pickled, unpickled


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
        # Beam is given only bytes, so that its choice of pickler and coders does not matter.
        pipeline = beam.Pipeline(runner=self._runner, options=self._options)
        _ = (
            pipeline
            | "Tasks" >> beam.Create([pickled(task) for task in tasks], reshuffle=False)
            | "Spread" >> beam.Reshuffle()
            | "Run" >> beam.Map(_call, pickled(function), list(map(os.path.abspath, sys.path)))
        )
        try:
            state = pipeline.run().wait_until_finish()
        except Exception as error:
            last_line = str(error).strip().rpartition("\n")[2]
            raise BuildError(f"the Beam pipeline failed: {last_line or repr(error)}") from error
        if state not in (None, "DONE"):
            raise BuildError(f"the Beam pipeline ended in the state {state}")
        yield from tasks


def _call(task: bytes, function: bytes, import_path: list[str]) -> None:
    # A worker that shares this file system can then import the builder's neighbours.
    sys.path.extend([folder for folder in import_path if folder not in sys.path])
    unpickled(function)(pickle.loads(task))
