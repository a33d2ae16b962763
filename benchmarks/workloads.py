"""The data that the benchmarks write and read, with the code an expert would write by hand."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import PIL.Image
import tensorflow as tf
import tensorflow_datasets as tfds
from sklearn.datasets import load_sample_images

from recordloom import features as F


@dataclass(frozen=True)
class Workload:
    """A schema, synthetic rows for it, and hand-written code for both directions.

    Attributes:
        fill: Puts one row into the feature map of a `tf.train.Example`.
        parse: Parses a vector of records into the batch that `as_tf` gives.
        for_tfds: A row in the form that TFDS accepts.
    """

    name: str
    count: int
    features: F.FeaturesDict
    row: Callable
    fill: Callable
    parse: Callable
    batch_size: int = 256
    for_tfds: Callable = dict

    @property
    def is_core(self):
        """Whether it is one of the four that every peer can take."""
        return self.name in ("tabular", "tokens", "frames", "objects")

    def rows(self, scale):
        random = np.random.default_rng(0)
        return [self.row(random) for _ in range(max(int(self.count * scale), 1))]


def _ragged(dtype):
    return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)


def _in_steps(flat, size):
    values = tf.reshape(flat.values, [-1, size])
    return tf.RaggedTensor.from_row_splits(values, flat.row_splits // size, validate=False)


def _table(name, count, floats, ints):
    floats, ints = [f"f{at}" for at in range(floats)], [f"i{at}" for at in range(ints)]
    features = dict.fromkeys(floats, "float32") | dict.fromkeys(ints, "int64")
    features |= {"id": F.Text(), "label": F.ClassLabel(num_classes=2)}
    spec = {key: tf.io.FixedLenFeature([], tf.float32) for key in floats}
    spec |= {key: tf.io.FixedLenFeature([], tf.int64) for key in [*ints, "label"]}
    spec["id"] = tf.io.FixedLenFeature([], tf.string)

    def row(random):
        return {
            **dict(zip(floats, random.normal(size=len(floats)).tolist(), strict=True)),
            **dict(zip(ints, random.integers(1_000_000, size=len(ints)).tolist(), strict=True)),
            "id": f"user-{random.integers(10**9)}",
            "label": int(random.integers(2)),
        }

    def fill(row, feature):
        for key in floats:
            feature[key].float_list.value.append(row[key])
        for key in ints:
            feature[key].int64_list.value.append(row[key])
        feature["id"].bytes_list.value.append(row["id"].encode())
        feature["label"].int64_list.value.append(row["label"])

    return Workload(
        name, count, F.FeaturesDict(features), row, fill, lambda r: tf.io.parse_example(r, spec)
    )


def _tokens():
    def row(random):
        return {"ids": random.integers(50_000, size=random.integers(64, 512))}

    def fill(row, feature):
        feature["ids"].int64_list.value.extend(row["ids"].tolist())

    def parse(records):
        return tf.io.parse_example(records, {"ids": _ragged(tf.int64)})

    features = F.FeaturesDict({"ids": F.Tensor(shape=(None,), dtype="int64")})
    return Workload("tokens", 50_000, features, row, fill, parse)


def _frames():
    def row(random):
        return {"frames": random.standard_normal((random.integers(100, 300), 40), np.float32)}

    def fill(row, feature):
        feature["frames"].float_list.value.extend(row["frames"].ravel().tolist())

    def parse(records):
        flat = tf.io.parse_example(records, {"frames": _ragged(tf.float32)})["frames"]
        return {"frames": _in_steps(flat, 40)}

    features = F.FeaturesDict({"frames": F.Tensor(shape=(None, 40), dtype="float32")})
    return Workload("frames", 3_800, features, row, fill, parse)


def _objects():
    def row(random):
        count = random.integers(15)
        boxes = np.sort(random.random((count, 2, 2)), axis=1).reshape(count, 4).tolist()
        labels, areas = random.integers(80, size=count).tolist(), random.random(count).tolist()
        objects = zip(boxes, labels, areas, strict=True)
        return {"objects": [{"box": F.BBox(*b), "label": n, "area": a} for b, n, a in objects]}

    def fill(row, feature):
        objects = row["objects"]
        feature["objects/box"].float_list.value.extend([x for o in objects for x in o["box"]])
        feature["objects/label"].int64_list.value.extend([o["label"] for o in objects])
        feature["objects/area"].float_list.value.extend([o["area"] for o in objects])

    def parse(records):
        dtypes = {"box": tf.float32, "label": tf.int64, "area": tf.float32}
        flat = tf.io.parse_example(records, {f"objects/{k}": _ragged(t) for k, t in dtypes.items()})
        objects = {key: flat[f"objects/{key}"] for key in dtypes}
        return {"objects": objects | {"box": _in_steps(objects["box"], 4)}}

    def for_tfds(row):
        return {"objects": [o | {"box": tfds.features.BBox(*o["box"])} for o in row["objects"]]}

    item = {"box": F.BBoxFeature(), "label": F.ClassLabel(num_classes=80), "area": "float32"}
    features = F.FeaturesDict({"objects": F.Sequence(item)})
    return Workload("objects", 80_000, features, row, fill, parse, for_tfds=for_tfds)


def _long_text():
    def row(random):
        letters = random.integers(97, 123, size=random.integers(2_000, 20_000), dtype=np.uint8)
        return {"text": letters.tobytes().decode()}

    def fill(row, feature):
        feature["text"].bytes_list.value.append(row["text"].encode())

    def parse(records):
        return tf.io.parse_example(records, {"text": tf.io.FixedLenFeature([], tf.string)})

    return Workload("long text", 10_000, F.FeaturesDict({"text": F.Text()}), row, fill, parse)


def _optional():
    keys = [f"o{at}" for at in range(60)]

    def row(random):
        values, present = random.integers(1000, size=60).tolist(), random.random(60) < 0.3
        return {key: value for key, value, kept in zip(keys, values, present, strict=True) if kept}

    def fill(row, feature):
        for key, value in row.items():
            feature[key].int64_list.value.append(value)

    def parse(records):
        batch = {}
        parsed = tf.io.parse_example(records, dict.fromkeys(keys, _ragged(tf.int64)))
        for key, lists in parsed.items():
            batch[key] = lists.to_tensor(shape=[None, 1])[:, 0]
            batch[f"{key}.present"] = lists.row_lengths() > 0
        return batch

    features = F.FeaturesDict({key: F.Scalar("int64", optional=True) for key in keys})
    return Workload(
        "optional", 40_000, features, row, fill, parse, for_tfds=dict.fromkeys(keys).__or__
    )


def _pictures(name):
    photos = load_sample_images().images

    def row(random):
        top, left = random.integers(200), random.integers(400)
        file = io.BytesIO()
        crop = photos[random.integers(2)][top : top + 160, left : left + 160]
        PIL.Image.fromarray(crop).save(file, name)
        return {"image": file.getvalue()}

    def fill(row, feature):
        feature["image"].bytes_list.value.append(row["image"])

    def decode(file):
        if name == "PNG":
            return tf.io.decode_png(file, 3)
        return tf.io.decode_jpeg(file, 3, dct_method="INTEGER_ACCURATE")

    def parse(records):
        files = tf.io.parse_example(records, {"image": tf.io.FixedLenFeature([], tf.string)})
        spec = tf.TensorSpec([160, 160, 3], tf.uint8)
        return {"image": tf.map_fn(decode, files["image"], fn_output_signature=spec)}

    features = F.FeaturesDict({"image": F.Image(shape=(160, 160, 3))})
    return Workload(name, 1_500, features, row, fill, parse, batch_size=32)


def _audio():
    def row(random):
        return {"audio": random.normal(0, 3000, random.integers(8_000, 24_000)).astype(np.int16)}

    def fill(row, feature):
        feature["audio"].int64_list.value.extend(row["audio"].tolist())

    def parse(records):
        return tf.io.parse_example(records, {"audio": _ragged(tf.int64)})

    features = F.FeaturesDict({"audio": F.Audio(sample_rate=16_000)})
    return Workload("audio", 1_000, features, row, fill, parse, batch_size=32)


def core_workloads():
    """The four workloads that every job runs on."""
    return [_table("tabular", 30_000, 13, 26), _tokens(), _frames(), _objects()]


def further_workloads():
    """Shapes of data that stress other paths."""
    wide = _table("1,000 features", 2_000, 500, 498)
    return [_long_text(), _optional(), wide, _pictures("JPEG"), _pictures("PNG"), _audio()]
