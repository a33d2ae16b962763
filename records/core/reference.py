"""The kernels in plain Python, over `protobuf`: slow, and the judge of the compiled ones."""

from __future__ import annotations

import hashlib
import itertools
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from google_crc32c import value as crc32c

from ..example import protos
from ..example.value_lists import Kind
from .faults import Fault, FaultCode

_LARGEST_RECORD = (1 << 31) - 1


def _offsets(rows: Iterable[Any]) -> Any:
    return np.array([0, *itertools.accumulate(map(len, rows))], np.int64)


def _pieces(parts: Sequence[bytes]) -> tuple[Any, Any]:
    return np.frombuffer(bytearray().join(parts), np.uint8), _offsets(parts)


def _ranges(data: Any, starts: Any, stops: Any) -> list[bytes]:
    return [data[a:b].tobytes() for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]


def _rows(items: Any, offsets: Any, present: Any) -> list[Any]:
    rows = [items[a:b] for a, b in itertools.pairwise(offsets.tolist())]
    return (
        rows if present is None else [r if p else None for r, p in zip(rows, present, strict=True)]
    )


def _flags(rows: Sequence[Any]) -> Any:
    present = np.array([row is not None for row in rows], np.bool_)
    return None if present.all() else present


# Encoding. Maps are written by hand, since protobuf promises no order of their keys.


def _field(number: int, content: bytes) -> bytes:
    size, header = len(content), [number << 3 | 2]
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + content


def _feature(kind: int, values: Any) -> bytes:
    if kind == Kind.BYTES:
        return _field(kind, b"".join(_field(1, value) for value in values))
    if kind == Kind.FLOAT:
        # Python's floats would quieten a signalling NaN.
        return _field(kind, _field(1, values.tobytes()) if len(values) else b"")
    integers = protos.message_class("int64_list")(value=values.astype(np.int64).tolist())
    return _field(kind, integers.SerializeToString())


def _map(number: int, columns: Sequence[tuple[Any, ...]], count: int) -> list[bytes]:
    entries: list[list[bytes]] = [[] for _ in range(count)]
    for key, kind, values, strings, offsets, present, *steps in columns:
        items = values if strings is None else _ranges(values, strings[:-1], strings[1:])
        rows = [None if r is None else _feature(kind, r) for r in _rows(items, offsets, present)]
        if steps:
            fields = [_field(1, row or b"") for row in rows]
            rows = [None if row is None else b"".join(row) for row in _rows(fields, *steps)]
        for own, row in zip(entries, rows, strict=True):
            if row is not None:
                own.append(_field(1, _field(1, key.encode()) + _field(2, row)))
    return [_field(number, b"".join(own)) for own in entries]


def encode(context: Any, lists: Any, count: int, framed: bool) -> tuple[Any, Fault | None]:
    records = _map(1, context, count)
    if lists is not None:
        records = list(map(bytes.__add__, records, _map(2, lists, count)))
    for row, record in enumerate(records):
        if len(record) > _LARGEST_RECORD:
            return _pieces([]), (FaultCode.TOO_LARGE, row, "", 0, len(record))
    return _pieces(list(map(_frame, records)) if framed else records), None


# Decoding.


class _FaultError(Exception):
    """Its arguments are a `Fault`."""


def _maps(
    records: Sequence[bytes], with_lists: bool, known: Sequence[set[str]], most_keys: int
) -> Iterator[list[dict[str, Sequence[Any]]]]:
    """For each record, the Features under each key of its context and of its lists."""
    for row, record in enumerate(records):
        message = protos.parse("SequenceExample" if with_lists else "Example", record)
        if message is None:
            raise _FaultError(FaultCode.MALFORMED, row, "", 0, 0)
        message.DiscardUnknownFields()
        lists = message.feature_lists.feature_list if with_lists else {}
        maps: list[dict[str, Sequence[Any]]] = [
            {key: [feature] for key, feature in message.features.feature.items()},
            {key: steps.feature for key, steps in lists.items()},
        ]
        for keys, found in zip(known, maps, strict=True):
            before = len(keys)
            keys.update(found)
            if len(keys) > max(most_keys, before):
                raise _FaultError(FaultCode.TOO_MANY_KEYS, row, "", 0, max(most_keys, before) + 1)
        yield maps


def _kind(feature: Any) -> int:
    return protos.LIST_FIELDS.get(feature.WhichOneof("kind"), 0)


