"""`recordloom build`."""

from __future__ import annotations

import os
import traceback
import warnings
from typing import Any

import click

from ... import builders
from ...builders.recipes.checked_builder import Recipe
from ...records.errors import BuildError, Error
from ..options import mode_of, out_option, writing_options
from ..terminal import examples, say


@click.command(
    epilog=examples(
        "recordloom build pets.py --dry-run",
        "recordloom build pets.py --out data/pets --workers 4",
        "recordloom build pets.py --out s3://bucket/pets --config small --overwrite",
    )
)
@click.argument("file", metavar="FILE.py")
@out_option("The dataset's directory or URL. [default: NAME/VERSION]")
@click.option("--builder", "name", metavar="CLASS", help="Which builder, if there are several.")
@click.option("--config", metavar="NAME", help="One of the builder's configs.")
@click.option("--dry-run", is_flag=True, help="Try the first examples, and write nothing.")
@writing_options
@click.option(
    "--check",
    type=click.Choice(["structure", "decode"]),
    default="structure",
    show_default=True,
    help="How far media files are checked.",
)
@click.option("--no-resume", is_flag=True, help="Ignore the work that an earlier attempt saved.")
@click.option("--download-dir", metavar="DIR", help="Where the builder keeps its downloads.")
@click.option("--work-dir", metavar="DIR", help="Where unfinished work is kept.")
def build(
    file: str,
    out: str | None,
    name: str | None,
    config: str | None,
    no_resume: bool,
    overwrite: bool,
    append: bool,
    update: bool,
    **options: Any,
) -> None:
    """Run the builder in a Python file.

    The file defines a subclass of recordloom.Builder, or a TFDS builder. If a build is stopped,
    the same command goes on from its finished work.
    """
    mode = mode_of(overwrite, append, update)
    warnings.filterwarnings("ignore", ".* is already built and was reused")  # The result says so.
    try:
        builder = builders.find_builder(file, name=name, config=config)
        out = out or _usual_path(builder)
        result = builders.build(builder, out, resume=not no_resume, mode=mode, **options)
    except Error:
        raise
    except Exception as error:
        if (line := _line_in(file, error)) is None:
            raise
        failure = BuildError(f"{file}, line {line}: {type(error).__name__}: {error}")
        for note in getattr(error, "__notes__", []):
            failure.add_note(note)
        raise failure from error
    say(result)
    if result.reused and mode == "create":
        say("--overwrite builds it again", err=True)


def _usual_path(builder: Any) -> str:
    """Where TFDS would put the dataset, below the current folder."""
    info = Recipe(builder, None).info()
    return os.path.join(*map(str, [info.name, info.config_name, info.version]))


def _line_in(file: str, error: Exception) -> int | None:
    """The last line of the user's file that an error passed through."""
    path = os.path.realpath(os.path.expanduser(file))
    if isinstance(error, SyntaxError) and error.filename == path:
        return error.lineno
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno for frame in reversed(frames) if frame.filename == path), None)
