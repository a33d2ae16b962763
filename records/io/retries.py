"""Which failures of a store may pass, and how long to wait for that."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

_T = TypeVar("_T")

MOST_TRIES = 8
FIRST_WAIT_SECONDS = 0.1
# Some clients try again by themselves, and should not do that eight times over.
_PATIENCE_SECONDS = 20
_LONGEST_ASKED_WAIT_SECONDS = 60
GONE_STATUSES = (404, 410)
# S3 answers 409 to one of two exclusive creates that meet, and asks that it be tried again.
_PASSING_STATUSES = (408, 409, 429, 500, 502, 503, 504)
# Base classes in Python, aiohttp, botocore, requests, httpx and google-auth, which are optional.
_PASSING_KINDS = {
    "ClientConnectionError",
    "ClientPayloadError",
    "ConnectionError",
    "HTTPClientError",
    "IncompleteReadError",
    "TimeoutError",
    "TransportError",
}
# The module's own generator is the user's, and may be seeded.
_jitter = random.SystemRandom()


class StatusError(OSError):
    """An HTTP status that is no success."""

    def __init__(self, status: int, reason: str = "", retry_after: str = "") -> None:
        super().__init__(f"the server answered {status} {reason}".strip())
        self.status, self.retry_after = status, retry_after

    def __reduce__(self) -> tuple[object, ...]:
        return OSError, self.args


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind a client's error, if there is one."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        elif type(cause).__module__.startswith("gcsfs"):
            status = getattr(cause, "code", None)
        else:
            status = getattr(response, "status_code", None) or getattr(cause, "status", None)
        if isinstance(status, int):
            return status
        if isinstance(cause, OSError) and str(cause).startswith("Forbidden"):
            return 403  # All that gcsfs tells.
    return None


def may_pass(error: BaseException) -> bool:
    """Whether the same request may succeed later."""
    if (status := status_of(error)) is not None:
        return status in _PASSING_STATUSES
    kinds = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    return bool(kinds & _PASSING_KINDS) and "SSLCertVerificationError" not in kinds


class BackOff:
    """The waits between the tries of one request, which double."""

    def __init__(self) -> None:
        self._began, self._tries = time.monotonic(), 0

    def after(self, error: Exception) -> float:
        """The seconds to wait before the next try. Raises `error` if there is to be none."""
        self._tries += 1
        is_late = self._tries > 1 and time.monotonic() - self._began > _PATIENCE_SECONDS
        if is_late or self._tries >= MOST_TRIES or not may_pass(error):
            raise error
        if isinstance(error, StatusError) and error.retry_after.isdecimal():
            return min(int(error.retry_after), _LONGEST_ASKED_WAIT_SECONDS)
        return FIRST_WAIT_SECONDS * 2.0 ** (self._tries - 1) * _jitter.uniform(0.5, 1)


def retried(request: Callable[[], _T]) -> _T:
    """The result of `request`, which is tried again after failures that may pass."""
    back_off = BackOff()
    while True:
        try:
            return request()
        except Exception as error:
            time.sleep(back_off.after(error))
