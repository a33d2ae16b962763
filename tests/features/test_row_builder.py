"""The core's row walk, beside the connectors' own conversion of the same rows."""

import collections
import gc
import io
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

import recordloom as rl
from recordloom import features as F
from recordloom.builders.engine.chunk_encoder import Encoder
from recordloom.builders.engine.weights import weight_of
from recordloom.features.row_builder import RowBuilder, SnapshotError
from recordloom.records.core import CODEC
from support.examples import framed
from support.foreign import picture
from support.schemas import schemas_with_cases

compiled = pytest.mark.skipif(CODEC != "compiled core", reason="the reference declines every row")


def gathered(features, rows):
    builder = RowBuilder(features, weight_of)
    for row in rows:
        builder.append(row)
    return builder.take()


def outcome(features, chunk):
    encoded = Encoder(features, "structure", skip_bad=len(chunk))(chunk)
    return encoded.frames.tobytes(), [(error.index, str(error)) for error in encoded.errors]


@settings(max_examples=150)
@given(schemas_with_cases())
def test_any_schema_gives_the_bytes_of_its_connectors(schema_and_cases):
    features, cases = schema_and_cases
    rows = [row for row, _ in cases]
    expected = framed(features.serialize_example(row) for row in rows)
    assert outcome(features, gathered(features, rows)) == (expected, [])


