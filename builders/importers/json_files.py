"""JSON Lines files, and JSON files that hold one array of objects."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from ...records.errors import SourceError
from .importer import FileImporter
from .json_values import JsonColumn, parse_json
from .rows import Rows, brief
from .text_files import open_text

_BLOCK_CHARACTERS = 1 << 20
_ARRAY_ROWS = 4096


class JsonImporter(FileImporter):
    """Imports one object a line. An array is read whole, so it must fit in memory.

    Python's parser goes through the lines once, since it can tell what a type would lose. Where
    nothing would be lost, Arrow's much faster one reads them from then on.
    """

    extensions = (".jsonl", ".ndjson", ".json")

    @functools.cached_property
    def _columns(self) -> JsonColumn:
        columns = JsonColumn()
        for path in self.all_files:
            for block in self._blocks(path):
                columns.observe(block.objects(), block.place)
        columns.explain(self.notes)
        return columns

    def read(self, part: Path) -> Iterator[Rows]:
        columns = self._columns
        for block in self._blocks(part):
            yield Rows(block.to_table(columns), block.place)

    def _blocks(self, path: Path) -> Iterator[_Block]:
        is_empty, above = True, 0
        with open_text(path, self.options.encoding) as file:
            while lines := file.readlines(_BLOCK_CHARACTERS):
                numbers = [at for at, line in enumerate(lines, above + 1) if line.strip()]
                texts = [lines[at - above - 1] for at in numbers]
                start = texts[0].strip() if is_empty and texts else ""
                if start == "{":
                    raise SourceError(
                        f"{path}, line {numbers[0]}: an object spans several lines; expected one "
                        "object a line, or one array of objects"
                    )
                if start.startswith("["):
                    array = parse_json("\n" * above + "".join(lines) + file.read(), path)
                    for at in range(0, len(array), _ARRAY_ROWS):
                        yield _Items(path, array[at : at + _ARRAY_ROWS], at)
                    is_empty = not array
                elif texts:
                    is_empty = False
                    yield _Lines(path, texts, numbers)
                above += len(lines)
        if is_empty:
            raise SourceError(f"{path} is empty")


@dataclass(frozen=True)
class _Items:
    """Some of an array's values, which follow `before` others."""

    path: Path
    values: list[Any]
    before: int

    def place(self, index: int) -> str:
        return f"{self.path}, item {self.before + index + 1}"

    def objects(self) -> list[Any]:
        return _only_objects(self.values, self)

    def to_table(self, columns: JsonColumn) -> Any:
        return columns.to_table(self.objects(), self.place)


@dataclass(frozen=True)
class _Lines:
    """Lines that are not blank, with their numbers."""

    path: Path
    texts: list[str]
    numbers: list[int]

    def place(self, index: int) -> str:
        return f"{self.path}, line {self.numbers[index]}"

    def objects(self) -> list[Any]:
        lines = zip(self.texts, self.numbers, strict=True)
        return _only_objects([parse_json(text, self.path, at) for text, at in lines], self)

    def to_table(self, columns: JsonColumn) -> Any:
        if kind := columns.plain_type:
            data = "".join(self.texts).encode()
            # Arrow cannot name a line, and builds invalid lists if they hold only nulls.
            with contextlib.suppress(pa.ArrowInvalid):
                table = pyarrow.json.read_json(
                    pa.BufferReader(data),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                    pyarrow.json.ParseOptions(pa.schema(kind), unexpected_field_behavior="error"),
                )
                table.validate(full=True)
                return table
        return columns.to_table(self.objects(), self.place)


_Block = _Items | _Lines


def _only_objects(values: list[Any], block: _Block) -> list[Any]:
    for at, value in enumerate(values):
        if not isinstance(value, dict):
            raise SourceError(
                f"{block.place(at)}: expected an object with a key for each column, "
                f"found {brief(value)}"
            )
    return values
