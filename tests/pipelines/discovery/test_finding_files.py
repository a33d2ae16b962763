import functools
import gzip
import pickle
import shutil
import tarfile
import zlib

import pytest

import recordloom as rl
from support.examples import framed
from support.foreign import ids, numbered, save
from support.stores import serving
from support.web import web_server

pytestmark = pytest.mark.filterwarnings("error::recordloom.DataWarning")


@pytest.fixture
def parts(tmp_path):
    for number, pack in ((1, bytes), (2, gzip.compress), (10, zlib.compress)):
        save(tmp_path / "data" / f"part-{number}", numbered([number]), pack)
    return tmp_path / "data"


def write(path, numbers):
    rl.write(path, {"train": [{"id": n} for n in numbers]}, features={"id": "int64"})
    return path


def test_every_way_to_name_files(parts):
    for path in (parts, str(parts), f"{parts}/", parts / "part-*", f"{parts.parent}/**"):
        dataset = rl.load(path)
        assert (ids(dataset), dataset.splits, dataset.info) == ([1, 2, 10], ("train",), None)
    assert ids(rl.load(parts.parent / "da*")) == [1, 2, 10]
    assert ids(rl.load(parts / "part-2")) == [2]
    assert ids(rl.load([parts / "part-2", parts / "part-1*"])) == [2, 1, 10]
    assert ids(rl.load(parts.glob("part-2"))) == [2]
    assert ids(rl.load(f"file://{parts}", split="train[1:]")) == [2, 10]
    assert ids(pickle.loads(pickle.dumps(rl.load(parts)))) == [1, 2, 10]


def test_a_mapping_gives_splits(parts):
    dataset = rl.load({"test": parts / "part-2", "train": [parts / "part-1*"]})
    assert (ids(dataset["train"]), ids(dataset["all"])) == ([1, 10], [2, 1, 10])
    with pytest.raises(rl.UsageError, match="has the splits"):
        len(dataset)


def test_a_name_with_brackets_is_not_a_pattern(tmp_path):
    save(tmp_path / "a1", numbered([1]))
    assert ids(rl.load(save(tmp_path / "a[1]", numbered([2])))) == [2]
    assert ids(rl.load(save(tmp_path / "b[1]" / "x", numbered([3])).parent)) == [3]


@pytest.mark.parametrize("names", [("x-train.tfrecord", "x_test_0"), ("train/test-0", "Testing/0")])
def test_names_in_a_folder_tell_splits(tmp_path, names):
    for number, name in enumerate(names):
        save(tmp_path / name, numbered([number]))
    dataset = rl.load(tmp_path)
    assert {split: ids(dataset[split]) for split in dataset.splits} == {"train": [0], "test": [1]}
    save(tmp_path / "z-contest", numbered([2]))
    with pytest.warns(rl.DataWarning, match="all files are read as the split 'train'"):
        assert sorted(ids(rl.load(tmp_path))) == [0, 1, 2]


def test_stray_files_are_left_out_and_named(parts):
    save(parts / "named-oddly.txt", numbered([0]))
    save(parts / "part-3.crdownload", numbered([3]))
    for name in (".DS_Store", "_SUCCESS", "part-1.tfrecord.idx"):
        (parts / name).write_bytes(b"0 16\n")
    with tarfile.open(parts / "backup.tgz", "w:gz") as archive:
        archive.add(parts / "part-1", "part-1")
    with pytest.warns(rl.DataWarning, match="left out") as said:
        assert ids(rl.load(parts)) == [0, 1, 2, 10]
    for name in (".DS_Store", "_SUCCESS", "idx", "crdownload", "backup.tgz"):
        assert name in str(said[0].message)


@pytest.mark.parametrize("name", ["part-3", "other.tfrecord"])
def test_a_failed_download_among_shards_is_not_a_stray(parts, name):
    (parts / name).write_text("<html>Not found</html>")
    with pytest.raises(rl.DamageError, match=f"{name}.*web page"):
        list(rl.load(parts))


def test_missing_shards_are_named(tmp_path):
    for number in (0, 2):
        save(tmp_path / f"x-0000{number}-of-00003", numbered([number]))
    for path in (tmp_path, tmp_path / "x-*"):
        with pytest.warns(rl.DataWarning, match="missing: .*x-00001-of-00003$"):
            assert ids(rl.load(path)) == [0, 2]
    assert ids(rl.load(tmp_path / "x-0000[02]-*")) == [0, 2]


