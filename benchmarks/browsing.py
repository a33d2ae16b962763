"""How long the pages of `recordloom browse` take on many small records, and its memory."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import peak_bytes

import recordloom as rl
from recordloom import features as F

_QUERIES = {
    "Stored order": {},
    "Filtered": {"where": "label = 0 AND score > 0.5"},
    "Sorted": {"sort": "score DESC"},
    "Filtered and sorted by text": {"where": "text LIKE '%7%'", "sort": "text DESC"},
}
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def write_rows(folder, count):
    def batches():
        random = np.random.default_rng(0)
        for start in range(0, count, 50_000):
            ids = np.arange(start, min(start + 50_000, count))
            scores = random.random(len(ids), np.float32)
            texts = pa.array(ids).cast(pa.string())
            yield rl.Batch({"id": ids, "label": ids % 3, "score": scores, "text": texts})

    label = F.ClassLabel(names=["cat", "dog", "bird"])
    features = {"id": "int64", "label": label, "score": "float32", "text": F.Text()}
    rl.write(folder, {"train": batches()}, features=features)


def timed(address, path, **query):
    start = time.perf_counter()
    body = _open(f"{address}{path}?{urllib.parse.urlencode(query)}").read()
    return time.perf_counter() - start, body


def measure(address, query):
    """The seconds of the first page, of the whole scan, and of the slowest page in and after it."""
    start = time.perf_counter()
    first, _ = timed(address, "", **query)
    during = [first]
    while (scan := json.loads(timed(address, "progress", **query)[1]))["state"] == "running":
        during.append(timed(address, "", **query)[0])
    whole = time.perf_counter() - start
    assert scan["state"] == "done", scan
    after = []
    for position in np.linspace(0, scan["count"] - 1, 10, dtype=int).tolist():
        seconds, page = timed(address, "", start=position, **query)
        index = int(re.search(rb'"Example (\d+)"', page)[1])
        after += [seconds, timed(address, "example", index=index, at=position, **query)[0]]
    return first, whole, max(during), max(after)


def browse(path, label):
    command = [sys.executable, "-m", "recordloom", "browse", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            while not timed(address, "summary")[1]:
                pass  # The charts take memory too.
            for name, query in _QUERIES.items():
                times = " | ".join(f"{seconds:.2f} s" for seconds in measure(address, query))
                peak = peak_bytes(server.pid) / 1e6
                print(f"| {label} | {name} | {times} | {peak:.0f} MB |", flush=True)
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the ten million rows")
    most = max(int(10_000_000 * parser.parse_args().scale), 1000)
    print("| Records | View | First page | Scan | Slowest page in it | After it | Peak memory |")
    print("|--:|---" + "|--:" * 5 + "|")
    for count in (most // 10, most):
        with tempfile.TemporaryDirectory() as folder:
            write_rows(folder, count)
            browse(folder, f"{count:,}")
            loose = Path(folder, "loose")
            loose.mkdir()
            for shard in Path(folder).glob("*.tfrecord-*"):
                shard.rename(loose / shard.name)
            browse(loose, f"{count:,}, loose")


if __name__ == "__main__":
    main()
