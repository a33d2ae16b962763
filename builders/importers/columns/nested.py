"""Lists and structs, and the choice of a column for each of the values inside them."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from ....features import Audio, ClassLabel, FeatureConnector, FeaturesDict, Image, Sequence, Tensor
from ....features.inputs.arrow import is_list, list_offsets, null_mask, unwrapped
from ....features.schema.dtypes import dtype_name
from ....records.errors import SourceError, UsageError
from ....records.example.value_lists import row_of
from ...hugging_face import Resampled
from ..csv.column_type import CsvColumn
from ..options import option
from ..source_rows import (
    CELLS,
    DOC,
    MOST_COLUMNS,
    UNNAMED,
    Place,
    distinct_names,
    require_few_columns,
)
from .base import Column, Context
from .media import DeclaredPictures, Files, Pictures
from .numbered_labels import NumberedLabels
from .scalar import Declared, Labels, Plain, Retyped, another_type
from .sounds import DeclaredSounds, Sounds
from .stretches import files_for

NUMBER_TYPES = (
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
_PICTURES = {"rgb": Image(), "upright": Image(upright=True)}
TYPE_NAMES = ("text", "bytes", "label", "image", "mask", *_PICTURES, "audio", "skip", *NUMBER_TYPES)


class Slot(Column):
    """Stands for a column until its first value shows what it is."""

    def __init__(self, path: str, context: Context, wanted: Any) -> None:
        super().__init__(path, context)
        self._wanted = wanted
        self._column: Column | None = None
        self._first_type: Any = None
        self.has_values = False

    def observe_field(self, field: Any, array: Any, place: Place) -> None:
        """`observe`, for values that come with their field's metadata."""
        self.has_values |= array.null_count < len(array)
        array = unwrapped(array)
        if self._column is None and not pa.types.is_null(array.type):
            self._first_type = array.type
            self._column = _column_for(self.path, self.context, self._wanted, field, array.type)
        self.observe(array, place)

    def observe(self, array: Any, place: Place) -> None:
        if self._column is None or pa.types.is_null(array.type):
            self.has_missing |= len(array) > 0
        elif _form(array.type) != _form(self._first_type):
            raise another_type(self.path, self._first_type, array.type, place)
        else:
            self._column.observe(array, place)

    def settle(self) -> None:
        if self._column is None:
            field = pa.field("", pa.string())
            self._column = _column_for(self.path, self.context, self._wanted, field, field.type)
        self._column.has_missing |= self.has_missing
        self._column.settle()

    def feature(self) -> FeatureConnector:
        assert self._column is not None
        return self._column.feature()

    def convert(self, array: Any) -> Any:
        assert self._column is not None
        array = unwrapped(array)
        if array.null_count == len(array):
            return pa.nulls(len(array))
        return self._column.convert(array)


def _form(kind: Any) -> tuple[bool, bool]:
    return is_list(kind), pa.types.is_struct(kind)


class Lists(Column):
    """Lists, which become a `Sequence`."""

    def __init__(self, path: str, context: Context, wanted: Any) -> None:
        super().__init__(path, context)
        self._items = Slot(path, context, wanted)
        self._lengths: set[int | None] = set()

    def observe(self, array: Any, place: Place) -> None:
        self.has_missing |= array.null_count > 0
        self._lengths.add(getattr(array.type, "list_size", None))
        self._items.observe_field(
            array.type.value_field,
            array.flatten(),
            lambda at: place(row_of(list_offsets(array), at)),
        )

    def settle(self) -> None:
        self._items.settle()

    def feature(self) -> FeatureConnector:
        length = next(iter(self._lengths)) if len(self._lengths) == 1 else None
        return Sequence(self._items.feature(), length, optional=self.has_missing)

    def convert(self, array: Any) -> Any:
        items = self._items.convert(array.flatten())
        return pa.LargeListArray.from_arrays(list_offsets(array), items, mask=null_mask(array))


class Structs(Column):
    """Named values, which become a `FeaturesDict`. A name that some files lack is missing there."""

    def __init__(self, path: str, context: Context) -> None:
        super().__init__(path, context)
        self._slots: dict[str, Slot] = {}
        self._unnamed: set[str] = set()
        self._count = 0

    def _children(self, array: Any) -> dict[str, tuple[Any, Any]]:
        names = distinct_names((field.name for field in array.type), self.context.notes)
        return dict(zip(names, zip(array.type, array.flatten(), strict=True), strict=True))

    def observe(self, array: Any, place: Place) -> None:
        if len(array) and array.type.num_fields > len(self._slots):
            self._require_room(array.type, place)
        array, place = self._note_missing(array, place)
        children = self._children(array)
        for name, (field, child) in children.items():
            path = f"{self.path}/{name}" if self.path else name
            self.context.paths.add(path)
            wanted = self.context.types.get(path)
            if isinstance(wanted, str) and wanted == "skip":
                continue
            if name not in self._slots:
                self._slots[name] = Slot(path, self.context, wanted)
                self._slots[name].has_missing = self._count > 0
                self.context.columns += 1
            if UNNAMED in (field.metadata or {}):
                self._unnamed.add(name)
            self._slots[name].observe_field(field, child, place)
        for name in self._slots.keys() - children.keys():
            self._slots[name].has_missing |= len(array) > 0
        self._count += len(array)

    def _require_room(self, kind: Any, place: Place) -> None:
        count = self.context.columns + kind.num_fields - len(self._slots)
        if count > MOST_COLUMNS:
            require_few_columns(count, place(0))

    def settle(self) -> None:
        for name in sorted(self._unnamed):
            if not self._slots[name].has_values:
                del self._slots[name]
                self.context.notes.tell(f"left out {name}, which has no name and no values")
        for slot in self._slots.values():
            slot.settle()

    def feature(self) -> FeatureConnector:
        if not self._slots:
            if self.path:
                return self._leaf("text", "JSON")
            raise SourceError("there are no columns to import")
        features = {name: slot.feature() for name, slot in self._slots.items()}
        return FeaturesDict(features, optional=self.has_missing)

    def convert(self, array: Any) -> Any:
        if not self._slots:
            return pa.array(["{}" if valid else None for valid in array.is_valid().to_pylist()])
        children = self._children(array)
        columns = [
            slot.convert(children[name][1]) if name in children else pa.nulls(len(array))
            for name, slot in self._slots.items()
        ]
        return pa.StructArray.from_arrays(columns, list(self._slots), mask=null_mask(array))


