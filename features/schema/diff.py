"""How two schemas differ, in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..connector import FeatureConnector
from ..connectors.features_dict import as_connector
from .layout import join_key
from .to_source import source_of


def differences(old: FeatureConnector, new: FeatureConnector) -> list[str]:
    """One line for each way in which `new` differs from `old`. Documentation does not count."""
    return list(_differences(as_connector(old), as_connector(new), ""))


def _differences(old: FeatureConnector, new: FeatureConnector, path: str) -> Iterator[str]:
    where = f"feature {path!r}" if path else "the example"
    if type(old).__name__ != type(new).__name__:
        yield f"{where} was {_brief(old)} and is now {_brief(new)}"
        return
    before, after = old.options(), new.options()
    for name in before | after:
        was, now = before.get(name), after.get(name)
        if isinstance(was, FeatureConnector) and isinstance(now, FeatureConnector):
            yield from _differences(was, now, path)
        elif name == "feature_dict" and isinstance(was, Mapping) and isinstance(now, Mapping):
            yield from _between_dicts(was, now, path)
        elif name != "doc" and source_of(was) != source_of(now):
            yield f"{where}: {_change(name, was, now)}"


def _between_dicts(
    old: Mapping[str, FeatureConnector], new: Mapping[str, FeatureConnector], path: str
) -> Iterator[str]:
    for key in {**old, **new}:
        child = join_key(path, key)
        if key not in new:
            yield f"feature {child!r} was removed"
        elif key not in old:
            yield f"feature {child!r} was added"
        else:
            yield from _differences(old[key], new[key], child)


def _change(name: str, was: Any, now: Any) -> str:
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        at = next(at for at in range(len(was)) if repr(was[at]) != repr(now[at]))
        name, was, now = f"{name}[{at}]", was[at], now[at]
    return f"{name} was {_brief(was)} and is now {_brief(now)}"


def _brief(value: Any) -> str:
    return "the default" if value is None else " ".join(source_of(value, abridge=True).split())
