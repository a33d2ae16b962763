"""Beside the `tfrecord` package, whose protos cannot share a process with TensorFlow's.

Takes a dataset of one shard and a folder to write in. Prints the CPU time of each job as JSON.
"""

import json
import shutil
import sys
from pathlib import Path

from comparing import arrays_of, check_equal
from measuring import exhaust, side_by_side
from tfrecord.reader import tfrecord_loader
from tfrecord.writer import TFRecordWriter

import recordloom as rl

KINDS = {"f": "float", "i": "int", "O": "byte"}

dataset, folder = rl.load(sys.argv[1]), Path(sys.argv[2])
(file,) = dataset.files
rows = list(dataset)
flat = [{key.rstrip("/"): array for key, array in arrays_of(row).items()} for row in rows]


def write_with_the_package():
    (folder / "their writing").mkdir()
    writer = TFRecordWriter(str(folder / "their writing" / "data"))
    for row in flat:
        writer.write({key: (a.ravel().tolist(), KINDS[a.dtype.kind]) for key, a in row.items()})
    writer.close()


def write_ours():
    rl.write(folder / "our writing", {"train": rows}, features=dataset.features)


jobs = {
    "our reading": lambda: exhaust(dataset),
    "their reading": lambda: exhaust(tfrecord_loader(file, None)),
    "our writing": write_ours,
    "their writing": write_with_the_package,
}
times = side_by_side(jobs, before=lambda name: shutil.rmtree(folder / name, ignore_errors=True))
for written in *rl.load(folder / "our writing").files, str(folder / "their writing" / "data"):
    check_equal(flat, tfrecord_loader(written, None))
print(json.dumps(times))
