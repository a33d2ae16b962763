"""Reading records of an uncompressed file by their offsets."""

from __future__ import annotations

import os

import numpy as np

from ..buffers import Positions
from ..core import kernels
from ..errors import DamageError
from ..example.value_lists import Offsets, offsets_of
from ..io.location import Location
from ..io.range_reader import READ_FLAGS, Source, changed, explaining, read_bytes
from ..io.stat import Stat
from ..limits import Limits
from ..record_batch import Origins, Records
from .frames import (
    FRAME_OVERHEAD,
    HEADER_BYTES,
    TRAILER_BYTES,
    frames_are_intact,
    length_at,
    payload_is_intact,
)
from .scanner import placed

# From this size of record, hopping from header to header is quicker than reading everything.
_HOP_BYTES = 16 << 10


def hop_over_records(source: Source) -> Offsets | None:
    """The offsets from the headers alone, or None if records are small or anything is amiss."""
    offsets = [0]
    while offsets[-1] < source.stat.size:
        length = length_at(read_bytes(source, offsets[-1], HEADER_BYTES))
        if length is None or offsets[-1] < _HOP_BYTES * (len(offsets) - 8):
            return None
        offsets.append(offsets[-1] + length + FRAME_OVERHEAD)
    return np.array(offsets, np.int64) if offsets[-1] == source.stat.size else None


def extent_of(
    source: Source, offsets: Offsets | None, start: int, stop: int | None
) -> tuple[int, int, int]:
    """The record and the offset at which to begin a scan, and the offset where it may end."""
    number, offset, end = 0, 0, source.stat.size
    if offsets is not None:
        if 0 < start < len(offsets) - 1:
            length = length_at(read_bytes(source, int(offsets[start]), HEADER_BYTES))
            if length == offsets[start + 1] - offsets[start] - FRAME_OVERHEAD:
                number, offset = start, int(offsets[start])
        if stop is not None and stop < len(offsets):
            end = min(int(offsets[stop]), end)
    return number, offset, end


def read_local(
    location: Location, version: Stat, numbers: Positions, offsets: Offsets, limits: Limits
) -> Records | None:
    """The records with these numbers, in any order. None leaves them to `read_indexed`."""
    try:
        descriptor = os.open(location.path, READ_FLAGS)
        try:
            largest = min(limits.record_bytes, version.size)
            found = kernels.read_frames(descriptor, offsets, numbers, largest)
            now = Stat.of(os.fstat(descriptor))
        finally:
            os.close(descriptor)
    except OSError:
        with explaining(location, holds_records=True):
            raise
    if now != version:
        raise changed(location)
    if found is None:
        return None
    data, starts, stops, places = found
    return Records(data, starts, stops, Origins((str(location),), places))


def read_indexed(
    source: Source,
    file: str,
    numbers: Positions,
    offsets: Offsets,
    limits: Limits,
    in_order: bool = False,
) -> Records | None:
    """The records with these ascending numbers, or None if a header is not at its offset."""
    starts, stops = offsets[numbers], offsets[1:][numbers]
    sizes = stops - starts
    bounds = offsets_of(sizes)
    origins = Origins.in_file(file, numbers, starts)
    lengths = sizes - FRAME_OVERHEAD
    if bounds[-1] > limits.record_bytes and lengths.max() > limits.record_bytes:
        row = int(lengths.argmax())
        error = limits.refusal("record_bytes", f"the record has {lengths[row]:,} bytes")
        raise placed(error, file, int(numbers[row]), int(starts[row]))
    data = source.read_ranges(starts, stops, in_order)
    if not frames_are_intact(data, bounds):
        for row, (bound, length) in enumerate(zip(bounds.tolist(), lengths.tolist(), strict=False)):
            if length_at(data, bound) != length:
                return None
            if not payload_is_intact(data, bound, length):
                damage = DamageError("the record fails its checksum")
                raise placed(damage, file, int(numbers[row]), int(starts[row]))
    return Records(data, bounds[:-1] + HEADER_BYTES, bounds[1:] - TRAILER_BYTES, origins)
