"""What one batch may decode or be padded to, and that a refusal comes before the allocation."""

import gzip
import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordloom as rl
from recordloom import features as F
from support.capped import run_capped
from support.examples import header
from support.foreign import example, ints, save, strings
from support.media import png_of, recorded, saved

ZEROS = np.zeros((100, 100, 3), np.uint8)
SILENCE = np.zeros(7500, np.float32)
LAZY = {"dtype": "float32", "lazy_decode": True}
# Each value decodes to 30,000 bytes.
DECODED = {
    "png": (F.Image(), ZEROS),
    "jpeg": (F.Image(), saved(ZEROS, "JPEG")),
    "jpeg with fill bytes": (F.Image(), saved(ZEROS, "JPEG").replace(b"\xff\xdb", b"\xff\xff\xdb")),
    "fixed picture": (F.Image(shape=(100, 100, 3)), ZEROS),
    "sound": (F.Audio(**LAZY), (SILENCE, 8000)),
    "video": (F.Video(), ZEROS.reshape(4, 25, 100, 3)),
    "zlib": (F.Tensor(shape=(100, 100, 3), dtype="uint8", encoding="zlib"), ZEROS),
    "zlib of any length": (F.Tensor(shape=(None,), dtype="float32", encoding="zlib"), SILENCE),
    "zlib and shape": (F.Tensor(shape=(None, None, 3), dtype="uint8", encoding="zlib"), ZEROS),
    "bytes": (F.Tensor(shape=(None,), dtype="float32", encoding="bytes"), SILENCE),
}


def written(path, feature, values):
    rl.write(path, {"train": [{"x": value} for value in values]}, features={"x": feature})
    return path


