"""`encoding="tensor_proto"`, judged by TensorFlow's own serializer and parser."""

import json

import numpy as np
import pytest
import tensorflow as tf

import recordloom as rl
from recordloom import features as F
from recordloom.cli import main
from recordloom.features.schema.dtypes import as_dtype
from recordloom.records.example.tensor_protos import WIRE_TYPES
from recordloom.testing import check_connector
from support.foreign import example, save, strings
from support.values import plain

pytestmark = pytest.mark.filterwarnings("ignore:.*TFDS reads each tensor as its bytes")


def proto(shape, dtype):
    return F.Tensor(shape=shape, dtype=dtype, encoding="tensor_proto")


def array_of(shape, dtype):
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    if dtype == "string":
        return np.array([b"\xff" * n for n in numbers.flat], object).reshape(shape)
    if np.issubdtype(as_dtype(dtype), np.integer):
        limits = np.iinfo(dtype)
        return np.array([limits.max, limits.min, 1], dtype)[numbers % 3]
    return (numbers % 3 * (-1.5 + 2j if "complex" in dtype else -1.5)).astype(as_dtype(dtype))


def serialized(array):
    return tf.io.serialize_tensor(array).numpy()


def listed(dtype, shape, **values):
    message = tf.make_tensor_proto(0)
    message.ClearField("int_val")
    message.dtype = tf.as_dtype(dtype).as_datatype_enum
    for size in shape:
        message.tensor_shape.dim.add(size=size)
    message.MergeFrom(type(message)(**values))
    return message.SerializeToString()


def read_by_both(feature, stored):
    features = F.FeaturesDict({"x": feature})
    record = example({"x": strings(stored)})
    found = np.asarray(features.deserialize_example_np(record)["x"], feature.dtype)
    assert plain(features.deserialize_example(record)["x"]) == plain(found)
    return found


@pytest.mark.parametrize("dtype", WIRE_TYPES)
def test_every_dtype_is_stored_as_tensorflow_stores_it(dtype):
    for shape in [(), (0,), (2, 0, 3), (3, 50)]:
        feature, array = proto((None,) * len(shape), dtype), array_of(shape, dtype)
        theirs = serialized(tf.constant(array, dtype))
        record = F.FeaturesDict({"x": feature}).serialize_example({"x": array})
        assert record == example({"x": strings(theirs)})
        found = read_by_both(feature, theirs)
        assert (found.shape, found.tolist()) == (shape, np.asarray(array).tolist())


@pytest.mark.parametrize("dtype", WIRE_TYPES)
def test_the_typed_lists_read_as_in_tensorflow(dtype):
    for values, shape in [(array_of((), dtype), ()), (array_of((2,), dtype), (2, 2))]:
        stored = tf.make_tensor_proto(values, dtype, shape).SerializeToString()
        expected = plain(tf.io.parse_tensor(stored, dtype))
        assert read_by_both(proto(shape, dtype), stored).tolist() == expected
    zeros = listed(dtype, [3])
    assert read_by_both(proto((3,), dtype), zeros).tolist() == plain(tf.zeros(3, dtype))


def test_it_nests_and_batches_in_both_readers():
    arrays = [array_of(shape, "string") for shape in [(1, 2), (2, 1)]]
    check_connector(proto((None, None), "string"), [(a, a) for a in arrays], refused=[1.5])


@pytest.mark.parametrize(
    "stored, message",
    [
        (b"", "expected a serialized TensorProto, found other bytes"),
        (b"\x08\x04\x12\x09", "expected a serialized TensorProto, found other bytes"),
        (listed("int8", [2]), r"dtype uint8 and shape \(None,\), found dtype int8"),
        (listed("uint8", [2, 2]), r"found dtype uint8 and shape \(2, 2\)"),
        (listed("uint8", [-1]), "shape is unknown"),
        (listed("qint8", [1]), "unsupported dtype number 11"),
        (listed("uint8", [2], tensor_content=b"abc"), "cannot have 3 bytes"),
        (listed("uint8", [2], int_val=[1, 2, 3]), "cannot have 3 of int_val"),
        (listed("uint8", [2], float_val=[1]), "cannot have values in float_val"),
        (listed("uint8", [2], int_val=[300]), "300"),
        (listed("uint8", [2**40], int_val=[1]), "claims more than"),
    ],
)
def test_a_bad_tensor_is_refused_with_its_place(tmp_path, stored, message):
    good = serialized(np.ones(2, np.uint8))
    path = save(tmp_path / "a", [{"x": strings(value)} for value in (good, good, stored)])
    dataset = rl.load(path, features={"x": proto((None,), "uint8")})
    with pytest.raises(rl.Error, match=f"record 2.*'x'.*{message}"):
        list(dataset)
    with pytest.raises(tf.errors.OpError, match=f"record 2.*'x'.*{message}"):
        list(dataset.as_tf(3))


