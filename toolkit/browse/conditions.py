"""The SQL condition that finds the examples behind a class, a bar of a histogram or a finding."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..features.label_map import LABEL_KEY
from ..features.schema.dtypes import is_text
from ..report.render.image_annotations import BoxSource, box_sources
from ..report.stats import impossible_boxes
from ..report.stats.feature_stats import VALUES, list_title
from ..report.stats.fields import Field, Kind
from ..report.stats.findings import Finding
from ..sql.columns import DAMAGE, RECORD, built_in
from ..sql.database import sql_name
from ..sql.measures import depth_of, measures_of

# Takes the SQL for one value, and gives a condition on it.
Test = Callable[[str], str]

_MOST_LISTED = 100
_MEASURES = {
    "Width": "width",
    "Height": "height",
    "Seconds": "seconds",
    "Samples": "samples",
    "Sample rate": "sample_rate",
}


def of_values(field: Field, values: Sequence[Any]) -> str | None:
    """The examples that hold one of some classes, numbers or texts."""
    if field.kind not in (Kind.LABEL, Kind.NUMBER, Kind.TEXT) or _is_struct(field):
        return None
    if field.kind is Kind.LABEL:
        # Names read better, unless one stands for several classes or for none.
        names = list(getattr(field.feature, "names", None) or [])
        if all(0 <= code < len(names) and names.count(names[code]) == 1 for code in values):
            values = [names[code] for code in values]
    is_bytes = field.kind is Kind.TEXT and not is_text(field.feature.dtype)
    literals = [f"encode({_literal(v)})" if is_bytes else _literal(v) for v in values]
    return _among(sql_name(field.path), len(field.shape), literals)


def of_range(field: Field, title: str, low: Any, high: Any) -> str | None:
    """The examples in one bin of the histogram with this title. An end that is None is open."""

    def test(value: str) -> str:
        if isinstance(low, int) and high == low + 1:
            return f"{value} = {low}"
        ends = [f"{value} >= {low}"] * (low is not None) + [f"{value} < {high}"] * (
            high is not None
        )
        # To DuckDB, NaN is the greatest number.
        is_open = None in (low, high) and isinstance(low or high or 0.0, float)
        return " AND ".join(ends + [f"isfinite({value})"] * is_open)

    name, depth, lists = sql_name(field.path), len(field.shape), len(field.lists)
    if (measure := _MEASURES.get(title.partition(",")[0], "")) in measures_of(field):
        return _any(f"{name}.{measure}", depth_of(field), test)
    if _is_struct(field) and (axis := re.fullmatch(r"Size of axis (\d+)", title)):
        return _any(name, lists, lambda value: test(f"{value}.shape[{int(axis[1]) + 1}]"))
    if title in (VALUES, "Magnitudes"):
        return _any_number(field, test)
    if title in ("Characters", "Bytes") and not _is_struct(field):
        length = "length({})" if is_text(field.feature.dtype) else "length(try(decode({})))"
        length = "octet_length({})" if title == "Bytes" else length
        return _any(name, depth, lambda value: test(length.format(value)))
    if (level := _list_level(field, title)) is not None:
        return _any(name, level, lambda value: test(f"len({value})"))
    return None


def of_missing(field: Field) -> str:
    """The examples that lack a feature, or an item of it."""
    name = sql_name(field.path)
    levels = range(len(field.lists) + 1)
    return " OR ".join(_any(name, depth, "{} IS NULL".format) for depth in levels)


def of_damage(fields: list[Field]) -> str:
    """The records that cannot be read."""
    return f"{_built_in(DAMAGE, fields)} IS NOT NULL"


def _built_in(name: str, fields: list[Field]) -> str:
    return built_in(name, {key for field in fields for key in field.keys[:1]})


def of_finding(finding: Finding, fields: list[Field]) -> str | None:
    """The examples that a finding is about, if it is about some."""
    if finding.kind in ("damage", "unreadable"):
        return of_damage(fields)
    hashes = list(map(str, finding._values[:_MOST_LISTED]))
    if finding.kind == "overlap" and finding.feature is None:
        return _among(f"{_built_in(RECORD, fields)}.hash", 0, hashes)
    if finding.kind == "impossible box":
        for source in box_sources(fields):
            if finding.feature in (path := source.fields[0].path, path.rpartition("/")[0]):
                return _of_boxes(source, *finding._values)
    field = next((field for field in fields if field.path == finding.feature), None)
    if field is None:
        return None
    name, depth, measures = sql_name(field.path), len(field.shape), measures_of(field)
    match finding.kind:
        case "all missing" | "mostly missing":
            return of_missing(field)
        case "NaN" | "infinite":
            function = "isnan" if finding.kind == "NaN" else "isinf"
            return _any_number(field, lambda value: f"{function}({value})")
        case "bad media":
            measure = "samples" if field.kind is Kind.AUDIO else "width"
            unread = _any(f"{name}.{measure}", depth_of(field), "{} IS NULL".format)
            return f"{name} IS NOT NULL AND {unread}" if field.optional else unread
        case "empty box":
            return _either(field, ["width", "height"], "{} <= 0".format)
        case "overlap" if "hash" in measures:
            return _among(f"{name}.hash", depth, hashes)
        case "unknown class" | "unlabelled" | "absent class" | "imbalance":
            return of_values(field, finding._values[:_MOST_LISTED])
        case "constant" | "always empty":
            return f"{name} IS NOT NULL"
    return None


def suggested(fields: list[Field]) -> str:
    """A condition that suits these features, to show what one looks like."""
    labels = (of_values(field, [0]) for field in fields if field.kind is Kind.LABEL)
    tests = [*itertools.islice(filter(None, labels), 1)]
    tests += [f"{key} > 1" for key in itertools.islice(sort_keys(fields), 1)]
    return " AND ".join(tests) or "index < 100"


def sort_keys(fields: list[Field]) -> Iterator[str]:
    """The numbers that an example has one of: sizes of media and of lists, and plain features."""
    sizes = {Kind.IMAGE: ["width", "height"], Kind.AUDIO: ["seconds"]}
    for field in (field for field in fields if not field.lists):
        yield from (f"{sql_name(field.path)}.{size}" for size in sizes.get(field.kind, []))
    lists = dict.fromkeys(field.list_paths[0] for field in fields if field.lists)
    yield from (f"len({sql_name(path)})" for path in lists if path)
    for field in (field for field in fields if not field.shape):
        if field.kind is Kind.TEXT:
            yield f"length({sql_name(field.path)})"
        elif field.kind is Kind.NUMBER and field.feature.dtype.kind in "iuf":
            yield sql_name(field.path)


def _of_boxes(source: BoxSource, fault: str) -> str:
    first, outside = source.fields[0], "{} NOT BETWEEN 0 AND 1".format
    if first.kind is Kind.BOX:
        if fault == impossible_boxes.REVERSED:
            return _either(first, ["width", "height"], "{} < 0".format)
        return _either(first, ["xmin", "ymin", "xmax", "ymax"], outside)

    def listed(field: Field) -> str:
        name = sql_name(field.path)
        return _flattened(name, len(field.shape)) if field.shape else f"[{name}]"

    corners = list(map(listed, source.fields))
    if fault == impossible_boxes.REVERSED:
        return _any(
            f"list_zip({', '.join(corners)})", 1, "{0}[3] < {0}[1] OR {0}[4] < {0}[2]".format
        )
    if fault == impossible_boxes.OUTSIDE:
        return _any(" || ".join(corners), 1, outside)
    labels = [listed(label) for label in source.labels if label.path == LABEL_KEY]
    others = corners[1:] if fault == impossible_boxes.UNEVEN else labels
    return " OR ".join(f"ifnull(len({corners[0]}), 0) != ifnull(len({o}), 0)" for o in others)


def _either(box: Field, measures: list[str], test: Test) -> str:
    return " OR ".join(_any(f"{sql_name(box.path)}.{m}", len(box.lists), test) for m in measures)


def _list_level(field: Field, title: str) -> int | None:
    """How many lists lie around those whose lengths a histogram shows."""
    if title.startswith("Items"):
        return next(n for n in range(len(field.lists)) if list_title(field, n) == title)
    if title in ("Length", "Frames") or title.startswith("Size of axis"):
        return len(field.lists) + (field.feature.shape.index(None) if title != "Frames" else 0)
    return None


def _is_struct(field: Field) -> bool:
    """A tensor with several sizes that vary has its `data` beside its `shape`."""
    return field.kind is not Kind.VIDEO and field.feature.shape.count(None) > 1


def _any_number(field: Field, test: Test) -> str:
    """Whether any of a feature's numbers passes. A complex one is taken as its magnitude."""

    def passes(z: str) -> str:
        return test(_magnitude(z) if field.feature.dtype.kind == "c" else z)

    name = sql_name(field.path)
    if _is_struct(field):
        return _any(name, len(field.lists), lambda tensor: _any(f"{tensor}.data", 1, passes, "y"))
    return _any(name, len(field.shape), passes)


