"""The two steps of `load`, for commands that need to see between them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..pipelines.discovery.find_files import Found, find
from ..pipelines.parsers.choose_parser import choose_parser
from ..pipelines.parsers.parser import Parser


def find_files(reading: Mapping[str, Any]) -> Found:
    """The files that the `reading_options` name."""
    found = find(reading["path"], reading["limits"], reading["storage_options"])
    found.warn_of_missing()
    return found


def parser_for(found: Found, reading: Mapping[str, Any]) -> Parser:
    """The parser for them, with the stored schema or an inferred one."""
    return choose_parser(
        found,
        reading["limits"],
        infer=reading["infer"],
        parse_tensors=reading["parse_tensors"],
        skip_damage=reading["on_damage"] == "skip",
    )
