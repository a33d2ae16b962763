"""Importing optional packages at first use."""

from __future__ import annotations

import importlib
from typing import Any

from .errors import MissingExtraError


def import_extra(module: str, extra: str) -> Any:
    """Imports `module`, or says which extra of recordloom provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}, which is not installed; "
            f'in a clone of recordloom, run: pip install ".[{extra}]"'
        ) from error
