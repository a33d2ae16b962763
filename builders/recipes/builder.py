"""The class from which users derive the recipe for a dataset."""

from __future__ import annotations

import abc
import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...records.arguments import require_kind
from ...records.errors import UsageError
from ..description import DEFAULT_VERSION
from ..engine.input_batches import Batch, is_iterable
from ..shards.keys import Key


class Builder(abc.ABC):
    """Says what a dataset is, divides it into work items, and yields the examples of each.

    `build` runs it. Work items are the unit of parallelism and of resuming, so give many: a
    file, a folder or a range of rows each. Workers get a pickled copy of the builder, made after
    `splits` has run.

    >>> class Squares(Builder):
    ...     features = {"number": "int64", "square": "int64"}
    ...     def splits(self):
    ...         return {"train": [range(0, 50), range(50, 100)]}
    ...     def examples(self, numbers):
    ...         for number in numbers:
    ...             yield number, {"number": number, "square": number**2}

    Any attribute may be a property, or be set in `__init__` or in `splits`.

    Attributes:
        features: What an example holds. Required.
        name: The dataset's name. By default, the class's name in snake case.
        version: Change it when the same work items would give other examples.
        shuffle: Whether examples are stored by the hash of their keys, as TFDS does. If False,
            they stay in the order of the work items, and keys only name them in errors.
        configs: The variants of the dataset: for each name, any value. The first is the default.
        config_name: The name of the chosen variant.
        download_dir: Where `download` and `extract` keep their files.

    `description`, `citation`, `license`, `homepage`, `supervised_keys` and `metadata` are as in
    `write`.

    Args:
        config: The name of one of `configs`.
    """

    features: Any = None
    name: str = ""
    version: str = DEFAULT_VERSION
    description: str = ""
    citation: str = ""
    license: str = ""
    homepage: str = ""
    supervised_keys: tuple[Any, ...] | None = None
    metadata: Mapping[str, Any] = MappingProxyType({})
    shuffle: bool = True
    configs: Mapping[str, Any] = MappingProxyType({})
    config_name: str = ""
    download_dir: str | os.PathLike[str] | None = None
    # If set, `examples` runs in the process that builds, and workers only encode what it yields.
    _is_bound_to_process = False
    # Cleared once an item has changed what later items depend on, so that it cannot be skipped.
    _is_resumable = True

    def __init__(self, config: str | None = None) -> None:
        if config is not None:
            _require_config(type(self), self.configs, config)
            self.config_name = config

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(cls.configs, Mapping):
            if cls.configs and isinstance(cls.config_name, str | None):
                if vars(cls).get("config_name"):
                    _require_config(cls, cls.configs, cls.config_name)
                elif cls.config_name not in cls.configs:
                    cls.config_name = next(iter(cls.configs))
        elif isinstance(cls.configs, Iterable):
            raise UsageError(f"{cls.__name__}.configs must be a dict from each name to its value")

    @functools.cached_property
    def config(self) -> Any:
        """The value of the chosen variant in `configs`, or None if there are none."""
        if not self.configs:
            return None
        name = self.config_name or next(iter(self.configs))
        _require_config(type(self), self.configs, name)
        return self.configs[name]

    @abc.abstractmethod
    def splits(self) -> Mapping[str, Iterable[Any]]:
        """For each split, its work items, in an order that is the same every time."""

    @abc.abstractmethod
    def examples(self, item: Any) -> Iterable[tuple[Key, Any] | Batch]:
        """Yields `(key, example)` for each example of one work item, or many as a `Batch`.

        A key is an int, a str or bytes that no other example of the split has.
        """

    def download(self, url: str | os.PathLike[str], *, sha256: str) -> Path:
        """Fetches a file once, checks it against its SHA-256, and returns its local path."""
        from . import downloads

        require_kind("url", url, str | os.PathLike, "a URL or a path")
        return downloads.download(os.fspath(url), sha256, self._downloads())

    def extract(self, archive: str | os.PathLike[str]) -> Path:
        """Unpacks a zip or tar archive once and returns its folder.

        A lone `.gz`, `.bz2` or `.xz` file gives the decompressed file. A member that would land
        outside the folder is an error.
        """
        from . import downloads

        return downloads.extract(Path(local_path("archive", archive)), self._downloads())

    def _downloads(self) -> Path:
        from .downloads import default_download_dir

        folder = local_path("download_dir", self.download_dir or default_download_dir())
        return Path(folder).expanduser().absolute()


def _require_config(kind: type, configs: Mapping[str, Any], name: Any) -> None:
    if name not in list(configs or ()):
        known = f"it has {list(configs)}" if configs else "it has none"
        raise UsageError(f"{kind.__name__} has no config {name!r}; {known}")


def local_path(name: str, path: Any) -> str | os.PathLike[str]:
    """An option that names a local file or folder. `Path` would take a URL for a relative one."""
    require_kind(name, path, str | os.PathLike, "a local path")
    if path == "" or "://" in os.fspath(path):
        raise UsageError(f"{name} must be a local path, not {path!r}")
    return path  # type: ignore[no-any-return]


def entries_of(builder: Builder, item: Any) -> Iterable[Any]:
    """What a builder yields for one work item."""
    entries = builder.examples(item)
    if not is_iterable(entries):
        raise UsageError(
            f"{type(builder).__name__}.examples() must yield (key, example) or a Batch, but it "
            f"returned {type(entries).__name__}"
        )
    return entries


def name_of(builder: Builder) -> str:
    """The name of a builder's dataset.

    >>> name_of(type("MNISTDigits", (), {"name": ""})())
    'mnist_digits'
    """
    word_starts = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    return builder.name or re.sub(word_starts, "_", type(builder).__name__).lower().strip("_")
