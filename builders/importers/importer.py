"""The builder that every importer derives from."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ...features import ClassLabel, FeatureConnector, as_connector
from ...features.connectors.features_dict import did_you_mean
from ...records.errors import SourceError, UsageError
from ..engine.input_batches import Batch, LazyKeys
from ..messages import some
from ..recipes.builder import Builder
from .assign_splits import Part, Splitter
from .columns.base import Context
from .columns.nested import TYPE_NAMES, Structs
from .match_existing import classes_in, widened
from .media.pixel_columns import OBJECT_BOXES, refuse_stale_pixels, with_scaled_objects
from .media.rewrite import rewritten
from .options import ImportOptions, option
from .sorted_rows import SortedRows
from .source_rows import Notes, PathsBySplit, Rows, changed_source, one_array, require_few_columns

_ALIASES = {"str": "text", "string": "text", "int": "int64", "float": "float64"}
_MEDIA_OPTIONS = {
    "max_side": ("images", "image"),
    "jpeg_quality": ("images that are not masks", "image"),
    "sample_rate": ("sounds", "audio"),
    "keep_audio": ("sounds", "audio"),
}


class Importer(Builder):
    """A builder for a source that can be read as Arrow tables. Give it `parts` and `read`.

    It reads the source twice: first to choose features that hold every value, then to write.
    Labels, types, columns of files and splits then work alike for every source.

    Attributes:
        options: What the user has said about the source.
        notes: What to tell the user.
        key: The column that identifies a row when splits are hashed. None for the whole row.
        appends_to: The features of the dataset that the rows are added to, if there is one.
        adds_classes: Whether classes that it lacks follow its own, instead of being refused.

    Args:
        options: Those of `import_dataset` that say how to read the source.
    """

    shuffle = False
    key: str | None = None
    appends_to: FeatureConnector | None = None
    adds_classes = False
    _is_bound_to_process = True

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = ImportOptions(**options)
        self.notes = Notes()

    @abc.abstractmethod
    def parts(self) -> Mapping[str, Sequence[Any]]:
        """For each of the source's splits, the parts that can be read one by one, in order.

        A stopped import goes on from its finished parts, unless a `Path` in them has changed.
        """

    @abc.abstractmethod
    def read(self, part: Any) -> Iterable[Rows]:
        """The rows of one part, a few megabytes at a time, and the same ones at each call."""

    def column_types(self) -> Mapping[str, Any]:
        """The types that the source itself gives its columns. The user's replace them."""
        return {}

    def types_of(self, part: Any) -> Mapping[str, Any]:
        """The types that one part gives its columns, where parts may differ in their classes."""
        return self._declared

    @functools.cached_property
    def _declared(self) -> Mapping[str, Any]:
        return self.column_types()

    def folder_of(self, part: Any) -> Path:
        """What the relative paths in a part's rows start from."""
        return self.options.media_folder or Path()

    @functools.cached_property
    def features(self) -> FeatureConnector:
        """What the source holds. Finding out reads all of it."""
        given = self.given_types()
        context = self._context(given)
        self._root, self._splitter = Structs("", context), Splitter(self.options, self.key)
        self._sorted, count = SortedRows(), 0
        for origin, parts in self._parts.items():
            for number, part in enumerate(parts):
                self._enter(part)
                for rows in self._rows_of(part):
                    require_few_columns(rows.table.num_columns, "the source")
                    self._root.observe(_as_structs(rows.table), rows.place)
                    self._splitter.observe((origin, number), self._as_hashed(rows))
                    count += rows.table.num_rows
        if not count:
            raise SourceError("the source has no rows, at most a header")
        for path in given.keys() - context.paths:
            known = sorted(context.paths)
            alike = [name for name in known if name.casefold() == path.casefold()]
            hint = did_you_mean(alike[0] if alike else path, known) or f"; it has {some(known, 20)}"
            raise UsageError(f"the source has no column {path!r}{hint}")
        self._root.settle()
        features = self._root.feature()
        self._check_media_options(features, given)
        return widened(features, self.appends_to)

    def _as_hashed(self, rows: Rows) -> Rows:
        """The rows as they stand in the source, for choosing their splits."""
        return rows

    def _rows_of(self, part: Any) -> Iterable[Rows]:
        side = self.options.max_side
        if side is None or OBJECT_BOXES not in self._declared:
            return self.read(part)
        return (with_scaled_objects(rows, side) for rows in self.read(part))

    def _check_media_options(self, features: FeatureConnector, given: dict[str, Any]) -> None:
        context = self._root.context
        for name, (use, kind) in _MEDIA_OPTIONS.items():
            if (value := getattr(self.options, name)) and name not in context.used_options:
                raise UsageError(
                    f"{option(name, value)} is for {use}, and the source has none; a column of "
                    f"them is named as in {option('types', {'COLUMN': kind})}"
                )
        if context.shrinks and self.options.max_side:
            has_objects = OBJECT_BOXES in self._declared
            refuse_stale_pixels(features, given, self.options.max_side, has_objects)

    @property
    def takes_files(self) -> bool:
        """Whether the rows name files, once `features` has been chosen."""
        return self._root.context.takes_files

    def _context(self, given: dict[str, Any]) -> Context:
        context = Context(self.options, self.notes, {**self._declared, **given})
        context.classes, context.adds_classes = classes_in(self.appends_to), self.adds_classes
        for path, wanted in given.items():
            if isinstance(wanted, FeatureConnector):
                context.given_classes |= classes_in(wanted, path)
        for path, names in _classes_among(self._declared).items():
            wanted, stored = given.get(path), context.classes.get(path, names)
            # The source's label is one already, unless the dataset calls classes by their numbers.
            if isinstance(wanted, str) and wanted == "label" and not set(names).isdisjoint(stored):
                context.types[path] = self._declared[path]
        return context

    def _enter(self, part: Any) -> None:
        """Tells the columns what the next rows come from."""
        context = self._root.context
        context.folder = self.folder_of(part)
        context.source_classes = _classes_among({**self._declared, **self.types_of(part)})

    @functools.cached_property
    def _parts(self) -> Mapping[str, Sequence[Any]]:
        return self.parts()

    def given_types(self) -> dict[str, Any]:
        """By path, the name of the type or the connector that the user asks for."""
        types = {path: _checked_type(path, wanted) for path, wanted in self.options.types.items()}
        if (label := self.options.label) is not None:
            wanted = types.setdefault(label, "label")
            if isinstance(wanted, str) and wanted != "label":
                raise UsageError(
                    f"give {option('label', label)} or {option('types', {label: wanted})}, not both"
                )
        return types

    def splits(self) -> dict[str, list[tuple[str, Part, Any]]]:
        self.features  # noqa: B018 - a column may name the splits
        return {
            split: [
                (split, (origin, number), part)
                for origin in origins
                for number, part in enumerate(self._parts[origin])
            ]
            for split, origins in self._splitter.origins(self._parts).items()
        }

    def examples(self, item: tuple[str, Part, Any]) -> Iterator[Batch]:
        split, position, part = item
        self._enter(part)
        if self._splitter.has_many(position[0]):
            read = functools.partial(self._rows_of, part)
            blocks = self._sorted.select(split, position, self._splitter, read)
        else:
            blocks = self._splitter.select(split, position, self._rows_of(part))
        for rows in blocks:
            try:
                columns = self._root.convert(_as_structs(rows.table))
            except pa.ArrowInvalid as error:
                raise changed_source(rows.place(0), error) from error
            places = LazyKeys(rows.place, range(len(columns)))
            batch = Batch(columns, None if self.shuffle else places)
            rewriters = self._root.context.rewriters
            yield from rewritten(batch, rewriters) if rewriters else [batch]


