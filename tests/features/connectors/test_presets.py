import json

import numpy as np
import PIL.Image
import pytest
import soundfile
import tensorflow as tf
import tensorflow_datasets as tfds

import recordloom as rl
from recordloom import features as F
from recordloom.features import elements as E
from recordloom.testing import check_round_trip
from support import DATA, needs_data
from support.media import assert_same, photo, recorded, saved, tone
from support.tfds_reading import plain

fixed = tf.io.FixedLenFeature


def steps(shape):
    return tf.io.FixedLenSequenceFeature(shape, tf.float32, allow_missing=True)


@pytest.mark.parametrize(("count", "shape"), [(1, []), (5, [5])])
def test_counts_give_milans_specs(count, shape):
    assert (F.image_features(count) | F.text_features(count, (48, 768))).parse_spec() == {
        "image/encoded": fixed(shape, tf.string),
        "image/id": fixed(shape, tf.int64),
        "text/captions": fixed(shape, tf.string),
        "text/id": fixed(shape, tf.int64),
        "text/bert/token_features": fixed([*shape, 48, 768], tf.float32),
        "text/bert/lengths": fixed(shape, tf.int64),
    }


@pytest.mark.parametrize(
    ("shape", "spec"),
    [
        ((), fixed([], tf.float32)),
        ((0, 3), fixed([0, 3], tf.float32)),
        ((2, 3, 4), fixed([2, 3, 4], tf.float32)),
        ((None,), steps([])),
        ([None, 13], steps([13])),
        (tf.TensorShape([None, 13]), steps([13])),
    ],
)
def test_shapes_give_milans_specs(shape, spec):
    assert F.audio_features(shape, shape).parse_spec() == {
        "audio/id": fixed([], tf.int64),
        "audio/mfccs": spec,
        "audio/cpc8k/features": spec,
    }


def test_features_without_a_shape_are_left_out():
    assert list(F.text_features() | F.audio_features()) == ["text/captions", "text/id", "audio/id"]
    assert F.text_features(1, (None, 8)).parse_spec()["text/bert/token_features"] == steps([8])


@pytest.mark.parametrize(
    "declare",
    [
        lambda: F.image_features(0),
        lambda: F.image_features(None),
        lambda: F.text_features(-1),
        lambda: F.text_features(2.0),
        lambda: F.text_features(1, (48,)),
        lambda: F.text_features(1, (48, None)),
        lambda: F.audio_features((-1, 13)),
        lambda: F.audio_features(cpc8k_shape=(None, None)),
        lambda: F.image_features() | F.image_features(2),
    ],
)
def test_mistakes_are_schema_errors(declare):
    with pytest.raises(rl.SchemaError):
        declare()


def test_element_types_are_set():
    features = F.text_features(2, (None, 8)) | F.audio_features((None, 13), (None, 4))
    assert features["text/bert/token_features"].element == E.EmbeddedTextType()
    assert features["text/bert/lengths"].element == E.LengthsType()
    assert features["audio/mfccs"].element == E.MFCCSpectrogramType()
    assert features["audio/cpc8k/features"].element == E.AcousticEncodedRepresentation()
    assert features["audio/mfccs"].axes == E.as_axes(["t", "d"])


def test_several_captions_may_have_embeddings_of_any_length():
    def example(*lengths):
        return {
            "text/captions": ["é", "b"],
            "text/id": [1, 2],
            "text/bert/token_features": [np.full((n, 4), n, np.float32) for n in lengths],
            "text/bert/lengths": list(lengths),
        }

    check_round_trip(F.text_features(2, (None, 4)), [(example(*n),) * 2 for n in ((3, 1), (0, 2))])


def test_encoded_images_are_checked_and_kept():
    features = F.image_features()

    def stored(value):
        record = features.serialize_example({"image/encoded": value, "image/id": 1})
        return features.deserialize_example_np(record)["image/encoded"]

    cmyk = PIL.Image.fromarray(photo()).convert("CMYK")
    files = [saved(photo(channels=4)), saved(cmyk, "JPEG"), saved(photo(), "WEBP")]
    assert [stored(file) for file in files] == files
    for channels in (1, 3, 4):
        pixels = photo(channels=channels)
        assert_same(tf.io.decode_png(stored(pixels)).numpy(), pixels)
    with pytest.raises(rl.ExampleError, match=r"image/encoded.*cut short"):
        stored(files[1][:-40])


