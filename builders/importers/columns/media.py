"""Columns of files, given as paths or as bytes, and of pictures, whose headers choose an Image."""

from __future__ import annotations

import collections
import contextlib
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pyarrow as pa

from ....features import FeatureConnector, Image
from ....features.media import ImageHeader, image_header
from ....features.media.file_input import as_file
from ....records.errors import SourceError
from ...messages import counted
from ..media.shrink import Shrinker, fitted, names_masks
from ..options import option
from ..source_rows import Place
from . import arrow_types
from .bare_names import BareNames, bare_name
from .base import Column, Context
from .scalar import Declared, Wrapper, optional_if

Header = TypeVar("Header")

_HEADER_BYTES = 1 << 16
# JPEG, PNG and FLAC say all before their content. A GIF's start does not show if it is animated.
_HEADER_FIRST = (b"\xff\xd8\xff", b"\x89PNG", b"fLaC")


class Files(Column):
    """Paths, bytes, or Hugging Face's structs of both."""

    def __init__(self, path: str, context: Context) -> None:
        super().__init__(path, context)
        self._found_any = False
        self._first_absent: str | None = None
        self._bare = BareNames(context.folder.absolute())
        self._found_as_written = False
        context.takes_files = True

    def observe(self, array: Any, place: Place) -> None:
        kind = array.type
        is_pair = pa.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}
        if not (is_pair or arrow_types.is_text(kind) or arrow_types.is_bytes(kind)):
            raise SourceError(
                f"{place(0)}, column {self.path!r}: expected paths or the bytes of files, "
                f"found {kind}"
            )
        for index, value in enumerate(_cells(array)):
            if isinstance(value, bytes):
                self._found_any = True
            elif value is None:
                self.has_missing = True
            else:
                self._look_for(value, place, index)

    def _look_for(self, name: str, place: Place, index: int) -> None:
        path = self._located(name)
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            content_of(path)  # It raises if the storage has failed, and the file may be there.
            if self._first_absent is None:
                self._first_absent = (
                    f"{place(index)}, column {self.path!r}: there is no file {path}"
                )
        else:
            self._found_any = True
            if path == self._as_written(name):
                self._found_as_written = True
            else:
                self._bare.take(path, name, f"column {self.path!r}")
            stamp = f"{found.st_size} {found.st_mtime_ns}".encode()
            self.context.stamp = zlib.crc32(stamp, self.context.stamp)

    def _values(self, array: Any) -> list[str | bytes | None]:
        return [self._located(cell) if isinstance(cell, str) else cell for cell in _cells(array)]

    def _as_written(self, name: str) -> str:
        """An absolute path, so that no cell is ever taken for a URL."""
        folder = self.context.folder.absolute()
        tidied = name.strip().replace("\\", "/")
        return str(folder / (name if tidied == name or os.path.exists(folder / name) else tidied))

    def _located(self, name: str) -> str:
        path = self._as_written(name)
        if self.context.options.media_root and not os.path.lexists(path):
            bare = self.context.folder.absolute() / bare_name(name)
            return str(bare) if os.path.isfile(bare) else path
        return path

    def feature(self) -> FeatureConnector:
        # A few absent files are bad examples, which the write names or skips.
        if self._first_absent and not self._found_any:
            raise SourceError(
                f"{self._first_absent}, nor any of the others; say what their paths start from "
                f"with {option('media_root', 'DIR')}"
            )
        self._bare.explain(self.context.notes, are_all=not self._found_as_written)
        return self._leaf("bytes")

    def convert(self, array: Any) -> Any:
        if arrow_types.is_bytes(array.type):
            return array
        values = self._values(array)
        if any(isinstance(value, bytes) for value in values):
            return pa.array([content_of(value) for value in values], pa.large_binary())
        return pa.array(values, pa.large_string())

    def headers(self, array: Any, read: Callable[[bytes], Header]) -> Iterator[Header]:
        """`header_of` each file."""
        return (header_of(value, read) for value in self._values(array))


def _cells(array: Any) -> list[str | bytes | None]:
    values = array.to_pylist()
    if pa.types.is_struct(array.type):
        values = [pair and (pair["bytes"] or pair["path"]) for pair in values]
    return [None if isinstance(value, str) and not value.strip() else value for value in values]


def content_of(value: str | bytes | None) -> bytes | None:
    """A file's bytes, which are none if it is absent. A failure of storage is an error."""
    file = as_file(value)
    return None if file is None else file.data