class FileImporter(Importer):
    """An importer of one format of table, each file of which is a part.

    Attributes:
        extensions: Those that mark its files, in lower case.

    Args:
        files: For each split, its files.
    """

    extensions: ClassVar[tuple[str, ...]]

    def __init__(self, files: PathsBySplit, **options: Any) -> None:
        super().__init__(**options)
        self.files = files
        self.all_files = [file for split in files.values() for file in split]

    def parts(self) -> Mapping[str, Sequence[Any]]:
        return self.files

    def folder_of(self, part: Any) -> Path:
        return self.options.media_folder or Path(part).parent


def _classes_among(types: Mapping[str, Any]) -> dict[str, list[str]]:
    labels = {path: kind for path, kind in types.items() if isinstance(kind, ClassLabel)}
    return {path: label.names for path, label in labels.items() if label.has_names}


def _checked_type(path: str, wanted: Any) -> Any:
    if not isinstance(wanted, str):
        is_plain = isinstance(wanted, type | np.dtype) and not (
            isinstance(wanted, type) and issubclass(wanted, FeatureConnector)
        )
        if not is_plain:
            return as_connector(wanted)
        wanted = wanted.__name__ if isinstance(wanted, type) else wanted.name
    name = _ALIASES.get(wanted.lower(), wanted.lower())
    if name not in TYPE_NAMES:
        raise UsageError(
            f"{wanted!r} is not a type for column {path!r}; the types are {', '.join(TYPE_NAMES)}"
        )
    return name


def _as_structs(table: Any) -> Any:
    if not table.num_columns:
        return pa.array([{}] * table.num_rows, pa.struct([]))
    fields = [field.with_nullable(True) for field in table.schema]
    return pa.StructArray.from_arrays(list(map(one_array, table.columns)), fields=fields)
