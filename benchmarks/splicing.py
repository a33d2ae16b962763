"""Times the splicing of 11 frames against a hand-written gather, in NumPy and in tf.data.

Run: python benchmarks/splicing.py

Both sides start from frames in memory, so reading is not timed. The exit status is 1 if a ratio
is above 1.5.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recordloom import features as F
from recordloom.features.columns.backends import NUMPY, TENSORFLOW
from recordloom.pipelines.transforms import Descriptor, Lists, SpliceFrames
from recordloom.pipelines.transforms.chain import Chain

DIM = 40
SHIFTS = np.arange(-5, 6)
LIMIT = 1.5
DESCRIPTOR = Descriptor.parse(f"Append({', '.join(f'Offset(mfcc, {dt})' for dt in SHIFTS)})")
CHAIN = Chain(
    F.FeaturesDict({"mfcc": F.Tensor(shape=(None, DIM), dtype="float32")}),
    [SpliceFrames(DESCRIPTOR)],
)

Work = Callable[[], Any]
Case = tuple[str, Work, Work, int]  # A name, ours, the hand-written one, and splices per call.


def utterances(count: int) -> tuple[Any, Any]:
    """Frames of 100 to 299 rows each, end to end, and their offsets."""
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, *random.integers(100, 300, count)])
    return random.random((offsets[-1], DIM), np.float32), offsets


def one_example(length: int) -> Case:
    frames = np.random.default_rng(0).random((length, DIM), np.float32)

    def by_hand() -> Any:
        positions = np.clip(np.arange(length)[:, None] + SHIFTS, 0, length - 1)
        return frames[positions].reshape(length, -1)

    def ours() -> Any:
        return DESCRIPTOR.evaluate({"mfcc": frames})

    return f"NumPy, evaluate, {length:,} frames", ours, by_hand, 1


def numpy_batch(count: int) -> Case:
    frames, offsets = utterances(count)

    def by_hand() -> Any:
        lengths = np.diff(offsets)
        first, last = np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:] - 1, lengths)
        positions = np.arange(len(frames))[:, None] + SHIFTS
        return frames[np.clip(positions, first[:, None], last[:, None])].reshape(len(frames), -1)

    def ours() -> Any:
        return CHAIN.apply({"mfcc": Lists(frames, offsets)}, NUMPY)["spliced"].values

    return f"NumPy, batch of {count}", ours, by_hand, 1


def tf_batch(count: int, repeats: int = 20) -> Case:
    import tensorflow as tf

    def by_hand(frames: Any, offsets: Any) -> Any:
        lengths = offsets[1:] - offsets[:-1]
        first, last = tf.repeat(offsets[:-1], lengths), tf.repeat(offsets[1:] - 1, lengths)
        positions = tf.range(offsets[-1])[:, None] + SHIFTS
        positions = tf.minimum(tf.maximum(positions, first[:, None]), last[:, None])
        return tf.reshape(tf.gather(frames, positions), [-1, len(SHIFTS) * DIM])

    def ours(frames: Any, offsets: Any) -> Any:
        return CHAIN.apply({"mfcc": Lists(frames, offsets)}, TENSORFLOW)["spliced"].values

    def pipeline(splice: Callable[[Any, Any], Any]) -> Work:
        batches = tf.data.Dataset.from_tensors(utterances(count)).repeat(repeats).map(splice)
        return tf.function(lambda: batches.reduce(tf.zeros([0, 0]), lambda _, rows: rows))

    return f"tf.data, batch of {count}", pipeline(ours), pipeline(by_hand), repeats


def cases() -> Iterator[Case]:
    yield from map(one_example, (300, 3_000, 100_000))
    yield from map(numpy_batch, (32, 256))
    yield from map(tf_batch, (32, 256))


def cpu_seconds(work: Work) -> float:
    """The CPU time of one call, averaged over at least 50 ms."""
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < 0.05:
        work()
        calls += 1
    return spent / calls


def main() -> int:
    print("| Case | recordloom, CPU ms | By hand, CPU ms | Ratio |\n|---|---|---|---|")
    worst = 0.0
    for name, ours, by_hand, splices in cases():
        np.testing.assert_array_equal(ours(), by_hand())
        rounds = [(cpu_seconds(ours), cpu_seconds(by_hand)) for _ in range(5)]
        mine, theirs = np.median(rounds, axis=0) * 1000 / splices
        print(f"| {name} | {mine:.3f} | {theirs:.3f} | {mine / theirs:.2f} |", flush=True)
        worst = max(worst, mine / theirs)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
