"""Reads the text of a descriptor."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

from ....records.errors import UsageError
from . import terms
from .normal_form import appended, combined, reindexed, scaled
from .terms import Term

MAX_CHARACTERS = 100_000
MAX_DEPTH = 128
MAX_SIZE = 10_000
MAX_WORK = 100_000
MAX_PERIOD = 10_000
MAX_CONST_DIM = 1_000_000
MAX_INTEGER = 2**31 - 1
MAX_FLOAT = 3.4e38

_TOKEN = re.compile(r"[\w.+-]+|\S|\Z")
_NAME = re.compile(r"[^\W\d][\w.-]*")
_INTEGER = re.compile(r"[+-]?[0-9]{1,20}")
_FLOAT = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_HINTS = {
    "/": "; for a feature whose path holds '/', use a plain name and map it with inputs=",
    "@": "; write u@-1 as Offset(u, -1)",
}


class DescriptorError(UsageError):
    """A descriptor cannot be read, or does not fit the nodes that it is given.

    Attributes:
        column: Where in its line a syntax error is, from 1. `None` for other errors.
    """

    column: int | None = None


def parse(text: str) -> Term:
    """Returns the normal form of a descriptor."""
    if not isinstance(text, str):
        raise DescriptorError(f"expected the text of a descriptor, found {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise DescriptorError(
            f"a descriptor may have {MAX_CHARACTERS:,} characters, found {len(text):,}"
        )
    parser = _Parser(text)
    term = parser.term(0)
    parser.expect("", "the end of the descriptor")
    if terms.modulus_of(term, exact=True) > MAX_PERIOD:
        raise DescriptorError(
            f"a descriptor's Rounds and Switches must repeat within {MAX_PERIOD:,} frames"
        )
    return term


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = _TOKEN.finditer(text)
        self.token, self.start = "", 0
        self.work = 0
        self.advance()

    def advance(self) -> str:
        taken = self.token
        if match := next(self.tokens, None):
            self.token, self.start = match.group(), match.start()
        return taken

    def fail(self, reason: str, start: int) -> NoReturn:
        *earlier, before = self.text[:start].split("\n")
        after = self.text[start:].split("\n")[0].rstrip()
        line = f"line {len(earlier) + 1}, " if "\n" in self.text else ""
        shown = before[-60:].replace("\t", " ")
        error = DescriptorError(
            f"descriptor, {line}column {len(before) + 1}: {reason}\n"
            f"  {shown}{after[:30]}\n  {' ' * len(shown)}^"
        )
        error.column = len(before) + 1
        raise error

    def refuse(self, expected: str) -> NoReturn:
        found = repr(self.token[:40]) if self.token else "the end"
        self.fail(f"expected {expected}, found {found}{_HINTS.get(self.token, '')}", self.start)

    def expect(self, token: str, expected: str | None = None) -> None:
        if self.token != token:
            self.refuse(expected or repr(token))
        self.advance()

    def integer(self, what: str, low: int = -MAX_INTEGER - 1, high: int = MAX_INTEGER) -> int:
        if not _INTEGER.fullmatch(self.token):
            self.refuse(f"{what} (an integer)")
        if not low <= int(self.token) <= high:
            self.refuse(f"{what} from {low:,} to {high:,}")
        return int(self.advance())

    def number(self, what: str) -> float:
        if not _FLOAT.fullmatch(self.token) or abs(float(self.token)) > MAX_FLOAT:
            self.refuse(f"{what} (a number that is finite as a float32)")
        return float(self.advance())

    def within_limits(self, term: Term, start: int) -> Term:
        if term.depth > MAX_DEPTH:
            self.fail(
                f"the normal form nests more than {MAX_DEPTH} deep (each further argument of a "
                "Sum adds a level, so group long ones as Sum(Sum(...), Sum(...)))",
                start,
            )
        self.check_size(term.size, start)
        return term

    def check_size(self, size: int, start: int) -> None:
        if size > MAX_SIZE:
            self.fail(f"the normal form has more than {MAX_SIZE:,} operators and nodes", start)

    def term(self, depth: int) -> Term:
        start = self.start
        if not _NAME.fullmatch(self.token):
            self.refuse("a node or an operator")
        name = self.advance()
        if name not in _OPERATORS:
            if self.token == "(":
                self.fail(f"expected one of {', '.join(_OPERATORS)}, found {name[:40]!r}", start)
            return terms.Node(name)
        if depth >= MAX_DEPTH:
            self.fail(f"operators nest more than {MAX_DEPTH} deep", start)
        self.expect("(", f"'(' after {name}")
        term = _OPERATORS[name](self, depth + 1)
        self.expect(")", f"')' to close {name}")
        self.within_limits(term, start)
        self.work += term.size  # An operator may rewrite all that it holds.
        if self.work > MAX_WORK:
            self.fail(f"the sizes of all subexpressions add up to more than {MAX_WORK:,}", start)
        return term

    def arguments(self, depth: int) -> list[Term]:
        arguments = [self.term(depth)]
        size = arguments[0].size
        while self.token == ",":
            self.advance()
            start = self.start
            arguments.append(self.term(depth))
            size += arguments[-1].size
            self.check_size(size, start)
        return arguments

    def first(self, depth: int, then: str) -> Term:
        term = self.term(depth)
        self.expect(",", f"',' and {then}")
        return term

    def append(self, depth: int) -> Term:
        return appended(self.arguments(depth))

    def sum(self, depth: int) -> Term:
        start = self.start
        *others, total = self.arguments(depth)
        for term in reversed(others):
            total = self.within_limits(combined(terms.Sum, [term, total]), start)
        return total

    def failover(self, depth: int) -> Term:
        return combined(terms.Failover, [self.first(depth, "a fallback"), self.term(depth)])

    def if_defined(self, depth: int) -> Term:
        return combined(terms.IfDefined, [self.term(depth)])

    def switch(self, depth: int) -> Term:
        arguments = self.arguments(depth)
        if len(arguments) == 1:
            return reindexed(terms.Switch(()), arguments[0])
        return combined(terms.Switch, arguments)

    def offset(self, depth: int) -> Term:
        term = self.first(depth, "an offset")
        dt, dx = self.integer("an offset"), 0
        if self.token == ",":
            self.advance()
            dx = self.integer("an offset in x")
        return reindexed(terms.Offset((), dt, dx), term)

    def round(self, depth: int) -> Term:
        term = self.first(depth, "a modulus")
        return reindexed(terms.Round((), self.integer("a modulus", 1, MAX_PERIOD)), term)

    def replace_index(self, depth: int) -> Term:
        term = self.first(depth, "t or x")
        if self.token not in ("t", "x"):
            self.refuse("t or x")
        is_time = self.advance() == "t"
        self.expect(",", "',' and an index")
        value = self.integer("an index")
        return reindexed(terms.ReplaceIndex((), "t" if is_time else "x", value), term)

    def scale(self, depth: int) -> Term:
        start = self.start
        factor = self.number("a factor")
        self.expect(",")
        term = scaled(factor, self.term(depth))
        for leaf in terms.walk(term):
            if (isinstance(leaf, terms.Node) and abs(leaf.scale) > MAX_FLOAT) or (
                isinstance(leaf, terms.Const) and abs(leaf.value) > MAX_FLOAT
            ):
                self.fail("the scaled value is too large for a float32", start)
        return term

    def const(self, depth: int) -> Term:
        value = self.number("a value")
        self.expect(",", "',' and a dimension")
        return terms.Const(value, self.integer("a dimension", 1, MAX_CONST_DIM))


_OPERATORS: dict[str, Callable[[_Parser, int], Term]] = {
    "Append": _Parser.append,
    "Sum": _Parser.sum,
    "Failover": _Parser.failover,
    "IfDefined": _Parser.if_defined,
    "Offset": _Parser.offset,
    "Switch": _Parser.switch,
    "Round": _Parser.round,
    "ReplaceIndex": _Parser.replace_index,
    "Scale": _Parser.scale,
    "Const": _Parser.const,
}
