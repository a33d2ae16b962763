"""`recordloom cat`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable
from typing import Any

import click

from ...builders.messages import warn
from ...pipelines.dataset import Dataset, internals
from ...pipelines.load_dataset import dataset_of, undecoded
from ...pipelines.parsers.foreign import RawParser
from ...to_json import example_as_json, record_as_json
from ..open_dataset import find_files, parser_for
from ..options import damage_option, reading_options, where_option
from ..terminal import examples, say_json


@click.command(
    epilog=examples(
        "recordloom cat 'their-files*' -n 3",
        "recordloom cat data/pets --split 'test[10:20]' --select label --select objects/box",
        "recordloom cat data/pets --where \"'cat' IN objects.label AND image.width < 100\"",
        "recordloom cat events.out.tfevents --raw",
    )
)
@click.option("-n", "--head", type=click.IntRange(min=0), metavar="N", help="Stop after N records.")
@click.option(
    "--select", multiple=True, metavar="PATH", help="Print only this feature; repeatable."
)
@click.option("--full", is_flag=True, help="Print media in full, where it is otherwise summarised.")
@click.option("--raw", is_flag=True, help="Print records as they are stored, with no schema.")
@where_option
@damage_option
@reading_options
def cat(
    head: int | None,
    select: tuple[str, ...],
    where: str | None,
    full: bool,
    raw: bool,
    **reading: Any,
) -> None:
    """Print records as JSON, one on each line.

    Bytes that are not text are {"base64": ...}. Floats that JSON lacks are the strings "NaN",
    "Infinity" and "-Infinity". Without --split, every split is printed, in stored order.
    """
    if raw and select:
        raise click.UsageError("--raw reads no schema, so it cannot --select features.")
    if raw and where is not None:
        raise click.UsageError("--raw reads no schema, so --where has no features to test.")
    if raw and reading["parse_tensors"]:
        raise click.UsageError("--raw reads no schema, so it cannot --parse-tensors.")
    if raw and reading["infer"] == "all":
        warn("--raw reads no schema, so --infer-all has no effect")
    found = find_files(reading)
    on_damage = reading["on_damage"]
    if raw:
        split = reading["split"] or "all"
        records = dataset_of(found, RawParser(found.label), split, on_damage).records()
        lines = (record_as_json(record, full=full) for record in records)
    else:
        parser = parser_for(found, reading)
        dataset = dataset_of(found, undecoded(parser), reading["split"], on_damage)
        chosen = _examples(dataset, select, where)
        lines = (example_as_json(e, parser.features, full=full) for e in chosen)
    for line in itertools.islice(lines, head and min(head, sys.maxsize)):
        say_json(line)


def _examples(dataset: Dataset, select: tuple[str, ...], where: str | None) -> Iterable[Any]:
    shown = dataset.select(select) if select else dataset
    shown = shown["all"] if shown.split is None else shown
    if where is None:
        return shown
    from ...sql.query import matching

    blocks = (records for _, records, _ in matching(dataset, where))
    return itertools.chain.from_iterable(internals(shown).view.example_groups(blocks))
