"""Timing, peak memory, and the table of ratios."""

import collections
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path


def side_by_side(jobs, *, rounds=9, patience=6.0, before=None):
    """The median CPU time of each named job, over all threads.

    The jobs take turns, since the speed of a shared machine drifts. There are three rounds at
    least, and no more once they have taken `patience` seconds.

    Args:
        before: Called with a job's name before each of its runs, and not timed.
    """
    times = {name: [] for name in jobs}
    for done in range(rounds):
        if done >= 3 and sum(map(sum, times.values())) > patience:
            break
        for name, job in jobs.items():
            if before:
                before(name)
            start = time.process_time()
            job()
            times[name].append(time.process_time() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def peak_bytes(pid="self"):
    """The most memory that a process has held. That of another is known only on Linux."""
    # On Linux, ru_maxrss starts from the peak of the parent process.
    if (status := Path(f"/proc/{pid}/status")).exists() or pid != "self":
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) << 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def peak_bytes_of(script, *arguments):
    """The peak of a script that runs in a process of its own, and prints nothing."""
    report = f"import runpy; print(runpy.run_path({__file__!r})['peak_bytes']())"
    return int(subprocess.check_output([sys.executable, "-c", f"{script}\n{report}", *arguments]))


class Results:
    """Ratios by job and workload. Each is the peer's time over ours, so higher is better."""

    def __init__(self):
        self._ratios = collections.defaultdict(dict)

    def add(self, job, workload, count, ours, peer):
        self._ratios[job][workload] = peer / ours
        rates = f"{count / ours:,.0f} and {count / peer:,.0f} examples a second"
        print(f"{workload}: {job}: {peer / ours:.2f}x ({rates})", flush=True)

    def table(self, workloads):
        """A Markdown table of the jobs that ran on any of `workloads`."""
        lines = [
            f"| Job, against peer | {' | '.join(workloads)} | Geometric mean |",
            "|---" + "|--:" * (len(workloads) + 1) + "|",
        ]
        for job, ratios in self._ratios.items():
            if found := [ratios[name] for name in workloads if name in ratios]:
                cells = [_figure(ratios[name]) if name in ratios else "" for name in workloads]
                mean = _figure(statistics.geometric_mean(found))
                lines.append(f"| {job} | {' | '.join(cells)} | **{mean}** |")
        return "\n".join(lines)


def _figure(ratio):
    decimals = 0 if ratio >= 10 else 1 if ratio >= 2 else 2 if ratio >= 0.0095 else 3
    return f"{ratio:.{decimals}f}"


def exhaust(iterable):
    collections.deque(iterable, maxlen=0)
