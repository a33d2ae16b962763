"""Putting a report together as HTML."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import jinja2

from ..._version import __version__
from ...builders.messages import counted
from ...features import FeatureConnector
from ...pipelines import Dataset
from ..stats.collect import Survey
from ..stats.fields import Field, fields_of
from ..stats.findings import Finding
from . import text_format
from .cards import Gallery
from .panels import Section, section_of

# Control characters, halves of surrogate pairs, and overrides of the direction of writing.
_UNPRINTABLE = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]"
)


@dataclass(frozen=True)
class PageLimits:
    """How much a page may hold.

    Attributes:
        charts: The features that get charts, times the splits.
        bars: The bars in all tables of classes.
        card_bytes: About how much all cards may take.
    """

    charts: int
    bars: int
    card_bytes: int
    findings: int
    schema_rows: int


FILE = PageLimits(charts=3_000, bars=12_000, card_bytes=6_000_000, findings=500, schema_rows=3_000)
CELL = PageLimits(charts=120, bars=1_000, card_bytes=1_000_000, findings=50, schema_rows=200)
# The cards of a file may take so much, where their number was asked for.
ASKED_CARD_BYTES = 100_000_000
_LEAST_CLASSES, _MOST_CLASSES = 4, 1_000


def report_html(survey: Survey, findings: list[Finding], gallery: Gallery, room: PageLimits) -> str:
    """A report as one element, with its styles."""
    sections = sections_of(survey, findings, room)
    splits = survey.splits + survey.skipped
    return _render(
        "report.html",
        title=title_of(survey.dataset),
        dataset=survey.dataset,
        survey=survey,
        all_splits=splits,
        total=_sum([split.total for split in splits]),
        nbytes=_sum([split.nbytes for split in splits]),
        findings=findings,
        gallery=gallery,
        sections=sections if any(split.read for split in splits) else [],
        fields=survey.fields,
        room=room,
        links=room is FILE,
    )


def sections_of(survey: Survey, findings: list[Finding], room: PageLimits) -> list[Section]:
    """The charts of as many features as there is room for."""
    by_feature: defaultdict[str | None, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_feature[finding.feature].append(finding)
    filled = max(sum(split.read > 0 for split in survey.splits), 1)
    # Where not every feature fits, those with findings do.
    ranked = sorted(enumerate(survey.fields), key=lambda pair: pair[1].path not in by_feature)
    charted = sorted(ranked[: room.charts // filled], key=lambda pair: pair[0])
    classes = min(max(room.bars // (filled * len(charted) or 1), _LEAST_CLASSES), _MOST_CLASSES)
    return [section_of(survey, at, by_feature[field.path], classes) for at, field in charted]


def document_html(title: str, body: str) -> str:
    """A whole page around the result of `report_html`."""
    return _render("document.html", title=title, body=body)


def features_html(features: FeatureConnector) -> str:
    """A schema as one element, with its styles."""
    return _render("features.html", features=features, fields=fields_of(features), room=CELL)


def title_of(dataset: Dataset) -> str:
    """The dataset's name, or that of its file."""
    info, path = dataset.info, dataset.path
    return info.name if info else path.rstrip("/").rpartition("/")[2] or path


def _sum(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _details(field: Field) -> list[str]:
    """What a declaration says beyond its connector, dtype and shape."""
    feature = field.feature
    details = ["optional"] * field.optional
    if classes := getattr(feature, "num_classes", None):
        details.append(counted(classes, "class"))
    if box_format := getattr(feature, "bbox_format", None):
        details.append(box_format.value)
    elif feature.element is not None:
        details.append(feature.element.describe())
    return details


def _printable(value: Any) -> Any:
    if type(value) is not str:
        return value
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], value)


def _render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(**values)


@functools.cache
def environment() -> jinja2.Environment:
    """The templates of the report, and the filters that they use."""
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {
        "clip": text_format.clip,
        "counted": counted,
        "percent": text_format.percent,
        "grouped": "{:,}".format,
        "details": _details,
    }
    made.globals["version"] = __version__
    return made
