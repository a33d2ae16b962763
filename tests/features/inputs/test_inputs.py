"""The containers that users hold their values in."""

import enum
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features.inputs.values import as_values
from support.connectors import column_records, record_of, refusal, through
from support.tfds_reading import plain

FEATURES = F.FeaturesDict(
    {
        "id": "uint8",
        "score": F.Scalar("float64", optional=True),
        "word": F.Text(optional=True),
        "label": F.ClassLabel(names=["a", "b"]),
        "point": F.Tensor(shape=(2,), dtype="float32", optional=True),
        "grid": F.Tensor(shape=(None, None), dtype="int16"),
        "tags": F.Sequence(F.Text(optional=True), optional=True),
        "size": F.FeaturesDict({"h": int, "w": F.Scalar(int, optional=True)}, optional=True),
        "objects": F.Sequence({"box": F.BBoxFeature(), "parts": F.Sequence(bool)}),
    }
)
ROWS = [
    {
        "id": n,
        "score": n / 10 if n % 2 else None,
        "word": "é" * n if n % 3 else None,
        "label": "ab"[n % 2],
        "point": [n, 0.5] if n % 4 else None,
        "grid": [[n] * (n % 3 + 1)] * (n % 2 + 1),
        "tags": [None, [], ["x", None]][n % 3],
        "size": [{"h": n, "w": None}, None, {"h": 1, "w": 2}][n % 3],
        "objects": [{"box": [0, 0, 0.5, 1.0], "parts": [True] * k} for k in range(n % 4)],
    }
    for n in range(12)
]


def records(examples, features=FEATURES):
    return features.encode_batch(examples).to_pylist()


@pytest.mark.parametrize(("start", "stop"), [(0, 12), (1, 12), (5, 9), (7, 8), (3, 3)])
def test_an_arrow_table_sliced_and_chunked(start, stop):
    table = pa.Table.from_pylist(ROWS)
    chunked = pa.concat_tables([table[:2], table[2:2], table[2:7], table[7:]])
    forms = [table, chunked, table.to_batches()[0], table.to_struct_array()]
    for form in forms:
        assert records(form[start:stop]) == records(ROWS[start:stop])


def test_a_dict_of_columns_and_a_data_frame():
    columns = {name: [row[name] for row in ROWS] for name in FEATURES}
    assert records(columns) == records(ROWS)
    assert records(pd.DataFrame(columns, index=range(50, 62))[1:]) == records(ROWS[1:])
    assert records(pd.DataFrame(columns).iloc[::-2]) == records(ROWS[::-2])


def test_masked_values_are_missing():
    masked, optional = np.ma.array([1, 2], mask=[False, True]), F.Scalar(int, optional=True)
    assert through(F.Sequence(optional), masked) == [1, None]
    assert column_records(optional, masked) == column_records(optional, [1, None])
    refusal("float32", np.ma.array(1.0, mask=True))
    for dtype in (int, "float32"):
        assert "x[1]" in refusal(F.Sequence(dtype), masked)
        assert "x[1]" in refusal(F.Sequence(dtype), list(masked))
        refusal(F.Tensor(shape=(None, None), dtype=dtype), masked[None])
        refusal(F.Tensor(shape=(None, 2), dtype=dtype), [masked])


@pytest.mark.parametrize("connector", [int, bool, "float32", F.ClassLabel(num_classes=2)])
def test_a_masked_array_of_rank_0_is_missing(connector):
    masked, shown = np.ma.array(1, mask=True), np.ma.array(1, mask=False)
    assert through(connector, shown) == 1
    refusal(connector, masked)
    assert "x[1]" in refusal(F.Sequence(connector), [0, masked, 0])
    optional = F.as_connector(connector).replace(optional=True)
    assert through(F.Sequence(optional), [0, masked, shown]) == [0, None, 1]


def test_times_never_pass_for_integers():
    times = np.array([1, 0], "datetime64[ns]")
    assert "datetime64" in refusal(F.Sequence(F.ClassLabel(num_classes=2)), times)
    refusal(F.Sequence(F.Scalar(int, optional=True)), np.ma.array(times, mask=[False, True]))


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_numpy_strings_with_a_missing_value():
    strings = np.array(["a", None], np.dtypes.StringDType(na_object=None))
    text = F.Text(optional=True)
    assert column_records(text, strings) == column_records(text, ["a", None])


