"""Joins the predictions of several classifiers, of which one applies to each example."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ....features import Scalar, Text
from ....features.columns.types import Column
from ....features.elements import TokenIndex
from ....features.schema.dtypes import TEXT
from ....records.arguments import as_list, require_kind
from ....records.errors import UsageError
from ..check_outputs import densified
from ..ops import Ops
from ..requirements import Need
from ..transform import Transform
from .vocabulary import as_vocabulary
from .words import Words


class JoinMaskedPredictions(Transform):
    """Takes each example's answer from the one classifier whose mask is 1.

    The answer is the word at the first highest score. It is made as `output_strings`, and its
    index in the output vocabulary as `output_indices`. The read fails where not exactly one mask
    is 1, the scores hold a NaN, or the word is not in the output vocabulary.

    Args:
        predictions: The path of each classifier's scores, which are as many as its vocabulary's
            `size`. One string stands for a comma-separated list.
        masks: The path of each classifier's mask, likewise.
        vocabularies: Each classifier's vocabulary.
        output_vocabulary: The vocabulary of all answers.
    """

    def __init__(
        self,
        *,
        predictions: str | Iterable[str],
        masks: str | Iterable[str],
        vocabularies: Sequence[Words],
        output_vocabulary: Words,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(outputs=outputs)
        self.predictions, self.masks = _paths("predictions", predictions), _paths("masks", masks)
        self.vocabularies = [
            as_vocabulary(words) for words in as_list("vocabularies", vocabularies)
        ]
        self.output_vocabulary = as_vocabulary(output_vocabulary)
        counts = [len(self.predictions), len(self.masks), len(self.vocabularies)]
        if len(set(counts)) > 1 or not counts[0]:
            raise UsageError(
                "expected equally many predictions, masks and vocabularies, at least one each; "
                "found {}, {} and {}".format(*counts)
            )
        real = (np.floating, np.integer)
        self.needs = {
            path: Need(shape=(vocabulary.size,), dtype=real)
            for path, vocabulary in zip(self.predictions, self.vocabularies, strict=True)
        } | {path: Need(shape=(), dtype=(*real, bool)) for path in self.masks}
        if len(self.needs) < 2 * counts[0]:
            raise UsageError(f"a feature is named twice in {self.predictions + self.masks}")
        self.makes = {
            "output_strings": Text(),
            "output_indices": Scalar(np.int64, element=TokenIndex()),
        }
        # Every classifier's answers, end to end. Only those that are words are listed, since a
        # vocabulary's gaps may be huge; one more entry stands for all the others.
        self._starts = list(itertools.accumulate((v.size for v in self.vocabularies), initial=0))
        if self._starts[-1] >= 2**63:
            raise UsageError(f"the vocabularies need {self._starts[-1]:,} scores; close their gaps")
        words = {
            start + index: vocabulary.word(index)
            for start, vocabulary in zip(self._starts, self.vocabularies, strict=False)
            for index in sorted(vocabulary.values())
        }
        self._answers = np.array([*words, self._starts[-1]], np.int64)
        self._words = np.array([*words.values(), ""], TEXT)
        indices = [self.output_vocabulary.get(word, -1) for word in words.values()]
        self._indices = np.array([*indices, -1], np.int64)

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        masks = [ops.cast(columns[path], np.float64) for path in self.masks]
        ones = sum(ops.cast(mask == 1, np.int64) for mask in masks)
        zeros = sum(ops.cast(mask == 0, np.int64) for mask in masks)
        answer: Any = ops.check(
            ones,
            (ones == 1) & (zeros == len(masks) - 1),
            f"expected a 1 in exactly one of {', '.join(self.masks)}, and 0 in the others; found",
            *masks,
        )
        for path, mask, start in zip(self.predictions, masks, self._starts, strict=False):
            best = ops.argmax(densified(columns[path], ops))
            best = ops.check(best, (best >= 0) | (mask == 0), f"the scores {path!r} hold a NaN")
            answer = ops.where(mask == 1, best + start, answer)
        answers = ops.constant(self._answers)
        at = ops.search(answers, answer)
        at = ops.where(ops.take(answers, at) == answer, at, ops.length(answers) - 1)
        words = ops.take(ops.constant(self._words), at)
        indices = ops.take(ops.constant(self._indices), at)
        known, message = indices >= 0, "expected a word of the output vocabulary, found"
        return {
            "output_strings": ops.check(words, known, message, words),
            "output_indices": ops.check(indices, known, message, words),
        }


def _paths(name: str, paths: str | Iterable[str]) -> list[str]:
    if isinstance(paths, str):
        return [path.strip() for path in paths.split(",")]
    listed = as_list(name, paths)
    for path in listed:
        require_kind(f"each of {name}", path, str, "the path of a feature")
    return listed
