"""Beam's FnApiRunner, each time from a script of its own, as a cluster job is started."""

import pytest

from recordloom.builders import build
from support.building import Numbers, items_begun, run_python, shard_bytes

SCRIPT = """
    import pathlib, warnings
    from recordloom.builders import BeamExecutor, build
    from recordloom.records.errors import DataWarning, Error
    from support.building import Numbers

    class InMain(Numbers):
        def examples(self, item):
            warnings.warn("seen by a worker", DataWarning)
            for key, example in super().examples(item):
                is_bad = key == 42 and (self.control / "bad").exists()
                yield key, example | {"id": "?"} if is_bad else example

    folder = pathlib.Path(sys.argv[1])
    flags = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    executor = BeamExecutor(flags, runner="FnApiRunner")
    try:
        build(InMain(control=folder), folder / "out", executor=executor, num_shards=3)
    except Error as error:
        print(type(error).__name__, error)
"""


def test_two_worker_processes_give_the_same_shards(tmp_path):
    finished = run_python(SCRIPT, tmp_path)
    assert (finished.returncode, finished.stdout) == (0, ""), finished.stderr[-2000:]
    assert finished.stderr.count("DataWarning: seen by a worker") == 1
    build(Numbers(), tmp_path / "local", num_shards=3)
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "local")


@pytest.mark.parametrize(
    "fault, message",
    [
        ("bad", "ExampleError split 'train', example 42, feature 'id'"),
        ("kill-4", "a worker process died (SIGKILL"),
    ],
)
def test_a_bad_example_or_a_dead_worker_is_an_error(tmp_path, fault, message):
    (tmp_path / fault).touch()
    finished = run_python(SCRIPT, tmp_path)
    assert message in finished.stdout, finished.stderr[-2000:]
    assert 4 in items_begun(tmp_path)
    assert not (tmp_path / "out").exists()


def test_the_death_of_one_of_beam_s_own_workers_is_an_error(tmp_path):
    script = """
        import os, signal
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner
        from recordloom.builders import BeamExecutor, build
        from support.building import Numbers

        class Fatal(Numbers):
            def examples(self, item):
                if item == 2:
                    os.kill(os.getppid(), signal.SIGKILL)
                return super().examples(item)

        flags = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
        build(Fatal(), sys.argv[1], executor=BeamExecutor(flags, runner=FnApiRunner()))
    """
    finished = run_python(script, tmp_path / "out")
    assert "BuildError: the Beam pipeline failed: Worker subprocess exited" in finished.stderr
    assert not (tmp_path / "out").exists()
