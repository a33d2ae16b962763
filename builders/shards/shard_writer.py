"""Dividing a split into shards, and writing one shard."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

from ...records.errors import BuildError
from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.io.retries import retried
from ...records.io.uploads import Upload, request
from ...records.tfrecord.frames import FRAME_OVERHEAD
from ...records.tfrecord.index import encode_index
from .keys import Order
from .merge import RunSpan, read_spans, whole
from .runs import Sizes

_SMALLEST_SHARD = 64 << 20
_LARGEST_SHARD = 1 << 30
_GZIP_BLOCK = 1 << 18
_COMPARED_BLOCK = 8 << 20


def shard_ends(count: int, size: int, num_shards: int | None, shard_size: int | None) -> list[int]:
    """Where the shards of a split end, by TFDS's rule unless a count or a size is chosen.

    >>> shard_ends(10, 1000, 4, None)
    [2, 5, 8, 10]

    Args:
        count: The number of examples.
        size: Their size in bytes, with framing.
        num_shards: The number of shards wanted.
        shard_size: The size wanted for each.
    """
    if shard_size is not None:
        num_shards = -(-size // shard_size)
    elif num_shards is None:
        num_shards = _usual_shard_count(count, size)
    num_shards = min(num_shards, count)
    return [round(count * number / num_shards) for number in range(1, num_shards + 1)]


def _usual_shard_count(count: int, size: int) -> int:
    fewest, most = size // _LARGEST_SHARD, min(size // _SMALLEST_SHARD, count)
    if fewest > 1024:
        return -(-fewest // 1024) * 1024
    return next((2**power for power in range(10, 0, -1) if fewest <= 2**power <= most), 1)


@dataclass(frozen=True)
class ShardTask:
    """The writing of one shard and its index, from spans of the runs in `folder`.

    It is safe to run twice, at once or late: a file that is there is never changed.
    """

    folder: Location
    spans: list[RunSpan]
    order: Order
    compression: str | None
    shard: Location
    index: Location

    def __call__(self, stop: threading.Event | None = None) -> dict[str, Any]:
        """Writes both files. Returns the shard's size and checksum.

        Args:
            stop: Makes it give up, once it is set.
        """
        sizes: list[Sizes] = []

        def blocks() -> Iterator[Any]:
            return compressed(self._frames(sizes, stop), self.compression)

        run = self.spans[0].run
        is_the_run = self.compression is None and self.spans == whole([run])
        if is_the_run and atomic_files.link(run.file(self.folder, "frames"), self.shard):
            size, checksum = run.size, run.checksum
            sizes.append(run.sizes(self.folder))
        else:
            estimate = sum(s.run.size * (s.stop - s.start) // s.run.count for s in self.spans)
            size, checksum = _write_once(self.shard, blocks, estimate)
        index = encode_index(np.concatenate(sizes) - FRAME_OVERHEAD)
        _write_once(self.index, lambda: [index], len(index))
        return {"size": size, "checksum": f"crc32c:{checksum:08x}"}

    def _frames(self, sizes: list[Sizes], stop: threading.Event | None) -> Iterator[Any]:
        sizes.clear()
        for frames, table in read_spans(self.folder, self.spans, self.order):
            if stop is not None and stop.is_set():
                raise CancelledError
            sizes.append(table["size"].copy())
            yield frames


def _write_once(file: Location, blocks: Callable[[], Iterable[Any]], size: int) -> tuple[int, int]:
    """Writes a file unless another attempt has. Returns its size and checksum.

    A local file is only staged. An object has its final name, and may be published already.
    """
    if file.is_local:
        with atomic_files.replacing(file) as stream:
            return size_and_checksum(blocks(), stream)

    def send() -> tuple[int, int]:
        with Upload(file, exclusive=True, size=size) as upload:
            return size_and_checksum(blocks(), upload)

    try:
        return retried(send)
    except OSError:
        # Another attempt came first, or this one got through and its answer was lost.
        if not file.exists():
            raise
    wanted = size_and_checksum(blocks())
    if request(file, _measure_object) != wanted:
        raise BuildError(
            f"{file} is there already with other content, perhaps from a task of an earlier "
            "write that still runs; stop that, and call again"
        )
    return wanted


def size_and_checksum(blocks: Iterable[Any], copy: Any = None) -> tuple[int, int]:
    """The bytes in some blocks and their CRC-32C. They are also written to the stream `copy`."""
    size = checksum = 0
    for block in blocks:
        checksum = google_crc32c.extend(checksum, block)
        size += len(block)
        if copy is not None:
            copy.write(block)
    return size, checksum


def _measure_object(fs: Any, path: str) -> tuple[int, int]:
    with fs.open(path, "rb") as stream:
        return size_and_checksum(iter(lambda: stream.read(_COMPARED_BLOCK), b""))


def compressed(blocks: Iterable[Any], compression: str | None) -> Iterator[Any]:
    """One zlib stream, one gzip member with no name or time in it, or the blocks as they are."""
    if not compression:
        yield from blocks
        return
    compressor = zlib.compressobj(wbits=zlib.MAX_WBITS + (16 if compression == "gzip" else 0))
    pending = bytearray()
    for block in blocks:
        pending += memoryview(block)
        # Some builds of zlib give other bytes if the same input comes in other pieces.
        while len(pending) >= _GZIP_BLOCK:
            yield compressor.compress(pending[:_GZIP_BLOCK])
            del pending[:_GZIP_BLOCK]
    yield compressor.compress(pending) + compressor.flush()
