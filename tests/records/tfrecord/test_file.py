import gzip
import io
import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from recordloom.records.core import CODEC
from recordloom.records.errors import (
    DamageError,
    DatasetError,
    LimitError,
    MismatchError,
    NotFoundError,
    UsageError,
)
from recordloom.records.example.decode import decode_examples
from recordloom.records.io.location import Location
from recordloom.records.limits import Limits
from recordloom.records.record_batch import Records
from recordloom.records.tfrecord import index as index_module
from recordloom.records.tfrecord.file import RecordFile
from recordloom.records.tfrecord.index import encode_index
from support.examples import framed, header, read_all

PAYLOADS = [b"%d:" % number * (number % 90) for number in range(4000)]
PACKERS = {None: bytes, "gzip": gzip.compress, "zlib": zlib.compress}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.gz"


def file_of(path, content, **options):
    path.write_bytes(content)
    return RecordFile(path, **options)


def indexed(path, payloads, index=None, **options):
    stored = path.with_name("index")
    stored.write_bytes(index or encode_index([len(payload) for payload in payloads]))
    return file_of(path, framed(payloads), index=Location(stored), **options)


@pytest.mark.parametrize("compression", PACKERS)
@pytest.mark.parametrize(
    "payloads", [[], [b""], PAYLOADS, [b"a", bytes(5 << 20), b"b"] * 2], ids=len
)
def test_reads_what_tensorflow_writes(path, compression, payloads):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path), (compression or "").upper()) as writer:
        for payload in payloads:
            writer.write(payload)
    file = RecordFile(path)
    assert (file.compression, file.seekable) == (compression, compression is None)
    assert (file.known_count, file.size) == (None, path.stat().st_size)
    assert read_all(file) == payloads
    assert len(file) == file.known_count == len(payloads)
    numbers = random.Random(0).choices(range(len(payloads)), k=min(len(payloads), 300))
    assert list(file.take(numbers)) == [payloads[number] for number in numbers]


@pytest.mark.parametrize("compression", PACKERS)
@pytest.mark.parametrize("counted", [True, False])
def test_ranges(path, compression, counted):
    file = file_of(path, PACKERS[compression](framed(PAYLOADS)))
    assert not counted or len(file) == 4000
    for start, stop in [(0, 0), (0, 1), (7, 3), (5, 3000), (3999, None), (4000, None), (10, 9999)]:
        assert read_all(file, start, stop) == PAYLOADS[start:stop]


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_members_and_streams_are_all_read(path, compression):
    data = framed(PAYLOADS)
    parts = [data[:5], b"", data[5:100_001], data[100_001:]]
    assert read_all(file_of(path, b"".join(map(PACKERS[compression], parts)))) == PAYLOADS


@pytest.mark.parametrize("length", [0x088B1F, 0x8B1F, 0x9C78, 0x0178])
def test_a_length_that_looks_like_compression(path, length):
    file = file_of(path, framed([bytes(length)]))
    assert file.compression is None
    assert read_all(file) == [bytes(length)]


def test_memory_stays_flat_for_a_file_that_expands_greatly(path):
    file = file_of(path, gzip.compress(framed([bytes(1000)] * 10_000)) * 10)
    tracemalloc.start()
    count = sum(len(block) for block in file.blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100_000
    assert peak < 30 << 20


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a", framed([b"a"]))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n", "it is text"),
        ("x^2,größe\n1,2\n".encode("latin-1"), "it is text"),
        (gzip.compress(b"name,age\nann,31\n" * 99), "it is text"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (zipped(), "zip archive"),
        (gzip.compress(gzip.compress(framed([b"a"]))), "compressed twice"),
        (bytes(range(99)), "damaged, or not a TFRecord"),
    ],
    ids=range(8),
)
def test_other_files_are_named(path, content, message):
    with pytest.raises(DamageError, match=message) as caught:
        len(file_of(path, content))
    assert "not a TFRecord file" in str(caught.value) and str(path) in str(caught.value)


def test_missing_file_and_folder(path):
    with pytest.raises(NotFoundError, match=r"data\.gz"):
        len(RecordFile(path))
    with pytest.raises(DatasetError, match="folder"):
        len(RecordFile(path.parent))


@pytest.mark.parametrize("numbers", [[-1], [0, 4000], [1.0], [[1]], [True]])
def test_bad_record_numbers(path, numbers):
    with pytest.raises(UsageError):
        file_of(path, framed(PAYLOADS)).take(numbers)


def test_limits(path):
    file = indexed(path, [b"ab", b"abc"], limits=Limits(record_bytes=2))
    assert list(file.take([0])) == [b"ab"]
    for read in (lambda: read_all(file), lambda: file.take([1])):
        with pytest.raises(LimitError, match=r"record 1, offset 18.*Limits\(record_bytes="):
            read()
    bomb = file_of(path, gzip.compress(framed(PAYLOADS)), limits=Limits(decompressed_bytes=9999))
    with pytest.raises(LimitError, match=r"Limits\(decompressed_bytes="):
        read_all(bomb)
    with pytest.raises(UsageError, match="keys"):
        Limits(keys=0)


@pytest.mark.parametrize("length", [1 << 40, (1 << 64) - 1])
@pytest.mark.parametrize("compression", PACKERS)
def test_a_huge_length_with_a_valid_checksum(path, compression, length):
    file = file_of(path, PACKERS[compression](framed([b"a"]) + header(length) + framed([b"b"])))
    with pytest.raises((DamageError, LimitError), match=f"record 1, offset 17.*{length:,}"):
        read_all(file)
    assert read_all(file, on_damage=(found := []).append) == [b"a", b"b"]
    assert [damage.bytes_lost for damage in found] == [12]


