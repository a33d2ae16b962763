"""Columns to serialized `tf.train.Example`s and `SequenceExample`s."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..buffers import Pieces, binary_parts
from ..core import kernels
from ..errors import ExampleError
from .value_lists import FeatureLists, Kind, ValueLists


def encode_examples(
    columns: Mapping[str, ValueLists],
    count: int,
    *,
    feature_lists: Mapping[str, FeatureLists] | None = None,
    framed: bool = False,
) -> Pieces:
    """Serializes `count` records, with their keys in sorted order.

    A record's bytes do not depend on the others in its batch.

    Args:
        feature_lists: Makes the records SequenceExamples, with `columns` as their context.
        framed: Put each record in its TFRecord frame.

    Raises:
        ExampleError: A record is larger than protobuf can read.
    """
    context = [_fields(key, columns[key]) for key in sorted(columns)]
    lists = None
    if feature_lists is not None:
        ordered = ((key, feature_lists[key]) for key in sorted(feature_lists))
        lists = [(*_fields(key, f.steps), f.offsets, f.present) for key, f in ordered]
    records, fault = kernels.encode(context, lists, count, framed)
    if fault is not None:
        _, row, _, _, size = fault
        raise ExampleError(f"it takes {size:,} bytes, and a record holds 2 GiB", row)
    return records


def _fields(key: str, column: ValueLists) -> tuple[Any, ...]:
    values = binary_parts(column.values) if column.kind is Kind.BYTES else (column.values, None)
    return key, column.kind, *values, column.offsets, column.present