def _values(feature: Any) -> Any:
    if not (kind := _kind(feature)):
        return None
    holder = getattr(feature, feature.WhichOneof("kind"))
    if kind == Kind.FLOAT and holder.value:
        return np.frombuffer(holder.SerializeToString()[-4 * len(holder.value) :], "<f4")
    return list(holder.value)


def _column(kind: int, rows: Sequence[Any]) -> tuple[Any, ...]:
    lists = [() if row is None else row for row in rows]
    if kind == Kind.BYTES:
        values, strings = _pieces([value for row in lists for value in row])
    else:
        dtype = np.float32 if kind == Kind.FLOAT else np.int64
        values, strings = np.concatenate([np.array(row, dtype) for row in [(), *lists]]), None
    return values, strings, _offsets(lists), _flags(rows), None


def decode(
    data: Any,
    starts: Any,
    stops: Any,
    context: Mapping[str, int],
    lists: Mapping[str, int] | None,
    strict: bool,
    most_keys: int,
) -> tuple[list[Any], list[Any], list[int], Fault | None]:
    declared = context, lists or {}
    found: list[dict[str, list[Any]]] = [{key: [] for key in kinds} for kinds in declared]
    records = _maps(_ranges(data, starts, stops), lists is not None, [*map(set, found)], most_keys)
    try:
        for row, maps in enumerate(records):
            for kinds, features, columns in zip(declared, maps, found, strict=True):
                _check_kinds(row, kinds, features, strict)
                for key, rows in columns.items():
                    rows.append(list(map(_values, features[key])) if key in features else None)
    except _FaultError as fault:
        return [], [], list(range(fault.args[1])), fault.args
    values = [_column(context[key], [r and r[0] for r in rows]) for key, rows in found[0].items()]
    feature_lists = [
        (
            _column(declared[1][key], [step for row in rows for step in row or ()]),
            _offsets(row or () for row in rows),
            _flags(rows),
        )
        for key, rows in found[1].items()
    ]
    # Any record may have had unknown fields.
    return values, feature_lists, list(range(len(starts))), None


def _check_kinds(
    row: int, kinds: Mapping[str, int], features: Mapping[str, Sequence[Any]], strict: bool
) -> None:
    for key in [*(key for key in kinds if key in features), *sorted(features.keys() - kinds)]:
        for feature in filter(_kind, features[key]):
            if key in kinds and _kind(feature) != kinds[key]:
                raise _FaultError(FaultCode.WRONG_KIND, row, key, kinds[key], _kind(feature))
            if strict and key not in kinds and len(_values(feature)):
                raise _FaultError(FaultCode.UNDECLARED, row, key, 0, _kind(feature))


def find_keys(
    data: Any, starts: Any, stops: Any, with_lists: bool, most_keys: int
) -> tuple[dict[str, int], dict[str, int], int, Fault | None]:
    context: dict[str, int] = {}
    lists: dict[str, int] = {}
    entries = 0
    try:
        for maps in _maps(_ranges(data, starts, stops), with_lists, [set(), set()], most_keys):
            for kinds, features in zip((context, lists), maps, strict=True):
                entries += len(features)
                for key, steps in features.items():
                    kinds[key] = kinds.get(key) or next(filter(None, map(_kind, steps)), 0)
    except _FaultError as fault:
        return context, lists, entries, fault.args
    return context, lists, entries, None


def make_strings(data: Any, offsets: Any, dtype: Any, as_text: bool) -> tuple[Any, int | None]:
    strings = np.fromiter(_ranges(data, offsets[:-1], offsets[1:]), dtype, len(offsets) - 1)
    bad = []
    for at, string in enumerate(strings if as_text else ()):
        try:
            strings[at] = string.decode()
        except UnicodeDecodeError:
            bad.append(at)
    return strings, bad[0] if bad else None


# Frames, keys and plain copies.


