"""Storing examples as `tf.train.SequenceExample`s.

Each value under a top-level `Sequence` becomes a feature list with a step for each item, and the
rest is the context. What is missing has no key, or as a step no kind, as other writers have it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..records.errors import SchemaError
from ..records.example.value_lists import FeatureLists, ValueLists, offsets_of
from .schema.layout import Leaf, Level, Maybe, Node, Repeated, slots

if TYPE_CHECKING:
    from .example_codec import Serializing

Record = Literal["example", "sequence_example"]
# By the key of a leaf, that of its feature list. Records that have none are plain Examples.
ListKeys: TypeAlias = Mapping[str, str]

SCHEMA_FIELD = "feature_lists"


class Place(NamedTuple):
    """Where a feature stands in the SequenceExamples that it was loaded from."""

    key: str
    is_feature_list: bool


def choose_list_keys(features: Serializing) -> dict[str, str]:
    """The feature lists of a schema. A feature that came from SequenceExamples keeps its place.

    Raises:
        SchemaError: The items of a Sequence do not fit in steps.
    """
    sequences = {path for path, feature in features.walk() if feature._is_sequence}
    places = {path: feature._found_at for path, feature in features.walk()}
    keys = {}
    for leaf, above in value_slots(features.root_layout):
        place = places.get(leaf.key) or Place(leaf.key, True)
        outer = above[0] if above else None
        if isinstance(outer, Repeated) and outer.key in sequences and place.is_feature_list:
            if not fits_in_steps(above):
                raise SchemaError(
                    f"feature {leaf.key!r} cannot be a feature list of a SequenceExample, where a "
                    "step holds a value, an optional value, or a list that is not optional; "
                    "store a deeper item as a Tensor, or write plain Examples"
                )
            # Inference reads a feature list `x` as `x.steps` if the context has an `x` too.
            keys[leaf.key] = place.key if leaf.key == f"{place.key}.steps" else leaf.key
    return keys if len(set(keys.values())) == len(keys) else {key: key for key in keys}


def fits_in_steps(above: tuple[Level, ...]) -> bool:
    """Whether a feature list can hold a leaf that has these levels of lists above it."""
    outer, *inner = above or (None,)
    is_optional_list = any(isinstance(level, Repeated) and level.optional for level in inner)
    return isinstance(outer, Repeated) and len(inner) <= 1 and not is_optional_list


def presence_key(above: tuple[Level, ...]) -> str | None:
    """The key with which an Example marks the outermost list as present, if that is optional."""
    outer = above[0] if above else None
    return outer.presence(0).key if isinstance(outer, Repeated) and outer.optional else None


def value_slots(layout: Node) -> list[tuple[Leaf, tuple[Level, ...]]]:
    """The `slots` of a layout without those presence keys, which a missing key makes needless."""
    flags = {presence_key(above) for _, above in slots(layout)}
    return [(leaf, above) for leaf, above in slots(layout) if leaf.key not in flags]


def context_and_lists(
    layout: Node, lists: Mapping[str, ValueLists], keys: ListKeys
) -> tuple[dict[str, ValueLists], dict[str, FeatureLists]]:
    """The two parts of SequenceExamples, from the lists that Examples would hold."""
    context: dict[str, ValueLists] = {}
    feature_lists = {}
    for leaf, above in value_slots(layout):
        values = lists[leaf.values_key(len(above))]
        lengths = {key: lists[key] for key in leaf.lengths_keys(len(above))}
        present = None
        if flag := presence_key(above):
            present = lists[flag].values.astype(np.bool_)
        elif len(above) == 1 and isinstance(above[0], Maybe):
            present = np.diff(values.offsets) > 0
        if leaf.key not in keys:
            context |= lengths | {leaf.values_key(len(above)): replace(values, present=present)}
            continue
        if lengths:
            [counts] = lengths.values()
            has_kind = counts.values > 0 if isinstance(above[1], Maybe) else None
            starts, by_record = offsets_of(counts.values * leaf.size), counts.offsets
        else:
            has_kind = None
            starts = np.arange(0, len(values.values) + 1, leaf.size, dtype=np.int64)
            by_record = values.offsets // leaf.size
        steps = ValueLists(leaf.kind, values.values, starts, has_kind)
        feature_lists[keys[leaf.key]] = FeatureLists(steps, by_record, present)
    return context, feature_lists


def stored_schema(features: Any, keys: ListKeys) -> dict[str, Any]:
    """The `schema` of a manifest."""
    return {**features.to_config(), **({SCHEMA_FIELD: [*map(list, keys.items())]} if keys else {})}


def stored_list_keys(schema: Any) -> dict[str, str]:
    """The feature lists that such a schema has. Where TFDS wrote the dataset, there is none."""
    try:
        return {str(leaf): str(key) for leaf, key in (schema or {}).get(SCHEMA_FIELD, ())}
    except (AttributeError, TypeError, ValueError) as error:
        raise SchemaError(f"the stored {SCHEMA_FIELD} are malformed: {error}") from None
