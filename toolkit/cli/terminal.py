"""Writing to a terminal. File names, keys and values come from data, and may hold anything."""

from __future__ import annotations

import json
import sys
from typing import Any


def printable(text: str) -> str:
    r"""One line of text, with control and invisible characters as Python's escapes.

    >>> print(printable("café\x1b[2J\n"))
    café\x1b[2J\n
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: object = "", *, err: bool = False) -> None:
    """Prints text of one or more lines to standard output or, with `err`, to standard error."""
    lines = map(printable, str(text).split("\n"))
    print(*lines, sep="\n", file=sys.stderr if err else sys.stdout)


def say_json(value: Any, *, indent: int | None = None) -> None:
    """Prints strict JSON. Letters of any script stay readable, and controls are escaped."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    print(text)


def examples(*commands: str) -> str:
    """The end of a command's help, which click leaves unwrapped."""
    return "\n  ".join(["\b\nExamples:", *commands])
