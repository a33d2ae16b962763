"""What looks suspicious in a dataset."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ...builders.messages import counted
from ...features.label_map import LABEL_KEY, classes_of
from ..render.text_format import clip, listed, number, percent, quoted
from .collect import SplitSurvey, Survey
from .feature_stats import VALUES, FieldStatistics
from .fields import Field, Kind
from .histograms import extent

# Fewer values than this say nothing by being equal.
_LEAST_FOR_CONSTANT = 5
_IMBALANCE = 10
_LEAST_FOR_IMBALANCE = 50
# In a sample, a class counts as absent only where about this many of it were to be expected.
_LEAST_EXPECTED = 5
_FAULTS_QUOTED = 3
# A value that fills more of a split, and occurs this often, is a category or a placeholder.
_MOST_SHARE_OF_A_LEAK, _LEAST_FOR_CATEGORY = 0.05, 5
_LABEL_WORDS = {"label", "labels", "class", "classes", "category", "target"}
_MOST_UNDECLARED_CLASSES = 100


@dataclass(frozen=True)
class Finding:
    """Something in a dataset that deserves a look.

    Attributes:
        kind: A short name, such as `constant` or `absent class`.
        feature: The path of the feature concerned, or None.
        message: What was found.
        is_severe: Whether data is lost or is likely to break training.
    """

    kind: str
    feature: str | None
    message: str
    is_severe: bool = False
    # What it takes to find the examples: their splits, and the classes, hashes or fault at issue.
    _splits: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _values: tuple[Any, ...] = field(default=(), repr=False, compare=False)

    def about(self, splits: Iterable[str], values: Iterable[Any] = ()) -> Finding:
        """The same finding, which knows where its examples are."""
        return replace(self, _splits=tuple(splits), _values=tuple(values))

    def __str__(self) -> str:
        return self.message if self.feature is None else f"{self.feature}: {self.message}"


def findings_of(survey: Survey) -> list[Finding]:
    """All findings, the severe ones first."""
    found = [finding for split in survey.splits for finding in _of_split(split)]
    found += _duplicates(survey)
    found += _impossible_boxes(survey.splits)
    if survey.is_raw:
        message = "The records are not Examples or SequenceExamples, so each is shown as its bytes."
        found.append(Finding("not Examples", None, message))
    damage = [fault for split in survey.splits for fault in split.damage]
    for remark in survey.remarks:
        if not any(fault in remark for fault in damage):
            found.append(Finding("warning", None, clip(remark, 600)))
    for position, each in enumerate(survey.fields):
        statistics = [(split, split.statistics[position]) for split in survey.splits if split.read]
        found += _FieldCheck(each, statistics, holds_classes(survey, position)).findings()
    return sorted(found, key=lambda finding: not finding.is_severe)


def merged_counts(statistics: list[FieldStatistics]) -> Counter[Any] | None:
    """How often each value occurs in all splits, if values were counted."""
    merged = Counter[Any]()
    for stats in statistics:
        if stats.counts is None:
            return None
        merged.update(stats.counts)
    return merged


def holds_classes(survey: Survey, position: int) -> bool:
    """Whether a field is a label: by declaration, or by its name and its few distinct values."""
    field = survey.fields[position]
    if field.kind not in (Kind.NUMBER, Kind.TEXT):
        return field.kind is Kind.LABEL
    info = survey.dataset.info
    is_target = info and info.supervised_keys and info.supervised_keys[1] == field.path
    if not is_target and _LABEL_WORDS.isdisjoint(field.words[-2:]):
        return False
    counts = merged_counts(survey.statistics(position))
    return bool(counts and len(counts) <= min(_MOST_UNDECLARED_CLASSES, counts.total() // 2))


def value_name(field: Field, value: Any) -> str:
    """A counted value as text."""
    return field.class_name(value) if field.kind in (Kind.LABEL, Kind.IMAGE) else str(value)


def _of_split(split: SplitSurvey) -> Iterator[Finding]:
    for kind, faults in (("damage", split.damage), ("unreadable", split.mismatches)):
        for fault in faults[:_FAULTS_QUOTED]:
            yield Finding(kind, None, clip(fault, 600), True).about([split.name])
        if (more := len(faults) - _FAULTS_QUOTED) > 0:
            message = f"At least {more:,} more in {split.name}; `recordloom verify` lists them."
            yield Finding(kind, None, message, True).about([split.name])
    if split.total == 0 and not split.damage:
        yield Finding("empty split", None, f"{split.name} has no examples.", True)


def _duplicates(survey: Survey) -> Iterator[Finding]:
    for first, second in itertools.combinations(survey.splits, 2):
        known = set(first.fingerprints)
        if shared := [fingerprint for fingerprint in second.fingerprints if fingerprint in known]:
            share = f"{len(shared):,} of {counted(second.read, 'example')} read from {second.name}"
            message = f"Also in {first.name}, byte for byte: {share}."
            yield Finding("overlap", None, message, True).about([second.name], shared)
        for ours, theirs in zip(first.statistics, second.statistics, strict=True):
            # Whole records that are shared have been reported.
            leaked = _leaked(ours, theirs)
            if leaked.total() > len(shared) * theirs.count / max(second.read, 1):
                share = f"{leaked.total():,} of {counted(theirs.count, 'value')}"
                message = f"Also in {first.name}: {share} read from {second.name}."
                yield Finding("overlap", ours.field.path, message, True).about(
                    [second.name], leaked
                )


def _impossible_boxes(splits: list[SplitSurvey]) -> Iterator[Finding]:
    for key in dict.fromkeys(key for split in splits for key in split.box_faults):
        counts = [f"{s.box_faults[key]:,} in {s.name}" for s in splits if s.box_faults[key]]
        sample = ", in the sample" * any(split.is_sampled for split in splits)
        path, fault = key
        message = f"{fault}: {listed(counts, len(counts))}{sample}."
        names = (split.name for split in splits if split.box_faults[key])
        yield Finding("impossible box", path, message, True).about(names, [fault])


def _leaked(first: FieldStatistics, second: FieldStatistics) -> Counter[int]:
    """The hashes of the second split's long texts or media that the first has too."""
    too_common = max(_LEAST_FOR_CATEGORY, _MOST_SHARE_OF_A_LEAK * first.count)
    known = first.fingerprints
    return Counter({h: n for h, n in second.fingerprints.items() if 0 < known[h] < too_common})


