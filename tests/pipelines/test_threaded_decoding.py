"""Threads change how soon batches come, and nothing else."""

import multiprocessing
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from recordloom.features.media import Image
from recordloom.pipelines import threaded_decoding
from tests.support.numbered import flat_ids, ids_of, write_numbered
from tests.support.threads import reading_threads, wait_until

COUNT = 48
FEATURES = {"id": F.Scalar("int64"), "image": F.Image(shape=(80, 80, 3))}


def picture(number):
    return np.full((80, 80, 3), number, np.uint8)


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(threaded_decoding, "own_cores", lambda: 3)
    wait_until(lambda: not reading_threads())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "pictures"
    rows = ({"id": n, "image": picture(n)} for n in range(COUNT))
    rl.write(path, {"train": rows}, features=FEATURES)
    return path


@pytest.fixture
def decoders(monkeypatch):
    """The threads that have decoded pictures."""
    found, decode = set(), Image._afford
    monkeypatch.setattr(
        Image, "_afford", lambda *a: found.add(threading.current_thread()) or decode(*a)
    )
    return found


def story(batches):
    """Each batch with the state after it; and at an error, what two calls raise."""
    events = []
    while sum(isinstance(event, str) for event in events) < 2:
        try:
            batch = next(batches)
            events.append(({k: v.tobytes() for k, v in batch.items()}, batches.state))
        except StopIteration:
            break
        except rl.Error as error:
            events.append(f"{error!r} at {batches.state}")
    return events


def brighter(example):
    return {"image": example["image"] + 1}


def refusing(example):
    assert example["id"] != 29
    return {}


VIEWS = {
    "plain": lambda ds: ds,
    "map": lambda ds: ds.map(brighter),
    "failing map": lambda ds: ds.map(refusing),
    "resize, map": lambda ds: ds.transform(T.Resize((90, 90))).map(brighter),
    "map, resize": lambda ds: ds.map(brighter).transform(T.Resize((9, 9))),
    "concat": lambda ds: rl.concat([ds, ds.map(brighter)]),
    "join": lambda ds: ds.join(ds.select({"id": "id", "other": "image"}), "id"),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("size", [1, 5])
def test_batches_states_and_errors_are_those_of_one_thread(path, view, size):
    dataset = VIEWS[view](rl.load(path))
    one, *others = (
        story(dataset.batches(size, shuffle=True, seed=1, threads=n)) for n in (1, 3, None)
    )
    assert isinstance(one[-1], str) == (view == "failing map")
    assert others == [one, one]
    assert not reading_threads()


@pytest.mark.parametrize("view", ["plain", "map"])
def test_a_damaged_picture_fails_its_own_batch(path, tmp_path, view):
    files = [row["image"] for row in rl.load(path).to_arrow().to_pylist()]
    files[21] = files[21][:60]
    rows = ({"id": n, "image": file} for n, file in enumerate(files))
    rl.write(tmp_path / "cut", {"train": rows}, features={"id": "int64", "image": bytes})
    dataset = VIEWS[view](rl.load(tmp_path / "cut", features=FEATURES))
    one, *others = (story(dataset.batches(2, threads=n)) for n in (1, 3, None))
    assert [isinstance(event, str) for event in one] == [False] * 10 + [True] * 2
    assert others == [one, one]


def test_the_call_after_an_error_tries_again(path):
    failures = [OSError("not yet")]

    def flaky(example):
        if example["id"] == 20 and failures:
            raise failures.pop()
        return {}

    batches, found = rl.load(path).map(flaky).batches(8, threads=2), []
    with pytest.raises(rl.Error, match="not yet"):
        found.extend(batches)
    assert len(found) == 2
    assert flat_ids([*found, *batches]) == list(range(COUNT))


def test_a_function_runs_on_the_calling_thread_while_others_decode(path, decoders):
    calls = []
    dataset = rl.load(path).map(lambda x: calls.append((x["id"], threading.get_ident())) or {})
    for count, _ in enumerate(dataset.batches(4), 1):
        assert calls == [(number, threading.get_ident()) for number in range(4 * count)]
    assert decoders - {threading.current_thread()}


def test_a_connector_and_the_lengths_of_buckets_stay_on_the_calling_thread(path):
    callers = set()

    class Noting(Image):
        def decode_example_np(self, stored):
            callers.add(threading.get_ident())
            return super().decode_example_np(stored)

    def lengthy(example):
        callers.add(threading.get_ident())
        return {"list": [0] * (example["id"] % 5)}

    noting = rl.load(path, features={"image": Noting(shape=(80, 80, 3))})
    lists = rl.load(path).map(lengthy, features={"list": F.Sequence("int64")})
    assert len(list(noting.batches(4))) == 12
    assert len(list(lists.batches(4, bucket_by="list", bucket_window=2))) == 12
    assert callers == {threading.get_ident()}


def test_a_number_of_threads_runs_a_function_on_that_many(tmp_path):
    meeting = threading.Barrier(3, timeout=20)
    dataset = rl.load(write_numbered(tmp_path / "data", 30))
    waiting = dataset.map(lambda _: meeting.wait() * 0 or {}, inputs="id")
    assert flat_ids(waiting.batches(5, threads=3)) == list(range(30))


def test_small_examples_and_one_thread_start_none(path, tmp_path):
    small = rl.load(write_numbered(tmp_path / "data")).batches(4, repeat=None)
    for batches in (small, rl.load(path).batches(4, threads=1)):
        next(batches)
        assert not reading_threads()


def test_threads_start_once_examples_are_large(tmp_path):
    rows = ({"values": np.zeros(10 if n < 4 else 3 << 20, np.uint8)} for n in range(8))
    feature = F.Tensor(shape=(None,), dtype="uint8")
    rl.write(tmp_path / "data", {"train": rows}, features={"values": feature})
    batches = rl.load(tmp_path / "data").batches(2, repeat=None)
    started = [bool(next(batches) and reading_threads()) for _ in range(4)]
    assert (started[0], started[-1]) == (False, True)


def test_a_filter_sees_each_example_in_order_while_others_decode(path, decoders):
    seen = []
    bright = rl.load(path).filter(lambda x: seen.append(x["id"]) or x["image"].max() > 40)
    assert (seen, len(bright)) == (list(range(COUNT)), 7)
    assert decoders - {threading.current_thread()}


def test_a_dropped_iterator_ends_its_threads(path):
    batches = rl.load(path).batches(4, repeat=None)
    next(batches)
    assert len(reading_threads()) == 3
    del batches
    assert not reading_threads()


def test_both_sides_of_a_fork_go_on(path):
    batches = rl.load(path).batches(4)
    next(batches)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(flat_ids(batches)), daemon=True)
    child.start()
    assert results.get(timeout=30) == flat_ids(batches) == list(range(4, COUNT))
    child.join()


