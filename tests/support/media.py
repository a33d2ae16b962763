"""Small media files, made for the tests, and the readers that must agree on them."""

import io
import struct
import zlib

import numpy as np
import PIL.Image
import soundfile

from recordloom import features as F
from support.connectors import record_of


def photo(height=24, width=32, channels=3, dtype=np.uint8, seed=0):
    """Smooth colours with some noise."""
    random = np.random.default_rng(seed)
    rows, columns = np.mgrid[:height, :width]
    waves = [np.sin(rows / (5 + at) + columns / (9 - at) + seed) for at in range(channels)]
    levels = 0.5 + 0.4 * np.dstack(waves) + random.normal(0, 0.02, (height, width, channels))
    return (levels.clip(0, 1) * np.iinfo(dtype).max).astype(dtype)


def saved(image, format="PNG", **options):
    if isinstance(image, np.ndarray):
        image = PIL.Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def png_of(width, height, depth, colour_type, lines, *chunks, compressed=None):
    """A PNG file put together from its parts. `lines` are the bytes of each row."""
    header = struct.pack(">IIBB3x", width, height, depth, colour_type)
    stream = compressed or zlib.compress(b"".join(b"\0" + bytes(line) for line in lines))
    parts = chunk(b"IHDR", header), *chunks, chunk(b"IDAT", stream), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def png16(pixels, *chunks):
    height, width, channels = pixels.shape
    lines = [row.astype(">u2").tobytes() for row in pixels]
    return png_of(width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], lines, *chunks)


def tone(length=4000, rate=8000, channels=1):
    """440 Hz at half the full range, and its overtones in further channels."""
    time = np.arange(length)[:, None] / rate
    samples = 0.5 * np.sin(2 * np.pi * 440 * time * np.arange(1, channels + 1))
    return samples[:, 0] if channels == 1 else samples


def recorded(samples, rate=8000, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def foreign_record(file):
    """A record that holds a file unchecked, as other tools write it."""
    return record_of(F.Scalar(bytes), file)


def stored_bytes(feature, value):
    return read_numpy(feature.undecoded(), record_of(feature, value))


def read_numpy(feature, record):
    return F.FeaturesDict({"x": feature}).deserialize_example_np(record)["x"]


def read_tf(feature, record):
    return F.FeaturesDict({"x": feature}).deserialize_example(record)["x"].numpy()


def read_tf_data(feature, record):
    """As `read_tf`, but in a graph, where every failure is one of TensorFlow's errors."""
    import tensorflow as tf

    records = tf.data.Dataset.from_tensors(record)
    return records.map(F.FeaturesDict({"x": feature}).deserialize_example).get_single_element()["x"]


def read_tfds(feature, record):
    return F.FeaturesDict({"x": feature}).to_tfds().deserialize_example(record)["x"].numpy()


def assert_same(found, expected, tolerance=0):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found.astype(float), expected.astype(float), 0, tolerance)


def read_back(feature, value, readers=(read_tf, read_tfds)):
    """What NumPy reads, once the other readers are seen to give the same."""
    record = record_of(feature, value)
    found = read_numpy(feature, record)
    for reader in readers:
        assert_same(reader(feature, record), found)
    return found
