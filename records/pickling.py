"""Sending users' code to other processes."""

from __future__ import annotations

import sys
from typing import Any


def send_code_if_unimportable(code: Any) -> None:
    """Has a class or a function pickled by value if its module is not on the import path."""
    import cloudpickle

    names = {getattr(part, "__module__", "") for part in getattr(code, "__mro__", [code])}
    for name in names & sys.modules.keys() - {"__main__"}:
        package = name.partition(".")[0]
        if not any(finder.find_spec(package, None) for finder in sys.meta_path):
            cloudpickle.register_pickle_by_value(sys.modules[name])