def header_of(value: str | bytes | None, read: Callable[[bytes], Header]) -> Header:
    """What `image_header` or `audio_header` says of a file, from its start if that is enough."""
    if isinstance(value, str):
        with contextlib.suppress(OSError, ValueError), open(value, "rb") as file:
            start = file.read(_HEADER_BYTES)
            if start.startswith(_HEADER_FIRST) and (header := read(start)):
                return header
    return read(content_of(value) or b"")


def _shrink(column: Column, image: Image, *, is_mask: bool = False) -> Shrinker | None:
    """Has a column's pictures rewritten, if the options ask for it."""
    context, options = column.context, column.context.options
    if options.max_side is None and options.jpeg_quality is None:
        return None
    holds_values = image._holds_labels or image.use_colormap or image.decoded_dtype.kind == "f"
    is_mask = is_mask or holds_values or names_masks(column.path)
    context.used_options |= {"max_side"} if is_mask else {"max_side", "jpeg_quality"}
    context.rewriters[column.path] = shrinker = Shrinker(
        options.max_side,
        options.jpeg_quality,
        is_mask,
        image._holds_labels,
        image.upright,
        image.max_pixels,
    )
    if is_mask:
        context.notes.tell(f"column {column.path!r} is taken for masks, and gets no new values")
    return shrinker


def _stored_size(header: ImageHeader, context: Context) -> tuple[int, int]:
    size = fitted(header.height, header.width, context.options.max_side)
    context.shrinks |= size != (header.height, header.width)
    return size


class DeclaredPictures(Declared):
    """Pictures for a given `Image`."""

    def __init__(self, files: Files, image: Image) -> None:
        super().__init__(files, image)
        self._files = files
        _shrink(self, image)

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        if self.context.options.max_side and not self.context.shrinks:
            for header in filter(None, self._files.headers(array, image_header)):
                _stored_size(header, self.context)


class Pictures(Wrapper):
    """Pictures, in the narrowest `Image` that loses nothing of any."""

    def __init__(self, files: Files, *, is_mask: bool) -> None:
        super().__init__(files)
        self._files = files
        self._sizes: set[tuple[int, int]] = set()
        self._channels: collections.Counter[int] = collections.Counter()
        self._dtypes: collections.Counter[str] = collections.Counter()
        self._turned = self._like_masks = 0
        shrinker = _shrink(self, Image(), is_mask=is_mask)
        self._blends = shrinker is not None and not shrinker.is_mask

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        for header in filter(None, self._files.headers(array, image_header)):
            size = _stored_size(header, self.context)
            if len(self._sizes) < 2:
                self._sizes.add(size)
            self._channels[header.channels] += 1
            self._dtypes[header.dtype.name] += 1
            self._turned += header.orientation > 1
            if self._blends and header.format != "jpeg" and header.colour in ("grey", "palette"):
                is_kept = self.context.options.max_side and size == (header.height, header.width)
                self._like_masks += not is_kept

    def feature(self) -> FeatureConnector:
        notes, fix = self.context.notes, option("types", {self.path: "rgb"})
        size = next(iter(self._sizes)) if len(self._sizes) == 1 < self._channels.total() else None
        channels: int | None = max(self._channels, default=3)
        if len(self._channels) > 1 and self._channels.keys() != {1, 3}:
            channels = None
            notes.tell(
                f"column {self.path!r}: each image keeps its own channels, since "
                f"{self._channels[2] + self._channels[4]:,} of {self._channels.total():,} have "
                f"transparency; {fix} makes all of them RGB"
            )
        if "float32" in self._dtypes and len(self._dtypes) > 1:
            notes.warn(f"column {self.path!r} mixes float and integer images; it holds their files")
            return Image(shape=(None, None, None), decode=False, optional=self._is_optional())
        if len(self._dtypes) > 1:
            notes.warn(
                f"column {self.path!r} is uint16 for the sake of "
                f"{counted(self._dtypes['uint16'], 'image')}, so 255 in the others becomes "
                f"65535; {fix} makes all of them 8-bit RGB"
            )
        if self._like_masks:
            notes.warn(
                f"column {self.path!r}: {counted(self._like_masks, 'image')} in grey or with a "
                f"palette may get new values; if they are masks, pass "
                f"{option('types', {self.path: 'mask'})}"
            )
        if self._turned:
            notes.tell(
                f"column {self.path!r}: the EXIF orientation of {counted(self._turned, 'image')} "
                f"is not applied; {option('types', {self.path: 'upright'})} applies it"
            )
        dtype = next((name for name in ("float32", "uint16") if name in self._dtypes), "uint8")
        image = Image(shape=(*(size or (None, None)), channels), dtype=dtype)
        return optional_if(self._is_optional(), image)
