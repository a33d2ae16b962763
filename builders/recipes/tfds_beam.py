"""Running the Beam pipeline of a TFDS builder, in this process."""

from __future__ import annotations

import itertools
import os
import pickle
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle

from ...records.errors import BuildError
from ...records.optional_imports import import_extra


def is_from_beam(value: Any) -> bool:
    """Whether a value is a Beam transform, or what one makes. Without Beam, none is."""
    beam = sys.modules.get("apache_beam")
    return beam is not None and isinstance(value, beam.PTransform | beam.pvalue.PValue)


class BeamSplits:
    """One pipeline for all of a builder's splits, which runs when an example is first asked for.

    Beam pushes examples and a build draws them, so they wait in temporary files.

    Attributes:
        pipeline: What the builder's transforms are applied to.
    """

    def __init__(self, builder: Any) -> None:
        self._beam = beam = import_extra("apache_beam", "beam")
        # TFDS too turns the checks off. Beam's default runner would download a program.
        options = beam.options.pipeline_options.PipelineOptions([], pipeline_type_check=False)
        self.pipeline = beam.Pipeline("FnApiRunner", options)
        self._builder, self._has_run = builder, False
        self._folder, self._numbers = tempfile.mkdtemp(prefix="recordloom-"), itertools.count()
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def examples_of(self, split: str, source: Any) -> Iterable[Any]:
        """The `(key, example)` pairs of a transform or a `PCollection`."""
        if isinstance(source, self._beam.PTransform):
            source = self.pipeline | split >> source
        path = os.path.join(self._folder, str(next(self._numbers)))
        open(path, "wb").close()
        _ = source | f"Save {split}" >> self._beam.Map(_save, path)
        return SavedExamples(self, path)

    def run(self) -> None:
        """Runs the pipeline, unless it has run."""
        if self._has_run:
            return
        try:
            result = self.pipeline.run()
            result.wait_until_finish()
        except Exception as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise BuildError(
                f"the Beam pipeline of {type(self._builder).__name__} failed: "
                f"{type(error).__name__}: {reason}"
            ) from error
        self._has_run = True
        self._builder._process_pipeline_result(pipeline_result=result)
        metadata = self._builder.info.metadata
        if metadata and any(map(is_from_beam, metadata.values())):
            metadata.save_metadata(self._folder)  # This fetches what the pipeline has worked out.


class SavedExamples:
    """The examples that a pipeline has made for one split."""

    def __init__(self, splits: BeamSplits, path: str) -> None:
        self._splits, self._path = splits, path

    def __iter__(self) -> Iterator[Any]:
        self._splits.run()
        with open(self._path, "rb") as file:
            while file.peek(1):
                yield pickle.load(file)


def _save(entry: Any, path: str) -> None:
    with open(path, "ab") as file:
        cloudpickle.dump(entry, file)