@pytest.mark.parametrize("shape", [(2, 2), (None, 2), (None, None)])
def test_a_table_is_a_matrix_to_a_tensor(shape):
    matrix, expected = F.Tensor(shape=shape, dtype=int), [[2**60 + 1, 2], [3, 4]]
    mixed = pd.DataFrame({"a": [2**60 + 1, 3], "b": [2.0, 4.0]})
    for table in (mixed, mixed.astype(int), mixed.set_axis([0, 1], axis=1), pa.table(mixed)):
        assert through(matrix, table).tolist() == expected
    assert "x[1][0]" in refusal(
        matrix.replace(dtype=float), pa.table({"a": [1, None], "b": [2, 4]})
    )


def test_a_sparse_matrix_is_refused():
    from scipy.sparse import csr_matrix

    assert "csr_matrix" in refusal(F.Tensor(shape=(2, 2), dtype=float), csr_matrix(np.eye(2)))


def test_none_in_place_of_a_list_is_missing_and_not_empty():
    objects = F.Sequence({"a": int, "b": F.Scalar(int, optional=True)})
    assert plain(through(objects, {"a": [1], "b": None})) == {"a": [1], "b": [None]}
    assert "x/a" in refusal(objects, {"a": None, "b": None})
    assert "unexpected key 'c'" in refusal(objects, {"a": [1], "c": None})


def test_members_of_a_string_enum_stand_for_their_values():
    Pet = enum.Enum("Pet", {"CAT": "cat"}, type=str)
    assert F.ClassLabel(names=list(Pet)).names == ["cat"]
    assert record_of({Pet.CAT: int}, {Pet.CAT: 1}) == record_of({"cat": int}, {"cat": 1})


def test_pandas_values():
    optional = F.Sequence(F.Scalar(int, optional=True))
    nullable = pd.Series([2**63 - 1, None], dtype="Int64", index=[5, 3])
    assert through(optional, nullable) == [2**63 - 1, None]
    for form in (nullable, nullable.array, pd.Index(nullable)):
        assert through(optional, form) == [2**63 - 1, None]
        assert "x[1]" in refusal(F.Sequence("float64"), form)
    assert through(F.Sequence(F.Text(optional=True)), pd.Categorical(["a", None])) == ["a", None]
    assert through(optional, pd.Categorical([2**63 - 1, None])) == [2**63 - 1, None]
    assert through(F.Sequence("complex64"), pd.Series([complex(np.nan, 2)]))[0].imag == 2
    assert through(F.Sequence(F.Text()), pd.Categorical(["b", "a"])).tolist() == ["b", "a"]
    assert np.isnan(through(F.Sequence("float32"), pd.Series([1.0, np.nan]))[1])
    frame = pd.DataFrame({"id": [2**63 - 1, 1], "area": [0.5, 1.5]})
    found = through(F.Sequence({"id": int, "area": "float32"}), frame)
    assert plain(found) == {"id": [2**63 - 1, 1], "area": [0.5, 1.5]}
    assert plain(through(F.Sequence({"id": int, "area": "float32"}), pa.table(frame))) == plain(
        found
    )
    matrix = F.Tensor(shape=(None, 2), dtype="float32")
    assert through(matrix, pd.DataFrame([[1, 2]])).tolist() == [[1, 2]]


def test_torch_tensors():
    torch = pytest.importorskip("torch")

    grid = F.Tensor(shape=(None, 2), dtype="float32")
    expected = record_of(grid, [[0, 2], [1, 3]])
    tensor = torch.arange(4.0).reshape(2, 2).T
    for form in (tensor, list(tensor), tensor.bfloat16(), tensor.clone().requires_grad_()):
        assert record_of(grid, form) == expected
    assert through(F.ClassLabel(num_classes=3), torch.tensor(2)) == 2
    assert through("float32", torch.tensor(0.5, requires_grad=True)) == 0.5
    refusal(int, torch.tensor(0.5))
    for connector in (int, bool, "float32", F.ClassLabel(num_classes=3)):
        refusal(connector, torch.tensor([1]))
        assert "x[1]" in refusal(F.Sequence(connector), [0, torch.tensor([[1]]), 0])
    refusal(F.Sequence(int), torch.zeros(0, 3))


