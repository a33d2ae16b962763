"""`recordloom export`."""

from __future__ import annotations

from typing import Any, get_args

import click

from ... import builders
from ...builders.run_export import Format
from ...pipelines import load
from ..options import damage_option, out_option, reading_options, where_option
from ..terminal import examples, say


@click.command(
    epilog=examples(
        "recordloom export data/pets --to parquet --out pets-parquet",
        "recordloom export data/pets --to files --out pets --split 'test[:100]'",
        "recordloom export data/pets --to jsonl --out cats --where \"label = 'cat'\"",
        "recordloom export 'raccoons/*.record' --to coco --out raccoons-coco",
    )
)
@click.option("--to", type=click.Choice(get_args(Format)), required=True, help="The format.")
@out_option("A new or empty folder.", required=True)
@click.option(
    "--select", multiple=True, metavar="PATH", help="Export only this feature; repeatable."
)
@where_option
@damage_option
@reading_options
def export(
    to: Format, out: str, select: tuple[str, ...], where: str | None, **reading: Any
) -> None:
    """Write any TFRecord data as Parquet, JSON Lines, plain files, COCO or YOLO.

    Without --split, every split is written. Pictures and sounds keep their bytes, and a warning
    names what the format cannot hold.
    """
    dataset = load(**reading)
    if where is not None:
        from ...sql.query import filtered

        dataset = filtered(dataset, where)
    result = builders.export(dataset.select(select) if select else dataset, out, to=to)
    say(result)
