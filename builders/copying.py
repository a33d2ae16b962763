"""Writing a loaded dataset again without changing what it stores."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..pipelines import Dataset
from ..pipelines.view import View
from .batches import Batch
from .encoding import Encoder


def as_stored(dataset: Dataset, encoder: Encoder) -> Iterable[Any]:
    """The examples of a dataset, in the form nearest to their records that `encoder` can take.

    Decoding a JPEG in order to encode it again would lose detail, or take ten times the room.
    """
    parser = dataset._view.parser
    if dataset._view.steps or parser.features != encoder.features:
        return dataset
    if parser.trusted and not (encoder.check == "decode" and parser.features.has_media):
        return map(Batch, dataset._rows.blocks())
    return replace(dataset, _view=View(replace(parser, features=parser.features.undecoded())))
