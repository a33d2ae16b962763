"""Writing: builders, ordering, executors and publishing."""

from .engine.input_batches import Batch
from .engine.skip_log import Skipped
from .executors.beam import BeamExecutor
from .executors.local import Executor
from .recipes.builder import Builder
from .recipes.load_builder import find_builder
from .repair_dataset import RepairResult, repair
from .result import WriteResult
from .run_builder import build
from .run_export import ExportResult, export
from .run_import import ImportResult, import_dataset
from .settings import Compression, Mode
from .writer import Writer, write

__all__ = [
    "Batch",
    "BeamExecutor",
    "Builder",
    "Compression",
    "Executor",
    "ExportResult",
    "ImportResult",
    "Mode",
    "RepairResult",
    "Skipped",
    "WriteResult",
    "Writer",
    "build",
    "export",
    "find_builder",
    "import_dataset",
    "repair",
    "write",
]
