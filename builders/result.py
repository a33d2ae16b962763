"""What a write reports."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..records.metadata.dataset_info import DatasetInfo
from .description import full_name
from .engine.skip_log import Skipped
from .messages import counted, format_size


@dataclass(frozen=True, kw_only=True, repr=False)
class WriteResult:
    """What `write`, a `Writer` or `build` did. It prints as a summary.

    Attributes:
        path: The dataset's directory.
        info: The dataset as it now is, with its splits and shards.
        written: By split, how many examples this call added; in a dry run, how many passed.
        skipped: The bad examples that it left out.
        seconds: How long it took.
        reused: Whether `build` found the dataset finished, and left it as it was.
        resumed_items: How many work items `build` took over from an earlier attempt.
        dry_run: Whether examples were only tried.
    """

    path: str
    info: DatasetInfo
    written: dict[str, int] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    seconds: float = 0.0
    reused: bool = False
    resumed_items: int = 0
    dry_run: bool = False

    def __repr__(self) -> str:
        dataset = full_name(self.info)
        if self.dry_run:
            lines = [f"Dry run of {dataset}; nothing was written"]
            lines += [
                f"  {name}: {counted(n, 'example')} passed" for name, n in self.written.items()
            ]
        else:
            lines = [f"Wrote {dataset} to {self.path} in {self.seconds:.1f} s"]
            if self.reused:
                lines = [f"Reused {dataset}, already built at {self.path}"]
            lines += map(self._split_line, self.info.splits)
        if self.resumed_items:
            lines.append(f"  resumed after {counted(self.resumed_items, 'finished work item')}")
        if self.skipped:
            lines.append(f"  skipped {counted(len(self.skipped), 'bad example')}")
        return "\n".join(lines)

    def _split_line(self, name: str) -> str:
        split = self.info.splits[name]
        added = self.written.get(name, 0)
        new = "" if added in (0, split.num_examples) else f" ({added:,} new)"
        sizes = [shard.size for shard in split.shards if shard.size is not None]
        size = sum(sizes) if len(sizes) == len(split.shards) else split.num_bytes
        return (
            f"  {name}: {counted(split.num_examples, 'example')}{new}, "
            f"{counted(len(split.shards), 'shard')}, {format_size(size)}"
        )
