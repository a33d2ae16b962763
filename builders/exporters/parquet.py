"""Parquet files, in which Hugging Face finds pictures, sounds and the names of classes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...features import ClassLabel, FeatureConnector, FeaturesDict, Image, Sequence
from ...features.inputs.arrow import is_list, list_offsets, null_mask
from .exporter import Exporter, Split, write_card
from .leaves import columns_of, is_file, shape_of

_GROUP_BYTES = 8 << 20
_DTYPES = {"float": "float32", "double": "float64"}


class ParquetExporter(Exporter):
    """Writes `SPLIT.parquet`."""

    def write(self, splits: list[Split], folder: Path) -> None:
        self._columns = columns_of(self.features)
        for split in splits:
            schema = self._schema(split.schema)
            path = folder / f"{split.name}.parquet"
            with pq.ParquetWriter(
                pa.OSFile(str(path), "w"), schema, write_page_checksum=True
            ) as file:
                for group in _groups(split.tables):
                    tables = [pa.record_batch(self._arrays(each), schema=schema) for each in group]
                    file.write_table(pa.Table.from_batches(tables, schema))
        files = {split.name: [f"{split.name}.parquet"] for split in splits}
        self.manifest("parquet", files).save(folder)
        write_card(folder, splits, "{}.parquet")

    def _arrays(self, table: Any) -> list[Any]:
        return [_for_parquet(self._columns[name], table[name]) for name in table.column_names]

    def _schema(self, given: Any) -> Any:
        empty = self._arrays(pa.RecordBatch.from_pylist([], given))
        fields = [field.with_type(array.type) for field, array in zip(given, empty, strict=True)]
        described = {f.name: _for_hugging_face(self._columns[f.name], f.type) for f in fields}
        return pa.schema(fields, {"huggingface": json.dumps({"info": {"features": described}})})


def _groups(tables: Iterable[Any]) -> Iterator[list[Any]]:
    group, size = [], 0
    for table in tables:
        group.append(table)
        if (size := size + table.nbytes) >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _inside(feature: FeatureConnector | None, name: str | None = None) -> Any:
    """The connector of a list's items, or of one member of a struct. None inside a tensor."""
    shape = None if feature is None else shape_of(feature)
    if isinstance(shape, FeaturesDict) and name is not None:
        return shape.feature_dict[name]
    return shape.feature if isinstance(shape, Sequence) else None


def _for_parquet(feature: FeatureConnector | None, array: Any) -> Any:
    """Files become Hugging Face's structs. Lists lose fixed sizes, which break on a null."""
    if feature is not None and is_file(shape_of(feature)):
        members = [array.cast(pa.binary()), pa.nulls(len(array), pa.string())]
        return pa.StructArray.from_arrays(members, ["bytes", "path"], mask=null_mask(array))
    if is_list(array.type):
        items = _for_parquet(_inside(feature), array.flatten())
        return pa.LargeListArray.from_arrays(list_offsets(array), items, mask=null_mask(array))
    if pa.types.is_struct(array.type):
        names = [field.name for field in array.type]
        members = [_for_parquet(_inside(feature, name), array.field(name)) for name in names]
        return pa.StructArray.from_arrays(members, names, mask=null_mask(array))
    return array


def _for_hugging_face(feature: FeatureConnector | None, kind: Any) -> Any:
    shape: Any = None if feature is None else shape_of(feature)
    if isinstance(shape, ClassLabel) and shape.num_classes:
        return {"_type": "ClassLabel", "names": shape.names}
    if isinstance(shape, Image):
        # Pillow would show the four bytes of each float as four channels.
        return {"_type": "Image", "decode": shape.decoded_dtype.kind != "f"}
    if shape is not None and is_file(shape):
        return {"_type": "Audio", "sampling_rate": shape.sample_rate}
    if is_list(kind):
        return {
            "_type": "LargeList",
            "feature": _for_hugging_face(_inside(feature), kind.value_type),
        }
    if pa.types.is_struct(kind):
        return {f.name: _for_hugging_face(_inside(feature, f.name), f.type) for f in kind}
    return {"_type": "Value", "dtype": _DTYPES.get(str(kind), str(kind))}
