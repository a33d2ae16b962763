"""A table that a program holds, as the other side of a join."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...features import FeaturesDict, as_connector, hooks
from ...features.inputs.values import as_values
from ...records.errors import ExampleError, UsageError
from ...records.record_batch import Records
from ..parsers.parser import Parser
from ..reading import Reading
from ..sources.held import Held
from ..steps.view import View


def table_reading(table: Any, features: Any) -> Reading:
    """A copy of the table as records in memory. `features` may declare any of its columns."""
    if not (
        isinstance(table, Mapping)
        or hasattr(table, "columns")
        or hasattr(table, "__arrow_c_stream__")
    ):
        raise UsageError(f"join takes a dataset, a table or a dict of columns, not {table!r:.60}")
    if not isinstance(features, Mapping | FeaturesDict | None):
        raise UsageError(f"features must be a dict from column to feature, not {features!r:.80}")
    declared = {name: as_connector(f) for name, f in (features or {}).items()}
    schema, batches = hooks.infer_table((table, declared))
    parts: list[Records] = []
    try:
        for batch in batches:
            data, offsets = schema._encode(as_values(batch), framed=False)
            parts.append(Records(data, offsets[:-1], offsets[1:]))
    except ExampleError as error:
        error.key = sum(map(len, parts)) + error.index
        raise
    return Reading(Held(Records.concat(parts)), View(Parser(schema, trusted=True)))
