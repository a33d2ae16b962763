"""`recordloom verify`."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import click

from ... import pipelines
from ...builders.engine.progress import Progress
from ..error_handling import Exit, as_options
from ..options import file_options
from ..terminal import examples, printable, say, say_json


@click.command(
    epilog=examples(
        "recordloom verify data/pets",
        "recordloom verify 'downloads/*.tfrecord*' --json",
    )
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@file_options
def verify(path: tuple[str, ...], as_json: bool, **options: Any) -> Exit:
    """Check every record, and name each one that is damaged.

    Checks CRCs, counts, stored checksums and indexes, that records fit the schema, and that
    media decodes. Exits with 1 if anything is wrong.
    """
    with contextlib.closing(Progress(None)) as progress:
        progress.start("Verifying")
        result = pipelines.verify(path, on_progress=progress.advance, **options)
    if as_json:
        say_json({"ok": result.ok, **dataclasses.asdict(result)}, indent=2)
    else:
        for problem in result.problems:
            say(printable(as_options(str(problem))))
        say(printable(result.summary))
    return Exit.SUCCESS if result.ok else Exit.FAILURE
