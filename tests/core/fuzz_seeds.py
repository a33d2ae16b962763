"""Writes inputs for the fuzzer to start from, into the folder that it is given."""

import random
import sys
from pathlib import Path

from support.encodings import Scribbler
from support.examples import field, framed, varint


def seeds(rng):
    """The number of a target in `fuzz.cc`, and data for it."""
    for _ in range(100):
        scribbler = Scribbler(rng, rng.choice([0, 0.05, 0.2]))
        yield 0, b"".join(field(1, scribbler.record()) for _ in range(rng.choice([1, 2, 4])))
    for bits in (7, 14, 30, 56, 64):
        yield 1, b"".join(varint(rng.getrandbits(bits)) for _ in range(300))
    for size in (0, 9, 300, 3100):
        frames = framed([rng.randbytes(size), b"", b"last"])
        yield from [(2, frames), (3, b"before" + frames), (5, field(1, rng.randbytes(size)) * 2)]
        yield 4, bytes(range(15)) + rng.randbytes(size)
        yield 6, rng.randbytes(size)
    for step in (10, 24, 35, 55):
        yield 7, bytes([60, 9, 3, step, 41, 7, 0, step]) + rng.randbytes(300)


if __name__ == "__main__":
    rng, folder = random.Random(0), Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, (target, data) in enumerate(seeds(rng)):
        options = rng.randrange(rng.choice([4, 256]))
        (folder / f"seed-{number}").write_bytes(bytes([target, options]) + data)
