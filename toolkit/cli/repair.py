"""`recordloom repair`."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import click

from .. import builders
from ..builders.progress import Progress
from .options import limit_option, storage_option
from .terminal import examples, printable, say, say_json


@click.command(
    epilog=examples(
        "recordloom repair data/pets --out data/pets-repaired",
        "recordloom repair 'downloads/*.tfrecord*' --out repaired --json",
    )
)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--out", required=True, metavar="DIR", help="A new or empty directory.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@limit_option
@storage_option
def repair(sources: tuple[str, ...], out: str, as_json: bool, **options: Any) -> None:
    """Copy every intact record to a new place, and say what was lost.

    The source is never changed. A dataset directory gives a dataset directory again; loose
    files keep their names.
    """
    with contextlib.closing(Progress(None)) as progress:
        progress.start("Copying")
        result = builders.repair(sources, out, on_progress=progress.advance, **options)
    if as_json:
        say_json(dataclasses.asdict(result), indent=2)
        return
    for line in (*result.damage, result.summary):
        say(printable(str(line)))
