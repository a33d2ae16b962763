"""Beam's FnApiRunner, each time from a script of its own, as a cluster job is started."""

import json
import signal
import subprocess
import time

import pytest

from recordloom.builders import BeamExecutor, build
from support.building import Numbers, items_begun, python_command, run_python, shard_bytes
from support.stores import serving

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


def test_with_no_runner_the_tested_one_builds_in_a_bucket(tmp_path):
    script = """
        import json
        from recordloom.builders import BeamExecutor, build
        from support.building import Numbers

        executor = BeamExecutor()
        assert executor._runner == "FnApiRunner"  # Any other might download something.
        options = json.loads(sys.argv[2])
        build(Numbers(items=2), sys.argv[1], executor=executor, storage_options=options)
    """
    build(Numbers(items=2), tmp_path / "local")
    with serving("gs", "beam") as store:
        finished = run_python(script, f"{store.url}/d", json.dumps(store.options))
        assert finished.returncode == 0, finished.stderr[-2000:]
        assert shard_bytes(f"{store.url}/d", **store.options) == shard_bytes(tmp_path / "local")


def test_ctrl_c_cancels_a_job_on_a_cluster(tmp_path):
    from apache_beam.runners import runner

    class Cluster(runner.PipelineRunner):
        cancelled = 0

        def run_pipeline(self, pipeline, options):
            return self

        def wait_until_finish(self):
            raise KeyboardInterrupt

        def cancel(self):
            self.cancelled += 1

    cluster = Cluster()
    with pytest.raises(KeyboardInterrupt):
        build(Numbers(), tmp_path / "out", executor=BeamExecutor(runner=cluster))
    assert cluster.cancelled == 1


def test_ctrl_c_ends_the_tasks_of_a_local_job(tmp_path):
    script = """
        import pathlib, time
        from recordloom.builders import BeamExecutor, build
        from support.building import Numbers

        class Endless(Numbers):
            def examples(self, item):
                (self.control / "begun").touch()
                time.sleep(600)

        folder = pathlib.Path(sys.argv[1])
        build(Endless(control=folder), folder / "out", executor=BeamExecutor(runner="FnApiRunner"))
    """
    with subprocess.Popen(python_command(script, tmp_path), stderr=subprocess.PIPE) as process:
        try:
            while process.poll() is None and not (tmp_path / "begun").exists():
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            # The pipe ends only once every process that has inherited it is gone.
            assert b"KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert [path.name for path in tmp_path.iterdir()] == ["begun"]
