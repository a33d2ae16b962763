import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines.order import read_plan
from recordloom.records.metadata.manifest import OWN_FOLDER
from support.media import saved
from support.numbered import FEATURES, flat_ids, ids_of, write_numbered
from support.values import plain

RGB = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore:these files can only be read in order")


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(read_plan, "_WINDOW_RECORDS", 24)


@pytest.fixture(
    scope="module",
    params=[(None, None), ("gzip", None), (None, FEATURES)],
    ids=["plain", "gzip", "decoded-in-python"],
)
def dataset(request, tmp_path_factory):
    path, (compression, features) = tmp_path_factory.mktemp("data") / "d", request.param
    write_numbered(path, 103, num_shards=4, compression=compression)
    return rl.load(path, features=features)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pad": True, "drop_remainder": True},
        {"pad": {"tokens": 12}, "select": {"tokens": "tokens", "labels": "objects/label"}},
        {"shuffle": True, "seed": 3, "repeat": 2, "shard": (1, 3)},
        {"shuffle": True, "seed": 3, "repeat": 3, "epoch": 2, "start": 14},
        {"shuffle": True, "seed": 3, "bucket_by": "tokens", "bucket_window": 4, "start": 5},
    ],
)
def test_batches_equal_those_of_numpy(dataset, options):
    pipeline, batches = dataset.as_tf(10, **options), dataset.batches(10, **options)
    assert len(pipeline) == len(batches)
    assert plain(list(pipeline)) == plain(list(batches))


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "seed": 1}, {"drop_remainder": True}])
def test_large_records_give_the_same_batches(tmp_path, options):
    rows = [{"n": n, "data": bytes([n]) * (5000 + n)} for n in range(23)]
    features = {"n": "int64", "data": F.Tensor(shape=(), dtype="bytes")}
    rl.write(tmp_path / "d", {"train": rows}, features=features, num_shards=3)
    dataset = rl.load(tmp_path / "d")
    assert plain(list(dataset.as_tf(5, **options))) == plain(list(dataset.batches(5, **options)))


def test_optional_numbers_of_every_dtype_keep_their_bits(tmp_path):
    names = ["bool", "float16", "float32", "float64", "complex64"]
    names += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    features = {name: F.Scalar(name, optional=True) for name in names}
    zeros, ones = ({name: np.array(n).astype(name)[()] for name in names} for n in (-0.0, 1))
    rl.write(tmp_path / "d", {"train": [{}, zeros, ones, {}, {}, {}]}, features=features)
    dataset = rl.load(tmp_path / "d")
    for found, expected in zip(dataset.as_tf(4), dataset.batches(4), strict=True):
        assert {key: value.numpy().tobytes() for key, value in found.items()} == {
            key: value.tobytes() for key, value in expected.items()
        }


def with_pictures(path, files, feature):
    """A dataset whose second record ends in the last of `files`, which no writer has checked."""
    stored = {"seen": {"frames": F.Sequence(F.Tensor(shape=(), dtype="bytes"))}}
    rows = [{"seen": {"frames": files[:-1]}}, {"seen": {"frames": files}}]
    rl.write(path, {"train": rows}, features=stored)
    return rl.load(path, features={"seen": {"frames": F.Sequence(feature)}})


@pytest.mark.parametrize("channels", [1, 3, None])
def test_unchecked_pictures_of_any_format_decode_as_in_numpy(tmp_path, channels):
    files = [saved(RGB, format) for format in ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP")]
    dataset = with_pictures(tmp_path / "d", files, F.Image(shape=(24, 32, channels)))
    assert plain(list(dataset.as_tf(2))) == plain(list(dataset.batches(2)))


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (saved(RGB, "JPEG")[:-100], "JPEG"),
        (saved(RGB)[:-100], "cut short"),
        (saved(RGB[:8], "JPEG"), r"found \(8, 32, 3\)"),
        (b"<html>", "expected a PNG"),
    ],
    ids=["cut JPEG", "cut PNG", "another size", "no picture"],
)
def test_a_bad_picture_is_an_error_that_names_record_and_feature(tmp_path, file, reason):
    dataset = with_pictures(tmp_path / "d", [saved(RGB), file], F.Image(shape=(24, 32, 3)))
    place = r"00000-of-00001, record 1, offset \d+, feature 'seen/frames'"
    with pytest.raises(tf.errors.OpError, match=f"{place}.*{reason}"):
        list(dataset.as_tf(2))


