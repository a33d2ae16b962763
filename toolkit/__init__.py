"""Declare a dataset's features once; write, check and read TFRecord shards from them."""

from . import features, testing
from .builders import (
    Batch,
    BeamExecutor,
    Builder,
    Executor,
    ImportResult,
    RepairResult,
    Writer,
    WriteResult,
    build,
    import_dataset,
    repair,
    write,
)
from .features import Ragged
from .pipelines import Batches, Dataset, Problem, VerifyResult, load, transforms, verify
from .records.dataset_info import DatasetInfo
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
from .records.recovery import Damage
from .report import Report, show

__version__ = "0.1.0"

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
    "features",
    "import_dataset",
    "load",
    "repair",
    "show",
    "testing",
    "transforms",
    "verify",
    "write",
]
