"""A file's framed bytes as a stream: as they are, or through gzip or zlib."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from ..buffers import Bytes
from ..core import kernels
from .range_reader import Source, read_bytes
from .sniff import GZIP_MAGIC, Compression

_INPUT_BYTES = 64 << 10
_READ_BYTES = 128 << 10
_OUTPUT_BYTES = 1 << 20

# Is shown a file's stored bytes as they are read.
OnBytes = Callable[[bytes], object]


class Stream(Protocol):
    """Bytes in order, up to the end or to a fault.

    Attributes:
        stopped: Whether the end or a fault has been reached.
        fault: What stopped the stream, if not its end. Reading on resumes after the fault.
        left: The bytes still to come, if known.
    """

    stopped: bool
    fault: str | None
    left: int | None

    def extend(self, data: Bytes, size: int) -> Bytes:
        """`data`, then at least `size` more bytes unless it stops or pauses, in new memory."""


class PlainStream:
    """An uncompressed file, from `offset`. A read that would pass `pause` ends there."""

    def __init__(
        self, source: Source, offset: int = 0, pause: int = 0, on_bytes: OnBytes | None = None
    ) -> None:
        self._source, self._pause, self._on_bytes = source, pause, on_bytes
        self._offset = offset
        self.stopped = False
        self.fault: str | None = None
        self.left: int | None = source.stat.size - offset

    def extend(self, data: Bytes, size: int) -> Bytes:
        end = self._pause if self._offset < self._pause else self._source.stat.size
        size = min(size, end - self._offset)
        longer = kernels.empty_bytes(len(data) + size)
        longer[: len(data)] = data
        self._source.read_into(self._offset, longer[len(data) :])
        if self._on_bytes:
            self._on_bytes(longer[len(data) :].tobytes())
        self._offset += size
        self.left = self._source.stat.size - self._offset
        self.stopped = not self.left
        return longer


class InflatingStream:
    """A compressed file, through all of its gzip members or zlib streams."""

    def __init__(
        self, source: Source, compression: Compression, on_bytes: OnBytes | None = None
    ) -> None:
        self._parts = _inflate(_pieces(source, on_bytes), compression)
        self.stopped = False
        self.fault: str | None = None
        self.left: int | None = None

    def extend(self, data: Bytes, size: int) -> Bytes:
        parts = [data]
        self.stopped, self.fault = False, None
        while size > 0:
            part = next(self._parts, None)
            if not isinstance(part, bytes):
                self.stopped, self.fault = True, part
                break
            parts.append(np.frombuffer(part, np.uint8))
            size -= len(part)
        return np.concatenate(parts)


def last_fault(source: Source, compression: Compression, most_bytes: int) -> int:
    """How many bytes decompress before the last fault, up to `most_bytes`; 0 without a fault."""
    size = found = 0
    source.read_ahead(0, source.stat.size, _READ_BYTES)
    for part in _inflate(_pieces(source), compression):
        if isinstance(part, str):
            found = size
        elif (size := size + len(part)) > most_bytes:
            return most_bytes
    return found


def _pieces(source: Source, on_bytes: OnBytes | None = None) -> Iterator[bytes]:
    for offset in range(0, source.stat.size, _READ_BYTES):
        run = read_bytes(source, offset, _READ_BYTES)
        if on_bytes:
            on_bytes(run)
        for start in range(0, len(run), _INPUT_BYTES):
            yield run[start : start + _INPUT_BYTES]


def _inflate(pieces: Iterator[bytes], compression: Compression) -> Iterator[bytes | str]:
    """Yields decompressed bytes, and at each fault its description."""
    window_bits = zlib.MAX_WBITS + (16 if compression == "gzip" else 0)
    pending = b""
    while pending := pending or next(pieces, b""):
        inflater = zlib.decompressobj(window_bits)
        padded = not pending[0]
        while not inflater.eof:
            pending = pending or next(pieces, b"")
            before = inflater.copy()
            try:
                output = inflater.decompress(pending, _OUTPUT_BYTES)
            except zlib.error as error:
                output, used = _inflate_to_fault(before, pending)
                yield output
                if padded:
                    yield f"zeros follow the end of the {compression} stream"
                else:
                    yield f"the {compression} stream is damaged ({str(error).rpartition(': ')[2]})"
                if compression != "gzip":
                    return
                pending = _next_member(pending[max(used, 1) :], pieces)
                break
            if not (output or pending or inflater.eof):
                yield f"the file ends before its {compression} stream does"
                return
            yield output
            pending = inflater.unused_data if inflater.eof else inflater.unconsumed_tail


def _inflate_to_fault(inflater: Any, data: bytes) -> tuple[bytes, int]:
    """The output before the fault, which zlib drops when it raises, and the input used for it."""
    parts, used = [], 0
    for step in (1024, 32, 1):
        while used < len(data):
            trial = inflater.copy()
            try:
                parts.append(trial.decompress(data[used : used + step]))
            except zlib.error:
                break
            inflater, used = trial, used + step
    return b"".join(parts), used


def _next_member(pending: bytes, pieces: Iterator[bytes]) -> bytes:
    """Skips to what may be the start of a gzip member."""
    while (start := pending.find(GZIP_MAGIC)) < 0:
        if not (more := next(pieces, b"")):
            return b""
        pending = pending[1 - len(GZIP_MAGIC) :] + more
    return pending[start:]
