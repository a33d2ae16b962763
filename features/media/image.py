"""Pictures."""

from __future__ import annotations

import functools
import itertools
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import NDArray

from ...records.arguments import as_count, as_flag
from ...records.core import kernels
from ...records.errors import ExampleError, MismatchError, SchemaError
from ..columns.backends import NUMPY
from ..columns.error_paths import map_values
from ..columns.types import Column, column_of, dense
from ..connector_options import CommonOptions
from ..connectors.tensor import Scalar
from ..elements import AxisType, ElementType, ImageValue, as_axes
from ..inputs.check_level import check_level, warn_once
from ..inputs.scalars import cast_exactly
from ..inputs.values import describe
from ..registry import register
from ..schema.dtypes import Shape, as_dtype, as_shape, dtype_name
from .base import Media, array_of, reading
from .codecs import jpeg, pillow
from .codecs.image_file import ImageFile, check_pixels, image_header, sniff_image
from .codecs.pixels import (
    Picture,
    Pixels,
    orientation_in,
    turned_upright,
    with_channels,
    with_depth,
)
from .codecs.png import encode_png
from .file_input import SourceFile, as_file
from .tf import decode_image
from .tf.decode_image_compat import as_tensorflow_decodes

MAX_PIXELS = 100_000_000

_FORMATS = (None, "png", "jpeg")
_ROW_DECODERS = ("decode_example_np", "to_array", "shape", "dtype")