def deflated_zeros(megabytes):
    """A zlib stream, made by repeating one block."""
    deflater = zlib.compressobj()
    first, block = (
        deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    checksum = (megabytes * 2**20 % 65521) << 16 | 1
    return first + block * (megabytes - 1) + b"\x03\x00" + checksum.to_bytes(4)


def assert_refused_in_both_readers(dataset, size, **options):
    import tensorflow as tf

    with pytest.raises(rl.LimitError, match=r"feature 'x.*Limits\(batch_bytes="):
        next(dataset.batches(size, **options))
    with pytest.raises((rl.LimitError, tf.errors.OpError), match=r"Limits\(batch_bytes="):
        next(iter(dataset.as_tf(batch_size=size, **options)))


@pytest.mark.filterwarnings("ignore:.*TFDS would decode")
@pytest.mark.parametrize("name", DECODED)
def test_a_batch_decodes_to_the_limit_and_no_further(tmp_path, name):
    feature, value = DECODED[name]
    dataset = rl.load(
        written(tmp_path / "d", feature, [value] * 8), limits=rl.Limits(batch_bytes=120_000)
    )
    assert [len(batch["x"]) for batch in dataset.batches(4, pad=False)] == [4, 4]
    assert [batch["x"].shape[0] for batch in dataset.as_tf(batch_size=4)] == [4, 4]
    assert_refused_in_both_readers(dataset, 5)


@pytest.mark.parametrize(
    ("feature", "file"),
    [
        (F.Image(shape=(None, None, None)), saved(ZEROS, "WEBP")),
        (F.Audio(**LAZY), recorded(SILENCE, format="FLAC")),
        (F.Audio(**LAZY, sample_rate=8000, resample=True), recorded(SILENCE[:750], 800)),
    ],
    ids=["webp", "flac", "resampled"],
)
def test_the_refusal_names_the_record_that_passes_the_limit(tmp_path, feature, file):
    save(tmp_path / "a.tfrecord", [example({"x": strings(file)})] * 8)
    limits = rl.Limits(batch_bytes=120_000)
    dataset = rl.load(tmp_path / "a.tfrecord", features={"x": feature}, limits=limits)
    with pytest.raises(rl.LimitError, match=r"record 4.*240,000 bytes"):
        next(dataset.batches(8))


@pytest.mark.parametrize(
    ("feature", "values", "pad"),
    [
        (F.Sequence(F.Sequence("int64")), [[[1] * 200] + [[]] * 200], True),
        (F.Sequence("string"), [["a"]], 100_000),
        (F.Tensor(shape=(None, None), dtype="uint8"), [np.ones((1, 400)), np.ones((400, 1))], True),
        (F.Tensor(shape=(None, None), dtype="uint8"), [np.ones((100_000, 0))], False),
        (F.Tensor(shape=(100_000,), dtype="int64", optional=True), [None], False),
        (F.Sequence(F.Sequence("int64"), 100_000, optional=True), [None], False),
    ],
)
def test_padding_filler_and_empty_rows_count(tmp_path, feature, values, pad):
    path = written(tmp_path / "d", feature, values)
    assert len(next(rl.load(path).batches(2, pad=pad))["x"]) == len(values)
    assert_refused_in_both_readers(rl.load(path, limits=rl.Limits(batch_bytes=10**5)), 2, pad=pad)


def test_padded_features_count_together(tmp_path):
    rl.write(
        tmp_path / "d",
        {"train": [{"w": [1], "x": [1]}]},
        features=dict.fromkeys("wx", F.Sequence("int64")),
    )
    dataset = rl.load(tmp_path / "d", limits=rl.Limits(batch_bytes=1000))
    assert next(dataset.batches(1, pad={"x": 100}))["x"].shape == (1, 100)
    assert_refused_in_both_readers(dataset, 1, pad=100)


def test_decoded_features_count_together(tmp_path):
    features = {"w": DECODED["zlib"][0], "x": F.Image()}
    rl.write(tmp_path / "d", {"train": [{"w": ZEROS, "x": ZEROS}] * 8}, features=features)
    dataset = rl.load(tmp_path / "d", limits=rl.Limits(batch_bytes=120_000))
    assert len(list(dataset.batches(2))) == len(list(dataset.as_tf(batch_size=2))) == 4
    assert len(list(dataset.select(["w"]).as_tf())) == 8
    assert_refused_in_both_readers(dataset, 3)


def test_a_ragged_keeps_the_limit_that_it_was_read_with(tmp_path):
    path = written(tmp_path / "d", F.Sequence("int64"), [[1], []])
    rows = next(rl.load(path, limits=rl.Limits(batch_bytes=160)).batches(2))["x"]
    assert rows.to_padded([10]).shape == (2, 10)
    for same in (rows, rows[:], pickle.loads(pickle.dumps(rows))):
        with pytest.raises(rl.LimitError, match="176 bytes"):
            same.to_padded([11])


REFUSALS = """
def refused(read):
    try:
        read()
    except Exception as error:
        print(type(error).__name__, " ".join(str(error).split()))
    else:
        print("read")
"""


@pytest.fixture
def bombs(tmp_path):
    """For each small file that claims gigabytes: how to load it, and how to batch it."""
    huge_png = png_of(9000, 9000, 1, 0, [bytes(1125)] * 9000)
    zeros, pair = strings(deflated_zeros(600)), "shape=(None, None), dtype='uint8'"
    nested = {"x/ragged_flat_values": ints(*[1] * 200_000)}
    nested["x/ragged_row_lengths_0"] = ints(200_000, *[0] * 200_000)
    cases = [
        ({"x/shape": ints(2**31, 0), "x/value": strings(b"")}, 1, f"Tensor({pair})", False),
        ({"x/shape": ints(2**31, 0), "x/value": strings(b"")}, 1, f"Tensor({pair})", True),
        ({"x/shape": ints(2**40, 2**40), "x/value": strings(b"")}, 1, f"Tensor({pair})", False),
        (nested, 1, "Sequence(F.Sequence('int64'))", True),
        ({"x": ints(1)}, 1, "Sequence('int64')", 10**12),
        ({"x": strings(huge_png)}, 64, "Image()", False),
        ({"x": strings(*[huge_png] * 64)}, 1, "Video()", False),
        ({"x": zeros}, 16, "Tensor(shape=(600, 2**20), dtype='uint8', encoding='zlib')", False),
        ({}, 64, "Tensor(shape=(2**30,), dtype='int64', optional=True)", False),
        ({"x": zeros}, 1, "Tensor(shape=(4,), dtype='uint8', encoding='zlib')", False),
        ({"x": zeros}, 1, "Tensor(shape=(2**20,), dtype='uint8', encoding='zlib')", False),
        ({"x/shape": ints(2, 2), "x/value": zeros}, 1, f"Tensor({pair}, encoding='zlib')", False),
    ]
    loads = []
    for at, (stored, count, feature, pad) in enumerate(cases):
        save(path := tmp_path / f"{at}.tfrecord", [example(stored)] * count)
        loads.append(f"(rl.load({str(path)!r}, features={{'x': F.{feature}}}), {pad})")
    return f"[{', '.join(loads)}]"


def test_small_files_that_claim_gigabytes_are_refused_in_numpy(bombs):
    code = f"""
        for dataset, pad in {bombs}:
            refused(lambda: next(dataset.batches(64, pad=pad)))
        refused(lambda: rl.Ragged(np.ones(1), [0, 1]).to_padded([10**30]))
        refused((empty := rl.Ragged(np.empty((2**31, 0)), [0, 2**31])).tolist)
        repr(empty)
    """
    outcome = run_capped(code, setup=REFUSALS, megabytes=500, cpu_seconds=10)
    errors = [line.split()[0] for line in outcome.output.splitlines()]
    assert errors == ["LimitError"] * 9 + ["MismatchError"] * 3 + ["LimitError"] * 2
    assert outcome.error is None
    assert outcome.added_megabytes < 150


def test_small_files_that_claim_gigabytes_are_refused_in_tf_data(bombs):
    code = f"""
        for dataset, pad in {bombs}:
            refused(lambda: next(iter(dataset.as_tf(batch_size=64, pad=pad))))
    """
    outcome = run_capped(code, setup="import tensorflow\n" + REFUSALS, megabytes=2000)
    reasons = ["batch_bytes"] * 2 + ["shape claims"] + ["batch_bytes"] * 6 + ["inflates to"] * 3
    for line, reason in zip(outcome.output.splitlines(), reasons, strict=True):
        assert reason in line
    assert outcome.added_megabytes < 300


def test_a_tensor_of_unknown_length_is_measured_before_it_is_kept(tmp_path):
    save(path := tmp_path / "a.tfrecord", [example({"x": strings(deflated_zeros(200))})] * 3)
    code = f"""
        features = {{"x": F.Tensor(shape=(None,), dtype="uint8", encoding="zlib")}}
        dataset = rl.load({str(path)!r}, features=features, limits=rl.Limits(batch_bytes=2**29))
        print(dataset[0]["x"].shape)
        next(dataset.batches(3))
    """
    outcome = run_capped(code, megabytes=450)
    assert (outcome.output, outcome.error) == (f"({200 * 2**20},)\n", "LimitError")


@pytest.mark.parametrize("on_damage", ["raise", "skip"])
def test_a_gzip_file_is_refused_for_the_record_that_it_claims(tmp_path, on_damage):
    path = tmp_path / "a.tfrecord.gz"
    path.write_bytes(gzip.compress(header(2000 * 2**20)) + gzip.compress(bytes(2**20)) * 2000)
    code = f"""
        limits = rl.Limits(decompressed_bytes=50 << 20)
        list(rl.load({str(path)!r}, limits=limits, on_damage={on_damage!r}))
    """
    outcome = run_capped(code, megabytes=300, cpu_seconds=5)
    assert outcome.error == "LimitError"
    assert "record 0" in outcome.message and "decompressed_bytes" in outcome.message
    assert outcome.added_megabytes < 50


@given(
    st.lists(
        st.lists(st.tuples(*[st.sampled_from([0, 1, 3, 40])] * 2), max_size=3),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([(None, None, 2), (None, None, None), "lists"]),
)
def test_padding_puts_each_value_in_its_place(sizes, shape):
    from recordloom.features.columns.backends import NUMPY
    from recordloom.features.columns.to_batch import to_batch
    from recordloom.records.record_batch import Records

    lists = F.Sequence(F.Sequence(F.Tensor(shape=(2,), dtype="int32")))
    item = lists if shape == "lists" else F.Tensor(shape=shape, dtype="int32")
    features = F.FeaturesDict({"x": F.Sequence(item)})
    rows = [[np.arange(1, 2 * h * w + 1).reshape(h, w, 2) for h, w in row] for row in sizes]
    records = Records.of([features.serialize_example({"x": row}) for row in rows])
    found = to_batch(features.decode_batch(records), NUMPY, True)["x"]
    expected = np.zeros_like(found)
    for at, row in enumerate(rows):
        for position, array in enumerate(row):
            if array.size:
                expected[at, position, : len(array), : array.shape[1]] = array
    np.testing.assert_array_equal(found, expected)
    every = [size for row in sizes for size in row]
    tallest, widest = max([0, *(h for h, _ in every)]), max([0, *(w for h, w in every if h)])
    assert found.shape[:4] == (len(rows), max(map(len, rows)), tallest, widest)


def test_padding_pictures_allocates_only_the_result(tmp_path):
    import tracemalloc

    pictures = [np.zeros((200 + at, 300 - at, 3), np.uint8) for at in range(16)]
    rows = next(rl.load(written(tmp_path / "d", F.Image(), pictures)).batches(16))["x"]
    tracemalloc.start()
    try:
        size = rows.to_padded().nbytes
        assert tracemalloc.get_traced_memory()[1] < 1.05 * size
    finally:
        tracemalloc.stop()
