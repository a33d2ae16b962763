"""Reading from an object store on loopback that adds 30 ms to each request.

The server and each epoch have a process of their own. Times are wall times, and leave out the
imports and the making of the store's client. An epoch's time leaves out `load`, as the download's
leaves out finding the shards. Loopback has no limit but the processor, so there the speeds compare
CPU time; `--link` sets a limit, as a network would.
"""

import argparse
import contextlib
import mmap
import multiprocessing
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
from measuring import exhaust, peak_bytes

import recordloom as rl
from recordloom.records.io.location import Location
from support.light_store import LightStore
from support.proxy import Proxy
from support.stores import address

DELAY_SECONDS = 0.03
SHARDS = 64
BATCH = 32
# Enough to fill what a shuffle by blocks holds, so that memory can be flat from here on.
SMALL_BYTES = 280_000_000
# A global shuffle costs a request for each record, so only so many of an epoch are read.
SHUFFLED_RECORDS = 1500
# The orders that should come near a plain download, as options of `batches`.
STREAMING_ORDERS = {"in order": {}, "by blocks": {"shuffle": "blocks", "seed": 0}}
ORDERS = STREAMING_ORDERS | {"shuffle=True": {"shuffle": True, "seed": 0}}
SPAWN = multiprocessing.get_context("spawn")


