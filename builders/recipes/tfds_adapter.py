"""Running a TFDS `GeneratorBasedBuilder`, unchanged, as one of our builders."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import random
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...features.tfds import from_tfds
from ...records.errors import SchemaError, UsageError
from ...records.optional_imports import import_extra
from ..resume.fingerprints import digest
from .builder import Builder
from .tfds_beam import BeamSplits, SavedExamples, is_from_beam
from .tfds_numbers import number_readers, with_numbers

_GCS_UTILS = "tensorflow_datasets.core.utils.gcs_utils"


def is_tfds_builder(kind: Any) -> bool:
    """Whether a class is a TFDS builder. It imports nothing: without TFDS there are none."""
    module = sys.modules.get("tensorflow_datasets.core.dataset_builder")
    return module is not None and isinstance(kind, type) and issubclass(kind, module.DatasetBuilder)


def make_tfds_builder(kind: Any, config: str | None) -> Any:
    """An instance of a TFDS builder class, made without asking any server."""
    try:
        with _OFFLINE:
            return kind(config=config)
    except ValueError as error:
        raise UsageError(f"{kind.__name__}: {error}") from error


class _Offline(contextlib.ContextDecorator):
    """Stops TFDS from asking Google's bucket for metadata, while any thread is inside it.

    TFDS has no public switch for that, and the private one is for the whole process.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._before: list[bool] = []

    def __enter__(self) -> None:
        with self._lock:
            self._before.append(sys.modules[_GCS_UTILS]._is_gcs_disabled)
            self._set(True)

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._set(self._before.pop())

    def _set(self, value: bool) -> None:
        vars(sys.modules[_GCS_UTILS])["_is_gcs_disabled"] = value


_OFFLINE = _Offline()


def _drawn_offline(entries: Iterable[Any]) -> Iterator[Any]:
    """A generator may be left unfinished, so the switch is never held across a `yield`."""
    iterator = iter(entries)
    while True:
        with _OFFLINE:
            drawn = list(itertools.islice(iterator, 1))
        if not drawn:
            return
        yield drawn[0]


