"""Writing: builders, ordering, executors and publishing."""

from .batches import Batch
from .beam import BeamExecutor
from .building import build
from .executors import Executor
from .importing import ImportResult, import_dataset
from .recipes.builder import Builder
from .recipes.finding import find_builder
from .repairing import RepairResult, repair
from .result import WriteResult
from .settings import Compression, Mode
from .tally import Skipped
from .writer import Writer, write

__all__ = [
    "Batch",
    "BeamExecutor",
    "Builder",
    "Compression",
    "Executor",
    "ImportResult",
    "Mode",
    "RepairResult",
    "Skipped",
    "WriteResult",
    "Writer",
    "build",
    "find_builder",
    "import_dataset",
    "repair",
    "write",
]
