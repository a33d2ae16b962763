"""Telling a file that cannot be fetched from one that is damaged or missing."""

from __future__ import annotations

from ..errors import DatasetError, Error, NotFoundError
from .retries import GONE_STATUSES

# What malformed metadata causes. Failures of storage cannot be listed: each back end has its own.
_OF_CONTENT = (Error, KeyError, ValueError, TypeError, AttributeError, RecursionError)


def storage_failure(error: Exception) -> DatasetError | None:
    """The failure of storage that `error` stands for, if it is one."""
    if isinstance(error, NotFoundError):
        # fsspec calls a web address missing whatever went wrong, and keeps the reason as the cause.
        reason = error.__cause__ and error.__cause__.__cause__
        is_web = isinstance(reason, TimeoutError) or type(reason).__module__.startswith("aiohttp")
        if is_web and getattr(reason, "status", None) not in GONE_STATUSES:
            return DatasetError(f"{error}: {reason}")
    elif isinstance(error, DatasetError) and error.__cause__:
        return None if isinstance(error.__cause__, _OF_CONTENT) else error
    return None


def raise_if_storage_failed(error: Error) -> None:
    """For code that reports bad data and goes on: a failure of storage says nothing of the data."""
    if failure := storage_failure(error):
        raise failure from error.__cause__
