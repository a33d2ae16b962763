"""Arrow's layouts, each of which must give the records that plain Python values give."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from support.connectors import column_records, record_of, refusal

TEXT, INTEGER = F.Text(optional=True), F.Scalar("int64", optional=True)
WORDS = pa.dictionary(pa.int8(), pa.string())


def check_every_form(connector, array, values):
    """Whole, sliced and chunked; as a column, as one value, and under a list that has a null."""
    expected = [record_of(connector, value) for value in values]
    assert column_records(connector, array) == expected
    assert column_records(connector, array[1:]) == expected[1:]
    assert column_records(connector, pa.chunked_array([array[:1], array[1:]])) == expected
    many = F.Sequence(connector, optional=True)
    assert record_of(many, array[1:]) == record_of(many, values[1:])
    lists = pa.ListArray.from_arrays([0, 1, len(array)], array, mask=pa.array([True, False]))
    assert column_records(many, lists) == [record_of(many, None), record_of(many, values[1:])]


@pytest.mark.parametrize(
    ("connector", "values", "kind"),
    [
        (TEXT, ["a", None, "é"], WORDS),
        (TEXT, ["a", None, "é" * 20], pa.string_view()),
        (F.Scalar(bytes, optional=True), [b"", None, b"\xff" * 20], pa.binary_view()),
        (F.Text(), ["a", "", "é"], pa.large_string()),
        (F.Text(), [b"a", b"", b"c"], pa.binary()),
        (bytes, [b"a\0", b"\0\0", b"cd"], pa.binary(2)),
        (F.ClassLabel(names=["b", "a"]), ["a", "b", "a"], WORDS),
        ("uint64", [0, 2**64 - 1, 1], pa.uint64()),
        (INTEGER, [1, None, 2**63 - 1], pa.int64()),
        ("int8", [1, 2, 3], pa.decimal128(5, 2)),
        (TEXT, [None] * 3, pa.null()),
        (F.Sequence(int), [[], [], []], pa.list_(pa.null())),
        (F.Sequence(int), [[], [], []], pa.list_(pa.int8(), 0)),
        (F.Sequence(int), [[1], [], [2, 3]], pa.large_list(pa.int8())),
        (F.Sequence(int, optional=True), [[1], None, [2, 3]], pa.list_view(pa.int8())),
        (F.Sequence(int, optional=True), [[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)),
        (F.Sequence(TEXT, optional=True), [["a"], None, [None]], pa.list_(pa.string_view(), 1)),
        (F.Sequence(F.Text()), [["a"], ["b"], []], pa.list_(WORDS)),
        (INTEGER, [1, 1, None, None, 2], pa.run_end_encoded(pa.int32(), pa.int64())),
        (
            F.FeaturesDict({"a": TEXT}, optional=True),
            [{"a": "x"}, None, {"a": None}, {"a": "y"}],
            pa.struct({"a": pa.string_view()}),
        ),
    ],
)
def test_every_type(connector, values, kind):
    check_every_form(connector, pa.array(values, kind), values)


def test_list_views_that_overlap_and_run_backwards():
    starts, sizes = (pa.array(numbers, pa.int32()) for numbers in ([2, 0, 1], [1, 2, 2]))
    views = pa.ListViewArray.from_arrays(starts, sizes, pa.array([1, 2, 3]))
    check_every_form(F.Sequence(int), views, [[3], [1, 2], [2, 3]])


def test_maps_and_unions():
    maps = pa.array([[], [("a", 1)], None], pa.map_(pa.string(), pa.int8()))
    pairs = F.Sequence({"key": F.Text(), "value": int}, optional=True)
    check_every_form(pairs, maps, [[], [{"key": "a", "value": 1}], None])
    members = [pa.array([1, 2]), pa.nulls(2, pa.int8())]
    union = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), members)
    check_every_form(INTEGER, union, [1, None])


def test_chunks_whose_dictionaries_arrow_cannot_join():
    codes = pa.array([99, 100], pa.int8())
    words = ([*(f"{letter}{n}" for n in range(100)), None] for letter in "ab")
    chunks = [pa.DictionaryArray.from_arrays(codes, pa.array(w, pa.string_view())) for w in words]
    expected = column_records(TEXT, ["a99", None, "b99", None])
    assert column_records(TEXT, pa.chunked_array(chunks)) == expected
    assert column_records(TEXT, pa.chunked_array([], WORDS)) == []


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_axis_i_of_a_tensor_is_the_stored_axis_that_its_permutation_names(order):
    stored = np.arange(72).reshape(3, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=order)
    flat = pa.FixedSizeListArray.from_arrays(pa.array(stored.ravel()), 24)
    tensors = [tensor.transpose(order) for tensor in stored]
    for shape in (tensors[0].shape, (None, None, None)):
        connector = F.Tensor(shape=shape, dtype=int)
        check_every_form(connector, pa.ExtensionArray.from_storage(kind, flat), tensors)


def test_tensors_of_booleans_pixels_and_nulls():
    def tensors(values, kind, shape):
        flat = pa.array(values, pa.list_(kind, 2))
        return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(kind, shape), flat)

    flags = [[True, False], None, [False, False]]
    pair = F.Tensor(shape=(2,), dtype=bool, optional=True)
    check_every_form(pair, tensors(flags, pa.bool_(), [2]), flags)
    pictures = tensors([[1, 2], [3, 4]], pa.uint8(), [1, 2])
    check_every_form(F.Image(shape=(1, 2, 1)), pictures, [[[1, 2]], [[3, 4]]])
    with pytest.raises(rl.ExampleError, match=r"x\[1\].*found None"):
        column_records(F.Tensor(shape=(2,), dtype=float), tensors([[1, None]], pa.float32(), [2]))


@pytest.mark.parametrize(
    ("connector", "values", "path"),
    [
        (int, [0, 1, None], "x"),
        ("float32", [0.0, 1.0, None], "x"),
        (F.Text(), ["", "a", None], "x"),
        (F.Sequence(int), [[], [1], None], "x"),
        (F.Sequence("float32"), [[], [1.0], [1.0, None]], "x[1]"),
        ({"a": int}, [{"a": 1}, {"a": 1}, None], "x"),
        ("uint8", [0, 1, 256], "x"),
    ],
)
def test_a_null_or_a_bad_value_is_placed(connector, values, path):
    with pytest.raises(rl.ExampleError) as caught:
        column_records(connector, pa.array(values)[1:])
    assert (caught.value.index, caught.value.feature) == (1, path)


@pytest.mark.parametrize("connector", [F.Text(), F.ClassLabel(names=["a"])])
def test_strings_that_arrow_never_checked(connector):
    with pytest.raises(rl.ExampleError, match="0xff") as caught:
        column_records(connector, pa.array([b"a", b"\xff"]).view(pa.string()))
    assert caught.value.index == 1


def test_a_struct_with_a_repeated_name():
    with pytest.raises(rl.ExampleError, match="repeated"):
        column_records({"a": int}, pa.StructArray.from_arrays([[1], [2]], ["a", "a"]))


class Exported:
    """As in Polars: a stream for Arrow, and an array for NumPy in which a null is NaN."""

    def __init__(self, data):
        self.__arrow_c_stream__, self._data = data.__arrow_c_stream__, data
        if isinstance(data, pa.Table):
            self.columns = data.column_names

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._data)


def test_another_librarys_columns_and_tables_keep_their_nulls():
    table, optional = pa.table({"a": [0.5, None]}), F.Scalar("float32", optional=True)
    for connector, data in ((optional, table["a"]), ({"a": optional}, table)):
        many = F.Sequence(connector)
        assert record_of(many, Exported(data)) == record_of(many, data.to_pylist())
        assert column_records(connector, Exported(data)) == column_records(connector, data)


def test_scalars():
    values = [2**63 - 1, None]
    assert column_records(INTEGER, list(pa.array(values))) == column_records(INTEGER, values)
    assert record_of(F.Text(), pa.scalar("é")) == record_of(F.Text(), "é")
    refusal(int, pa.scalar(None, pa.int64()))
