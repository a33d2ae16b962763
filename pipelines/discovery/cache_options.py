"""From `cache_dir` and `cache_size` to a cache."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ...records.arguments import as_count, require_kind
from ...records.errors import UsageError
from ...records.io.location import Location

if TYPE_CHECKING:
    from ...records.io.remote.block_cache import BlockCache

# Its accounts take most of this.
_SMALLEST_CACHE = 64 << 10


def cache_from(cache_dir: Any, cache_size: Any) -> BlockCache | None:
    """The cache that the two options describe, if any."""
    if cache_dir is None:
        if cache_size is not None:
            raise UsageError("cache_size does nothing alone; name a folder with cache_dir=")
        return None
    require_kind("cache_dir", cache_dir, str | os.PathLike, "the path of a local folder")
    if not os.fspath(cache_dir) or not (folder := Location(cache_dir)).is_local:
        raise UsageError(f"cache_dir must be the path of a local folder, not {cache_dir!r}")
    if isinstance(cache_size, float) and cache_size.is_integer():
        cache_size = int(cache_size)  # As in 50e9.
    if cache_size is not None:
        cache_size = as_count("cache_size, in bytes,", cache_size, _SMALLEST_CACHE)

    from ...records.io.remote.block_cache import BlockCache

    return BlockCache(folder.path, cache_size)
