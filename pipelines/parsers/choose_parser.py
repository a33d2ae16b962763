"""Choosing the parser for files: from a stored schema, from the user's features, or inferred."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from ...features import FeatureConnector, Image, as_connector
from ...features.conversion.counterparts import counterparts
from ...features.conversion.find_changes import compare
from ...features.example_codec import IN_FEATURE_LIST
from ...features.feature_lists import Place, stored_list_keys
from ...features.inference import Source, Survey, with_overrides
from ...features.inference import infer as infer_features
from ...features.schema.layout import Repeated, slots
from ...features.schema.replace_leaves import with_leaves
from ...features.tfds import features_of
from ...records.arguments import as_flag
from ...records.errors import DatasetError, DataWarning, LimitError, SchemaError, UsageError
from ...records.limits import Limits
from ...records.metadata.directory import Directory
from ..discovery.find_files import Found
from .foreign import ForeignParser, InferredSchema, RawParser
from .inference_sample import survey_all, survey_sample
from .parser import Parser

Infer = Literal["sample", "all"]

_NOTES_SHOWN = 5


def choose_parser(
    found: Found,
    limits: Limits,
    *,
    features: Any = None,
    overrides: Mapping[str, Any] | None = None,
    infer: Infer = "sample",
    parse_tensors: bool = False,
    skip_damage: bool = False,
) -> Parser:
    """The parser for the files. The options are those of `load`."""
    if infer not in ("sample", "all"):
        raise UsageError(f"infer must be 'sample' or 'all', not {infer!r}")
    if not isinstance(overrides, Mapping | None) or not all(
        isinstance(key, str) for key in overrides or ()
    ):
        raise UsageError(f"overrides must be a dict from key to feature, not {overrides!r}")
    if overrides and features is not None:
        raise UsageError("give features or overrides, not both")
    if as_flag("parse_tensors", parse_tensors) and features is not None:
        raise UsageError(
            "parse_tensors changes an inferred schema; in features=, declare each serialized "
            "tensor as a Tensor with encoding='tensor_proto'"
        )
    declared = None if features is None else as_connector(features)
    if found.directory is not None and has_schema(found.directory):
        if overrides:
            raise UsageError(
                f"overrides change an inferred schema, and {found.label} has a stored one; "
                "pass features= to read it in another way"
            )
        if parse_tensors:
            raise UsageError(
                f"parse_tensors changes an inferred schema, and {found.label} has a stored one; "
                "to infer another, load its shards by a pattern"
            )
        if declared is None:
            return stored_parser(found.directory, limits)
        parser, notes = _redeclared(found.directory, declared, limits)
    else:
        if infer == "all":
            survey, is_complete = survey_all(found.files, limits, skip_damage=skip_damage), True
        else:
            survey, is_complete = survey_sample(found.splits, limits, skip_damage=skip_damage)
        if survey.payload == "other":
            raw = RawParser(found.label)
            if overrides or parse_tensors or declared is not None:
                raw.features  # noqa: B018 - refuses, since the option cannot be honoured
            return raw
        parser, notes = surveyed_parser(
            survey, is_complete, overrides or {}, parse_tensors=parse_tensors
        )
        if declared is not None:
            notes = _narrowed_pictures(parser.features, declared)
            parser = replace(
                parser, features=declared, schema=replace(parser.schema, inferred=None)
            )
        elif overrides:
            notes += _narrowed_pictures(infer_features(survey).features, parser.features)
        parser = _marked(parser, _not_under_their_keys(parser))
    if notes:
        more = f"; and {len(notes) - _NOTES_SHOWN:,} more" if notes[_NOTES_SHOWN:] else ""
        message = f"{found.label}: {'; '.join(notes[:_NOTES_SHOWN])}{more}"
        warnings.warn(message, DataWarning, stacklevel=3)
    parser.key_mapping  # noqa: B018 - refuses features that these records cannot fill
    return parser


def _redeclared(
    directory: Directory, declared: FeatureConnector, limits: Limits
) -> tuple[ForeignParser, list[str]]:
    """The parser for other features than the stored ones, and what the user should be told."""
    try:
        stored = stored_parser(directory, limits).features
    except (SchemaError, DatasetError, LimitError) as error:
        # Giving features is the way to open a directory whose own cannot be made.
        note = f"its own features cannot be compared with those given, since {error}"
        return ForeignParser(declared, limits, schema=_stored_places(directory, declared)), [note]
    comparison = compare(stored, declared, stored=True)
    _check_nesting(stored, declared)
    notes = comparison.notes + [
        f"the records have no {leaf.key!r} of that nesting, so it is read as empty lists"
        for leaf, above in slots(declared.root_layout)
        if above and isinstance(above[0], Repeated) and not above[0].optional
        if leaf.values_key(len(above)) not in stored.stored_kinds
    ]
    schema = replace(_stored_places(directory, stored), written_with=stored)
    parser = ForeignParser(declared, limits, schema=schema)
    reasons = _not_under_their_keys(parser) if schema.sources else {}
    reasons |= dict.fromkeys(comparison.changes, "is converted as it is read")
    return _marked(parser, reasons), notes


def _stored_places(directory: Directory, stored: FeatureConnector) -> InferredSchema:
    """Which features of a directory are feature lists."""
    if not (keys := stored_list_keys(directory.schema)):
        return InferredSchema()
    leaves = (leaf for leaf, _ in slots(stored.root_layout) if leaf.key in keys)
    sources = {leaf.key: Source(keys[leaf.key], leaf.kind, True) for leaf in leaves}
    return InferredSchema("sequence_example", sources)


def _check_nesting(stored: FeatureConnector, declared: FeatureConnector) -> None:
    """Refuses what would be read in other rows than its own, or as missing where it is not."""
    depths = {leaf.key: len(above) for leaf, above in slots(stored.root_layout)}
    for leaf, above in slots(declared.root_layout):
        # A tensor with several unknown sizes is stored beside its shape.
        has_shape = {f"{leaf.key}/shape", f"{leaf.key}/value"} <= depths.keys()
        if leaf.key not in depths and not has_shape:
            continue
        if leaf.values_key(len(above)) in stored.stored_kinds:
            is_wrong = len(above) > 1 and len(above) != depths.get(leaf.key, len(above))
        else:
            is_wrong = bool(above) and (not isinstance(above[0], Repeated) or above[0].optional)
        if is_wrong:
            raise SchemaError(
                f"feature {leaf.key!r} is stored with another nesting, so its values would be "
                "lost or put in other rows; write a copy with the new features"
            )


def _narrowed_pictures(inferred: FeatureConnector, declared: FeatureConnector) -> list[str]:
    return [
        f"{path!r} holds 16-bit images, of which a uint8 Image keeps the high byte; "
        "declare dtype='uint16' to keep all"
        for path, was, now in counterparts(inferred, declared, stored=True)
        if type(was) is type(now) is Image and was.dtype == "uint16" and now.dtype == "uint8"
    ]


def _not_under_their_keys(parser: ForeignParser) -> dict[str, str]:
    """By path, why a plain parse of an Example would not find a feature's values."""
    reasons = {}
    for mapped in parser.key_mapping.leaves:
        if mapped.source.key not in (mapped.leaf.key, mapped.leaf.values_key(len(mapped.above))):
            reasons[mapped.leaf.key] = f"is stored under the key {mapped.source.key!r}"
        elif mapped.source.is_feature_list:
            reasons[mapped.leaf.key] = IN_FEATURE_LIST
    return reasons


