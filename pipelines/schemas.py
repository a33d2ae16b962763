"""Choosing the parser for files: from a stored schema, from the user's features, or inferred."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from ..features import as_connector
from ..features.inference import Survey, with_overrides
from ..features.inference import infer as infer_features
from ..features.tfds import features_of
from ..records.directory import Directory
from ..records.errors import DataWarning, LimitError, UsageError
from ..records.limits import Limits
from .finding import Found
from .foreign import Basis, ForeignParser, RawParser
from .parsers import Parser
from .sampling import survey_all, survey_sample

Infer = Literal["sample", "all"]

_NOTES_SHOWN = 5


def choose_parser(
    found: Found,
    limits: Limits,
    *,
    features: Any = None,
    overrides: Mapping[str, Any] | None = None,
    infer: Infer = "sample",
    skip_damage: bool = False,
) -> Parser:
    """The parser for the files. The options are those of `load`."""
    if infer not in ("sample", "all"):
        raise UsageError(f"infer must be 'sample' or 'all', not {infer!r}")
    if not isinstance(overrides, Mapping | None):
        raise UsageError(f"overrides must be a dict from key to feature, not {overrides!r}")
    if overrides and features is not None:
        raise UsageError("give features or overrides, not both")
    declared = None if features is None else as_connector(features)
    if found.directory is not None and has_schema(found.directory):
        if overrides:
            raise UsageError(
                f"overrides change an inferred schema, and {found.label} has a stored one; "
                "pass features= to read it in another way"
            )
        if declared is None:
            return stored_parser(found.directory, limits)
        return ForeignParser(declared, limits)
    if infer == "all":
        survey, is_complete = survey_all(found.files, limits, skip_damage=skip_damage), True
    else:
        survey, is_complete = survey_sample(found.splits, limits, skip_damage=skip_damage)
    if survey.payload == "other":
        return RawParser(found.label)
    parser, notes = surveyed_parser(survey, is_complete, overrides or {})
    if declared is not None:
        parser = replace(parser, features=declared, basis=replace(parser.basis, inferred=None))
    elif notes:
        more = f"; and {len(notes) - _NOTES_SHOWN:,} more" if notes[_NOTES_SHOWN:] else ""
        message = f"{found.label}: {'; '.join(notes[:_NOTES_SHOWN])}{more}"
        warnings.warn(message, DataWarning, stacklevel=3)
    parser.wiring  # noqa: B018 - refuses features that these records cannot fill
    return parser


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
    return Parser(features_of(directory), limits, trusted=directory.schema is not None)


def surveyed_parser(
    survey: Survey, is_complete: bool, overrides: Mapping[str, Any], *, forgiving: bool = False
) -> tuple[ForeignParser, list[str]]:
    """The parser for inferred features, and what the user should be told about them."""
    inference = infer_features(survey, forgiving=forgiving)
    inference = with_overrides(inference, overrides, is_complete=is_complete)
    basis = Basis(
        payload=survey.payload,
        sources=inference.sources,
        mixed=frozenset(survey.mixed),
        surveyed=survey.count,
        is_complete=is_complete,
        inferred=frozenset(inference.leaves) - inference.declared,
        whole=frozenset(inference.features.stored_kinds),
    )
    parser = ForeignParser(inference.features, survey.limits, basis=basis)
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