class TfdsBuilder(Builder):
    """A TFDS builder, with each split as one work item.

    A generator cannot be sent to a worker, so this process draws the examples, and workers
    only encode them.

    Attributes:
        state: Once `splits` has run, a digest of what the examples depend on, if that can be seen.
    """

    @_OFFLINE
    def __init__(self, original: Any) -> None:
        if not hasattr(original, "_generate_examples"):
            raise _needs_porting(original)
        self._original = original
        info, config = original.info, original.builder_config
        self.name, self.version = original.name, str(original.version)
        self.description, self.citation = info.description, info.citation
        self.license = info.redistribution_info.license
        self.homepage = next(iter(info.as_proto.location.urls), "")
        self.supervised_keys = info.supervised_keys
        self.shuffle = not info.disable_shuffling
        self.config_name = config.name if config else ""
        self.config_description = (config and config.description) or ""
        self.release_notes = dict(sorted(info.as_proto.release_notes.items()))
        self._generators: dict[str, Any] = {}
        self._truncated: set[str] = set()
        self.state: str | None = None

    @property
    def features(self) -> Any:
        # Not kept: many builders name their classes only in `_split_generators`.
        return from_tfds(self._original.info.features)

    @property
    def metadata(self) -> Mapping[str, Any]:  # type: ignore[override]
        # A value that a pipeline is yet to work out is left out until it has.
        entries = (self._original.info.metadata or {}).items()
        return {key: value for key, value in entries if not is_from_beam(value)}

    @_OFFLINE
    def splits(self) -> Mapping[str, Iterable[Any]]:
        from tensorflow_datasets.core import download

        original = self._original
        if original.version not in (original.canonical_version, max(original.versions)):
            raise UsageError(
                f"{type(original).__name__} makes version {original.canonical_version}; "
                f"its version {original.version} can only be read, as in TFDS"
            )
        # By default TFDS's own folder, so that what it has fetched is not fetched again.
        manager = original._make_download_manager(
            download_dir=self.download_dir,
            download_config=download.DownloadConfig(try_download_gcs=False),
        )
        self._generators = _generators_of(original, manager)
        self.state = self._digest_state()
        if self._generators and None in class_names(original.info.features):
            # Some builders, such as COCO's, name their classes as their first generator starts.
            name, generator = next(iter(self._generators.items()))
            if not isinstance(generator, SavedExamples):
                rest = iter(generator)
                self._generators[name] = itertools.chain(list(itertools.islice(rest, 1)), rest)
        return {name: [name] for name in self._generators}

    def examples(self, item: Any) -> Iterable[Any]:
        features = self._original.info.features
        names, before = list(class_names(features)), self._seen_by_others(item)
        readers = number_readers(features, self._truncated)
        for entry in _drawn_offline(self._generators[item]):
            is_pair = isinstance(entry, tuple | list) and len(entry) == 2
            yield (entry[0], with_numbers(entry[1], readers)) if readers and is_pair else entry
        if list(class_names(features)) != names:
            raise SchemaError(
                f"{type(self._original).__name__} names its classes while split {item!r} is being "
                "written, which is too late; name them in _split_generators"
            )
        if self._seen_by_others(item) != before:
            self._is_resumable = False

    def _seen_by_others(self, split: str) -> str:
        """A digest of what one split's generator could hand on to the others."""
        others = [generator for name, generator in self._generators.items() if name != split]
        variables = map(_variables_of, filter(inspect.isgenerator, others))
        return digest([self._attributes(), *variables, random.getstate(), np.random.get_state()])

    def _attributes(self) -> dict[str, Any]:
        """What the builder's own code has set on it, which TFDS leaves out of a pickle."""
        from tensorflow_datasets.core import GeneratorBasedBuilder

        return {
            name: value
            for name, value in vars(self._original).items()
            if not name.startswith("__") and not hasattr(GeneratorBasedBuilder, name)
        }

    def _digest_state(self) -> str | None:
        generators = self._generators.values()
        # Generators fill in the metadata as they go, so then none may be left out.
        if self._original.info.metadata is not None or not all(
            map(inspect.isgenerator, generators)
        ):
            return None
        variables = map(_variables_of, generators)
        return digest([self._original, self._attributes(), *variables])


def _generators_of(original: Any, manager: Any) -> dict[str, Iterable[Any]]:
    """The examples of each split, whether Python generates them or Beam does."""
    on_beam = functools.cache(lambda: BeamSplits(original))
    if "pipeline" in inspect.signature(original._split_generators).parameters:
        splits = original._split_generators(manager, pipeline=on_beam().pipeline)
    else:
        splits = original._split_generators(manager)
    if isinstance(splits, list):
        generate = original._generate_examples
        if hasattr(original, "_build_pcollection"):  # It takes the pipeline as its first argument.
            generate = import_extra("apache_beam", "beam").ptransform_fn(generate)
        splits = {split.name: generate(**split.gen_kwargs) for split in splits}
    generators = {}
    for name, source in splits.items():
        if is_from_beam(source):
            source = on_beam().examples_of(str(name), source)
        if not isinstance(source, Iterable):
            raise _needs_porting(original)
        generators[str(name)] = source
    return generators


def _variables_of(generator: Any) -> dict[str, Any]:
    # From Python 3.13 on, `inspect` gives a view of the frame, which cannot be pickled.
    return dict(inspect.getgeneratorlocals(generator))


def _needs_porting(original: Any) -> UsageError:
    return UsageError(
        f"{type(original).__name__} gives its examples neither from a Python generator nor from a "
        "Beam transform, as a TFDS builder must to run unchanged; port it to recordloom.Builder"
    )


def class_names(feature: Any) -> Iterator[list[str] | None]:
    """The names of each `ClassLabel` in a TFDS connector, or None where it has none yet."""
    from tensorflow_datasets.core import features

    if isinstance(feature, features.Sequence):
        yield from class_names(feature.feature)
    elif isinstance(feature, features.FeaturesDict):
        for child in feature.values():
            yield from class_names(child)
    elif isinstance(feature, features.ClassLabel):
        yield feature._int2str
