"""The addresses of views. Each holds all that is needed to show the view again."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from ..report.render import text_format
from ..report.render.panels import Distribution, Series
from ..report.stats.fields import Field
from ..sql.database import sql_name
from . import conditions


@dataclass(frozen=True)
class Choice:
    """Which examples are listed, and in what order."""

    split: str
    where: str = ""
    sort: str = ""

    def url(self, path: str = "/", **changes: Any) -> str:
        """The address of a view of them."""
        given = {k: v for k, v in (asdict(self) | changes).items() if v not in ("", None)}
        return f"{path}?{urlencode(given)}"

    def direction(self, path: str) -> str | None:
        """How they are sorted by a feature, in the words of `aria-sort`."""
        name = sql_name(path)
        return {name: "ascending", f"{name} DESC": "descending"}.get(self.sort)

    def next_sort(self, path: str) -> str:
        """The address that a click on a column leads to: upward, downward, then as stored."""
        name = sql_name(path)
        return self.url(sort={name: f"{name} DESC", f"{name} DESC": ""}.get(self.sort, name))


class Link(NamedTuple):
    """An address, and what it leads to."""

    url: str
    title: str


@dataclass(frozen=True)
class ChartLinks:
    """Where the parts of one feature's charts lead."""

    choice: Choice
    field: Field

    def of_value(self, value: Any) -> str | None:
        """The examples of a class."""
        where = conditions.of_values(self.field, [value])
        return where and self.choice.url(where=where)

    def of_missing(self) -> str:
        """The examples that lack the feature."""
        return self.choice.url(where=conditions.of_missing(self.field))

    def of_bins(self, panel: Distribution, series: Series) -> Iterator[Link | None]:
        """The examples in each bin of a histogram."""
        for low, high, share in zip(
            [None, *panel.edges], [*panel.edges, None], series.shares, strict=True
        ):
            if share and (where := conditions.of_range(self.field, panel.title, low, high)):
                title = f"{_range_in_words(low, high)}: {text_format.percent(share, 1)}"
                yield Link(self.choice.url(where=where), title)
            else:
                yield None


def _range_in_words(low: Any, high: Any) -> str:
    if low is None or high is None:
        return f"under {high}" if low is None else f"{low} or more"
    return str(low) if isinstance(low, int) and high == low + 1 else f"{low} to under {high}"