def _column_for(path: str, context: Context, wanted: Any, field: Any, kind: Any) -> Column:
    if isinstance(wanted, str):
        wanted = _PICTURES.get(wanted, wanted)
    connector = wanted if isinstance(wanted, FeatureConnector) else None
    if wanted is None and isinstance(field.type, pa.FixedShapeTensorType):
        return _Tensors(path, context, field.type)
    if is_list(kind) and (connector is None or _is_for_items(connector, kind)):
        return Lists(path, context, wanted)
    if connector is not None:
        if connector.is_media and not is_list(kind):
            files = files_for(path, context, kind)
            if isinstance(connector, Image):
                return DeclaredPictures(files, connector)
            if isinstance(connector, Audio):
                return DeclaredSounds(files, connector)
            return Declared(files, connector)
        values = _values_for(path, context, connector, field, kind)
        is_numbered = path in context.source_classes and path not in context.given_classes
        if is_numbered and isinstance(connector, ClassLabel) and connector.has_names:
            return NumberedLabels(values, connector, is_given=False)
        return Declared(values, connector)
    if path in context.source_classes and (names := context.given_classes.get(path)):
        return NumberedLabels(Plain(path, context, None), ClassLabel(names=names), is_given=True)
    if wanted in ("image", "mask"):
        return Pictures(Files(path, context), is_mask=wanted == "mask")
    if wanted == "audio" or isinstance(wanted, Resampled):
        return Sounds(files_for(path, context, kind), getattr(wanted, "sample_rate", None))
    marks = field.metadata or {}
    if pa.types.is_struct(kind):
        if wanted is not None and kind.num_fields:
            inside = option("types", {f"{path}/{kind[0].name}": wanted})
            raise UsageError(f"column {path!r} has columns inside it; name one, as in {inside}")
        return Structs(path, context)
    if wanted == "label":
        is_cells = CELLS in marks
        return Labels(
            _csv_column(path, context, field, "name") if is_cells else Plain(path, context, None)
        )
    if CELLS in marks and wanted != "bytes":
        return _csv_column(path, context, field, wanted)
    if wanted is not None:
        return Retyped(path, context, wanted)
    return Plain(path, context, marks[DOC].decode() if DOC in marks else None)


def _csv_column(path: str, context: Context, field: Any, wanted: str | None) -> Column:
    return CsvColumn(path, context, field.metadata[CELLS].decode(), wanted)


def _values_for(
    path: str, context: Context, connector: FeatureConnector, field: Any, kind: Any
) -> Column:
    """The column that hands a connector its values."""
    if CELLS not in (field.metadata or {}):
        return _column_for(path, context, None, field, kind)
    if isinstance(connector, Tensor) and dtype_name(connector.dtype) in NUMBER_TYPES:
        return _csv_column(path, context, field, dtype_name(connector.dtype))
    return _csv_column(
        path, context, field, "name" if isinstance(connector, ClassLabel) else "text"
    )


def _is_for_items(connector: FeatureConnector, kind: Any) -> bool:
    """Whether a connector describes the items of lists, as a `ClassLabel` does, and not a list."""
    depth = 0
    while is_list(kind := getattr(kind, "storage_type", kind)):
        depth, kind = depth + 1, kind.value_type
    if connector.is_media:
        return not (pa.types.is_integer(kind) or pa.types.is_floating(kind))
    while isinstance(connector, Sequence):
        depth, connector = depth - 1, connector.feature
    return depth > (0 if isinstance(connector.shape, dict) else len(connector.shape))


class _Tensors(Column):
    """Arrow's tensors of one shape, which it stores as flat lists."""

    def __init__(self, path: str, context: Context, kind: Any) -> None:
        super().__init__(path, context)
        self._type = kind

    def observe(self, array: Any, place: Place) -> None:
        self.has_missing |= array.null_count > 0

    def feature(self) -> FeatureConnector:
        shape, order = self._type.shape, self._type.permutation
        return Tensor(
            shape=[shape[axis] for axis in order] if order else shape,
            dtype=self._type.value_type.to_pandas_dtype(),
            optional=self.has_missing,
        )

    def convert(self, array: Any) -> Any:
        return pa.ExtensionArray.from_storage(self._type, array)
