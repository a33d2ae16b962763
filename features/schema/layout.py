"""Where each feature's values stand in a `tf.train.Example`.

Every connector reduces to a tree of these four nodes. `Repeated` and `Maybe` each add a level
of lists. A leaf under one level keeps its key; under more, it is stored as flat values and the
row lengths of all levels but the first, as in TFDS.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from ...records.errors import SchemaError
from ...records.example.value_lists import Kind


@dataclass(frozen=True)
class Leaf:
    """Values of one dtype and one fixed shape."""

    key: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    size: int = field(init=False)
    kind: Kind = field(init=False)

    def __post_init__(self) -> None:
        kind = {"O": Kind.BYTES, "f": Kind.FLOAT}.get(self.dtype.kind, Kind.INT64)
        object.__setattr__(self, "size", math.prod(self.shape))
        object.__setattr__(self, "kind", kind)

    def values_key(self, depth: int) -> str:
        """The key of the values, under `depth` levels of lists."""
        return self.key if depth < 2 else f"{self.key}/ragged_flat_values"

    def lengths_keys(self, depth: int) -> list[str]:
        """The keys of the row lengths, outermost first."""
        return [f"{self.key}/ragged_row_lengths_{level}" for level in range(depth - 1)]


@dataclass(frozen=True)
class Group:
    """A dict."""

    children: dict[str, Node]


@dataclass(frozen=True)
class Repeated:
    """A list.

    Attributes:
        optional: A missing list is stored as an empty one, and a presence key tells them apart.
        is_tensor_axis: The list is the first axis of a tensor, not a `Sequence`.
    """

    key: str
    child: Node
    length: int | None = None
    optional: bool = False
    is_tensor_axis: bool = False

    def presence(self, depth: int) -> Leaf:
        """The leaf that says which lists are present, for a list under `depth` levels."""
        return Leaf(companion_name(self.key, "present", depth), np.dtype(np.bool_), ())


@dataclass(frozen=True)
class Maybe:
    """An optional value, stored as a list of one value or none.

    Attributes:
        omit_key: Outside any list, a missing value has no key at all.
    """

    key: str
    child: Node
    omit_key: bool = False


Node: TypeAlias = Leaf | Group | Repeated | Maybe
Level: TypeAlias = Repeated | Maybe


def join_key(parent: str, name: str) -> str:
    """The stored key of the child `name`."""
    return f"{parent}/{name}" if parent else name


def companion_name(name: str, role: str, position: int = 0) -> str:
    """`NAME.length` or `NAME.present`; further ones for inner axes end in `_1`, `_2`..."""
    return f"{name}.{role}" + (f"_{position}" if position else "")


def optional(key: str, node: Node, omit_key: bool) -> Node:
    """The layout for a `node` that may be missing."""
    if isinstance(node, Repeated) and not node.optional:
        return replace(node, optional=True)
    return Maybe(key, node, omit_key)


def slots(node: Node, above: tuple[Level, ...] = ()) -> Iterator[tuple[Leaf, tuple[Level, ...]]]:
    """Every stored leaf, presence keys included, with the levels of lists above it."""
    if isinstance(node, Leaf):
        yield node, above
    elif isinstance(node, Group):
        for child in node.children.values():
            yield from slots(child, above)
    else:
        if isinstance(node, Repeated) and node.optional:
            # Other writers leave the presence key out, so at the top it is itself optional.
            presence = node.presence(len(above))
            yield presence, above or (Maybe(presence.key, presence),)
        yield from slots(node.child, (*above, node))


def stored_kinds(node: Node) -> dict[str, Kind]:
    """The kind of list under each key of an Example. Refuses a layout that cannot be read."""
    kinds: dict[str, Kind] = {}
    for leaf, above in slots(node):
        if above and not leaf.size:
            raise SchemaError(
                f"{leaf.key!r} has a size of 0 in its shape, so the number of its values cannot "
                "be stored: it cannot be optional, in a Sequence, or have an unknown size"
            )
        keys = dict.fromkeys(leaf.lengths_keys(len(above)), Kind.INT64)
        keys[leaf.values_key(len(above))] = leaf.kind
        for key in keys.keys() & kinds.keys():
            raise SchemaError(f"two features would both be stored under the key {key!r}")
        kinds |= keys
    return kinds
