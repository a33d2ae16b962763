"""`recordloom show`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ... import report
from ...builders.messages import counted
from ..error_handling import as_options
from ..options import reading_options
from ..terminal import examples, printable, say

_FINDINGS_PRINTED = 10


@click.command(
    epilog=examples(
        "recordloom show data/pets --out pets.html",
        "recordloom show 'their-files*' --out files.html --examples 24",
        "recordloom show data/pets --split test --sample 1000000 --out test.html",
    )
)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE.html",
    help="The page to write. An earlier one is replaced.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    default=report.DEFAULT_SAMPLE,
    show_default=True,
    metavar="N",
    help="The most examples to read from each split.",
)
@click.option(
    "--examples",
    "shown",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many of each split to display. By default 4, or 8 if there is one split.",
)
@reading_options
def show(out: Path, sample: int, shown: int | None, **reading: Any) -> None:
    """Write one HTML page that describes a dataset.

    It has the schema, each feature's statistics by split, some examples, and what looks
    suspicious. Damage is skipped, and listed with the findings.
    """
    made = report.show(reading.pop("path"), out, sample=sample, examples=shown, **reading)
    for finding in made.findings[:_FINDINGS_PRINTED]:
        say(printable(as_options(f"{finding.kind}: {finding}")))
    for note in made._gallery.notes:
        say(printable(note))
    more = len(made.findings) - _FINDINGS_PRINTED
    listed = f", which lists {counted(more, 'more finding')}" if more > 0 else ""
    say(printable(f"Wrote {out}{listed}{', from a sample' if made.is_sampled else ''}."))
