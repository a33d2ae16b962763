"""One example at a time: against TFDS on ArrayRecord, Grain and the `tfrecord` package."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import grain
import numpy as np
from comparing import check_equal
from measuring import exhaust, side_by_side
from writing import tfds_build

import recordloom as rl

# These readers are slow enough to time on fewer examples.
MOST_ROWS = 4_000


def run(workload, rows, folder, results, *, with_tfds):
    if not workload.is_core:
        return
    rows = rows[: min(MOST_ROWS, len(rows) // 4)]
    rl.write(folder / "ours", {"train": rows}, features=workload.features, shuffle=True)
    dataset = rl.load(folder / "ours")

    def compare(label, read, ours, theirs):
        times = side_by_side({"ours": lambda: read(ours), "theirs": lambda: read(theirs)})
        results.add(label, workload.name, len(rows), times["ours"], times["theirs"])

    script = Path(__file__).with_name("beside_tfrecord.py")
    times = json.loads(subprocess.check_output([sys.executable, script, folder / "ours", folder]))
    for label, job in ("Ordered write", "writing"), ("Iteration", "reading"):
        pair = times[f"our {job}"], times[f"their {job}"]
        results.add(f"{label}, `tfrecord` package", workload.name, len(rows), *pair)

    unparsed = grain.experimental.TFRecordIterDataset(*dataset.files)
    assert list(dataset.records()) == list(unparsed)
    label = "Unparsed records, Grain (it checks no CRC)"
    compare(label, lambda records: exhaust(records()), dataset.records, lambda: unparsed)
    if not with_tfds:
        return

    build = tfds_build(workload.features, list(map(workload.for_tfds, rows)))
    source = build(folder / "arrays", file_format="array_record").as_data_source("train")
    order = np.random.default_rng(0).permutation(len(rows)).tolist()
    groups = [order[at : at + 64] for at in range(0, len(order), 64)]
    readers = {
        "Iteration": iter,
        "Random `ds[i]`": lambda source: map(source.__getitem__, order),
        "64 random examples": lambda source: itertools.chain(*map(source.__getitems__, groups)),
    }
    for job, read in readers.items():
        check_equal(read(dataset), read(source))
        compare(f"{job}, TFDS on ArrayRecord", lambda s, r=read: exhaust(r(s)), dataset, source)
