import io
import struct
import zlib

import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features.inputs.check_level import checking
from recordloom.features.media import image_header, sniff_image
from support.connectors import record_of, refusal
from support.media import (
    assert_same,
    chunk,
    foreign_record,
    photo,
    png_of,
    read_numpy,
    read_tf_data,
    saved,
    stored_bytes,
)

RGB = photo()
FORMATS = ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]


def huge_jpeg():
    file = saved(RGB, "JPEG")
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", 60_000, 60_000) + file[at + 4 :]


@pytest.mark.parametrize("decode", [True, False])
@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_file_is_refused(format, decode):
    file = saved(RGB, format)
    for size in (0, 3, 20, 40, len(file) // 2, len(file) - 20):
        assert refusal(F.Image(decode=decode), file[:size])


def test_a_thumbnails_end_marker_does_not_hide_a_cut():
    file = saved(photo(90, 90), "JPEG", exif=b"Exif\0\0" + saved(RGB, "JPEG"))
    assert "cut short" in refusal(F.Image(), file[:-100])


def test_data_after_the_end_marker_is_kept():
    for file in (saved(RGB, "JPEG"), saved(RGB, "JPEG", progressive=True), saved(RGB)):
        with checking("decode"):
            assert stored_bytes(F.Image(), file + b"\0\xff\x01 more") == file + b"\0\xff\x01 more"


def test_every_flipped_byte_of_a_png_is_found():
    file = saved(photo(4, 4), dpi=(72, 72))
    for at in range(len(file)):
        assert refusal(F.Image(), file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :])


@pytest.mark.parametrize("garbage", [b"\0" * 3000, b"\xff\x05" * 50, b""])
def test_decoding_finds_garbage_inside_a_jpeg(garbage):
    file = saved(photo(160, 160), "JPEG", quality=95)
    damaged = file[:3000] + garbage + file[6000:]
    assert stored_bytes(F.Image(), damaged) == damaged
    assert "damaged" in refusal(F.Image(), damaged, "decode")
    with pytest.raises(rl.MismatchError):
        F.Image().verify(damaged)


def harmless_flaws(file):
    scan = file.index(b"\xff\xda")
    pixels = scan + 2 + file[scan + 3]
    yield from (file[:-2] + padding + file[-2:] for padding in (b"\0", bytes(500), b"\xff" * 9))
    yield file[:scan] + b"stray" + file[scan:-2] + bytes(40) + file[-2:]
    yield file.replace(b"JFIF\0\1", b"JFIF\0\7")
    if b"\xff\xc0" in file:
        yield file[: pixels - 3] + bytes(3) + file[pixels:]


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
@pytest.mark.parametrize(
    "pixels", [RGB, np.full((200, 200, 3), 128, np.uint8)], ids=["photo", "flat"]
)
def test_flaws_outside_the_pixels_of_a_jpeg_are_not_damage(pixels, options):
    file = saved(pixels, "JPEG", **options)
    for flawed in harmless_flaws(file):
        with checking("decode"):
            assert stored_bytes(F.Image(), flawed) == flawed != file
        assert_same(read_numpy(F.Image(), foreign_record(flawed)), F.Image().to_array(file))


def test_a_harmless_flaw_does_not_hide_damage():
    file = saved(photo(160, 160), "JPEG", quality=95)
    for flawed in harmless_flaws(file[:3000] + file[3500:]):
        if not flawed.endswith(bytes(40) + b"\xff\xd9"):  # Enough zeros make up for the loss.
            assert "damaged" in refusal(F.Image(), flawed, "decode")


def test_most_damaged_jpeg_files_are_found_and_all_still_read():
    random, file = np.random.default_rng(0), saved(photo(96, 96), "JPEG", quality=90)
    found = 0
    for at in random.integers(700, len(file) - 40, size=100):
        noise = random.integers(255, size=32, dtype=np.uint8).tobytes()
        damaged = file[: at + (file[at - 1] == 255)] + noise + file[at + 32 :]
        expected = np.asarray(PIL.Image.open(io.BytesIO(damaged)))
        assert_same(read_numpy(F.Image(), foreign_record(damaged)), expected)
        try:
            F.Image().verify(damaged)
        except rl.MismatchError:
            found += 1
    assert found > 60


def test_a_grey_jpeg_is_not_taken_for_a_damaged_one():
    for progressive in (False, True):
        file = saved(np.full((40, 40, 3), 128, np.uint8), "JPEG", progressive=progressive)
        with checking("decode"):
            assert stored_bytes(F.Image(), file) == file


