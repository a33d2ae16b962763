"""No way of reading repeats, drops or mixes in examples."""

import contextlib
import itertools
import json
import os
import pickle
import shutil
import warnings
from pathlib import Path
from unittest import mock

import fsspec
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines.order import block_order, read_plan, shuffle_buffer, stretches
from support.numbered import flat_ids, ids_of, write_numbered

pytestmark = pytest.mark.filterwarnings("ignore:these files can only be read in order")

SPLITS = {"train": range(61), "test": range(100, 117)}
ERRORS = (rl.Error, tf.errors.OpError)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    return [
        write_numbered(root / f"d{at}", splits=SPLITS, num_shards=shards, compression=compression)
        for at, (shards, compression) in enumerate([(5, None), (1, None), (3, "gzip")])
    ]


@st.composite
def terms(draw, name):
    ids = list(SPLITS[name])
    unit, most = draw(st.sampled_from([("", len(ids)), ("%", 100)]))
    start, stop = draw(st.integers(0, most // 2)), most - draw(st.integers(0, most // 2))
    chosen = ids[round(start * len(ids) / most) : round(stop * len(ids) / most)]
    return f"{name}[{start}{unit}:{stop}{unit}]", chosen


@st.composite
def splits(draw):
    names = draw(st.sampled_from([["train"], ["test", "train"], ["train", "train"]]))
    texts, ids = zip(*(draw(terms(name)) for name in names), strict=True)
    return "+".join(texts), list(itertools.chain(*ids))


@contextlib.contextmanager
def failing_opens(failures):
    """Makes the shard that is opened at each of these turns fail once."""
    real, turns = os.open, itertools.count()

    def flaky(path, *arguments, **options):
        if ".tfrecord-" in str(path) and next(turns) in failures:
            raise OSError("the disk is away")
        return real(path, *arguments, **options)

    with mock.patch("os.open", flaky):
        yield


def through_errors(start, restart=False):
    """The ids of all batches. After an error it goes on, or else begins anew at that batch."""
    seen, batches = [], None
    for _ in range(1000):
        try:
            batches = iter(start(len(seen))) if batches is None else batches
            seen += ids_of([next(batches)])
        except StopIteration:
            return seen
        except ERRORS as error:
            assert "the disk is away" in str(error)
            batches = None if restart else batches
    raise AssertionError("the batches neither end nor recover")


@pytest.mark.parametrize(("reader", "examples"), [("batches", 80), ("as_tf", 12)])
def test_every_example_comes_once(folders, monkeypatch, reader, examples):
    monkeypatch.setattr(block_order, "_BLOCKS_MIXED", 4)
    monkeypatch.setattr(block_order, "_MOST_BLOCK_ROWS", 3)

    @settings(max_examples=examples)
    @given(
        folder=st.sampled_from(folders),
        split=splits(),
        trim=st.integers(0, 4),
        size=st.integers(1, 9),
        hosts=st.integers(1, 3),
        order=st.fixed_dictionaries(
            {
                "shuffle": st.sampled_from([False, True, "blocks"]),
                "seed": st.integers(0, 9),
                "repeat": st.integers(1, 2),
                "shuffle_buffer": st.integers(2, 30),
                "bucket_by": st.sampled_from([None, None, "tokens"]),
                "bucket_window": st.integers(1, 3),
            }
        ),
        more=st.sampled_from([{}, {"elastic": True}, {"bucket_by": "tokens", "budget": 20}]),
        on_damage=st.sampled_from(["raise", "skip"]),
        window=st.sampled_from([1, 700, 1 << 20]),
        pause=st.integers(0, 12),
        failures=st.sets(st.integers(0, 25), max_size=4),
    )
    def check(folder, split, trim, size, hosts, order, more, on_damage, window, pause, failures):
        order = order | more
        if order["shuffle"] == "blocks":
            del order["shuffle_buffer"]
            folder = folders[0] if folder == folders[2] else folder

        def load():
            return rl.load(folder, split[0], on_damage=on_damage)[trim:]

        def read(options):
            dataset = load()
            if reader == "batches":
                with failing_opens(failures):
                    return through_errors(lambda _: dataset.batches(size, **options))

            def start(taken):
                state = options["state"] | {"start": options["state"]["start"] + taken}
                return dataset.as_tf(size, select="id", **options | {"state": state})

            with failing_opens(failures):
                return through_errors(start, restart=True)

        found, steps = [], set()
        for host in range(hosts):
            options = order | {"shard": (host, hosts)}
            expected = ids_of(load().batches(size, **options))
            batches = load().batches(size, **options)
            before = ids_of(itertools.islice(batches, pause))
            with (
                mock.patch.object(read_plan, "_WINDOW_BYTES", window),
                mock.patch.object(stretches, "_SORTED_BYTES", window),
                mock.patch.object(shuffle_buffer, "_MEMORY_BYTES", window),
            ):
                after = read(options | {"state": json.loads(json.dumps(batches.state))})
            assert before + after == expected
            found += itertools.chain(*expected)
            steps.add(len(expected))
        assert len(steps) == 1 or not more
        ids = split[1][trim:]
        assert sorted(found) == sorted(ids * order["repeat"])
        if not (order["shuffle"] or order["bucket_by"]) and (
            hosts == 1 or (order["repeat"] == 1 and not more)
        ):
            assert found == ids * order["repeat"]

    check()


@contextlib.contextmanager
def taken_away(file):
    os.rename(file, f"{file}.away")
    try:
        yield
    finally:
        os.rename(f"{file}.away", file)


def until_an_error(items):
    seen = []
    with pytest.raises(ERRORS, match="does not exist"):
        for _ in range(100):
            seen.append(next(items))
    return seen


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    "start",
    [
        iter,
        rl.Dataset.records,
        lambda dataset: dataset.batches(4, repeat=None),
        lambda dataset: dataset.batches(4, repeat=None, shuffle=True, seed=1, shuffle_buffer=4),
    ],
    ids=["examples", "records", "batches", "shuffled"],
)
def test_reading_goes_on_once_a_missing_shard_is_back(tmp_path, compression, start):
    dataset = rl.load(write_numbered(tmp_path / "d", 30, num_shards=3, compression=compression))
    items = start(dataset)
    with taken_away(dataset.files[1]):
        seen = until_an_error(items)
        assert until_an_error(items) == []
    seen += itertools.islice(items, 40 - len(seen))
    assert repr(seen) == repr(list(itertools.islice(start(dataset), 40)))


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("repeat", [1, None])
def test_tf_data_leaves_no_gap_after_a_failed_read(tmp_path, monkeypatch, compression, repeat):
    monkeypatch.setattr(read_plan, "_WINDOW_RECORDS", 4)
    dataset = rl.load(write_numbered(tmp_path / "d", 30, num_shards=3, compression=compression))
    pipeline = dataset.as_tf(2, select="id", repeat=repeat)
    with taken_away(dataset.files[1]):
        batches = iter(pipeline)
        seen = until_an_error(batches)
    for _ in range(60):
        if len(seen) < 15:
            with contextlib.suppress(tf.errors.OpError):
                seen.append(next(batches))
    assert len(seen) >= 4
    assert flat_ids(seen) == list(range(2 * len(seen)))


def test_a_batch_that_cannot_be_padded_or_decoded_fails_again(tmp_path):
    features = {"n": "int64", "t": F.Sequence("int32")}
    rows = [{"n": n, "t": [0] * (n // 100)} for n in (1, 2, 300, 4)]
    rl.write(tmp_path / "d", {"train": rows}, features=features)
    narrow = rl.load(tmp_path / "d", features={"n": "uint8"})
    for items in rl.load(tmp_path / "d").batches(1, pad=2), narrow.batches(1), iter(narrow):
        assert [next(items)["n"].item() for _ in range(2)] == [1, 2]
        for _ in range(2):
            with pytest.raises(rl.Error, match=r"cannot pad|record 2"):
                next(items)


def write_anew(path, first, **options):
    """A dataset whose shards have the same names and sizes for any `first`."""
    shutil.rmtree(path, ignore_errors=True)
    ids = {"id": np.arange(first, first + 30)}
    rl.write(path, {"train": ids}, features={"id": "int64"}, num_shards=3, **options)
    return path


@pytest.mark.parametrize("files", ["", "*.tfrecord*"], ids=["directory", "loose"])
@pytest.mark.parametrize("on_damage", ["raise", "skip"])
def test_a_replaced_dataset_is_not_mixed_with_the_old_one(tmp_path, files, on_damage):
    path = write_anew(tmp_path / "d", 0)
    dataset = rl.load(path / files, features={"id": "int64"}, on_damage=on_damage)
    pickled, batches = pickle.dumps(dataset), dataset.batches(10)
    assert ids_of([next(batches)]) == [list(range(10))]
    write_anew(path, 50)
    copy = pickle.loads(pickled)
    for read in batches.__next__, lambda: copy[25], lambda: list(copy.batches(4, shuffle=True)):
        with pytest.raises(rl.DatasetError, match="has changed since it was opened"):
            read()


def test_a_remote_reader_outlives_an_append_but_not_a_replacement(tmp_path):
    url, store = f"memory://{tmp_path.name}", fsspec.filesystem("memory")

    def upload(path):
        for file in filter(Path.is_file, path.rglob("*")):
            store.pipe(f"{url}/{file.relative_to(path)}", file.read_bytes())

    upload(path := write_anew(tmp_path / "d", 0))
    dataset = rl.load(url)
    assert dataset[0]["id"] == 0
    rl.write(path, {"train": {"id": [30]}}, mode="append")
    upload(path)
    assert dataset[10]["id"] == 10
    upload(write_anew(path, 50))
    with pytest.raises(rl.DatasetError, match="has changed since it was opened"):
        dataset[20]
    store.rm(url, recursive=True)


def test_a_missing_shard_may_come_back_as_a_copy(tmp_path):
    dataset = rl.load(write_anew(tmp_path / "d", 0))
    batches, file = dataset.batches(10), dataset.files[1]
    shutil.copy(file, tmp_path / "backup")
    os.remove(file)
    seen = until_an_error(batches)
    shutil.copy(tmp_path / "backup", file)
    assert flat_ids([*seen, *batches]) == list(range(30))


@pytest.mark.parametrize("files", ["", "*.tfrecord*"], ids=["directory", "loose"])
def test_a_state_serves_a_copy_but_not_a_replacement(tmp_path, files):
    path = write_anew(tmp_path / "d", 0)
    batches = rl.load(path / files).batches(10)
    next(batches)
    state = batches.state
    copy = shutil.copytree(path, tmp_path / "copy")
    assert flat_ids(rl.load(copy / files).batches(10, state=state)) == list(range(10, 30))
    with pytest.raises(rl.UsageError, match="saved from other files"):
        rl.load(write_anew(path, 50) / files).batches(10, state=state)


def test_a_state_of_the_first_release_is_taken(tmp_path):
    state = {"seed": 3, "epoch": 0, "start": 2, "setup": 3802609351}
    dataset = rl.load(write_anew(tmp_path / "d", 0))
    assert flat_ids(dataset.batches(10, state=state)) == list(range(20, 30))


@pytest.mark.parametrize(
    ("split", "is_exact"),
    [
        ("train[:90%]", False),
        ("train[1:]", False),
        ("train+train", False),
        ("train[:5]+train[6:]", False),
        ("train", True),
        ("all", True),
        ("train[:100%]", True),
        ("train[:2shard]", True),
        ("train[5:]+train[:5]", True),
        ("train[:0]", True),
    ],
)
def test_files_warn_unless_they_hold_just_the_dataset(folders, split, is_exact):
    dataset = rl.load(folders[0], split)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        files = dataset.files
    assert [warning.category for warning in said] == ([] if is_exact else [rl.DataWarning])
    stored = [record for file in files for record in rl.load({"f": file}).records()]
    assert (sorted(stored) == sorted(dataset.records())) == is_exact
