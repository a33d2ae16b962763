"""Writing to an object store, against an S3 server and a GCS emulator on loopback."""

import itertools
import json
import signal
import time

import pytest

from recordloom.builders import Writer, build, write
from recordloom.builders.publishing import locks
from recordloom.pipelines import load
from recordloom.records.errors import BuildError, ExampleError, ExistsError, NotFoundError
from recordloom.records.io import atomic_files
from recordloom.records.io.location import Location
from support.building import (
    FEATURES,
    Numbers,
    directory,
    items_begun,
    rows,
    run_python,
    shard_bytes,
    stored_ids,
)
from support.stores import serving

_numbers = itertools.count()


on_both_stores = pytest.mark.parametrize("protocol", ["s3", "gs"])


@pytest.fixture(scope="module")
def stores():
    with serving("s3", "builds") as s3, serving("gs") as gs:
        yield {"s3": s3, "gs": gs}


@pytest.fixture
def protocol():
    return "s3"


@pytest.fixture
def options(stores, protocol):
    return stores[protocol].options


@pytest.fixture
def url(stores, protocol):
    return f"{stores[protocol].url}/{next(_numbers)}/numbers"


def objects(url, options):
    location = Location(url, options)
    return sorted(name.removeprefix(location.path) for name in location.fs.find(location.path))


@pytest.mark.filterwarnings("ignore:storage_options has no effect")
@on_both_stores
def test_every_mode_gives_the_files_of_a_local_write(url, options, tmp_path):
    local = tmp_path / "numbers"
    for mode, split in [("create", "a"), ("append", "b"), ("update", "a"), ("overwrite", "b")]:
        ids = range(10 * len(mode))
        for path in (url, local):
            common = {"features": FEATURES, "shuffle": True, "num_shards": 2}
            write(path, {split: rows(ids)}, mode=mode, storage_options=options, **common)
        assert shard_bytes(url, **options) == shard_bytes(local)
        assert objects(url, options) == objects(local, {})


def test_metadata_is_published_last(url, options, monkeypatch):
    seen, put = [], atomic_files.put

    def watching(location, *arguments, **keywords):
        if location.name == "dataset_info.json":
            seen.extend(name for name in objects(url, options) if ".tfrecord" in name)
            with pytest.raises(NotFoundError, match="still running"):
                directory(url, **options)
        put(location, *arguments, **keywords)

    monkeypatch.setattr(atomic_files, "put", watching)
    write(url, {"train": rows(range(9))}, features=FEATURES, num_shards=3, storage_options=options)
    assert len(seen) == 3


@pytest.mark.parametrize(
    "mode, new", [("overwrite", [2, 3]), ("append", [1, 2, 3]), ("update", [2, 3])]
)
def test_a_reader_finds_the_old_or_the_new_after_every_request(
    url, options, monkeypatch, mode, new
):
    common = {"features": FEATURES, "storage_options": options}
    write(url, {"train": rows([1])}, **common)
    seen = []

    def watching(change):
        def watched(location, *arguments, **keywords):
            change(location, *arguments, **keywords)
            if not location.is_local:
                seen.append(stored_ids(url, **options))

        return watched

    for name in ("put", "remove"):
        monkeypatch.setattr(atomic_files, name, watching(getattr(atomic_files, name)))
    write(url, {"train": rows([2, 3])}, mode=mode, **common)
    assert [ids for ids, _ in itertools.groupby(seen)] == [[1], new]


def test_a_failed_write_leaves_nothing_and_other_objects_are_refused(url, options):
    with pytest.raises(ExampleError):
        write(url, {"train": [{"id": 1}]}, features=FEATURES, storage_options=options)
    assert objects(url, options) == []
    atomic_files.put(Location(url, options) / "notes.txt", b"mine")
    with pytest.raises(ExistsError, match=r"notes\.txt"):
        write(url, {"train": rows([1])}, features=FEATURES, storage_options=options)


def test_a_killed_build_resumes_at_once_and_workers_write_to_the_store(url, options, tmp_path):
    (tmp_path / "kill-2").touch()
    code = """
        import json, pathlib
        from recordloom.builders import build
        import support.stores  # It keeps the clients on loopback.
        from support.building import Numbers
        builder = Numbers(items=3, control=pathlib.Path(sys.argv[1]))
        build(builder, sys.argv[2], storage_options=json.loads(sys.argv[3]))
    """
    assert run_python(code, tmp_path, url, json.dumps(options)).returncode == -signal.SIGKILL
    (tmp_path / "kill-2").unlink()
    items_begun(tmp_path)
    build(Numbers(items=3, control=tmp_path), url, workers=2, storage_options=options)
    assert sorted(items_begun(tmp_path)) == [-1, 2]
    build(Numbers(items=3), tmp_path / "local")
    assert shard_bytes(url, **options) == shard_bytes(tmp_path / "local")
    assert objects(url, options) == objects(tmp_path / "local", {})