def _marked(parser: ForeignParser, reasons: Mapping[str, str]) -> ForeignParser:
    """The parser whose features know where its records hold them, and what a plain parse lacks."""
    leaves = parser.key_mapping.leaves if parser.schema.payload == "sequence_example" else ()
    places = {
        mapped.leaf.key: Place(mapped.source.key, mapped.source.is_feature_list)
        for mapped in leaves
    }

    def mark(path: str, feature: FeatureConnector) -> FeatureConnector:
        # One connector may be stored under several keys.
        keys = [path, *(leaf.key for leaf, _ in slots(feature.layout(path)))] if places else [path]
        reason = next(filter(None, map(reasons.get, keys)), None)
        if (reason, places.get(path)) == (feature._needs_its_dataset, feature._found_at):
            return feature
        marked = copy.copy(feature)
        marked._needs_its_dataset, marked._found_at = reason, places.get(path)
        return marked

    features = with_leaves(parser.features, mark)
    return parser if features is parser.features else replace(parser, features=features)


def has_schema(directory: Directory) -> bool:
    """Whether a directory declares its features."""
    return directory.schema is not None or bool(directory.tfds_features)


def stored_parser(directory: Directory, limits: Limits) -> Parser:
    """The parser for the features that a directory declares."""
    try:
        _check_size(directory.schema or directory.tfds_features, limits)
    except LimitError as error:
        error.file = str(directory.location)
        raise
    features = features_of(directory)
    if not (schema := _stored_places(directory, features)).sources:
        return Parser(features, limits, trusted=directory.schema is not None)
    schema = replace(schema, is_stored=True, whole=frozenset(features.stored_kinds))
    parser = ForeignParser(features, limits, schema=schema)
    return _marked(parser, _not_under_their_keys(parser))


def surveyed_parser(
    survey: Survey, is_complete: bool, overrides: Mapping[str, Any], **options: bool
) -> tuple[ForeignParser, list[str]]:
    """The parser for inferred features, and what the user should be told about them.

    The options are those of `infer`.
    """
    inference = infer_features(survey, **options)
    inference = with_overrides(inference, overrides, is_complete=is_complete)
    schema = InferredSchema(
        payload=survey.payload,
        sources=inference.sources,
        mixed=frozenset(survey.mixed),
        surveyed=survey.count,
        is_complete=is_complete,
        inferred=frozenset(inference.leaves) - inference.declared,
        whole=frozenset(inference.features.stored_kinds),
        unparsed=inference.unparsed,
    )
    parser = ForeignParser(inference.features, survey.limits, schema=schema)
    return parser, list(inference.notes.values())


def _check_size(schema: Any, limits: Limits) -> None:
    """Refuses a stored schema, ours or TFDS's, before any connector is made of it."""
    parents, connectors = set(), 0
    pending: list[tuple[Any, int, int]] = [(schema, 0, 0)]
    while pending:
        node, depth, parent = pending.pop()
        if isinstance(node, dict):
            if any(isinstance(node.get(n), str) for n in ("connector", "pythonClassName", "type")):
                if depth > limits.nesting_depth:
                    raise limits.refusal("nesting_depth", f"the features nest {depth} deep or more")
                connectors += 1
                parents.add(parent)
                depth, parent = depth + 1, connectors
            node = [value for name, value in node.items() if name != "stored_as"]
        if isinstance(node, list):
            pending += ((child, depth, parent) for child in node if isinstance(child, dict | list))
    if (leaves := connectors - len(parents) + 1) > limits.keys:
        raise limits.refusal("keys", f"the features have {leaves:,} keys")
