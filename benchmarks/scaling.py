"""Time and memory at ten times the size, memory for uneven records, and start-up time.

Every figure comes from a process of its own.
"""

import argparse
import glob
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

# Each job is given a folder and a size. Only what follows `start()` is timed, in CPU seconds.
PRELUDE = """
import time
from pathlib import Path
import numpy as np
import recordloom as rl
from recordloom import features as F
path, size = sys.argv[1], int(sys.argv[2])

def start():
    global started
    started = time.process_time()

def count(batches):
    return sum(len(next(iter(batch.values()))) for batch in batches)

def table(rows, columns):
    lines = [[f"c{at}" for at in range(columns)]]
    lines += ([str((row + at) % 256) for at in range(columns)] for row in range(rows))
    Path(path + ".csv").write_text("".join(",".join(line) + "\\n" for line in lines))
    return path + ".csv"

def import_table(rows, columns):
    rl.import_dataset(table(2, 2), path + "-warm", mode="overwrite")
    file = table(rows, columns)
    start()
    rl.import_dataset(file, path)

def tokens(rows):
    random = np.random.default_rng(0)
    some = [{"ids": random.integers(50_000, size=random.integers(64, 512))} for _ in range(1000)]
    return (some[at % 1000] for at in range(rows))

TOKENS = {"ids": F.Tensor(shape=(None,), dtype="int64")}
"""
# Modules are imported when they are first used, which would hide how a small job grows.
WARM_UP = """
rl.write(path + "-warm", {"train": [{"ids": [1]}]}, features=TOKENS, mode="overwrite")
count(rl.load(path + "-warm").batches(1, shuffle=True))
"""


def of_rows(compression):
    return {
        "write": f"""
examples = tokens(size)
rl.write(path, {{"train": examples}}, features=TOKENS, compression={compression!r}, num_shards=1)
""",
        "read as a foreign file": """
assert count(rl.load(path + "/*.tfrecord*").batches(256)) == size
""",
        "read shuffled": "assert count(rl.load(path).batches(256, shuffle=True)) == size",
    }


# For each dimension, its usual size and its jobs. Later jobs read what the first has written.
DIMENSIONS = {
    "rows": (50_000, of_rows(None)),
    "rows, gzip": (10_000, of_rows("gzip")),
    "CSV rows": (20_000, {"import": "import_table(size, 10)"}),
    "CSV columns": (784, {"import": "import_table(20, size)"}),
    "features": (
        1_000,
        {
            "write": """
names = [f"f{at}" for at in range(size)]
rows = [dict.fromkeys(names, row) for row in range(100)]
start()
rl.write(path, {"train": rows}, features=dict.fromkeys(names, "int64"))
""",
            "load": "assert len(rl.load(path).features) == size",
            "select half": "ds = rl.load(path); start(); ds.select(list(ds.features)[::2])[0]",
            "read": "ds = rl.load(path); start(); assert count(ds.batches(50)) == 100",
        },
    ),
    "shards": (
        200,
        {
            "write": """
rl.write(path, {"train": tokens(100 * size)}, features=TOKENS, num_shards=size)
""",
            "open": 'assert len(rl.load(path, "train[1:]")) == 100 * size - 1',
            "read shuffled": "assert count(rl.load(path).batches(256, shuffle=True)) == 100 * size",
        },
    ),
    "splits": (
        100,
        {
            "write": """
rl.write(path, {f"s{at}": [{"n": at}] for at in range(size)}, features={"n": "int64"})
""",
            "read each": """
ds = rl.load(path)
assert sum(count(ds[name].batches(8)) for name in ds.splits) == size
""",
        },
    ),
}

# Datasets whose records say little about the memory that they need.
MIXES = {
    "4,000 zlib masks of 512x512": """
features = {"x": F.Tensor(shape=(512, 512), dtype="uint8", encoding="zlib")}
masks = ({"x": np.full((512, 512), at % 7, np.uint8)} for at in range(4000))
rl.write(path, {"train": masks}, features=features)
""",
    "300 tiny records, then 2,000 of 200 KB": """
rows = ({"x": np.random.bytes(1 if at < 300 else 200_000)} for at in range(2300))
rl.write(path, {"train": rows}, features={"x": bytes})
""",
    "10 tiny records, then 3,000 of 200 KB appended": """
rl.write(path, {"train": [{"x": b"x"}] * 10}, features={"x": bytes})
rows = ({"x": np.random.bytes(200_000)} for _ in range(3000))
rl.write(path, {"train": rows}, features={"x": bytes}, mode="append")
""",
}
MIX_READERS = {
    "batches": "next(iter(rl.load(path).batches(8, shuffle=True, seed=0)))",
    "as_tf": "next(iter(rl.load(path).as_tf(8, shuffle=True, seed=0)))",
    "verify": "assert rl.verify(path)",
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


def growth(folder, dimension, size, jobs):
    for name, job in jobs.items():
        code = f"{PRELUDE}{WARM_UP}start()\n{job}\nprint(time.process_time() - started)"
        (time_1, _, peak_1), (time_10, _, peak_10) = (
            measure(code, f"{folder}/d{each}", each) for each in (size, 10 * size)
        )
        seconds, ratio = float(time_1), float(time_10) / float(time_1)
        figures = f"{seconds:.3f} | {ratio:.1f}x | {peak_1:.0f} | {peak_10:.0f}"
        print(f"| {size:,} {dimension} | {name} | {figures} |", flush=True)


def dimensions(names, scale):
    print("| Usual size | Job | Seconds | Time at 10x | Peak MB | Peak MB at 10x |")
    print("|---|---|--:|--:|--:|--:|")
    for name in names:
        size, jobs = DIMENSIONS[name]
        with tempfile.TemporaryDirectory() as folder:
            growth(folder, name, max(round(size * scale), 2), jobs)


def mixes():
    print(f"\n| Peak MB | write | {' | '.join(MIX_READERS)} |\n|---|--:|--:|--:|--:|")
    for name, write in MIXES.items():
        with tempfile.TemporaryDirectory() as folder:
            jobs = write, *MIX_READERS.values()
            peaks = [f"{measure(PRELUDE + job, f'{folder}/d', 0)[2]:.0f}" for job in jobs]
        print(f"| {name} | {' | '.join(peaks)} |", flush=True)
    alone = measure("import tensorflow as tf; next(iter(tf.data.Dataset.range(1)))")[2]
    print(f"\nA reader takes one shuffled batch of 8. TensorFlow alone holds {alone:.0f} MB.")


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        measure(PRELUDE + of_rows(None)["write"], f"{folder}/d", 50_000)
        (file,) = glob.glob(f"{folder}/d/*.tfrecord*")
        rounds = [[measure(code, file) for code in FIRST_EXAMPLE.values()] for _ in range(5)]
    assert all(ours[0] == theirs[0] for ours, theirs, _ in rounds)
    ours, theirs, limit = (
        statistics.median(run[1] for run in side) for side in zip(*rounds, strict=True)
    )
    print(f"\nFirst example: {ours:.2f} s, TensorFlow {theirs:.2f} s, {theirs / ours:.1f}x")
    print(f"The bytes alone: {limit:.2f} s, {limit / ours:.2f}x")


def main():
    everything = [*DIMENSIONS, "mixes", "start-up"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual sizes")
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["RECORDLOOM_CACHE"] = cache
        if names := [name for name in DIMENSIONS if name in options.only]:
            dimensions(names, options.scale)
        if "mixes" in options.only:
            mixes()
        if "start-up" in options.only:
            start_up()


if __name__ == "__main__":
    main()
