"""What is counted for one feature in one split."""

from __future__ import annotations

import contextlib
import hashlib
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import features as F
from ...features.columns.types import Arrays, Column, Lists
from ...records.errors import Error
from ..render import audio_preview, image_annotations, text_format, thumbnails
from .choose_records import spread
from .fields import Field, FieldValues, Kind
from .histograms import Measure

VALUES = "Values"
# Integers with more distinct values than this are not counted one by one.
_MOST_CODES = 2_000
_HEADERS_READ_AT_ONCE = 2_048
_MASKS_DECODED_AT_ONCE, _MOST_MASKS = 64, 256
_VALUES_SNIFFED = 8
# Shorter strings are often names, or phrases that recur by chance.
_LEAST_LONG_STRING = 64


class FieldStatistics:
    """The statistics of a field, added to a group of examples at a time.

    Attributes:
        count: The number of values seen.
        measures: By title: the values themselves, lengths, sizes and so on.
        counts: How often each class, text or integer occurs; for binary values, each hash. None
            where values are not counted.
        pixels: The pixels of each class, in as many as `masks` of a `LabeledImage`.
        unreadable: How many images or clips could not be opened.
        flat_boxes: How many boxes have no area.
        fingerprints: How often the hash of each picture, clip or long string occurs.
    """

    def __init__(self, field: Field) -> None:
        self.field = field
        self.count = self.missing = self.slots = self.unreadable = self.flat_boxes = 0
        self.measures: defaultdict[str, Measure] = defaultdict(Measure)
        self.pixels = Counter[int]()
        self.masks = 0
        self.counts: Counter[Any] | None = Counter()
        self.fingerprints = Counter[int]()

    def add(self, found: FieldValues) -> None:
        """Counts more examples."""
        field = self.field
        self.missing += found.missing
        self.slots += found.slots
        for depth, lengths in enumerate(found.lengths):
            if field.lists[depth][1].length is None and depth >= field.lists_seen:
                self.measures[list_title(field, depth)].add(lengths)
        if field.kind in (Kind.AUDIO, Kind.VIDEO):
            self.count += len(found.places)
            add_clips = self._add_sounds if field.kind is Kind.AUDIO else self._add_videos
            clips = _singles(field, found)
            self.fingerprints.update(fingerprint(clip) for clip in clips if len(clip))
            add_clips(spread(clips, _HEADERS_READ_AT_ONCE))
        elif field.kind is Kind.IMAGE:
            self.count += len(found.places)
            self._add_images(_singles(field, found))
        elif field.kind is Kind.BOX:
            self._add_boxes(np.asarray(found.values))
        else:
            if None in field.feature.shape:
                self._add_shapes(found.values)
            values = flat(found.values)
            self.count += len(values)
            add_values = self._add_strings if values.dtype.kind == "O" else self._add_numbers
            add_values(values)

    def _add_shapes(self, column: Column) -> None:
        shape = self.field.feature.shape
        if isinstance(column, Lists):
            self.measures["Length"].add(np.diff(column.offsets))
        elif isinstance(column, Arrays):
            for axis in (axis for axis, size in enumerate(shape) if size is None):
                self.measures[f"Size of axis {axis}"].add(column.shapes[:, axis])

    def _add_numbers(self, values: NDArray[Any]) -> None:
        if values.dtype.kind == "c":
            self.measures["Magnitudes"].add(np.abs(values))
        elif self.field.kind is Kind.NUMBER and values.dtype.kind != "b":
            self.measures[VALUES].add(values)
        if values.dtype.kind not in "biu":
            self.counts = None
        if self.counts is not None:
            codes, times = np.unique(values, return_counts=True)
            if self.field.kind is Kind.NUMBER and max(len(codes), len(self.counts)) > _MOST_CODES:
                self.counts = None
            else:
                self.counts.update(dict(zip(codes.tolist(), times.tolist(), strict=True)))

    def _add_strings(self, values: NDArray[Any]) -> None:
        assert self.counts is not None
        strings = values.tolist()
        if is_text := self.field.kind is Kind.TEXT:
            strings = [s if isinstance(s, str) else s.decode(errors="replace") for s in strings]
        # Empty values may be counted before any other shows whether the feature is text.
        self.counts.update(strings if is_text else (hash(s) if s else "" for s in strings))
        self.fingerprints.update(fingerprint(s) for s in strings if len(s) >= _LEAST_LONG_STRING)
        self.measures["Characters" if is_text else "Bytes"].add(
            np.fromiter(map(len, strings), np.int64, len(strings))
        )

    def _add_boxes(self, values: NDArray[Any]) -> None:
        self.count += len(values)
        self.counts = None
        if self.field.feature.bbox_format is None:
            self.measures[VALUES].add(values)
            return
        corners, is_relative = image_annotations.corners_of(self.field.feature, values)
        with np.errstate(invalid="ignore"):
            sizes = corners[:, 2:] - corners[:, :2]
        self.flat_boxes += int((sizes <= 0).any(axis=1).sum())
        unit = "share of the image" if is_relative else "pixels"
        self.measures[f"Width, {unit}"].add(sizes[:, 0])
        self.measures[f"Height, {unit}"].add(sizes[:, 1])

    def _add_images(self, images: list[Any]) -> None:
        assert self.counts is not None
        fingerprints = list(map(fingerprint, images))
        self.counts.update(fingerprints)
        self.fingerprints.update(fingerprints)
        self._add_sizes([thumbnails.size_of(i) for i in spread(images, _HEADERS_READ_AT_ONCE)])
        if isinstance(self.field.feature, F.LabeledImage):
            for mask in spread(images, min(_MASKS_DECODED_AT_ONCE, _MOST_MASKS - self.masks)):
                with contextlib.suppress(Error):
                    areas = np.bincount(thumbnails.labels_of(mask).reshape(-1))
                    self.pixels.update({c: int(areas[c]) for c in np.flatnonzero(areas).tolist()})
                    self.masks += 1

    def _add_videos(self, videos: Any) -> None:
        self.counts = None
        self.measures["Frames"].add([len(video) for video in videos])
        self._add_sizes([thumbnails.size_of(video[0]) for video in videos if len(video)])

    def _add_sizes(self, sizes: list[tuple[int, int] | None]) -> None:
        self.unreadable += sizes.count(None)
        known = np.array([size for size in sizes if size], np.int64).reshape(-1, 2)
        self.measures["Width, pixels"].add(known[:, 0])
        self.measures["Height, pixels"].add(known[:, 1])

    def _add_sounds(self, clips: Any) -> None:
        self.counts = None
        rate = getattr(self.field.feature, "sample_rate", None)
        found = [audio_preview.length_of(clip, rate) for clip in clips]
        self.unreadable += found.count(None)
        lengths = [length for length in found if length]
        self.measures["Seconds"].add([frames / rate for frames, rate in lengths if rate])
        self.measures["Samples"].add([frames for frames, rate in lengths if not rate])
        if rate is None:
            self.measures["Sample rate, Hz"].add([rate for _, rate in lengths if rate])
        if arrays := [clip.reshape(-1) for clip in clips if not isinstance(clip, bytes)]:
            self.measures[VALUES].add(np.concatenate(arrays))


