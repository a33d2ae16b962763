"""CSV and TSV files, read a block at a time as columns of text."""

from __future__ import annotations

import csv
import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ....records.errors import SourceError
from ...messages import brief, counted
from ..importer import FileImporter
from ..open_text import open_text
from ..options import option
from ..source_rows import CELLS, UNNAMED, Rows, as_mask, distinct_names, one_array
from .dialect import Dialect, Layout, find_layout, long_cells
from .doubts import QuoteDoubt

BLOCK_CHARACTERS = 2 << 20
# Each block costs some time for each column, so those of a wider table are larger.
_COLUMNS_PER_BLOCK, _MOST_BLOCKS = 2048, 16
_MOST_LINES_IN_QUOTES = 1000


class CsvImporter(FileImporter):
    """Imports delimited text. The type of each column is found from all of its cells."""

    extensions = (".csv", ".tsv", ".tab", ".psv")

    @functools.cached_property
    def layouts(self) -> dict[Path, Layout]:
        """How each file is laid out."""
        return {path: find_layout(path, self.options, self.notes) for path in self.all_files}

    @functools.cached_property
    def _unread(self) -> set[Path]:
        return set(self.all_files)

    def read(self, part: Path) -> Iterator[Rows]:
        layout, doubt = self.layouts[part], None
        if part in self._unread and self.options.quotes is None and not layout.has_quoted_header:
            doubt = QuoteDoubt(layout.dialect.delimiter, len(layout.header))
        names = distinct_names(layout.header, self.notes)
        marks = {CELLS: layout.dialect.delimiter.encode()}
        schema = pa.schema(
            pa.field(name, pa.string(), metadata=marks if given else marks | {UNNAMED: b""})
            for name, given in zip(names, layout.header, strict=True)
        )
        with open_text(part, self.options.encoding) as file:
            blocks = _Blocks(part, layout, schema).read(file, doubt)
            if len(schema) == 1:
                yield from _without_empty_end(blocks)
            else:
                yield from self._without_non_rows(blocks, part, layout.header)
        self._unread.discard(part)
        if doubt and (warning := doubt.warning(part)):
            self.notes.warn(warning)

    def _without_non_rows(
        self, blocks: Iterable[Rows], path: Path, header: list[str]
    ) -> Iterator[Rows]:
        empty = 0
        for rows in blocks:
            filled, repeats = _filled_rows(rows.table), _rows_like(header, rows.table)
            empty += len(filled) - int(filled.sum())
            for index in np.flatnonzero(repeats)[:1]:
                self.notes.tell(f"{rows.place(int(index))}: skipped each repeat of the header")
            yield rows.where(filled & ~repeats)
        if empty:
            self.notes.tell(f"{path}: skipped {counted(empty, 'row')} with only empty cells")


