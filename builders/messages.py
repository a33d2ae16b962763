"""Wording counts, sizes and names for people, and giving warnings."""

from __future__ import annotations

import itertools
import reprlib
import sys
import traceback
import warnings
from collections.abc import Iterable
from typing import Any

from ..records.errors import DataWarning

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80
brief = _brief.repr


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as `1 shard` or `2 shards`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"


def some(names: Iterable[Any], most: int = 5) -> str:
    """The first few of many names.

    >>> some("abcd", 2)
    "'a', 'b' and 2 more"
    """
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(brief, names[:most])) + more


def format_size(size: float) -> str:
    """A number of bytes, for people.

    >>> format_size(1_234_567)
    '1.2 MB'
    """
    from jinja2.filters import do_filesizeformat

    return do_filesizeformat(size)


def warn(message: str) -> None:
    """Gives a `DataWarning` that points at the user's own call."""
    frames = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    own = itertools.takewhile(lambda name: name.startswith("recordloom."), modules)
    warnings.warn(message, DataWarning, stacklevel=len(list(own)) + 1)