@pytest.mark.parametrize("encoding", ["none", "bytes"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mask_whose_true_is_255_as_in_pillow(encoding, order):
    mask = np.array([[0, 255], [255, 255]], np.uint8, order=order).view(bool)
    features = F.FeaturesDict({"x": F.Tensor(shape=(2, 2), dtype=bool, encoding=encoding)})
    record = features.serialize_example({"x": mask})
    assert features.deserialize_example_np(record)["x"].tolist() == mask.tolist()
    assert outcome(features, gathered(features, [{"x": mask}])) == (framed([record]), [])


DTYPES = ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64", "float32", "float64"]
EDGES = [0, 1, -1, 2, 127, 128, 255, 256, -129, 2**31, 2**32, 2**53 + 1, 2**63 - 1, -(2**63)]
REALS = [0.5, 3.0, -0.0, 1e39, 3.4028235e38, 1e-50, float("inf"), float("nan")]
NUMBERS = [
    *EDGES,
    *REALS,
    *(2**63, 2**64, 2**60 + 2**36 + 1, True, None, "1", b"1", 1j, np.float16(2), np.bool_(True)),
    *(np.array(value).astype(dtype)[()] for value in EDGES for dtype in DTYPES),
    *map(np.float64, REALS),
]


@pytest.mark.parametrize("form", [lambda n: n, np.array, lambda n: [n, n], lambda n: np.array([n])])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_number_is_stored_or_refused_as_its_connector_would(dtype, form):
    shape = (None,) * np.ndim(form(0))
    features = F.FeaturesDict({"x": F.Tensor(shape=shape, dtype=dtype)})
    for number in NUMBERS:
        rows = [{"x": form(number)}]
        assert outcome(features, gathered(features, rows)) == outcome(features, rows), number


OBJECTS = F.FeaturesDict(
    {
        "name": F.Text(),
        "note": F.Text(optional=True),
        "objects": F.Sequence({"box": F.BBoxFeature(), "label": F.ClassLabel(names=["a", "b"])}),
        "grid": F.Tensor(shape=(None, 2), dtype="int16", optional=True),
    }
)
BOX = [0.0, 0.25, 0.5, 1.0]
GOOD = {"name": "é", "objects": [{"box": F.BBox(*BOX), "label": "b"}], "grid": [[1, 2]]}
USUAL = [
    GOOD,
    {"objects": {"label": np.array([0, 1]), "box": np.array([BOX, BOX])}, "name": b"x"},
    {"name": "", "note": "n", "objects": (), "grid": np.arange(8).reshape(2, 4).T},
]
UNUSUAL = [
    collections.OrderedDict(GOOD),
    GOOD | {"grid": [[1, 2], [3, 4.0]]},
    {"name": "flat", "objects/box": [BOX], "objects/label": [0]},
]
WRONG = [
    GOOD | {"grid": [[1, 2], [3]]},
    GOOD | {"grid": np.zeros((0, 3), np.int16)},
    GOOD | {"name": "\ud800"},
    GOOD | {"name": b"\xff"},
    GOOD | {"more": 1},
    GOOD | {"objects": [{"box": BOX, "label": 0}, {"box": BOX}]},
    GOOD | {"objects": [{"box": BOX, "label": 0}, {"box": BOX, "label": 2}]},
    GOOD | {"objects": {"box": [BOX, BOX], "label": [0]}},
    {"objects": []},
]


@compiled
@pytest.mark.parametrize("unusual", UNUSUAL)
def test_rows_are_copied_up_to_one_that_is_declined(unusual):
    chunk = gathered(OBJECTS, [*USUAL, unusual, GOOD])
    assert (len(chunk.columns), len(chunk.declined)) == (3, 2)


@pytest.mark.parametrize("odd", UNUSUAL + WRONG)
def test_a_declined_row_leaves_no_trace_and_keeps_its_place(odd):
    rows = [*USUAL, odd, *USUAL, WRONG[0]]
    frames, errors = outcome(OBJECTS, gathered(OBJECTS, rows))
    wrong = [at for at, row in enumerate(rows) if any(row is each for each in WRONG)]
    good = [row for at, row in enumerate(rows) if at not in wrong]
    assert frames == framed(map(OBJECTS.serialize_example, good))
    assert [at for at, _ in errors] == wrong


def test_a_connector_sees_its_values_in_order():
    class Counting(F.FeatureConnector):
        storage = F.Scalar("int64")

        def encode_example(self, value):
            seen.append(value)
            return value

    seen, features = [], F.FeaturesDict({"x": Counting(), "n": "int64"})
    outcome(features, gathered(features, [{"x": x, "n": n} for x, n in enumerate([1, 1.0, 1])]))
    assert seen == [0, 1, 2]


def test_a_label_is_looked_up_by_its_own_method():
    class Merging(F.ClassLabel):
        def str2int(self, str_value):
            return 0

    features = F.FeaturesDict({"x": Merging(names=["a", "b"])})
    expected = framed([features.serialize_example({"x": 0})])
    assert outcome(features, gathered(features, [{"x": "b"}])) == (expected, [])


def test_a_file_is_read_once_though_its_row_is_declined_later(tmp_path):
    features = {"image": F.Image(), "n": "int64"}
    rows = ({"image": io.BytesIO(picture()[0]), "n": n} for n in (1, 2.0))
    rl.write(tmp_path, {"train": rows}, features=features)
    assert [example["n"] for example in rl.load(tmp_path)] == [1, 2]


class Meddling(F.FeatureConnector):
    """Calls its value, which may do anything, to take its snapshot."""

    storage = F.Scalar("int64")

    def snapshot(self, value):
        return value()

    def encode_example(self, value):
        return value


MEDDLED = F.FeaturesDict({"a": Meddling(), "items": F.Sequence("int64"), "b": Meddling()})


@compiled
def test_a_row_that_its_snapshot_changes_is_stored_as_it_arrived():
    def wreck():
        row["items"].clear()
        row.clear()
        gc.collect()
        return 1

    row = {"a": wreck, "items": list(range(1000, 1100)), "b": lambda: 2}
    expected = MEDDLED.serialize_example({"a": 1, "items": list(range(1000, 1100)), "b": 2})
    assert outcome(MEDDLED, gathered(MEDDLED, [row])) == (framed([expected]), [])


@compiled
def test_a_snapshot_that_fails_or_reenters_leaves_nothing_of_its_row():
    def refuse():
        raise rl.ExampleError("no")

    builder = RowBuilder(MEDDLED, weight_of)
    for meddle, error in (refuse, SnapshotError), (builder.take, RuntimeError):
        with pytest.raises(error):
            builder.append({"a": int, "items": [5], "b": meddle})
    builder.append({"a": int, "items": [7], "b": int})
    expected = MEDDLED.serialize_example({"a": 0, "items": [7], "b": 0})
    assert outcome(MEDDLED, builder.take()) == (framed([expected]), [])


@compiled
def test_a_row_that_another_thread_changes_is_taken_at_one_moment():
    features = F.FeaturesDict({"x": F.Sequence("int64")})
    row, is_done = {"x": [1]}, threading.Event()

    def refill():
        size = 0
        while not is_done.is_set():
            size = size % 500 + 1
            row["x"][:] = [1000 + size] * size

    interval, thread = sys.getswitchinterval(), threading.Thread(target=refill)
    row["x"][:] = [1001]
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        lists = gathered(features, (row for _ in range(20_000))).columns.columns["x"]
    finally:
        is_done.set()
        thread.join()
        sys.setswitchinterval(interval)
    lengths = np.diff(lists.offsets)
    assert np.array_equal(lists.items, np.repeat(1000 + lengths, lengths))


def test_no_reference_and_no_object_is_left_behind():
    features = OBJECTS | {"kept": F.Scalar("float16", optional=True)}
    key, marker = "".join(["ke", "pt"]), np.float16(3)
    rows = [{**row, key: marker} for row in USUAL + UNUSUAL + WRONG]
    watched = [key, marker, BOX, GOOD["objects"], *rows]

    def run(times):
        for _ in range(times):
            builder = RowBuilder(features, weight_of)
            for row in rows:
                builder.fill(iter([rows[0], row]), 100, 1 << 20, copies=False)
                builder.take()
            builder.fill(iter(rows), 100, 1 << 20, copies=True)
        del builder
        gc.collect()
        return [sys.getrefcount(each) for each in watched], tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        (counts, held), (later_counts, later_held) = run(20), run(200)
    finally:
        tracemalloc.stop()
    assert later_counts == counts
    assert later_held - held < 200 * 16
