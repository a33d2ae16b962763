"""Timing, and the table of ratios."""

import collections
import statistics
import time


def cpu_seconds(job, repeats=5, patience=2.0, before=None):
    """The least CPU time of `job`, over all threads. A slow job is repeated less often."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        if before:
            before()
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def side_by_side(*jobs, repeats=7, patience=2.5):
    """The same for several jobs, which take turns so that all meet the same conditions."""
    rounds = []
    while len(rounds) < repeats and (len(rounds) < 2 or sum(map(max, rounds)) < patience):
        rounds.append([cpu_seconds(job, repeats=1) for job in jobs])
    return [min(times) for times in zip(*rounds, strict=True)]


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
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"


def exhaust(iterable):
    collections.deque(iterable, maxlen=0)
