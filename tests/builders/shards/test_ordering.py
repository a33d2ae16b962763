"""The sort on disk, with its limits made so small that a few examples meet them all."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recordloom.builders import Writer, write
from recordloom.builders.engine import chunker
from recordloom.builders.shards import merge, runs
from recordloom.builders.shards.keys import Order
from recordloom.builders.shards.shard_writer import shard_ends
from recordloom.records.errors import ExampleError
from recordloom.records.io.location import Location
from support.building import FEATURES, hash_order, rows, shard_bytes, stored_ids, tree


def shrink(patch, fan_in=3, entries=16):
    patch.setattr(chunker, "CHUNK_BYTES", 300)
    patch.setattr(runs, "SORT_BYTES", 2000)
    patch.setattr(runs, "BLOCK_BYTES", 200)
    patch.setattr(merge, "BLOCK_BYTES", 200)
    patch.setattr(merge, "WINDOW_BYTES", 500)
    patch.setattr(merge, "WINDOW_ENTRIES", entries)
    patch.setattr(merge, "FAN_IN", fan_in)


@settings(max_examples=25)
@given(
    sizes=st.lists(st.sampled_from([0, 1, 10, 50, 3000]), min_size=1, max_size=150),
    num_shards=st.integers(1, 7),
    fan_in=st.integers(2, 20),
    entries=st.integers(1, 80),
    shuffle=st.booleans(),
)
def test_the_shards_do_not_depend_on_the_limits(sizes, num_shards, fan_in, entries, shuffle):
    examples = [{"id": n, "text": "x" * size} for n, size in enumerate(sizes)]
    options = {"features": FEATURES, "shuffle": shuffle, "num_shards": num_shards}
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "roomy"), {"train": examples}, **options)
        with pytest.MonkeyPatch.context() as patch:
            shrink(patch, fan_in, entries)
            write(Path(folder, "tight"), {"train": examples}, **options)
        assert shard_bytes(Path(folder, "tight")) == shard_bytes(Path(folder, "roomy"))


@settings(max_examples=25)
@given(keys=st.lists(st.integers(-(2**70), 2**70) | st.integers(0, 99), min_size=1, unique=True))
def test_ranks_that_tie_in_their_high_half_merge_in_order(keys):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        shrink(patch, entries=4)
        spill = runs.Spill(Location(folder), "train", Order.NUMBER)
        for key in keys:
            spill.add(b"%400d" % key, np.array([400]), [key], positional=False)
        spill.flush()
        merged = merge.read_spans(Location(folder), merge.whole(spill.runs), Order.NUMBER)
        assert list(map(int, b"".join(bytes(frames) for frames, _ in merged).split())) == sorted(
            keys
        )


@pytest.mark.parametrize(
    "first, second, message",
    [
        (1, "1", "example 1: its key and the key '1' count as the same"),
        ("a\\b", "a/b", "the key 'a/b'"),
        (b"\xff", b"\xff", r"example b'\\xff': 2 examples have this key"),
        (np.int64(7), 7, "example 7: 2 examples"),
    ],
)
@pytest.mark.parametrize("between", [0, 200])
def test_a_duplicate_key_is_named(tmp_path, monkeypatch, first, second, message, between):
    shrink(monkeypatch)
    keys = [first, *range(1000, 1000 + between), second]
    with (
        pytest.raises(ExampleError, match=message),
        Writer(tmp_path, features=FEATURES, shuffle=True) as writer,
    ):
        writer.write_batch(rows(range(len(keys))), keys=keys)
    assert tree(tmp_path) == {}


@pytest.mark.parametrize("form", [np.int64, np.uint8, str, np.array, lambda n: b"%d" % n])
def test_every_spelling_of_a_key_has_the_same_place(tmp_path, form):
    with Writer(tmp_path, features=FEATURES, shuffle=True) as writer:
        for row in rows(range(50)):
            writer.write(row, key=form(row["id"]))
    assert stored_ids(tmp_path) == hash_order(range(50))


def test_a_key_of_another_type_is_refused(tmp_path):
    with (
        pytest.raises(ExampleError, match=r"example \(1, 2\): a key must be .* found tuple"),
        Writer(tmp_path, features=FEATURES, shuffle=True) as writer,
    ):
        writer.write(rows([1])[0], key=(1, 2))


@given(count=st.integers(1, 10**9), each=st.integers(0, 20_000))
def test_shard_boundaries_are_those_of_tfds(count, each):
    from tensorflow_datasets.core.utils import shard_utils

    shards = shard_utils.ShardConfig.calculate_number_shards(count * each, count)
    expected = shard_utils.get_shard_boundaries(count, shards)
    assert shard_ends(count, count * (each + 16), None, None) == expected
