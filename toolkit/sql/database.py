"""A DuckDB database that reaches no file and no network, and the expressions that it parses."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from ..records.errors import UsageError
from ..records.optional_imports import import_extra

# A node of the tree that DuckDB's parser gives.
Node = dict[str, Any]

_MOST_CHARACTERS = 10_000
_LOCKED_DOWN = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "max_expression_depth": 100,
    "lock_configuration": True,
}


class QueryError(UsageError):
    """A condition or a sort order cannot be evaluated."""


class Database:
    """An empty database in memory.

    Args:
        spill_folder: Where a sort may keep what does not fit in memory.
    """

    def __init__(self, spill_folder: str = "") -> None:
        self._duckdb = import_extra("duckdb", "browse")
        config = {"threads": 1, "memory_limit": "100MB", "temp_directory": spill_folder}
        self.connection = self._duckdb.connect(config=config)
        for name, value in _LOCKED_DOWN.items():
            self.run(f"SET {name} = {value}")

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns DuckDB's errors into ours, without its quote of a query that no user wrote."""
        try:
            yield
        except self._duckdb.Error as error:
            reason = re.split(
                r"\n\s*(?:LINE \d|Candidate|Possible solutions)|Use \"SET", str(error)
            )[0]
            raise QueryError(" ".join(re.sub(r"^[\w ]+ Error: ", "", reason).split())) from error

    def run(self, statement: str, *parameters: str) -> list[Any]:
        """The rows that a statement gives."""
        with self.explaining():
            return list(self.connection.execute(statement, parameters).fetchall())

    def condition(self, text: str) -> Node:
        """The tree of what may follow WHERE."""
        condition: Node = self._clause("WHERE", text, "where_clause")
        return condition

    def orders(self, text: str) -> list[Node]:
        """The terms of what may follow ORDER BY, each with its `expression` and its direction."""
        first, *others = self._clause("ORDER BY", text, "modifiers")
        if others:
            raise QueryError("expected a sort order and nothing after it")
        orders: list[Node] = first["orders"]
        return orders

    def text_of(self, expression: Node) -> str:
        """A tree as SQL again."""
        tree = self._parsed("SELECT 1")
        tree["statements"][0]["node"]["select_list"] = [expression]
        return f"({self._call('json_deserialize_sql', json.dumps(tree)).removeprefix('SELECT ')})"

    def _clause(self, keyword: str, text: str, key: str) -> Any:
        if len(text) > _MOST_CHARACTERS:
            raise QueryError(
                f"expected {_MOST_CHARACTERS:,} characters at most, found {len(text):,}"
            )
        if not text.strip():
            raise QueryError(f"expected what follows {keyword}, found nothing")
        if re.search("[\0\ud800-\udfff]", text):
            raise QueryError("expected text, found a NUL or a byte that is not UTF-8")
        statements = self._parsed(f"SELECT 1 {keyword} {text}")["statements"]
        found, bare = statements[0]["node"], self._parsed("SELECT 1")["statements"][0]["node"]
        others = (name for name in bare if name != key and not name.startswith("query_location"))
        if len(statements) > 1 or any(found.get(name) != bare[name] for name in others):
            raise QueryError(f"expected only what follows {keyword}, with no further clause")
        for node in nodes_in(found[key]):
            if node.get("from_table", {}).get("type", "EMPTY") != "EMPTY":
                raise QueryError("an expression sees one example, so it cannot read FROM anything")
            if node.get("class") in ("WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"):
                raise QueryError("an expression sees one example, and names each feature it reads")
        return found[key]

    def _parsed(self, statement: str) -> Node:
        serialized = self._call("json_serialize_sql", statement)
        try:
            tree: Node = json.loads(serialized)
        except RecursionError:  # DuckDB 1 limits the depth only later.
            raise QueryError("the expression is nested to too great a depth") from None
        if tree["error"]:
            is_syntax = tree["error_type"] == "parser"
            raise QueryError(tree["error_message"] if is_syntax else "expected one expression")
        return tree

    def _call(self, function: str, text: str) -> str:
        return str(self.run(f"SELECT {function}(?)", text)[0][0])


def nodes_in(tree: Any) -> Iterator[Node]:
    """Every node of a tree, or of a list of trees."""
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def string_in(node: Node) -> str | None:
    """The text of a string constant. DuckDB 2 changed their form."""
    match node:
        case {"literal": {"kind": "STRING", "text": str(text)}}:
            return text
        case {"class": "CONSTANT", "value": {"type": {"id": "VARCHAR"}, "value": str(text)}}:
            return text
    return None


def quoted_name(name: str) -> str:
    """A column's name as an identifier."""
    return '"{}"'.format(name.replace('"', '""'))


def sql_name(path: str) -> str:
    """A feature's path as one would type it.

    >>> sql_name("objects/label"), sql_name("unit price"), sql_name("order")
    ('objects.label', '"unit price"', '"order"')
    """
    words = path.split("/")
    is_plain = all(re.fullmatch(r"[A-Za-z_]\w*", word, re.ASCII) for word in words)
    is_plain = is_plain and _keywords().isdisjoint(map(str.lower, words))
    return ".".join(words) if is_plain else quoted_name(path)


@functools.cache
def _keywords() -> frozenset[str]:
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    return frozenset(name for (name,) in Database().run(query))
