"""What goes in comes out, or the write is refused."""

import decimal
import fractions
import warnings

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features.schema.dtypes import as_dtype
from support.connectors import refusal, through
from support.schemas import FLOATS, INTEGERS, NUMBERS

ENCODINGS = [None, "bytes", "zlib"]


def test_float64_is_exact():
    assert through(F.Scalar("float64"), 1700000000.123) == 1700000000.123
    assert through(float, 5e-324) == 5e-324


def test_float64_stored_as_float32_warns_once_for_a_write(tmp_path):
    features = {"x": F.Scalar("float64", encoding="none")}
    with pytest.warns(rl.DataWarning, match="digits were lost") as caught:
        rl.write(tmp_path / "d", {"train": ({"x": 0.1} for _ in range(20_000))}, features=features)
    assert len(caught) == 1
    assert rl.load(tmp_path / "d")[0]["x"] == np.float32(0.1)
    with warnings.catch_warnings(action="error"):
        assert through(features["x"], 0.5) == 0.5
    assert "does not fit" in refusal(features["x"], 1e39)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", 1e39),
        ("float16", 7e4),
        ("bfloat16", -1e39),
        ("complex64", 1e39j),
        ("float64", 10**400),
        ("float64", decimal.Decimal("1e400")),
        ("float32", 1j),
    ],
)
def test_a_float_that_overflows_is_refused(dtype, value):
    assert "does not fit" in refusal(dtype, value)
    assert "does not fit" in refusal(F.Sequence(dtype), np.array([0, value]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_floats_are_kept(dtype):
    found = through(F.Sequence(dtype), [np.inf, -np.inf, np.nan, -0.0]).astype(float)
    assert repr(found.tolist()) == "[inf, -inf, nan, -0.0]"


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool"])
@pytest.mark.parametrize("value", [3.9, 0.5, "12", b"1", np.nan, np.inf, 1j, [1], None, {}])
def test_what_is_no_whole_number_is_refused(dtype, value):
    refusal(dtype, value)
    assert "x[1]" in refusal(F.Sequence(dtype), [0, value])


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_integers_are_exact_to_their_limits_and_never_wrap(dtype, encoding):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    tensor = F.Tensor(shape=(None,), dtype=dtype, encoding=encoding)
    found = through(tensor, [low, high, 3.0, True, np.float32(2), fractions.Fraction(4, 2)])
    assert (found.dtype, found.tolist()) == (dtype, [low, high, 3, 1, 2, 2])
    for outside in (low - 1, high + 1):
        assert str(outside) in refusal(tensor, [0, outside])
        refusal(tensor, np.array([outside]))
    refusal(tensor, np.array([float(high + 1)]))


@pytest.mark.parametrize("source", NUMBERS)
@pytest.mark.parametrize("target", NUMBERS)
def test_arrays_of_every_dtype_convert_where_no_value_changes(source, target):
    array = np.array([0, 1, 1]).astype(as_dtype(source))
    for given in (array, list(array)):
        found = through(F.Sequence(target), given)
        assert (found.dtype.name, found.tolist()) == (target, [0, 1, 1])


def test_an_array_is_not_wrapped_into_a_narrow_dtype():
    assert "x[0]': 300 does not fit uint8" in refusal(F.Sequence("uint8"), np.array([300, -1]))
    assert "x[1]': -1 does not fit uint8" in refusal(F.Sequence("uint8"), np.array([30, -1]))
    refusal("bool", 2)


def test_large_integers_beside_other_numbers_stay_exact():
    big = 2**63 - 1
    assert through(F.Sequence("int64"), [big, 1.0]).tolist() == [big, 1]
    rows = [np.array([2**64 - 1], "uint64"), np.array([1], "int64"), np.array([2.0])]
    found = through(F.Sequence(F.Sequence("uint64")), rows)
    assert found.tolist() == [[2**64 - 1], [1], [2]]


@pytest.mark.parametrize(
    "connector", ["bool", "float32", "float64", str, F.Text(), F.ClassLabel(num_classes=2)]
)
def test_none_is_no_required_value(connector):
    assert "optional=True" in refusal(connector, None)


@pytest.mark.parametrize("dtype", ["int64", "float32"])
@pytest.mark.parametrize("value", [np.datetime64(1, "ns"), np.timedelta64(1, "ns"), "1.5"])
def test_times_and_text_are_no_numbers(dtype, value):
    refusal(dtype, value)
    refusal(F.Sequence(dtype), np.array([value]))


def test_strings_keep_their_zero_bytes():
    assert through(F.Sequence(bytes), [b"a\0", b"b\0\0"]).tolist() == [b"a\0", b"b\0\0"]
    assert through(F.Sequence(F.Text()), ["a\0", "é\0"]).tolist() == ["a\0", "é\0"]
    grid = F.Tensor(shape=(2, 2), dtype=str)
    for dtype in ("<U1", ">U1", "S1", object, getattr(np.dtypes, "StringDType", str)):
        found = through(grid, np.array([["a", "b"], ["c", ""]], dtype))
        assert found.tolist() == [[b"a", b"b"], [b"c", b""]]


@pytest.mark.parametrize("value", [1, 1.5, np.nan, ["a"], "\ud800", b"\xff"])
def test_text_takes_only_text(value):
    refusal(F.Text(), value)


def test_text_cut_inside_a_character_is_refused():
    assert "x[0]" in refusal(F.Sequence(F.Text()), [b"\xc3", b"\xa9"])


def test_a_string_is_not_a_list_of_characters():
    refusal(F.Sequence(F.Text()), "abc")
    refusal(F.Sequence("uint8"), b"abc")
    refusal(F.Sequence("int64"), {1, 2})


@pytest.mark.parametrize("dtype", ["i2", "u8", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(2, 3), (None, 3), (2, None), (None, None)])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_byte_order_and_memory_layout_do_not_reach_the_record(dtype, shape, encoding):
    features = F.FeaturesDict({"x": F.Tensor(shape=shape, dtype=dtype, encoding=encoding)})
    plain = np.arange(6).reshape(2, 3).astype(dtype)
    forms = [
        plain.astype(f">{dtype}"),
        np.asfortranarray(plain),
        np.repeat(plain, 2, axis=1)[:, ::2],
        plain[::-1, ::-1].copy()[::-1, ::-1],
        np.frombuffer(b"\0" + plain.tobytes(), dtype, offset=1).reshape(2, 3),
        np.ma.array(plain),
        plain.view(np.matrix),
        memoryview(plain),
        plain.tolist(),
        list(plain),
    ]
    record = features.serialize_example({"x": plain})
    assert [features.serialize_example({"x": form}) for form in forms] == [record] * len(forms)
    assert features.encode_batch([{"x": x} for x in forms]).to_pylist() == [record] * len(forms)
    assert features.deserialize_example_np(record)["x"].tolist() == plain.tolist()


@pytest.mark.parametrize("shape", [(2, 3), (None, 3), (2, None), (None, None)])
@pytest.mark.parametrize("value", [1, [1, 2, 3], np.zeros((2, 3, 1)), [[1, 2, 3], [1]]])
def test_a_wrong_shape_is_refused(shape, value):
    assert "expected" in refusal(F.Tensor(shape=shape, dtype="int32"), value)


def test_a_wrong_shape_is_named_beside_the_right_one():
    message = refusal(F.Tensor(shape=(2, 3), dtype="int32"), np.zeros((3, 2)))
    assert "expected shape (2, 3), found shape (3, 2)" in message


def test_bounds_are_enforced():
    share = F.Scalar("float32", minimum=0, maximum=0.1)
    assert through(share, 0.1) == np.float32(0.1)
    assert "maximum" in refusal(share, 0.11)
    refusal(share, np.nan)
    point = F.Tensor(shape=(None, 2), dtype="int8", minimum=[0, 10])
    assert through(point, [[0, 10]]).tolist() == [[0, 10]]
    assert "9 is outside the minimum, 10" in refusal(point, [[0, 10], [9, 9]])


def test_a_misspelt_key_names_both_keys():
    message = refusal({"label": int, "image": int}, {"lable": 1, "image": 1})
    assert "missing key 'label'; unexpected key 'lable' (did you mean 'label'?)" in message
    assert "'nots'" in refusal({"note": F.Text(optional=True)}, {"nots": "a"})


def test_labels():
    label = F.ClassLabel(names=["cat", "dog"])
    given = ["dog", b"cat", np.str_("dog"), 1.0, np.uint8(0), -1, np.array("dog")]
    assert through(F.Sequence(label), given).tolist() == [1, 0, 1, 1, 0, -1, 1]
    for wrong in (1.7, 2, -2, "bird", "1", b"\xff", [0]):
        assert "x[1]" in refusal(F.Sequence(label), ["cat", wrong])
    for wrong in (-1, 2, 0.5):
        with pytest.raises(rl.Error, match="no name"):
            label.int2str(wrong)
    assert through(F.ClassLabel(num_classes=3), "2") == 2
    assert "no classes" in refusal(F.ClassLabel(), 0)


def test_names_that_are_digits_are_names():
    assert through(F.Sequence(F.ClassLabel(names=["1", "0"])), ["1", 1]).tolist() == [0, 1]


def test_a_names_file_as_an_editor_saves_it(tmp_path):
    (tmp_path / "names").write_bytes("\ufeffcat \r\n\r\nchien é\r\n".encode())
    assert F.ClassLabel(names_file=tmp_path / "names").names == ["cat", "chien é"]


@pytest.mark.parametrize(
    "box",
    [
        [0, 0, 1, 1],
        (0.0, 0, 1, 1),
        np.array([0, 0, 1, 1]),
        F.BBox(0, 0, 1, 1),
        {"xmax": 1, "ymax": 1, "xmin": 0, "ymin": 0},
    ],
)
def test_a_box_in_any_form(box):
    assert through(F.BBoxFeature(), box).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("bbox_format", "box", "clipped"),
    [
        ("REL_YXYX", [0, 0, 1.5, 1], [0, 0, 1, 1]),
        ("REL_XYXY", [0.5, 0, 0.25, 1], [0.5, 0, 0.5, 1]),
        ("YXYX", [-3, 0, 50, 60], [0, 0, 50, 60]),
        ("XYXY", [9, 0, 5, 60], [9, 0, 9, 60]),
        ("XYWH", [-3, 2, 10, -1], [0, 2, 7, 0]),
    ],
)
def test_a_bad_box_is_refused_unless_clipped(bbox_format, box, clipped):
    assert "a box" in refusal(F.BBoxFeature(bbox_format=bbox_format), box)
    clipping = F.BBoxFeature(bbox_format=bbox_format, clip=True)
    assert through(clipping, box).tolist() == clipped
    assert "finite" in refusal(clipping, [0, 0, np.nan, 1])


def test_translations():
    assert "language code" in refusal(F.TranslationVariableLanguages(), {1: "a"})
    assert through(F.Translation(["en", "de"]), {"en": "a", "de": "b"}) == {"de": "b", "en": "a"}
    many = F.TranslationVariableLanguages(["en", "fr"])
    found = through(many, {"fr": ["chatte", "chat"], "en": "cat"})
    assert found["language"].tolist() == ["en", "fr", "fr"]
    assert found["translation"].tolist() == ["cat", "chat", "chatte"]
    assert through(many, found)["translation"].tolist() == ["cat", "chat", "chatte"]
    as_tensorflow_reads = {"language": [b"en"], "translation": [b"cat"]}
    assert through(many, as_tensorflow_reads)["language"].tolist() == ["en"]
    assert "'de'" in refusal(many, {"de": "Katze"})
    assert "x/en" in refusal(many, {"en": 3})


def test_a_decoded_value_does_not_wrap_into_the_declared_dtype():
    class Doubled(F.FeatureConnector):
        storage, dtype = F.Scalar("int64"), np.dtype("int8")

        def decode_example_np(self, stored):
            return stored * 2

    assert through(Doubled(), 63) == 126
    with pytest.raises(rl.MismatchError, match="128 does not fit int8"):
        through(Doubled(), 64)
