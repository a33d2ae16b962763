"""Stores and mounts that fail, change, or differ from a local disk."""

import gzip
import math
import os
import shutil

import pytest

import recordloom as rl
from recordloom.records.io import retries
from recordloom.records.io.stat import Stat
from support.buckets import SHARDS, ids_in, write_padded
from support.building import run_python
from support.stores import serving

pytestmark = pytest.mark.filterwarnings("ignore:shuffle=True takes a request")


@pytest.mark.parametrize("how", [503, 429, "cut", "drop"])
def test_passing_faults_are_retried(bucket, local, how):
    bucket.upload(local)
    faults = [bucket.proxy.fail(how, part) for part in ("dataset_info", "tfrecord-00003", "index")]
    dataset = bucket.load()
    assert (ids_in(dataset), dataset[77]["id"]) == (list(range(400)), 77)
    assert all(fault.hits for fault in faults)


def test_the_waits_double_and_end(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 1)
    back_off, error = retries.BackOff(), retries.StatusError(503)
    assert all(2**n / 2 <= back_off.after(error) <= 2**n for n in range(7))
    with pytest.raises(OSError, match="503"):
        back_off.after(error)
    assert retries.BackOff().after(retries.StatusError(429, retry_after="7")) == 7


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("part", ["tfrecord-00005", "tfrecord-00000"])
def test_a_lasting_fault_is_an_error_and_the_read_resumes(web, local, shuffle, part):
    options = {"shuffle": shuffle, "seed": 1}
    batches, ids = web.upload(local).load().batches(16, **options), []
    fault = web.proxy.fail(503, part, times=math.inf)
    with pytest.raises(rl.DatasetError, match=f"{part}.* cannot be read: .*503"):
        for batch in batches:
            ids += batch["id"].tolist()
    fault.times = 0
    ids += [number for batch in batches for number in batch["id"].tolist()]
    assert ids == ids_in(rl.load(local), 16, **options)


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_is_not_tried_again_or_taken_for_damage(bucket, local, status):
    dataset = bucket.upload(local).load(on_damage="skip")
    fault = bucket.proxy.fail(status, "tfrecord-00000", times=math.inf)
    with pytest.raises(rl.DatasetError, match=r"tfrecord-00000.* cannot be read"):
        list(dataset)
    assert fault.hits == 1


def test_a_failing_index_does_not_cause_a_download(web, local):
    dataset = web.upload(local).load()
    web.proxy.fail(503, "index", times=math.inf)
    with pytest.raises(rl.DatasetError, match="index cannot be read"):
        dataset[0]


def test_a_store_that_hides_what_is_missing(bucket, local):
    bucket.upload(local).proxy.missing_status = 403
    bucket.proxy.fail(403, r"list-type|prefix=|/$", times=math.inf)
    assert ids_in(bucket.load()) == list(range(400))
    bucket.url += f"/{min(local.glob('*.tfrecord*')).name}"
    assert len(bucket.load()) == 50


def test_a_forbidden_manifest_is_not_taken_for_a_missing_one(bucket, local):
    bucket.upload(local).proxy.fail(403, r"manifest-\w+\.json($|\?)", times=math.inf)
    with pytest.raises(rl.DatasetError, match="cannot be read"):
        bucket.load()


def test_a_forbidden_dataset_says_so(bucket, local):
    bucket.upload(local).proxy.fail(403, times=math.inf)
    with pytest.raises(rl.DatasetError, match=r"cannot be read: .*(403|Forbidden)"):
        bucket.load()


@pytest.mark.parametrize("row", [1, 19])
def test_a_replaced_dataset_is_an_error(emulated, tmp_path, row):
    old, new = (write_padded(tmp_path / f"{n}/d", range(n, n + 20), num_shards=2) for n in (1, 30))
    dataset = emulated.upload(old).load()
    assert dataset[0]["id"] == 1
    emulated.replace(new)
    with pytest.raises(rl.DatasetError, match="has changed"):
        dataset[row]


@pytest.mark.parametrize("protocol", ["gs", "http"])
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.filterwarnings("ignore:these files can only be read in order")
def test_gzip_as_a_content_encoding(tmp_path, protocol, compression):
    path = write_padded(tmp_path / "data", range(700), num_shards=2, compression=compression)
    with serving(protocol) as store:
        url = store.upload(path, "a")
        for shard in path.glob("*.tfrecord*"):
            stored = shard.read_bytes() if compression else gzip.compress(shard.read_bytes())
            if store.light:
                store.light.put(f"a/{shard.name}", stored, {"Content-Encoding": "gzip"})
            else:
                encoded = {"fixed_key_metadata": {"content_encoding": "gzip"}}
                store.fs.pipe_file(f"{url}/{shard.name}", stored, **encoded)
        for cache in (None, tmp_path / "cache"):
            dataset = rl.load(url, storage_options=store.options, cache_dir=cache)
            assert (ids_in(dataset), dataset[699]["id"]) == (list(range(700)), 699)
        assert rl.verify(url, storage_options=store.options)


def test_gcsfs_reads_what_a_plain_request_cannot(local):
    with serving("gs", light=True) as store:
        dataset = rl.load(store.upload(local, "a"), storage_options=store.options)
        assert dataset[0]["id"] == 0
        fault = store.proxy.fail(400, f"{SHARDS}.*ifGenerationMatch", times=math.inf)
        assert (dataset[1]["id"], fault.hits) == (1, 1)


def test_an_empty_shard(bucket, tmp_path):
    (tmp_path / "a.tfrecord").touch()
    bucket.upload(tmp_path).url += "/a.tfrecord"
    assert list(bucket.load(features={"id": "int64"})) == []


def test_a_mount_that_renumbers_files(local, monkeypatch):
    numbers, of = iter(range(10**6)), Stat.of

    def renumbered(result):
        (stat := of(result)).inode = next(numbers)
        return stat

    monkeypatch.setattr(Stat, "of", renumbered)
    dataset = rl.load(local)
    assert (ids_in(dataset), dataset[77]["id"], dataset[78]["id"]) == (list(range(400)), 77, 78)


def test_a_twin_of_the_same_size_and_time_is_still_a_change(local, tmp_path):
    shard = shutil.copy2(min(local.glob("*.tfrecord*")), tmp_path / "a.tfrecord")
    dataset = rl.load(shard)
    assert dataset[0]["id"] == 0
    while os.stat(twin := shutil.copy2(shard, tmp_path / "b")).st_ctime == shard.stat().st_ctime:
        pass
    os.replace(twin, shard)
    with pytest.raises(rl.DatasetError, match="has changed"):
        dataset[1]


def test_without_posix_calls(web, local, tmp_path):
    done = run_python(f"""
        import os, sys
        for name in ("pread", "preadv", "O_NONBLOCK"):
            delattr(os, name)
        sys.modules["fcntl"] = None
        import recordloom as rl
        remote = rl.load({web.upload(local).url!r}, cache_dir={str(tmp_path)!r})
        for dataset in (rl.load({str(local)!r}), remote):
            assert [example["id"] for example in dataset] == list(range(400))
            assert dataset[77]["id"] == 77 and len(list(dataset.batches(9, shuffle=True))) == 45
        assert rl.verify({str(local)!r})
    """)
    assert done.returncode == 0, done.stderr
