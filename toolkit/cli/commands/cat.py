"""`recordloom cat`."""

from __future__ import annotations

import itertools
import sys
from typing import Any

import click

from ...builders.engine.skip_log import warn
from ...pipelines.load_dataset import dataset_of, undecoded
from ...pipelines.parsers.foreign import RawParser
from ..open_dataset import find_files, parser_for
from ..options import damage_option, reading_options
from ..terminal import examples, say_json
from ..to_json import example_as_json, record_as_json


@click.command(
    epilog=examples(
        "recordloom cat 'their-files*' -n 3",
        "recordloom cat data/pets --split 'test[10:20]' --select label --select objects/box",
        "recordloom cat events.out.tfevents --raw",
    )
)
@click.option("-n", "--head", type=click.IntRange(min=0), metavar="N", help="Stop after N records.")
@click.option(
    "--select", multiple=True, metavar="PATH", help="Print only this feature; repeatable."
)
@click.option("--full", is_flag=True, help="Print media in full, where it is otherwise summarised.")
@click.option("--raw", is_flag=True, help="Print records as they are stored, with no schema.")
@damage_option
@reading_options
def cat(head: int | None, select: tuple[str, ...], full: bool, raw: bool, **reading: Any) -> None:
    """Print records as JSON, one on each line.

    Bytes that are not text are {"base64": ...}. Floats that JSON lacks are the strings "NaN",
    "Infinity" and "-Infinity". Without --split, every split is printed, in stored order.
    """
    if raw and select:
        raise click.UsageError("--raw reads no schema, so it cannot --select features.")
    if raw and reading["parse_tensors"]:
        raise click.UsageError("--raw reads no schema, so it cannot --parse-tensors.")
    if raw and reading["infer"] == "all":
        warn("--raw reads no schema, so --infer-all has no effect")
    found = find_files(reading)
    split, on_damage = reading["split"] or "all", reading["on_damage"]
    if raw:
        records = dataset_of(found, RawParser(found.label), split, on_damage).records()
        lines = (record_as_json(record, full=full) for record in records)
    else:
        parser = parser_for(found, reading)
        dataset = dataset_of(found, undecoded(parser), split, on_damage)
        dataset = dataset.select(select) if select else dataset
        lines = (example_as_json(e, parser.features, full=full) for e in dataset)
    for line in itertools.islice(lines, head and min(head, sys.maxsize)):
        say_json(line)
