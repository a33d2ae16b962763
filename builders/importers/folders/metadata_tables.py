"""A folder of images, audio or text, with tables that say more about each file."""

from __future__ import annotations

import collections
import functools
import itertools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....records.errors import SourceError
from ...messages import brief, counted, some
from ..assign_splits import TRAIN
from ..csv.dialect import no_header
from ..csv.reader import CsvImporter
from ..importer import FileImporter
from ..source_rows import Rows, one_array, plain_name
from .importer import FILE_NAME, LABEL, FolderImporter
from .scan import Listing, split_of_file

_FILE_COLUMNS = ("filename", "filepath", "file", "path")
_MOST_ROWS = 256


class DescribedFolderImporter(FolderImporter):
    """Imports one example for each row of the tables, with the file that the row names.

    Attributes:
        bare_splits: If each table is one split's own, the splits that have none. Their files are
            imported without the tables' columns.

    Args:
        reader: The importer of the tables' format.
        tables: The tables, which are somewhere in the folder.
    """

    def __init__(
        self,
        listing: Listing,
        kind: str,
        reader: type[FileImporter],
        tables: Sequence[Path],
        **options: Any,
    ) -> None:
        super().__init__(listing, kind, **options)
        self.reader = reader({TRAIN: tables}, **options)
        self.reader.notes = self.notes
        self.bare_splits: set[str] | None = None
        if len(self.classes) < 2:  # One folder, such as images/, is not a class.
            self.classes = set()

    def parts(self) -> Mapping[str, Sequence[Any]]:
        tables = self.reader.all_files
        self.listing.note_skipped([*self.files, *tables], self.notes)
        named: set[Path] = set()
        parts: dict[str, dict[Path, list[Path]]] = {split: {} for split in self.files_by_split}
        for table in tables:
            for rows, paths in self._matched(table):
                named.update(paths)
                for path in paths:
                    split = self._split_of_row(table, path)
                    texts = parts.setdefault(split, {}).setdefault(table, [])
                    if self.kind == "text":  # A part carries them, so that a change is noticed.
                        texts.append(path)
                if any(plain_name(name) == LABEL for name in rows.table.column_names):
                    self.classes = set()
        bare = {
            split: [path for path in self.files_by_split[split] if path not in named]
            for split in self.bare_splits or ()
        }
        for split in sorted(bare):
            named.update(bare[split])
            self.notes.warn(
                f"split {split!r} has no table, so the tables' columns are missing there"
            )
        if others := [self.listing.name_of(path) for path in self.files if path not in named]:
            self.notes.warn(
                f"skipped {counted(len(others), 'file')} that no row of "
                f"{some(map(self.listing.name_of, tables))} names: {some(others)}"
            )
        found = {
            split: [(table, split, texts) for table, texts in its_tables.items()]
            + self.parts_of(bare.get(split, []))
            for split, its_tables in parts.items()
        }
        return {split: its_parts for split, its_parts in found.items() if its_parts}

    def names_files(self, table: Path) -> bool:
        """Whether a table is about the folder's files at all."""
        first = next(iter(self.reader.read(table)), None)
        return (
            first is not None and self._file_column(table, first.slice(0, _MOST_ROWS)) is not None
        )

    def _split_of_row(self, table: Path, path: Path) -> str:
        if len(self.files_by_split) == 1 < len(self.reader.all_files):
            return split_of_file(self.listing.name_of(table)) or self.split_of(path)
        return self.split_of(path)

    def column_types(self) -> Mapping[str, Any]:
        self._parts  # noqa: B018 - a table's own label replaces that of the folders
        return {**self.reader.column_types(), **super().column_types()}

    def types_of(self, part: Any) -> Mapping[str, Any]:
        return {} if isinstance(part, list) else self.reader.types_of(part[0])

    def read(self, part: Any) -> Iterator[Rows]:
        if isinstance(part, list):
            yield from super().read(part)
            return
        table, split, _ = part
        for rows, paths in self._matched(table):
            chosen = [self._split_of_row(table, path) == split for path in paths]
            rows = rows.where(np.array(chosen, np.bool_))
            kept = list(itertools.compress(paths, chosen))
            for run in self.runs_of(kept):
                yield self._with_files(rows.slice(run.start, run.stop - run.start), kept[run])

    def _with_files(self, rows: Rows, paths: list[Path]) -> Rows:
        own = self.columns_for(paths)
        # A column of the table that has one of our names gets a number after it.
        fields = [*(pa.field(name, own[name].type) for name in own), *rows.table.schema]
        arrays = [*own.values(), *map(one_array, rows.table.columns)]
        return Rows(pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields)), rows.place)

    def _matched(self, table: Path) -> Iterator[tuple[Rows, list[Path]]]:
        """A table's rows without their column of file names, and the file of each."""
        column = None
        for block in self.reader.read(table):
            for start in range(0, block.table.num_rows, _MOST_ROWS):
                rows = block.slice(start, _MOST_ROWS)
                column = self._file_column(table, rows) if column is None else column
                if column is None:
                    raise SourceError(
                        f"{table}: none of its columns ({some(rows.table.column_names, 20)}) names "
                        f"the files beside it; call one {FILE_NAME!r}, or move the table out of "
                        "the folder"
                    )
                names = rows.table.column(column).cast(pa.string()).to_pylist()
                paths = [self._find(table, name or "") for name in names]
                for at in (at for at, path in enumerate(paths) if path is None):
                    raise SourceError(f"{rows.place(at)}: {self._why_not(names[at] or '')}")
                rest = rows.table.remove_column(column)
                yield Rows(rest, rows.place), list(filter(None, paths))

    def _file_column(self, table: Path, rows: Rows) -> int | None:
        names = [plain_name(name) for name in rows.table.column_names]
        for known in _FILE_COLUMNS:
            if known in names:
                return names.index(known)
        for at, column in enumerate(rows.table.columns):
            if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
                found = [self._find(table, name or "") for name in column.to_pylist()]
                files = set(found) - {None}
                # Several rows may be about one file, as those of its boxes are.
                if 2 * len(files) > len(found) or (
                    len(files) > 1 and all(found) and _have_suffixes(column)
                ):
                    self._require_header(table, at)
                    return at
        return None

    def _require_header(self, table: Path, column: int) -> None:
        if isinstance(self.reader, CsvImporter) and self.options.header_line is None:
            layout = self.reader.layouts[table]
            if self._find(table, name := layout.header[column]):
                raise no_header(table, layout.lines_above, f"{brief(name)}, which names a file")

    @functools.cached_property
    def _index(self) -> dict[str, list[Path]]:
        """Each file by "/" and its path in the folder, by its name, and by that with no suffix."""
        index = collections.defaultdict(list)
        for path in self.files:
            for key in (f"/{self.listing.name_of(path)}", path.name, path.stem):
                index[unicodedata.normalize("NFC", key)].append(path)
        return dict(index)

    def _find(self, table: Path, name: str) -> Path | None:
        name = _tidied(name)
        beside = _tidied(self.listing.name_of(table.parent / name.lstrip("/")))
        for key in (f"/{beside}", f"/{name}", name):
            found = self._index.get(key, [])
            if key == name and (len(found) > 1 or self.bare_splits is not None):
                found = [path for path in found if path.is_relative_to(table.parent)]
            if len(found) == 1:
                return found[0]
        return None

    def _why_not(self, name: str) -> str:
        if not name.strip():
            return "the row names no file"
        if len(several := self._index.get(_tidied(name), [])) > 1:
            paths = some(map(self.listing.name_of, several))
            return f"{brief(name)} may be any of {paths}; give its path"
        if several:
            return f"{brief(name)} is not in this table's split, but at {several[0]}; give its path"
        return f"there is no {self.kind} file {brief(name)} in {self.listing.root}"


def _have_suffixes(names: Any) -> bool:
    return all("." in name for name in names.to_pylist())


def _tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/").removeprefix("./"))
