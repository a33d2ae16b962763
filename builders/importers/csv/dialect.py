"""How a CSV file is laid out: its delimiter, and where its header is."""

from __future__ import annotations

import contextlib
import csv
import glob
import re
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....records.errors import SourceError
from ....records.optional_imports import import_extra
from ...messages import brief
from ..open_text import extension_of, open_text
from ..options import ImportOptions, option
from ..source_rows import MOST_COLUMNS, Notes, require_few_columns
from .doubts import name_like_its_cells, why_a_row

MOST_CELL_CHARACTERS = 1 << 26
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1 << 20
_NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?([eE][-+]?\d+)?\s*")
_ESCAPED = re.compile(r'\\(["\\])')
_SNIFF = (
    "SELECT Delimiter, Quote, Escape "
    "FROM sniff_csv(?, comment = '', all_varchar = true, ignore_errors = true)"
)
_USUAL_DELIMITERS = ",\t;|"
_DELIMITERS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}

# A record's first line, its last line and its cells. Lines count from 1.
Record = tuple[int, int, list[str]]


@dataclass(frozen=True)
class Dialect:
    """How the cells of a file are written.

    Attributes:
        backslashes: Whether a quote inside quotes is written as \\" and not doubled.
        padded: Whether a space follows each delimiter.
    """

    delimiter: str
    quotes: bool = True
    backslashes: bool = False
    padded: bool = False

    def reader(self, lines: Iterable[str], *, strict: bool) -> Any:
        """A `csv.reader` of lines in this dialect."""
        if self.backslashes:
            lines = (_ESCAPED.sub(lambda m: '""' if m[1] == '"' else "\\", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )


@dataclass(frozen=True)
class Layout:
    """A file's dialect, its header's cells, and the number of lines above its first row.

    Attributes:
        has_quoted_header: If so, quotes in the rows are no plain text either.
    """

    dialect: Dialect
    header: list[str]
    lines_above: int
    has_quoted_header: bool = False


@contextlib.contextmanager
def long_cells() -> Iterator[None]:
    """Lifts the `csv` module's limit on a cell, which is shared by the whole process."""
    before = csv.field_size_limit(MOST_CELL_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def find_layout(path: Path, options: ImportOptions, notes: Notes) -> Layout:
    """Looks at the start of a file."""
    lines: list[str] = []
    size, header_line = 0, options.header_line
    with open_text(path, options.encoding) as file:
        while line := file.readline(MOST_CELL_CHARACTERS):
            lines.append(line)
            size += len(line)
            beyond = len(lines) - (header_line or 0)
            if beyond >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and beyond > 5):
                break
    above = max((header_line or 0) - 1, 0)
    declared = re.fullmatch(r"sep=(.)[\r\n]+", lines[0]) if lines else None
    above = max(above, bool(declared))
    lines[:above] = ["\n"] * len(lines[:above])
    if not any(line.strip() for line in lines):
        raise SourceError(f"{path} is empty" + (f" from line {above + 1} on" if above else ""))
    if "\0" in next(line for line in lines if line.strip()):
        raise SourceError(f"{path} is not {options.encoding} text: its first line has a NUL")
    given = options.delimiter or (declared and declared[1])
    known, quotes = given or _DELIMITERS.get(extension_of(path)), options.quotes is not False
    for delimiter in known or _USUAL_DELIMITERS:
        if any(line.count(delimiter) >= MOST_COLUMNS for line in lines):
            require_few_columns(_usual_width(_records(lines, Dialect(delimiter, quotes))), path)
    dialect = _sniff(path, lines, known, quotes)
    records = _records(lines, dialect)
    if not records:
        raise SourceError(f"{path} has only empty cells")
    if not given and _usual_width(records) == 1:
        _require_one_column(path, records, dialect.delimiter)
    if header_line == 0:
        return Layout(dialect, [""] * len(records[0][2]), above)
    at = 0 if header_line else _find_header(path, records, notes)
    first, last, cells = records[at]
    if len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:] if cell):
        dialect = replace(dialect, padded=any(cells[1:]) and dialect.delimiter != " ")
        cells = _records(lines[first - 1 :], dialect)[0][2]
    if dialect.backslashes:
        notes.tell(f'{path}: read \\" as a quote and \\\\ as a backslash')
    is_quoted = lines[last - 1].startswith('"') or lines[last - 1].rstrip().endswith('"')
    return Layout(dialect, [cell.strip() for cell in cells], last, is_quoted and last == first)


def _records(lines: list[str], dialect: Dialect) -> list[Record]:
    reader, records, last = dialect.reader(lines, strict=False), [], 0
    with long_cells(), contextlib.suppress(csv.Error):  # Reading the rows reports it.
        for cells in reader:
            if _filled(cells):
                records.append((last + 1, reader.line_num, cells))
            last = reader.line_num
    return records


