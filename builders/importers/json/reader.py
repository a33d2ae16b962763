"""JSON Lines files, and JSON files that hold one array of objects, perhaps under a key."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.json

from ....records.errors import SourceError
from ...messages import brief
from ..importer import FileImporter
from ..open_text import extension_of, open_text
from ..options import option
from ..source_rows import Rows
from .column_type import JsonColumn, parse_json
from .documents import describe, lists_of_objects, rows_under

_BLOCK_CHARACTERS = 1 << 20
_ARRAY_ROWS = 4096


class JsonImporter(FileImporter):
    """Imports one object a line. An array is read whole, so it must fit in memory.

    Python's parser goes through the lines once, since it can tell what a type would lose. Where
    nothing would be lost, Arrow's much faster one reads them from then on.
    """

    extensions = (".jsonl", ".ndjson", ".json")
    _doubted: Path | None = None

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
                while (
                    is_empty and _filled(lines) == 1 and (more := file.readlines(_BLOCK_CHARACTERS))
                ):
                    lines += more  # A second line shows that the file is not one value.
                numbers = [at for at, line in enumerate(lines, above + 1) if line.strip()]
                texts = [lines[at - above - 1] for at in numbers]
                if is_empty and texts and self._is_one_value(path, texts):
                    array = self._rows_in(path, "\n" * above + "".join(lines), file)
                    for at in range(0, len(array), _ARRAY_ROWS):
                        yield _Items(path, array[at : at + _ARRAY_ROWS], at)
                    is_empty = not array
                elif texts:
                    is_empty = False
                    yield _Lines(path, texts, numbers)
                above += len(lines)
        if is_empty:
            field = self.options.field
            raise SourceError(f"{path} is empty" + (f" under {field!r}" if field else ""))

    def _is_one_value(self, path: Path, texts: list[str]) -> bool:
        """Whether a file that starts with these lines must be read whole."""
        start = texts[0].strip()
        if self.options.field is not None and len(texts) > 1 and _is_whole(start):
            raise SourceError(
                f"{path} has one value a line, so leave out {option('field', self.options.field)}"
            )
        if self.options.field is not None or start == "{" or start.startswith("["):
            return True
        is_document = extension_of(path) == ".json" and start.startswith("{")
        return is_document and (len(texts) == 1 or not _is_whole(start))

    def _rows_in(self, path: Path, start: str, rest: IO[str]) -> list[Any]:
        text = (start + rest.read()).rstrip()
        try:
            document = parse_json(text, path)
        except SourceError as error:
            if getattr(error.__cause__, "msg", "") == "Extra data" and text.lstrip()[0] == "{":
                raise SourceError(
                    f"{error}; there are several values, and an object spans several lines; "
                    "expected one object a line, or one array of objects"
                ) from None
            raise
        if self.options.field is not None:
            return rows_under(self.options.field, document, path)
        if isinstance(document, list):
            return document
        if "\n" in text.lstrip() or "\r" in text.lstrip():
            raise SourceError(f"{path} spans several lines, and is {describe(document)}")
        has_rows = any(lists_of_objects(document))
        if has_rows and path in self._lone_files:
            raise SourceError(
                f"{path} is {describe(document)}, or name the file .jsonl if it is one example"
            )
        if has_rows or path in self._lone_files:
            self._doubted = self._doubted or path
            if path == self._doubted:
                self.notes.warn(f"{path} was taken as one example: it is {describe(document)}")
        return [document]

    @functools.cached_property
    def _lone_files(self) -> set[Path]:
        return {files[0] for files in self.files.values() if len(files) == 1}


def _filled(lines: list[str]) -> int:
    """How many lines are not blank, up to two."""
    return len(list(itertools.islice(filter(str.strip, lines), 2)))


def _is_whole(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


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
