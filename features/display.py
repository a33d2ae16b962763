"""Display in Jupyter. The report draws it, and lies in a layer that this one may not import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar


class Displayable:
    """Shows in a notebook as the HTML that `_to_html` makes of it. `recordloom` installs that."""

    _to_html: ClassVar[Callable[[Any], str]]

    def _repr_html_(self) -> str:
        return Displayable._to_html(self)
