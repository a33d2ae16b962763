"""Options that several commands share. Each decorator hands its command one dict of keywords."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from ..records.limits import Limits

Command = Callable[..., Any]

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40}


def parse_size(text: str) -> int:
    """A whole number, perhaps with a unit.

    >>> parse_size("1.5MB"), parse_size("2 KiB"), parse_size("100_000")
    (1500000, 2048, 100000)
    """
    match = re.fullmatch(r"(\d[\d_]*(?:\.\d+)?) ?((?:[kmgt]i?)?)b?", text.strip().lower())
    if match is None:
        raise click.BadParameter(f"expected a number such as 5000, 64MB or 1GiB, found {text!r}.")
    return round(float(match[1].replace("_", "")) * _UNITS[match[2]])


def pairs(texts: tuple[str, ...]) -> dict[str, str]:
    """The values of a repeated `NAME=VALUE` option."""
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"expected NAME=VALUE, found {text!r}.")
    return dict(text.split("=", 1) for text in texts)


def _limits(context: Any, option: Any, texts: tuple[str, ...]) -> Limits:
    names = [field.name for field in dataclasses.fields(Limits)]
    sizes = {name.replace("-", "_"): parse_size(size) for name, size in pairs(texts).items()}
    for name in sizes.keys() - names:
        raise click.BadParameter(f"the limits are {', '.join(names)}; found {name!r}.")
    return Limits(**sizes)


def _storage_options(context: Any, option: Any, text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else {**json.loads(text)}
    except (ValueError, TypeError) as error:
        raise click.BadParameter('expected a JSON object, such as {"anon": true}.') from error


limit_option = click.option(
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    callback=_limits,
    help="Change a limit: record_bytes, decompressed_bytes, nesting_depth or keys.",
)
storage_option = click.option(
    "--storage-options",
    metavar="JSON",
    callback=_storage_options,
    help="Options for the fsspec file system of a URL.",
)
paths_argument = click.argument("paths", nargs=-1, required=True, metavar="PATH...")


def _bundled(command: Command, name: str, keys: list[str], options: Sequence[Any]) -> Command:
    @functools.wraps(command)
    def with_bundle(**given: Any) -> Any:
        bundle = {key: given.pop(key) for key in keys}
        return command(**given, **{name: bundle})

    for option in reversed(options):
        option(with_bundle)
    return with_bundle


def reading_options(command: Command) -> Command:
    """Adds `PATH...` and the options of `load`. The command calls `load(**reading)`."""
    options = [
        click.argument("path", nargs=-1, required=True, metavar="PATH..."),
        click.option("--split", help="A split, or a split string such as 'train[:100]'."),
        click.option(
            "--infer-all",
            "infer",
            is_flag=True,
            callback=lambda context, option, is_set: "all" if is_set else "sample",
            help="Infer the schema of loose files from every record, not from a sample.",
        ),
        click.option(
            "--skip-damage",
            "on_damage",
            is_flag=True,
            callback=lambda context, option, is_set: "skip" if is_set else "raise",
            help="Read on past damaged records, with a warning for each.",
        ),
        limit_option,
        storage_option,
    ]
    keys = ["path", "split", "infer", "on_damage", "limits", "storage_options"]
    return _bundled(command, "reading", keys, options)


def writing_options(command: Command) -> Command:
    """Adds the options that every write takes. The command passes on `**writing`."""

    @functools.wraps(command)
    def with_mode(*, writing: dict[str, Any], **given: Any) -> Any:
        modes = [mode for mode in ("overwrite", "append") if writing.pop(mode)]
        if len(modes) > 1:
            raise click.UsageError("Give --overwrite or --append, not both.")
        return command(**given, writing=writing | {"mode": modes[0] if modes else "create"})

    count = click.IntRange(min=1)
    options = [
        click.option("--overwrite", is_flag=True, help="Replace a dataset that is there."),
        click.option("--append", is_flag=True, help="Add to a dataset that is there."),
        click.option("--workers", type=count, default=1, metavar="N", help="Local processes."),
        click.option("--num-shards", type=count, metavar="N", help="Shards in each split."),
        click.option(
            "--shard-size",
            metavar="SIZE",
            callback=lambda context, option, text: text and parse_size(text),
            help="The size to aim for in a shard, such as 200MB.",
        ),
        click.option(
            "--compression",
            type=click.Choice(["gzip"]),
            help="Compress the shards. TFDS cannot read them then.",
        ),
        click.option(
            "--skip-bad",
            type=click.IntRange(min=0),
            default=0,
            metavar="N",
            help="Leave out up to N bad examples, and list them in the dataset's directory.",
        ),
        storage_option,
    ]
    keys = ["overwrite", "append", "workers", "num_shards", "shard_size", "compression"]
    return _bundled(with_mode, "writing", [*keys, "skip_bad", "storage_options"], options)
