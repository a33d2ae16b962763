"""Schemas and directories, to and from TFDS itself."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

import recordloom as rl
from recordloom import features as F
from recordloom.features.tfds import describe_for_tfds
from recordloom.features.tfds.from_json import convert
from support import DATA, needs_data
from support.connectors import through
from support.media import photo, recorded
from support.tfds_reading import plain

T = tfds.features


@needs_data
def test_bridge_reads_as_in_tfds():
    path = DATA / "tfds/bridge_dataset/1.0.0"
    for split in ("train", "val"):
        theirs = tfds.builder_from_directory(path).as_dataset(split=split)
        for ours, episode in zip(rl.load(path, split), theirs, strict=True):
            steps = episode.pop("steps")
            columns = next(iter(steps.batch(len(steps))))
            for key, found in ours["steps"].pop("observation").items():
                # TFDS decodes JPEG with a fast approximation; the stored files are compared below.
                tolerance = 32 if found.ndim == 4 else 0
                np.testing.assert_allclose(found * 1.0, columns["observation"][key], 0, tolerance)
            del columns["observation"]
            assert plain(ours) == plain(episode | {"steps": columns})
        builder = tfds.builder_from_directory(path)
        skip = {"steps": tfds.decode.SkipDecoding()}
        stored = builder.as_dataset(split=split, decoders=skip)
        assert list(map(plain, rl.load(path, split, decode=False))) == list(map(plain, stored))


def test_awkward_class_names_keep_their_indices(tmp_path):
    features = {"x": F.ClassLabel(names=["", "cat", " cat", "a\nb"])}
    with pytest.warns(rl.DataWarning, match="in quotes"):
        rl.write(tmp_path / "d", {"train": [{"x": "cat"}]}, features=features)
    assert rl.load(tmp_path / "d").features["x"] == features["x"]
    theirs = tfds.builder_from_directory(tmp_path / "d").info.features["x"]
    assert theirs.names == ['""', "cat", '" cat"', '"a\\nb"']


def test_label_files_stay_inside_and_apart():
    a, b = F.ClassLabel(names=["a"]), F.ClassLabel(names=["b"])
    described = describe_for_tfds(F.FeaturesDict({"../x": a, "..\\x": a, "p-q": a, "p": {"q": b}}))
    assert list(described.label_files) == ["...x.labels.txt"]
    assert len(described.notes) == 3


def test_the_older_layout():
    label = {"type": "tensorflow_datasets.core.features.class_label_feature.ClassLabel"}
    root = {"type": "tensorflow_datasets.core.features.features_dict.FeaturesDict"}
    root["content"] = {"x": label | {"content": {"num_classes": 2}}}
    assert convert(root, {"x.labels.txt": "\ncat\n"}.get)["x"].names == ["", "cat"]
    saved = T.FeaturesDict({"x": T.Sequence(T.Image())}).to_json()
    assert convert(saved, {}.get)["x"] == F.Sequence(F.Image())


def test_custom_connectors():
    class Plain(T.Text):
        pass

    class Upper(T.Text):
        def encode_example(self, value):
            return value.upper()

    assert F.from_tfds(Plain()) == F.Text()
    with pytest.raises(rl.SchemaError, match="Upper overrides encode_example"):
        F.from_tfds(Upper())
    with pytest.warns(rl.DataWarning, match="Upper"):
        assert convert(Upper().to_json(), {}.get) == F.Text()


@pytest.mark.parametrize(
    ("theirs", "value"),
    [
        (T.Text(), b"\xff"),
        (T.Tensor(shape=(), dtype=np.int64, maximum=1), 2),
        (T.BBoxFeature(bbox_format="XYWH"), [-1, 0, 2, 2]),
    ],
)
def test_what_tfds_does_not_check_is_stored_with_a_warning(theirs, value):
    with pytest.warns(rl.DataWarning, match="as TFDS would"):
        assert plain(through(F.from_tfds(theirs), value)) == value


def test_tfds_flat_layout_for_a_fixed_number_of_arrays():
    theirs = T.FeaturesDict({"x": T.Sequence(T.Tensor(shape=(None,), dtype=np.int64), 2)})
    record = theirs.serialize_example({"x": [[1, 2], [3, 4]]})
    assert F.from_tfds(theirs).deserialize_example_np(record)["x"].tolist() == [[1, 2], [3, 4]]


def test_a_converted_mask_keeps_labels_that_are_no_class():
    mask = np.array([[[1], [7]]], np.uint8)
    with pytest.warns(rl.DataWarning, match="a label that is no class"):
        found = through(F.from_tfds(T.LabeledImage(labels=["a", "b"])), mask)
    assert found.tolist() == mask.tolist()


def _written_by_tfds(path, features, example):
    path.mkdir()
    theirs = T.FeaturesDict(features)
    identity = tfds.core.DatasetIdentity("d", tfds.core.Version("1.0.0"), str(path), "d")
    info = tfds.core.DatasetInfo(builder=identity, features=theirs)
    writer = tfds.core.SequentialWriter(info, max_examples_per_shard=10)
    writer.initialize_splits(["train"])
    writer.add_examples({"train": [example]})
    writer.close_all()
    return tfds.builder_from_directory(path).as_dataset(split="train")


def test_arrays_of_any_length_under_two_sequences(tmp_path):
    import tensorflow as tf

    def nested(encoding):
        array = T.Tensor(shape=(None,), dtype=np.int64, encoding=encoding)
        return {"x": T.Sequence(T.Sequence(array))}

    example = {"x": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}
    (theirs,) = _written_by_tfds(tmp_path / "bytes", nested("bytes"), example)
    assert plain(rl.load(tmp_path / "bytes")[0]) == plain(theirs) == example
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError), match="unknown"):
        list(_written_by_tfds(tmp_path / "plain", nested("none"), example))
    with pytest.raises(rl.SchemaError, match="'x': TFDS did not store the sizes"):
        rl.load(tmp_path / "plain")


def test_audio_and_video_in_both_directions(tmp_path):
    samples = np.arange(-6, 6, dtype=np.int16) * 5000
    frames = np.stack([photo(4, 6, seed=seed) for seed in range(3)])
    (tmp_path / "a.wav").write_bytes(recorded(samples))
    expected = {"mono": samples, "stereo": samples.reshape(6, 2), "floats": samples / 2**15}
    expected |= {"file": samples, "lazy": samples, "clip": frames}
    example = expected | dict.fromkeys(["file", "lazy"], str(tmp_path / "a.wav"))

    def declared(module):
        return {
            "mono": module.Audio(sample_rate=8000),
            "stereo": module.Audio(shape=(None, 2), dtype=np.int16),
            "floats": module.Audio(dtype=np.float32),
            "file": module.Audio(file_format="wav"),
            "lazy": module.Audio(file_format="wav", dtype=np.int16, lazy_decode=True),
            "clip": module.Video(shape=(None, 4, 6, 3)),
        }

    example["floats"] = example["floats"].astype(np.float32)
    _written_by_tfds(tmp_path / "theirs", declared(T), example)
    assert plain(rl.load(tmp_path / "theirs")[0]) == plain(expected)
    assert plain(next(iter(rl.load(tmp_path / "theirs").as_tf()))) == plain(expected)
    rl.write(tmp_path / "ours", {"train": [example]}, features=declared(F))
    (found,) = tfds.builder_from_directory(tmp_path / "ours").as_dataset(split="train")
    assert plain(found) == plain(expected)
