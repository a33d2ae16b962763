"""`recordloom info`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import click

from ...builders.engine.progress import Progress
from ...builders.messages import counted, format_size
from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.label_map import LABEL_KEY, classes_of
from ...features.schema.dtypes import dtype_name, is_text
from ...features.schema.layout import join_key
from ...features.schema.to_source import source_of
from ...pipelines.dataset import Dataset, internals
from ...pipelines.discovery.find_files import Found
from ...pipelines.discovery.label_maps import with_label_map
from ...pipelines.discovery.list_folder import some_of
from ...pipelines.load_dataset import dataset_of
from ...pipelines.parsers.foreign import ForeignParser, RawParser
from ...pipelines.parsers.parser import Parser
from ...records.containers import file_format_of
from ..open_dataset import find_files, parser_for
from ..options import damage_option, reading_options
from ..parse_spec_source import spec_source
from ..terminal import examples, printable, say, say_json

_DESCRIPTION = ("name", "config_name", "version", "description", "homepage", "license", "citation")
_PAYLOADS = {
    "example": "tf.train.Example",
    "sequence_example": "tf.train.SequenceExample",
    "other": "not Examples; `recordloom cat --raw` prints their bytes",
}


@click.command(
    epilog=examples(
        "recordloom info data/pets",
        "recordloom info 'their-files*' --infer-all --json",
        "recordloom info 'their-files*' --features > schema.py",
        "recordloom info 'their-files*' --parse-spec",
    )
)
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
@click.option("--features", is_flag=True, help="Print only the features, as Python source.")
@click.option("--parse-spec", is_flag=True, help="Print only the tf.io spec, as Python source.")
@click.option("--no-count", is_flag=True, help="Do not read loose files through to count them.")
@damage_option
@reading_options
def info(as_json: bool, features: bool, parse_spec: bool, no_count: bool, **reading: Any) -> None:
    """Print the splits, sizes and schema of any TFRecord data.

    PATH is a dataset directory, a file, a pattern, a folder or a URL.
    """
    if as_json + features + parse_spec > 1:
        raise click.UsageError("Give only one of --json, --features and --parse-spec.")
    found = find_files(reading)
    parser = parser_for(found, reading)
    whole = dataset_of(found, parser, None, reading["on_damage"])
    names = [reading["split"]] if reading["split"] else found.splits
    splits = {name: whole[name] for name in names}
    if features or parse_spec:
        source = spec_source(parser) if parse_spec else _features_source(parser.features)
        sampled = _sample_note(_inference(parser))
        say(f"# {sampled}\n{source}" if sampled else source)
        return
    facts = _facts(found, parser, splits, count=not no_count)
    if as_json:
        say_json(facts, indent=2)
    else:
        for line in _lines(facts):
            say(printable(line))


def _features_source(features: FeatureConnector) -> str:
    return f"from recordloom import features as F\n\nfeatures = {source_of(features, prefix='F.')}"


def _inference(parser: Parser) -> dict[str, Any] | None:
    if not isinstance(parser, ForeignParser) or parser.schema.is_stored:
        return None
    return {"records": parser.schema.surveyed, "complete": parser.schema.is_complete}


def _sample_note(inference: dict[str, Any] | None) -> str:
    if inference is None or inference["complete"]:
        return ""
    return (
        f"Inferred from a sample of {inference['records']:,} records; --infer-all reads them all."
    )


def _facts(
    found: Found, parser: Parser, datasets: dict[str, Dataset], count: bool
) -> dict[str, Any]:
    is_raw = isinstance(parser, RawParser)
    payload = parser.schema.payload if isinstance(parser, ForeignParser) else "example"
    files = [file.location for file in found.files]
    named: Any = None if is_raw else with_label_map(parser.features, files)
    stored = found.directory and found.directory.info
    with contextlib.closing(Progress(None)) as progress:
        if count and not stored:
            progress.start("Counting")
        splits = {
            name: _split_facts(found, dataset, progress if count else None)
            for name, dataset in datasets.items()
        }
    return {
        "path": found.label,
        **{name: getattr(stored, name, None) or None for name in _DESCRIPTION},
        "supervised_keys": stored and stored.supervised_keys,
        "file_format": stored.file_format if stored else _formats_of(found),
        "payload": "other" if is_raw else payload,
        "splits": splits,
        "inferred_from": _inference(parser),
        "features": None if is_raw else dict(_leaves(named)),
        "serialized_tensors": _serialized_tensors(parser),
        "schema": None if is_raw else parser.features.to_config(),
    }


def _formats_of(found: Found) -> str:
    return ", ".join(sorted({file_format_of(file) for file in found.files}))


def _serialized_tensors(parser: Parser) -> dict[str, dict[str, Any]]:
    """What `--parse-tensors` would find in features that are read as strings."""
    unparsed = parser.schema.unparsed if isinstance(parser, ForeignParser) else {}
    return {
        path: {"dtype": dtype_name(tensor.dtype), "shape": list(tensor.shape)}
        for path, tensor in unparsed.items()
    }


def _split_facts(found: Found, dataset: Dataset, progress: Progress | None) -> dict[str, Any]:
    rows = internals(dataset).source.store
    files = list({span.file.location: span.file for span in rows.spans}.values())
    if progress is not None:
        for file in files:
            progress.advance(len(file), file.size)
    if found.directory is not None:
        compression = [found.directory.info.compression]
    else:
        compression = [file.compression for file in files]
    return {
        "examples": rows.count if progress or rows.is_counted else None,
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "compression": sorted(set(filter(None, compression))),
    }


def _leaves(
    feature: FeatureConnector, path: str = "", outer: tuple[Any, ...] = (), optional: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each feature that holds values, with the shape that it has in one example."""
    optional = optional or feature.optional
    if isinstance(feature, FeaturesDict):
        for name, child in feature.items():
            yield from _leaves(child, join_key(path, name), outer, optional)
    elif isinstance(feature, Sequence) and not feature.is_media:
        yield from _leaves(feature.feature, path, (*outer, feature.length), optional)
    elif isinstance(feature.shape, dict):
        yield from _leaves(feature.storage, path, outer, optional)
    else:
        dtype = feature.dtype
        strings = "text" if is_text(dtype) else "bytes"
        facts = {
            "connector": type(feature).__name__,
            "dtype": strings if dtype.kind == "O" else dtype_name(dtype),
            "shape": [*outer, *feature.shape],
            "optional": optional,
            "element": feature.element and feature.element.describe(),
            "doc": feature.doc.desc,
        }
        extras = {name: getattr(feature, name, None) for name in ("num_classes", "sample_rate")}
        if path == LABEL_KEY and (classes := classes_of(feature)):
            extras |= {"num_classes": len(classes), "label_map": classes}
        yield path, facts | {name: value for name, value in extras.items() if value is not None}


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    title = " ".join(filter(None, (facts[name] for name in _DESCRIPTION[:3])))
    yield f"{title} at {facts['path']}" if title else facts["path"]
    if facts["description"]:
        yield facts["description"].strip().partition("\n")[0]
    yield f"Records: {_PAYLOADS[facts['payload']]}"
    yield ""
    rows = [
        [
            name,
            "?" if split["examples"] is None else f"{split['examples']:,}",
            f"{split['files']:,}",
            format_size(split["bytes"]),
            ", ".join([facts["file_format"], *split["compression"]]),
        ]
        for name, split in facts["splits"].items()
    ]
    yield from _table(["split", "examples", "files", "size", "format"], rows, right=(1, 2, 3))
    if facts["features"] is None:
        return
    yield ""
    rows = [
        [
            path,
            leaf["connector"],
            leaf["dtype"],
            str(tuple(leaf["shape"])),
            leaf["element"] or "",
            _remarks(leaf, facts["serialized_tensors"].get(path)),
        ]
        for path, leaf in facts["features"].items()
    ]
    yield from _table(["feature", "connector", "dtype", "shape", "element", ""], rows)
    if classes := facts["features"].get(LABEL_KEY, {}).get("label_map"):
        yield ""
        yield f"Label map: {some_of([f'{key} {name}' for key, name in classes.items()])}"
    if facts["serialized_tensors"]:
        yield ""
        yield "To read serialized tensors, use --parse-tensors, or in Python parse_tensors=True."
    if inference := facts["inferred_from"]:
        yield ""
        yield (
            _sample_note(inference)
            or f"Inferred from all {counted(inference['records'], 'record')}."
        )


def _remarks(leaf: dict[str, Any], tensor: dict[str, Any] | None) -> str:
    remarks: list[Any] = [
        leaf["optional"] and "optional",
        "num_classes" in leaf and counted(leaf["num_classes"], "class"),
        "sample_rate" in leaf and f"{leaf['sample_rate']} Hz",
        tensor and f"a serialized {tensor['dtype']} tensor of shape {tuple(tensor['shape'])}",
    ]
    return ", ".join(filter(None, remarks))


def _table(head: list[str], rows: list[list[str]], right: tuple[int, ...] = ()) -> Iterator[str]:
    rows = [list(map(printable, row)) for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            c.rjust(w) if at in right else c.ljust(w)
            for at, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
