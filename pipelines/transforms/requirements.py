"""What a model or a transform needs of features, and how features fall short of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from collections.abc import Sequence as ListLike
from typing import Any

import numpy as np

from ...features import ClassLabel, FeatureConnector, Sequence
from ...features.elements import (
    AxisKind,
    AxisType,
    ElementType,
    NeuralType,
    NeuralTypeComparisonResult,
    VoidType,
    as_axes,
)
from ...features.elements.axes import AxesLike
from ...features.elements.element_type import conflicts, frozen
from ...features.schema.dtypes import Shape, as_dtype, as_shape, dtype_name, is_float
from ...records.arguments import as_flag
from ...records.errors import SchemaError, UsageError
from ..feature_paths import may_be_missing, no_such_feature, paths_of

_FITS = (NeuralTypeComparisonResult.SAME, NeuralTypeComparisonResult.GREATER)
_FAMILIES: dict[Any, str] = {np.integer: "integer", np.floating: "float", np.number: "number"}


class RequirementError(SchemaError):
    """Features are not what a model or a chain of transforms needs.

    Attributes:
        problems: Every mismatch, as a feature's path and what is wrong with it.
    """

    problems: tuple[tuple[str, str], ...] = ()


def unmet(subject: str, problems: ListLike[tuple[str, str]]) -> RequirementError:
    """The error that lists `problems`."""
    count = f"{len(problems)} problem{'s' if len(problems) > 1 else ''}"
    lines = "".join(f"\n  {path!r}: {reason}" for path, reason in problems)
    error = RequirementError(f"the features do not fit {subject} ({count}):{lines}")
    error.problems = tuple(problems)
    return error


class Need:
    """What one feature must be. Whatever is left out is not checked.

    >>> from recordloom.features.elements import MFCCSpectrogramType
    >>> need = Need(MFCCSpectrogramType(), shape=(None, 13), dtype=np.floating)

    Args:
        element: The feature's element type must be this or derive from it, and agree with it on
            parameters and fields.
        shape: The shape of one value. `None` takes any size, but a fixed size refuses a feature
            whose size varies.
        dtype: A dtype, or `np.integer`, `np.floating` or `np.number`; or a tuple of these.
        axes: What each axis is. A leading batch axis is ignored.
        optional: Whether values may be missing.
    """

    def __init__(
        self,
        element: ElementType | None = None,
        *,
        shape: ListLike[int | None] | None = None,
        dtype: Any = None,
        axes: AxesLike | None = None,
        optional: bool = False,
    ) -> None:
        if element is not None and not isinstance(element, ElementType):
            raise UsageError(f"expected an instance of an element type, found {element!r}")
        self.element, self.optional = element, as_flag("optional", optional)
        self.shape = None if shape is None else as_shape(shape)
        dtypes = () if dtype is None else dtype if isinstance(dtype, tuple) else (dtype,)
        if dtype is not None and (not dtypes or not all(isinstance(d, Hashable) for d in dtypes)):
            raise UsageError(f"dtype must be a dtype or a tuple of some, not {dtype!r:.80}")
        self.dtypes = tuple(_FAMILIES.get(d) or dtype_name(as_dtype(d)) for d in dtypes)
        self.axes = None if axes is None else as_axes(axes)
        if self.axes and self.axes[0].kind is AxisKind.Batch:
            self.axes = self.axes[1:]

    def mismatches(self, feature: FeatureConnector) -> Iterator[str]:
        """Yields each way in which a feature falls short."""
        if may_be_missing(feature) and not self.optional:
            yield "expected a value in every example, found an optional feature"
        if not _element_fits(self.element, feature.element):
            assert self.element is not None
            found = feature.element.describe() if feature.element else "no element type"
            advice = "" if feature.element else " (declare it with element=)"
            yield f"expected {self.element.describe()}, found {found}{advice}"
        if isinstance(feature.shape, dict):
            if self.dtypes or self.shape is not None or self.axes is not None:
                yield f"expected an array, found a dict of {', '.join(feature.shape)}"
            return
        if self.dtypes and _names_of(feature.dtype).isdisjoint(self.dtypes):
            yield f"expected dtype {' or '.join(self.dtypes)}, found {dtype_name(feature.dtype)}"
        if self.shape is not None and not _shape_fits(self.shape, feature.shape):
            yield f"expected shape {self.shape}, found {feature.shape}"
        if self.axes is not None:
            yield from _axis_mismatches(self.axes, feature)


class _SameAs(Need):
    """The need that a connector stands for."""

    def __init__(self, wanted: FeatureConnector) -> None:
        super().__init__(
            wanted.element, shape=wanted.shape, dtype=wanted.dtype, optional=may_be_missing(wanted)
        )
        self.axes, self.item = wanted.axes, _item_of(wanted)

    def mismatches(self, feature: FeatureConnector) -> Iterator[str]:
        yield from super().mismatches(feature)
        wanted, found = self.item, _item_of(feature)
        if isinstance(wanted, ClassLabel) and wanted.num_classes is not None:
            count = found.num_classes if isinstance(found, ClassLabel) else None
            if count != wanted.num_classes:
                yield f"expected {wanted.num_classes} classes, found {count or 'no classes'}"
            elif wanted.has_names and isinstance(found, ClassLabel):
                pairs = enumerate(zip(wanted.names, found.names, strict=True))
                if differing := next(((at, a, b) for at, (a, b) in pairs if a != b), None):
                    yield "expected class {} to be {!r}, found {!r}".format(*differing)


def as_need(declared: Any) -> Need:
    """The need that an element type, a `NeuralType`, a connector, a dtype or `None` stands for."""
    if isinstance(declared, Need):
        return declared
    if declared is None or isinstance(declared, ElementType):
        return Need(declared)
    if isinstance(declared, NeuralType):
        return Need(declared.elements_type, axes=declared.axes, optional=declared.optional)
    if isinstance(declared, FeatureConnector) and not isinstance(declared.shape, dict):
        return _SameAs(declared)
    if isinstance(declared, type) and issubclass(declared, ElementType | FeatureConnector):
        raise UsageError(f"{declared.__name__} is a class; call it: {declared.__name__}()")
    try:
        return Need(dtype=declared)
    except (SchemaError, UsageError, TypeError):
        raise UsageError(
            "expected a Need, an element type, a NeuralType, the connector of one array, a dtype "
            f"or None, found {declared!r:.200}"
        ) from None


def require(features: FeatureConnector, needs: Mapping[str, Any] | FeatureConnector) -> None:
    """Raises a `RequirementError` that lists every way in which features fall short of needs."""
    if not hasattr(needs, "items"):
        raise UsageError(f"expected a dict from feature path to need, found {needs!r:.200}")
    known = paths_of(features)
    problems = []
    for path, declared in _flattened(needs, ""):
        try:
            need = as_need(declared)
        except UsageError as error:
            raise UsageError(f"the need for {path!r}: {error}") from None
        if path in known:
            problems += [(path, reason) for reason in need.mismatches(known[path].feature)]
        elif not (isinstance(declared, NeuralType) and declared.optional):
            problems.append((path, no_such_feature(path, known, len(problems))))
    if problems:
        raise unmet("what is required", problems)


def _flattened(needs: Any, path: str) -> Iterator[tuple[str, Any]]:
    prefix = f"{path}/" if path else ""
    if isinstance(needs, Mapping):
        for name, inner in needs.items():
            yield from _flattened(inner, f"{prefix}{name}")
    elif isinstance(needs, FeatureConnector) and isinstance(needs.shape, dict):
        for name, (_, feature) in paths_of(needs).items():
            if not isinstance(feature.shape, dict):
                yield prefix + name, feature
    else:
        yield path, needs


def _element_fits(wanted: ElementType | None, found: ElementType | None) -> bool:
    if wanted is None or isinstance(wanted, VoidType):
        return True
    return (
        found is not None
        and wanted.compare(found) in _FITS
        and not conflicts(wanted, found)
        and (wanted.fields is None or frozen(wanted.fields) == frozen(found.fields))
    )


def _names_of(dtype: np.dtype[Any]) -> set[str]:
    family = {"integer"} if dtype.kind in "iu" else {"float"} if is_float(dtype) else set()
    return {dtype_name(dtype), *family, *(["number"] if family or dtype.kind == "c" else [])}


def _shape_fits(wanted: Shape, found: Shape) -> bool:
    return len(wanted) == len(found) and all(
        size in (None, other) for size, other in zip(wanted, found, strict=True)
    )


def _axis_mismatches(wanted: tuple[AxisType, ...], feature: FeatureConnector) -> Iterator[str]:
    named = feature.axes or as_axes(["any"] * len(feature.shape))
    found = tuple(
        AxisType(axis.kind, axis.size if size is None else size)
        for axis, size in zip(named, feature.shape, strict=True)
    )
    if not _shape_fits(tuple(a.size for a in wanted), tuple(a.size for a in found)):
        yield f"expected axes {wanted}, found {found if feature.axes else feature.shape}"
    elif feature.axes is None and any(axis.kind is not AxisKind.Any for axis in wanted):
        yield f"expected axes {wanted}, found unnamed ones (name them with axes=)"
    elif not all(
        mine.kind is theirs.kind or AxisKind.Any in (mine.kind, theirs.kind)
        for mine, theirs in zip(wanted, found, strict=True)
    ):
        yield f"expected axes {wanted}, found {found}"


def _item_of(feature: FeatureConnector) -> FeatureConnector:
    return _item_of(feature.feature) if isinstance(feature, Sequence) else feature
