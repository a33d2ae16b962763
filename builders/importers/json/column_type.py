"""Parsing JSON with nothing lost, and the Arrow type that holds a column of its values."""

from __future__ import annotations

import collections
import itertools
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa

from ....records.errors import SourceError
from ....records.example.value_lists import offsets_of, row_of
from ...messages import brief
from ..csv.numerals import SAFE_DIGITS, fits_float
from ..options import option
from ..source_rows import DOC, Notes, Place, require_few_columns

# Each row has a place for every key that any row has.
_MOST_KEYS = 10_000
# An inner object with more keys than this is a map from data to data, and not a struct.
_MOST_FIELDS = 1000
MOST_DEPTH = 16
_NUMERAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)


class LongNumber(str):
    """The text of a number that a float64 would round."""


def _parse_float(text: str) -> float | LongNumber:
    is_short = len(text) <= SAFE_DIGITS and "e" not in text and "E" not in text
    return float(text) if is_short or fits_float(text) else LongNumber(text)


def _parse_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} twice")
    return parsed


_DECODER = json.JSONDecoder(parse_float=_parse_float, object_pairs_hook=_parse_object)


def parse_json(text: str, source: Any, line: int | None = None) -> Any:
    """The value of a whole file or, if its number is given, of one line."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        start = max(error.pos - 20, text.rfind("\n", 0, error.pos) + 1)
        near = text[start : error.pos + 20].strip() or text.strip()[-40:]
        raise SourceError(
            f"{source}, line {line or error.lineno}: this is not JSON: {error.msg} near {near!r}"
        ) from error
    except (ValueError, RecursionError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SourceError(f"{source}{f', line {line}' if line else ''}: {reason}") from None


_NOUNS = {
    bool: "a boolean",
    int: "a number",
    float: "a number",
    LongNumber: "a number that a float64 would round",
    str: "text",
    list: "a list",
    dict: "an object",
}


class JsonColumn:
    """The values at one path. Values of several types are each kept as their JSON text."""

    def __init__(self, path: str = "", depth: int = 0) -> None:
        self._path, self._depth = path, depth
        self._first: dict[type, str] = {}
        self._counts: collections.Counter[type] = collections.Counter()
        self._least = self._most = 0
        self._only_numerals = True
        self._items: JsonColumn | None = None
        self._fields: dict[str, JsonColumn] = {}

    def observe(self, values: list[Any], place: Place) -> None:
        """Looks at the next values."""
        if self._depth > MOST_DEPTH:
            raise SourceError(f"{place(0)}: values are nested more than {MOST_DEPTH} deep")
        types = list(map(type, values))
        counts = collections.Counter(types)
        del counts[type(None)]
        self._counts += counts
        for kind in (kind for kind in counts if kind not in self._first):
            at = types.index(kind)
            self._first[kind] = f"{_NOUNS[kind]} ({brief(values[at])}, {place(at)})"
        if int in counts:
            whole = [value for value in values if type(value) is int]
            self._least, self._most = min(self._least, *whole), max(self._most, *whole)
        if self._only_numerals and str in counts:
            self._only_numerals = all(_NUMERAL.fullmatch(v) for v in values if type(v) is str)
        if self._first.keys() == {list}:
            items, offsets = _flattened(values)
            self._items = self._items or JsonColumn(self._path, self._depth + 1)
            if items:
                self._items.observe(items, lambda at: place(row_of(offsets, at)))
        elif self._first.keys() == {dict} and not self._is_map:
            self._observe_fields(values, place)

    def _observe_fields(self, values: list[Any], place: Place) -> None:
        keys = dict.fromkeys(itertools.chain.from_iterable(filter(None, values)))
        new = [key for key in keys if key not in self._fields]
        if not self._depth:
            require_few_columns(len(self._fields) + len(new), place(0), _MOST_KEYS)
        for key in new[: _MOST_FIELDS + 1] if self._depth else new:
            self._fields[key] = JsonColumn(f"{self._path}/{key}".lstrip("/"), self._depth + 1)
        for key in () if self._is_map else keys:
            self._fields[key].observe(_field(values, key), place)

    @property
    def _is_map(self) -> bool:
        return self._depth > 0 and len(self._fields) > _MOST_FIELDS

    @property
    def _scalar_type(self) -> Any:
        kinds = self._first.keys()
        if kinds == {int} and self._least >= -(2**63) and self._most < 2**63:
            return pa.int64()
        if kinds == {int} and self._least >= 0 and self._most < 2**64:
            return pa.uint64()
        if float in kinds and kinds <= {int, float} and max(-self._least, self._most) <= 2**53:
            return pa.float64()
        simple: dict[tuple[type, ...], Any]
        simple = {(): pa.null(), (bool,): pa.bool_(), (str,): pa.large_string()}
        return simple.get(tuple(kinds))

    @property
    def _is_json(self) -> bool:
        is_nested = self._first.keys() in ({list}, {dict}) and not self._is_map
        return not is_nested and self._scalar_type is None

    @property
    def plain_type(self) -> Any:
        """The Arrow type that takes the values as they are, or None if any are JSON text."""
        if self._is_json:
            return None
        if (kind := self._scalar_type) is not None:
            return kind
        if self._items is not None:
            return None if (kind := self._items.plain_type) is None else pa.list_(kind)
        fields = [(key, column.plain_type) for key, column in self._fields.items()]
        return None if any(kind is None for _, kind in fields) else pa.struct(fields)

    def explain(self, notes: Notes) -> None:
        """Says which columns hold JSON text, and why."""
        if self._only_numerals and self._first.keys() == {str}:
            notes.tell(
                f"column {self._path!r} is text, since its numbers are in quotes; "
                f"{option('types', {self._path: 'float64'})} or an integer type converts it"
            )
        if not self._is_json:
            for child in [*self._fields.values(), *filter(None, [self._items])]:
                child.explain(notes)
            return
        kinds = [kind for kind, _ in self._counts.most_common()]
        if self._is_map and len(kinds) == 1:
            reason = f"its objects have more than {_MOST_FIELDS:,} different keys"
        elif set(kinds) <= {int, float}:
            reason = f"no number type holds {max(self._least, self._most, key=abs)} and the rest"
        else:
            usual = _NOUNS[kinds[0]]
            others = [self._first[kind] for kind in kinds if _NOUNS[kind] != usual]
            reason = "it has " + " and ".join([self._first[kinds[0]], *others[:1]])
        notes.warn(f"column {self._path!r} holds each value as JSON text, since {reason}")

    def to_arrow(self, values: list[Any]) -> Any:
        """Values that have been observed, as an Arrow array."""
        if self._is_json:
            return pa.array([None if v is None else _dumped(v) for v in values], pa.large_string())
        if (kind := self.plain_type) is not None:
            return pa.array(values, kind)
        absent = pa.array([value is None for value in values], pa.bool_())
        if self._items is not None:
            items, offsets = _flattened(values)
            kind = pa.large_list(self._items._field("item", array := self._items.to_arrow(items)))
            return pa.LargeListArray.from_arrays(offsets, array, kind, mask=absent)
        arrays = {key: column.to_arrow(_field(values, key)) for key, column in self._fields.items()}
        fields = [column._field(key, arrays[key]) for key, column in self._fields.items()]
        return pa.StructArray.from_arrays(list(arrays.values()), fields=fields, mask=absent)

    def _field(self, name: str, array: Any) -> Any:
        return pa.field(name, array.type, metadata={DOC: b"JSON"} if self._is_json else None)

    def to_table(self, rows: list[dict[str, Any]], place: Place) -> Any:
        """Objects that have been observed, as an Arrow record batch."""
        try:
            return pa.RecordBatch.from_struct_array(self.to_arrow(rows))
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            at = next(at for at, row in enumerate(rows) if character in _dumped(row))
            raise SourceError(
                f"{place(at)}: {character!a} is half of a character, which UTF-8 cannot hold"
            ) from None


def _field(objects: list[Any], key: str) -> list[Any]:
    return [None if value is None else value.get(key) for value in objects]


def _flattened(lists: list[Any]) -> tuple[list[Any], Any]:
    lengths = np.array([len(value or ()) for value in lists], np.int64)
    return list(itertools.chain.from_iterable(filter(None, lists))), offsets_of(lengths)


def _dumped(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_dumped(k)}: {_dumped(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_dumped, value))}]"
    return str(value) if isinstance(value, LongNumber) else json.dumps(value, ensure_ascii=False)
