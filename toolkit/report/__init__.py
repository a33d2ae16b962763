"""A dataset as one page of HTML. What draws it is imported when a report is first made."""

from __future__ import annotations

import functools
import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..builders.messages import warn
from ..caught_warnings import collecting_warnings
from ..features import FeatureConnector
from ..pipelines import Dataset, load
from ..pipelines.discovery.find_files import Paths
from ..records.arguments import as_count, require_kind
from ..records.errors import DamageError, UsageError

if TYPE_CHECKING:
    from .render.cards import Gallery
    from .stats.collect import Survey
    from .stats.findings import Finding

DEFAULT_SAMPLE = 20_000
_SAMPLE_IN_A_CELL = 2_000
_EXAMPLES_IN_A_CELL = 4


class Report:
    """What `show` found. In Jupyter it displays as its page does.

    Attributes:
        findings: What looks suspicious, the severe things first. Each has a `kind`, a `feature`,
            a `message` and `is_severe`.
        is_sampled: Whether some examples were not read.
    """

    def __init__(self, survey: Survey) -> None:
        from .stats.findings import findings_of

        self._survey = survey
        self.findings: list[Finding] = findings_of(survey)
        self.is_sampled = bool(survey.skipped) or any(s.is_sampled for s in survey.splits)

    def __repr__(self) -> str:
        return f"<Report of {self._survey.dataset.path!r}, findings: {len(self.findings)}>"

    @functools.cached_property
    def _gallery(self) -> Gallery:
        from .render import cards, page

        is_asked = self._survey.asked is not None
        room = page.ASKED_CARD_BYTES if is_asked else page.FILE.card_bytes
        return cards.gallery_of(self._survey, room)

    @functools.cached_property
    def html(self) -> str:
        """The whole page. It has no script, and loads nothing."""
        from .render import page

        body = page.report_html(self._survey, self.findings, self._gallery, page.FILE)
        return page.document_html(page.title_of(self._survey.dataset), body)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page to a local `.html` file, replacing one that is there."""
        file = _page_path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(self.html.encode())

    def _repr_html_(self) -> str:
        from .render import cards, page

        gallery = cards.gallery_of(self._survey, page.CELL.card_bytes)
        return page.report_html(self._survey, self.findings, gallery, page.CELL)


def show(
    source: Dataset | Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    sample: int = DEFAULT_SAMPLE,
    examples: int | None = None,
    **options: Any,
) -> Report:
    """Describes a dataset: its schema, statistics, examples, and what looks suspicious.

    Args:
        source: A dataset, or anything that `load` opens. Unless a split is chosen, all are
            compared. Damage is skipped and reported.
        out: An HTML file to save the report as.
        sample: The most examples to read from each split. Fewer are read if they are large.
        examples: How many of each split to display. By default 4, or 8 if there is one split.
        **options: For `load`, such as `split`, if `source` is not yet a dataset.
    """
    from .stats.collect import survey

    sample = as_count("sample", sample, 1)
    examples = (
        None if examples is None else as_count("examples", 0 if examples is False else examples, 0)
    )
    out = None if out is None else _page_path(out)
    if isinstance(source, Dataset) and options:
        raise UsageError(f"the dataset is already loaded, so {', '.join(options)} cannot apply")
    if options.get("on_damage") == "raise":
        warn('show reports damage and skips it, so on_damage="raise" has no effect')
    dataset, remarks = (source, []) if isinstance(source, Dataset) else _load(source, options)
    report = Report(survey(dataset, sample=sample, examples=examples, remarks=remarks))
    if out is not None:
        report.save(out)
    return report


def _load(path: Paths, options: dict[str, Any]) -> tuple[Dataset, list[str]]:
    """The dataset, and what `load` warned of. Skipping is slow, so it is the second attempt."""
    known = [name for name in inspect.signature(load).parameters if name != "path"]
    for name in options.keys() - known:
        raise UsageError(f"show has no option {name!r}; it passes on {', '.join(known)} to load")
    if isinstance(options.get("split"), list | tuple):
        raise UsageError("show takes one split, or compares all; join several as in 'train+test'")
    with collecting_warnings() as remarks:
        try:
            dataset = load(path, **options)
        except DamageError:
            options["on_damage"] = "skip"
            dataset = load(path, **options)
    return dataset, list(dict.fromkeys(remarks))


def _page_path(path: str | os.PathLike[str]) -> Path:
    require_kind("the path of a report", path, str | os.PathLike, "a path")
    # With its arguments swapped or mistyped, a command must not write over a data file.
    if Path(path).suffix.lower() not in (".html", ".htm") or "://" in str(path):
        raise UsageError(f"a report is saved as a local file that ends in .html, not {str(path)!r}")
    if (file := Path(path).expanduser()).is_dir():
        raise UsageError(f"a report is saved as a file, and {str(path)!r} is a folder")
    return file


def html_for_jupyter(shown: Dataset | FeatureConnector) -> str:
    """A dataset or a schema as the output of a cell."""
    from .render import page

    if isinstance(shown, Dataset):
        return show(shown, sample=_SAMPLE_IN_A_CELL, examples=_EXAMPLES_IN_A_CELL)._repr_html_()
    return page.features_html(shown)
