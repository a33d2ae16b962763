"""Signs that a CSV file has a second reading: quotes that are text, or a header that is a row."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Sequence

from ...messages import brief
from ..options import option

_FILE_SUFFIX = re.compile(r"\w\.(jpe?g|png|gif|webp|bmp|tiff?|wav|flac|ogg|opus|mp3|txt)\Z", re.I)


class QuoteDoubt:
    """Watches for a file that gives other rows, and no error, if its quotes are plain text."""

    def __init__(self, delimiter: str, width: int) -> None:
        self._delimiter, self._width = delimiter, width
        ends = rf"{re.escape(delimiter)}\r\n"
        opening = rf'"(?<![^{ends}]")'
        self._patterns = {"joins the next line to this one": rf'{opening}(?:[^"\r\n]|"")*+[\r\n]'}
        # Between commas and semicolons, many programs quote cells that have no need of it.
        if delimiter not in ",;":
            self._patterns["is dropped"] = rf'{opening}[^"{ends}]++"(?![^{ends}])'
        self._found: dict[str, tuple[int, str]] = {}
        self._is_possible = True

    def see(self, text: str, above: int) -> None:
        """Looks at whole lines, which follow `above` others."""
        if not self._is_possible or '"' not in text:
            return
        lines = filter(str.strip, io.StringIO(text, newline=""))
        self._is_possible = all(line.count(self._delimiter) == self._width - 1 for line in lines)
        for effect, pattern in self._patterns.items() if self._is_possible else ():
            if effect not in self._found and (match := re.search(pattern, text)):
                before = io.StringIO(text[: match.start() + 1], newline="").readlines()
                self._found[effect] = above + len(before), match[0].rstrip()

    def warning(self, path: object) -> str | None:
        """What to say once all of the file has been seen."""
        for effect in self._patterns if self._is_possible else ():
            if effect in self._found:
                line, cell = self._found[effect]
                return (
                    f"{path}, line {line}: the quote that starts {brief(cell)} {effect}, though "
                    f"each line is a whole row as it stands; pass {option('quotes', False)} if "
                    "quotes are text"
                )
        return None


def name_like_its_cells(header: list[str], rows: Sequence[list[str]]) -> tuple[str, str] | None:
    """A name with the digits or the extension that its column's cells have, and one of those.

    >>> name_like_its_cells(["take-0", "Hello"], [["take-1", "Bye"], ["take-12", "Hi"]])
    ('take-0', 'take-1')
    """
    for at, name in enumerate(map(str.strip, header)):
        if (form := _form(name)) != name:
            cells = [row[at].strip() for row in rows if row[at].strip()]
            alike = [cell for cell in cells if _form(cell) == form]
            if 2 * len(alike) > len(cells):
                return name, alike[0]
    return None


def _form(cell: str) -> str:
    return "\0" if _FILE_SUFFIX.search(cell) else re.sub(r"\d+", "\1", cell)


def why_a_row(header: list[str], rows: Sequence[list[str]]) -> str | None:
    """A weaker sign: a name among its column's values, or two names that are one sentence."""
    for name, cells in zip(header, zip(*rows, strict=True), strict=False):
        if name.strip() and name in cells:
            return f"{brief(name)} is also a value below it"
    for name, following in itertools.pairwise(header):
        if name == following and " " in name.strip():
            return f"it has {brief(name)} twice"
    return None
