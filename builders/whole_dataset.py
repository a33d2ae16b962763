"""What `write` takes from a loaded dataset that is given in place of a dict of splits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..features import as_connector
from ..pipelines import Dataset
from ..records.errors import UsageError
from .description import DESCRIPTIVE_FIELDS, has_features


def splits_of(dataset: Dataset) -> dict[str, Dataset]:
    """Each of its splits, or else its chosen examples under the name of their split."""
    if dataset.split is None:
        return {name: dataset[name] for name in dataset.splits}
    if (name := dataset._split_name) is None:
        raise UsageError(
            f"the examples of {dataset.split!r} come from several splits; name the one that they "
            "are to be, as in write(path, {'train': dataset})"
        )
    return {name: dataset}


def description_of(dataset: Dataset, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Its description, citation and so on, where the `arguments` of the write give none."""
    if dataset.info is None:
        return {}
    fields = {f: getattr(dataset.info, f) for f in DESCRIPTIVE_FIELDS if arguments[f] in (None, "")}
    if not has_features(as_connector(arguments["features"]), fields.get("supervised_keys")):
        del fields["supervised_keys"]
    return fields
