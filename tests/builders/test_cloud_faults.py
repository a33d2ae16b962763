"""Writing to S3 and GCS while requests fail, and while tasks run twice, at once or late."""

import itertools
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import recordloom as rl
from recordloom.builders.resume import checkpoints
from recordloom.builders.shards import shard_writer
from recordloom.records.io import uploads
from support.building import FEATURES, Numbers, hash_order, rows, stored_ids
from support.stores import serving

_numbers = itertools.count()


@pytest.fixture(scope="module", params=["s3", "gs"])
def server(request):
    with serving(request.param, "faults") as store:
        yield store


class Bucket:
    """A new dataset's place in a store."""

    def __init__(self, store):
        self.store, self.proxy, self.options = store, store.proxy, store.options
        self.url = f"{store.url}/{next(_numbers)}/numbers"

    def write(self, ids, **options):
        splits = {"train": rows(ids)}
        return rl.write(
            self.url, splits, features=FEATURES, storage_options=self.options, **options
        )

    def build(self, executor=None, **options):
        return rl.build(
            Numbers(items=1), self.url, executor=executor, storage_options=self.options, **options
        )

    def ids(self):
        return stored_ids(self.url, **self.options)

    def objects(self):
        found = self.store.fs.find(self.url, detail=True)
        return {name: info.get("generation") or info["ETag"] for name, info in found.items()}

    def fail_upload(self, how, name, **options):
        """Spoils the uploads of objects with such a name. GCS has the name in the body."""
        fault = self.proxy.fail(how, **options)
        strikes = fault.strikes
        fault.strikes = lambda request: (
            request.method in ("PUT", "POST")
            and (name in request.path or f'{name}"'.encode() in request.body.partition(b"}")[0])
            and strikes(request)
        )
        return fault


@pytest.fixture
def bucket(server):
    server.proxy.reset()
    return Bucket(server)


@pytest.mark.parametrize("name", ["lock-0", "tfrecord-00000-of-00001", "dataset_info.json"])
def test_an_upload_whose_answer_is_lost_counts(bucket, name):
    fault = bucket.fail_upload("lose", name)
    bucket.write(range(5))
    assert (fault.hits, bucket.ids(), len(bucket.objects())) == (1, list(range(5)), 5)


@pytest.mark.parametrize(
    "status, name", [(503, "tfrecord-00000-of-00001"), (409, "lock-0"), (409, "dataset_info.json")]
)
def test_a_passing_error_is_retried(bucket, status, name):
    """The clients themselves try a 503 again, and not a 409."""
    fault = bucket.fail_upload(status, name)
    bucket.write(range(5))
    assert (fault.hits, bucket.ids()) == (1, list(range(5)))


def test_a_refusal_is_an_error_and_the_next_write_need_not_wait(bucket):
    bucket.write([1])

    def expire(request):
        bucket.proxy.fail(401, times=math.inf)

    bucket.fail_upload(expire, "journal.json")
    with pytest.raises(rl.BuildError, match=f"cannot write {bucket.url}"):
        bucket.write([2], mode="update")
    bucket.proxy.reset()
    assert bucket.ids() == [1]
    bucket.write([3], mode="update")
    assert (bucket.ids(), len(bucket.objects())) == ([3], 5)


def test_a_failure_after_the_commit_only_warns(bucket):
    bucket.write([1])
    bucket.proxy.fail(401, method="DELETE", times=math.inf)
    with pytest.warns(rl.DataWarning, match="the dataset is written"):
        bucket.write([2], mode="append")
    bucket.proxy.reset()
    assert bucket.ids() == [1, 2]


def test_a_commit_that_may_yet_arrive_keeps_its_shards(bucket):
    bucket.write([1])
    bucket.fail_upload(401, "dataset_info.json")
    with pytest.raises(rl.BuildError) as failure:
        bucket.write([2], mode="update")
    assert "may have taken effect" in failure.value.__notes__[0]
    assert sum(".tfrecord-" in name for name in bucket.objects()) == 2
    assert bucket.ids() == [1]


def test_uploads_overlap(bucket):
    together = threading.Barrier(4, timeout=60)
    bucket.fail_upload(lambda request: together.wait(), "-of-00004", times=4)
    bucket.write(range(8), num_shards=4)
    assert not together.broken
    assert bucket.ids() == list(range(8))


class Repeating(rl.Executor):
    """Runs each task twice at once, and keeps it for later."""

    def __init__(self):
        self.calls = []

    def run(self, function, tasks):
        for task in tasks:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(function, [task, task]))
            self.calls.append((function, task))
            yield task


def test_simultaneous_and_late_tasks_harm_no_shard(bucket):
    bucket.build(executor := Repeating())
    before = bucket.objects()
    for function, task in executor.calls[-2:]:
        with pytest.raises(FileNotFoundError):  # Its runs are gone.
            function(task)
    assert bucket.objects() == before
    assert bucket.ids() == hash_order(range(10))


def test_a_task_never_replaces_other_content(bucket):
    class Overtaken(rl.Executor):
        def run(self, function, tasks):
            for task in tasks:
                if isinstance(task, tuple):
                    task[1].shard.fs.pipe_file(task[1].shard.path, b"of an earlier write")
                function(task)
                yield task

    with pytest.raises(rl.BuildError, match="there already with other content"):
        bucket.build(Overtaken())
    assert bucket.build().resumed_items == 2
    assert bucket.ids() == hash_order(range(10))


def test_a_shard_in_parts_appears_whole_or_not_at_all(bucket, monkeypatch):
    monkeypatch.setattr(uploads, "_SMALLEST_PART", 5 << 20)
    # Google answers 499 to a cancelled upload, which the emulator does not know.
    bucket.proxy.fail(499, "upload_id", method="DELETE", times=2)
    table = {"pixels": np.random.default_rng(0).random((7, 1 << 18), np.float32)}
    features = {"pixels": rl.features.Tensor(shape=(1 << 18,), dtype="float32")}
    options = {"features": features, "storage_options": bucket.options}
    read_spans, seen = shard_writer.read_spans, []

    def failing(*arguments):
        yield from itertools.islice(read_spans(*arguments), 6)
        raise OSError("the disk has failed")

    with monkeypatch.context() as patch, pytest.raises(rl.BuildError, match="disk has failed"):
        patch.setattr(shard_writer, "read_spans", failing)
        patch.setattr(
            "recordloom.builders.engine.job.settle", lambda _: seen.extend(bucket.objects())
        )
        rl.write(bucket.url, {"train": table}, **options)
    assert bucket.proxy.matching("upload(Id|_id)", "DELETE")
    assert seen and not any("tfrecord" in name for name in seen)
    fault = bucket.proxy.fail(409, "partNumber|upload_id")
    rl.write(bucket.url, {"train": table}, **options)
    assert fault.hits == 1
    assert (
        rl.load(bucket.url, storage_options=bucket.options)[6]["pixels"] == table["pixels"][6]
    ).all()


def test_a_second_attempt_that_saves_at_other_items_spoils_nothing(tmp_path, monkeypatch):
    class Straggling(rl.Executor):
        tasks_per_split = 1

        def run(self, function, tasks):
            for task in tasks:
                function(task)
                if isinstance(task, checkpoints.Task) and task.split == "train":
                    monkeypatch.setattr(checkpoints, "SAVE_SECONDS", 0)
                    (tmp_path / "fail-1").touch()
                    with pytest.raises(LookupError):
                        function(task)
                yield task

    rl.build(Numbers(items=3, control=tmp_path), tmp_path / "d", executor=Straggling())
    assert stored_ids(tmp_path / "d") == hash_order(range(30))
