"""What each way of reading asks of a store."""

import multiprocessing
import pickle

import numpy as np
import pytest
from fsspec.implementations.http import HTTPFileSystem

import recordloom as rl
from recordloom.pipelines.sources.record_ranges import Rows, Span
from recordloom.records.io.location import Location
from recordloom.records.io.remote import s3
from recordloom.records.metadata.directory import read_directory
from recordloom.records.tfrecord import many_files
from support.buckets import SHARDS, ids_in, shard_bytes, write_padded
from support.hub import serving_hub
from support.stores import serving

pytestmark = pytest.mark.filterwarnings("ignore:shuffle=True takes a request")


def test_the_emulators_give_what_the_disk_does(emulated, local):
    dataset, expected = emulated.upload(local).load(), rl.load(local)
    assert list(dataset.records()) == list(expected.records())
    assert ids_in(dataset[:40], shuffle=True, seed=1) == ids_in(expected[:40], shuffle=True, seed=1)
    assert rl.verify(emulated.url, storage_options=emulated.store.options)


@pytest.mark.parametrize("size", ["local", "large"])
def test_an_epoch_in_order_fetches_each_byte_once(bucket, size, request):
    path = request.getfixturevalue(size)
    dataset = bucket.upload(path).load()
    assert ids_in(dataset) == list(range(len(dataset)))
    assert bucket.proxy.bytes_sent(SHARDS) == shard_bytes(path)
    assert len(bucket.proxy.matching(SHARDS)) <= 8 + shard_bytes(path) // (2 << 20)


def test_a_listing_spares_each_shard_a_look_at_the_metadata(emulated, local):
    dataset = emulated.upload(local).load()
    emulated.proxy.reset()
    ids_in(dataset)
    assert len(emulated.proxy.requests) == 8
    dataset = emulated.load()
    emulated.proxy.reset()
    assert (dataset[77]["id"], len(emulated.proxy.requests)) == (77, 2)
    emulated.replace(local)
    assert dataset[177]["id"] == 177


def test_files_are_read_ahead(web, local):
    dataset = web.upload(local).load()
    together = web.proxy.gather(7, "tfrecord-0000[1-7]")
    ids_in(dataset)
    assert together.is_set()


def test_what_is_read_ahead_is_bounded(web, tmp_path, monkeypatch):
    monkeypatch.setattr(many_files, "_WAITING_BYTES", 100_000)
    path = write_padded(tmp_path / "data", range(600), num_shards=20)
    for done, record in enumerate(web.upload(path).load().records()):
        assert web.proxy.bytes_sent(SHARDS) < done * (len(record) + 18) + 140_000


def test_a_look_at_the_start_fetches_little(web, large):
    next(iter(web.upload(large).load()))
    assert web.proxy.bytes_sent(SHARDS) < 500_000


def test_a_host_fetches_its_own_part(web, large):
    assert ids_in(web.upload(large).load(), 8, shard=(1, 5)) == list(range(24, 48))
    assert web.proxy.bytes_sent(SHARDS) < 0.21 * shard_bytes(large)


def test_a_shuffled_epoch_fetches_about_what_it_needs(web, tmp_path):
    path = write_padded(tmp_path / "data", range(1500), record_bytes=4000, num_shards=4)
    order = ids_in(web.upload(path).load(), shuffle=True, seed=3)
    assert order == ids_in(rl.load(path), shuffle=True, seed=3)
    assert web.proxy.bytes_sent() <= 1.3 * shard_bytes(path)
    assert len(web.proxy.requests) <= 1500


@pytest.mark.parametrize("start", [0, 5])
def test_the_first_shuffled_batch_waits_for_no_other(web, local, start):
    options = {"shuffle": True, "seed": 0, "start": start}
    dataset = web.upload(local).load()
    web.proxy.fail(401, SHARDS, after=16, times=400)  # Each record, and its shard's first bytes.
    assert (
        next(dataset.batches(8, **options))["id"].tolist()
        == ids_in(rl.load(local), 8, **options)[:8]
    )


def test_the_sample_of_loose_files_is_fetched_at_once(web, local):
    together = web.upload(local).proxy.gather(6, SHARDS)
    rl.load(f"{web.url}/*.tfrecord*")
    assert together.is_set()


def test_an_example_is_one_request_that_names_the_version(bucket, local):
    dataset = bucket.upload(local).load()
    assert dataset[3]["id"] == 3
    bucket.proxy.reset()
    assert dataset[40]["id"] == 40
    [request] = bucket.proxy.requests
    assert "If-Match" in request.headers or "ifGenerationMatch" in request.query
    assert request.sent < 1100


def test_every_request_carries_the_clients_options(bucket, local):
    from google.oauth2.credentials import Credentials

    options, signs = {
        "s3": ({"requester_pays": True}, ["Credential=test/", "'requester'"]),
        "gs": ({"token": Credentials("dummy"), "requester_pays": True}, ["dummy", "userProject"]),
        "http": ({"headers": {"Authorization": "Bearer dummy"}}, ["Bearer dummy"]),
    }[bucket.upload(local).url.partition(":")[0]]
    dataset = rl.load(bucket.url, storage_options=bucket.store.options | options)
    assert (dataset[77]["id"], len(ids_in(dataset))) == (77, 400)
    for request in bucket.proxy.requests:
        assert all(sign in f"{request.target} {dict(request.headers)}" for sign in signs)


