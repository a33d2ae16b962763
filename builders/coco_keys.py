"""What the import and the export of boxes must agree on."""

from __future__ import annotations

from typing import Any

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def with_source_keys(own: dict[str, Any], rest: dict[str, Any]) -> dict[str, Any]:
    """A format's own keys, then the source's, which give way where they have the same name.

    >>> with_source_keys({"id": 1}, {"id": "a", "note": ""})
    {'id': 1, 'source_id': 'a', 'note': ''}
    """
    return own | {f"source_{key}" if key in own else key: value for key, value in rest.items()}
