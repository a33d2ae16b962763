"""Tables with a row for each box."""

from __future__ import annotations

import itertools
import json
import posixpath
import re
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ....records.errors import SourceError, UsageError
from ...coco_keys import CORNERS
from ...messages import brief, some
from ..assign_splits import TRAIN
from ..folders.importer import files_of_kind
from ..folders.scan import Listing, in_splits, split_of_file
from ..importer import FileImporter
from ..options import ImportOptions, option
from ..source_rows import plain_name
from .picture_index import (
    NameIndex,
    file_name_of,
    note_bare,
    note_repeats,
    shared_folder,
    splits_by_path,
)
from .reader import (
    AnnotatedImage,
    AnnotationReader,
    Entry,
    box_between,
    class_name,
    in_parts,
    number_in,
    stated_size,
)

_ROWS_AT_ONCE = 1024
# For each thing that a column may hold, its names without case or punctuation, the likeliest first.
_NAMES = {
    "file": (
        *("filename", "imagename", "imagepath", "filepath", "imagefile"),
        *("file", "image", "path", "imageid"),
    ),
    "class": ("class", "classname", "labelname", "label", "categoryname", "category", "name"),
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
    "xmin": ("xmin", "x1", "xtl", "left", "bboxx"),
    "ymin": ("ymin", "y1", "ytl", "top", "bboxy"),
    "xmax": ("xmax", "x2", "xbr", "right"),
    "ymax": ("ymax", "y2", "ybr", "bottom"),
    "box width": ("bboxwidth", "bboxw"),
    "box height": ("bboxheight", "bboxh"),
}
_ROBOFLOW_TABLE = "_annotations.csv"
# RetinaNet's table has no header.
_UNNAMED = {f"column_{at}": role for at, role in enumerate(("file", *CORNERS, "class"), 1)}


def columns_of_boxes(names: Sequence[str], label: str | None = None) -> dict[str, str] | None:
    """Which column holds what, or None if the table is not one of boxes.

    >>> columns_of_boxes(["Image", "label", "x1", "y1", "x2", "y2", "note"])["ymax"]
    'y2'
    """
    if list(names) == list(_UNNAMED):
        return {role: name for name, role in _UNNAMED.items()}
    plain = {plain_name(name): name for name in reversed(names)}
    found = {role: [plain[n] for n in known if n in plain] for role, known in _NAMES.items()}
    columns = {role: names[0] for role, names in found.items() if names}
    columns |= {"class": label} if label else {}
    has_end = {"xmax", "ymax"} <= columns.keys() or {"box width", "box height"} <= columns.keys()
    return columns if has_end and {"file", "class", "xmin", "ymin"} <= columns.keys() else None