@pytest.mark.parametrize("ending", ["next(it)", "signal.alarm(1); [0 for _ in it]"])
def test_a_program_ends_cleanly_while_threads_read(path, ending):
    program = (
        "import signal, sys, recordloom as rl\n"
        "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "it = rl.load(sys.argv[1]).batches(4, repeat=None, threads=3)\n"
        f"try: {ending}\n"
        "except KeyboardInterrupt: next(it)"
    )
    run = subprocess.run([sys.executable, "-c", program, path], capture_output=True, timeout=60)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.fixture
def damaged(tmp_path):
    rows = ({"id": n, "image": picture(n)} for n in range(COUNT))
    rl.write(tmp_path / "data", {"train": rows}, features=FEATURES, num_shards=6)
    file = Path(rl.load(tmp_path / "data").files[2])
    data = bytearray(file.read_bytes())
    data[40] ^= 1
    file.write_bytes(data)
    return tmp_path / "data"


def test_skipped_damage_is_reported_at_the_same_batch(damaged):
    def reports(threads):
        dataset = rl.load(damaged, on_damage="skip")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            batches = dataset.batches(4, threads=threads)
            return [(ids_of([batch]), len(caught), len(dataset.damage)) for batch in batches]

    one = reports(1)
    assert (one[0][1:], one[-1][1:]) == ((0, 0), (1, 1))
    assert reports(4) == reports(None) == one


def test_damage_found_for_an_abandoned_reader_is_still_reported(damaged):
    dataset = rl.load(damaged, on_damage="skip")
    batches = dataset.batches(4, threads=8)
    next(batches)
    wait_until(lambda: not reading_threads())
    del batches
    with pytest.warns(rl.DataWarning, match="skipped damage"):
        assert len(dataset) == COUNT - 1


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True])
def test_threads_must_be_a_count(path, threads):
    with pytest.raises(rl.UsageError, match="threads must be a whole number from 1 up"):
        rl.load(path).batches(4, threads=threads)


@pytest.mark.parametrize("view", ["plain", "map", "join"])
def test_tf_data_gives_the_same_batches(path, view, decoders):
    dataset = VIEWS[view](rl.load(path))
    expected = [batch["image"].tobytes() for batch in dataset.batches(5, threads=1)]
    for threads in (None, 2):
        batches = dataset.as_tf(5, threads=threads).as_numpy_iterator()
        assert [batch["image"].tobytes() for batch in batches] == expected
    assert ("recordloom-ahead" in {thread.name for thread in decoders}) == (view != "plain")
