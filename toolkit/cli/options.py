"""Options that several commands share. Each has the name of the keyword that it stands for."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable
from typing import Any, get_args

import click

from ..builders.settings import FileFormat, Mode
from ..features.feature_lists import Record
from ..records.limits import Limits

Command = Callable[..., Any]

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40}
_LIMITS = [field.name for field in dataclasses.fields(Limits)]


def parse_size(text: str) -> int:
    """A whole number from 1, perhaps with a unit.

    >>> parse_size("1.5MB"), parse_size("2 KiB"), parse_size("100_000")
    (1500000, 2048, 100000)
    """
    match = re.fullmatch(r"(\d[\d_]{0,20}(?:\.\d+)?) ?((?:[kmgt]i?)?)b?", text.strip().lower())
    is_whole = match and (match[2] or float(match[1].replace("_", "")).is_integer())
    size = round(float(match[1].replace("_", "")) * _UNITS[match[2]]) if match and is_whole else 0
    if size < 1:
        raise click.BadParameter(
            f"expected a positive number such as 5000, 64MB or 1GiB, found {text!r}."
        )
    return size


def pairs(texts: tuple[str, ...]) -> dict[str, str]:
    """The values of a repeated `NAME=VALUE` option. A name may hold `=`, as a column's can."""
    found: dict[str, str] = {}
    for text in texts:
        name, sign, value = text.rpartition("=")
        if not sign:
            raise click.BadParameter(f"expected NAME=VALUE, found {text!r}.")
        if name in found:
            raise click.BadParameter(f"{name!r} is given twice.")
        found[name] = value
    return found


def _limits(context: Any, option: Any, texts: tuple[str, ...]) -> Limits:
    sizes = {name.replace("-", "_"): parse_size(size) for name, size in pairs(texts).items()}
    for name in sizes.keys() - _LIMITS:
        raise click.BadParameter(f"the limits are {', '.join(_LIMITS)}; found {name!r}.")
    if len(sizes) < len(texts):
        raise click.BadParameter("a limit is given twice.")
    return Limits(**sizes)


def _storage_options(context: Any, option: Any, text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else {**json.loads(text)}
    except (ValueError, TypeError) as error:
        raise click.BadParameter('expected a JSON object, such as {"anon": true}.') from error


def _shard_size(context: Any, option: Any, text: str | None) -> int | None:
    return None if text is None else parse_size(text)


def _not_empty(context: Any, option: Any, text: str | None) -> str | None:
    if text == "":  # As an unset shell variable gives.
        raise click.BadParameter(f"the {'split' if option.name == 'split' else 'path'} is empty.")
    return text


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _switch(
    flag: str, name: str, values: tuple[str, str], help: str
) -> Callable[[Command], Command]:
    """A flag that gives the second of two values. Click 8.2 ignores a `flag_value`'s default."""
    return click.option(
        flag, name, is_flag=True, callback=lambda context, option, is_set: values[is_set], help=help
    )


def out_option(help: str, *, required: bool = False) -> Callable[[Command], Command]:
    """`--out DIR`."""
    return click.option("--out", metavar="DIR", required=required, callback=_not_empty, help=help)


def mode_of(overwrite: bool, append: bool, update: bool) -> Mode:
    """The mode that the flags of `writing_options` choose."""
    flags: dict[Mode, bool] = {"overwrite": overwrite, "append": append, "update": update}
    chosen = [mode for mode, is_given in flags.items() if is_given]
    if len(chosen) > 1:
        raise click.UsageError(f"Give --{chosen[0]} or --{chosen[1]}, not both.")
    return chosen[0] if chosen else "create"


_storage_option = click.option(
    "--storage-options",
    metavar="JSON",
    callback=_storage_options,
    help="Options for the fsspec file system of a URL.",
)

_paths = click.argument("path", nargs=-1, required=True, metavar="PATH...")

_opening_options = _together(
    click.option(
        "--limit",
        "limits",
        multiple=True,
        metavar="NAME=N",
        callback=_limits,
        help=f"Change a limit: {', '.join(_LIMITS)}.",
    ),
    _storage_option,
)

file_options = _together(_paths, _opening_options)

loading_options = _together(
    click.option(
        "--split",
        metavar="SPLIT",
        callback=_not_empty,
        help="A split. Commands other than browse also take a part, such as 'train[:100]'.",
    ),
    _switch(
        "--infer-all",
        "infer",
        ("sample", "all"),
        "Infer the schema of loose files from every record, not from a sample.",
    ),
    click.option(
        "--parse-tensors",
        is_flag=True,
        help="In loose files, read what tf.io.serialize_tensor made as tensors, not as bytes.",
    ),
    _opening_options,
)

reading_options = _together(_paths, loading_options)

damage_option = _switch(
    "--skip-damage",
    "on_damage",
    ("raise", "skip"),
    "Read on past damaged records, with a warning for each.",
)

where_option = click.option(
    "--where",
    metavar="SQL",
    help="Take only the examples that meet a condition, such as \"label = 'cat' AND size > 3\".",
)

writing_options = _together(
    click.option("--overwrite", is_flag=True, help="Replace a dataset that is there."),
    click.option("--append", is_flag=True, help="Add to a dataset that is there."),
    click.option("--update", is_flag=True, help="Replace these splits, and keep the others."),
    click.option(
        "--workers", type=click.IntRange(min=1), default=1, metavar="N", help="Local processes."
    ),
    click.option(
        "--num-shards", type=click.IntRange(min=1), metavar="N", help="Shards in each split."
    ),
    click.option(
        "--shard-size",
        metavar="SIZE",
        callback=_shard_size,
        help="The size to aim for in a shard, such as 200MB.",
    ),
    click.option(
        "--compression",
        type=click.Choice(["gzip"]),
        help="Compress the shards. TFDS cannot read them then.",
    ),
    click.option(
        "--record",
        type=click.Choice(get_args(Record)),
        help="The kind of record. In a sequence_example, top-level Sequences are feature lists.",
    ),
    click.option(
        "--file-format",
        type=click.Choice(get_args(FileFormat)),
        help="The kind of shard. Grain and tfds.data_source read array_record.",
    ),
    click.option(
        "--skip-bad",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="Leave out up to N bad examples, and list them in the dataset's directory.",
    ),
    _storage_option,
)
