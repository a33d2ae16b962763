"""Datasets as Arrow tables beside their NumPy batches, and the memory that scans take."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import Results, exhaust, peak_bytes_of, side_by_side
from workloads import core_workloads, further_workloads

import recordloom as rl

# Each runs in a process of its own, which has not loaded TensorFlow.
_SCANS = {
    "Arrow stream": "for batch in pa.RecordBatchReader.from_stream(ds): pass",
    "`stats`": "ds.stats()",
    "`overlap`": "rl.overlap(ds[: len(ds) // 2], ds[len(ds) // 2 :], on='text')",
}
_OPEN = "import sys, pyarrow as pa, recordloom as rl; ds = rl.load(sys.argv[1])"


def compare_speed(workload, scale, folder, results):
    rows = workload.rows(scale)
    rl.write(folder, {"train": rows}, features=workload.features, num_shards=1)
    # A table leaves media encoded, so the batches beside it do too.
    dataset = rl.load(folder, decode=False)
    assert dataset.to_arrow().num_rows == len(rows)
    jobs = {
        "batches": lambda: exhaust(dataset.batches(workload.batch_size, threads=1)),
        "table": dataset.to_arrow,
        "stream": lambda: exhaust(pa.RecordBatchReader.from_stream(dataset)),
    }
    times = side_by_side(jobs, patience=3)
    for job, label in ("table", "`to_arrow`"), ("stream", "Arrow stream"):
        results.add(
            f"{label}, NumPy `batches`", workload.name, len(rows), times[job], times["batches"]
        )


def write_rows(folder, count):
    def batches():
        random = np.random.default_rng(0)
        for start in range(0, count, 10_000):
            ids = np.arange(start, min(start + 10_000, count))
            vectors = random.random((len(ids), 16), np.float32)
            yield rl.Batch({"id": ids, "text": [f"row {n}" for n in ids], "vector": vectors})

    vector = rl.features.Tensor(shape=(16,), dtype="float32")
    features = {"id": "int64", "text": rl.features.Text(), "vector": vector}
    rl.write(folder, {"train": batches()}, features=features)


def compare_memory(count, folder):
    folders = folder / "small", folder / "large"
    write_rows(folders[0], count)
    write_rows(folders[1], 10 * count)
    print(f"\n| Peak memory | {count:,} rows | {10 * count:,} rows | Bytes for each added row |")
    print("|---|--:|--:|--:|")
    for label, job in _SCANS.items():
        small, large = (peak_bytes_of(f"{_OPEN}\n{job}", path) for path in folders)
        each = (large - small) / (9 * count)
        print(f"| {label} | {small / 1e6:.0f} MB | {large / 1e6:.0f} MB | {each:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    scale = parser.parse_args().scale
    results, workloads = Results(), core_workloads() + further_workloads()
    with tempfile.TemporaryDirectory() as name:
        for at, workload in enumerate(workloads):
            compare_speed(workload, scale, Path(name, str(at)), results)
        print(f"\n{results.table([workload.name for workload in workloads])}")
        compare_memory(max(int(300_000 * scale), 2), Path(name))


if __name__ == "__main__":
    main()
