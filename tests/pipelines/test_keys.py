import tracemalloc

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines import keys as K
from recordloom.pipelines.key_matching import equal_pairs, first_occurrences, match_rows
from recordloom.pipelines.parsers.parser import Parser
from recordloom.records.record_batch import Records
from support.schemas import schemas_with_cases


def keys_of(connector, values):
    features = F.FeaturesDict({"x": connector})
    records = Records.of([features.serialize_example({"x": value}) for value in values])
    found = K.row_keys(features["x"], Parser(features).stored_column(records)["x"])
    assert (found.shape, found.dtype) == ((len(values), 2), np.uint64)
    return list(map(tuple, found.tolist()))


def tensor(*shape, dtype="int32", **options):
    return F.Tensor(shape=shape, dtype=dtype, **options)


OTHER_NAN = np.array([0xFFF8000000000123], np.uint64).view(np.float64)[0]


@pytest.mark.parametrize(
    ("left", "ours", "right", "theirs"),
    [
        ("int32", [0, -1, 7], "int64", None),
        ("uint64", [0, 2**63, 1], "float64", None),
        ("int64", [-(2**63), -3], "float32", None),
        ("bool", [True, False], "uint8", [1, 0]),
        ("bfloat16", [0.5, np.inf], "complex64", None),
        ("float32", [-0.0, np.nan], "float64", [0.0, OTHER_NAN]),
        (F.Text(), ["", "é"], F.Scalar(bytes), [b"", "é".encode()]),
        (F.ClassLabel(names=["a", "b"]), ["a", "b", -1], F.ClassLabel(names=[*"cba"]), None),
        (F.ClassLabel(names=["a", "b"]), ["a", "b"], F.Text(), None),
        (F.ClassLabel(num_classes=3), [2, 0], "int8", None),
        (F.Scalar("int8", optional=True), [1, 2], "int8", None),
        (F.Sequence("int64"), [[], [1, 2]], tensor(None, encoding="zlib"), None),
        (tensor(None, None), [[[1], [2]], [[1, 2]], [[]]], F.Sequence(F.Sequence("int8")), None),
        (tensor(2, 1), [[[1], [2]]], tensor(2, None), None),
        ({"a": "int8", "b": F.Text()}, [{"a": 1, "b": "x"}], {"b": bytes, "a": "int64"}, None),
    ],
)
def test_equal_meaning_gives_equal_keys(left, ours, right, theirs):
    K.require_comparable(F.FeaturesDict({"x": left}), F.FeaturesDict({"x": right}))
    assert keys_of(left, ours) == keys_of(right, theirs or ours)


@pytest.mark.parametrize(
    ("connector", "values"),
    [
        (
            F.Scalar("float64", optional=True),
            [None, 0, np.nan, np.inf, -np.inf, 5e-324, 1, 2.0**64],
        ),
        ("int64", [2**53, 2**53 + 1, -1, 1]),
        ("complex64", [1, 1j, 1 + 1j, -1j]),
        (F.Text(optional=True), [None, "", "\0", "a", "a\0"]),
        (F.ClassLabel(names=["-1", ""], optional=True), [None, -1, 0, 1]),
        (F.Sequence(F.Text()), [[], [""], ["", ""], ["ab"], ["a", "b"], ["b", "a"]]),
        (F.Sequence(F.Scalar("int8", optional=True), optional=True), [None, [], [None], [0]]),
        (F.Sequence(F.Sequence("int8")), [[], [[]], [[1], []], [[], [1]], [[1]]]),
        (tensor(None, None), [np.zeros(s) for s in [(0, 0), (0, 3), (0, 5), (3, 0), (1, 3)]]),
        ({"a": "int8", "b": "int8"}, [{"a": 1, "b": 2}, {"a": 2, "b": 1}]),
        (F.Image(), [np.full((2, 2, 3), shade, np.uint8) for shade in range(3)]),
    ],
)
def test_other_values_give_other_keys(connector, values):
    assert len(set(keys_of(connector, values))) == len(values)


def test_the_largest_unsigned_integer_is_not_minus_one():
    assert keys_of("uint64", [2**64 - 1]) != keys_of("int64", [-1])


def test_long_lists_have_the_keys_that_they_have_alone():
    rows = [np.arange(length) for length in (50_000, 0, 70_000, 3)]
    assert keys_of(tensor(None), rows) == [keys_of(tensor(None), [row])[0] for row in rows]


@settings(max_examples=40, deadline=None, phases=[Phase.generate], derandomize=True)
@given(schemas_with_cases())
def test_a_key_does_not_depend_on_the_rows_beside_it(drawn):
    schema, cases = drawn
    rows = [row for row, _ in cases]
    assert keys_of(schema, rows) == [keys_of(schema, [row])[0] for row in rows]
    assert keys_of(schema, []) == []


@pytest.mark.parametrize(
    "other", [F.Text(), F.Sequence("int64"), F.ClassLabel(names=["a"]), {"id": "int64"}]
)
def test_features_that_cannot_be_equal_are_refused(other):
    with pytest.raises(rl.SchemaError, match="'id' cannot be compared: one side holds numbers"):
        K.require_comparable(F.FeaturesDict({"id": "int64"}), F.FeaturesDict({"id": other}))


def pieces(keys):
    return np.array_split(np.array(keys, np.uint64).reshape(-1, 2), 3)


_keys = st.lists(st.tuples(st.sampled_from([0, 1, 2**64 - 1]), st.integers(2, 3)), max_size=12)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(_keys, _keys)
def test_searches_agree_with_plain_lists(left, right):
    firsts = [at for at, key in enumerate(left) if key not in left[:at]]
    assert first_occurrences(pieces(left)).tolist() == firsts
    matches = match_rows(pieces(left), pieces(right))
    assert matches.rows.tolist() == [right.index(key) if key in right else -1 for key in left]
    assert matches.repeated.tolist() == [at for at, key in enumerate(right) if key in right[:at]]
    missing = tuple(K.MISSING_KEY.tolist())
    pairs = [[i, j] for i, a in enumerate(left) for j, b in enumerate(right) if a == b != missing]
    assert equal_pairs(pieces(left), pieces(right)).tolist() == pairs


@pytest.mark.parametrize("search", [match_rows, equal_pairs])
def test_a_search_holds_at_most_40_bytes_a_row(search):
    def side():
        for start in range(0, 100_000, 1000):
            yield K.row_keys(F.Scalar("int64"), np.arange(start, start + 1000))

    tracemalloc.start()
    try:
        search(side(), side())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= 40 * 200_000
