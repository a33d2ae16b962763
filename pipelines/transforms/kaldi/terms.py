"""The tree that a descriptor is held as, and its written form."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Literal


@dataclass(frozen=True)
class Term:
    """One operator with its arguments. Each subclass is named as the language spells it."""

    arguments: tuple[Term, ...]

    @cached_property
    def size(self) -> int:
        """How many operators and nodes the term holds."""
        return 1 + sum([argument.size for argument in self.arguments])

    @cached_property
    def depth(self) -> int:
        """How deeply the brackets of the written form nest."""
        return 1 + max([argument.depth for argument in self.arguments], default=0)

    @property
    def settings(self) -> list[object]:
        """What is written after the arguments."""
        return [getattr(self, setting.name) for setting in fields(self)[1:]]

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, [*self.arguments, *self.settings]))})"


@dataclass(frozen=True)
class Node(Term):
    arguments: tuple[Term, ...] = field(default=(), kw_only=True)
    name: str
    scale: float = 1.0

    @cached_property
    def depth(self) -> int:
        return int(self.scale != 1)

    def __str__(self) -> str:
        return self.name if self.scale == 1 else f"Scale({self.scale:g}, {self.name})"


@dataclass(frozen=True)
class Const(Term):
    arguments: tuple[Term, ...] = field(default=(), kw_only=True)
    value: float
    dim: int

    @property
    def settings(self) -> list[object]:
        return [f"{self.value:g}", self.dim]


@dataclass(frozen=True)
class Offset(Term):
    dt: int
    dx: int = 0

    @property
    def settings(self) -> list[object]:
        return [self.dt, self.dx] if self.dx else [self.dt]


@dataclass(frozen=True)
class Round(Term):
    multiple: int


@dataclass(frozen=True)
class ReplaceIndex(Term):
    index: Literal["t", "x"]
    value: int


class Append(Term):
    pass


class Sum(Term):
    pass


class Failover(Term):
    pass


class IfDefined(Term):
    pass


class Switch(Term):
    pass


def parts_of(term: Term) -> tuple[Term, ...]:
    """The terms that a normal form appends."""
    return term.arguments if isinstance(term, Append) else (term,)


def walk(term: Term) -> Iterator[Term]:
    """The term and all that it holds, from left to right."""
    pending = [term]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(current.arguments))


def modulus_of(term: Term, *, exact: bool = False) -> int:
    """After how many frames the term repeats itself.

    Kaldi's figure ignores what a `Round` holds; the `exact` one does not.
    """
    match term:
        case Round() if not exact:
            return term.multiple
        case ReplaceIndex() if not exact or term.index == "t":
            return 1
        case Round():
            own = term.multiple
        case Switch():
            own = len(term.arguments)
        case _:
            own = 1
    return math.lcm(own, *[modulus_of(argument, exact=exact) for argument in term.arguments])
