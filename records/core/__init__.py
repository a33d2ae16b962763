"""The byte work: the compiled core or, where that was not built, the reference codec.

Both have the functions that `_native.pyi` describes. They know no connector and word no error.
`RECORDLOOM_CODEC=reference` chooses the reference codec, and `compiled` insists on the core.
"""

from __future__ import annotations

import importlib
import os
import warnings
from types import ModuleType
from typing import TYPE_CHECKING

from ..errors import UsageError

__all__ = ["CODEC", "kernels"]


def _chosen_kernels() -> ModuleType:
    wanted = os.environ.get("RECORDLOOM_CODEC")
    if wanted not in (None, "", "compiled", "reference"):
        raise UsageError(f"RECORDLOOM_CODEC must be 'compiled' or 'reference', not {wanted!r}")
    if wanted != "reference":
        try:
            return importlib.import_module("._native", __name__)
        except ImportError as error:
            if wanted:
                raise
            from multiprocessing import current_process

            # Workers would repeat what their parent has said. They know their name before they
            # import anything, and their parent only afterwards.
            if current_process().name == "MainProcess":
                warnings.warn(
                    "recordloom runs on its reference codec, which is many times slower "
                    f"({error}); install it again with a C++17 compiler at hand, or set "
                    "RECORDLOOM_CODEC=reference to go on without this warning",
                    RuntimeWarning,
                    stacklevel=2,
                )
    return importlib.import_module(".reference", __name__)


if TYPE_CHECKING:
    from . import _native as kernels
else:
    kernels = _chosen_kernels()

CODEC = "compiled core" if kernels.__name__.endswith("_native") else "reference codec"
