"""Applies operators to terms in normal form, so that the result is in normal form too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .terms import Append, Const, Failover, IfDefined, Node, Offset, Sum, Term, parts_of


def appended(terms: Sequence[Term]) -> Term:
    """`Append`, flattened."""
    parts = tuple(part for term in terms for part in parts_of(term))
    return parts[0] if len(parts) == 1 else Append(parts)


def combined(operator: type[Term], terms: Sequence[Term]) -> Term:
    """`Sum`, `Failover`, `IfDefined` or `Switch`, applied part by part.

    Arguments with different numbers of parts cannot be paired up, and make one part together.
    """
    parts = [parts_of(term) for term in terms]
    if len(set(map(len, parts))) > 1:
        return operator(tuple(terms))
    return appended([operator(group) for group in zip(*parts, strict=True)])


def reindexed(operator: Term, term: Term) -> Term:
    """An index operator of one argument, moved as far into `term` as it goes."""
    if isinstance(term, Append | Sum | Failover | IfDefined):
        return type(term)(tuple([reindexed(operator, argument) for argument in term.arguments]))
    if isinstance(operator, Offset):
        if isinstance(term, Offset):
            operator = Offset((), operator.dt + term.dt, operator.dx + term.dx)
            term = term.arguments[0]
        if operator.dt == operator.dx == 0:
            return term
    return replace(operator, arguments=(term,))


def scaled(factor: float, term: Term) -> Term:
    """`Scale`, moved down to the nodes and constants."""
    if isinstance(term, Node):
        return Node(term.name, factor * term.scale)
    if isinstance(term, Const):
        return Const(factor * term.value, term.dim)
    return replace(term, arguments=tuple([scaled(factor, argument) for argument in term.arguments]))