class BoxTableReader(AnnotationReader):
    """Gathers the rows of each picture, in a temporary database since they may lie far apart.

    Args:
        tables: The importer that reads the tables' format.
        folders: Where the pictures are.
    """

    def __init__(
        self, tables: FileImporter, folders: Sequence[Listing], options: ImportOptions
    ) -> None:
        super().__init__(options)
        self.tables: FileImporter = tables
        self.notes = tables.notes
        pictures = {path: None for each in folders for path in files_of_kind(each, "image")}
        self._index = NameIndex(pictures)
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE rows (picture INTEGER, content TEXT)")
        self._numbers: dict[tuple[str, Path], int] = {}
        self._written: dict[tuple[str, Path], str] = {}
        self._names: set[str] = set()
        self._largest, self._found_any = 0.0, False
        for split, paths in tables.files.items():
            for path in paths:
                self._database.executemany(
                    "INSERT INTO rows VALUES (?, ?)", self._rows(split, path)
                )
        self._database.execute("CREATE INDEX by_picture ON rows (picture)")
        self._ids = self._number_classes(self._names, some(map(str, tables.all_files)))
        if not self._found_any:
            raise SourceError(
                f"{tables.all_files[0]}: cannot find its images, such as "
                f"{next(iter(self._numbers))[1].name!r}, in {folders[0].root}; "
                f"name their folder with {option('media_root', 'DIR')}"
            )
        if self._largest <= 1:
            self.notes.tell("no number of any box is above 1, so all are taken as fractions")
        self._add_backgrounds(pictures)
        self._splits = self._by_split(folders[0].root)
        note_repeats({s: [p for _, p in items] for s, items in self._splits.items()}, self.notes)
        self.files += [*tables.all_files, *(picture for _, picture in self._numbers)]

    def _add_backgrounds(self, pictures: Iterable[Path]) -> None:
        """Roboflow's table has no row for a picture without objects."""
        tables = ((split, path) for split, paths in self.tables.files.items() for path in paths)
        splits = {path.parent: split for split, path in tables if path.name == _ROBOFLOW_TABLE}
        named = {picture for _, picture in self._numbers}
        bare = [path for path in pictures if path.parent in splits and path not in named]
        for path in bare:
            self._numbers[splits[path.parent], path] = len(self._numbers)
        note_bare(bare, "row", self.notes)

    def _rows(self, split: str, path: Path) -> Iterator[tuple[int, str]]:
        for block in self.tables.read(path):
            columns = self._columns(block.table.column_names, path)
            starts = range(0, block.table.num_rows, _ROWS_AT_ONCE)
            slices = (block.table.slice(start, _ROWS_AT_ONCE).to_pylist() for start in starts)
            for at, row in enumerate(itertools.chain.from_iterable(slices)):
                where = block.place(at)
                cells = {role: self._cell(row[name]) for role, name in columns.items()}
                if not cells["file"]:
                    raise SourceError(f"{where}: the row names no image")
                picture = self._index.find(cells["file"], path, where)
                self._found_any |= picture is not None
                # The write names an absent picture, or skips it.
                key = split, picture or path.parent / cells["file"]
                folder = posixpath.dirname(posixpath.normpath(cells["file"].replace("\\", "/")))
                if folder and (other := self._written.setdefault(key, folder)) != folder:
                    raise SourceError(
                        f"{where}: {brief(cells['file'])} and its namesake in {brief(other)} both "
                        f"lead to {picture}; correct the paths, or add the missing image"
                    )
                others = {name: row[name] for name in row if name not in columns.values()}
                content = (
                    where,
                    self._image(cells, others, where),
                    self._object(cells, others, where),
                )
                number = self._numbers.setdefault(key, len(self._numbers))
                yield number, json.dumps(content, default=str)

    def _columns(self, names: list[str], path: Path) -> dict[str, str]:
        if (label := self.options.label) is not None and label not in names:
            raise UsageError(f"{path} has no column {label!r}; it has {some(names, 20)}")
        if (columns := columns_of_boxes(names, label)) is None:
            raise SourceError(
                f"{path}: a table of boxes has the columns filename, class, xmin, ymin, xmax and "
                f"ymax; found {some(names, 20)}; rename them, or name the class's with "
                f"{option('label', 'COLUMN')}, or if the table has just those six and no header, "
                f"with the class last, pass {option('header_line', 0)}"
            )
        return columns

    def _cell(self, value: Any) -> str:
        text = "" if value is None else str(value).strip()
        return "" if text in (self.options.missing or ()) else text

    def _number(self, cells: dict[str, str], role: str, where: str) -> float:
        text = cells[role]
        if mark := self.options.decimal:
            text = text.replace(".,".replace(mark, ""), "").replace(mark, ".")
        elif re.fullmatch(r"-?[\d.]+,[\d.]+", text):
            raise SourceError(
                f"{where}: the comma in {brief(text)} may mark decimals or thousands; pass "
                f"{option('decimal', ',')} or {option('decimal', '.')}"
            )
        return number_in(text, role, where)

    def _image(self, cells: dict[str, str], others: Entry, where: str) -> Entry:
        """What a row says of its picture. Columns that choose the split leave `others`."""
        entry = {}
        if cells.get("width") and cells.get("height"):
            sides = (self._number(cells, side, where) for side in ("width", "height"))
            entry = stated_size(next(sides), next(sides), where)
        chosen = {self.options.split_column, self.options.split_key}
        return entry | {name: others.pop(name) for name in list(others) if name in chosen}

    def _object(self, cells: dict[str, str], others: Entry, where: str) -> Entry | None:
        """A row's object. A row with no box stands for a picture with no objects."""
        roles = CORNERS if "xmax" in cells else ("xmin", "ymin", "box width", "box height")
        if not any(cells[role] for role in (*roles, "class")):
            return None
        numbers = [self._number(cells, role, where) for role in roles]
        if "xmax" not in cells:
            numbers[2:] = numbers[0] + numbers[2], numbers[1] + numbers[3]
        if not (name := class_name(cells["class"])):
            raise SourceError(f"{where}: the box has no class")
        self._names.add(name)
        self._largest = max(self._largest, *numbers)
        own = {"category_id": name, "bbox": box_between(numbers, where)}
        taken = {*own, "id", "area", "iscrowd", "segmentation", "keypoints"}
        return own | {f"source_{k}" if k in taken else k: value for k, value in others.items()}

    def _by_split(self, root: Path) -> dict[str, list[tuple[int, Path]]]:
        """The pictures of each split. Their folders name it if the tables' names do not."""
        named = [split for split, _ in self._numbers]
        files = self.tables.all_files
        if set(named) == {TRAIN} and not any(split_of_file(path.name) for path in files):
            inside = [
                p.relative_to(root) if p.is_relative_to(root) else p for _, p in self._numbers
            ]
            named = splits_by_path([path.as_posix() for path in inside], self.notes)
        return in_splits(((n, picture) for (_, picture), n in self._numbers.items()), named)

    def parts(self) -> Mapping[str, Sequence[Any]]:
        folders = {s: shared_folder([p for _, p in items]) for s, items in self._splits.items()}
        return {
            split: [(items, str(folders[split] or ""), self.tables.all_files) for items in parts]
            for split, parts in in_parts(self._splits).items()
        }

    def read(self, part: Any) -> Iterator[AnnotatedImage]:
        items, folder, _ = part
        query = "SELECT content FROM rows WHERE picture = ? ORDER BY rowid"
        for number, picture in items:
            rows = [json.loads(text) for (text,) in self._database.execute(query, (number,))]
            first, entry, _ = rows[0] if rows else (str(picture), {}, None)
            for where, other, _ in rows:
                if other != entry:
                    raise SourceError(
                        f"{where}: {picture.name!r} has {other}, but {entry} in {first}"
                    )
            objects = [e | {"category_id": self._ids[e["category_id"]]} for *_, e in rows if e]
            name = file_name_of(picture, Path(folder) if folder else None)
            yield AnnotatedImage(
                str(picture.absolute()),
                first,
                {"file_name": name} | entry,
                objects,
                in_fractions=self._largest <= 1,
            )