def _among(column: str, depth: int, literals: Sequence[str]) -> str:
    if len(literals) == 1:
        only = literals[0]
        return f"{only} IN {_flattened(column, depth)}" if depth else f"{column} = {only}"
    listed = ", ".join(literals)
    if depth:
        return f"list_has_any({_flattened(column, depth)}, [{listed}])"
    return f"{column} IN ({listed})"


def _any(column: str, depth: int, test: Test, item: str = "x") -> str:
    """Whether any value passes, inside so many levels of lists."""
    if not depth:
        return test(column)
    return f"list_bool_or([{test(item)} FOR {item} IN {_flattened(column, depth)}])"


def _flattened(column: str, depth: int) -> str:
    return "flatten(" * (depth - 1) + column + ")" * (depth - 1)


def _literal(value: Any) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    # A box of one line would drop control characters.
    parts = re.split(r"([\0-\x1f])", value.replace("'", "''"))
    pieces = [f"chr({ord(part)})" if at % 2 else f"'{part}'" for at, part in enumerate(parts)]
    return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"


def _magnitude(z: str) -> str:
    """That of a complex number. The squares of its parts could overflow, or vanish."""
    real, imag = f"abs({z}.real)", f"abs({z}.imag)"
    return f"greatest({real}, {imag}) * sqrt(1 + least({real} / {imag}, {imag} / {real}, 1) ** 2)"
