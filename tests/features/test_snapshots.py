"""A generator may change what it has yielded."""

import io
import itertools
import warnings

import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from recordloom import features as F
from support.connectors import through


def _refilled(make, fill, count=5):
    buffer = make()
    for n in range(count):
        fill(buffer, n)
        yield buffer


def _set(*keys):
    def fill(buffer, n):
        for key in keys[:-1]:
            buffer = buffer[key]
        buffer[keys[-1]] = n

    return fill


@pytest.mark.parametrize(
    ("connector", "make", "fill"),
    [
        (int, lambda: 0, _set("x")),
        (int, lambda: np.array(0), _set("x", ())),
        (bytes, lambda: bytearray(1), _set("x", 0)),
        (F.Sequence(int), lambda: [0, 0], _set("x", 1)),
        (F.Sequence(int), lambda: np.zeros(4)[::2], _set("x", 1)),
        (F.Sequence(bytes), lambda: [bytearray(1)], _set("x", 0, 0)),
        (F.Tensor(shape=(1, 2), dtype=int), lambda: ([0, 0],), _set("x", 0, 1)),
        (F.Tensor(shape=(2,), dtype=int), lambda: memoryview(bytearray(2)), _set("x", 1)),
        (F.Sequence({"a": int}), lambda: [{"a": 0}], _set("x", 0, "a")),
        (F.Sequence({"a": int}), lambda: {"a": np.zeros(1)}, _set("x", "a", 0)),
        (F.Sequence(F.BBoxFeature(bbox_format=None)), lambda: [np.zeros(4)], _set("x", 0, 3)),
        (F.Sequence(int), lambda: [0, np.array(0), 0], _set("x", 1, ())),
        (F.Tensor(shape=(3,), dtype=int), lambda: (0, np.array(0), 0), _set("x", 1, ())),
        (F.Sequence({"a": int}), lambda: [{"a": 0}, {"a": np.array(0)}], _set("x", 1, "a", ())),
        (F.Sequence({"a": bytes}), lambda: {"a": [b"", bytearray(1), b""]}, _set("x", "a", 1, 0)),
        (F.Image(), lambda: np.zeros((1, 1, 3), np.uint8), _set("x", 0)),
    ],
)
def test_a_generator_may_refill_what_it_yielded(tmp_path, connector, make, fill):
    features = F.FeaturesDict({"x": connector})
    examples = [_refilled(lambda: {"x": make()}, fill) for _ in range(2)]
    expected = [features.serialize_example(example) for example in examples[0]]
    rl.write(tmp_path / "d", {"train": examples[1]}, features=features)
    assert list(rl.load(tmp_path / "d").records()) == expected
    assert len(set(expected)) == 5


def test_a_buffer_that_first_appears_in_a_later_example_is_copied(tmp_path):
    later = _refilled(lambda: {"x": bytearray(1)}, _set("x", 0), count=3)
    features = {"x": F.Scalar(bytes, optional=True)}
    rl.write(tmp_path / "d", {"train": itertools.chain([{}], later)}, features=features)
    assert [row["x"] for row in rl.load(tmp_path / "d")] == [None, b"\0", b"\1", b"\2"]


def test_a_generator_may_close_a_file_and_leave_a_group_behind(tmp_path):
    png = F.Image().encode_example(np.ones((1, 1, 3), np.uint8))

    def examples():
        for _, group in itertools.groupby(range(4), lambda n: n // 2):
            with io.BytesIO(png) as file:
                yield {"image": file, "group": group}

    features = {"image": F.Image(), "group": F.Sequence(int)}
    rl.write(tmp_path / "d", {"train": examples()}, features=features)
    assert [row["group"].tolist() for row in rl.load(tmp_path / "d")] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("connector", "early", "count", "around"),
    [
        (int, 0, 300, lambda cell: cell),
        (F.Sequence(int), [], 300, lambda cell: [0, cell, 0]),
        (F.Sequence({"a": int}), [], 300, lambda cell: [{"a": cell}]),
        (F.Scalar(int, optional=True), None, 300, lambda cell: cell),
        (F.Sequence({"a": int, "b": int}), [], 300, lambda cell: [{"a": 0, "b": cell}]),
        (F.Sequence(F.Sequence(int)), [], 300, lambda cell: [(0,), (0, cell, 0), (0,)]),
    ],
)
def test_an_array_of_rank_0_that_first_appears_later(tmp_path, connector, early, count, around):
    def examples(reused):
        yield from [{"x": early}] * count
        cell = np.array(0)
        for n in range(5):
            cell[()] = n
            yield {"x": around(cell if reused else n)}

    features = F.FeaturesDict({"x": connector})
    rl.write(tmp_path / "d", {"train": examples(True)}, features=features)
    expected = features.encode_batch(list(examples(False))).to_pylist()
    assert list(rl.load(tmp_path / "d").records()) == expected


@pytest.mark.parametrize(
    ("connector", "make", "fill", "pick"),
    [
        (int, lambda: np.array(0), _set(()), lambda found: found),
        (F.Tensor(shape=(1,), dtype=int), lambda: np.zeros(1), _set(0), np.ravel),
        ({"a": int}, lambda: {"a": np.array(0)}, _set("a", ()), lambda found: found["a"]),
    ],
)
def test_an_iterator_inside_an_example_may_refill_its_item(tmp_path, connector, make, fill, pick):
    steps = F.Dataset(connector)
    assert pick(through(steps, _refilled(make, fill))).tolist() == [0, 1, 2, 3, 4]
    rl.write(tmp_path / "d", {"train": iter([{"x": _refilled(make, fill)}])}, features={"x": steps})
    assert pick(rl.load(tmp_path / "d")[0]["x"]).tolist() == [0, 1, 2, 3, 4]


def test_an_iterator_may_repaint_a_pil_image():
    def repaint(image, n):
        image.putpalette([n, 0, 0, 9], "RGBA")

    frames = _refilled(lambda: PIL.Image.new("P", (1, 1)), repaint, count=2)
    found = through(F.Video((None, 1, 1, 4)), frames)
    assert found.reshape(2, 4).tolist() == [[0, 0, 0, 9], [1, 0, 0, 9]]


@pytest.mark.parametrize("skip_bad", [0, 1])
@pytest.mark.parametrize(
    "odd",
    [
        [],
        [{"b": "x", "a": 1}],
        [{"a": 1}],
        ({"a": 1, "b": None},),
        {"a": [1], "b": ["x"]},
        [{"a": 1, "b": "x"}, {"a": 0.5, "b": "x"}],
        [{"a": 1, "c": "x"}],
        [{"b": "x"}],
        [3],
        None,
    ],
)
def test_lists_of_dicts_from_a_generator_fare_as_they_do_in_a_list(tmp_path, odd, skip_bad):
    features = {"x": F.Sequence({"a": int, "b": F.Text(optional=True)})}
    usual = {"x": [{"a": 1, "b": "p"}, {"a": 2, "b": "q"}]}
    rows = [usual, {"x": []}, {"x": odd}, usual]

    def outcome(name, source):
        try:
            with warnings.catch_warnings(action="ignore"):
                rl.write(tmp_path / name, {"train": source}, features=features, skip_bad=skip_bad)
        except rl.ExampleError as error:
            return str(error)
        return list(rl.load(tmp_path / name).records())

    assert outcome("generator", iter(rows)) == outcome("list", rows)
