"""What compiling the hottest loops, the varints, would gain and cost. Needs `pip install numba`."""

import importlib.metadata
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numba
import numpy as np


@numba.njit(cache=True)
def encode_varints(values, offsets):
    data, byte_offsets, at = np.empty(10 * len(values) + 2, np.uint8), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        for signed in values[offsets[row] : offsets[row + 1]]:
            value = np.uint64(signed)
            while value >= np.uint64(1 << 21):
                data[at] = value | np.uint64(0x80)
                value, at = value >> np.uint64(7), at + 1
            # The last three bytes are written without a branch, which would often be mispredicted.
            rest = np.int64(value)
            second, third = np.int64(rest >= 1 << 7), np.int64(rest >= 1 << 14)
            data[at] = rest & 0x7F | second << 7
            data[at + 1] = rest >> 7 & 0x7F | third << 7
            data[at + 2] = rest >> 14
            at += 1 + second + third
        byte_offsets[row + 1] = at
    return data[:at], byte_offsets


@numba.njit(cache=True)
def decode_varints(data, offsets):
    values, value_offsets, count = np.empty(len(data) + 1, np.int64), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        value = shift = 0
        for byte in data[offsets[row] : offsets[row + 1]]:
            more = np.int64(byte >> 7)
            values[count] = value = value | np.int64(byte & 0x7F) << shift
            count, value, shift = count + 1 - more, value * more, (shift + 7) * more
        value_offsets[row + 1] = count
    return values[:count], value_offsets


def compiled(job):
    """`job`, run with these kernels in place of the NumPy code. They check nothing."""

    def run(*arguments):
        with (
            mock.patch("recordloom.records.example.encode.encode_varints", encode_varints),
            mock.patch("recordloom.records.example.decode_features.decode_varints", decode_varints),
        ):
            return job(*arguments)

    return run


def compare(workload, folder, results):
    from comparing import check_equal
    from measuring import exhaust, side_by_side
    from writing import check_same_examples, time_writers

    import recordloom as rl

    rows, size = workload.rows(1), workload.batch_size

    def write(path):
        rl.write(path, {"train": rows}, features=workload.features)

    def read():
        exhaust(dataset.batches(size))

    times = time_writers({"numpy": write, "numba": compiled(write)}, folder)
    check_same_examples(folder / "numpy", folder / "numba")
    results.add("Ordered write", workload.name, len(rows), times["numba"], times["numpy"])
    dataset = rl.load(folder / "numpy")
    check_equal(dataset.batches(size), compiled(list)(dataset.batches(size)))
    times = side_by_side({"numpy": read, "numba": compiled(read)})
    results.add("NumPy `batches`", workload.name, len(rows), times["numba"], times["numpy"])


def seconds_to_run(code):
    def once():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)
        return time.perf_counter() - start

    return sorted(once() for _ in range(5))[2]


def main():
    # These load TensorFlow, which the timed start-up below must not.
    from measuring import Results
    from workloads import core_workloads, further_workloads

    results = Results()
    workloads = [
        w for w in core_workloads() + further_workloads() if w.is_core or w.name == "audio"
    ]
    for workload in workloads:
        with tempfile.TemporaryDirectory() as folder:
            compare(workload, Path(folder), results)
    print(f"\n{results.table([workload.name for workload in workloads])}")

    call = "with_numba.decode_varints(np.zeros(1, np.uint8), np.arange(2))"
    added = seconds_to_run(f"import numpy as np, with_numba; {call}") - seconds_to_run(
        "import numpy"
    )
    files = [*importlib.metadata.files("numba"), *importlib.metadata.files("llvmlite")]
    size = sum(file.size or 0 for file in files) / 1e6
    print(f"\nLoading one cached kernel adds {added:.2f} s, and installing Numba {size:.0f} MB")


if __name__ == "__main__":
    main()
