"""`cache_dir`: what it saves, and what cannot harm it."""

import errno
import multiprocessing
import os
import shutil
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordloom as rl
from recordloom.records.containers import ParquetFile
from recordloom.records.io.location import Location
from recordloom.records.io.remote.block_cache import BlockCache
from recordloom.records.io.remote.cache_ledger import Ledger
from support.buckets import SHARDS, ids_in, shard_bytes, write_padded
from support.examples import read_all

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def downloaded(bucket):
    """The bytes of shards, without Google's descriptions of them."""
    size = sum(r.sent for r in bucket.proxy.matching(SHARDS) if "Range" in r.headers)
    bucket.proxy.reset()
    return size


def in_forks(*jobs):
    forks = [multiprocessing.get_context("fork").Process(target=job, daemon=True) for job in jobs]
    for fork in forks:
        fork.start()
    for fork in forks:
        fork.join(60)
    return [fork.exitcode for fork in forks]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_second_epoch_fetches_no_shard_bytes(bucket, large, tmp_path, shuffle):
    ids_in(bucket.upload(large).load(cache_dir=tmp_path), 8, shuffle=shuffle)
    assert downloaded(bucket) == shard_bytes(large)
    dataset = bucket.load(cache_dir=tmp_path)
    assert list(dataset.records()) == list(rl.load(large).records())
    assert sorted(ids_in(dataset, shuffle=True)) == list(range(120))
    assert downloaded(bucket) == 0


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_small_cache_stays_small_and_still_saves(web, large, tmp_path, shuffle):
    dataset = web.upload(large).load(cache_dir=tmp_path, cache_size=5e6)
    for most in (1.1, 0.8):
        assert sorted(ids_in(dataset, 8, shuffle=shuffle)) == list(range(120))
        assert downloaded(web) < most * shard_bytes(large)
        assert 3e6 < size_of(tmp_path) <= 5e6
    web.load(cache_dir=tmp_path, cache_size=2_000_000)
    assert size_of(tmp_path) <= 2e6


def test_what_earlier_runs_left_makes_room(web, large, local, tmp_path):
    ids_in(web.upload(large).load(cache_dir=tmp_path, cache_size=2_200_000))
    web.upload(local)
    for expected in (shard_bytes(local), 0):
        ids_in(web.load(cache_dir=tmp_path, cache_size=2_200_000))
        assert (downloaded(web), size_of(tmp_path) <= 2_200_000) == (expected, True)


def test_a_changed_object_is_not_served_stale(emulated, tmp_path):
    old, new = (write_padded(tmp_path / f"{n}/d", range(n, n + 9)) for n in (1, 30))
    emulated.upload(old).url += "/*.tfrecord*"
    dataset = emulated.load(cache_dir=tmp_path / "cache")
    assert ids_in(dataset) == list(range(1, 10))
    emulated.replace(new)
    with pytest.raises(rl.DatasetError, match="has changed"):
        ids_in(dataset)
    assert ids_in(emulated.load(cache_dir=tmp_path / "cache")) == list(range(30, 39))


@pytest.mark.filterwarnings("ignore:what the cache lacks")
@pytest.mark.parametrize("harm", ["flip", "cut", "swap", "ledger", "all"])
def test_a_damaged_cache_heals(web, local, tmp_path, harm):
    ids_in(web.upload(local).load(cache_dir=tmp_path))
    entry, other = sorted(tmp_path.glob("*/entries/*"))[:2]
    content = entry.read_bytes()
    if harm == "all":
        shutil.rmtree(entry.parent)
    elif harm == "ledger":
        next(tmp_path.glob("*/ledger*")).write_bytes(b"?" * 5000)
    else:
        flipped = content[:30_000] + bytes([content[30_000] ^ 1]) + content[30_001:]
        entry.write_bytes({"flip": flipped, "cut": content[:-9], "swap": other.read_bytes()}[harm])
    for _ in range(3):
        web.proxy.reset()
        assert list(web.load(cache_dir=tmp_path).records()) == list(rl.load(local).records())
    assert downloaded(web) == 0