def test_garbage_that_only_decoding_finds_is_an_error_that_names_the_feature(tmp_path):
    file = bytearray(saved(RGB, "JPEG"))
    at = file.index(b"\xff\xc4") + 5
    file[at : at + 16] = b"\xfe" * 16
    dataset = with_pictures(tmp_path / "d", [bytes(file)], F.Image())
    with pytest.raises(tf.errors.OpError, match=r"feature\.seen/feature\.frames/"):
        list(dataset.as_tf(2))


def test_single_examples_have_dense_values(dataset):
    pipeline = dataset.as_tf()
    assert pipeline.element_spec["tokens"] == tf.TensorSpec([None], tf.int32)
    for found, expected in zip(pipeline, dataset, strict=True):
        masked = {"note": expected["note"] or "", "note.present": expected["note"] is not None}
        assert plain(found) == plain(expected | masked)
    numbers = dataset.as_tf(select="id", shuffle=True, seed=0, start=3)
    assert ids_of(numbers) == flat_ids(dataset.batches(7, shuffle=True, seed=0))[3:]


def test_static_shapes_are_known_where_they_can_be(dataset):
    spec = dataset.as_tf(10, drop_remainder=True, pad={"tokens": 12}).element_spec
    assert (spec["id"].shape, spec["tokens"].shape) == ([10], [10, 12])
    assert spec["objects"]["area"].shape.as_list() == [10, None]


def test_each_pass_is_a_new_epoch_unless_one_is_named(dataset):
    epochs = [flat_ids(dataset.batches(50, shuffle=True, seed=1, epoch=n)) for n in range(3)]
    pipeline = dataset.as_tf(50, select="id", shuffle=True, seed=1)
    assert [flat_ids(pipeline) for _ in range(3)] == epochs
    pinned = dataset.as_tf(50, select="id", shuffle=True, seed=1, epoch=1)
    assert flat_ids(pinned) == flat_ids(pinned) == epochs[1]


def test_endless_and_empty_pipelines(dataset):
    endless = dataset.as_tf(50, select="id", repeat=None)
    assert endless.cardinality() == tf.data.INFINITE_CARDINALITY
    assert flat_ids(endless.take(7)) == [*range(103), *range(103), *range(50)]
    assert list(dataset[:0].as_tf(4, repeat=None)) == []


def test_padding_never_cuts(dataset):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"feature .{1,2}tokens.{1,2}: cannot pad to 5"
    ):
        list(dataset.as_tf(3, pad=5))


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_iterator_can_be_checkpointed(tmp_path, dataset, shuffle):
    def iterator():
        return iter(dataset.as_tf(10, shuffle=shuffle, seed=0, repeat=2))

    first, second = iterator(), iterator()
    for _ in range(4):
        next(first)
    saved = tf.train.Checkpoint(at=first).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(at=second).read(saved)
    expected = ids_of(dataset.batches(10, shuffle=shuffle, seed=0, repeat=2))[4:]
    assert ids_of(second) == ids_of(first) == expected


def test_many_iterators_take_turns(dataset):
    pipeline = dataset.as_tf(10, select="id")
    rounds = list(zip(*(iter(pipeline) for _ in range(10)), strict=True))
    assert [flat_ids(turns) for turns in zip(*rounds, strict=True)] == [list(range(103))] * 10


def test_rows_without_values_keep_their_number(tmp_path):
    features = {"x": F.Tensor(shape=(0, 2), dtype="int32")}
    rl.write(tmp_path / "d", {"train": [{"x": np.zeros((0, 2), np.int32)}] * 5}, features=features)
    shapes = [batch["x"].shape for batch in rl.load(tmp_path / "d").as_tf(3)]
    assert shapes == [(3, 0, 2), (2, 0, 2)]


def test_each_place_of_one_image_feature_counts_against_the_limit(tmp_path):
    rows = [{"a": RGB[:1], "b": RGB, "c": RGB[:1]}] * 3
    rl.write(tmp_path / "d", {"train": rows}, features=dict.fromkeys("abc", F.Image()))
    limits = rl.Limits(batch_bytes=2 * (RGB.nbytes + 2 * RGB[:1].nbytes))
    dataset = rl.load(tmp_path / "d", features=dict.fromkeys("abc", F.Image()), limits=limits)
    assert len(list(dataset.as_tf(2))) == 2
    with pytest.raises(tf.errors.OpError, match="batch_bytes"):
        list(dataset.as_tf(3))


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("kept", [5, -3])
def test_a_cut_file_is_an_error_that_names_it(tmp_path, compression, kept):
    path = write_numbered(tmp_path / "d", 30, num_shards=3, compression=compression)
    file = rl.load(path).files[1]
    os.truncate(file, kept % os.path.getsize(file))
    with pytest.raises((tf.errors.OpError, rl.Error), match=os.path.basename(file)):
        list(rl.load(path).as_tf(4))


