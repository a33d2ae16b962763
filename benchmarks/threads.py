"""Batches on several threads beside one, in wall time. It needs two cores that are idle."""

import argparse
import io
import statistics
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
import PIL.Image
from measuring import exhaust, peak_bytes_of

import recordloom as rl
from recordloom import features as F

_SLOW_READER = """
import sys, time, recordloom as rl
for _ in rl.load(sys.argv[1]).batches(32, shuffle=True, seed=0):
    time.sleep(0.05)  # A slow reader lets the read-ahead fill.
"""


def picture(rng, height, width, format):
    coarse = PIL.Image.fromarray(rng.integers(0, 256, (height // 8, width // 8, 3), np.uint8))
    coarse.resize((width, height), PIL.Image.BICUBIC).save(file := io.BytesIO(), format)
    return file.getvalue()


def sound(rng, seconds):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(rng.bytes(2 * int(16_000 * seconds)))
    return file.getvalue()


def workloads(rng):
    """By name: the feature, a maker of its values, the number of examples, and the batch size."""
    return {
        "JPEG 500x375": (F.Image(), lambda: picture(rng, 375, 500, "JPEG"), 2000, 32),
        "JPEG 96x96": (F.Image(), lambda: picture(rng, 96, 96, "JPEG"), 10_000, 32),
        "PNG 224x224": (F.Image(), lambda: picture(rng, 224, 224, "PNG"), 1000, 32),
        "PNG 32x32": (F.Image(), lambda: picture(rng, 32, 32, "PNG"), 10_000, 128),
        "WAV": (
            F.Audio(file_format="wav", lazy_decode=True),
            lambda: sound(rng, rng.uniform(2, 8)),
            1500,
            32,
        ),
        "numbers": (
            F.Tensor(shape=(16,), dtype="float32"),
            lambda: rng.random(16, np.float32),
            400_000,
            32,
        ),
        "tokens": (F.Sequence(F.Scalar("int32")), lambda: np.arange(rng.integers(500)), 50_000, 32),
    }


def written(path, feature, make, count):
    values = [make() for _ in range(16)]
    rows = ({"x": values[n % len(values)], "label": n} for n in range(count))
    rl.write(path, {"train": rows}, features={"x": feature, "label": F.Scalar("int64")})
    return rl.load(path)


def timed(dataset, size, choices, rounds):
    """For each choice of `threads`, the median wall time and CPU time."""
    times = {threads: [] for threads in choices}
    for _ in range(rounds):
        for threads, taken in times.items():
            wall, cpu = time.perf_counter(), time.process_time()
            exhaust(dataset.batches(size, pad=True, threads=threads))
            taken.append((time.perf_counter() - wall, time.process_time() - cpu))
    return {n: tuple(map(statistics.median, zip(*t, strict=True))) for n, t in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the sizes")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    loads = workloads(np.random.default_rng(0))
    print("| Batches | Examples a second, one thread | Two threads | Default | Default's CPU |")
    print("|---|--:|--:|--:|--:|")
    for name, (feature, make, count, size) in loads.items():
        count = int(count * arguments.scale)
        with tempfile.TemporaryDirectory() as folder:
            dataset = written(Path(folder, "data"), feature, make, count)
            one, two, default = timed(dataset, size, (1, 2, None), arguments.rounds).values()
        ratios = (one[0] / two[0], one[0] / default[0], default[1] / one[1])
        cells = " | ".join(f"{ratio:.2f}x" for ratio in ratios)
        print(f"| {name} | {count / one[0]:,.0f} | {cells} |", flush=True)
    feature, make, _, _ = loads["JPEG 500x375"]
    for count in (400, 4000):
        with tempfile.TemporaryDirectory() as folder:
            written(path := Path(folder, "data"), feature, make, count)
            peak = peak_bytes_of(_SLOW_READER, path) / 2**20
            print(f"Peak memory for {count:,} JPEG files: {peak:,.0f} MB")


if __name__ == "__main__":
    main()
