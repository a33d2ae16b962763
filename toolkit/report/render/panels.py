"""Each feature's statistics as charts that set the splits side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...builders.messages import counted
from ..stats.collect import Survey
from ..stats.feature_stats import VALUES
from ..stats.fields import Field, Kind
from ..stats.findings import Finding, holds_classes, merged_counts, value_name
from ..stats.histograms import Measure, extent, histograms
from . import svg, text_format

_MOST_CATEGORIES = 12
_LONGEST_CATEGORY = 80
_COMMONEST_TEXTS = 6


@dataclass(frozen=True)
class Series:
    """One split's histogram, as an SVG path and as the share of each bin, and its range."""

    split: int
    path: str
    shares: list[float]
    low: str
    mean: str
    high: str


@dataclass(frozen=True)
class Distribution:
    """A histogram for each split on one axis. With no series, every value is `left`."""

    title: str
    series: list[Series]
    left: str
    right: str = ""
    edges: Sequence[Any] = ()


@dataclass(frozen=True)
class Bar:
    """How often one value occurs in one split. `length` is in percent of the longest bar."""

    count: int
    share: str
    length: float


@dataclass(frozen=True)
class Balance:
    """The commonest values, each with its name and a bar for every split."""

    title: str
    rows: list[tuple[Any, str, list[Bar]]]
    left_out: int


@dataclass(frozen=True)
class Section:
    """Everything that the page says about one feature.

    Attributes:
        missing: Each split's missing rate, or nothing if no value is missing.
        facts: Short remarks, such as the number of distinct values.
    """

    field: Field
    findings: list[Finding]
    missing: list[tuple[int, str, float]]
    facts: list[str]
    balance: Balance | None
    distributions: list[Distribution]


def section_of(survey: Survey, position: int, findings: list[Finding], most_rows: int) -> Section:
    """The section of one field, whose table of classes has `most_rows` at most."""
    field = survey.fields[position]
    statistics = {at: s.statistics[position] for at, s in enumerate(survey.splits) if s.read}
    counts = merged_counts(list(statistics.values()))
    facts, balance, charted = [], None, set()
    if counts:
        facts.append(f"{len(counts):,} distinct")
        own = [stats.counts or Counter() for stats in statistics.values()]
        has_classes = holds_classes(survey, position)
        is_categorical = has_classes or _is_categorical(field, counts)
        if is_categorical:
            balance = _balance("Classes" if has_classes else VALUES, field, own, most_rows)
            charted = {VALUES, "Characters"}
        elif field.kind is Kind.TEXT and 2 * len(counts) <= counts.total():
            balance = _balance("Commonest values", field, own, min(_COMMONEST_TEXTS, most_rows))
    if masks := sum(stats.masks for stats in statistics.values()):
        facts.append(f"classes from {counted(masks, 'mask')}")
        balance = _balance("Pixels", field, [t.pixels for t in statistics.values()], most_rows)
    missing = []
    if any(stats.missing for stats in statistics.values()):
        for at, stats in statistics.items():
            share = 100 * stats.missing / max(stats.slots, 1)
            missing.append((at, text_format.percent(stats.missing, stats.slots), share))
    titles = dict.fromkeys(title for stats in statistics.values() for title in stats.measures)
    distributions = [
        _distribution(title, {at: stats.measures[title] for at, stats in statistics.items()})
        for title in sorted(titles, key=lambda title: title.startswith("Items"))
        if title not in charted
    ]
    return Section(field, findings, missing, facts, balance, list(filter(None, distributions)))


def _is_categorical(field: Field, counts: Counter[Any]) -> bool:
    if field.kind is Kind.TEXT:
        is_few = len(counts) <= min(_MOST_CATEGORIES, counts.total() // 2)
        return is_few and max(map(len, counts)) <= _LONGEST_CATEGORY
    return field.kind is Kind.NUMBER and field.dtype == "bool"


def _balance(title: str, field: Field, by_split: list[Counter[Any]], most: int) -> Balance:
    counts = sum(by_split, Counter[Any]())
    values = [value for value, _ in counts.most_common(most)]
    if len(counts) <= _MOST_CATEGORIES and field.kind is not Kind.TEXT:
        values.sort()
    splits = [(own, max(own.total(), 1)) for own in by_split]
    longest = max(own[value] / total for own, total in splits for value in values)

    def bar(count: int, total: int) -> Bar:
        return Bar(
            count, text_format.percent(count, total), round(100 * count / total / longest, 1)
        )

    rows = [
        (v, value_name(field, v), [bar(own[v], total) for own, total in splits]) for v in values
    ]
    return Balance(title, rows, len(counts) - len(rows))


def _distribution(title: str, measures: dict[int, Measure]) -> Distribution | None:
    ends = extent(list(measures.values()))
    if ends is None:
        return None
    if ends[0] == ends[1]:
        return Distribution(title, [], text_format.number(ends[0]))
    drawn = histograms(list(measures.values()), *ends)
    series = []
    for (split, measure), shares in zip(measures.items(), drawn.shares, strict=True):
        figures = (measure.low, measure.mean, measure.high)
        words = (
            [text_format.number(f, drawn.digits) for f in figures]
            if measure.count
            else ["\N{EN DASH}"] * 3
        )
        series.append(Series(split, svg.bars(shares), shares.tolist(), *words))
    return Distribution(title, series, drawn.left, drawn.right, drawn.edges)
