"""Columns of pictures and sounds, given as paths or as bytes. Their headers choose the feature."""

from __future__ import annotations

import collections
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ....features import Audio, FeatureConnector, FeaturesDict, Image, Scalar
from ....features.media import audio_header, image_header
from ....features.media.file_input import as_file
from ....records.errors import SourceError
from ...result import counted
from ..options import option
from ..source_rows import Place, some
from . import arrow_types
from .bare_names import BareNames, bare_name
from .base import Column, Context
from .scalar import Wrapper, optional_if


@dataclass(frozen=True)
class Resampled:
    """The type of sounds that their source asks to have at one rate."""

    sample_rate: int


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

    def contents(self, array: Any) -> Iterator[bytes]:
        """The bytes of each file, which are none if it is missing or cannot be read."""
        return (content_of(value) or b"" for value in self._values(array))


def _cells(array: Any) -> list[str | bytes | None]:
    values = array.to_pylist()
    if pa.types.is_struct(array.type):
        values = [pair and (pair["bytes"] or pair["path"]) for pair in values]
    return [None if isinstance(value, str) and not value.strip() else value for value in values]


def content_of(value: str | bytes | None) -> bytes | None:
    """A file's bytes, which are none if it is absent. A failure of storage is an error."""
    file = as_file(value)
    return None if file is None else file.data


class Pictures(Wrapper):
    """Pictures, in the narrowest `Image` that loses nothing of any."""

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self._files = files
        self._sizes: set[tuple[int, int]] = set()
        self._channels: collections.Counter[int] = collections.Counter()
        self._dtypes: collections.Counter[str] = collections.Counter()
        self._turned = 0

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        for header in filter(None, map(image_header, self._files.contents(array))):
            if len(self._sizes) < 2:
                self._sizes.add((header.height, header.width))
            self._channels[header.channels] += 1
            self._dtypes[header.dtype.name] += 1
            self._turned += header.orientation > 1

    def feature(self) -> FeatureConnector:
        notes, fix = self.context.notes, option("types", {self.path: "rgb"})
        size = next(iter(self._sizes)) if len(self._sizes) == 1 < self._channels.total() else None
        channels: int | None = max(self._channels, default=3)
        if len(self._channels) > 1 and self._channels.keys() != {1, 3}:
            channels = None
            notes.tell(
                f"column {self.path!r}: each picture keeps its own channels, since "
                f"{self._channels[2] + self._channels[4]:,} of {self._channels.total():,} have "
                f"transparency; {fix} makes all of them RGB"
            )
        if "float32" in self._dtypes and len(self._dtypes) > 1:
            notes.warn(
                f"column {self.path!r} mixes float and integer pictures; it holds their files"
            )
            return Image(shape=(None, None, None), decode=False, optional=self._is_optional())
        if len(self._dtypes) > 1:
            notes.warn(
                f"column {self.path!r} is uint16 for the sake of "
                f"{counted(self._dtypes['uint16'], 'picture')}, so 255 in the others becomes "
                f"65535; {fix} makes all of them 8-bit RGB"
            )
        if self._turned:
            notes.tell(
                f"column {self.path!r}: the EXIF orientation of {counted(self._turned, 'picture')} "
                f"is not applied; {option('types', {self.path: 'upright'})} applies it"
            )
        dtype = next((name for name in ("float32", "uint16") if name in self._dtypes), "uint8")
        image = Image(shape=(*(size or (None, None)), channels), dtype=dtype)
        return optional_if(self._is_optional(), image)


class Sounds(Wrapper):
    """Sounds as floats in [-1, 1]. If their rates differ, each has its rate beside it."""

    def __init__(self, files: Files, sample_rate: int | None) -> None:
        super().__init__(files)
        self._files, self._wanted_rate = files, sample_rate
        self._rates: set[int] = set()
        self._channels: set[int] = set()
        self._needs_float64 = False

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        for header in filter(None, map(audio_header, self._files.contents(array))):
            self._rates.add(header.sample_rate)
            self._channels.add(header.channels)
            self._needs_float64 |= (header.depth or 0) > (32 if header.is_float else 24)

    @property
    def _rates_differ(self) -> bool:
        return len(self._rates) > 1 and self._wanted_rate is None

    def feature(self) -> FeatureConnector:
        notes, rates = self.context.notes, sorted(self._rates)
        channels = max(self._channels, default=1) if len(self._channels) < 2 else None
        rate = self._wanted_rate or (rates[0] if len(rates) == 1 else None)
        resample = rate is not None and bool(self._rates - {rate})
        if resample:
            notes.tell(f"column {self.path!r} is resampled to {rate} Hz, as its source declares")
        audio = Audio(
            shape=(None,) if channels == 1 else (None, channels),
            dtype="float64" if self._needs_float64 else "float32",
            sample_rate=rate,
            lazy_decode=self._rates_differ,  # A WAV file carries its rate, for players to use.
            resample=resample,
        )
        if not self._rates_differ:
            return optional_if(self._is_optional(), audio)
        notes.tell(f"column {self.path!r}: each sound keeps its own rate ({some(rates)} Hz)")
        parts = {"samples": audio, "sample_rate": Scalar("int32")}
        return FeaturesDict(parts, optional=self._is_optional())

    def convert(self, array: Any) -> Any:
        files = super().convert(array)
        if not self._rates_differ:
            return files
        headers = map(audio_header, self._files.contents(array))
        rates = pa.array([header.sample_rate if header else 0 for header in headers], pa.int32())
        names = ["samples", "sample_rate"]
        return pa.StructArray.from_arrays([files, rates], names, mask=files.is_null())
