"""Wording what goes wrong with the disk or the object store during a write."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator

from ...records.errors import BuildError, Error
from ...records.io.location import Location

_DISK_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


@contextlib.contextmanager
def storage_errors(location: Location, *, only_disk_full: bool = False) -> Iterator[None]:
    """Reports a failure of the storage as a `BuildError`.

    Around the user's own code, only a full disk is taken to be one.
    """
    try:
        yield
    except (Error, Warning):
        raise
    except Exception as error:
        is_full = isinstance(error, OSError) and error.errno in _DISK_FULL
        # Each client of an object store has exceptions of its own.
        is_of_storage = isinstance(error, OSError) or not location.is_local
        if not is_full and (only_disk_full or not is_of_storage):
            raise
        advice = "; make room and call again" if is_full else ""
        raise BuildError(f"cannot write {location}: {error}{advice}") from error
