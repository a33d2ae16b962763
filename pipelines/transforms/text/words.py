"""Transforms between strings and a vocabulary."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ....features.columns.types import Column
from ....features.elements import MaskType, TokenIndex
from ....features.schema.dtypes import TEXT
from ....records.errors import UsageError
from ..ops import Ops
from ..requirements import Need
from ..transform import Like, Transform
from .vocabulary import as_vocabulary

Words = Mapping[str, int] | Iterable[str]


class StringToMask(Transform):
    """Marks with 1 each string that is a word of a vocabulary, and the others with 0.

    Reads `strings`, which is one string or any list of them, and makes uint8 `masks` of the same
    shape. A missing string gives a missing mask.
    """

    def __init__(
        self,
        vocabulary: Words,
        *,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs)
        self.vocabulary = as_vocabulary(vocabulary)
        self.needs = {"strings": Need(dtype=str, optional=True)}
        self.makes = {"masks": Like("strings", dtype=np.uint8, element=MaskType())}

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        def mask(strings: Any) -> Any:
            return ops.cast(ops.lookup(self.vocabulary, strings) >= 0, np.uint8)

        return {"masks": ops.map(mask, columns["strings"])}


class StringToIndex(Transform):
    """Looks strings up in a vocabulary. Reads `strings`, and makes int64 `indices`.

    Args:
        vocabulary: A `Vocabulary`, a dict or a word list.
        out_of_vocabulary: What a string that is not a word becomes: a word of the vocabulary,
            such as `"<UNK>"`, or any integer. With `None`, such a string fails the read.
    """

    def __init__(
        self,
        vocabulary: Words,
        *,
        out_of_vocabulary: str | int | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs)
        self.vocabulary = as_vocabulary(vocabulary)
        fallback: Any = out_of_vocabulary
        if isinstance(fallback, str):
            fallback = self.vocabulary.get(fallback, fallback)
        whole = isinstance(fallback, int | np.integer) and not isinstance(fallback, bool)
        if fallback is not None and not (whole and -(2**63) <= fallback < 2**63):
            raise UsageError(
                "out_of_vocabulary must be a word of the vocabulary, an integer, or None to fail; "
                f"found {out_of_vocabulary!r}"
            )
        self._fallback = None if fallback is None else np.array(fallback, np.int64)
        self.needs = {"strings": Need(dtype=str, optional=True)}
        self.makes = {"indices": Like("strings", dtype=np.int64, element=TokenIndex())}

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        def indices(strings: Any) -> Any:
            found = ops.lookup(self.vocabulary, strings)
            if self._fallback is not None:
                return ops.where(found >= 0, found, ops.constant(self._fallback))
            message = "expected a word of the vocabulary (or set out_of_vocabulary=), found"
            return ops.check(found, found >= 0, message, strings)

        return {"indices": ops.map(indices, columns["strings"])}


class IndexToString(Transform):
    """Turns indices back into words. Reads integer `indices`, and makes `strings`.

    Args:
        vocabulary: A `Vocabulary`, a dict or a word list.
        out_of_vocabulary: The string for an index that has no word. With `None`, such an index
            fails the read.
    """

    def __init__(
        self,
        vocabulary: Words,
        *,
        out_of_vocabulary: str | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs)
        if not isinstance(out_of_vocabulary, str | None):
            raise UsageError(
                f"out_of_vocabulary must be a string, or None to fail; found {out_of_vocabulary!r}"
            )
        self.vocabulary = as_vocabulary(vocabulary)
        self._strict = out_of_vocabulary is None
        used = sorted(set(self.vocabulary.values()))
        # One more entry stands for every index that is not used.
        self._indices = np.array([*used, used[-1] + 1], np.int64)
        self._words = np.array([*map(self.vocabulary.word, used), out_of_vocabulary or ""], TEXT)
        self.needs = {"indices": Need(dtype=np.integer, optional=True)}
        self.makes = {"strings": Like("indices", dtype=str)}

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        def words(given: Any) -> Any:
            indices, unused = ops.cast(given, np.int64), len(self._indices) - 1
            at = ops.search(ops.constant(self._indices[:-1]), indices)
            known = (at < unused) & (ops.take(ops.constant(self._indices), at) == indices)
            if self._strict:
                message = "expected an index of the vocabulary (or set out_of_vocabulary=), found"
                at = ops.check(at, known, message, given)
            at = ops.where(known, at, ops.constant(np.array(unused, np.int64)))
            return ops.take(ops.constant(self._words), at)

        return {"strings": ops.map(words, columns["indices"])}
