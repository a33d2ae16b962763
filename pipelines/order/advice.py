"""Telling a user, once, that a shuffle of remote files is a flood of small requests."""

from __future__ import annotations

import warnings

from ...records.errors import DataWarning
from ..sources.record_ranges import Rows
from ..sources.source import Source
from ..steps.gather import GatheringParser
from ..steps.view import View

# Below these, a request takes longer than its record does, and there are enough to matter.
_SMALL_RECORD_BYTES = 128 << 10
_FEW_RECORDS = 256
_advised: set[tuple[str, str]] = set()


def advise(source: Source, view: View, shuffle: bool | str) -> None:
    """Warns if there is a much cheaper way to read in this order."""
    if not shuffle:
        return
    store = source.store
    gathered = [source] if isinstance(view.parser, GatheringParser) else []
    if file := _uncached_file(*gathered, *view.joined):
        if source.count > _FEW_RECORDS:
            _warn_once(
                file,
                "packed rows, windows and the other side of a join fetch their remote examples "
                "anew for each shuffled batch; pass cache_dir to load, or write this dataset first",
            )
    elif shuffle is True and isinstance(store, Rows) and (file := _uncached_file(source)):
        is_many = source.count > _FEW_RECORDS and store.seekable
        if is_many and (size := store.typical_bytes) < _SMALL_RECORD_BYTES:
            _warn_once(
                file,
                f"shuffle=True takes a request for each of these remote records of about {size:,} "
                "bytes; shuffle='blocks' mixes them nearly as well in a few large requests",
            )


def _uncached_file(*sources: Source) -> str | None:
    locations = (span.file.location for source in sources for span in source.store.spans)
    return next((str(at) for at in locations if not (at.is_local or at.cache)), None)


def _warn_once(file: str, advice: str) -> None:
    if (file, advice) not in _advised:
        _advised.add((file, advice))
        warnings.warn(advice, DataWarning, stacklevel=4)