@pytest.mark.parametrize("compression", PACKERS)
@pytest.mark.parametrize("count", [2, 4])
def test_a_wrong_count(path, compression, count):
    file = file_of(path, PACKERS[compression](framed([b"a", b"b", b"c"])), count=count)
    for read in (lambda: read_all(file, 0, count), lambda: file.take([count - 1])):
        with pytest.raises(DamageError, match=f"expected {count} records in the file, found 3"):
            read()
    assert len(read_all(file, on_damage=(found := []).append)) == 3
    assert len(found) == 1


def test_a_wrong_size(path):
    file = indexed(path, [b"a", b"b", b"c"], size=51)
    os.truncate(path, 34)
    for read in (lambda: read_all(file), lambda: file.take([0])):
        with pytest.raises(DamageError, match=r"record 2, offset 34.*51 bytes, found 34"):
            read()
    assert read_all(file, on_damage=(found := []).append) == [b"a", b"b"]
    assert "cut short" in found[0].reason


def test_a_stored_index_spares_the_scan(path):
    indexed(path, [b"a", b"bb", b"ccc"])
    file = file_of(path, b"!" + path.read_bytes()[1:], index=Location(path.with_name("index")))
    assert len(file) == 3
    assert list(file.take([2, 1])) == [b"ccc", b"bb"]
    assert read_all(file, 1) == [b"bb", b"ccc"]
    with pytest.raises(DamageError, match="record 0, offset 0"):
        file.take([0])


@pytest.mark.parametrize("index", [b"junk", encode_index([1, 2]), encode_index([3, 2, 1])])
def test_a_stale_index_is_not_believed(path, index):
    assert list(indexed(path, [b"a", b"bb", b"ccc"], index).take([2])) == [b"ccc"]
    assert read_all(indexed(path, [b"a", b"bb", b"ccc"], index), 1) == [b"bb", b"ccc"]


@pytest.mark.parametrize("size", [9, 40_000])
def test_the_index_of_a_large_file_is_cached_until_it_changes(tmp_path, monkeypatch, size):
    monkeypatch.setenv("RECORDLOOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(index_module, "SMALLEST_CACHED_FILE", 10)
    (folder := tmp_path / "data").mkdir()
    payloads = [bytes([number]) * (size + number) for number in range(20)]
    assert len(file_of(folder / "a", framed(payloads))) == 20
    assert os.listdir(folder) == ["a"]
    with monkeypatch.context() as patch:
        patch.delattr(RecordFile, "_build_offsets")
        assert list(RecordFile(folder / "a").take([7])) == [payloads[7]]
    (folder / "b").write_bytes(framed([bytes(len(framed(payloads)) - 16)]))
    (folder / "b").replace(folder / "a")
    assert len(RecordFile(folder / "a")) == 1
    monkeypatch.setenv("RECORDLOOM_CACHE", str(folder / "a" / "cannot-be-made"))
    assert len(RecordFile(folder / "a")) == 1


@pytest.mark.parametrize("change", ["replace", "remove", "shrink"])
def test_a_changed_file_never_gives_other_rows(path, change):
    file = file_of(path, framed(PAYLOADS))
    assert len(file) == 4000
    copy = pickle.loads(pickle.dumps(file))
    blocks = file.blocks()
    seen = list(next(blocks))
    if change == "replace":
        path.with_name("new").write_bytes(framed(bytes(len(payload)) for payload in PAYLOADS))
        path.with_name("new").replace(path)
    elif change == "remove":
        path.unlink()
    else:
        os.truncate(path, 100)
    for read in (lambda: file.take([3999]), lambda: copy.take([1]), lambda: read_all(file)):
        with pytest.raises(DatasetError, match=r"data\.gz"):
            read()
    if change == "shrink":
        with pytest.raises(DatasetError, match="has changed"):
            list(blocks)
    else:
        assert seen + [payload for block in blocks for payload in block] == PAYLOADS


def test_no_descriptor_stays_open(tmp_path):
    before = len(os.listdir("/dev/fd"))
    files = [file_of(tmp_path / str(number), framed([b"a", b"b"])) for number in range(200)]
    assert all(file.take([1])[0] == b"b" and read_all(file, 0, 1) == [b"a"] for file in files)
    assert len(os.listdir("/dev/fd")) <= before


def _check_reads(file, seed):
    numbers = np.random.default_rng(seed).integers(4000, size=50)
    assert list(file.take(numbers)) == [PAYLOADS[number] for number in numbers]


def test_threads_and_forks_share_a_file(path):
    file = file_of(path, framed(PAYLOADS))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(_check_reads, [file] * 40, range(40)))
    child = multiprocessing.get_context("fork").Process(target=_check_reads, args=(file, 1))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_decoding_errors_name_the_file_through_take_and_concat(tmp_path):
    good = file_of(tmp_path / "good", framed([b""] * 3))
    bad = file_of(tmp_path / "bad", framed([b"", b"", b"\xff"]))
    records = Records.concat([good.take([0, 1]), Records.of([b""]), bad.take([2, 0])])
    with pytest.raises(MismatchError, match="bad, record 2, offset 32: expected"):
        decode_examples(records[1:].take([3, 2, 1, 0]))


@pytest.mark.skipif(CODEC != "compiled core", reason="the reference codec needs protobuf")
def test_reading_imports_nothing_heavy(path):
    path.write_bytes(framed([b"\n\x0c\n\n\n\x01k\x12\x05\x1a\x03\n\x01\x07"] * 50))
    script = f"""
import sys
from recordloom.records.example.decode import decode_examples
from recordloom.records.tfrecord.file import RecordFile
assert decode_examples(next(RecordFile({str(path)!r}).blocks()))["k"].values.sum() == 350
assert not {{"fsspec", "pandas", "tensorflow", "google.protobuf"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
