"""Files as other people's programs write them, put together byte by byte."""

import struct

import numpy as np

from .examples import field, framed, varint
from .media import saved

KINDLESS = b""


def ints(*values):
    return field(3, field(1, *map(varint, values)) if values else b"")


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def strings(*values):
    return field(1, *(field(1, v.encode() if isinstance(v, str) else v) for v in values))


def entry(key, *feature):
    return field(1, field(1, key.encode()), field(2, *feature))


def example(features):
    return field(1, *(entry(key, feature) for key, feature in features.items()))


def sequence_example(context, lists):
    entries = (entry(key, *(field(1, step) for step in steps)) for key, steps in lists.items())
    return example(context) + field(2, *entries)


def numbered(numbers):
    return [example({"id": ints(number)}) for number in numbers]


def save(path, payloads, pack=bytes):
    """Writes payloads, or dicts of features, and returns the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pack(framed(example(p) if isinstance(p, dict) else p for p in payloads)))
    return path


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def picture(shape=(4, 5, 3), dtype=np.uint8, format="png"):
    """The bytes of an image file, and its pixels."""
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape).astype(dtype)
    return saved(pixels, format), pixels


def ids(dataset):
    return [int(example["id"]) for example in dataset]
