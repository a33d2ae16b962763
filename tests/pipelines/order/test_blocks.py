"""The shuffle by blocks."""

import itertools
import threading
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom.pipelines.order.block_order import BlockOrder, block_rows
from support.numbered import flat_ids, ids_of, write_numbered

BLOCKS = {"shuffle": "blocks", "seed": 7}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "d"
    rl.write(path, {"train": {"id": np.arange(3001)}}, features={"id": "int64"}, shuffle=False)
    return rl.load(path)


@settings(max_examples=30)
@given(st.integers(1, 3000), st.integers(1, 20), st.integers(1, 300), st.booleans())
def test_the_order_is_a_permutation_of_which_any_part_can_be_computed(count, rows, slots, elastic):
    order = BlockOrder(count, rows, slots, elastic, 0, 0)
    whole = order.rows(np.arange(count))
    assert np.array_equal(np.sort(whole), np.arange(count))
    assert np.array_equal(order.rows(np.arange(1, count, 7)), whole[1::7])


def test_the_released_order_never_changes(dataset):
    def checksum(rows):
        return zlib.crc32(np.array(rows, "<i8").tobytes())

    mixture = rl.mix([dataset[:1000], dataset[1000:]], weights=[1, 1])
    found = [
        *(block_rows(size) for size in (10, 1000, 100_000, 10**7)),
        checksum(flat_ids(dataset.batches(50, repeat=2, **BLOCKS))),
        checksum(flat_ids(dataset.batches(50, shard=(1, 3), **BLOCKS))),
        checksum(flat_ids(dataset.batches(50, shard=(1, 3), elastic=True, **BLOCKS))),
        checksum(flat_ids(mixture.batches(50, **BLOCKS))),
        checksum(BlockOrder(10**7, 700, 1, False, 7, 1).rows(np.arange(0, 10**7, 99_991))),
        checksum(BlockOrder(10**7, 700, 1000, True, 7, 1).rows(np.arange(0, 10**7, 99_991))),
    ]
    assert found[:4] == [4096, 1048, 10, 1]
    assert found[4:] == [358671603, 2102859050, 617693364, 663822077, 4279353061, 3328066523]


@pytest.mark.parametrize(("count", "record_bytes"), [(2_000_000, 1000), (20_000, 100_000)])
@pytest.mark.parametrize(("slots", "elastic"), [(1, False), (8, False), (256, True), (2048, True)])
def test_a_batch_mixes_classes_that_are_stored_sorted(count, record_bytes, slots, elastic):
    order = BlockOrder(count, block_rows(record_bytes), slots, elastic, 0, 0)
    own = np.arange(256) * (1 if elastic else slots)
    starts = np.linspace(0, count // 2048 - 2, 12).astype(int) * 2048
    distinct = [len(set(order.rows(start + own) * 100 // count)) for start in starts]
    assert min(distinct) >= 0.75 * 100 * (1 - 0.99**256)


def test_the_order_follows_the_seed_and_the_epoch_and_not_the_batch_size(dataset):
    first = flat_ids(dataset.batches(64, **BLOCKS))
    assert flat_ids(dataset.batches(7, **BLOCKS)) == first
    assert flat_ids(dataset.as_tf(100, **BLOCKS)) == first
    for other in {"epoch": 1}, {"seed": 8}:
        assert len(set(first[:64]) & set(next(dataset.batches(64, **BLOCKS | other))["id"])) < 10


@pytest.mark.parametrize("drop_remainder", [False, True])
def test_global_batches_are_the_same_on_any_number_of_hosts(dataset, drop_remainder):
    def steps(hosts, **options):
        options |= BLOCKS | {"elastic": True, "repeat": 2, "drop_remainder": drop_remainder}
        readers = (dataset.batches(60 // hosts, shard=(n, hosts), **options) for n in range(hosts))
        return [[*itertools.chain(*step)] for step in zip(*map(ids_of, readers), strict=True)]

    expected = steps(1)
    assert len(expected) == 2 * (51 - drop_remainder)
    assert steps(5) == expected
    assert steps(3, start=17) == expected[17:]


def test_shards_that_drop_the_remainder_have_as_many_batches(dataset):
    options = BLOCKS | {"drop_remainder": True}
    parts = [ids_of(dataset[:599].batches(100, shard=(n, 2), **options)) for n in range(2)]
    assert [list(map(len, part)) for part in parts] == [[100, 100]] * 2


def test_a_mixture_keeps_its_proportions_and_draws_from_all_of_a_part(dataset):
    mixture = rl.mix([dataset[:500], dataset[500:]], weights=[3, 1])
    ids = np.array(flat_ids(mixture.batches(100, **BLOCKS)))
    assert abs((ids < 500).mean() - 0.75) < 0.001 and abs((ids[:500] < 500).mean() - 0.75) < 0.06
    rare = ids[ids >= 500]
    assert len(set(rare)) == len(rare) and rare.max() > 2700


def test_packed_rows_and_windows_come_once(tmp_path):
    examples = rl.load(write_numbered(tmp_path / "d", 60))
    for rows in examples.pack(16, ["tokens"]), examples.windows("tokens", size=2):
        expected = sorted(row["tokens"].tolist() for row in rows)
        found = []
        for host in range(7):
            batches = rows.batches(9, shard=(host, 7), elastic=True, **BLOCKS)
            found += [row for batch in batches for row in batch["tokens"].tolist()]
        assert sorted(found) == expected


def test_an_abandoned_reader_leaves_no_thread(dataset):
    before = set(threading.enumerate())
    batches = dataset.batches(10, repeat=None, **BLOCKS)
    next(batches)
    del batches
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_what_cannot_be_honoured_is_refused(dataset, tmp_path):
    with pytest.raises(rl.UsageError, match="compressed files"):
        rl.load(write_numbered(tmp_path / "d", 5, compression="gzip")).batches(2, **BLOCKS)
    with pytest.raises(rl.UsageError, match="or 'blocks', not 'block'"):
        dataset.batches(2, shuffle="block")
    with pytest.raises(rl.UsageError, match="shuffle_buffer"):
        dataset.batches(2, shuffle_buffer=9, **BLOCKS)
    with pytest.raises(rl.UsageError, match="shuffle='blocks'"):
        dataset.as_tf(2, portable=True, **BLOCKS)
    with pytest.raises(rl.UsageError, match="this state was saved"):
        dataset.batches(2, state=dataset.batches(2, shuffle=True, seed=7).state, **BLOCKS)
