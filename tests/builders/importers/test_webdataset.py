"""WebDataset shards, as the `webdataset` package writes and reads them."""

import gzip
import io
import lzma
import pickle
import tarfile

import numpy as np
import pyarrow as pa
import pytest
import webdataset

import recordloom as rl
from support.importing import imported


def shard(path, files):
    with tarfile.open(path, "w") as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def test_samples_are_those_that_webdataset_reads(tmp_path):
    random = np.random.default_rng(0)
    (folder := tmp_path / "shards").mkdir()
    for name in ("train-0.tar", "train-1.tar.gz", "test-0.tar"):
        with webdataset.TarWriter(str(folder / name)) as writer:
            for at in range(1, 4):
                sample = {
                    "__key__": f"v1.0/{name[:7].rstrip('.')}-{at}",
                    "left.png": random.integers(0, 256, (at, 5, 3), np.uint8),
                    "cls": at,
                    "json": {"tags": ["a"] * at, "score": at / 2},
                    "npy": random.normal(size=(at, 2)).astype(np.float32),
                }
                writer.write(sample | ({"txt": "blå\n"} if at > 1 else {}))
    done = imported(folder, tmp_path)
    paths = sorted(map(str, folder.glob("train*")))
    expected = webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8")
    for ours, theirs in zip(done.rows(), expected, strict=True):
        assert ours.keys() == {"__key__", "left.png", "cls", "json", "npy", "txt"}
        for name, value in ours.items():
            assert np.array_equal(value, theirs.get(name)), name
    assert len(done.rows("test")) == 3
    done = imported(folder, tmp_path, max_side=2, label="cls")
    assert (done.column("left.png")[2].shape, done.column("cls")[2]) == ((1, 2, 3), "3")


def test_compressed_shards_and_stray_members(tmp_path):
    files = [("./a.TXT", b"x"), ("./._a.txt", b"?"), ("README", b"?"), ("__meta__/b.txt", b"?")]
    data = shard(tmp_path / "a.tar", files).read_bytes()
    packed = {"a.tgz": gzip.compress(data), "a.tar.xz": lzma.compress(data)}
    for name, content in (packed | {"a.tar.zst": pa.compress(data, "zstd")}).items():
        (tmp_path / name).write_bytes(content)
        done = imported(tmp_path / name, tmp_path)
        assert done.rows() == [{"__key__": "./a", "txt": "x"}]
        assert "files with no extension" in done.said


def test_nothing_is_unpickled(tmp_path):
    pickled, objects = pickle.dumps([1]), io.BytesIO()
    assert imported(shard(tmp_path / "a.tar", [("a.pyd", pickled)]), tmp_path).column("pyd") == [
        pickled
    ]
    np.save(objects, np.array([{}]), allow_pickle=True)
    path = shard(tmp_path / "b.tar", [("a.npy", objects.getvalue())])
    with pytest.raises(rl.SourceError, match=r"b\.tar, file a\.npy: Object arrays"):
        imported(path, tmp_path)
    assert imported(path, tmp_path, types={"npy": "bytes"}).column("npy") == [objects.getvalue()]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([("a.txt", b"x"), ("a.txt", b"y")], "sample 'a': it has the field 'txt' twice"),
        ([("a.cls", b"cat")], r"file a\.cls: expected a whole number"),
        ([("a.json", b"{\n1")], r"file a\.json, line 2: this is not JSON"),
        ([], "has no files with names such as"),
    ],
)
def test_malformed_samples_are_named(tmp_path, files, message):
    with pytest.raises(rl.SourceError, match=message):
        imported(shard(tmp_path / "a.tar", files), tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_damaged_shard_is_never_taken_for_a_shorter_one(tmp_path):
    data = shard(tmp_path / "a.tar", [(f"{n}.txt", b"x" * 9) for n in range(3)]).read_bytes()
    damaged = [data[:size] for size in (0, 515, 1024, 1100, 3072)]
    damaged += [data[:1030] + b"?" + data[1031:], data + data]
    for content in damaged:
        (tmp_path / "a.tar").write_bytes(content)
        with pytest.raises(rl.SourceError, match="as a whole tar file"):
            imported(tmp_path / "a.tar", tmp_path)
    (tmp_path / "a.tgz").write_bytes(gzip.compress(data)[:-8] + bytes(8))
    with pytest.raises(rl.SourceError, match="CRC"):
        imported(tmp_path / "a.tgz", tmp_path)


def test_an_archive_among_other_files_does_not_make_a_webdataset(tmp_path):
    shard(tmp_path / "rows.tar", [("a.txt", b"x")])
    (tmp_path / "rows.jsonl").write_text('{"n": 1}\n')
    assert imported(tmp_path, tmp_path).rows() == [{"n": 1}]
    assert imported(tmp_path, tmp_path, format="webdataset").column("txt") == ["x"]
    (tmp_path / "rows.tar").rename(tmp_path / "00000.tar")
    (tmp_path / "rows.jsonl").rename(tmp_path / "00000_stats.json")
    assert imported(tmp_path, tmp_path).column("txt") == ["x"]


def test_a_folder_of_shards_is_told_from_one_with_downloads(tmp_path):
    for split in ("train", "test"):
        (folder := tmp_path / "clip" / split).mkdir(parents=True)
        shard(folder / "0.tar", [("a.txt", split.encode())])
        (folder / "nshards.txt").write_text("1")
    for source in (tmp_path / "clip", tmp_path / "clip/*/0.tar"):
        done = imported(source, tmp_path)
        assert (done.column("txt"), done.column("txt", "test")) == (["train"], ["test"])
    (folder := tmp_path / "downloads").mkdir()
    for name in ("code.tar", "data_v1.tar.gz", "rows.jsonl"):
        (folder / name).write_text('{"n": 1}\n')
    assert imported(folder, tmp_path).rows() == [{"n": 1}]


def test_braces_name_shards_and_each_must_be_there(tmp_path):
    for name in ("a-08", "a-09", "a-10", "b-09", "b-10"):
        shard(tmp_path / f"{name}.tar", [("x.txt", name.encode())])
    assert imported(tmp_path / "a-{08..09}.tar", tmp_path).column("txt") == ["a-08", "a-09"]
    done = imported(tmp_path / "{b,a}-{10..09}.tar", tmp_path)
    assert done.column("txt") == ["b-10", "b-09", "a-10", "a-09"]
    for pattern, absent in (("a-{08..11}", "a-11"), ("b-{9..99999999999999}", "b-9")):
        with pytest.raises(rl.NotFoundError, match=rf"{absent}\.tar"):
            imported(tmp_path / f"{pattern}.tar", tmp_path)


def test_a_sample_s_files_must_be_neighbours(tmp_path):
    path = shard(tmp_path / "a.tar", [(name, b"1") for name in ("a.txt", "b.txt", "a.cls")])
    with pytest.raises(rl.SourceError, match=r"a\.txt and a\.cls are not next to each other"):
        imported(path, tmp_path)
    shard(path, [(f"{key}.{field}", b"1") for key in "aba" for field in ("txt", "cls")])
    assert imported(path, tmp_path).column("__key__") == ["a", "b", "a"]
