import random
import struct

import google_crc32c
import numpy as np
import pytest

from recordloom.records.errors import DatasetError
from recordloom.records.record_batch import Records
from recordloom.records.tfrecord.frames import find_headers, frame, frames_are_intact, intact_frames
from recordloom.records.tfrecord.index import decode_index, encode_index
from support.examples import framed


def frames_of(payloads):
    return frame(Records.of(payloads))[0].tobytes()


def split_frames(data):
    return intact_frames(data, len(data))


def writable(data):
    return np.frombuffer(bytearray(data), np.uint8)


def test_literal_bytes():
    assert frames_of([]) == b""
    assert frames_of([b""]) == bytes.fromhex("0000000000000000 29039807 d8ea82a2")


@pytest.mark.parametrize("sizes", [[0, 1, 255, 256, 3] * 40, [70_000, 0, 1 << 24]])
def test_frames_are_tensorflows(tmp_path, sizes):
    import tensorflow as tf

    payloads = [random.Random(size).randbytes(size) for size in sizes]
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for payload in payloads:
            writer.write(payload)
    assert frames_of(payloads) == (tmp_path / "theirs").read_bytes() == framed(payloads)
    assert frame(Records.of(payloads)[1:])[0].tobytes() == framed(payloads[1:])


@pytest.mark.parametrize("count", [3, 12])
def test_every_flipped_bit_is_noticed(count):
    clean = framed(bytes([size]) * size for size in range(count))
    offsets = split_frames(writable(clean))
    assert len(offsets) == count + 1
    assert frames_are_intact(writable(clean), offsets)
    for bit in range(8 * len(clean)):
        data = writable(clean)
        data[bit // 8] ^= 1 << bit % 8
        flipped = data.tobytes()
        assert not frames_are_intact(data, offsets)
        assert data.tobytes() == flipped


def test_swapped_payloads_are_noticed():
    data = writable(framed(bytes([number]) * 4 for number in range(20)))
    offsets = split_frames(data)
    data[12:16], data[32:36] = 1, 0
    assert not frames_are_intact(data, offsets)


@pytest.mark.parametrize("seed", range(20))
def test_splitting_follows_the_lengths_whatever_the_payloads_hold(seed):
    rng = random.Random(seed)
    choices = [b"", bytes(40), framed([b"inner"]), rng.randbytes(90), rng.randbytes(256)]
    choices = rng.sample(choices, rng.randint(1, 5))
    payloads = [rng.choice(choices) for _ in range(3000)]
    payloads[rng.randrange(3000)] = bytes(rng.choice([7, 70_000]))
    offsets = np.cumsum([0] + [len(payload) + 16 for payload in payloads])
    size = offsets[-1] - rng.choice([0, 1, 10, 17, 300])
    assert np.array_equal(split_frames(writable(framed(payloads)[:size])), offsets[offsets <= size])


def test_headers_are_found_at_any_position():
    for position in [0, *range((1 << 18) - 13, (1 << 18) + 2)]:
        starts, lengths = find_headers(writable(bytes(position) + framed([b"", b"abc"])[:28]))
        assert (starts.tolist(), lengths.tolist()) == ([position, position + 16], [0, 3])


def sealed(body):
    return body + struct.pack("<I", google_crc32c.value(body))


def test_index_literal_bytes():
    body = b"RLIX" + bytes.fromhex("0100 0200 0200000000000000 0500 2c01")
    assert encode_index([5, 300]) == sealed(body)


@pytest.mark.parametrize("lengths", [[], [0], [255, 1], [256], [1 << 16], [1 << 32, 0]])
def test_index_round_trip(lengths):
    assert (np.diff(decode_index(encode_index(lengths))) - 16).tolist() == lengths


def test_a_damaged_or_newer_index_is_refused():
    index = encode_index([5, 300])
    for position in range(len(index)):
        flipped = index[:position] + bytes([index[position] ^ 4]) + index[position + 1 :]
        for bad in (index[:position], flipped):
            with pytest.raises(DatasetError):
                decode_index(bad)
    with pytest.raises(DatasetError, match="version 2"):
        decode_index(sealed(b"RLIX\2" + index[5:-4]))
