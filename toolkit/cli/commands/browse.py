"""`recordloom browse`."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import click

from ...builders.messages import warn
from ...caught_warnings import collecting_warnings
from ...records.errors import UsageError
from ...records.optional_imports import import_extra
from ..open_dataset import find_files, parser_for
from ..options import reading_options
from ..terminal import examples, printable, say


@click.command(
    epilog=examples(
        "recordloom browse data/pets",
        "recordloom browse 'their-files*' --port 9000",
        "recordloom browse gs://bucket/pets --split test",
    )
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port on 127.0.0.1. By default 8642, or a free one if that is taken.",
)
@reading_options
def browse(port: int | None, **reading: Any) -> None:
    """Page through, filter and sort a dataset in a web browser.

    It prints its address, and serves this machine only, until Ctrl-C. It never changes the data.
    Damaged records are shown in their place.
    """
    for module in ("duckdb", "flask", "waitress"):
        import_extra(module, "browse")
    from ...browse import app, links, server, session

    with collecting_warnings() as warned:
        found = find_files(reading)
        parser = parser_for(found, reading | {"on_damage": "skip"})
    for remark in (remarks := list(dict.fromkeys(warned))):
        warn(remark)
    if not found.splits:
        raise UsageError(f"{found.label} has no splits to browse")
    if (split := reading["split"]) not in (None, *found.splits):
        raise UsageError(
            f"browse opens at one of the splits {list(found.splits)}, not at {split!r}; "
            "to see a part of one, give the page a condition such as index < 100"
        )
    opened = session.Session(found, parser, remarks)
    listener = server.listen(app.create_app(opened), port)
    view = "/" if split is None else links.Choice(split).url()
    address = f"http://{server.HOST}:{listener.effective_port}{view}"
    say(printable(f"Browse {found.label} at {address} (Ctrl-C stops it)"))
    sys.stdout.flush()
    with contextlib.closing(opened.scans), contextlib.closing(listener):
        listener.run()
