"""Runs recordloom beside its peers on every workload, and prints a table of ratios."""

import argparse
import os
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import coding
import iterating
import reading
import writing
from measuring import Results
from workloads import core_workloads, further_workloads


def main():
    jobs = {"write": writing.run, "read": reading.run, "iterate": iterating.run, "code": coding.run}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--jobs", nargs="+", choices=list(jobs), default=list(jobs))
    parser.add_argument("--workloads", nargs="+", help="names; by default all")
    parser.add_argument("--without-tfds", action="store_true", help="leave out the slowest peer")
    options = parser.parse_args()

    results = Results()
    core, further = core_workloads(), further_workloads()
    for workload in core + further:
        if options.workloads and workload.name not in options.workloads:
            continue
        rows = workload.rows(options.scale)
        for job in options.jobs:
            with tempfile.TemporaryDirectory() as folder:
                jobs[job](workload, rows, Path(folder), results, with_tfds=not options.without_tfds)
    for workloads in core, further:
        print(f"\n{results.table([workload.name for workload in workloads])}")


if __name__ == "__main__":
    main()