@pytest.mark.parametrize(
    "file",
    [
        png_of(2, 3, 8, 0, [[1, 2], [3, 4]]),
        png_of(2, 2, 8, 0, [], compressed=b"not a zlib stream"),
        png_of(2, 1, 8, 0, [], compressed=zlib.compress(b"\x09\1\2")),
    ],
)
def test_decoding_finds_bad_pixels_under_good_checksums(file):
    assert "PNG" in refusal(F.Image(), file, "decode")
    with pytest.raises(rl.MismatchError, match="PNG"):
        read_numpy(F.Image(), foreign_record(file))


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (png_of(1, 1, 8, 3, [[0]]), "palette"),
        (png_of(1, 1, 3, 0, [[0]]), "header"),
        (png_of(0, 1, 8, 0, [[]]), "header"),
        (png_of(1, 1, 8, 0, [[0]], chunk(b"NEWS", b"")), "unknown"),
        (png_of(5000, 5000, 8, 0, [[0]]), "too little data"),
        (png_of(1_000_001, 1, 8, 0, [bytes(1_000_001)]), "a side"),
        (b"\xff\xd8\xff\xd9", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_structure_is_refused(file, reason):
    assert reason in refusal(F.Image(), file)


@pytest.mark.parametrize("format", FORMATS)
def test_mutated_files_are_refused_or_can_be_read(format):
    random, file = np.random.default_rng(0), saved(photo(9, 9), format)
    refused = 0
    for _ in range(300):
        mutated = bytearray(file)
        mutated[random.integers(len(file))] = random.integers(256)
        feature = F.Image(max_pixels=10_000)
        image_header(bytes(mutated))
        try:
            with checking("decode"):
                record = record_of(feature, mutated)
        except rl.ExampleError:
            refused += 1
        else:
            assert read_numpy(feature, record).shape[2] == 3
    # A PNG has a checksum over every part.
    assert refused > 280 if format == "PNG" else 0 < refused < 280
    assert read_numpy(feature, record_of(feature, file)).shape == (9, 9, 3)


def test_a_wrong_size_is_refused_on_both_sides():
    import tensorflow as tf

    feature = F.Image(shape=(8, 8, 3))
    for value in (RGB, saved(RGB), saved(RGB, "JPEG"), PIL.Image.fromarray(RGB)):
        assert "(8, 8, 3), found (24, 32, 3)" in refusal(feature, value)
    for reader, error in ((read_numpy, rl.MismatchError), (read_tf_data, tf.errors.OpError)):
        with pytest.raises(error, match=r"found \(24, 32, 3\)"):
            reader(feature, foreign_record(saved(RGB, "JPEG")))


@pytest.mark.parametrize(
    ("feature", "file"),
    [(F.Image(), png_of(50_000, 50_000, 8, 0, [[0]])), (F.Image(), huge_jpeg())]
    + [(F.Image(max_pixels=24 * 32 - 1), saved(RGB, format)) for format in FORMATS],
    ids=["huge PNG", "huge JPEG", *FORMATS],
)
def test_the_pixel_limit_holds_in_writing_and_reading(feature, file):
    import tensorflow as tf

    assert "max_pixels" in refusal(feature, file)
    for reader, error in ((read_numpy, rl.LimitError), (read_tf_data, tf.errors.OpError)):
        with pytest.raises(error, match="max_pixels"):
            reader(feature, foreign_record(file))


def test_the_pixel_limit_holds_for_arrays_and_unloaded_pil_images():
    assert stored_bytes(F.Image(max_pixels=24 * 32), saved(RGB)) == saved(RGB)
    for value in (RGB, PIL.Image.open(io.BytesIO(saved(RGB)[:60]))):
        assert "max_pixels" in refusal(F.Image(max_pixels=100), value)


@pytest.mark.parametrize("format", ["EPS", "PPM", "ICO", "JPEG2000", "PCX"])
def test_undocumented_formats_reach_no_decoder(format):
    file = saved(RGB, format)
    assert sniff_image(file) is None
    assert "expected a PNG, JPEG" in refusal(F.Image(), file)
    with pytest.raises(rl.MismatchError, match="expected a PNG, JPEG"):
        read_numpy(F.Image(), foreign_record(file))


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "TIFF"])
def test_frames_are_not_dropped(format):
    file = saved(RGB, format, save_all=True, append_images=[PIL.Image.fromarray(255 - RGB)])
    assert "several frames" in refusal(F.Image(), file)
    assert stored_bytes(F.Image(decode=False), file) == file


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (RGB / 255, "does not fit uint8"),
        (RGB.astype(int) + 200, "does not fit uint8"),
        (RGB.transpose(2, 0, 1), "found (3, 24, 32)"),
        (RGB[..., 0], "found (24, 32)"),
        (RGB[:0], "has pixels"),
        (np.ma.masked_less(RGB, 99), "masked"),
        (None, "optional=True"),
        ({"array": RGB}, "expected a path"),
        ("missing.png", "missing.png: the file cannot be read"),
        (".", "directory"),
        (io.StringIO("text"), "'rb'"),
        (io.BytesIO(), "seek(0)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_is_no_picture_is_refused(value, reason):
    assert reason in refusal(F.Image(), value)


def test_a_file_too_large_for_a_record_is_not_read(tmp_path):
    with (tmp_path / "sparse.png").open("wb") as file:
        file.truncate(2**31)
    assert "a record holds" in refusal(F.Image(), tmp_path / "sparse.png")


@pytest.mark.parametrize("format", FORMATS)
def test_headers_describe_files(format):
    header = image_header(saved(RGB, format))
    assert (header.format, header.shape, header.dtype) == (format.lower(), RGB.shape, np.uint8)
    assert sniff_image(saved(RGB, format)[:32]) == format.lower()


@pytest.mark.parametrize(
    "data", [b"", b"BMW makes cars and motorcycles", b"GIF89a", b"\xff\xd8\xff"]
)
def test_other_bytes_have_no_header(data):
    assert image_header(data) is None
