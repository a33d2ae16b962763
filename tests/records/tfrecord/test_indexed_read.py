"""Reading chosen records of a local file in the core."""

import random

import numpy as np
import pytest

from recordloom.records.core import CODEC, kernels
from recordloom.records.record_batch import Records
from recordloom.records.tfrecord.frames import frame

pytestmark = pytest.mark.skipif(CODEC != "compiled core", reason="the reference codec declines")


def read(path, offsets, numbers, largest=1 << 30):
    with path.open("rb") as file:
        return kernels.read_frames(file.fileno(), np.array(offsets), np.array(numbers), largest)


def test_any_choice_comes_in_its_order_and_each_frame_is_held_once(tmp_path):
    rng = random.Random(0)
    payloads = [rng.randbytes(rng.choice([0, 5, 300, 5000, 300_000])) for _ in range(60)]
    data, offsets = frame(Records.of(payloads))
    data.tofile(tmp_path / "f")
    for _ in range(100):
        numbers = rng.choices(range(60), k=rng.choice([1, 2, 20, 200]))
        held, starts, stops, places = read(tmp_path / "f", offsets, numbers)
        assert list(Records(held, starts, stops)) == [payloads[n] for n in numbers]
        assert places.tolist() == [[0, n, offsets[n]] for n in numbers]
        assert len(held) == sum(len(payloads[n]) + 16 for n in set(numbers))


def test_whatever_is_amiss_is_declined(tmp_path):
    path, (data, offsets) = tmp_path / "f", frame(Records.of([b"abc", b"de"]))
    data.tofile(path)
    assert read(path, offsets, [1, 0], largest=3) is not None
    assert read(path, offsets, [1, 0], largest=2) is None
    for number in (-1, 2):
        assert read(path, offsets, [number]) is None
    for wrong in ([0, 18, 37], [0, 19, 38], [-1, 19, 37], [0, 19, 5], [0, 19, 0, 37]):
        assert read(path, wrong, range(len(wrong) - 1)) is None
    for at in range(len(data)):
        data[:at].tofile(path)
        assert read(path, offsets, [0, 1]) is None
        (data ^ (np.arange(len(data)) == at)).tofile(path)
        assert read(path, offsets, [0, 1]) is None
