"""What media connectors warn of, and what they leave alone."""

import warnings

import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features.media import image_header
from support.media import photo, png_of, recorded, saved, tone

PHOTO = photo()
CMYK = saved(PIL.Image.fromarray(PHOTO).convert("CMYK"), "JPEG")
FLAC = recorded(tone(), format="FLAC")


def said_in_writing(path, feature, value):
    with warnings.catch_warnings(record=True, action="always") as caught:
        rl.write(path, {"train": [{"x": value}] * 3}, features={"x": feature})
    return [str(item.message) for item in caught if item.category is rl.DataWarning]


@pytest.mark.parametrize(
    ("feature", "value", "words"),
    [
        (F.Image(encoding_format="jpeg"), CMYK, "stored as PNG"),
        (F.Image(encoding_format="jpeg"), saved(PHOTO), "stored as PNG"),
        (F.Image(encoding_format="png"), saved(PHOTO, "JPEG"), "stored as JPEG"),
        (F.Image(encoding_format="png", decode=False), saved(PHOTO, "WEBP"), "stored as WEBP"),
        (F.Video(encoding_format="jpeg"), [CMYK, CMYK], "stored as PNG"),
        (F.Audio(file_format="flac", lazy_decode=True), FLAC, "stored as WAV"),
        (F.Audio(file_format="mp3", lazy_decode=True, decode=False), ([1], 8000), "stored as WAV"),
        (F.Audio(file_format="wav", lazy_decode=True, decode=False), FLAC, "stored as FLAC"),
        (F.Audio(file_format="wax"), [1], "has no effect"),
    ],
    ids=range(9),
)
def test_another_format_than_the_declared_one_warns_once(tmp_path, feature, value, words):
    (message,) = said_in_writing(tmp_path / "d", feature, value)
    assert words in message


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        (F.Image(), CMYK),
        (F.Image(encoding_format="jpeg"), saved(PHOTO, "JPEG")),
        (F.Image(encoding_format="jpeg"), PHOTO),
        (F.Image(encoding_format="png"), CMYK),
        (F.Audio(file_format="flac"), FLAC),
        (F.Audio(file_format="WAV", lazy_decode=True), FLAC),
        (F.Audio(file_format="flac", lazy_decode=True, decode=False), FLAC),
    ],
    ids=range(7),
)
def test_the_declared_format_is_stored_without_a_word(tmp_path, feature, value):
    assert said_in_writing(tmp_path / "d", feature, value) == []


@pytest.mark.parametrize("format", ["WEBP", "GIF", "BMP", "TIFF", "JPEG", "PNG"])
def test_pictures_never_touch_the_warning_filters(monkeypatch, format):
    """Threads that swap the filters, even briefly, restore each other's."""
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    file, feature = saved(PHOTO, format, exif=exif), F.Image(upright=True)
    expected, changes = feature.encode_example(file), []
    monkeypatch.setattr(warnings, "_filters_mutated", lambda: changes.append(warnings.filters))
    assert feature.encode_example(file) == expected
    assert changes == []


def test_a_header_is_read_whatever_its_size():
    bmp = bytearray(saved(PHOTO, "BMP"))
    bmp[18:26] = np.array([20_000, 20_000], "<i4").tobytes()
    with warnings.catch_warnings(action="error"):
        assert image_header(bytes(bmp)).shape == (20_000, 20_000, 3)


def test_only_decoding_a_large_picture_needs_a_higher_limit():
    file = png_of(10_980, 10_980, 1, 0, [bytes(1373)] * 10_980)
    feature = F.Image(shape=image_header(file).shape)
    with pytest.raises(rl.LimitError, match="max_pixels=120_560_400 or more, in overrides="):
        feature.to_array(file)
    assert feature.replace(max_pixels=120_560_400).to_array(file).shape == (10_980, 10_980, 1)