def test_s3_signs_an_objects_request_once_a_minute_and_when_it_is_refused(local, monkeypatch):
    with serving("s3", light=True) as store:
        dataset = rl.load(store.upload(local, "a"), storage_options=store.options)

        def signings(*rows):
            store.proxy.requests.clear()
            assert [dataset[row]["id"] for row in rows] == list(rows)
            sent = [request.headers for request in store.proxy.matching(SHARDS)]
            assert not any("range" in headers["Authorization"] for headers in sent)
            return len({headers["amz-sdk-invocation-id"] for headers in sent})

        monkeypatch.setattr(s3, "_REUSE_SECONDS", 10**6)
        assert signings(1, 2, 3) == 1
        store.proxy.fail(403, SHARDS)
        assert signings(4, 5, 6) == 2
        monkeypatch.setattr(s3, "_REUSE_SECONDS", -1)
        assert signings(7, 8, 9) == 3


@pytest.mark.parametrize("files", ["", "/*.tfrecord*"])
def test_a_dataset_has_one_client(web, local, monkeypatch, files):
    made, make = [], HTTPFileSystem.__init__
    monkeypatch.setattr(HTTPFileSystem, "__init__", lambda fs: made.append(make(fs)))
    dataset = rl.load(web.upload(local).url + files, storage_options={"skip_instance_cache": True})
    assert (len(ids_in(dataset)), dataset[77]["id"], len(made)) == (400, 77, 1)


def rows_of(bucket):
    directory = read_directory(Location(bucket.url, bucket.store.options))
    return Rows(map(Span, directory.record_files("train")))


def test_random_rows_overlap_across_files(bucket, local):
    rows, wanted = rows_of(bucket.upload(local)), np.arange(399, 0, -17)
    assert rows.is_remote and rows.seekable and 1000 < rows.typical_bytes < 1100
    assert not bucket.proxy.matching(SHARDS)
    rows.take(wanted)
    bucket.proxy.reset()
    together = bucket.proxy.gather(len(wanted))
    stored = list(rl.load(local).records())
    assert list(rows.take(wanted)) == [stored[row] for row in wanted]
    # s3fs alone would stop at ten.
    assert together.is_set() and len(bucket.proxy.requests) == len(wanted)


def test_ranges_of_rows_are_a_request_each(web, local):
    rows, wanted = rows_of(web.upload(local)), np.r_[0:40, 55:95, 300:340]
    rows.take(wanted)
    web.proxy.reset()
    rows.take(np.random.default_rng(0).permutation(wanted))
    assert (len(web.proxy.requests), web.proxy.bytes_sent()) == (3, rows.sizes(wanted).sum())


@pytest.mark.parametrize("kind", ["dataset", "gzip", "loose"])
def test_verify_fetches_each_byte_once(web, tmp_path, kind):
    compression = "gzip" if kind == "gzip" else None
    path = write_padded(tmp_path / "data", range(900), num_shards=2, compression=compression)
    url = web.upload(path).url
    assert rl.verify(f"{url}/*.tfrecord*" if kind == "loose" else url).records == 900
    assert web.proxy.bytes_sent(SHARDS) == shard_bytes(path)
    assert len(web.proxy.matching(r"\.index")) == (0 if kind == "loose" else 2)


def test_loose_files_are_counted_together(bucket, local):
    bucket.upload(local).url += "/*.tfrecord*"
    dataset = bucket.load(features=rl.load(local).features)
    together = bucket.proxy.gather(8, SHARDS)
    assert (len(dataset), dataset[399]["id"]) == (400, 399)
    assert together.is_set()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_and_copies_read_on(bucket, local):
    dataset = bucket.upload(local).load()
    begun, context = iter(dataset), multiprocessing.get_context("fork")
    assert [next(begun)["id"] for _ in range(60)] == list(range(60))

    def in_fork():
        assert [example["id"] for example in begun] == list(range(60, 400))
        assert dataset[399]["id"] == 399

    (child := context.Process(target=in_fork, daemon=True)).start()
    child.join(30)
    assert child.exitcode == 0
    assert [example["id"] for example in begun] == list(range(60, 400))
    assert ids_in(pickle.loads(pickle.dumps(dataset))) == list(range(400))


def test_the_hub_gets_few_calls(large):
    with serving_hub() as hub:
        dataset = rl.load(hub.upload(large, "a"), storage_options=hub.options)
        assert (ids_in(dataset), dataset[70]["id"]) == (list(range(120)), 70)
        assert len(hub.proxy.matching("^/api/")) <= 4
        assert hub.proxy.bytes_sent() < 1.02 * shard_bytes(large)
        hub.upload(large, "a")
        with pytest.raises(rl.DatasetError, match="has changed"):
            dataset[70]