class _Blocks:
    """Arrow parses the blocks that are plainly well formed, which is nearly all.

    It would let a stray quote swallow rows, and it cannot name a line. So any other block goes to
    the `csv` module, which is strict.
    """

    def __init__(self, path: Path, layout: Layout, schema: Any) -> None:
        self._path, self._dialect, self._schema = path, layout.dialect, schema
        self._lines_above = layout.lines_above

    def read(self, file: IO[str], doubt: QuoteDoubt | None) -> Iterator[Rows]:
        above = sum(1 for _ in itertools.islice(file, self._lines_above))
        while text := self._next_block(file):
            if doubt:
                doubt.see(text, above)
            data = text.encode()
            table = self._parse_quickly(data)
            if table is None:
                lines = io.StringIO(text, newline="").readlines()
                numbers, records, count = self._parse_strictly(lines, file, above)
                columns = list(zip(*records, strict=True)) or [()] * len(self._schema)
                arrays = [pa.array([cell or None for cell in c], pa.string()) for c in columns]
                table = pa.Table.from_arrays(arrays, schema=self._schema)
                yield Rows(table, functools.partial(self._place_among, numbers))
            else:
                count = _count_lines(data)
                yield Rows(table, functools.partial(self._place_in, data, above, []))
            above += count

    def _next_block(self, file: IO[str]) -> str:
        blocks = min(1 + len(self._schema) // _COLUMNS_PER_BLOCK, _MOST_BLOCKS)
        pieces = [file.read(BLOCK_CHARACTERS * blocks) + file.readline()]
        if self._dialect.quotes and '"' in pieces[0]:
            quotes = pieces[0].count('"')
            while quotes % 2 and len(pieces) < _MOST_LINES_IN_QUOTES and (line := file.readline()):
                pieces.append(line)
                quotes += line.count('"')
        return "".join(pieces)

    def _parse_quickly(self, data: bytes) -> Any:
        dialect = self._dialect
        if dialect.padded or dialect.backslashes or not dialect.delimiter.isascii():
            return None
        has_quotes = dialect.quotes and b'"' in data
        # Arrow would take U+FEFF at the start of a block for a byte-order mark.
        if data.startswith("\ufeff".encode()) or (has_quotes and not _closes_quotes(data, dialect)):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    column_names=self._schema.names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char='"' if has_quotes else False,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=len(self._schema) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=self._schema,
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return pa.Table.from_arrays(table.columns, schema=self._schema)

    def _parse_strictly(
        self, lines: list[str], rest: Iterable[str], above: int
    ) -> tuple[list[int], list[list[str]], int]:
        """Each record's line and cells, and the lines taken. The last may go on into `rest`."""
        reader = self._dialect.reader(itertools.chain(lines, rest), strict=True)
        numbers, records, width = [], [], len(self._schema)
        with long_cells():
            while reader.line_num < len(lines):
                number = above + reader.line_num + 1
                try:
                    cells = next(reader) or [""]
                except csv.Error as error:
                    raise SourceError(
                        f"{self._path}, line {number}: a quoted cell does not end where it should "
                        f"({error}) in {brief(lines[number - above - 1].rstrip())}; double each "
                        f"quote inside quotes, or pass {option('quotes', False)} if quotes are text"
                    ) from None
                if len(cells) == width:
                    numbers.append(number)
                    records.append(cells)
                elif any(cell.strip() for cell in cells):
                    raise self._ragged(number, cells, lines[number - above - 1])
        return numbers, records, reader.line_num

    def _ragged(self, number: int, cells: list[str], line: str) -> SourceError:
        delimiter, width = self._dialect.delimiter, len(self._schema)
        fix = f"quote cells that hold {delimiter!r}" if len(cells) > width else "complete the row"
        if self._dialect.quotes and '"' in line and line.count(delimiter) == width - 1:
            fix = f"pass {option('quotes', False)} if quotes are text, or else {fix}"
        return SourceError(
            f"{self._path}, line {number}: expected {counted(width, 'cell')} divided by "
            f"{delimiter!r}, found {len(cells)} in {brief(delimiter.join(cells))}; {fix} or remove "
            f"it, or correct the layout, as in {option('delimiter', ';')} or "
            f"{option('header_line', 1)}"
        )

    def _place_among(self, numbers: list[int], index: int) -> str:
        return f"{self._path}, line {numbers[index]}"

    def _place_in(self, data: bytes, above: int, numbers: list[int], index: int) -> str:
        if not numbers:
            lines = io.StringIO(data.decode(), newline="").readlines()
            numbers += self._parse_strictly(lines, (), above)[0]
        return self._place_among(numbers, index)


def _closes_quotes(data: bytes, dialect: Dialect) -> bool:
    """Whether each cell that starts with a quote also ends with one."""
    ends = rf"\x{ord(dialect.delimiter):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    block = pa.array([data], pa.large_binary())
    return bool(pc.match_substring_regex(block, rf"\A(?:{cell}[{ends}])*{cell}\z")[0].as_py())


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    count = np.count_nonzero(feeds)
    if b"\r" in data:
        returns = codes == ord("\r")
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)


def _filled_rows(table: Any) -> Any:
    filled = np.zeros(table.num_rows, np.bool_)
    for column in sorted(table.columns, key=lambda column: column.null_count):
        lengths = pc.binary_length(pc.ascii_trim_whitespace(one_array(column)))
        filled |= as_mask(lengths.cast(pa.bool_()))
        if filled.all():
            break
    return filled


def _rows_like(header: list[str], table: Any) -> Any:
    """Joining files end to end leaves their headers among the rows."""
    alike = np.full(table.num_rows, any(header))
    for name, column in zip(header, table.columns, strict=True):
        if alike.any():
            alike &= as_mask(
                pc.equal(one_array(column), name) if name else one_array(column).is_null()
            )
    return alike


def _without_empty_end(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """With one column, an empty line is a missing value, unless no value follows it."""
    waiting: list[Rows] = []
    for rows in blocks:
        before_end = np.logical_or.accumulate(_filled_rows(rows.table)[::-1])[::-1].copy()
        if before_end.any():
            yield from (*waiting, rows.where(before_end))
            waiting.clear()
        waiting.append(rows.where(~before_end))
