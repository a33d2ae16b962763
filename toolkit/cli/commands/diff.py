"""`recordloom diff`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from ...builders.messages import counted
from ...features.schema.diff import differences
from ...pipelines import Dataset, load
from ...pipelines.operations.compare import examples_at, row_changes
from ...to_json import example_as_json
from ..error_handling import Exit
from ..options import loading_options
from ..terminal import examples, printable, say, say_json

_KINDS = ("removed", "added", "changed")


@click.command(
    epilog=examples(
        "recordloom diff data/pets data/pets-fixed",
        "recordloom diff data/pets data/pets-fixed --key id --split train --json",
    )
)
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@click.option(
    "--key", multiple=True, metavar="PATH", help="The feature that identifies a row; repeatable."
)
@click.option(
    "-n",
    "--head",
    type=click.IntRange(min=0),
    default=5,
    metavar="N",
    help="List N rows of each kind of change; 5 by default.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@loading_options
def diff(
    old: str, new: str, key: tuple[str, ...], head: int, as_json: bool, **reading: Any
) -> Exit:
    """Say how the schema and the rows of B differ from those of A.

    Rows are compared split by split, by their values in the features that both have. Without
    --key, equal rows pair up wherever they are, and then those left at the same position.
    Exits with 1 if anything but the order differs.
    """
    datasets = [load(path, **reading) for path in (old, new)]
    schema = differences(datasets[0].features, datasets[1].features)
    if key and any(dataset.features.has_media for dataset in datasets):
        # A key that is a picture is then shown by its summary.
        datasets = [load(path, decode=False, **reading) for path in (old, new)]
    before, after = map(_by_split, datasets)
    if len(before) == len(after) == 1 and before.keys() != after.keys():
        name = " and ".join([*before, *after])
        before, after = ({name: part} for part in (*before.values(), *after.values()))
    result: dict[str, Any] = {
        "schema": schema,
        "removed_splits": {name: len(part) for name, part in before.items() if name not in after},
        "added_splits": {name: len(part) for name, part in after.items() if name not in before},
        "splits": {n: _compared(before[n], after[n], key, head) for n in before if n in after},
    }
    rows_differ = any(split[kind] for split in result["splits"].values() for kind in _KINDS)
    is_same = not (schema or rows_differ or before.keys() != after.keys())
    if as_json:
        say_json({"same": is_same, **result}, indent=2)
    else:
        for line in _lines(result):
            say(printable(line))
    return Exit.SUCCESS if is_same else Exit.FAILURE


def _by_split(dataset: Dataset) -> dict[str, Dataset]:
    if dataset.split is not None:
        return {dataset.split: dataset}
    return {name: dataset[name] for name in dataset.splits}


def _compared(old: Dataset, new: Dataset, key: tuple[str, ...], head: int) -> dict[str, Any]:
    changes = row_changes(old, new, key)
    paths = np.array(changes.paths, object)

    def listed(dataset: Dataset, rows: Any, side: str) -> list[dict[str, Any]]:
        entries = [{side: row} for row in rows[:head].tolist()]
        keys = examples_at(dataset, key, rows[:head]) if key else ()
        for entry, values in zip(entries, keys, strict=False):
            entry["key"] = example_as_json(values, None, full=False)
        return entries

    changed = listed(old, changes.changed[:, 0], "a")
    for entry, row in zip(changed, changes.changed[:, 1], strict=False):
        entry["b"] = int(row)
    for entry, differs in zip(changed, changes.differs, strict=False):
        entry["features"] = paths[differs].tolist()
    counts = zip(changes.paths, changes.differs.sum(axis=0).tolist(), strict=True)
    return {
        **{kind: len(getattr(changes, kind)) for kind in _KINDS},
        "unchanged": changes.unchanged,
        "reordered": changes.is_reordered,
        "features": {path: count for path, count in counts if count},
        "features_counted_in": len(changes.differs),
        "rows": {
            "removed": listed(old, changes.removed, "a"),
            "added": listed(new, changes.added, "b"),
            "changed": changed,
        },
    }


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield from (f"schema: {line}" for line in result["schema"] or ["the same"])
    for kind in ("removed", "added"):
        for name, count in result[f"{kind}_splits"].items():
            yield f"{name}: the split was {kind}, with {counted(count, 'row')}"
    for name, split in result["splits"].items():
        counts = [f"{split[kind]:,} {kind}" for kind in _KINDS if split[kind]]
        counts.append(f"{counted(split['unchanged'], 'row')} unchanged")
        yield f"{name}: {', '.join(counts)}{', in another order' if split['reordered'] else ''}"
        among = split["features_counted_in"]
        part = f" of the first {among:,} changed" if among < split["changed"] else ""
        for path, count in split["features"].items():
            yield f"  feature {path!r} differs in {counted(count, 'row')}{part}"
        for kind, rows in split["rows"].items():
            yield from (f"  {kind} {_row(row)}" for row in rows)
            if rows and (more := split[kind] - len(rows)):
                yield f"  and {more:,} more {kind}"


def _row(row: dict[str, Any]) -> str:
    text = ", ".join(f"row {row[side]} of {side.upper()}" for side in "ab" if side in row)
    if "key" in row:
        values = (f"{p}={json.dumps(v, ensure_ascii=False):.80}" for p, v in row["key"].items())
        text = f"{' '.join(values)} ({text})"
    return f"{text}: {', '.join(row['features'])}" if "features" in row else text
