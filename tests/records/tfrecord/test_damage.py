import gzip
import random
import zlib

import numpy as np
import pytest

from recordloom.records.errors import DamageError
from recordloom.records.io.location import Location
from recordloom.records.tfrecord import scanner
from recordloom.records.tfrecord.file import RecordFile
from recordloom.records.tfrecord.index import encode_index
from support.examples import framed, header, read_all

THREE = [b"first", b"second", b"third"]
PACKERS = [bytes, gzip.compress, zlib.compress]


@pytest.fixture
def salvage(tmp_path):
    """Reads damaged bytes both ways, and checks that the error and the first report agree."""

    def read(content):
        (tmp_path / "shard").write_bytes(content)
        file, found, before = RecordFile(tmp_path / "shard"), [], []
        kept = read_all(file, on_damage=found.append)
        with pytest.raises(DamageError) as caught:
            for block in file.blocks():
                before += block
        error, first = caught.value, found[0]
        assert (error.file, error.record, error.offset) == (first.file, first.record, first.offset)
        assert before == kept[: first.record]
        return kept, found

    return read


def flipped(data, *positions, bit=1):
    data = bytearray(data)
    for position in positions:
        data[position] ^= bit
    return bytes(data)


@pytest.mark.parametrize("pack", PACKERS)
def test_any_flipped_byte_loses_one_record(salvage, pack):
    offsets = [0, 21, 43, 64]
    for position in range(64):
        record = np.searchsorted(offsets, position, side="right") - 1
        kept, [damage] = salvage(pack(flipped(framed(THREE), position)))
        assert kept == THREE[:record] + THREE[record + 1 :]
        assert (damage.record, damage.offset) == (record, offsets[record])
        assert damage.bytes_lost == len(THREE[record]) + 16


def test_any_cut_is_reported(salvage):
    for size in range(22, 43):
        kept, [damage] = salvage(framed(THREE)[:size])
        assert kept == THREE[:1]
        assert (damage.record, damage.offset, damage.bytes_lost) == (1, 21, size - 21)
        assert "the file ends" in str(damage)


@pytest.mark.parametrize(("pack", "window"), [(gzip.compress, 31), (zlib.compress, 15)])
def test_a_cut_compressed_file_keeps_what_decompresses(salvage, pack, window):
    data = pack(framed(THREE))
    for size in range(2, len(data)):
        kept, [damage] = salvage(data[:size])
        readable = len(zlib.decompressobj(window).decompress(data[:size]))
        assert kept == THREE[: sum(readable >= stop for stop in (21, 43, 64))]
        assert "the file ends before its" in damage.reason


@pytest.mark.parametrize("pack", PACKERS[1:])
def test_faults_after_the_last_record(salvage, pack):
    data = pack(framed(THREE))
    for content, reason in [
        (flipped(data, -1), "stream is damaged"),
        (data + bytes(9), "zeros follow"),
        (data + b"more", "stream is damaged"),
    ]:
        kept, [damage] = salvage(content)
        assert (kept, damage.record, damage.bytes_lost) == (THREE, 3, 0)
        assert reason in damage.reason


def test_reading_resumes_at_the_next_gzip_member(salvage):
    member = gzip.compress(framed(THREE))
    kept, [damage] = salvage(member + member[:10] + b"\xff" * 9 + member)
    assert (kept, damage.record) == (THREE * 2, 3)


@pytest.mark.parametrize("around", [(b"", b""), (b"before", b"after")])
@pytest.mark.parametrize("last", [True, False])
def test_records_inside_a_damaged_payload_stay_there(salvage, around, last):
    outer = around[0] + framed([b"in", b"ner"]) + b"-" + framed([b"most"]) + around[1]
    others = [b"first"] if last else [b"first", b"last"]
    data = framed([b"first", outer, *others[1:]])
    for position in range(21, 21 + len(outer) + 16):
        kept, [damage] = salvage(flipped(data, position))
        assert (kept, damage.bytes_lost) == (others, len(outer) + 16)


def test_records_inside_a_cut_or_headless_payload_stay_there(salvage):
    data = framed([b"first", framed(THREE), b"last"])
    assert salvage(data[:90])[0] == [b"first"]
    assert salvage(data[:21] + bytes(12) + data[33:])[0] == [b"first", b"last"]


def test_records_that_moved_into_a_cut_one_are_kept(salvage):
    for cut in range(1, 116):
        assert salvage(framed([b"x" * 100])[:cut] + framed(THREE))[0] == THREE


@pytest.mark.parametrize("pack", PACKERS[:2])
def test_damage_longer_than_the_search_window(salvage, monkeypatch, pack):
    monkeypatch.setattr(scanner, "LOOKAHEAD_BYTES", 64)
    monkeypatch.setattr(scanner, "FIRST_BLOCK_BYTES", 16)
    for size in range(900, 1100, 3):
        kept, [damage] = salvage(pack(framed(THREE) + bytes(size) + framed(THREE)))
        assert (kept, damage.bytes_lost) == (THREE * 2, size)


def test_much_damage(salvage):
    rng = random.Random(0)
    payloads = [rng.randbytes(84) for _ in range(8000)]
    positions = [100 * number + rng.randrange(100) for number in range(0, 8000, 2)]
    kept, found = salvage(flipped(framed(payloads), *positions))
    assert kept == payloads[1::2]
    assert [damage.record for damage in found] == list(range(0, 8000, 2))


def test_headers_that_overlap_do_not_make_the_search_quadratic(salvage):
    kept, found = salvage(header(600_000) * 100_000 + bytes(700_000) + framed(THREE))
    assert kept == THREE
    assert len(found) < 1000


def test_ranges_share_out_a_damaged_file_by_its_index(tmp_path):
    payloads = [b"%04d" % number for number in range(10)]
    data = framed(payloads)
    (tmp_path / "shard").write_bytes(data[:60] + bytes(60) + data[120:])
    (tmp_path / "index").write_bytes(encode_index([4] * 10))
    file = RecordFile(tmp_path / "shard", count=10, size=200, index=Location(tmp_path / "index"))
    for middle in range(11):
        found = []
        kept = [read_all(file, *r, on_damage=found.append) for r in [(0, middle), (middle, 10)]]
        assert kept[0] + kept[1] == payloads[:3] + payloads[6:]
        assert [(damage.record, damage.bytes_lost) for damage in found] == [(3, 60)]


def with_wrong_trailer(content):
    """What a damaged gzip stream looks like, if it decompresses to `content`."""
    return gzip.compress(content)[:-8] + bytes(8)


def test_a_record_that_a_damaged_stream_repeats_is_left_out(tmp_path):
    content = framed([b"a", b"b", b"b"]) + bytes(30) + framed([b"c", b"a", b"d"])
    (path := tmp_path / "shard").write_bytes(with_wrong_trailer(content))
    found = []
    assert read_all(RecordFile(path), on_damage=found.append) == [b"a", b"b", b"c", b"d"]
    repeats = [(d.offset, d.bytes_lost) for d in found if "repeats" in d.reason]
    assert repeats == [(34, 17), (98, 17)]


@pytest.mark.parametrize(
    ("pack", "first"), [(gzip.compress, [b"a", b"a"]), (with_wrong_trailer, [b"a", b"a", b"b"])]
)
def test_repeats_stay_if_the_stream_is_sound_or_they_are_usual(tmp_path, pack, first):
    (path := tmp_path / "shard").write_bytes(pack(framed(first) + bytes(30) + framed([b"a"])))
    assert read_all(RecordFile(path), on_damage=lambda damage: None) == [*first, b"a"]