def test_a_folder_of_versions(tmp_path):
    write(tmp_path / "pets" / "small" / "1.0.0", [1])
    assert ids(rl.load(tmp_path)) == ids(rl.load(tmp_path / "pets")) == [1]
    write(tmp_path / "pets" / "small" / "2.0.0", [2])
    with pytest.raises(rl.UsageError, match=r"holds 2 datasets.*1\.0\.0.*2\.0\.0"):
        rl.load(tmp_path / "pets")
    with pytest.raises(rl.UsageError, match="load it alone"):
        rl.load(list((tmp_path / "pets" / "small").iterdir()))


def test_what_is_not_there(parts, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cat.jpg").touch()
    for path, message in [
        (parts / "part", r"does not exist; .* use the pattern '.*part\*'"),
        (parts / "*.gz", "no file matches"),
        ([parts, tmp_path / "gone"], "gone does not exist"),
        (tmp_path / "photos", "no TFRecord files .* only .*cat.jpg"),
    ]:
        with pytest.raises(rl.NotFoundError, match=message):
            rl.load(path)
    for path in ([], {}, "", None, 3, {"a b": parts}, {"train": []}):
        with pytest.raises(rl.UsageError):
            rl.load(path)


def test_empty_files(tmp_path):
    for number in range(40):
        save(tmp_path / f"{number}.tfrecord", [], gzip.compress if number % 2 else bytes)
    assert (len(rl.load(tmp_path)), list(rl.load(tmp_path))) == (0, [])
    save(tmp_path / "7.tfrecord", numbered([7]))
    assert ids(rl.load(tmp_path)) == [7]


def test_http(parts, tmp_path):
    write(tmp_path / "ours", [5, 6])
    with web_server(directory=tmp_path) as server:
        url = server.url
        assert ids(rl.load(f"{url}/data/part-2?signature=1")) == [2]
        assert ids(rl.load(f"{url}/data/")) == ids(rl.load(f"{url}/data/part*")) == [1, 2, 10]
        assert ids(rl.load(f"{url}/ours/")) == ids(rl.load(f"{url}/ours")) == [5, 6]
        assert rl.verify(f"{url}/ours").ok
        with pytest.raises(rl.NotFoundError, match="gone"):
            rl.load(f"{url}/gone")


def test_files_in_an_archive(tmp_path):
    write(tmp_path / "test-run" / "ours", [5, 6])
    (tmp_path / "test-run" / "theirs").mkdir()
    for name, number in (("train", 1), ("dev", 2)):
        (tmp_path / "test-run" / "theirs" / f"{name}-0").write_bytes(framed(numbered([number])))
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "test-run")
    assert ids(rl.load(f"zip://test-run/ours::{archive}")) == [5, 6]
    assert ids(rl.load(f"zip://test-run/theirs::{archive}", "dev")) == [2]
    assert ids(rl.load(f"zip://test-run/theirs/tr*::{archive}")) == [1]


def test_s3(tmp_path):

    with serving("s3", "foreign") as server:
        store, options = server.fs, server.options
        store.pipe_file("foreign/data/train-0", framed(numbered([1, 2])) + b"cut")
        store.pipe_file("foreign/data/test/0", gzip.compress(framed(numbered([3]))))
        store.put(str(write(tmp_path / "ours", [5, 6])), "foreign/pets/1.0.0", recursive=True)
        load = functools.partial(rl.load, storage_options=options)
        assert ids(load("s3://foreign/data", "test")) == ids(load("s3://foreign/data/te*/*")) == [3]
        assert ids(load("s3://foreign/pets")) == [5, 6]
        [problem] = rl.verify("s3://foreign/data", storage_options=options).problems
        assert (problem.file, problem.record) == ("s3://foreign/data/train-0", 2)
        for name, expected in (("data", [1, 2, 3]), ("pets", [5, 6])):
            rl.repair(f"s3://foreign/{name}", f"s3://foreign/{name}2", storage_options=options)
            assert ids(load(f"s3://foreign/{name}2", "all")) == expected
            assert rl.verify(f"s3://foreign/{name}2", storage_options=options).ok
        with pytest.raises(rl.NotFoundError):
            load("s3://foreign/gone")
