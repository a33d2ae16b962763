"""Where the tasks of a write run: in this process, or in a pool of local ones."""

from __future__ import annotations

import abc
import concurrent.futures
import functools
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ...records.cores import become_worker
from ...records.errors import BuildError, UsageError
from ..engine.skip_log import WorkerWarning, recording_warnings

Task = TypeVar("Task")


class Executor(abc.ABC):
    """Runs independent tasks. They leave their results in files, so none are sent back.

    Attributes:
        tasks_per_split: Into how many tasks, at most, a split's work items should be divided.
    """

    tasks_per_split: int = 64

    @abc.abstractmethod
    def run(self, function: Callable[[Task], None], tasks: Sequence[Task]) -> Iterator[Task]:
        """Calls `function` on each task, and yields each task at some time after it is done.

        A task may be run more than once. If one fails or its worker dies, this must raise.
        """


class InProcess(Executor):
    """Runs tasks one after another, with nothing pickled."""

    def run(self, function: Callable[[Task], None], tasks: Sequence[Task]) -> Iterator[Task]:
        for task in tasks:
            function(task)
            yield task


class ProcessPool(Executor):
    """Fresh local processes, started at the first task, which end when this process does."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.tasks_per_split = max(Executor.tasks_per_split, 16 * workers)
        self._pool: Any = None
        self._function: tuple[object, bytes] = (None, b"")

    def run(self, function: Callable[[Task], None], tasks: Sequence[Task]) -> Iterator[Task]:
        running: dict[concurrent.futures.Future[Any], Task] = {}
        waiting = list(reversed(tasks))
        while waiting or running:
            while waiting and len(running) < 2 * self.workers:
                task = waiting.pop()
                running[self.submit(function, task)] = task
            done, _ = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
            for future in done:
                self.result(future)
                yield running.pop(future)

    def submit(self, function: Callable[[Any], Any], task: Any) -> concurrent.futures.Future[Any]:
        """Starts one call. `task` is pickled before this returns, so it may then change."""
        import loky

        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self.workers, initializer=_start_worker, initargs=(os.getpid(),)
            )
        if self._function[0] is not function:
            self._function = function, pickled(function)
        try:
            future: concurrent.futures.Future[Any] = self._pool.submit(
                _call, self._function[1], pickled(task)
            )
        except concurrent.futures.BrokenExecutor as error:
            raise _death(error) from error
        return future

    def result(self, future: concurrent.futures.Future[Any]) -> tuple[Any, list[WorkerWarning]]:
        """What a call returned, and the warnings that it gave."""
        try:
            outcome: tuple[Any, list[WorkerWarning]] = future.result()
        except concurrent.futures.BrokenExecutor as error:
            raise _death(error) from error
        return outcome

    def close(self) -> None:
        """Ends the workers, whatever they are doing."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None


def pickled(value: Any) -> bytes:
    """`value` for a worker, with the code of classes that the worker could not import."""
    import cloudpickle

    try:
        content: bytes = cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"workers need a copy of the features, the builder and its work items, but: {error}; "
            "open files and connections where they are used, or use one worker"
        ) from error
    return content


@functools.lru_cache(maxsize=1)
def unpickled(content: bytes) -> Any:
    """The function that this write's own process sent, made once for all of its tasks."""
    return pickle.loads(content)


def _death(error: BaseException) -> BuildError:
    codes = [line for line in str(error).splitlines() if "exit codes" in line]
    detail = f" ({codes[0].rpartition('{')[2].rstrip('}')})" if codes else ""
    return BuildError(
        f"a worker process died{detail}; it may have crashed or run out of memory, "
        "which one worker would show more clearly"
    )


def _start_worker(parent: int) -> None:
    become_worker()
    # Ctrl-C reaches the whole process group; the parent answers it by ending the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()


def _exit_without(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _call(function: bytes, task: bytes) -> tuple[Any, list[WorkerWarning]]:
    try:
        with recording_warnings() as warned:
            return unpickled(function)(pickle.loads(task)), warned
    except SystemExit as error:
        # Passed on, it would end the whole program, perhaps with the status of a success.
        raise BuildError(f"a worker process was ended by sys.exit({error.code!r})") from error
    except Exception as error:
        try:
            pickle.loads(pickled(error))
        except Exception:
            # An error that cannot travel would break the pool, and look like a death.
            raise BuildError("".join(traceback.format_exception_only(error)).strip()) from error
        raise
