"""The `recordloom` command. Each subcommand has a module in `commands`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import click

from .. import __version__
from ..records.core import CODEC
from .commands.browse import browse
from .commands.build import build
from .commands.cat import cat
from .commands.diff import diff
from .commands.export import export
from .commands.import_ import import_
from .commands.info import info
from .commands.repair import repair
from .commands.show import show
from .commands.verify import verify
from .error_handling import run
from .terminal import examples

__all__ = ["main", "recordloom"]


@click.group(
    commands=[browse, build, cat, diff, export, import_, info, repair, show, verify],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "recordloom info 'their-files*'",
        "recordloom cat data/pets --split 'test[:3]'",
        "recordloom verify data/pets",
        "recordloom build pets.py --out data/pets --workers 4",
    )
    + "\n\nExit codes: 0 success, 1 bad data or a failed build, 2 a wrong argument or path, "
    "3 a missing package or a failure of storage.",
)
@click.version_option(__version__, message=f"%(prog)s %(version)s ({CODEC})")
@click.option("--traceback", is_flag=True, help="Show where in the code an error arose.")
def recordloom(traceback: bool) -> None:
    """Write, inspect, check and repair TFRecord datasets."""
    click.get_current_context().obj.traceback = traceback


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs the command line, and exits with its status."""
    raise SystemExit(run(recordloom, arguments))
