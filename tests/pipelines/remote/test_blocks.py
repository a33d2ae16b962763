"""What a shuffle by blocks asks of a store."""

import multiprocessing
import warnings

import numpy as np
import pytest

import recordloom as rl
from support.buckets import SHARDS, ids_in, shard_bytes, write_padded

BLOCKS = {"shuffle": "blocks", "seed": 3}


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """4,100 records of 5 KB in 8 shards."""
    path = tmp_path_factory.mktemp("many") / "data"
    return write_padded(path, range(4100), record_bytes=5000, num_shards=8)


def test_an_epoch_fetches_each_byte_once_in_large_requests(bucket, many):
    assert ids_in(bucket.upload(many).load(), **BLOCKS) == ids_in(rl.load(many), **BLOCKS)
    assert bucket.proxy.bytes_sent() <= 1.02 * shard_bytes(many)
    assert len(bucket.proxy.matching(SHARDS)) <= 300


@pytest.mark.parametrize("elastic", [False, True])
def test_a_host_fetches_its_own_part(web, many, elastic):
    options = {"shard": (1, 4), "elastic": elastic, **BLOCKS}
    assert ids_in(web.upload(many).load(), 8, **options) == ids_in(rl.load(many), 8, **options)
    assert web.proxy.bytes_sent() <= 1.1 * shard_bytes(many) / 4
    assert len(web.proxy.matching(SHARDS)) <= 250


@pytest.mark.parametrize("options", [{}, {"shard": (1, 3), "elastic": True, "start": 40}])
def test_a_small_first_batch_waits_for_no_block(web, many, options):
    batches = web.upload(many).load().batches(8, **BLOCKS, **options)
    web.proxy.fail(401, SHARDS, after=16, times=1000)  # Each record, and its shard's first bytes.
    assert next(batches)["id"].tolist() == ids_in(rl.load(many), 8, **BLOCKS, **options)[:8]


def test_chosen_rows_come_in_large_requests(web, many):
    assert sorted(ids_in(web.upload(many).load()[::2], **BLOCKS)) == list(range(0, 4100, 2))
    assert len(web.proxy.matching(SHARDS)) <= 300


def test_rows_in_a_random_order_fetch_little_besides(web, many):
    rows = np.random.default_rng(0).permutation(4100)[:400]
    assert sorted(ids_in(web.upload(many).load()[rows], **BLOCKS)) == sorted(rows)
    assert web.proxy.bytes_sent(SHARDS) <= 1.3 * 400 * 5040


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_reads_on(web, many):
    expected = ids_in(rl.load(many), **BLOCKS)
    batches = web.upload(many).load().batches(64, **BLOCKS)
    next(batches)

    def in_fork():
        assert [n for batch in batches for n in batch["id"].tolist()] == expected[64:]

    (child := multiprocessing.get_context("fork").Process(target=in_fork, daemon=True)).start()
    child.join(30)
    assert child.exitcode == 0


def test_blocks_are_advised_once_for_a_global_shuffle_of_small_remote_records(web, local, large):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        rl.load(local).batches(8, shuffle=True)
        web.upload(large).load().batches(8, shuffle=True)
        web.upload(local).load().batches(8, **BLOCKS)
        assert not said
        for _ in range(2):
            web.load().batches(8, shuffle=True)
    [advice] = said
    assert "shuffle='blocks'" in str(advice.message) and advice.filename == __file__


@pytest.mark.parametrize(
    "derive",
    [
        lambda dataset: dataset.pack({"tokens": 8}),
        lambda dataset: dataset.windows("tokens", 2),
        lambda dataset: dataset.select("id").join(dataset, on="id"),
    ],
    ids=["pack", "windows", "join"],
)
def test_rows_that_are_made_of_others_are_advised_a_cache(web, tmp_path, derive):
    rows = [{"id": n, "tokens": [n] * 5} for n in range(300)]
    features = {"id": "int64", "tokens": rl.features.Sequence(rl.features.Scalar("int32"))}
    rl.write(path := tmp_path / "data", {"train": rows}, features=features)
    with pytest.warns(rl.DataWarning, match="cache_dir"):
        derive(web.upload(path).load()).batches(64, **BLOCKS)
    with warnings.catch_warnings(action="error"):
        cached = derive(web.load(cache_dir=tmp_path / "cache"))
        web.proxy.reset()
        pairs = (
            dataset.batches(64, pad=True, **BLOCKS) for dataset in (cached, derive(rl.load(path)))
        )
        for found, expected in zip(*pairs, strict=True):
            np.testing.assert_equal(found, expected)
    assert not web.proxy.bytes_sent(SHARDS)
