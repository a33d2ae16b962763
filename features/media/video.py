"""Clips, stored as one picture for each frame."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Mapping, Set
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import NDArray

from ...records.arguments import as_count
from ...records.errors import LimitError, MismatchError, SchemaError
from ...records.example.value_lists import offsets_of, row_of
from ..columns.backends import NUMPY, TENSORFLOW, after_check
from ..columns.error_paths import inside_lists, map_values
from ..columns.types import Arrays, Column, Lists, column_of
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..connectors.sequence import Sequence
from ..elements import AxisType, as_axes
from ..inputs.scalars import to_strings
from ..inputs.tensors import check_empty_shape
from ..inputs.values import Values, as_list, as_sequence
from ..registry import register
from ..schema.dtypes import Shape, as_shape
from .base import with_declared_form
from .codecs.image_file import image_header
from .codecs.video_file import read_frames, too_many_frames
from .file_input import as_file
from .image import MAX_PIXELS, Image

MAX_FRAMES = 10_000

_DEFAULT_SHAPE = (None, None, None, 3)
_MIXED_SIZES = "the frames of a video must have one size; use Sequence(Image()) if they differ"


@register
class Video(Sequence):
    """A clip: a `Sequence` of `Image`, read as (frames, height, width, channels).

    Takes an array, a list of anything that an `Image` takes, or a video file as a path, bytes
    or a file object. A file needs the extra `video`. All frames of a clip have one size.

    >>> Video(shape=(None, 64, 64, 3)).feature
    Image(shape=(64, 64, 3), encoding_format='png')

    Args:
        shape: Frames, height, width and channels, each None if it varies. The default is RGB.
        encoding_format: How frames are stored: "png", or "jpeg", which is lossy.
        ffmpeg_extra_args: What to do to a video file, in ffmpeg's words: `-vf`, `-r`, `-s`,
            `-ss`, `-t` and `-frames:v`.
        use_colormap: As for `Image`.
        dtype: As for `Image`.
        decode: If False, readers return the bytes of each frame.
        upright: Turn the frames as the file says a player should.
        max_pixels: The most that one frame may have.
        max_frames: The most that one clip may have.

    Attributes:
        feature: The `Image` of one frame.
        decoded_shape: The `shape` that was declared, whatever `decode` says.
        decoded_dtype: The `dtype` that was declared.
    """

    is_media: ClassVar[bool] = True
    feature: Image

    def __init__(
        self,
        shape: Any = None,
        encoding_format: str | None = "png",
        ffmpeg_extra_args: Iterable[str] = (),
        use_colormap: bool = False,
        dtype: Any = np.uint8,
        *,
        decode: bool = True,
        upright: bool = False,
        max_pixels: int = MAX_PIXELS,
        max_frames: int = MAX_FRAMES,
        **common: Unpack[CommonOptions],
    ) -> None:
        sizes = _DEFAULT_SHAPE if shape is None else as_shape(shape)
        if len(sizes) != 4:
            raise SchemaError(f"a video's shape is (frames, height, width, channels), not {sizes}")
        self.ffmpeg_extra_args = _as_arguments(ffmpeg_extra_args)
        self.max_frames = as_count("max_frames", max_frames, 1, SchemaError)
        if (sizes[0] or 0) > self.max_frames:
            raise SchemaError(f"the shape {sizes} is past max_frames, {self.max_frames:,}")
        frame = Image(
            shape=sizes[1:],
            dtype=dtype,
            encoding_format="png" if encoding_format is None else encoding_format,
            use_colormap=use_colormap,
            decode=decode,
            upright=upright,
            max_pixels=max_pixels,
        )
        super().__init__(frame, sizes[0], **common)

    @property
    def decoded_shape(self) -> Shape:
        return (self.length, *self.feature.decoded_shape)

    def options(self) -> dict[str, Any]:
        return with_declared_form(super().options(), self, _DEFAULT_SHAPE, np.uint8)

    def _implied_axes(self) -> tuple[AxisType, ...] | None:
        return (*as_axes(["time"]), *(self.feature.axes or ()))

    def undecoded(self) -> FeatureConnector:
        plain = copy.copy(self)
        vars(plain).update(feature=self.feature.undecoded(), _element=None, _axes=None)
        return plain

    def snapshot(self, value: Any) -> Any:
        return as_file(value) or super().snapshot(value)

    # Writing.

    def _to_stored(self, values: Values) -> Column:
        clips = map_values(self._stored_frames, as_list(self.encode_column(values)))
        lengths = np.array([len(clip) for clip in clips], np.int64)
        frames = to_strings([frame for clip in clips for frame in clip])
        return Lists(frames, offsets_of(lengths), self.length)

    def _stored_frames(self, value: Any) -> list[bytes]:
        if (source := as_file(value)) is None:
            frames = as_sequence(value)
            if not len(frames) and np.ndim(frames) > 3:
                check_empty_shape(frames, (None, *self.feature.decoded_shape))
            return self._encoded(frames)
        with source as data:
            return self._encoded(
                read_frames(data, self.feature, self.ffmpeg_extra_args, self.max_frames)
            )

    def _encoded(self, frames: Iterable[Any]) -> list[bytes]:
        files: list[bytes] = []
        for number, frame in enumerate(frames):
            if number == self.max_frames:
                raise too_many_frames(self.max_frames)
            try:
                files.append(self.feature.encode_example(frame))
            except ValueError as error:
                raise ValueError(f"frame {number}: {error}") from error
        if self.length not in (None, len(files)):
            raise ValueError(f"expected {self.length} frames, found {len(files)}")
        if None in self.feature.decoded_shape:
            compared = 2 if self.feature.decoded_shape[2] else 3
            headers = filter(None, map(image_header, files))
            _check_one_size([header.shape[:compared] for header in headers])
        return files

    # Reading.

    def to_array(self, frames: Iterable[bytes]) -> NDArray[Any]:
        """Decodes the stored frames of one clip, whatever `decode` says. Raises as `Image`'s."""
        files = list(frames)
        if len(files) > self.max_frames:
            raise LimitError(str(too_many_frames(self.max_frames)))
        self.feature._afford(files)
        arrays = [self.feature.to_array(file) for file in files]
        if len({array.shape for array in arrays}) > 1:
            raise MismatchError(_MIXED_SIZES)
        empty = [0, *(size or 0 for size in self.feature.decoded_shape)]
        return np.stack(arrays) if arrays else np.empty(empty, self.feature.decoded_dtype)

    def verify(self, frames: Iterable[bytes]) -> None:
        """Checks the stored frames of one clip as closely as `check="decode"` does."""
        for frame in frames:
            self.feature.verify(frame)

    @functools.cached_property
    def changes_when_read(self) -> bool:
        """A decoded clip is one array, with one height and width, and not a list of frames."""
        return self.feature.decode

    def _decoded(self, stored: Column, tf: bool) -> Column:
        return super()._decoded(stored, tf) if self._has_own_decoding else stored

    def _from_stored(self, column: Column, tf: bool) -> Column:
        if not self.feature.decode:
            return column
        assert isinstance(column, Lists)
        backend = TENSORFLOW if tf else NUMPY
        lengths = backend.lengths(column.offsets)
        too_long = str(too_many_frames(self.max_frames))
        if tf:
            column.values = after_check(column.values, lengths <= self.max_frames, [too_long])
        elif (lengths > self.max_frames).any():
            raise LimitError(too_long, int((lengths > self.max_frames).argmax()))
        if None not in self.feature.shape:
            return super()._from_stored(column, tf)
        with inside_lists(column.offsets):
            frames = self.feature.from_stored(column.values, tf=tf)
        assert isinstance(frames, Lists | Arrays)
        return self._decoded(self._as_whole_clips(frames, column.offsets, tf), tf)

    def _as_whole_clips(self, frames: Lists | Arrays, offsets: Any, tf: bool) -> Column:
        """One dense array for each clip, where a `Sequence` would give a ragged list of frames."""
        backend = TENSORFLOW if tf else NUMPY
        declared = [size or 0 for size in self.feature.shape]
        if isinstance(frames, Arrays):
            shapes = frames.shapes
        else:
            heights = backend.lengths(frames.offsets)
            shapes = backend.stack_sizes([heights, *(heights * 0 + size for size in declared[1:])])
        lengths = backend.lengths(offsets)
        firsts = backend.gather(shapes, offsets[:-1][lengths > 0])
        clip_shapes = backend.spread(firsts - declared, lengths > 0) + declared
        sizes = [clip_shapes[:, axis] for axis in range(3)]
        same = backend.stack_sizes([backend.repeat(size, lengths) for size in sizes]) == shapes
        values = backend.reshape(frames.values, [-1])
        if tf:
            values = after_check(values, same, [_MIXED_SIZES])
        elif not same.all():
            raise MismatchError(_MIXED_SIZES, row_of(offsets, int(same.all(axis=1).argmin())))
        return column_of(values, backend.stack_sizes([lengths, *sizes]), self.shape, backend)


def _as_arguments(given: Any) -> tuple[str, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | Set)
    arguments = tuple(given) if is_list else ()
    if not (is_list or given is None) or not all(isinstance(item, str) for item in arguments):
        raise SchemaError(f"ffmpeg_extra_args is a list of strings, not {given!r}")
    return arguments


def _check_one_size(sizes: list[tuple[int, ...]]) -> None:
    for number, size in enumerate(sizes):
        if size != sizes[0]:
            raise ValueError(f"frame 0 is {sizes[0]} and frame {number} is {size}: {_MIXED_SIZES}")