@on_both_stores
def test_a_second_write_is_refused(url, options):
    with Writer(url, features=FEATURES, storage_options=options) as writer:
        writer.write_batch(rows(range(5)))
        with pytest.raises(BuildError, match="another write into"):
            build(Numbers(), url, storage_options=options)
    assert stored_ids(url, **options) == list(range(5))


def test_brackets_in_a_url_do_not_lead_to_another_dataset(url, options, tmp_path):
    (tmp_path / "fail-1").touch()
    stopped = Numbers(items=2, control=tmp_path)
    with pytest.raises(LookupError):
        build(stopped, f"{url}1", storage_options=options)
    build(Numbers(items=1, first=5), f"{url}[1]", storage_options=options)
    assert not any("work" in name for name in objects(f"{url}[1]", options))
    (tmp_path / "fail-1").unlink()
    assert build(stopped, f"{url}1", storage_options=options).resumed_items == 1
    dataset = load(f"{url}[1]", "train", storage_options=options)
    assert sorted(example["id"] for example in dataset) == list(range(50, 60))


def test_a_listing_does_not_hide_what_another_client_writes_later(url, options):
    folder, other = Location(url, options), Location(url, options | {"skip_instance_cache": True})
    atomic_files.put(folder / "first", b"")
    assert atomic_files.names_in(folder) == ["first"]
    atomic_files.put(other / "second", b"new")
    assert (folder / "second").read_bytes() == b"new"


def test_the_folder_that_a_console_makes_counts_as_empty(url, options):
    location = Location(url, options)
    bucket, _, key = location.path.partition("/")
    location.fs.call_s3("put_object", Bucket=bucket, Key=f"{key}/", Body=b"")
    write(url, {"train": rows([1])}, features=FEATURES, storage_options=options)
    assert stored_ids(url, **options) == [1]


def lease(url, options, age):
    holder = {"host": "elsewhere", "pid": 1, "token": "t", "renewed": time.time() - age}
    atomic_files.put(
        Location(url, options) / "recordloom-meta/work/lock-0", json.dumps(holder).encode()
    )


def test_the_lock_of_another_machine_holds_until_it_lapses(url, options):
    lease(url, options, age=10)
    with pytest.raises(BuildError, match="process 1 on elsewhere"):
        write(url, {"train": rows([1])}, features=FEATURES, storage_options=options)
    lease(url, options, age=1000)
    write(url, {"train": rows([1])}, features=FEATURES, storage_options=options)
    assert not any("lock" in name for name in objects(url, options))


def test_a_write_that_has_lost_its_lock_publishes_nothing(url, options):
    with (
        pytest.raises(BuildError, match="lost its lock"),
        Writer(url, features=FEATURES, storage_options=options) as writer,
    ):
        writer.write_batch(rows(range(5)))
        lease(url, options, age=0)
    assert objects(url, options) == ["/recordloom-meta/work/lock-0"]


@pytest.mark.parametrize("mode", ["create", "overwrite", "append", "update"])
def test_the_next_write_recovers_from_a_kill_at_any_step(tmp_path, monkeypatch, mode):
    """A kill leaves a store as it was after some request, so each such state is restored."""
    url = f"memory://{tmp_path.name}/numbers"
    store, root = Location(url).fs, Location(url).path
    if mode != "create":
        write(url, {"train": rows([1])}, features=FEATURES)
    states = []

    def watching(change):
        def watched(*arguments, **keywords):
            change(*arguments, **keywords)
            states.append({name: store.cat_file(name) for name in store.find(root)})

        return watched

    with monkeypatch.context() as patch:
        for name in ("put", "remove", "remove_tree"):
            patch.setattr(atomic_files, name, watching(getattr(atomic_files, name)))
        build(Numbers(items=1, first=1), url, mode=mode, num_shards=2)
    old, new = [] if mode == "create" else [1], stored_ids(url)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0)
    found = []
    for state in states:
        store.rm(root, recursive=True)
        store.pipe(state)
        found.append(stored_ids(url) if f"{root}/dataset_info.json" in state else [])
        write(url, {"train": rows([7])}, features=FEATURES, mode="append")
        assert stored_ids(url) == [*found[-1], 7]
        shards = [shard for split in directory(url).info.splits.values() for shard in split.shards]
        # Each shard with its index, the two files of TFDS, and one manifest.
        assert len(store.find(root)) == 2 * len(shards) + 3
    store.rm(root, recursive=True)
    assert [ids for ids, _ in itertools.groupby(found)] == [old, new]
