"""`recordloom import`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

import click

from ...builders import import_dataset
from ..options import mode_of, out_option, pairs, writing_options
from ..terminal import examples, say

_IN_SPLIT = re.compile(r"[^/\\=]+=")


def as_flag(name: str, value: Any) -> str:
    """An option of `import_dataset` as it is typed on the command line.

    >>> as_flag("types", {"zip code": "text"}), as_flag("quotes", False)
    ("--type 'zip code=text'", '--no-quotes')
    """
    flag = {"types": "type", "splits": "split"}.get(name, name.replace("_", "-"))
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list) else [value]
    return " ".join(f"--{flag} {shlex.quote(str(each))}" for each in values)


def _shares(context: Any, option: Any, texts: tuple[str, ...]) -> dict[str, float] | None:
    given = pairs(tuple(each.strip() for text in texts for each in text.split(",")))
    try:
        return {name: float(share.removesuffix("%")) for name, share in given.items()} or None
    except ValueError:
        raise click.BadParameter("expected shares such as train=0.8,test=0.2.") from None


def _source(sources: tuple[str, ...]) -> Any:
    """The paths, or the paths of each split if they are given as SPLIT=PATH."""
    unnamed = [text for text in sources if not _IN_SPLIT.match(text) or os.path.exists(text)]
    if len(unnamed) == len(sources):
        return unnamed
    if unnamed:
        raise click.UsageError(f"Give {unnamed[0]} a split too, as in train={unnamed[0]}.")
    splits: dict[str, list[str]] = {}
    for split, path in (text.split("=", 1) for text in sources):
        splits.setdefault(split, []).append(path)
    return splits


@click.command(
    "import",
    epilog=examples(
        "recordloom import photos --out data/pets",
        "recordloom import penguins.csv --out data/penguins --label species",
        "recordloom import clips.jsonl --out data/clips --audio path --split train=0.9,test=0.1",
        "recordloom import instances.json captions.json --out data/coco --media-root val2017",
        "recordloom import LibriSpeech --out data/libri --keep-audio",
        "recordloom import 'shards/*.tar' --out data/web --max-side 512 --jpeg-quality 90",
        "recordloom import VOC2007 --out data/voc --layout tf-od",
        "recordloom import train=2023.parquet test=2024.parquet --out data/trips",
    ),
)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@out_option("The dataset's own directory, or its URL.")
@click.option("--dry-run", is_flag=True, help="Print the schema, and write nothing.")
@click.option(
    "--format",
    metavar="NAME",
    help="csv, jsonl, parquet, coco, voc, yolo, boxes, kaldi, nemo, librispeech, webdataset, "
    "image, audio or text.",
)
@click.option("--label", metavar="COLUMN", help="The column that holds the class.")
@click.option("--image", multiple=True, metavar="COLUMN", help="A column of paths of images.")
@click.option("--audio", multiple=True, metavar="COLUMN", help="A column of paths of audio.")
@click.option("--media-root", metavar="DIR", help="What those paths start from.")
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="COLUMN=TYPE",
    callback=lambda context, option, texts: pairs(texts),
    help="text, bytes, bool, a dtype like float32, label, image, rgb, upright, mask, audio, skip.",
)
@click.option(
    "--split",
    "splits",
    multiple=True,
    metavar="NAME=SHARE,...",
    callback=_shares,
    help="Divide train by a stable hash.",
)
@click.option("--split-key", metavar="COLUMN", help="Hash this column; equal values stay together.")
@click.option("--split-column", metavar="COLUMN", help="The column that names each row's split.")
@click.option("--shuffle", is_flag=True, help="Store in a shuffled order, not in the source's.")
@click.option("--encoding", metavar="NAME", help="That of text files, if not UTF-8.")
@click.option(
    "--delimiter",
    metavar="CHAR",
    callback=lambda context, option, text: "\t" if text in ("tab", "\\t") else text,
    help="CSV: the delimiter, or 'tab'.",
)
@click.option("--no-quotes", is_flag=True, help="CSV: a quote is a character like any other.")
@click.option(
    "--header-line",
    type=click.IntRange(min=0),
    metavar="N",
    help="CSV: the line that names the columns; 0 for none.",
)
@click.option("--missing", multiple=True, metavar="WORD", help="CSV: a word for a missing value.")
@click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark.")
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy"]), help="CSV: how to read 01/02/2024."
)
@click.option(
    "--field", metavar="KEY", help="JSON: the key of the rows in a file that is one object."
)
@click.option("--max-side", type=int, metavar="PIXELS", help="Shrink images that are larger.")
@click.option(
    "--jpeg-quality",
    type=int,
    metavar="1-100",
    help="Store shrunken images as JPEG; without --max-side, all that it makes smaller.",
)
@click.option("--sample-rate", type=int, metavar="HZ", help="Resample sounds to this rate.")
@click.option("--keep-audio", is_flag=True, help="Store sound files as they are, such as FLAC.")
@click.option(
    "--check",
    type=click.Choice(["structure", "decode"]),
    help="How far media files are checked: decode by default; structure is much faster.",
)
@click.option(
    "--layout",
    type=click.Choice(["tf-od"]),
    help="Boxes: write what the Object Detection API and Model Garden read.",
)
@click.option("--masks", is_flag=True, help="Boxes: in that layout, draw each object's mask.")
@writing_options
def import_(
    sources: tuple[str, ...],
    out: str | None,
    image: tuple[str, ...],
    audio: tuple[str, ...],
    types: dict[str, str],
    no_quotes: bool,
    missing: tuple[str, ...],
    overwrite: bool,
    append: bool,
    update: bool,
    **options: Any,
) -> None:
    """Make a dataset from a folder, annotations, a corpus or a table.

    SOURCE is a folder of images, audio or text; a VOC, YOLO, Kaldi or LibriSpeech folder; or one or
    more CSV, JSON Lines, Parquet, COCO, NeMo or WebDataset files, or a pattern of them. Write
    SPLIT=FILE to put a file in a split. The schema that was chosen is printed.
    """
    from ...builders.importers.options import spelling

    if out is None and not options["dry_run"]:
        raise click.UsageError("Say where to write with --out DIR, or try it with --dry-run.")
    if out is None and (append or update):
        action = "append to" if append else "update"
        raise click.UsageError(f"Say which dataset to {action}, with --out DIR.")
    for kind, columns in (("image", image), ("audio", audio)):
        for column in columns:
            other = types.setdefault(column, kind).lower()
            if other not in (kind, *(("rgb", "upright", "mask") if kind == "image" else ())):
                raise click.UsageError(f"Column {column!r} is given two types: {kind} and {other}.")
    token = spelling.set(as_flag)
    try:
        result = import_dataset(
            _source(sources),
            out or "dataset",
            types=types,
            quotes=False if no_quotes else None,
            missing=list(missing) or None,
            mode=mode_of(overwrite, append, update),
            **options,
        )
    finally:
        spelling.reset(token)
    say(result)
