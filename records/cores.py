"""How many cores this process has to itself."""

from __future__ import annotations

import functools
import math
import multiprocessing
import os
from pathlib import Path

_is_worker = False


def become_worker() -> None:
    """Notes that this process is one of several that share the cores."""
    global _is_worker
    _is_worker = True


def own_cores() -> int:
    """The cores that its affinity and its quota allow; or 1 in a worker of a loader or a write."""
    # The workers of PyTorch and Grain are daemons, and the processes of a training job are not.
    if _is_worker or multiprocessing.current_process().daemon:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota()))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The least quota, in cores, of the process's control groups and those above them."""
    quotas = [math.inf]
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 names its controllers, and keeps the quota and its period apart.
        top = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            fields = " ".join(_text(top / folder / name) for name in names).split()
            if len(fields) == 2 and fields[0].isdigit():
                quotas.append(int(fields[0]) / int(fields[1]))
    return min(quotas)


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
