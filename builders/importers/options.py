"""What the user says about a source, and how messages name those options."""

from __future__ import annotations

import codecs
import contextvars
import dataclasses
import json
import numbers
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from ...records.arguments import as_count, as_flag
from ...records.errors import UsageError
from ..description import checked_split_name

DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal[".", ","]
Layout = Literal["tf-od"]
_MOST_SHARES = 256
_MOST = {"max_side": 2**31 - 1, "jpeg_quality": 100, "sample_rate": 768_000}


def _as_keyword(name: str, value: Any) -> str:
    text = (
        str(value)
        if isinstance(value, bool)
        else json.dumps(value, ensure_ascii=False, default=str)
    )
    return f"{name}={text}"


# The command line sets this, so that a message offers a fix that can be typed as it stands.
spelling: contextvars.ContextVar[Callable[[str, Any], str]] = contextvars.ContextVar(
    "spelling", default=_as_keyword
)


def option(name: str, value: Any) -> str:
    """An option with its value, as the user would give it.

    >>> option("types", {"zip": "text"})
    'types={"zip": "text"}'
    """
    return spelling.get()(name, value)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """How to read a source. `import_dataset` describes each option."""

    label: str | None = None
    types: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    media_root: str | os.PathLike[str] | None = None
    splits: Mapping[str, float] | None = None
    split_key: str | None = None
    split_column: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: bool | None = None
    header_line: int | None = None
    missing: Sequence[str] | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    field: str | None = None
    max_side: int | None = None
    jpeg_quality: int | None = None
    sample_rate: int | None = None
    keep_audio: bool = False
    layout: Layout | None = None
    masks: bool = False

    def __post_init__(self) -> None:
        for name in ("label", "split_key", "split_column", "encoding", "delimiter", "field"):
            if not isinstance(value := getattr(self, name), str | None):
                raise UsageError(f"{name} must be text, not {value!r}")
        if not isinstance(self.media_root, str | os.PathLike | None):
            raise UsageError(f"media_root must be the path of a folder, not {self.media_root!r}")
        if self.quotes is not None:
            object.__setattr__(self, "quotes", as_flag("quotes", self.quotes))
        if not isinstance(self.types, Mapping) or not all(isinstance(k, str) for k in self.types):
            raise UsageError(f"types must be a dict from column name to type, not {self.types!r}")
        if self.missing is not None and (
            isinstance(self.missing, str | bytes | Mapping)
            or not isinstance(self.missing, Collection)
            or not all(isinstance(word, str) for word in self.missing)
        ):
            raise UsageError(f"missing must be a list such as ['NA'], not {self.missing!r}")
        for name, kind in (("decimal", DecimalMark), ("date_order", DateOrder), ("layout", Layout)):
            if getattr(self, name) not in (None, *get_args(kind)):
                choices = " or ".join(map(repr, get_args(kind)))
                raise UsageError(f"{name} must be {choices}, not {getattr(self, name)!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise UsageError(f"the delimiter must be one character, not {self.delimiter!r}")
        object.__setattr__(self, "masks", as_flag("masks", self.masks))
        if self.masks and self.layout is None:
            raise UsageError(f"{option('masks', True)} is for {option('layout', 'tf-od')}")
        if self.header_line is not None:
            as_count("header_line", self.header_line, 0)
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise UsageError(f"there is no text encoding called {self.encoding!r}") from None
        self._check_media()
        self._check_splits()

    @property
    def media_folder(self) -> Path | None:
        """`media_root` as a path, if it is given."""
        return Path(self.media_root).expanduser() if self.media_root else None

    def _check_media(self) -> None:
        object.__setattr__(self, "keep_audio", as_flag("keep_audio", self.keep_audio))
        for name, most in _MOST.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_count(name, value, 1))
                if value > most:
                    raise UsageError(f"{name} must be from 1 to {most:,}, not {value}")

    def _check_splits(self) -> None:
        if self.splits is None:
            if self.split_key is not None:
                example = option("splits", {"train": 0.8, "test": 0.2})
                raise UsageError(f"a split key needs the share of each split, such as {example}")
            return
        if not isinstance(self.splits, Mapping):
            raise UsageError(f"splits must be a dict from name to share, not {self.splits!r}")
        if len(self.splits) > _MOST_SHARES:
            raise UsageError(f"a hash makes at most {_MOST_SHARES} splits, not {len(self.splits)}")
        for name, share in self.splits.items():
            checked_split_name(name)
            if not isinstance(share, numbers.Real) or not float(share) > 0:
                raise UsageError(f"the share of split {name!r} must be above 0, not {share!r}")
        total = sum(self.splits.values())
        if min(abs(total - 1), abs(total - 100)) > 1e-6:
            raise UsageError(f"the shares of the splits must add up to 1 or 100, not {total:g}")