@register
class Image(Media):
    """A picture, stored as one PNG or JPEG file and read as (height, width, channels).

    Takes a path, bytes, a file object, a PIL image or an array. A file is stored byte for byte
    if it has the declared channels and depth. Any other is converted to them and stored as PNG,
    so that every reader gives the same pixels. An array must fit the shape and dtype as it is.

    >>> image = Image(shape=(None, None, 1))
    >>> image.to_array(image.encode_example([[0, 255]])).tolist()
    [[[0], [255]]]

    Args:
        shape: Height, width and channels, each None if it varies. The default is RGB of any size.
        dtype: uint8 (the default), uint16, or float32 with one channel.
        encoding_format: How arrays and PIL images are stored: "png" (the default), or "jpeg",
            which is lossy.
        use_colormap: A note for viewers, to show each value of one channel in its own colour.
        decode: If False, every valid file is stored unchanged, also in formats that TensorFlow
            cannot decode, and readers return its bytes.
        upright: Turn a picture as its EXIF orientation says before it is stored. By default the
            pixels stay as the file holds them, so that boxes drawn on them stay valid.
        max_pixels: A picture with more is refused before it is decoded, in writing and reading.
    """

    storage = Scalar(bytes)
    _default_shape: ClassVar[Shape] = (None, None, 3)
    _default_dtype = np.uint8
    _holds_labels: ClassVar[bool] = False

    def __init__(
        self,
        *,
        shape: Any = None,
        dtype: Any = None,
        encoding_format: str | None = None,
        use_colormap: bool = False,
        decode: bool = True,
        upright: bool = False,
        max_pixels: int = MAX_PIXELS,
        **common: Unpack[CommonOptions],
    ) -> None:
        self.encoding_format = encoding_format
        self.use_colormap = as_flag("use_colormap", use_colormap, SchemaError)
        self.upright = as_flag("upright", upright, SchemaError)
        self.max_pixels = as_count("max_pixels", max_pixels, 1, SchemaError)
        shape = self._default_shape if shape is None else as_shape(shape)
        dtype = as_dtype(self._default_dtype if dtype is None else dtype)
        self._check_declaration(shape, dtype)
        super().__init__(shape, dtype, decode, **common)

    def _check_declaration(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        if len(shape) != 3 or 0 in shape or shape[2] not in (None, 1, 2, 3, 4):
            raise SchemaError(
                f"an image's shape is (height, width, channels) with 1 to 4 channels, not {shape}; "
                "use a Tensor for other arrays"
            )
        if dtype.name not in ("uint8", "uint16", "float32"):
            raise SchemaError(f"an image is uint8, uint16 or float32, not {dtype_name(dtype)}")
        if not isinstance(format := self.encoding_format, str | None) or format not in _FORMATS:
            raise SchemaError(f"encoding_format is 'png' or 'jpeg', not {self.encoding_format!r}")
        what = f"{dtype} of shape {shape}"
        if dtype == np.float32 and shape[2] != 1:
            raise SchemaError(f"a float32 image has one channel, not the shape {shape}")
        if self.encoding_format == "jpeg" and (dtype != np.uint8 or shape[2] in (2, 4)):
            raise SchemaError(f"JPEG holds uint8 with 1 or 3 channels, not {what}")
        if self.use_colormap and (shape[2] != 1 or dtype.kind == "f"):
            raise SchemaError(f"labels and colour maps need one channel of integers, not {what}")
        if self.use_colormap and self.encoding_format == "jpeg":
            raise SchemaError("labels and colour maps need PNG, since JPEG changes values")
        # Stored schemas may have a shape past the default, and only decoding needs more.
        if self.max_pixels != MAX_PIXELS and (shape[0] or 1) * (shape[1] or 1) > self.max_pixels:
            raise SchemaError(f"the shape {shape} is past max_pixels, {self.max_pixels:,}")

    def _implied_element(self) -> ElementType | None:
        return ImageValue() if self.decode else None

    def _implied_axes(self) -> tuple[AxisType, ...] | None:
        return as_axes(["height", "width", "channel"]) if self.decode else None

    @functools.cached_property
    def _channels(self) -> int | None:
        return self.decoded_shape[2]

    @functools.cached_property
    def _is_float(self) -> bool:
        return self.decoded_dtype.kind == "f"

    def _check_shape(self, found: tuple[int, ...]) -> None:
        height, width, channels = self.decoded_shape
        if len(found) != 3 or found != (
            height or found[0],
            width or found[1],
            channels or found[2],
        ):
            raise ValueError(f"expected an image of shape {self.decoded_shape}, found {found}")

    # Writing.

    def snapshot(self, value: Any) -> Any:
        if type(value) is bytes or not pillow.is_pil_image(value):
            return super().snapshot(value)
        try:
            return self._pixels_of_pil_image(value)
        except ValueError as error:
            return SourceFile(name=getattr(value, "filename", None) or None, problem=str(error))

    def encode_example(self, value: Any) -> bytes:
        if type(value) is bytes:
            return self._stored_bytes(value)
        if pillow.is_pil_image(value):
            value = self.snapshot(value)
        if (source := as_file(value)) is None:
            return self._encoded(self._as_pixels(value), self.encoding_format)
        with source as data:
            return self._stored_bytes(data)

    def _stored_bytes(self, data: bytes) -> bytes:
        stored = self._stored_file(ImageFile(data, self.max_pixels, strict=True))
        if self.encoding_format and (format := sniff_image(stored)) != self.encoding_format:
            warn_once(
                f"an image is stored as {str(format).upper()}, though encoding_format is "
                f"{self.encoding_format!r}: so that no pixel is lost, a file is kept as it is or "
                "converted to PNG; pass a PIL image to have it encoded as declared"
            )
        return stored

    def _as_pixels(self, value: Any) -> Pixels:
        array = array_of(value, self.decoded_dtype)
        if array is None or array.dtype.kind not in "biuf":
            raise ValueError(
                f"expected a path, bytes, a file, a PIL image or an array, found {describe(value)}"
            )
        if array.ndim == 2 and self._channels in (None, 1):
            array = array[..., None]
        self._check_shape(array.shape)
        if not array.size or array.shape[2] > 4:
            raise ValueError(f"an image has pixels, and 1 to 4 channels; found shape {array.shape}")
        check_pixels(array.shape[0], array.shape[1], self.max_pixels)
        return self._exactly(array)

    def _exactly(self, array: Pixels) -> Pixels:
        if array.dtype == self.decoded_dtype:
            return array
        try:
            return cast_exactly(array.ravel(), self.decoded_dtype).reshape(array.shape)
        except ExampleError as error:
            raise ValueError(f"the pixel value {error.reason}") from None

    def _pixels_of_pil_image(self, image: Any) -> Pixels:
        check_pixels(image.height, image.width, self.max_pixels)
        with pillow.decoding(image.format or "image"):
            pixels = self._converted(pillow.picture_of(image))
        return turned_upright(
            pixels, orientation_in(image.info.get("exif", b"")) if self.upright else 1
        )

    def _stored_file(self, file: ImageFile) -> bytes:
        header, thorough = file.header, check_level() == "decode"
        orientation = header.orientation if self.upright else 1
        keep = orientation == 1 and (not self.decode or self._reads_the_same_everywhere(file))
        if header.is_animated and (self.decode or not keep):
            raise ValueError(f"the {header.format.upper()} file has several frames; use a Video")
        height, width = header.height, header.width
        if orientation > 4:
            height, width = width, height
        self._check_shape((height, width, self._channels or header.channels))
        if not keep:
            self._check_depth(file)
            picture = file.decode(as_grey=self._wants_brightness, thorough=thorough)
            return self._encoded(turned_upright(self._converted(picture), orientation), "png")
        if self._holds_labels or self._is_float:
            self._check_values(self._pixels_of_file(file, thorough))
        elif thorough or not file.is_common:
            # Only PNG and JPEG have a structure that is checked without decoding.
            file.decode(thorough=thorough)
        return file.data

    def _reads_the_same_everywhere(self, file: ImageFile) -> bool:
        """TFDS's NumPy reader repeats grey, and converts nothing else."""
        header = file.header
        if self._holds_labels and (file.png is None or header.depth < 8):
            return False
        return (
            file.is_common
            and header.colour in ("grey", "rgb")
            and header.depth > 1
            and header.dtype == self.decoded_dtype
            and (
                self._channels in (None, header.channels)
                or (header.channels, self._channels) == (1, 3)
            )
        )

    @property
    def _wants_brightness(self) -> bool:
        return self._channels in (1, 2) and not self._holds_labels

    def _check_depth(self, file: ImageFile) -> None:
        header = file.header
        narrowed = header.format == "tiff" and header.depth > 8 and header.channels > 1
        if narrowed and (self.decoded_dtype != np.uint8 or self._holds_labels):
            raise ValueError(
                "Pillow reads only 8 of the 16 bits of a colour TIFF file; pass it as an array"
            )

    def _converted(self, picture: Picture) -> Pixels:
        """A picture in the declared channels and dtype."""
        if (picture.samples.dtype.kind == "f") != self._is_float:
            raise ValueError(
                f"expected {self.decoded_dtype} pixels, found {picture.samples.dtype} ones; "
                "pass an array in the scale that you want"
            )
        if self._holds_labels:
            return self._exactly(picture.labels())
        if picture.samples.dtype.kind == "i":
            # Signed or 32-bit samples have no full range to be scaled from.
            return with_channels(self._exactly(picture.samples), self._channels)
        pixels = with_channels(picture.colours(self._channels), self._channels)
        return with_depth(pixels, self.decoded_dtype)

    def _check_values(self, pixels: Pixels) -> None:
        """Refuses pixels that the dtype holds but the feature does not allow."""

    def _encoded(self, pixels: Pixels, format: str | None) -> bytes:
        self._check_values(pixels)
        if self._is_float:
            # TFDS's layout: the four bytes of each float are the four channels of a pixel.
            pixels = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
        return jpeg.encode_jpeg(pixels) if format == "jpeg" else encode_png(pixels)

    # Reading.

    def _to_array(self, data: bytes, thorough: bool = False) -> Pixels:
        pixels = self._pixels_of_file(self._readable(data, thorough), thorough)
        return pixels if pixels.flags.writeable else pixels.copy()

    def _readable(self, data: bytes, thorough: bool = False) -> ImageFile:
        file = ImageFile(data, self.max_pixels, strict=thorough)
        header = file.header
        self._check_shape((header.height, header.width, self._channels or header.channels))
        # An animated PNG has one picture that stands for it, which TensorFlow reads too.
        if header.is_animated and self.decode and file.png is None:
            raise ValueError(f"the {header.format.upper()} file has several frames")
        if self.decode:
            self._check_depth(file)
        return file

    def _decoded_bytes(self, data: bytes) -> int:
        shape: Any = self.decoded_shape
        if None in shape:
            if (header := image_header(data)) is None:
                return 0
            shape = header.height, header.width, self._channels or header.channels
        pixels = int(shape[0] * shape[1])
        return pixels * int(shape[2]) * self.decoded_dtype.itemsize * (pixels <= self.max_pixels)

    def _pixels_of_file(
        self, file: ImageFile, thorough: bool, room: Pixels | None = None
    ) -> Pixels:
        header = file.header
        picture = file.decode(as_grey=self._wants_brightness, thorough=thorough, room=room)
        if self._is_float and file.png and picture.samples.shape[2] == 4 and header.depth == 8:
            return picture.samples.view("<f4")
        if self._holds_labels or self._is_float or picture.samples.dtype.kind != "u":
            return self._converted(picture)
        return as_tensorflow_decodes(file, picture, self._channels, self.decoded_dtype)

    def _measure(self, data: bytes) -> NDArray[np.int64]:
        """A file's height and width, and 1 if both readers can decode it at a reduced scale."""
        with reading():
            file = self._readable(bytes(data))
        header = file.header
        takes_jpeg = self.decoded_dtype == np.uint8 and not self._holds_labels
        is_plain = file.is_common and self._channels in (3, header.channels)
        is_reducible = bool(file.jpeg and takes_jpeg and is_plain)
        return np.array([header.height, header.width, is_reducible], np.int64)

    def _reduced(self, data: bytes, reduction: int) -> Pixels:
        """A file's pixels, with both sides divided by `reduction` if `_measure` allows that."""
        if reduction == 1:
            return self.to_array(data)
        with reading():
            picture = jpeg.decode(jpeg.parse(bytes(data)), reduction=reduction)
        return with_channels(picture.samples, self._channels)

    def decode_example_np(self, stored: Any) -> Any:
        return self.to_array(stored) if self.decode else stored

    def decode_example(self, stored: Any) -> Any:
        return self._graph_decoder.one(stored) if self.decode else stored

    def decode_column(self, stored: Column) -> Column:
        if not self.decode:
            return stored
        files = dense(stored)
        sizes = self._afford(files)
        is_plain = all(getattr(type(self), name) is getattr(Image, name) for name in _ROW_DECODERS)
        if not is_plain or self._channels is None:
            return super().decode_column(stored)
        # With the channels declared, the headers tell where each picture goes in the batch.
        batch = kernels.empty_bytes(sum(sizes))
        ends = itertools.accumulate(sizes)
        rooms = (batch[end - size : end] for size, end in zip(sizes, ends, strict=True))
        shapes = map_values(self._decode_into, zip(files, rooms, strict=True), MismatchError)
        values, found = batch.view(self.decoded_dtype), np.array(shapes, np.int64).reshape(-1, 3)
        return column_of(values, found, self.decoded_shape, NUMPY)

    def _decode_into(self, data_and_room: tuple[bytes, Pixels]) -> tuple[int, ...]:
        data, room = data_and_room
        with reading():
            pixels = self._pixels_of_file(self._readable(bytes(data)), False, room)
        self._check_shape(pixels.shape)
        # NumPy copies nothing if the decoder has put them there already.
        room.view(self.decoded_dtype).reshape(pixels.shape)[...] = pixels
        return pixels.shape

    def decode_column_tf(self, stored: Column) -> Column:
        if not self.decode:
            return stored
        stored = self._graph_decoder.afforded(stored)
        if type(self).decode_example is not Image.decode_example:
            return super().decode_column_tf(stored)
        return self._graph_decoder.column(stored, self)

    @property
    def _graph_decoder(self) -> decode_image.GraphDecoder:
        return decode_image.GraphDecoder(
            self.decoded_shape,
            self.decoded_dtype,
            self.max_pixels,
            self._holds_labels,
            self.to_array,
            self._decoded_bytes,
        )