def _filled(cells: list[str]) -> int:
    return len(cells) - list(map(str.strip, cells)).count("")


def _usual_width(records: list[Record]) -> int:
    """The commonest number of cells, or the greatest of several."""
    return max(statistics.multimode(len(cells) for _, _, cells in records), default=0)


def _sniff(path: Path, lines: list[str], delimiter: str | None, quotes: bool) -> Dialect:
    sample = "".join(line.rstrip("\r\n") + "\n" for line in lines if line.strip())
    if delimiter and not (quotes and '\\"' in sample):
        return Dialect(delimiter, quotes)
    duckdb = import_extra("duckdb", "csv")
    config = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "threads": 1,
    }
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=config) as connection:
        # DuckDB sees a copy, so it need not know the file's encoding or take its name literally.
        copy = Path(folder, "sample.csv")
        copy.write_bytes(sample[:_SAMPLE_CHARACTERS].encode())
        try:
            sniffed, quote, escape = connection.execute(_SNIFF, [glob.escape(str(copy))]).fetchone()
        except duckdb.Error as error:
            raise SourceError(
                f"{path}: cannot tell how its cells are divided; name the delimiter, as in "
                f"{option('delimiter', ',')}, or pass {option('quotes', False)} if quotes are text"
            ) from error
    return Dialect(delimiter or sniffed, quotes, quotes and (quote, escape) == ('"', "\\"))


def _require_one_column(path: Path, records: list[Record], delimiter: str) -> None:
    """A table that is read with the wrong delimiter has one column, and nothing else fails."""
    for other in _USUAL_DELIMITERS.replace(delimiter, ""):
        lines = [first for first, _, cells in records if other in cells[0]]
        # Prose has commas, and the header alone shows whether they divide it.
        if lines and (
            lines[0] == records[0][0] or (other != "," and 2 * len(lines) > len(records))
        ):
            raise SourceError(
                f"{path}, line {lines[0]}: there is one column if {delimiter!r} divides the cells, "
                f"but this line has {other!r}; pass {option('delimiter', other)}, or "
                f"{option('delimiter', delimiter)} if the file has one column"
            )


def _find_header(path: Path, records: list[Record], notes: Notes) -> int:
    """The index of the header among the records. Only what cannot be a row is passed over."""
    width = _usual_width(records)
    used = max(_filled(cells) for _, _, cells in records if len(cells) == width)
    at = 0
    while at + 1 < len(records) and used > 1 and _is_title(records[at][2], width, used):
        at += 1
    first, _, cells = records[at]
    if at and (len(cells) != width or _filled(cells) < used - 1 or _has_numbers(cells)):
        at = 0
    elif at and used == 2 and len(records[at - 1][2]) == width and first == records[at - 1][1] + 1:
        at = 0  # As likely a header with one empty name.
        notes.warn(
            f"{path}: took line {records[0][0]} as the header, though it lacks a name; if it is "
            f"a title, pass {option('header_line', first)}"
        )
    first, _, cells = records[at]
    _require_names(path, records[at:], notes)
    if at:
        title = next(cell for cell in records[0][2] if cell.strip())
        notes.warn(
            f"{path}: took line {first} as the header and skipped what is above it "
            f"({brief(title)}); {option('header_line', records[0][0])} would start there"
        )
    return at


def _require_names(path: Path, records: list[Record], notes: Notes) -> None:
    """A first row that is taken for the header is lost."""
    (line, _, header), *below = records
    rows = [cells for _, _, cells in below if len(cells) == len(header) and cells != header]
    if _has_numbers(header):
        raise no_header(path, line, f"numbers in {brief(header)}")
    if alike := name_like_its_cells(header, rows):
        raise no_header(path, line, f"{brief(alike[0])}, which is like {brief(alike[1])} below it")
    if reason := why_a_row(header, rows):
        notes.warn(
            f"{path}: took line {line} as the header, though {reason}; pass "
            f"{option('header_line', 0)} if the file has no header, or "
            f"{option('header_line', line)} to confirm it"
        )


def no_header(path: Path, line: int, found: str) -> SourceError:
    """The error for a header that seems to be a row."""
    return SourceError(
        f"{path}, line {line}: expected the names of the columns, found {found}; pass "
        f"{option('header_line', 0)} if the file has no header, or the header's line, such as "
        f"{option('header_line', line)}"
    )


def _is_title(cells: list[str], width: int, used: int) -> bool:
    filled = _filled(cells)
    return filled == 1 or 2 * filled <= used or (filled == 2 and len(cells) < width)


def _has_numbers(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))