def _checksum(data: bytes) -> bytes:
    crc: int = crc32c(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def _frame(payload: bytes) -> bytes:
    length = len(payload).to_bytes(8, "little")
    return length + _checksum(length) + payload + _checksum(payload)


def join_ranges(data: Any, starts: Any, stops: Any, framed: bool) -> tuple[Any, Any]:
    parts = _ranges(data, starts, stops)
    return _pieces(list(map(_frame, parts)) if framed else parts)


def scan_frames(data: Any, largest: int) -> Any:
    offsets = [0]
    while True:
        start = offsets[-1]
        size = int.from_bytes(data[start : start + 8].tobytes(), "little")
        if size > min(largest, len(data) - start - 16):
            break
        if (frame := data[start : start + size + 16].tobytes()) != _frame(frame[12:-4]):
            break
        offsets.append(start + len(frame))
    return np.array(offsets, np.int64)


def read_frames(descriptor: int, offsets: Any, numbers: Any, largest: int) -> None:
    """Declines every read, which then goes the way of a remote one."""


def assemble(plan: Any, columns: Any) -> None:
    """Declines all columns, which are then restored in NumPy."""


def split_rows(column: Any, count: int, simplify: Callable[[Any, int], Any]) -> list[Any]:
    if not isinstance(column, np.ndarray | dict | tuple):
        column = simplify(column, count)
    if isinstance(column, dict):
        children = {key: split_rows(child, count, simplify) for key, child in column.items()}
        return [{key: rows[at] for key, rows in children.items()} for at in range(count)]
    if isinstance(column, tuple) and column[1].dtype == np.bool_:
        flags = column[1][:count].tolist()
        values = iter(split_rows(column[0], sum(flags), simplify))
        return [next(values) if flag else None for flag in flags]
    if isinstance(column, tuple):
        return _rows(column[0], column[1][: count + 1], None)
    return [column[at] for at in range(count)]


def find_headers(data: Any) -> Any:
    content = data.tobytes()
    candidates = re.finditer(rb"(?=.{4}\0{4}.{4})(?!\0{12})", content, re.DOTALL)
    starts = (match.start() for match in candidates)
    found = [at for at in starts if _checksum(content[at : at + 8]) == content[at + 8 : at + 12]]
    return np.array(found, np.int64)


def _hashes(salt: str, keys: Iterable[bytes]) -> Any:
    digests = (hashlib.md5(salt.encode() + key, usedforsecurity=False).digest() for key in keys)
    return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64)


def hash_strings(salt: str, data: Any, starts: Any, stops: Any) -> Any:
    return _hashes(salt, _ranges(data, starts, stops))


def hash_integers(salt: str, keys: Any) -> Any:
    return _hashes(salt, (b"%d" % key for key in keys.tolist()))


def spread_rows(values: Any, offsets: Any, places: Any, item_size: int, dense: Any) -> None:
    for row, place in zip(
        _rows(values, offsets * item_size, None), places * item_size, strict=True
    ):
        dense[place : place + len(row)] = row


def unfilter_png(lines: Any, row_size: int, step: int, rows: Any) -> bool:
    import PIL.Image

    lines = lines.reshape(-1, 1 + row_size)
    if lines[:, 0].max(initial=0) > 4:
        return False
    # Each byte of a pixel is filtered apart from the others, as if it were a grey picture.
    for lane in range(step):
        stream = zlib.compress(np.hstack([lines[:, :1], lines[:, 1 + lane :: step]]).tobytes(), 0)
        grey = PIL.Image.frombytes("L", (row_size // step, len(lines)), stream, "zip", "L")
        rows[lane::step] = np.frombuffer(grey.tobytes(), np.uint8)
    return True


def resample_pixels(pixels: Any, starts: Any, steps: Any, out: Any) -> None:
    for axis, (start, step) in enumerate(zip(starts, steps, strict=True)):
        lines = []
        for centre in start + (np.arange(out.shape[axis]) + 0.5) * step:
            weights = max(step, 1) - abs(np.arange(pixels.shape[axis]) + 0.5 - centre)
            near = weights > 0
            lines.append(np.average(pixels.compress(near, axis), axis, weights[near]))
        pixels = np.stack(lines, axis)
    out[...] = pixels if out.dtype.kind == "f" else pixels + 0.5


def empty_bytes(size: int) -> Any:
    return np.empty(size, np.uint8)


class ColumnBuilder:
    """Declines every row."""

    def __init__(self, plan: Any, snapshot: Callable[[Any], tuple[Any, int]]) -> None:
        self._snapshot = snapshot
        self._rows: list[Any] = []
        self._weight = 0

    def __len__(self) -> int:
        return len(self._rows)

    def append(self, row: Any) -> int:
        kept, weight = self._snapshot(row)
        self._rows.append(kept)
        self._weight += weight
        return self._weight

    def fill(self, rows: Iterator[Any], most_rows: int, most_bytes: int) -> bool:
        return any(self.append(row) >= most_bytes or len(self) >= most_rows for row in rows)

    def take(self) -> tuple[list[Any], list[Any]]:
        rows, self._rows, self._weight = self._rows, [], 0
        return [], rows
