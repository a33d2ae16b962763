"""Finding the builder in a Python file."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ...records.errors import NotFoundError, UsageError
from .builder import Builder, local_path
from .tfds_adapter import is_tfds_builder, make_tfds_builder


def find_builder(
    file: str | os.PathLike[str], *, name: str | None = None, config: str | None = None
) -> Any:
    """Runs a Python file and returns its builder, ours or TFDS's, ready for `build`.

    The file can import its neighbours, as a script can. Its code goes to the workers with the
    builder, so they need no copy of it.

    Args:
        file: The Python file.
        name: The name of the builder's class, where the file defines several.
        config: The name of one of the builder's configs.
    """
    path = Path(local_path("file", file)).expanduser().resolve()
    if not path.is_file():
        raise NotFoundError(f"there is no file {file}")
    if path.suffix != ".py":
        raise UsageError(f"expected a Python file, ending in .py, found {file}")
    module = _run(path)
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type)
        and (issubclass(value, Builder) or is_tfds_builder(value))
        and (value.__module__ == module.__name__ or key == name)
    }
    complete = {key: kind for key, kind in classes.items() if not inspect.isabstract(kind)}
    if name is not None and name not in list(classes):
        raise UsageError(f"{file} has no builder called {name!r}; it has {list(complete)}")
    chosen = {classes[name]} if name else set((complete or classes).values())
    if not chosen:
        raise UsageError(f"{file} defines no subclass of recordloom.Builder or of a TFDS builder")
    if len(chosen) > 1:
        raise UsageError(
            f"{file} defines several builders; name one of {list(complete or classes)}"
        )
    return make_builder(chosen.pop(), config)


def make_builder(kind: Any, config: str | None = None) -> Any:
    """An instance of a builder class, ours or TFDS's."""
    if missing := sorted(getattr(kind, "__abstractmethods__", ())):
        raise UsageError(f"{kind.__name__} must define {' and '.join(missing)}")
    if is_tfds_builder(kind):
        return make_tfds_builder(kind, config)
    options = {} if config is None else {"config": config}
    try:
        inspect.signature(kind).bind(**options)
    except TypeError as error:
        raise UsageError(
            f"cannot make a {kind.__name__}: {error}; make one yourself and pass it to build()"
        ) from None
    return kind(**options)


def _run(path: Path) -> ModuleType:
    import cloudpickle

    root = path.parent
    packages: list[str] = []
    while (root / "__init__.py").exists() and root.name.isidentifier():
        root, packages = root.parent, [root.name, *packages]
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    name = ".".join([*packages, path.stem.replace(".", "_")])
    if _is_another_module(name, path):
        name += "_" + hashlib.sha256(os.fsencode(path)).hexdigest()[:8]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None  # The name ends in .py.
    # TFDS refuses to register a dataset's name twice.
    registry = (
        sys.modules.get("tensorflow_datasets.core.registered") if name in sys.modules else None
    )
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with registry.skip_registration() if registry else contextlib.nullcontext():
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    cloudpickle.register_pickle_by_value(module)
    return module


def _is_another_module(name: str, path: Path) -> bool:
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) != str(path)
    return name in sys.stdlib_module_names
