"""JSON Lines files, and JSON files that hold one array of objects."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...records.errors import SourceError
from .importer import FileImporter
from .json_values import JsonColumn, parse_json
from .rows import Place, Rows, brief, counting
from .text_files import open_text

_BLOCK_CHARACTERS = 1 << 20
_ARRAY_ROWS = 4096


class JsonImporter(FileImporter):
    """Imports one object a line. An array is read whole, so it must fit in memory."""

    extensions = (".jsonl", ".ndjson", ".json")

    @functools.cached_property
    def _columns(self) -> JsonColumn:
        columns = JsonColumn()
        for path in self.all_files:
            for objects, place in self._objects(path, is_plain=False):
                columns.observe(objects, place)
        columns.explain(self.notes)
        return columns

    def read(self, part: Path) -> Iterator[Rows]:
        columns = self._columns
        for objects, place in self._objects(part, is_plain=columns.plain_type is not None):
            yield Rows(columns.to_table(objects, place), place)

    def _objects(self, path: Path, *, is_plain: bool) -> Iterator[tuple[list[Any], Place]]:
        is_empty = True
        for values, place in self._values(path, is_plain):
            for at, value in enumerate(values):
                if not isinstance(value, dict):
                    raise SourceError(
                        f"{place(at)}: expected an object with a key for each column, "
                        f"found {brief(value)}"
                    )
            if values:
                is_empty = False
                yield values, place
        if is_empty:
            raise SourceError(f"{path} is empty")

    def _values(self, path: Path, is_plain: bool) -> Iterator[tuple[list[Any], Place]]:
        with open_text(path, self.options.encoding) as file:
            above = 0
            while lines := file.readlines(_BLOCK_CHARACTERS):
                if not above and "".join(lines).lstrip().startswith("["):
                    array = parse_json("".join(lines) + file.read(), path)
                    for start in range(0, len(array), _ARRAY_ROWS):
                        yield array[start : start + _ARRAY_ROWS], counting(str(path), "item", start)
                    return
                numbers = [at for at, line in enumerate(lines, above + 1) if line.strip()]
                if not above and numbers and lines[numbers[0] - 1].strip() == "{":
                    raise SourceError(
                        f"{path}, line {numbers[0]}: an object spans several lines; expected one "
                        "object a line, or one array of objects"
                    )
                texts = [lines[at - above - 1] for at in numbers]
                yield (
                    _parse_lines(texts, numbers, path, is_plain),
                    functools.partial(_line, path, numbers),
                )
                above += len(lines)


def _parse_lines(texts: list[str], numbers: list[int], path: Path, is_plain: bool) -> list[Any]:
    """Lines that an earlier pass found plain need no checks, and parse much faster as one array."""
    if is_plain:
        with contextlib.suppress(ValueError):  # The file has changed. The line is named below.
            return list(json.loads(f"[{','.join(texts)}]"))
    return [parse_json(text, path, at) for text, at in zip(texts, numbers, strict=True)]


def _line(path: Path, numbers: list[int], index: int) -> str:
    return f"{path}, line {numbers[index]}"
