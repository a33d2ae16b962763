"""Peak memory of shuffled builds at two sizes, and two workers against one on image encoding.

    python benchmarks/builds.py
    python benchmarks/builds.py --small-mb 20 --large-mb 200 --images 200

Each build runs in a process of its own. The worker ratio is in wall time, workers' start
included, so it needs two idle cores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import peak_bytes

import recordloom as rl
from recordloom import features as F

ITEMS = 32


class Vectors(rl.Builder):
    """Records of about `record_bytes` each, yielded one at a time."""

    def __init__(self, megabytes, record_bytes):
        self.count = megabytes * 10**6 // record_bytes
        self.width = max((record_bytes - 50) // 4, 1)
        self.features = {"id": "int64", "vector": F.Tensor(shape=(self.width,), dtype="float32")}

    def splits(self):
        return {"train": [range(item, self.count, ITEMS) for item in range(ITEMS)]}

    def examples(self, numbers):
        random = np.random.default_rng(numbers.start)
        for number in numbers:
            yield number, {"id": number, "vector": random.random(self.width, np.float32)}


class Pictures(rl.Builder):
    """Noisy gradients of 256 by 256 pixels, to be stored as PNG."""

    def __init__(self, count):
        self.count = count
        self.features = {"image": F.Image(shape=(256, 256, 3))}

    def splits(self):
        return {"train": [range(item, self.count, ITEMS) for item in range(ITEMS)]}

    def examples(self, numbers):
        random = np.random.default_rng(numbers.start)
        ramp = np.add.outer(np.arange(256), np.arange(256))[:, :, None] // 3
        picture = (ramp + random.integers(16, size=(256, 256, 3))).astype(np.uint8)
        for number in numbers:
            yield number, {"image": np.roll(picture, number, axis=1)}


def measure(kind, arguments, workers, folder):
    """Runs one build in this process, and prints what it took."""
    builder = {"vectors": Vectors, "pictures": Pictures}[kind](*arguments)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        start = time.perf_counter()
        result = rl.build(builder, Path(temporary, "out"), workers=workers, progress=False)
        seconds = time.perf_counter() - start
    split = result.info.splits["train"]
    assert split.num_examples == builder.count
    report = {
        "seconds": seconds,
        "peak_mb": peak_bytes() / 1e6,
        "size_mb": sum(shard.size for shard in split.shards) / 1e6,
        "checksums": [shard.checksum for shard in split.shards],
    }
    print(json.dumps(report))


def in_own_process(*job):
    command = [sys.executable, __file__, "--measure", json.dumps(job)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare_memory(options):
    small, large = (
        in_own_process("vectors", [size, options.record_bytes], 1, options.folder)
        for size in (options.small_mb, options.large_mb)
    )
    for run in (small, large):
        print(
            f"Shuffled build of {run['size_mb']:,.0f} MB: "
            f"peak memory {run['peak_mb']:,.0f} MB, {run['seconds']:.1f} s"
        )
    ratios = {key: large[key] / small[key] for key in ("size_mb", "peak_mb", "seconds")}
    print(
        f"{ratios['size_mb']:.1f} times the data takes {ratios['peak_mb']:.2f} times the memory "
        f"and {ratios['seconds']:.1f} times as long"
    )


def compare_workers(options):
    one, two = (in_own_process("pictures", [options.images], n, options.folder) for n in (1, 2))
    assert one["checksums"] == two["checksums"], "the shards differ"
    print(
        f"{options.images:,} images as PNG: {one['seconds']:.1f} s with one worker, "
        f"{two['seconds']:.1f} s with two, {one['seconds'] / two['seconds']:.2f} times as fast"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small-mb", type=int, default=200)
    parser.add_argument("--large-mb", type=int, default=2000)
    parser.add_argument("--record-bytes", type=int, default=1000)
    parser.add_argument("--images", type=int, default=6000)
    parser.add_argument("--only", choices=["memory", "workers"])
    parser.add_argument("--folder", help="where to build; needs twice the larger size")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*json.loads(options.measure))
    if options.only != "workers":
        compare_memory(options)
    if options.only != "memory":
        compare_workers(options)


if __name__ == "__main__":
    main()
