"""Start-up time beside TensorFlow, and time and memory at ten times the data.

Every figure comes from a process of its own.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

FIRST_EXAMPLE = {
    "recordloom": """
import recordloom as rl
print(next(iter(rl.load(sys.argv[1])))["ids"][0])
""",
    "TensorFlow": """
import tensorflow as tf
record = next(iter(tf.data.TFRecordDataset(sys.argv[1]))).numpy()
print(tf.train.Example.FromString(record).features.feature["ids"].int64_list.value[0])
""",
    # The limit: start Python, and read and check the bytes of one record.
    "the bytes alone": """
import google_crc32c
file = open(sys.argv[1], "rb")
google_crc32c.value(file.read(int.from_bytes(file.read(12)[:8], "little")))
""",
}

# Each job prints its own CPU time, which leaves out the imports.
TIMED = """
import time
import numpy as np
import recordloom as rl
path, count, compression = sys.argv[1], int(sys.argv[2]), sys.argv[3] or None
random = np.random.default_rng(0)
rows = [{{"ids": random.integers(50_000, size=random.integers(64, 512))}} for _ in range(1000)]
features = {{"ids": rl.features.Tensor(shape=(None,), dtype="int64")}}
start = time.process_time()
{}
print(time.process_time() - start)
"""
JOBS = {
    "write": """
examples = (rows[at % 1000] for at in range(count))
rl.write(path, {"train": examples}, features=features, compression=compression, num_shards=1)
""",
    "read as a foreign file": """
assert sum(len(b["ids"]) for b in rl.load(path + "/*.tfrecord*").batches(256)) == count
""",
    "read shuffled": """
assert sum(len(b["ids"]) for b in rl.load(path).batches(256, shuffle=True)) == count
""",
}


def measure(code, *arguments):
    """What a script prints, its wall time, and its peak memory in MB."""
    command = [sys.executable, "-W", "ignore", "-c", f"import sys\n{code}", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, code
    return printed, time.perf_counter() - start, usage.ru_maxrss / 1024


def start_up(file):
    rounds = [[measure(code, file) for code in FIRST_EXAMPLE.values()] for _ in range(5)]
    assert all(ours[0] == theirs[0] for ours, theirs, _ in rounds)
    ours, theirs, limit = (
        statistics.median(run[1] for run in side) for side in zip(*rounds, strict=True)
    )
    print(f"\nFirst example: {ours:.2f} s, TensorFlow {theirs:.2f} s, {theirs / ours:.1f}x")
    print(f"The bytes alone: {limit:.2f} s, {limit / ours:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50_000, help="examples at the smaller size")
    counts = [parser.parse_args().count * times for times in (1, 10)]
    print("| Job | Time at 10x the data | Peak MB | Peak MB at 10x |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RECORDLOOM_CACHE"] = f"{folder}/cache"
        for compression in "", "gzip":
            for name, job in JOBS.items():
                (time_1, _, peak_1), (time_10, _, peak_10) = (
                    measure(
                        TIMED.format(job), f"{folder}/d{compression}{count}", count, compression
                    )
                    for count in counts
                )
                label = f"{name}, gzip" if compression else name
                growth = float(time_10) / float(time_1)
                print(f"| {label} | {growth:.1f}x | {peak_1:.0f} | {peak_10:.0f} |", flush=True)
        plain = f"{folder}/d{counts[0]}"
        start_up(next(f"{plain}/{name}" for name in os.listdir(plain) if ".tfrecord" in name))


if __name__ == "__main__":
    main()
