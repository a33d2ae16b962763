"""The frames of a video file, through PyAV."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....records.optional_imports import import_extra
from ..file_input import TooLargeError, unknown_format
from ..image import Image
from .gif import with_control_blocks
from .image_file import check_pixels
from .pixels import Pixels, with_channels

# The container is named to FFmpeg, which would otherwise also follow playlists to other files.
_SIGNATURES = re.compile(
    rb"(?P<mov>....(?:ftyp|moov|mdat|wide|free))|(?P<matroska>\x1a\x45\xdf\xa3)"
    rb"|(?P<avi>RIFF....AVI )|(?P<gif>GIF8[79]a)|(?P<mpeg>\0\0\x01\xba)"
    rb"|(?P<mpegts>(?:G.{187}){2}G)",
    re.DOTALL,
)
# The arguments are saved with the dataset, so no filter that reaches files or plug-ins is allowed.
_FILTERS = ("crop", "format", "fps", "framestep", "hflip", "pad", "scale", "transpose", "vflip")
_AS_FILTER = {
    "-ss": "trim=start={}",
    "-t": "trim=duration={}",
    "-r": "fps={}",
    "-s": "scale=size={}",
    "-frames:v": "trim=end_frame={}",
    "-vframes": "trim=end_frame={}",
}
_PIXEL_FORMATS = {
    "uint8": {1: "gray", 2: "rgba", 3: "rgb24", 4: "rgba"},
    "uint16": {1: "gray16le", 2: "rgba64le", 3: "rgb48le", 4: "rgba64le"},
    "float32": {1: "grayf32le"},
}


def too_many_frames(max_frames: int) -> TooLargeError:
    """The error for a clip that is past the limit."""
    return TooLargeError(
        f"the clip has more than {max_frames:,} frames; "
        "declare the feature with a larger max_frames to allow it"
    )


def read_frames(
    data: bytes, image: Image, ffmpeg_args: Sequence[str], max_frames: int
) -> Iterator[Pixels]:
    """Each frame of the file's first video stream, in the channels and dtype of `image`."""
    found = _SIGNATURES.match(data)
    if found is None:
        raise unknown_format("an MP4, MOV, MKV, WebM, AVI, MPEG or GIF file", data)
    _check_end(data, found.lastgroup)
    if found.lastgroup == "gif":
        data = with_control_blocks(data)
    filters = _filters_of(ffmpeg_args)
    av = import_extra("av", "video")
    channels = image.decoded_shape[2] or 3
    pixel_format = _PIXEL_FORMATS[image.decoded_dtype.name][channels]
    # FFmpeg decodes a few frames as it opens a file, and counts the padding of their rows.
    options = {"max_pixels": str(min(2 * image.max_pixels + 2**16, 2**31 - 1))}
    # Before version 19, PyAV refuses a file whose title is not UTF-8 unless it is told otherwise.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        with av.open(
            io.BytesIO(data), format=found.lastgroup, options=options, **lenient
        ) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise ValueError("the file has no video stream that can be decoded")
            stream = container.streams.video[0]
            codec = stream.codec_context
            check_pixels(codec.height, codec.width, image.max_pixels)
            if stream.frames > max_frames and not filters:
                raise too_many_frames(max_frames)
            codec.options = options | {"err_detect": "explode"}
            frames = _decoded(container, stream, image.max_pixels)
            for frame in _filtered(av, frames, filters, stream) if filters else frames:
                pixels = np.atleast_3d(frame.to_ndarray(format=pixel_format))
                turns = round(frame.rotation / 90) if image.upright else 0
                yield np.rot90(with_channels(pixels, channels), turns)
    except av.FFmpegError as error:
        raise ValueError(f"the video file is damaged or cut short: {error.strerror}") from None


def _check_end(data: bytes, container: str | None) -> None:
    """FFmpeg reads a cut file as a shorter clip, so compare the size that the file claims."""
    end = 0
    if container == "avi":
        end = 8 + int.from_bytes(data[4:8], "little") % (2**32 - 1)
    elif container == "gif":
        end = len(data) + (not data.rstrip(b"\0").endswith(b";"))
    elif container == "mov":
        while data[end + 4 : end + 8].isalnum() and (size := int.from_bytes(data[end : end + 4])):
            end += max(8, int.from_bytes(data[end + 8 : end + 16]) if size == 1 else size)
    elif container == "matroska":
        for _header_then_segment in range(2):
            width = 9 - int.from_bytes(data[end + 4 : end + 5]).bit_length()
            size = int.from_bytes(data[end + 4 : end + 4 + width]) % 2 ** (7 * width)
            # All ones means that the size was not known, as in a live recording.
            end += 4 + width + size % (2 ** (7 * width) - 1)
    if end > len(data):
        raise ValueError(f"the video file is cut short: it ends at byte {len(data):,}")


def _decoded(container: Any, stream: Any, max_pixels: int) -> Iterator[Any]:
    count = 0
    for count, frame in enumerate(container.decode(stream), 1):
        check_pixels(frame.height, frame.width, max_pixels)
        if frame.is_corrupt:
            raise ValueError(f"frame {count - 1} of the video file is damaged")
        yield frame
    if not count:
        raise ValueError("the video file has no frames")


def _filters_of(arguments: Sequence[str]) -> list[tuple[str, str]]:
    """The filters that do what ffmpeg's command line would, each with its settings."""
    given = dict(zip(arguments[::2], arguments[1::2], strict=False))
    chain = given.pop("-vf", None) or given.pop("-filter:v", None)
    steps = re.split(r"(?<!\\),(?=(?:[^']*'[^']*')*[^']*$)", chain) if chain else []
    unknown = [step for step in steps if step.strip().partition("=")[0] not in _FILTERS]
    unknown += [flag for flag in given if flag not in _AS_FILTER]
    if unknown or len(arguments) % 2:
        raise ValueError(
            f"ffmpeg_extra_args has {(unknown or arguments[-1:])[0]!r}; it takes -vf with "
            f"the filters {', '.join(_FILTERS)}, and {', '.join(_AS_FILTER)}, each with a value"
        )
    steps += [form.format(given[flag]) for flag, form in _AS_FILTER.items() if flag in given]
    return [step.strip().partition("=")[::2] for step in steps]


def _filtered(
    av: Any, frames: Iterator[Any], filters: list[tuple[str, str]], stream: Any
) -> Iterator[Any]:
    graph = av.filter.Graph()
    try:
        nodes = [graph.add(name, settings or None) for name, settings in filters]
        graph.link_nodes(graph.add_buffer(template=stream), *nodes, graph.add("buffersink"))
        graph.configure()
    except av.FFmpegError as error:
        raise ValueError(f"ffmpeg_extra_args cannot be applied: {error.strerror}") from None
    for frame in itertools.chain(frames, [None]):
        try:
            graph.push(frame)
            while True:
                yield graph.pull()
        except av.BlockingIOError:
            continue
        except av.EOFError:
            return
