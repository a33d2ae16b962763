import io
import pickle

import numpy as np
import PIL.Image
import PIL.ImageOps
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom import features as F
from recordloom.features import elements as E
from recordloom.features.media import image_header
from recordloom.testing import check_connector
from support.connectors import record_of, refusal
from support.media import (
    assert_same,
    photo,
    png16,
    png_of,
    read_back,
    read_numpy,
    read_tf,
    saved,
    stored_bytes,
)

RGB = photo()
GREY = F.Image(shape=(None, None, 1))


def palette_image(indices=((0, 1), (2, 1))):
    image = PIL.Image.fromarray(np.array(indices, np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return image


def test_pictures_of_different_sizes_nest_batch_and_may_be_missing():
    small = photo(5, 7)
    cases = [(RGB, RGB), (saved(small), small), (PIL.Image.fromarray(small), small)]
    check_connector(F.Image(), cases, refused=[b"<html>", RGB / 255, RGB[..., :2], 7])


def test_fixed_size_pictures_pass_the_harness():
    check_connector(F.Image(shape=(24, 32, 3)), [(RGB, RGB)], refused=[RGB[1:]], tensorflow=False)


def test_undecoded_pictures_pass_the_harness():
    file = saved(RGB, "WEBP")
    check_connector(F.Image(decode=False), [(file, file)], refused=[file[:-9]], tensorflow=False)


def test_masks_pass_the_harness():
    mask = np.array([[[0], [1]], [[2], [1]]], np.uint8)
    cases = [(saved(palette_image()), mask), (mask[:1], mask[:1])]
    check_connector(F.LabeledImage(labels=list("abc")), cases, refused=[mask + 1], tensorflow=False)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_every_way_to_hold_a_file_stores_it_byte_for_byte(format, tmp_path):
    file, path = saved(RGB, format), tmp_path / "no extension é"
    path.write_bytes(file)
    with path.open("rb") as stream:
        held = [path, str(path), path.as_uri().replace("%20", " ").replace("%C3%A9", "é"), stream]
        held += [file, bytearray(file), memoryview(file), io.BytesIO(file), np.array(file, object)]
        held += [{"bytes": file, "path": "gone.png"}, {"bytes": None, "path": str(path)}]
        assert [stored_bytes(F.Image(), value) for value in held] == [file] * len(held)


def test_columns_give_the_same_records_as_rows():
    features, pictures = F.FeaturesDict({"x": F.Image()}), np.stack([RGB, photo(seed=1)])
    expected = features.encode_batch([{"x": picture} for picture in pictures])
    files = [features["x"].encode_example(picture) for picture in pictures]
    for column in (pictures, pa.array(files), pa.array([{"bytes": file} for file in files])):
        assert features.encode_batch({"x": column}) == expected


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("declared", [True, False])
def test_arrays_come_back_exactly(channels, dtype, declared):
    pixels = photo(70, 80, channels, dtype)
    feature = F.Image(shape=(None, None, channels if declared else None), dtype=dtype)
    assert_same(read_back(feature, pixels, [read_tf]), pixels)


@settings(max_examples=150)
@given(st.data())
def test_any_array_makes_a_png_that_pillow_reads_back(data):
    height, width = data.draw(st.sampled_from([(1, 1), (1, 5000), (5000, 1), (3, 900), (67, 71)]))
    channels, seed = data.draw(st.integers(1, 4)), data.draw(st.integers(0, 99))
    random = np.random.default_rng(seed)
    steps = random.integers(
        0, data.draw(st.sampled_from([1, 2, 9, 256])), (height, width, channels)
    )
    for axis in data.draw(st.sets(st.integers(0, 1))):
        steps = steps.cumsum(axis)
    pixels = steps.astype(np.uint8)
    file = F.Image(shape=(None, None, channels)).encode_example(pixels)
    assert_same(np.atleast_3d(PIL.Image.open(io.BytesIO(file))), pixels)


@pytest.mark.parametrize("kind", ["photo", "grey as colour", "mask", "tiles"])
def test_png_is_at_most_a_fifth_larger_than_tensorflows(kind):
    import tensorflow as tf
    from sklearn.datasets import load_sample_image

    pixels = load_sample_image("china.jpg")
    pixels = {
        "photo": pixels,
        "grey as colour": pixels[..., :1].repeat(3, 2),
        "mask": pixels[..., :1] // 64,
        "tiles": np.tile(pixels[200:216, 200:216], (16, 16, 1)),
    }[kind]
    file = F.Image(shape=pixels.shape).encode_example(pixels)
    assert len(file) <= 1.2 * len(tf.io.encode_png(pixels).numpy())


def test_layout_byte_order_and_wider_dtypes_do_not_change_the_bytes():
    feature, pixels = F.Image(dtype="uint16"), photo(dtype=np.uint16)
    same = [np.asfortranarray(pixels), pixels.astype(">u2"), pixels.astype(float), pixels.tolist()]
    same.append(pixels[::-1].copy()[::-1])
    assert {feature.encode_example(value) for value in same} == {feature.encode_example(pixels)}


def test_floats_keep_their_bits():
    depth = np.array([[[1.5], [np.nan]], [[-np.inf], [1e-40]]], np.float32)
    feature = F.Image(shape=(2, None, 1), dtype="float32")
    assert read_back(feature, depth).tobytes() == depth.tobytes()
    assert read_back(feature, saved(depth, "TIFF"), []).tobytes() == depth.tobytes()
    assert "float32" in refusal(feature, saved(photo(2, 2, 4)))
    assert "1e+39" in refusal(feature, np.full((2, 2), 1e39))


def test_jpeg_encoding_is_close_and_the_same_in_both_readers():
    feature = F.Image(encoding_format="jpeg")
    assert image_header(stored_bytes(feature, RGB)).format == "jpeg"
    assert np.abs(read_back(feature, RGB, [read_tf]).astype(int) - RGB).mean() < 6


@pytest.mark.parametrize("format", ["WEBP", "GIF", "BMP", "TIFF"])
def test_other_formats_are_transcoded_without_loss(format):
    file = saved(RGB, format)
    expected = np.asarray(PIL.Image.open(io.BytesIO(file)).convert("RGB"))
    assert_same(read_back(F.Image(encoding_format="jpeg"), file), expected)
    assert stored_bytes(F.Image(decode=False), file) == file


@pytest.mark.parametrize(
    ("mode", "format"),
    [(mode, "PNG") for mode in ("RGBA", "LA", "L", "P", "1")]
    + [("CMYK", "JPEG"), ("CMYK", "TIFF")],
)
def test_any_mode_is_rgb_in_all_readers(mode, format):
    file = saved(PIL.Image.fromarray(RGB).convert(mode), format)
    image = PIL.Image.open(io.BytesIO(file))
    found = read_back(F.Image(), file)
    assert_same(found, np.asarray(image.convert("RGB")), tolerance=mode == "CMYK")
    assert_same(read_back(F.Image(), image, []), np.asarray(image.convert("RGB")))
    theirs = F.FeaturesDict({"x": F.Image()}).to_tfds()
    assert_same(theirs.deserialize_example_np(record_of(F.Image(), file))["x"], found)


def test_grey_files_need_no_transcoding_to_be_rgb():
    for format in ("PNG", "JPEG"):
        file = saved(photo(channels=1), format)
        assert stored_bytes(F.Image(), file) == file


def test_added_alpha_is_opaque_whatever_the_depth():
    rgba = F.Image(shape=(None, None, 4))
    for file in (png_of(2, 1, 1, 0, [[0x80]]), saved(palette_image()), saved(RGB, "JPEG")):
        assert (read_back(rgba, file)[..., 3] == 255).all()


def test_transparency_becomes_alpha():
    rgba = F.Image(shape=(None, None, 4))
    for format in ("PNG", "GIF"):
        file = saved(palette_image(), format, transparency=1)
        assert read_back(rgba, file)[..., 3].tolist() == [[255, 0], [255, 0]]
    keyed = saved(np.array([[[1, 2, 3], [1, 2, 4]]], np.uint8), transparency=(1, 2, 3))
    assert read_back(rgba, keyed)[..., 3].tolist() == [[0, 255]]
    assert read_back(rgba, PIL.Image.open(io.BytesIO(keyed)))[..., 3].tolist() == [[0, 255]]


def test_depth_is_converted_as_tensorflow_does():
    assert read_back(GREY, png16(np.full((1, 1, 1), 1000))).item() == 3
    wide = F.Image(dtype="uint16")
    assert_same(read_back(wide, saved(RGB)), RGB.astype(np.uint16) * 257)
    deep = photo(dtype=np.uint16)
    assert_same(read_back(wide, png16(deep)), deep)
    grey = deep[..., :1]
    assert_same(read_back(GREY.replace(dtype="uint16"), saved(grey, "TIFF")), grey)


def test_colour_becomes_grey():
    expected = np.asarray(PIL.Image.fromarray(RGB).convert("L"))[..., None]
    assert_same(read_back(GREY, saved(RGB)), expected, tolerance=1)
    assert_same(read_back(GREY, saved(RGB, "JPEG", quality=100)), expected, tolerance=2)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_only_when_declared(orientation, format):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    file = saved(RGB, format, exif=exif)
    image = PIL.Image.open(io.BytesIO(file))
    assert_same(read_back(F.Image(), file, []), np.asarray(image))
    upright = np.asarray(PIL.ImageOps.exif_transpose(image))
    for value in (file, image):
        assert_same(read_back(F.Image(shape=upright.shape, upright=True), value, []), upright)


def test_unreadable_exif_counts_as_upright():
    for exif in (b"Exif\0\0junk", b"Exif\0\0II*\0\xff\xff\0\0", b"Exif\0\0II*\0\x08\0\0\0\x09"):
        file = saved(RGB, "JPEG", exif=exif)
        assert stored_bytes(F.Image(upright=True), file) == file


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_masks_keep_their_indices(dtype):
    feature = F.LabeledImage(labels=3, dtype=dtype)
    indices = np.array([[[0], [1]], [[2], [1]]], np.uint8)
    files = [saved(palette_image(), format) for format in ("PNG", "BMP", "TIFF")]
    files += [saved(indices), saved(indices.repeat(3, 2)), png16(indices)]
    files.append(png_of(2, 2, 2, 0, [[0b00010000], [0b10010000]]))
    for value in (*files, palette_image(), indices[..., 0].astype(int)):
        assert_same(read_back(feature, value), indices.astype(dtype))


def test_masks_refuse_what_is_no_class():
    feature = F.LabeledImage(labels=["road", "sky"])
    assert read_back(feature, [[0, 255]], []).ravel().tolist() == [0, 255]
    for value in ([[0, 2]], saved(np.array([[0, 2]], np.uint8))):
        assert "below 2, or 255 for unlabelled, found 2" in refusal(feature, value)
    assert "in colour" in refusal(feature, saved(RGB))
    assert "300 does not fit uint8" in refusal(feature, png16(np.full((1, 1, 1), 300)))


def test_mask_labels_come_from_names_a_file_or_a_count(tmp_path):
    (tmp_path / "labels.txt").write_text("road\nsky\n")
    feature = F.LabeledImage(labels=tmp_path / "labels.txt")
    assert feature == F.LabeledImage(labels=("road", "sky")) == F.from_config(feature.to_config())
    assert (feature.num_classes, feature.element) == (2, E.LabelsType())
    assert F.LabeledImage(labels=None).num_classes is None


def test_an_empty_sequence_keeps_its_rank_and_dtype():
    feature = F.Sequence(F.Image(shape=(4, 5, 3)))
    assert_same(read_back(feature, [], [read_tf]), np.empty((0, 4, 5, 3), np.uint8))


def test_values_are_taken_when_they_are_yielded(tmp_path):
    pictures = [photo(seed=seed) for seed in range(5)]

    def examples():
        path, buffer = tmp_path / "reused.png", np.empty_like(RGB)
        for picture in pictures:
            path.write_bytes(saved(picture))
            buffer[:] = picture
            with path.open("rb") as file, PIL.Image.open(path) as image:
                yield {"one": path, "many": [file, image, buffer, str(path)]}
        path.unlink()

    features = {"one": F.Image(), "many": F.Sequence(F.Image())}
    rl.write(tmp_path / "data", {"train": examples()}, features=features)
    for example, picture in zip(rl.load(tmp_path / "data"), pictures, strict=True):
        assert_same(example["one"], picture)
        assert [item.tolist() for item in example["many"]] == [picture.tolist()] * 4


def test_an_error_names_the_example_the_feature_and_the_file(tmp_path):
    (tmp_path / "cat.jpg").write_text("<!DOCTYPE html>")
    examples = ({"photos": [RGB, value]} for value in (RGB, tmp_path / "cat.jpg"))
    with pytest.raises(rl.ExampleError, match=r"example 1.*photos\[1\].*cat\.jpg.*DOCTYPE"):
        rl.write(tmp_path / "data", {"train": examples}, features={"photos": F.Sequence(F.Image())})
    assert not (tmp_path / "data").exists()


def test_undecoded_pictures_are_still_images(tmp_path):
    feature = F.Image(shape=(24, 32, 3), optional=True, axes=("h", "w", "any"))
    rl.write(tmp_path / "d", {"train": [{"x": saved(RGB)}, {}]}, features={"x": feature})
    dataset = rl.load(tmp_path / "d", decode=False)
    assert [example["x"] for example in dataset] == [saved(RGB), None]
    plain = dataset.features["x"]
    assert plain == F.Image(shape=(24, 32, 3), optional=True, decode=False)
    assert (plain.shape, plain.dtype, plain.element) == ((), object, None)
    assert_same(plain.to_array(saved(RGB)), RGB)


def test_a_subclass_converts_through_the_same_methods():
    class Negative(F.Image):
        def __init__(self):
            super().__init__()

        def decode_example_np(self, stored):
            return 255 - super().decode_example_np(stored)

        def decode_example(self, stored):
            return 255 - super().decode_example(stored)

    assert_same(read_back(Negative(), RGB, [read_tf]), 255 - RGB)
    assert read_numpy(Negative().undecoded(), record_of(Negative(), saved(RGB))) == saved(RGB)


def test_an_image_is_a_plain_value():
    feature = F.Image(shape=(8, 8, 1), dtype="uint16", upright=True, max_pixels=64)
    assert repr(feature) == "Image(shape=(8, 8, 1), dtype='uint16', upright=True, max_pixels=64)"
    assert pickle.loads(pickle.dumps(feature)) == feature != F.Image()
    assert F.Image(shape=(None, None, 3), dtype=np.uint8) == F.Image()
    assert feature.element == E.ImageValue()
    assert feature.axes == E.as_axes(["h", "w", "c"])


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (8, 8)},
        {"shape": (8, 8, 5)},
        {"shape": (0, 8, 3)},
        {"dtype": "int32"},
        {"dtype": "float32"},
        {"encoding_format": "webp"},
        {"encoding_format": "jpeg", "dtype": "uint16"},
        {"encoding_format": "jpeg", "shape": (8, 8, 4)},
        {"use_colormap": True},
        {"max_pixels": 0},
        {"shape": (8, 8, 3), "max_pixels": 63},
        {"decode": "no"},
    ],
)
def test_a_declaration_that_cannot_work_is_refused(options):
    with pytest.raises(rl.SchemaError):
        F.Image(**options)


def test_32_bit_integers_have_no_scale_and_keep_their_values():
    image = PIL.Image.fromarray(np.array([[0, 200]], np.int32))
    for value in (image, saved(image, "TIFF")):
        assert read_back(GREY, value, []).ravel().tolist() == [0, 200]
    assert read_numpy(GREY, record_of(bytes, saved(image, "TIFF"))).ravel().tolist() == [0, 200]
    assert "256 does not fit" in refusal(GREY, PIL.Image.new("I", (1, 1), 256))


def test_a_mask_inside_a_list_of_rows_is_not_dropped():
    assert "x[1][0]" in refusal(GREY, [np.ma.array([1]), np.ma.array([2], mask=True)])
