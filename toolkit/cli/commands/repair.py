"""`recordloom repair`."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import click

from ... import builders
from ...builders.engine.progress import Progress
from ..options import file_options, out_option
from ..terminal import examples, printable, say, say_json


@click.command(
    epilog=examples(
        "recordloom repair data/pets --out data/pets-repaired",
        "recordloom repair 'downloads/*.tfrecord*' --out repaired --json",
    )
)
@out_option("A new or empty directory.", required=True)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@file_options
def repair(path: tuple[str, ...], out: str, as_json: bool, **options: Any) -> None:
    """Copy every intact record to a new place, and say what was lost.

    The source is never changed. A dataset directory gives a dataset directory again; loose
    files keep their names.
    """
    with contextlib.closing(Progress(None)) as progress:
        progress.start("Copying")
        result = builders.repair(path, out, on_progress=progress.advance, **options)
    if as_json:
        say_json(dataclasses.asdict(result), indent=2)
        return
    for line in (*result.damage, result.summary):
        say(printable(str(line)))