def test_a_claimed_size_is_refused_before_it_is_allocated(tmp_path):
    record = example({"x": strings(listed("complex128", [2**31], dcomplex_val=[1, 2]))})
    features = F.FeaturesDict({"x": proto((None,), "complex128")})
    with pytest.raises(rl.LimitError, match="batch_bytes"):
        features.deserialize_example_np(record)
    with pytest.raises(tf.errors.InvalidArgumentError, match="batch_bytes"):
        tf.function(features.deserialize_example)(record)


@pytest.mark.parametrize("stored", [listed("int8", [2]), listed("uint8", []), listed("uint8", [3])])
def test_a_graph_checks_the_dtype_and_the_shape(stored):
    features = F.FeaturesDict({"x": proto((2,), "uint8")})
    with pytest.raises(tf.errors.InvalidArgumentError, match="expected a TensorProto of dtype"):
        features.deserialize_example(example({"x": strings(stored)}))


@pytest.fixture
def theirs(tmp_path):
    def record(n):
        frame = serialized(np.full((n, 2), n, np.float16))
        rare = {"rare": strings(serialized(np.int64(n)))} if n % 2 else {}
        return {"one": strings(frame), "two": strings(frame, frame), "id": strings("a")} | rare

    return save(tmp_path / "theirs.tfrecord", map(record, range(1, 4)))


def test_tensors_are_inferred_only_on_request(theirs, tmp_path):
    assert rl.load(theirs).features["one"] == F.Scalar(bytes)
    dataset = rl.load(theirs, parse_tensors=True)
    frame = proto((None, 2), "float16")
    assert dataset.features == F.FeaturesDict(
        {
            "id": F.Text(),
            "one": frame,
            "rare": proto((), "int64").replace(optional=True),
            "two": F.Sequence(frame, 2),
        }
    )
    assert plain(next(iter(dataset.as_tf(2)))["one"]) == [[[1, 1]], [[2, 2], [2, 2]]]
    rl.write(tmp_path / "copy", {"train": dataset})
    messages = [
        list(map(tf.train.Example.FromString, rl.load(path).records()))
        for path in (theirs, tmp_path / "copy")
    ]
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    "other, reason",
    [(b"text", "only some of its values"), (listed("int8", []), "int8 and rank 0")],
)
def test_strings_that_no_tensor_holds_stay_bytes(tmp_path, other, reason):
    path = save(tmp_path / "a", [{"x": strings(listed("int32", [2]))}, {"x": strings(other)}])
    with pytest.warns(rl.DataWarning, match=reason):
        assert rl.load(path, parse_tensors=True)[1] == {"x": other}


def test_info_points_them_out(theirs, capsys):
    def run(*words):
        with pytest.raises(SystemExit, match="0"):
            main([*words, str(theirs)])
        return capsys.readouterr().out

    assert "a serialized float16 tensor of shape (None, 2)" in run("info")
    assert "--parse-tensors" in run("info")
    assert "serialized" not in run("info", "--parse-tensors")
    assert json.loads(run("cat", "-n1", "--parse-tensors"))["one"] == [[1, 1]]


def test_parse_tensors_needs_a_schema_to_infer(theirs, tmp_path):
    rl.write(tmp_path / "ours", {"train": [{"x": 1}]}, features={"x": "int64"})
    for path, options in [
        (theirs, {"parse_tensors": "no"}),
        (theirs, {"parse_tensors": True, "features": {"id": str}}),
        (tmp_path / "ours", {"parse_tensors": True}),
    ]:
        with pytest.raises(rl.UsageError, match="parse_tensors"):
            rl.load(path, **options)


def test_tfds_reads_the_bytes_and_the_write_says_so(tmp_path):
    import tensorflow_datasets as tfds

    features = {"x": proto((None,), "int16"), "y": F.Audio(dtype="int16", encoding="tensor_proto")}
    with pytest.warns(rl.DataWarning, match="tf.io.parse_tensor"):
        rl.write(tmp_path / "a", {"train": [{"x": [1, 2], "y": [3]}]}, features=features)
    [found] = tfds.builder_from_directory(tmp_path / "a").as_dataset(split="train")
    assert [plain(tf.io.parse_tensor(found[key], tf.int16)) for key in "xy"] == [[1, 2], [3]]
