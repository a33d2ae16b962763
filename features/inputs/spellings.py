"""The two ways to give a nested value: `{"image": {"encoded": x}}` and `{"image/encoded": x}`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...records.errors import ExampleError
from .values import Table


class Spelling:
    """Respells the keys of a dict as one `FeaturesDict` declares them.

    Args:
        names: The names of its features.
        groups: Those of them that take a dict.
    """

    def __init__(self, names: Collection[str], groups: Collection[str]) -> None:
        self._names, self._groups = frozenset(names), frozenset(groups)
        self._parents = frozenset(parent for name in names for parent in _parents_of(name))
        # A dict under such a name may hold values of the names that only begin with it.
        self._shared = self._parents & self._groups
        self._settled = self._names - self._shared

    def may_differ(self, given: Mapping[Any, Any]) -> bool:
        """Whether `respelled` could change anything."""
        return bool(self._parents or self._groups) and not self._settled.issuperset(given)

    def needs_rows(self, columns: Mapping[Any, Any]) -> bool:
        """Whether a column that would have to be opened is not held as a column for each key."""
        opened = {self._group_of(key) for key in columns if key not in self._names}
        return any(
            self.needs_rows({f"{key}/{name}": inner for name, inner in column.columns.items()})
            if isinstance(column, Table)
            else key in opened or self._opens(key)
            for key, column in columns.items()
            if key in opened or self._opens(key)
        )

    def respelled(self, given: Mapping[Any, Any]) -> dict[Any, Any]:
        """The same values under the declared names. Keys that match nothing stay."""
        result: dict[Any, Any] = {}
        members: dict[str, dict[Any, Any]] = {}
        for key, value in self._opened(given):
            group = None if key in self._names else self._group_of(key)
            if group is None:
                _put(result, key, value, key)
            else:
                _put(members.setdefault(group, {}), key[len(group) + 1 :], value, key)
        for group, inner in members.items():
            if (whole := _as_mapping(result.get(group, {}))) is None:
                raise _given_twice(f"{group}/{next(iter(inner))}")
            for key, value in whole.items():
                _put(inner, key, value, f"{group}/{key}")
        return result | members

    def _opens(self, key: Any) -> bool:
        return key in self._parents and key not in self._settled

    def _opened(self, given: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
        for key, value in given.items():
            inner = _as_mapping(value) if self._opens(key) else None
            if inner and all(isinstance(name, str) for name in inner):
                yield from self._opened({f"{key}/{name}": item for name, item in inner.items()})
            elif key in self._names or key not in self._parents or not _is_nothing(value):
                yield key, value

    def _group_of(self, key: Any) -> str | None:
        parents = _parents_of(key) if isinstance(key, str) else ()
        return next((parent for parent in parents if parent in self._groups), None)


def _parents_of(path: str) -> Iterator[str]:
    """`a/b` and `a`, for `a/b/c`."""
    while path := path.rpartition("/")[0]:
        yield path


def _as_mapping(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Table):
        return value.columns
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    return value if isinstance(value, Mapping) else None


def _is_nothing(value: Any) -> bool:
    return value is None or _as_mapping(value) == {}


def _put(into: dict[Any, Any], key: Any, value: Any, path: str) -> None:
    if key in into:
        raise _given_twice(path)
    into[key] = value


def _given_twice(path: str) -> ExampleError:
    return ExampleError(f"{path!r} is given twice, as one key and inside another; give it once")
