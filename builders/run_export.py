"""`export`, which runs an exporter. It loads them only when it is called."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from ..features.schema.diff import differences
from ..pipelines import Dataset, load
from ..pipelines.dataset import internals
from ..pipelines.discovery.find_files import Paths
from ..pipelines.discovery.label_maps import named_features
from ..pipelines.output.tables import arrow_reader
from ..records.arguments import as_flag
from ..records.errors import DataWarning, ExistsError, SchemaError, UsageError
from ..records.io.location import Location
from .description import checked_split_name
from .engine.progress import Progress
from .engine.storage_errors import storage_errors
from .messages import counted
from .publishing.file_names import folded
from .recipes.builder import local_path
from .whole_dataset import splits_of

Format = Literal["parquet", "jsonl", "files", "coco", "yolo"]


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportResult:
    """What `export` did. It prints as a summary.

    Attributes:
        path: The folder.
        written: By split, the number of examples.
        notes: What the format needed, beyond the examples.
    """

    path: str
    written: dict[str, int]
    notes: list[str]

    def __repr__(self) -> str:
        splits = (f"  {name}: {counted(n, 'example')}" for name, n in self.written.items())
        return "\n".join(
            [*(f"note: {note}" for note in self.notes), f"Exported to {self.path}", *splits]
        )


def export(
    source: Dataset | Mapping[str, Dataset] | Paths,
    path: str | os.PathLike[str],
    *,
    to: Format,
    progress: bool | None = None,
) -> ExportResult:
    """Writes a dataset in another tool's format. Pictures and sounds keep their bytes.

    Whatever the format cannot hold is named in a `DataWarning`. If the export fails, nothing of it
    is left.

    Args:
        source: A dataset, with all its splits unless one is chosen; a dict of datasets by split; or
            anything that `load` opens.
        path: A local folder that is new or empty.
        to: "parquet", "jsonl", "files" for pictures and sounds with a table beside them, or for
            pictures with boxes "coco" or "yolo".
        progress: Whether to show a progress line. By default, only on a terminal.

    Raises:
        ExistsError: Something is at `path` already.
        ExampleError: The format cannot hold an example, such as one with an impossible box.
    """
    from .exporters import coco, exporter, files, json_lines, parquet, yolo

    kinds: dict[str, type[exporter.Exporter]] = {
        "parquet": parquet.ParquetExporter,
        "jsonl": json_lines.JsonExporter,
        "files": files.FilesExporter,
        "coco": coco.CocoExporter,
        "yolo": yolo.YoloExporter,
    }
    if to not in get_args(Format):
        raise UsageError(f"to must be one of {', '.join(kinds)}, not {to!r}")
    target = Path(local_path("the path of an export", path)).expanduser()
    shown = None if progress is None else as_flag("progress", progress)
    _require_room(target)
    datasets = _by_split(source)
    first = next(iter(datasets.values()))
    chosen = kinds[to](named_features(list(map(internals, datasets.values()))), first.info)
    with (
        contextlib.closing(Progress(shown)) as line,
        storage_errors(Location(target), only_disk_full=True),
        _appearing_whole(target) as folder,
    ):
        tables = {name: _Tables(name, dataset, line) for name, dataset in datasets.items()}
        chosen.write([exporter.Split(name, t.schema, t) for name, t in tables.items()], folder)
        # Said before the end, so that a warning made into an error leaves nothing.
        for loss, count in chosen.losses.items():
            warnings.warn(
                f"{loss} ({count:,} in all)" if count else loss, DataWarning, stacklevel=2
            )
    written = {name: each.count for name, each in tables.items()}
    return ExportResult(path=str(target), written=written, notes=chosen.notes)


class _Tables:
    """The record batches of one split, which are read anew at each pass, and counted."""

    def __init__(self, name: str, dataset: Dataset, progress: Progress) -> None:
        self._name, self._progress = name, progress
        self._source, self._view = internals(dataset)
        self.schema, self.count = arrow_reader(self._view, self._source).schema, 0

    def __iter__(self) -> Iterator[Any]:
        self._progress.start(f"Exporting {self._name}")
        self.count = 0
        for table in arrow_reader(self._view, self._source):
            yield table
            self.count += len(table)
            self._progress.advance(len(table), table.nbytes)


def _by_split(source: Any) -> dict[str, Dataset]:
    if isinstance(source, Mapping) and any(isinstance(each, Dataset) for each in source.values()):
        datasets = {checked_split_name(name): each for name, each in source.items()}
    else:
        dataset = source if isinstance(source, Dataset) else load(source)
        try:
            datasets = splits_of(dataset)
        except UsageError:
            datasets = {"combined": dataset}
    if not datasets:
        raise UsageError("the dataset has no splits")
    first, taken = next(iter(datasets)), dict[str, str]()
    for name, each in datasets.items():
        checked_split_name(name)
        if not isinstance(each, Dataset):
            raise UsageError(f"split {name!r} must be a dataset, as the others are")
        if found := differences(datasets[first].features, each.features):
            raise SchemaError(f"{name!r} has other features than {first!r}: {'; '.join(found)}")
        if (other := taken.setdefault(folded(name), name)) != name:
            raise UsageError(
                f"the files of the splits {other!r} and {name!r} would overwrite each other on "
                "macOS or Windows; export a dict of datasets with other names"
            )
    return datasets


def _require_room(target: Path, own: Sequence[str] = ()) -> None:
    if os.path.lexists(target) and not target.is_dir():
        raise ExistsError(f"{target} is a file; export to a new or empty folder")
    if target.is_dir() and (name := next((n for n in os.listdir(target) if n not in own), None)):
        raise ExistsError(f"{target} holds {name!r}; export to a new or empty folder")


@contextlib.contextmanager
def _appearing_whole(target: Path) -> Iterator[Path]:
    """A hidden folder to write in, whose content goes to `target` if all goes well."""
    # A folder that is there may be the working directory or a mount point, so it must stay.
    is_there = target.is_dir()
    folder = (target if is_there else target.parent) / f".export-{secrets.token_hex(4)}.partial"
    with storage_errors(Location(target)):
        folder.mkdir(parents=True)
    try:
        yield folder
        _require_room(target, [folder.name])
        with storage_errors(Location(target)):
            if not target.is_dir():
                folder.rename(target)
                return
            for name in os.listdir(folder):
                (folder / name).rename(target / name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
