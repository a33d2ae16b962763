"""Runs a snippet in a process of its own, under caps on memory and CPU time."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

_CHILD = """
import json, resource, sys, time, traceback
from pathlib import Path

def held(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))

report, setup, code, megabytes, seconds = sys.argv[1:]
names = {"__name__": "__main__"}
exec("import numpy as np, recordloom as rl; F = rl.features\\n" + setup, names)
before = held("VmRSS")
for kind, cap in [
    (resource.RLIMIT_DATA, held("VmData") + int(megabytes) * 2**20),
    (resource.RLIMIT_CPU, int(time.process_time()) + 1 + int(seconds)),
    (resource.RLIMIT_CORE, 0),
]:
    resource.setrlimit(kind, (cap, cap))
error, message = None, ""
try:
    exec(code, names)
except Exception as raised:
    traceback.print_exc()
    error, message = type(raised).__name__, str(raised)
peak = held("VmHWM")
Path(report).write_text(json.dumps([error, message, peak / 2**20, (peak - before) / 2**20]))
"""


@dataclass(frozen=True)
class Outcome:
    """How a snippet ended. `error` is the name of the class that it raised, or None."""

    error: str | None
    message: str
    peak_megabytes: float  # Resident, in the whole process.
    added_megabytes: float  # The peak, less what was resident after the setup.
    output: str


def run_capped(code, *, setup="", megabytes=1000, cpu_seconds=30):
    """Runs `setup`, then `code` with `megabytes` and `cpu_seconds` more than the setup used.

    Both have `np`, `rl` and `F`. The cap counts memory that is reserved, such as the stacks of
    threads, so import TensorFlow in the setup, and assert a close bound on the outcome's figures.
    The test fails if the process is killed.
    """
    if sys.platform != "linux":
        pytest.skip("the caps need Linux")
    # Each thread of these pools reserves memory, which would tie the cap to the number of cores.
    pools = "OPENBLAS_NUM_THREADS OMP_NUM_THREADS TF_NUM_INTEROP_THREADS TF_NUM_INTRAOP_THREADS"
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "outcome.json")
        snippets = [textwrap.dedent(setup), textwrap.dedent(code)]
        done = subprocess.run(
            [sys.executable, "-c", _CHILD, report, *snippets, str(megabytes), str(cpu_seconds)],
            env=os.environ | dict.fromkeys(pools.split(), "2"),
            capture_output=True,
            text=True,
            timeout=60 + 20 * cpu_seconds,
        )
        assert report.exists(), f"the process ended with {done.returncode}:\n{done.stderr[-3000:]}"
        sys.stderr.write(done.stderr)
        return Outcome(*json.loads(report.read_text()), done.stdout)