def test_a_misfit_in_a_directory_of_tfds_is_named(tmp_path):
    rl.write(tmp_path / "d", {"train": {"n": [1, 2, 300]}}, features={"n": "int64"})
    shutil.rmtree(tmp_path / "d" / OWN_FOLDER)
    for file in (tmp_path / "d").glob("*.json"):
        file.write_text(file.read_text().replace('"int64"', '"uint8"'))
    with pytest.raises(
        tf.errors.OpError, match=r"00000-of-00001, record 2, offset \d+, feature 'n'"
    ):
        list(rl.load(tmp_path / "d").as_tf(2))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("shard", "place"), [(0, 3), (1, 200), (2, -1)])
def test_a_flipped_bit_is_an_error_that_names_the_record(tmp_path, shuffle, shard, place):
    path = write_numbered(tmp_path / "d", 30, num_shards=3)
    file = Path(rl.load(path).files[shard])
    content = bytearray(file.read_bytes())
    content[place] ^= 1
    file.write_bytes(content)
    seen = []
    with pytest.raises(tf.errors.OpError, match=rf"{file.name}, record \d+, offset \d+"):
        for batch in rl.load(path).as_tf(4, select="id", shuffle=shuffle, repeat=2):
            seen += batch["id"].numpy().tolist()
    assert shuffle or seen == list(range(len(seen)))


def test_shards_that_were_written_anew_are_not_read_as_the_old_ones(tmp_path):
    pipeline = rl.load(write_numbered(tmp_path / "d", 9)).as_tf(4, select="id")
    assert flat_ids(pipeline) == list(range(9))
    shutil.rmtree(tmp_path / "d")
    write_numbered(tmp_path / "d", splits={"train": range(8, -1, -1)})
    with pytest.raises(tf.errors.OpError, match="has changed since it was opened"):
        list(pipeline)


@pytest.mark.parametrize("rows", [slice(60), slice(26), slice(30, 70)])
def test_a_slice_ends_where_it_should(dataset, rows):
    pipeline = dataset[rows].as_tf(8, select="id", repeat=2)
    assert flat_ids(pipeline) == list(range(103))[rows] * 2


def test_records_without_features_are_refused(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "file")) as writer:
        writer.write(b"")
    with pytest.raises(rl.UsageError, match="at least one feature"):
        rl.load(tmp_path / "file").as_tf(2)


def test_damage_can_be_skipped(tmp_path):
    (file,) = rl.load(write_numbered(tmp_path / "d", 5)).files
    with open(file, "r+b") as stream:
        stream.seek(20)
        stream.write(b"\xff")
    dataset = rl.load(tmp_path / "d", on_damage="skip")
    with pytest.warns(rl.DataWarning, match="skipped damage"):
        assert flat_ids(dataset.as_tf(3)) == [1, 2, 3, 4]
    assert [damage.record for damage in dataset.damage] == [0]


def test_features_parse_in_a_pipeline_of_tensorflow_alone(tmp_path):
    dataset = rl.load(write_numbered(tmp_path / "d", 20))
    records = tf.data.TFRecordDataset(dataset.files)
    parse = dataset.features.deserialize_example
    assert plain(list(records.batch(8).map(parse))) == plain(list(dataset.batches(8)))
    assert plain(list(records.map(parse))) == plain(list(dataset.as_tf()))


_UNFINISHED = """
import atexit, sys, time
import tensorflow as tf
import recordloom as rl
from recordloom.pipelines.sources.record_ranges import Rows

take = Rows.take
Rows.take = lambda *arguments: time.sleep(0.2) or take(*arguments)  # Still reading ahead at exit.
# These run after the iterators have been ended, the last one first.
atexit.register(lambda: print(next(batches)))
atexit.register(lambda: print(int(next(unrelated))))
unrelated = iter(tf.data.Dataset.range(5, 9))
pipeline = rl.load(sys.argv[1]).as_tf(10, select="id", repeat=None, shuffle=True)
batches, captured = iter(tf.data.Dataset.range(1).flat_map(lambda _: pipeline)), iter(pipeline)
shared = iter(tf.distribute.MirroredStrategy(["CPU:0"]).experimental_distribute_dataset(pipeline))
step = tf.function(lambda: next(captured))
step(), next(shared), next(batches)
sys.exit(7)
"""


def test_a_script_exits_with_an_iterator_half_read(tmp_path):
    path = write_numbered(tmp_path / "d", 10)
    command = [sys.executable, "-c", _UNFINISHED, path]
    ended = subprocess.run(command, timeout=200, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (7, "5\n")
    assert "since Python is exiting" in ended.stderr
