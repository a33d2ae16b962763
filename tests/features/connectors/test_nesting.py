"""Sequences and dicts, at any depth and in any form."""

import collections

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.testing import check_round_trip
from support.connectors import record_of, refusal, through
from support.examples import example_view
from support.tfds_reading import plain

OBJECTS = F.Sequence({"id": "int64", "at": {"point": F.Tensor(shape=(2,), dtype="float32")}})


def check_unchanged(connector, *values):
    check_round_trip({"x": connector}, [({"x": value}, {"x": value}) for value in values])


def batch_of(tmp_path, connector, values, **options):
    """The NumPy batch as lists, having checked that tf.data gives the same."""
    examples = [{"x": value} for value in values]
    rl.write(tmp_path / "d", {"train": examples}, features={"x": connector}, mode="overwrite")
    dataset = rl.load(tmp_path / "d")
    (batch,) = dataset.batches(len(values), **options)
    assert [plain(batch)] == list(map(plain, dataset.as_tf(len(values), **options)))
    return plain(batch)


def test_every_form_of_a_sequence_gives_one_record():
    rows = [{"id": 1, "at": {"point": [1, 2]}}, {"id": 2, "at": {"point": [3, 4]}}]
    row = collections.namedtuple("Row", "id at")
    forms = [
        tuple(rows),
        iter(rows),
        np.array(rows),
        [row(**item) for item in rows],
        {"id": [1, 2], "at": [{"point": [1, 2]}, {"point": [3, 4]}]},
        {"id": range(1, 3), "at": {"point": [[1, 2], [3, 4]]}},
        collections.OrderedDict(id=np.array([1, 2]), at={"point": np.array([[1, 2], [3, 4]])}),
    ]
    assert {record_of(OBJECTS, form) for form in forms} == {record_of(OBJECTS, rows)}


def test_every_form_of_nested_sequences_gives_one_record():
    nested = F.Sequence({"rows": F.Sequence({"a": int, "b": int})})
    forms = [
        [{"rows": [{"a": 1, "b": 2}]}, {"rows": [{"a": 3, "b": 4}]}],
        [{"rows": {"a": [1], "b": [2]}}, {"rows": [{"a": 3, "b": 4}]}],
        {"rows": [{"a": [1], "b": [2]}, {"a": [3], "b": [4]}]},
        {"rows": {"a": [[1], [3]], "b": np.array([[2], [4]])}},
    ]
    features = F.FeaturesDict({"x": nested})
    together = features.encode_batch([{"x": form} for form in forms]).to_pylist()
    assert len({*together, *(record_of(nested, form) for form in forms)}) == 1


def test_nested_lists_are_stored_as_tfds_stores_them():
    deep = F.Sequence(F.Sequence(F.Sequence(int)))
    stored = example_view(record_of(deep, [[[1], [2, 3]], [], [[]]]))
    assert {key: list(values) for key, (_, values) in stored.items()} == {
        "x/ragged_flat_values": [1, 2, 3],
        "x/ragged_row_lengths_0": [2, 0, 1],
        "x/ragged_row_lengths_1": [1, 2, 0],
    }


def test_columns_of_unequal_length_are_both_named():
    pairs = F.Sequence({"a": int, "b": int})
    assert "'a' has 2 values and 'b' has 1" in refusal(pairs, {"a": [1, 2], "b": [1]})
    assert "x[1]" in refusal(F.Sequence(pairs), [[], {"a": [1, 2], "b": [1]}])


def test_a_fixed_length_is_checked():
    assert "expected length 2, found length 3" in refusal(F.Sequence(int, length=2), [1, 2, 3])
    assert "x[1]" in refusal(F.Sequence(F.Sequence(int, length=2)), [[1, 2], [3]])


def test_fixed_lengths_at_any_level():
    check_unchanged(F.Sequence(F.Sequence(int, length=2)), [[1, 2], [3, 4]], [])
    check_unchanged(F.Sequence(F.Sequence(int), length=2), [[1], []], [[2, 3], [4]])


def test_a_length_of_zero():
    check_unchanged(
        {"a": F.Sequence(int, 0), "b": F.Sequence(F.Sequence(int, 0))}, {"a": [], "b": [[], []]}
    )


def test_five_embeddings_of_any_length():
    embeddings = [np.arange(4.0 * n).reshape(n, 4) for n in (1, 3, 0, 2, 5)]
    tensor = F.Tensor(shape=(None, 4), dtype="float32")
    check_unchanged(F.Sequence(tensor, length=5), embeddings, embeddings[::-1])


def test_six_levels():
    connector, value = F.Text(), "a"
    for _ in range(6):
        connector, value = F.Sequence(connector), [value, value]
    check_unchanged(connector, value, [], [[[[]], []]])


def test_padding_comes_with_lengths(tmp_path):
    labels, rows = F.Sequence(F.ClassLabel(num_classes=2)), [[1, 0], [], [0]]
    assert batch_of(tmp_path, labels, rows) == {"x": rows}
    assert batch_of(tmp_path, labels, rows, pad=True) == {
        "x": [[1, 0], [0, 0], [0, 0]],
        "x.length": [2, 0, 1],
    }
    assert batch_of(tmp_path, F.Sequence(labels), [rows[:2], []], pad={"x": (3, 2)}) == {
        "x": [[[1, 0], [0, 0], [0, 0]], [[0, 0]] * 3],
        "x.length": [2, 0],
        "x.length_1": [[2, 0, 0], [0, 0, 0]],
    }


