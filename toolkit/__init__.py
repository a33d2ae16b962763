"""Declare a dataset's features once; write, check and read TFRecord shards from them."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import features, transforms
from ._version import __version__ as __version__
from .features import Ragged
from .pipelines import Batches, Dataset, Problem, VerifyResult, concat, load, mix, overlap, verify
from .records.errors import (
    BuildError,
    DamageError,
    DatasetError,
    DataWarning,
    Error,
    ExampleError,
    ExistsError,
    LimitError,
    MismatchError,
    MissingExtraError,
    NotFoundError,
    RecordError,
    SchemaError,
    SourceError,
    UsageError,
)
from .records.limits import Limits
from .records.metadata.dataset_info import DatasetInfo
from .records.tfrecord.resync import Damage

if TYPE_CHECKING:
    from . import testing
    from .builders import (
        Batch,
        BeamExecutor,
        Builder,
        Executor,
        ExportResult,
        ImportResult,
        RepairResult,
        Writer,
        WriteResult,
        build,
        export,
        import_dataset,
        repair,
        write,
    )
    from .report import Report, show


__all__ = [
    "Batch",
    "Batches",
    "BeamExecutor",
    "BuildError",
    "Builder",
    "Damage",
    "DamageError",
    "DataWarning",
    "Dataset",
    "DatasetError",
    "DatasetInfo",
    "Error",
    "ExampleError",
    "Executor",
    "ExistsError",
    "ExportResult",
    "ImportResult",
    "LimitError",
    "Limits",
    "MismatchError",
    "MissingExtraError",
    "NotFoundError",
    "Problem",
    "Ragged",
    "RecordError",
    "RepairResult",
    "Report",
    "SchemaError",
    "SourceError",
    "UsageError",
    "VerifyResult",
    "WriteResult",
    "Writer",
    "build",
    "concat",
    "export",
    "features",
    "import_dataset",
    "load",
    "mix",
    "overlap",
    "repair",
    "show",
    "testing",
    "transforms",
    "verify",
    "write",
]


def _infer_table(arguments: tuple[Any, Any]) -> Any:
    from .builders.importers.in_memory import features_and_rows

    return features_and_rows(*arguments)


def _to_html(shown: Any) -> str:
    from .report import html_for_jupyter

    return html_for_jupyter(shown)


features.hooks.infer_table.implement(_infer_table)
features.hooks.to_html.implement(_to_html)

# Pickles of earlier releases name this module.
sys.modules[f"{__name__}.records.dataset_info"] = sys.modules[DatasetInfo.__module__]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # A program that only reads starts sooner without the code that writes and reports.
        if name in ("builders", "report", "testing"):
            return importlib.import_module(f".{name}", __name__)
        if name in __all__:
            package = ".report" if name in ("Report", "show") else ".builders"
            return getattr(importlib.import_module(package, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