def four_readers(folder, features, examples):
    """The examples from our two readers, from TFDS, and from TensorFlow alone."""
    rl.write(folder, {"train": iter(examples)}, features=features, num_shards=1)
    dataset, spec = rl.load(folder), features.parse_spec()
    records = tf.data.TFRecordDataset([str(path) for path in folder.glob("*.tfrecord*")])
    parsed = records.map(lambda record: tf.io.parse_single_example(record, spec))
    theirs = tfds.builder_from_directory(folder).as_dataset(split="train")
    return {
        "numpy": list(dataset),
        "tf.data": list(dataset.as_tf()),
        "tfds": list(theirs),
        "plain": list(parsed),
    }


def coco_photos(folder):
    annotations = {
        name: json.loads((DATA / f"raw/coco/{name}.json").read_text())
        for name in ("captions", "instances")
    }
    for image in annotations["captions"]["images"]:
        captions, objects = (
            [item for item in file["annotations"] if item["image_id"] == image["id"]]
            for file in annotations.values()
        )
        size = np.array([image["height"], image["width"]] * 2)
        boxes = [[y, x, y + h, x + w] / size for x, y, w, h in (o["bbox"] for o in objects)]
        path = DATA / "raw/coco/images" / image["file_name"]
        if path.exists():
            yield path, [c["caption"] for c in captions[:5]], np.clip(boxes, 0, 1).reshape(-1, 4)


def made_photos(folder):
    for count in range(3):
        path = folder / f"{count}.jpg"
        path.write_bytes(saved(photo(20 + count, 30, seed=count), "JPEG"))
        yield path, [f"caption {n} é" for n in range(5)], np.tile([0.1, 0.2, 0.3, 1], (count, 1))


@pytest.mark.parametrize("source", [made_photos, pytest.param(coco_photos, marks=needs_data)])
def test_photos_boxes_and_captions_come_back_from_four_readers(source, tmp_path):
    photos = list(source(tmp_path))
    assert len(photos) >= 3
    features = F.image_features() | F.text_features(5)
    features |= {"photo": F.Image(), "boxes": F.Sequence(F.BBoxFeature())}
    examples = [
        {"image/encoded": path, "image/id": at, "photo": path, "boxes": boxes}
        | {"text/captions": captions, "text/id": range(at, at + 5)}
        for at, (path, captions, boxes) in enumerate(photos)
    ]
    for reader, found in four_readers(tmp_path / "data", features, examples).items():
        for at, (example, (path, captions, boxes)) in enumerate(zip(found, photos, strict=True)):
            picture = example.pop("photo")
            assert plain(example) == {
                "image/encoded": path.read_bytes(),
                "image/id": at,
                "text/captions": plain(captions),
                "text/id": list(range(at, at + 5)),
                "boxes": boxes.astype(np.float32).tolist(),
            }
            pixels = np.asarray(PIL.Image.open(path).convert("RGB"))
            if reader == "plain":
                assert picture.numpy() == path.read_bytes()
            elif reader == "tfds":
                assert_same(picture.numpy(), tf.io.decode_image(path.read_bytes(), 3).numpy())
                assert np.abs(picture.numpy().astype(int) - pixels).mean() < 2
            else:
                assert_same(np.asarray(picture), pixels)


def spoken_digits(folder):
    return sorted((DATA / "raw/spoken_digits").glob("*.wav"))


def made_sounds(folder):
    for digit in range(3):
        (folder / f"{digit}.wav").write_bytes(recorded(tone(400 * (digit + 1))))
    return sorted(folder.glob("*.wav"))


@pytest.mark.parametrize("source", [made_sounds, pytest.param(spoken_digits, marks=needs_data)])
def test_spoken_digits_come_back_from_four_readers(source, tmp_path):
    features = F.audio_features(mfcc_shape=(None, 13)) | {
        "pcm": F.Audio(sample_rate=8000),
        "wave": F.Audio(sample_rate=8000, dtype="float32"),
        "digit": F.ClassLabel(num_classes=10),
    }
    examples, expected = [], []
    for at, path in enumerate(source(tmp_path)):
        pcm = soundfile.read(path, dtype="int16")[0]
        frames = pcm[: len(pcm) // 130 * 13].reshape(-1, 13) / 8
        common = {"audio/id": at, "audio/mfccs": frames, "digit": int(path.name[0])}
        examples.append(common | {"pcm": path, "wave": path})
        expected.append(plain(common | {"pcm": pcm, "wave": pcm / 32768}))
    assert len(examples) >= 3
    for found in four_readers(tmp_path / "data", features, examples).values():
        assert plain(found) == expected