def test_missing_is_told_from_zero_and_from_empty(tmp_path):
    assert batch_of(tmp_path, F.Scalar(int, optional=True), [0, None]) == {
        "x": [0, 0],
        "x.present": [True, False],
    }
    tags = F.Sequence(F.Text(optional=True), optional=True)
    assert batch_of(tmp_path, tags, [None, [], ["", None]]) == {
        "x": [[], [], [b"", b""]],
        "x.present": [False, True, True],
        "x.present_1": [[], [], [True, False]],
    }
    assert [plain(example["x"]) for example in rl.load(tmp_path / "d")] == [None, [], [b"", None]]


@pytest.mark.parametrize(
    ("connector", "value", "shape", "dtype"),
    [
        (F.Sequence(F.Image(shape=(4, 5, 3))), [], (0, 4, 5, 3), "uint8"),
        (F.Sequence(F.BBoxFeature()), [], (0, 4), "float32"),
        (F.Sequence(F.Text()), [], (0,), object),
        (F.Sequence("float64"), np.array([]), (0,), "float64"),
        (F.Tensor(shape=(None, None, 2), dtype="int8"), np.zeros((0, 2, 2)), (0, 2, 2), "int8"),
    ],
)
def test_empty_values_keep_their_rank_and_dtype(connector, value, shape, dtype):
    found = through(connector, value)
    assert (found.shape, found.dtype) == (shape, dtype)
    check_unchanged(connector, value)


def test_images_of_different_sizes_in_one_sequence():
    images = [np.full((n, n + 1, 3), n, np.uint8) for n in (1, 3, 2)]
    check_unchanged(F.Sequence(F.Image()), images, [], images[:1])


def test_a_dataset_is_a_nested_dataset_in_a_tensorflow_example():
    features = F.FeaturesDict({"steps": F.Dataset({"reward": "float32"})})
    record = features.serialize_example({"steps": ({"reward": n} for n in range(3))})
    steps = features.deserialize_example(record)["steps"]
    assert list(steps.as_numpy_iterator()) == [{"reward": 0}, {"reward": 1}, {"reward": 2}]


def test_an_error_names_split_example_and_path_and_writes_nothing(tmp_path):
    good = {"id": 1, "at": {"point": [1, 2]}}
    bad = {"id": 1, "at": {"point": [1, "2"]}}
    features = {"objects": F.Sequence(OBJECTS, optional=True)}
    examples = [{}, {"objects": [[good]]}, {"objects": [[], [good, good, bad]]}]
    with pytest.raises(rl.ExampleError) as caught:
        rl.write(tmp_path / "d", {"test": examples}, features=features)
    assert str(caught.value) == (
        "split 'test', example 2, feature 'objects[1][2]/at/point[1]': "
        "expected float32, found str '2'"
    )
    assert list(tmp_path.iterdir()) == []


def test_a_defaultdict_does_not_make_up_a_missing_value():
    assert "missing key 'b'" in refusal(
        {"a": int, "b": int}, collections.defaultdict(int, a=1, c=2)
    )


VECTORS = F.Tensor(shape=(None, 4), dtype=int)
BOXES = F.Sequence({"box": F.BBoxFeature(), "note": F.Text(optional=True)})


@pytest.mark.parametrize(
    ("connector", "value", "reason"),
    [
        (VECTORS, np.zeros((0, 3)), "found shape (0, 3)"),
        (VECTORS, np.zeros((0, 4, 1)), "found shape (0, 4, 1)"),
        (F.Tensor(shape=(2, 0, 3), dtype=int), np.zeros((2, 0, 5)), "found shape (2, 0, 5)"),
        (F.Sequence(int), np.zeros((0, 3)), "found shape (0, 3)"),
        (F.Sequence(F.Sequence(int, 2)), np.zeros((0, 3)), "found shape (0, 3)"),
        (F.Sequence(VECTORS), [np.zeros((1, 4)), np.zeros((0, 3))], "x[1]"),
        (F.Sequence(F.ClassLabel(num_classes=2)), np.zeros((0, 2)), "found shape (0, 2)"),
        (F.Sequence(int), {"a": []}, "expected a list"),
        (BOXES, {"box": np.zeros((0, 5))}, "x/box"),
        (BOXES, {"boxes": []}, "missing key 'box'; unexpected key 'boxes'"),
        (BOXES, pd.DataFrame({"boxes": []}), "unexpected key 'boxes'"),
        (BOXES, pa.table({"boxes": []}), "unexpected key 'boxes'"),
        (F.Video((None, 2, 2, 3)), np.zeros((0, 5, 5, 3), np.uint8), "found shape (0, 5, 5, 3)"),
        (BOXES, {"note": []}, "missing key 'box'"),
        (F.Sequence(BOXES), {"boxes": []}, "unexpected key 'boxes'"),
    ],
)
def test_an_empty_value_of_the_wrong_form_is_refused(connector, value, reason):
    assert reason in refusal(connector, value)


@pytest.mark.parametrize(
    ("connector", "value"),
    [
        (VECTORS, np.zeros((0, 4))),
        (VECTORS, np.array([])),
        (F.Sequence(VECTORS), np.zeros((0, 7, 4))),
        (BOXES, {}),
        (BOXES, {"box": np.zeros((0, 4)), "note": None}),
        (F.Sequence(F.Image(shape=(2, 2, 1))), np.zeros((0, 2, 2), np.uint8)),
    ],
)
def test_an_empty_value_of_the_right_form_is_an_empty_list(connector, value):
    assert record_of(connector, value) == record_of(connector, [])