def fingerprint(value: Any) -> int:
    """A hash of a text, a file, an array or a video's frames. Every process gets the same."""
    if isinstance(value, str):
        value = value.encode()
    elif isinstance(value, np.ndarray) and value.dtype.kind != "O":
        value = value.tobytes()
    elif not isinstance(value, bytes):
        return fingerprint(np.array(list(map(fingerprint, value)), np.int64))
    return int.from_bytes(hashlib.sha256(value).digest()[:8], signed=True)


def list_title(field: Field, depth: int) -> str:
    """The title of the lengths of the lists at this depth around a field."""
    path = field.list_paths[depth]
    level = field.list_paths[:depth].count(path)
    name = "" if path in ("", field.path) else f" in {text_format.clip(path, 40)}"
    return f"Items{name}" + (f", level {level + 1}" if level else "")


def flat(column: Column) -> NDArray[Any]:
    """Every number or string of a tensor's column."""
    while isinstance(column, Lists | Arrays):
        column = column.values
    return np.asarray(column).reshape(-1)


def _singles(field: Field, found: FieldValues) -> list[Any]:
    """Each image or clip, also where a tensor of strings holds several."""
    is_strings = field.kind is not Kind.VIDEO and flat(found.values).dtype.kind == "O"
    return flat(found.values).tolist() if is_strings else found.items()


def sniff(found: FieldValues) -> Kind | None:
    """What a feature of bytes holds, or None if these values do not tell."""
    values = [value for value in spread(flat(found.values).tolist(), _VALUES_SNIFFED) if value]
    if not values:
        return None
    if all(text_format.as_text(value) is not None for value in values):
        return Kind.TEXT
    binary = [value for value in values if isinstance(value, bytes)]
    if 2 * sum(thumbnails.size_of(value) is not None for value in binary) >= len(values):
        return Kind.IMAGE
    if 2 * sum(audio_preview.length_of(value, None) is not None for value in binary) >= len(values):
        return Kind.AUDIO
    return Kind.BYTES