def write(path, record_bytes, total_bytes):
    count, random = max(int(total_bytes // record_bytes), SHARDS), np.random.default_rng(0)
    payloads = [random.bytes(record_bytes) for _ in range(101)]
    rows = ({"id": n, "data": payloads[n % 101]} for n in range(count))
    features = {"id": "int64", "data": rl.features.Tensor(shape=(), dtype="bytes")}
    rl.write(path, {"train": rows}, features=features, num_shards=SHARDS, shuffle=False)


def serve(folder, pipe, link):
    """Serves a folder, and answers each message with the counts since the last."""
    store = LightStore("bucket")
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            content = path.stat().st_size and mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        store.put(path.relative_to(folder).as_posix(), content or b"")
    with Proxy(store) as proxy:
        pipe.send(proxy.url)
        while True:
            proxy.reset()
            proxy.delay, proxy.bytes_per_second = DELAY_SECONDS, link and link * 1e6
            pipe.recv()
            ranges = [r for r in proxy.matching(r"\.tfrecord") if "Range" in r.headers]
            pipe.send((len(proxy.requests), proxy.bytes_sent(), sum(r.sent for r in ranges)))


@contextlib.contextmanager
def server(folder, link=None):
    ours, theirs = SPAWN.Pipe()
    (process := SPAWN.Process(target=serve, args=(folder, theirs, link), daemon=True)).start()
    try:
        yield ours.recv(), ours
    finally:
        process.kill()


class Client:
    """A dataset in the store. Each public method is a job."""

    def __init__(self, protocol, endpoint, pipe, folder):
        bucket, self.options = address(protocol, endpoint, "bucket")
        self.url, self._pipe = f"{bucket}/{folder.name}", pipe
        self.sizes = {path.name: path.stat().st_size for path in folder.glob("*.tfrecord*")}
        self.bytes = sum(self.sizes.values())

    def _load(self, **options):
        return rl.load(self.url, storage_options=self.options, **options)

    def _counts(self):
        """The requests, the bytes and the bytes of shards since the last call."""
        self._pipe.send(None)
        return self._pipe.recv()

    def _timed(self, job):
        exhaust(self._load()[:1])
        time.sleep(2 * DELAY_SECONDS)
        self._counts()
        start = time.perf_counter()
        kept = job()  # Closing an iterator waits for what it was reading ahead.
        measured = time.perf_counter() - start, *self._counts()
        del kept
        return measured

    def first_batch(self, order):
        """In the time of one request."""
        file = Location(self.url, self.options) / min(self.sizes)
        fs, path = file.fs, file.path
        twenty = self._timed(lambda: [fs.cat_file(path, start=0, end=9) for _ in range(20)])[0]

        def begin():
            next(batches := self._load().batches(BATCH, **order))
            return batches

        return 20 * self._timed(begin)[0] / twenty

    def download(self):
        """The seconds to fetch all shards, at the best of several numbers at once."""
        folder = Location(self.url, self.options)
        fs, root = folder.fs, folder.path

        def fetch(name):
            fs.cat_file(f"{root}/{name}", start=0, end=self.sizes[name])

        def fetch_all(threads):
            with ThreadPoolExecutor(threads) as pool:
                return self._timed(lambda: exhaust(pool.map(fetch, self.sizes)))[0]

        return min(map(fetch_all, (8, 24)))

    def epoch(self, order):
        """The seconds, the share of the dataset's bytes, and the peak memory in MB."""
        dataset = self._load()
        seconds, _, size, _ = self._timed(lambda: exhaust(dataset.batches(256, **order)))
        return seconds, size / self.bytes, peak_bytes() / 2**20

    def shuffled(self):
        """The share of the bytes that were needed, and the requests for each record."""
        dataset = self._load()
        parts = max(len(dataset) // SHUFFLED_RECORDS, 1)
        batches = dataset.batches(BATCH, shuffle=True, seed=0, shard=(0, parts))
        _, requests, size, _ = self._timed(lambda: exhaust(batches))
        return size * parts / self.bytes, requests * parts / len(dataset)

    def second_epoch(self):
        """The bytes of shards that are fetched."""
        with tempfile.TemporaryDirectory() as cache:
            exhaust(self._load(cache_dir=cache).batches(256))
            return self._timed(lambda: exhaust(self._load(cache_dir=cache).batches(256)))[3]

    def one_example(self):
        """The requests."""
        dataset = self._load()
        dataset[0]
        return self._timed(lambda: dataset[1])[1]


def new_process():
    return ProcessPoolExecutor(1, SPAWN, warnings.simplefilter, ("ignore",))


def apart(job, *arguments):
    with new_process() as process:
        return process.submit(job, *arguments).result()


def measure(small, large, process):
    """Yields the job, the target and the figure of each row. `process` runs the light jobs."""

    def run(job, *arguments):
        return process.submit(job, *arguments).result()

    for name, order in ORDERS.items():
        figure = f"{run(small.first_batch, order):.0f}"
        yield f"Open, and the first batch, {name}", "20 requests in a row", figure
    download = run(large.download)
    yield "Downloading the shards concurrently", "", f"{large.bytes / download / 1e6:.0f} MB/s"
    for name, order in STREAMING_ORDERS.items():
        seconds, share, memory = apart(large.epoch, order)
        yield f"An epoch {name}: bytes", "1.1x", f"{share:.2f}x"
        yield f"An epoch {name}: speed, against that", "0.8", f"{download / seconds:.2f}"
        figure = f"{apart(small.epoch, order)[2]:.0f}, {memory:.0f}"
        yield f"An epoch {name}: MB of memory, at 1x and 10x", "600, and flat", figure
    share, requests = run(small.shuffled)
    yield "shuffle=True: bytes", "1.5x", f"{share:.2f}x"
    yield "shuffle=True: requests a record, indexes included", "1", f"{requests:.2f}"
    yield "A second epoch with a cache: bytes of shards", "0", f"{run(small.second_epoch)}"
    yield "ds[i], once its shard is known: requests", "1", f"{run(small.one_example)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument(
        "--protocols", nargs="+", choices=["s3", "gs", "http"], default=["s3", "gs"]
    )
    parser.add_argument("--record-kb", nargs="+", type=int, default=[1, 100])
    parser.add_argument("--link", type=float, help="the MB a second that the store can send")
    options = parser.parse_args()

    table, columns = {}, []
    for kilobytes in options.record_kb:
        with tempfile.TemporaryDirectory() as name:
            folders = Path(name, "small"), Path(name, "large")
            for folder, times in zip(folders, (1, 10), strict=True):
                apart(write, folder, 1000 * kilobytes, times * options.scale * SMALL_BYTES)
            with server(Path(name), options.link) as (endpoint, pipe), new_process() as process:
                for protocol in options.protocols:
                    columns.append(f"{protocol}, {kilobytes} KB")
                    clients = (Client(protocol, endpoint, pipe, folder) for folder in folders)
                    for job, target, figure in measure(*clients, process):
                        print(f"{columns[-1]}: {job}: {figure}", flush=True)
                        table.setdefault((job, target), []).append(figure)
    print(f"\n| Job | Target | {' | '.join(columns)} |\n|---|---|{'--:|' * len(columns)}")
    for row, figures in table.items():
        print(f"| {' | '.join([*row, *figures])} |")


if __name__ == "__main__":
    main()
