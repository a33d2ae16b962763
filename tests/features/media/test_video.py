import io
import re
import struct

import av
import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features import elements as E
from recordloom.testing import check_connector
from support.connectors import record_of, refusal
from support.media import (
    assert_same,
    photo,
    read_back,
    read_numpy,
    read_tf,
    saved,
    stored_bytes,
)

CLIP = np.stack([photo(16, 32, seed=seed) for seed in range(10)])
CONTAINERS = [("mp4", "mpeg4"), ("avi", "mpeg4"), ("webm", "libvpx"), ("matroska", "mpeg4")]


def filmed(container="matroska", codec="ffv1", pixel_format="bgr0"):
    """`CLIP` as a file of 10 frames a second, by default without loss."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        output.metadata["title"] = "cafe"
        stream = output.add_stream(codec, 10, width=32, height=16, pix_fmt=pixel_format)
        for pixels in CLIP:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode())
    return file.getvalue()


def test_clips_of_any_size_pass_the_harness():
    small = CLIP[:2, :3, :4]
    cases = [(small, small), ([saved(CLIP[0, :2, :2])], CLIP[:1, :2, :2]), ([], CLIP[:0, :0, :0])]
    check_connector(F.Video(), cases, refused=[b"<html>", CLIP[0], [CLIP[0], small[0]]])


@pytest.mark.parametrize(
    "shape", [(10, 16, 32, 3), (None, 16, 32, 3), (None, None, 32, 3), (10, None, None, None)]
)
def test_a_clip_is_one_array_in_both_readers(shape):
    assert_same(read_back(F.Video(shape), CLIP, [read_tf]), CLIP)


def test_tfds_reads_the_frames():
    assert_same(read_back(F.Video((None, 16, 32, 3)), CLIP), CLIP)


def test_files_give_their_frames(tmp_path):
    (tmp_path / "clip").write_bytes(filmed())
    for value in (filmed(), tmp_path / "clip", io.BytesIO(filmed())):
        assert record_of(F.Video(), value) == record_of(F.Video(), CLIP)
    grey = read_back(F.Video((None, None, None, 1), dtype="uint16"), filmed(), [])
    assert (grey.shape, grey.dtype) == ((10, 16, 32, 1), np.uint16)


def test_a_title_need_not_be_utf8():
    file = filmed("avi")
    assert file.count(b"cafe") == 1
    assert record_of(F.Video(), file.replace(b"cafe", b"caf\xe9")) == record_of(F.Video(), CLIP)


@pytest.mark.parametrize("without_delay", [0, 1, 3])
def test_an_animated_gif_is_a_clip(without_delay):
    images = [PIL.Image.new("RGB", (4, 2), colour) for colour in ("red", "blue", "lime")]
    file = saved(images[0], "GIF", save_all=True, append_images=images[1:], duration=100)
    parts = re.split(rb"(?s)(?=!\xf9\x04.{4}\0)", file)
    assert len(parts) == 4
    kept = 4 - without_delay
    file = b"".join([*parts[:kept], *(part[8:] for part in parts[kept:])])
    assert_same(read_back(F.Video(), file, []), np.stack(images))
    assert "cut short" in refusal(F.Video(), file[:-9])


@pytest.mark.parametrize(("container", "codec"), CONTAINERS)
def test_whole_files_are_read_and_cut_ones_refused(container, codec):
    file = filmed(container, codec, "yuv420p")
    assert np.abs(read_back(F.Video(), file, []).astype(int) - CLIP).mean() < 12
    for share in (0.01, 0.5, 0.9):
        assert refusal(F.Video(), file[: int(len(file) * share)])


def test_rotation_is_applied_only_when_declared():
    file = filmed("mov", "png", "rgb24")
    # Only the newest PyAV can write a rotation, so put it in the track header's matrix.
    matrix = file.rindex(b"tkhd") + 44
    file = file[:matrix] + struct.pack(">5i", 0, -(2**16), 0, 2**16, 0) + file[matrix + 20 :]
    assert_same(read_back(F.Video(), file, []), CLIP)
    assert_same(read_back(F.Video(upright=True), file, []), np.rot90(CLIP, axes=(1, 2)))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-vf", "crop=8:4:0:0,hflip"], CLIP[:, :4, 7::-1]),
        (["-r", "5"], CLIP[::2]),
        (["-ss", "0.2", "-t", "0.3"], CLIP[2:5]),
        (["-frames:v", "3"], CLIP[:3]),
    ],
)
def test_ffmpeg_arguments_are_applied(arguments, expected):
    assert_same(read_back(F.Video(ffmpeg_extra_args=arguments), filmed(), []), expected)


def test_frames_can_be_scaled():
    for arguments in (["-s", "8x4"], ["-vf", "scale=8:-1"]):
        found = read_back(F.Video(ffmpeg_extra_args=arguments), filmed(), [])
        assert found.shape == (10, 4, 8, 3)


@pytest.mark.parametrize(
    "arguments", [["-vf", "movie=other.mp4"], ["-i", "other.mp4"], ["-an"], ["-vf", "scale=wide"]]
)
def test_other_ffmpeg_arguments_are_refused(arguments):
    assert "ffmpeg_extra_args" in refusal(F.Video(ffmpeg_extra_args=arguments), filmed())


def test_a_playlist_is_not_followed(tmp_path):
    (tmp_path / "clip.mkv").write_bytes(filmed())
    (tmp_path / "list.txt").write_text("ffconcat version 1.0\nfile clip.mkv\n")
    assert "expected an MP4" in refusal(F.Video(), tmp_path / "list.txt")


def test_limits_and_lengths_hold():
    import tensorflow as tf

    for value in (CLIP, filmed(), filmed("mp4", "mpeg4", "yuv420p")):
        assert "max_frames" in refusal(F.Video(max_frames=9), value)
        assert "max_pixels" in refusal(F.Video(max_pixels=511), value)
        assert "expected 9 frames, found 10" in refusal(F.Video((9, 16, 32, 3)), value)
    for reader, error in ((read_numpy, rl.LimitError), (read_tf, tf.errors.InvalidArgumentError)):
        with pytest.raises(error, match="max_frames"):
            reader(F.Video(max_frames=9), record_of(F.Video(), CLIP))


def test_stored_frames_of_different_sizes_are_an_error():
    import tensorflow as tf

    record = record_of(F.Sequence(F.Image()), [CLIP[0], CLIP[0].swapaxes(0, 1)])
    for reader, error in (
        (read_numpy, rl.MismatchError),
        (read_tf, tf.errors.InvalidArgumentError),
    ):
        with pytest.raises(error, match="one size"):
            reader(F.Video(), record)


def test_an_undecoded_clip_is_the_bytes_of_its_frames():
    files = [saved(frame) for frame in CLIP]
    assert stored_bytes(F.Video(), files).tolist() == files
    plain = F.Video().undecoded()
    assert plain == F.Video(decode=False)
    assert (plain.shape, plain.dtype) == ((None,), object)
    assert_same(plain.to_array(files), CLIP)
    with pytest.raises(rl.MismatchError):
        plain.verify([files[0], files[1][:-1]])


def test_a_video_knows_what_it_holds():
    assert (F.Video().element, F.Video().axes) == (E.ImageValue(), E.as_axes(["t", "h", "w", "c"]))
    with pytest.raises(rl.SchemaError, match="frames, height"):
        F.Video((16, 32, 3))