class _FieldCheck:
    """The checks of one field, over the splits that have examples."""

    def __init__(
        self, field: Field, statistics: list[tuple[SplitSurvey, FieldStatistics]], has_classes: bool
    ) -> None:
        self._field, self._statistics, self._has_classes = field, statistics, has_classes
        self._counts = merged_counts([stats for _, stats in statistics])
        self._count = sum(stats.count for _, stats in statistics)
        is_sampled = any(split.is_sampled for split, _ in statistics)
        self._every = "every sampled example" if is_sampled else "every example"
        self._in_sample = " in the sample" if is_sampled else ""

    def findings(self) -> Iterator[Finding]:
        if not self._statistics:
            return
        yield from self._absence()
        yield from self._bad_values()
        if constant := self._constant():
            yield self._finding("constant", f"{constant}{self._in_sample}.")
        if self._has_classes and self._counts:
            yield from self._classes(self._counts)

    def _finding(self, kind: str, message: str, is_severe: bool = False) -> Finding:
        return Finding(kind, self._field.path, message, is_severe)

    def _of_classes(self, finding: Finding, codes: list[Any]) -> Finding:
        names = (s.name for s, t in self._statistics if any(c in (t.counts or ()) for c in codes))
        return finding.about(names, codes)

    def _where(self, names: list[str]) -> str:
        return f" of {listed(names)}" if len(names) < len(self._statistics) else ""

    def _absence(self) -> Iterator[Finding]:
        absent = [s.name for s, t in self._statistics if t.missing and t.missing == t.slots]
        empty = [s.name for s, t in self._statistics if not t.count and s.name not in absent]
        missing = sum(stats.missing for _, stats in self._statistics)
        slots = sum(stats.slots for _, stats in self._statistics)
        if absent:
            message = f"Missing from {self._every}{self._where(absent)}."
            yield self._finding("all missing", message, True).about(absent)
        elif 2 * missing > slots:
            yield self._finding("mostly missing", f"{percent(missing, slots)} of values missing.")
        if empty:
            yield self._finding(
                "always empty", f"Empty in {self._every}{self._where(empty)}."
            ).about(empty)

    def _bad_values(self) -> Iterator[Finding]:
        def most(stats: FieldStatistics, name: str) -> int:
            return max((getattr(measure, name) for measure in stats.measures.values()), default=0)

        def among(counts: list[int]) -> str:
            pairs = zip(counts, self._statistics, strict=True)
            places = [f"{count:,} in {split.name}" for count, (split, _) in pairs if count]
            return f"{listed(places, len(places))}{self._in_sample and ', in the sample'}."

        statistics = [stats for _, stats in self._statistics]
        checks = (
            ("NaN", "Values that are NaN", [most(t, "nans") for t in statistics], True),
            ("infinite", "Infinite values", [most(t, "infinities") for t in statistics], True),
            ("bad media", "Values that cannot be opened", [t.unreadable for t in statistics], True),
            ("empty box", "Boxes with no area", [t.flat_boxes for t in statistics], False),
        )
        for kind, what, counts, is_severe in checks:
            if any(counts):
                names = itertools.compress((split.name for split, _ in self._statistics), counts)
                yield self._finding(kind, f"{what}: {among(counts)}", is_severe).about(names)

    def _constant(self) -> str | None:
        read = sum(split.read for split, _ in self._statistics)
        if min(read, self._count) < _LEAST_FOR_CONSTANT:
            return None
        if self._counts is not None:
            if len(self._counts) > 1:
                return None
            if self._field.kind in (Kind.IMAGE, Kind.BYTES):
                return "Always the same bytes"
            name = value_name(self._field, *self._counts)
            if self._field.kind is Kind.NUMBER:
                return f"Always {name}"
            return f"Always {quoted(name)}" if name else "Always the empty string"
        measures = [stats.measures[VALUES] for _, stats in self._statistics]
        ends = extent(measures)
        if ends and ends[0] == ends[1] and not any(m.nans or m.infinities for m in measures):
            return f"Always {number(ends[0])}"
        return None

    def _classes(self, counts: Counter[Any]) -> Iterator[Finding]:
        declared = self._field.feature.num_classes if self._field.kind is Kind.LABEL else None
        if declared is not None:
            ids = classes_of(self._field.feature) if self._field.path == LABEL_KEY else None
            known = ids or range(declared)
            if strays := sorted(code for code in counts if code != -1 and code not in known):
                message = f"No class has the index {listed(list(map(str, strays)))}."
                yield self._of_classes(self._finding("unknown class", message, True), strays)
            counts = Counter({code: n for code, n in counts.items() if code in known})
            if counts and (unused := len(known) - len(counts)):
                codes = itertools.islice((c for c in known if c not in counts), 3)
                message = (
                    f"No example{self._in_sample} of {unused:,} of the {len(known):,} classes: "
                )
                yield self._finding("unused class", message + self._names(list(codes), unused))
        for split, stats in self._statistics:
            if stats.counts:
                yield from self._absent_classes(split, stats.counts, counts)
        if len(counts) > 1:
            (common, most), *_, (rare, least) = counts.most_common()
            if most >= max(_IMBALANCE * least, _LEAST_FOR_IMBALANCE):
                many, few = (quoted(value_name(self._field, code)) for code in (common, rare))
                message = f"{many} ({most:,}) is {most / least:,.0f} times as common as {few}"
                finding = self._finding("imbalance", f"{message} ({least:,}){self._in_sample}.")
                yield self._of_classes(finding, [rare])

    def _absent_classes(
        self, split: SplitSurvey, own: Counter[Any], everywhere: Counter[Any]
    ) -> Iterator[Finding]:
        if self._field.kind is Kind.LABEL and own.keys() == {-1}:
            message = f"No label in {split.name}{self._in_sample}."
            yield self._finding("unlabelled", message).about([split.name], [-1])
            return
        least = 0.0
        if split.is_sampled:
            least = _LEAST_EXPECTED * (everywhere.total() - own.total()) / own.total()
        if absent := [c for c, n in everywhere.most_common() if c not in own and n >= least]:
            where = f"The sample of {split.name}" if split.is_sampled else split.name
            lacking = f"{counted(len(absent), 'class')} found in other splits"
            names = self._names(absent[:3], len(absent))
            finding = self._finding("absent class", f"{where} lacks {lacking}: {names}")
            yield self._of_classes(finding, absent)

    def _names(self, codes: list[Any], count: int) -> str:
        names = [quoted(value_name(self._field, code)) for code in codes]
        return listed(names + [f"{count - len(names):,} more"] * (count > len(names))) + "."