def test_damage_in_the_store_is_still_found(web, local, tmp_path):
    shard = min(local.glob("*.tfrecord*"))
    web.upload(local).store.put(f"{web.name}/{shard.name}", shard.read_bytes()[:-1] + b"?")
    for _ in range(2):
        with pytest.raises(rl.DamageError, match="record 49"):
            list(web.load(cache_dir=tmp_path))


def test_a_server_without_versions_is_not_cached(web, local, tmp_path):
    web.upload(local)
    for shard in local.glob("*.tfrecord*"):
        web.store.light.put(f"{web.name}/{shard.name}", shard.read_bytes(), {"ETag": ""})
    with pytest.warns(rl.DataWarning, match="does not tell one version"):
        assert ids_in(web.load(cache_dir=tmp_path)) == list(range(400))
    assert not list(tmp_path.glob("*/entries/*"))


def test_parquet_is_pinned_retried_and_cached_too(web, tmp_path):
    payloads = [bytes([n]) * 100 for n in range(50)]
    pq.write_table(pa.table({"data": payloads}), tmp_path / "a.parquet", row_group_size=10)
    url = f"{web.upload(tmp_path).url}/a.parquet"
    plain = ParquetFile(url)
    assert len(plain) == 50
    fault = web.proxy.fail("cut")
    assert (list(plain.take([49])), fault.hits) == (payloads[49:], 1)
    assert not web.proxy.matching(method="HEAD")
    for _ in range(2):
        web.proxy.reset()
        cached = ParquetFile(Location(url, cache=BlockCache(str(tmp_path / "cache"), None)))
        assert read_all(cached) == payloads
    assert downloaded(web) == 0
    web.store.put(f"{web.name}/a.parquet", (tmp_path / "a.parquet").read_bytes())
    with pytest.raises(rl.DatasetError, match="has changed"):
        plain.take([0])


def test_a_full_disk_costs_a_warning(web, local, tmp_path, monkeypatch):
    def full(ledger, name, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Ledger, "write", full)
    with pytest.warns(rl.DataWarning, match="No space left") as caught:
        assert ids_in(web.upload(local).load(cache_dir=tmp_path)) == list(range(400))
    assert len(caught) == 1


def test_processes_share_it_and_may_be_killed(web, large, tmp_path):
    dataset = web.upload(large).load(cache_dir=tmp_path, cache_size=7_000_000)

    def read():
        assert sorted(ids_in(dataset, 8, shuffle=True)) == list(range(120))

    def die_while_writing():
        def write(ledger, name, content):
            with ledger._accounts():
                os.makedirs(os.path.dirname(ledger.path_of(name)), exist_ok=True)
                with open(ledger.path_of(name), "wb", buffering=0) as file:
                    file.write(content[:70_000])
                os.kill(os.getpid(), signal.SIGKILL)

        Ledger.write = write
        read()

    assert in_forks(die_while_writing) == [-signal.SIGKILL]
    assert in_forks(read, read, read) == [0, 0, 0]
    assert list(dataset.records()) == list(rl.load(large).records())
    assert 5e6 < size_of(tmp_path) <= 7e6


@pytest.mark.parametrize(
    "options",
    [
        {"cache_size": 10**9},
        {"cache_dir": 3},
        {"cache_dir": ""},
        {"cache_dir": "memory://cache"},
        {"cache_dir": __file__},
        *({"cache_dir": "cache", "cache_size": size} for size in ("1GB", 0, -1, 2.5, True)),
    ],
)
def test_options_that_cannot_work(web, local, options):
    with pytest.raises(rl.UsageError, match=r"cache_(dir|size)"):
        web.upload(local).load(**options)


def test_a_local_dataset_needs_none(local, tmp_path):
    with pytest.warns(rl.DataWarning, match="cache_dir has no effect"):
        rl.load(local, cache_dir=tmp_path)
