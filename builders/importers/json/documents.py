"""A JSON file that is one object: where its rows are, and what else it may be."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....records.errors import SourceError
from ...messages import brief, some
from ..options import option
from .column_type import MOST_DEPTH

_ABSENT = object()


def rows_under(field: str, document: Any, path: Path) -> list[Any]:
    """The list at a key, or at a path of keys such as `result/items`."""
    if not isinstance(document, dict):
        raise SourceError(f"{path} is not one object, so leave out {option('field', field)}")
    value = document
    for key in [field] if field in document else field.split("/"):
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    if isinstance(value, list):
        return value
    problem = "is not there" if value is _ABSENT else f"holds {brief(value)}, which is no list"
    raise SourceError(f"{path}: the field {field!r} {problem}; the file is {describe(document)}")


def lists_of_objects(document: dict[str, Any], depth: int = 0) -> Iterator[tuple[str, int]]:
    """The path and the length of each list that could be the rows."""
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield key, len(value)
        elif isinstance(value, dict) and depth < MOST_DEPTH:
            yield from ((f"{key}/{path}", n) for path, n in lists_of_objects(value, depth + 1))


def describe(document: dict[str, Any]) -> str:
    """What an object seems to be, and how to import that."""
    if lists := dict(lists_of_objects(document)):
        longest = max(lists, key=lists.__getitem__)
        return (
            f"one object that seems to hold its rows under {some(lists)}; pass "
            f"{option('field', longest)} to import the {lists[longest]:,} there"
        )
    seems = ""
    if document and all(isinstance(value, list | dict) for value in document.values()):
        seems = ", which seem to name columns or rows"
    return (
        f"one object with the keys {some(document)}{seems}, and no list of objects for "
        f"{option('field', 'KEY')} to name; a table is one object a line, or one array of objects"
    )
