"""How well a shuffle by blocks mixes sorted classes, and its speed beside LitData, if installed.

Both read the same rows over S3's protocol, from the server of buckets.py. LitData has its default
chunks of 64 MB, and the better of its times with no loader's workers and with two.
"""

import argparse
import importlib.util
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from buckets import Client, apart, server, write

import recordloom as rl

BATCH = 256
CLASSES = 100
TOTAL_BYTES = 640_000_000
BY_BLOCKS = {"shuffle": "blocks", "seed": 0}
# LitData and its clients must ask nothing of any host but the server.
OFFLINE = {
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def mixing(folder):
    """The classes in a batch, as a share of a global shuffle's: the mean, and the least."""
    dataset = rl.load(folder)

    def distinct(**order):
        batches = dataset.batches(BATCH, select="id", drop_remainder=True, **order)
        return np.array([len(set(batch["id"] * CLASSES // len(dataset))) for batch in batches])

    shares = distinct(**BY_BLOCKS) / distinct(shuffle=True, seed=0).mean()
    return shares.mean(), shares.min()


def write_litdata(source, folder):
    from litdata.streaming import Cache

    folder.mkdir()
    cache = Cache(str(folder), chunk_bytes="64MB")
    for number, row in enumerate(rl.load(source)):
        cache[number] = {"id": int(row["id"]), "data": row["data"]}
    cache.done()
    cache.merge()


def litdata_epoch(url, endpoint, workers):
    """The seconds, and the rows that came."""
    import litdata

    # Its faster client takes only HTTPS by default, and LitData has no argument for that.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    options = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    options |= {"endpoint_url": endpoint, "region_name": "us-east-1"}
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        dataset = litdata.StreamingDataset(
            url, cache_dir=cache, shuffle=True, storage_options=options
        )
        context = "fork" if workers else None
        loader = litdata.StreamingDataLoader(
            dataset, batch_size=BATCH, num_workers=workers, multiprocessing_context=context
        )
        rows = sum(len(batch["id"]) for batch in loader)
        return time.perf_counter() - start, rows


def beside_litdata(root, ours):
    apart(write_litdata, ours, root / "litdata")
    with server(root) as (endpoint, pipe):
        seconds = apart(Client("s3", endpoint, pipe, ours).epoch, BY_BLOCKS)[0]
        theirs, rows = min(apart(litdata_epoch, "s3://bucket/litdata", endpoint, n) for n in (0, 2))
    assert rows == len(rl.load(ours))
    return f"{theirs / seconds:.2f}x ({seconds:.1f} s and {theirs:.1f} s)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--record-kb", nargs="+", type=int, default=[1, 100])
    options = parser.parse_args()
    os.environ.update(OFFLINE)
    has_litdata = importlib.util.find_spec("litdata") is not None

    print("| Job | Target | Measured |\n|---|---|--:|")
    for kilobytes in options.record_kb:
        with tempfile.TemporaryDirectory() as name:
            ours = Path(name, "ours")
            apart(write, ours, 1000 * kilobytes, options.scale * TOTAL_BYTES)
            mean, least = apart(mixing, ours)
            print(
                f"| Classes in a batch, {kilobytes} KB | 0.7 | {mean:.2f}, at least {least:.2f} |"
            )
            figure = beside_litdata(Path(name), ours) if has_litdata else "not installed"
            print(f"| An epoch beside LitData, {kilobytes} KB | 1.5x | {figure} |", flush=True)


if __name__ == "__main__":
    main()
