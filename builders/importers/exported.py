"""Importing what `export` wrote, with the features that it had."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...features import FeatureConnector, from_config
from ...features.inputs.values import Table
from ...features.stored_marks import marks_of
from ...records.errors import SourceError
from ..engine.input_batches import Batch, LazyKeys
from ..exporters.files import is_saved, sound_as_file
from ..exporters.json_values import from_json
from ..exporters.leaves import Convert, row_converter
from ..exporters.manifest import MANIFEST_FILE, Manifest
from ..messages import some, warn
from .assign_splits import TRAIN
from .columns.media import content_of
from .match_existing import widened
from .open_text import numbered_lines
from .parquet import ParquetImporter
from .source_rows import PathsBySplit


def find_export(named: PathsBySplit, format: str | None) -> tuple[Manifest, PathsBySplit] | None:
    """The manifest and the tables by split, if `named` is an export's folder or tables in it."""
    paths = [path for each in named.values() for path in each]
    is_folder = list(named) == [TRAIN] and len(paths) == 1 and paths[0].is_dir()
    folder = paths[0] if is_folder else paths[0].parent
    if (manifest := Manifest.of(folder)) is None or format not in (None, manifest.format):
        return None
    listed = {split: [folder / name for name in names] for split, names in manifest.files.items()}
    files = {split: each for split, each in listed.items() if each and all(map(Path.is_file, each))}
    if is_folder:
        if files:
            _warn_of_additions(folder, files)
        return (manifest, files) if files else None
    return (manifest, named) if set(paths) <= set(itertools.chain(*files.values())) else None


def _warn_of_additions(folder: Path, files: PathsBySplit) -> None:
    """Names the tables that lie as the export's own do, and that its manifest does not list."""
    own = list(itertools.chain(*files.values()))
    pattern = "[!.]*/" * (len(own[0].parts) - len(folder.parts) - 1) + f"[!.]*{own[0].suffix}"
    if added := sorted(str(path) for path in folder.glob(pattern) if path not in own):
        warn(
            f"skipped {some(added)}, which the export did not write; to import all that is there, "
            f"remove {folder / MANIFEST_FILE}"
        )


class ExportImporter(ParquetImporter):
    """Imports the Parquet, the JSON Lines or the files of an export. Nothing is inferred."""

    takes_files = False

    def __init__(self, manifest: Manifest, files: PathsBySplit) -> None:
        super().__init__(files)
        self._manifest = manifest
        vars(self).update(manifest.description)

    @functools.cached_property
    def features(self) -> FeatureConnector:
        return widened(from_config(self._manifest.features), self.appends_to)

    def splits(self) -> dict[str, list[Any]]:
        return {split: list(paths) for split, paths in self.files.items()}

    def examples(self, item: Any) -> Iterator[Any]:
        if self._manifest.format == "parquet":
            for rows in self.read(item):
                places = LazyKeys(rows.place, range(len(rows.table)))
                yield Batch(rows.table, None if self.shuffle else places)
        elif marks := {name: mark for name, mark in marks_of(self.features).items() if mark}:
            # The rows hold what a connector has stored, which it must not convert again.
            for where, row in self._rows(item):
                table = Table({name: [value] for name, value in row.items()}, 1, marks)
                yield Batch(table, [where])
        else:
            yield from self._rows(item)

    def _rows(self, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        features = {column: name for name, column in self._manifest.columns.items()}
        convert = row_converter(self.features, functools.partial(self._rule, path.parent))
        for where, line in numbered_lines(path, "utf-8"):
            try:
                if not isinstance(row := json.loads(line), dict):
                    raise ValueError("expected an object")
                yield where, convert({features.get(key, key): row[key] for key in row})
            except (ValueError, RecursionError) as error:
                raise SourceError(f"{where}: {getattr(error, 'msg', error)}") from None

    def _rule(self, folder: Path, path: str, leaf: Any) -> Convert | None:
        if self._manifest.format != "files" or not is_saved(leaf):
            return from_json(path, leaf)
        folder, sound = folder.absolute(), sound_as_file(leaf)

        def read(name: Any) -> Any:
            file = str(folder / str(name))
            # The write names a file that is absent, or skips its example.
            return sound.to_array(content) if sound and (content := content_of(file)) else file

        return read
