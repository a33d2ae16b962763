"""A generator may change what it has yielded."""

import collections
import io
import itertools
import pickle
import types
import warnings

import numpy as np
import pandas as pd
import PIL.Image
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.builders.engine.input_batches import compact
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


def _assert_written_as_yielded(tmp_path, connector, values):
    features = F.FeaturesDict({"x": connector})
    expected = [features.serialize_example({"x": value}) for value in values()]
    rl.write(tmp_path / "d", {"train": ({"x": value} for value in values())}, features=features)
    assert list(rl.load(tmp_path / "d").records()) == expected


@F.register
class StoredAsImage(F.FeatureConnector):
    storage = F.Image()


@pytest.mark.parametrize(
    ("connector", "around"),
    [
        (StoredAsImage(), lambda path: path),
        ({"a": F.Image()}, collections.namedtuple("Row", "a")),
        (F.Sequence(F.Image()), lambda path: collections.deque([path])),
        (F.Sequence(F.Image()), lambda path: np.array([path])),
        (F.Sequence({"a": F.Image()}), lambda path: pd.DataFrame({"a": [path]})),
        (F.Sequence({"a": F.Image()}), lambda path: pa.table({"a": [path]})),
        (F.Sequence(F.Sequence({"a": F.Image()})), lambda path: {"a": [[path]]}),
        (F.Sequence({"a": F.Image(), "b": {"c": int}}), lambda _: {"a": [], "b": []}),
        (F.Sequence({"a": F.Image(), "b": {}}), lambda path: {"a": [path], "b": {}}),
    ],
)
def test_a_generator_may_use_one_path_for_every_file(tmp_path, connector, around):
    def values():
        for n in range(5):
            PIL.Image.new("RGB", (1, 1), n).save(path := str(tmp_path / "scratch.png"))
            yield around(path)

    _assert_written_as_yielded(tmp_path, connector, values)


@pytest.mark.parametrize("connector", [F.Sequence(int), F.Tensor(shape=(1,), dtype=int)])
def test_a_view_of_a_dict_is_copied(tmp_path, connector):
    _assert_written_as_yielded(
        tmp_path, connector, lambda: map(dict.values, _refilled(dict, _set("a")))
    )


def test_a_deque_may_hold_what_python_cannot_copy(tmp_path):
    def fill(window, n):
        window.append(item for item in [n])

    def windows():
        return _refilled(lambda: collections.deque(maxlen=1), fill)

    _assert_written_as_yielded(tmp_path, F.Sequence(F.Tensor(shape=(1,), dtype=int)), windows)


def test_the_lines_of_a_file_are_read_before_it_closes(tmp_path):
    def files():
        for n in range(3):
            (tmp_path / "lines").write_text(f"{n}\n{n}")
            with open(tmp_path / "lines") as file:
                yield file

    _assert_written_as_yielded(tmp_path, F.Sequence(str), files)


def test_any_iterable_may_refill_its_item():
    class Steps:
        def __iter__(self):
            return _refilled(lambda: np.array(0), _set(()))

    assert through(F.Sequence(int), Steps()).tolist() == [0, 1, 2, 3, 4]


@F.register
class Described(F.FeatureConnector):
    storage = F.Text()

    def encode_example(self, value):
        return repr(value)


@pytest.mark.parametrize(
    ("make", "fill"),
    [
        (collections.Counter, _set("a")),
        (lambda: collections.OrderedDict(a=[0]), _set("a", 0)),
        (lambda: (1, [0]), _set(1, 0)),
        (lambda: bytearray(1), _set(0)),
    ],
)
def test_a_connector_gets_the_type_that_was_yielded(tmp_path, make, fill):
    _assert_written_as_yielded(tmp_path, Described(), lambda: _refilled(make, fill))


@F.register
class Backwards(F.Sequence):
    def __init__(self, **common):
        super().__init__({"a": int}, **common)

    def encode_column(self, values):
        return [items[::-1] for items in values]