def test_tensorflow_tensors():
    import tensorflow as tf

    assert through(F.Sequence(F.Text()), tf.constant(["a\0", "é"])).tolist() == ["a\0", "é"]
    assert through(F.Text(), tf.constant("a\0")) == "a\0"
    assert through(bytes, tf.constant(b"a\0")) == b"a\0"
    assert through(F.ClassLabel(names=["a", "b"]), tf.constant("b")) == 1
    assert through("uint8", tf.constant(3.0)) == 3
    nested = F.Sequence(F.Sequence(int))
    assert through(nested, tf.ragged.constant([[1], []])).tolist() == [[1], []]
    assert through(F.Dataset(int), tf.data.Dataset.range(2)).tolist() == [0, 1]
    refusal(int, tf.constant(0.5))
    refusal(int, tf.constant([1]))


def test_examples_that_were_read_can_be_written_again():
    written = records(ROWS)
    assert records([FEATURES.deserialize_example_np(record) for record in written]) == written


@pytest.mark.parametrize("mark", [pd.NA, np.ma.masked], ids=["NA", "masked"])
@pytest.mark.parametrize(
    ("connector", "value"),
    [(F.Scalar(int), 1), (F.Scalar("float32"), 0.5), (F.Text(), "a"), (F.Sequence(int), [1])],
)
def test_marks_in_plain_lists_are_missing(connector, value, mark):
    optional = F.Sequence(connector.replace(optional=True))
    assert record_of(optional, [value, mark]) == record_of(optional, [value, None])
    assert "x[1]" in refusal(F.Sequence(connector), [value, mark])


@pytest.mark.parametrize(
    ("connector", "expected"),
    [
        (F.Scalar("float32"), [1, "nan"]),
        (F.Scalar("float64"), [1, "nan"]),
        (F.Scalar("float32", optional=True), [1, None]),
        (F.Scalar("int64", optional=True), [1, None]),
        (F.ClassLabel(num_classes=2, optional=True), [1, None]),
    ],
)
def test_nan_in_pandas_is_missing_only_where_it_may_be(tmp_path, connector, expected):
    frame = pd.DataFrame({"x": [1.0, np.nan]}, index=["p", "q"])
    for name, source in (("frame", frame), ("columns", {"x": frame["x"]})):
        rl.write(tmp_path / name, {"train": source}, features={"x": connector})
        dataset = rl.load(tmp_path / name)
        assert [plain(row["x"]) for row in dataset] == expected
        assert records(source, dataset.features) == list(dataset.records())
    assert plain(through(F.Sequence(connector), frame["x"])) == expected
    assert plain(through(F.Sequence({"x": connector}), frame)) == {"x": expected}
    sent_to_a_worker = pickle.loads(pickle.dumps(as_values(frame)))
    assert records(sent_to_a_worker, dataset.features) == list(dataset.records())


def test_nan_is_no_required_integer_and_a_value_outside_pandas():
    assert "x[1]" in refusal(F.Sequence(int), pd.Series([1.0, np.nan]))
    for values in ([np.nan], np.array([np.nan]), pa.array([np.nan])):
        assert plain(through(F.Sequence(F.Scalar("float32", optional=True)), values)) == ["nan"]


def test_a_frame_that_arrow_holds_and_one_with_repeated_names():
    lists = pd.Series([[2**63 - 1, None]], dtype=pd.ArrowDtype(pa.list_(pa.int64())))
    optional = F.Sequence(F.Scalar(int, optional=True))
    assert column_records(optional, lists) == [record_of(optional, [2**63 - 1, None])]
    assert plain(through(F.Sequence(optional), lists)) == [[2**63 - 1, None]]
    with pytest.raises(rl.ExampleError, match="repeated"):
        records(pd.DataFrame([[1, 2]], columns=["x", "x"]), F.FeaturesDict({"x": int}))
