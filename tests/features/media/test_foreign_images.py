"""Files that other tools stored unchanged, and public collections of odd files."""

import io
import itertools

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

from recordloom import features as F
from recordloom.features.columns.to_examples import to_examples
from recordloom.features.inputs.check_level import checking
from recordloom.records.record_batch import Records
from support import DATA, needs_data
from support.connectors import record_of
from support.media import (
    assert_same,
    chunk,
    foreign_record,
    photo,
    png16,
    png_of,
    read_numpy,
    read_tf,
    saved,
)

DECLARED = list(itertools.product([None, 1, 3, 4], ["uint8", "uint16"]))
# TensorFlow's default JPEG decoder, which TFDS uses, trades accuracy for speed.
FAST_JPEG_TOLERANCE = 16


def made_files():
    image, deep = PIL.Image.fromarray(photo(channels=4)), photo(dtype=np.uint16)
    gamma = chunk(b"gAMA", (45455).to_bytes(4))
    files = [saved(image.convert(mode)) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    files += [saved(image.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")]
    files += [png16(photo(channels=channels, dtype=np.uint16)) for channels in (1, 2, 3, 4)]
    files += [png16(deep, gamma), png16(deep, chunk(b"sBIT", b"\x0a" * 3), gamma)]
    rows = [row.tobytes() for row in photo()]
    files += [png_of(32, 24, 8, 2, rows, extra) for extra in (gamma, chunk(b"sRGB", b"\0"))]
    return [*files, png_of(2, 1, 2, 0, [[0x60]], chunk(b"tRNS", b"\0\1"))]


def public_files():
    paths = [*(DATA / "raw/pngsuite").glob("*.png"), *(DATA / "raw/jpeg").glob("*.jpg")]
    assert len(paths) > 100
    return [path.read_bytes() for path in sorted(paths)]


collections = pytest.mark.parametrize(
    "collect", [made_files, pytest.param(public_files, marks=needs_data)]
)


def both_readers(feature, records):
    """The NumPy reader's pictures, once tf.data is seen to give the same."""
    features = F.FeaturesDict({"x": feature})
    found = [
        row["x"] for row in to_examples(features.decode_batch(Records.of(records)), len(records))
    ]
    dataset = tf.data.Dataset.from_tensor_slices(records).map(features.deserialize_example)
    for example, pixels in zip(dataset.as_numpy_iterator(), found, strict=True):
        assert_same(example["x"], pixels)
    return found


def check_against_tensorflow(file, pixels, channels, dtype):
    tolerance = 0
    if file.startswith(b"\xff\xd8"):
        is_cmyk = PIL.Image.open(io.BytesIO(file)).mode == "CMYK"
        if channels == 4 or (channels == 1 and is_cmyk):
            return  # TensorFlow refuses these.
        tolerance = FAST_JPEG_TOLERANCE * (256 if dtype == "uint16" else 1)
    assert_same(pixels, tf.io.decode_image(file, channels, dtype).numpy(), tolerance)


@collections
@pytest.mark.parametrize(("channels", "dtype"), DECLARED)
def test_unchanged_files_read_as_tensorflow_decodes_them(collect, channels, dtype):
    files = collect()
    feature = F.Image(shape=(None, None, channels), dtype=dtype)
    for file, pixels in zip(
        files, both_readers(feature, [*map(foreign_record, files)]), strict=True
    ):
        check_against_tensorflow(file, pixels, channels, dtype)


@collections
@pytest.mark.parametrize(("channels", "dtype"), [*DECLARED, (2, "uint8")])
def test_every_file_is_accepted_and_the_readers_agree(collect, channels, dtype):
    feature = F.Image(shape=(None, None, channels), dtype=dtype)
    with checking("decode"):
        records = [record_of(feature, file) for file in collect()]
    for record, pixels in zip(records, both_readers(feature, records), strict=True):
        if channels != 2:
            stored = read_numpy(feature.undecoded(), record)
            check_against_tensorflow(stored, pixels, channels, dtype)


@collections
def test_tfds_numpy_reader_agrees_too(collect):
    theirs = F.FeaturesDict({"x": F.Image()}).to_tfds()
    for file in collect():
        record = record_of(F.Image(), file)
        assert_same(theirs.deserialize_example_np(record)["x"], read_numpy(F.Image(), record))


@pytest.mark.parametrize("format", ["GIF", "WEBP", "BMP", "TIFF"])
def test_formats_that_fail_in_tfds_are_read(format):
    file = saved(photo(), format)
    (found,) = both_readers(F.Image(), [foreign_record(file)])
    assert_same(found, np.asarray(PIL.Image.open(io.BytesIO(file)).convert("RGB")))


def test_an_unchanged_palette_mask_gives_its_indices():
    file = png_of(
        4, 1, 8, 3, [[0, 1, 2, 1]], chunk(b"PLTE", bytes([0, 0, 0, 128, 0, 0, 0, 128, 0]))
    )
    for reader in (read_numpy, read_tf):
        assert reader(F.LabeledImage(labels=3), foreign_record(file)).ravel().tolist() == [
            0,
            1,
            2,
            1,
        ]


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_batch_holds_the_pixels_of_each_file(channels):
    sizes = itertools.product([(1, 1), (17, 9), (40, 33)], ["JPEG", "PNG", "BMP"], [1, 3])
    files = [saved(photo(*size, own), format) for size, format, own in sizes] + made_files()
    feature = F.Image(shape=(None, None, channels))
    batch = F.FeaturesDict({"x": feature}).decode_batch(Records.of([*map(foreign_record, files)]))
    for file, row in zip(files, to_examples(batch, len(files)), strict=True):
        assert_same(row["x"], feature.to_array(file))
        assert row["x"].flags.writeable
