"""The best way to read from each fsspec file system."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .hub import HubObject
from .objects import RemoteObject
from .s3 import S3Object


def object_at(fs: Any, path: str, resolve: Callable[[], Any]) -> RemoteObject:
    """The object at a path. Users' subclasses may read in their own way, and are left to it."""
    package, kind = type(fs).__module__.partition(".")[0], RemoteObject
    if package == "s3fs":
        kind = S3Object
    elif package == "huggingface_hub":
        kind = HubObject
    elif package == "gcsfs" or type(fs).__module__ == "fsspec.implementations.http":
        from .web import GoogleObject, WebObject  # These need aiohttp, as the two clients do.

        kind = GoogleObject if package == "gcsfs" else WebObject
    return kind(fs, path, resolve)