@F.register
class DoubledDict(F.FeaturesDict):
    def __init__(self, **common):
        super().__init__({"a": int}, **common)

    def encode_column(self, values):
        return [{"a": 2 * row["a"]} for row in values]


@F.register
class Swatch(F.FeaturesDict):
    def __init__(self, **common):
        super().__init__({"a": F.Image()}, **common)

    def encode_example(self, value):
        return {"a": PIL.Image.new("RGB", (1, 1), value["a"])}


@pytest.mark.parametrize(
    ("connector", "value"),
    [
        (Backwards(), [{"a": 1}, {"a": 2}]),
        (F.Sequence(DoubledDict()), [{"a": 1}, {"a": 2}]),
        (Swatch(), {"a": "red"}),
        (F.Sequence(Swatch()), {"a": ["red"]}),
    ],
)
def test_a_container_that_converts_gets_the_values_that_were_yielded(tmp_path, connector, value):
    _assert_written_as_yielded(tmp_path, connector, lambda: [value] * 3)


@F.register
class Gauge(F.FeatureConnector):
    storage = F.Scalar(int)

    def snapshot(self, value):
        return value.read()

    def encode_example(self, value):
        return value if isinstance(value, int) else value.read()


@pytest.mark.parametrize(
    ("connector", "around"),
    [
        (F.Sequence({"a": Gauge()}), lambda gauge: {"a": [gauge]}),
        (F.Sequence(Gauge(optional=True)), lambda gauge: [gauge, None, pd.NA]),
        ({"a": Gauge(), "b": Gauge(optional=True)}, lambda gauge: {"a": gauge, "b": None}),
    ],
)
def test_a_connector_takes_its_own_snapshot_of_each_value_that_is_there(
    tmp_path, connector, around
):
    def values():
        gauge = types.SimpleNamespace(read=lambda: level[0])
        level = [0]
        for level[0] in range(5):
            yield around(gauge)

    _assert_written_as_yielded(tmp_path, connector, values)


def _torch_numbers(count):
    return pytest.importorskip("torch").arange(count)


@pytest.mark.parametrize(
    "make",
    [
        _torch_numbers,
        lambda count: pa.array(np.arange(count)),
        lambda count: pa.chunked_array([np.arange(count)]),
        lambda count: pa.table({"a": np.arange(count)}),
    ],
)
def test_a_slice_is_kept_and_sent_without_the_rest(make):
    row = {"x": make(100_000)[5:7]}
    features = F.FeaturesDict({"x": F.Sequence({"a": int} if hasattr(row["x"], "schema") else int)})
    for copied in features.snapshot(row), compact([row])[0]:
        assert len(pickle.dumps(copied)) < 2000
        assert features.serialize_example(copied) == features.serialize_example(row)


def test_a_tensor_with_a_gradient_is_copied(tmp_path):
    torch = pytest.importorskip("torch")

    def outputs():
        output = torch.zeros(2, requires_grad=True) * 1
        for output.data[0] in range(5):
            yield output

    _assert_written_as_yielded(tmp_path, F.Tensor(shape=(2,), dtype="float32"), outputs)


def test_a_key_may_change_in_place(tmp_path):
    features = {"x": int}
    with rl.Writer(tmp_path / "d", features=features, shuffle=True) as writer:
        for key in _refilled(lambda: np.array(0), _set(())):
            writer.write({"x": int(key)}, key=key)
    rl.write(tmp_path / "e", {"train": {"x": range(5)}}, features=features, shuffle=True)
    assert list(rl.load(tmp_path / "d").records()) == list(rl.load(tmp_path / "e").records())


def test_a_spent_iterator_does_not_take_the_blame_for_a_later_example(tmp_path):
    rows = [{"a": iter([1, 2]), "b": 1}, {"a": iter([1, 2]), "b": "x"}]
    with pytest.raises(rl.ExampleError) as caught:
        rl.write(tmp_path / "d", {"train": rows}, features={"a": F.Sequence(int, 2), "b": int})
    assert (caught.value.key, caught.value.feature) == (1, "b")
