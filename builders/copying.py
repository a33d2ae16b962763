"""Writing a loaded dataset again without changing what it stores."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from ..pipelines.dataset import Dataset, internals
from ..pipelines.loading import undecoded
from ..pipelines.view import View
from .batches import Batch
from .encoding import Encoder


def as_stored(dataset: Dataset, encoder: Encoder) -> Iterable[Any]:
    """The examples of a dataset, in the form nearest to their records that `encoder` can take.

    Decoding a JPEG in order to encode it again would lose detail, or take ten times the room.
    """
    rows, view = internals(dataset)
    parser = view.parser
    if view.steps or parser.features != encoder.features:
        return dataset
    if parser.trusted and not (encoder.check == "decode" and parser.features.has_media):
        return map(Batch, rows.blocks())
    return itertools.chain.from_iterable(View(undecoded(parser)).example_groups(rows.blocks()))
