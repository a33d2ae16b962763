"""Writing a shard in the ArrayRecord format, which TFDS's data sources and Grain read."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...pipelines.verification.check_file import checksum_of
from ...records.containers import import_array_record
from ...records.errors import BuildError
from ...records.example.value_lists import offsets_of
from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.record_batch import Records
from ...records.tfrecord.frames import FRAME_OVERHEAD, HEADER_BYTES
from .keys import Order
from .merge import RunSpan, read_spans

# Random access needs a chunk for each record. The library's own threads do not survive a fork.
_OPTIONS = "group_size:1,max_parallelism:1"


@dataclass(frozen=True)
class ArrayRecordTask:
    """The writing of one shard, which holds its own index, from spans of the runs in `folder`."""

    folder: Location
    spans: list[RunSpan]
    order: Order
    shard: Location

    def __call__(self) -> dict[str, Any]:
        """Writes the file. Returns its size and checksum."""
        return write_array_record(self.shard, self._blocks())

    def _blocks(self) -> Iterator[Records]:
        for frames, table in read_spans(self.folder, self.spans, self.order):
            starts = offsets_of(table["size"])[:-1] + HEADER_BYTES
            yield Records(
                np.frombuffer(frames, np.uint8), starts, starts + table["size"] - FRAME_OVERHEAD
            )


def write_array_record(target: Location, blocks: Iterable[Records]) -> dict[str, Any]:
    """Writes a local file, which appears only once it is whole. Returns its size and checksum."""
    partial = Location(f"{target.path}.{secrets.token_hex(8)}.partial")
    atomic_files.create(partial).close()
    try:
        writer = import_array_record().ArrayRecordWriter(partial.path, _OPTIONS)
        for block in blocks:
            for record in block:
                writer.write(record)
        writer.close()
        atomic_files.move(partial, target)
    except RuntimeError as error:
        # The library has one error for everything, a full disk included.
        raise BuildError(f"cannot write {target}: {error}") from error
    finally:
        atomic_files.remove(partial)
    return {"size": target.stat().size, "checksum": checksum_of(target)}
