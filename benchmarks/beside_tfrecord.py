"""Iteration beside the `tfrecord` package, whose protos cannot share a process with TensorFlow's.

Takes a dataset of one shard, and prints our CPU time and the peer's.
"""

import sys

from comparing import arrays_of, check_equal
from measuring import cpu_seconds, exhaust
from tfrecord.reader import tfrecord_loader

import recordloom as rl

dataset = rl.load(sys.argv[1])
(file,) = dataset.files
flat = ({key.rstrip("/"): array for key, array in arrays_of(e).items()} for e in dataset)
check_equal(flat, tfrecord_loader(file, None))
print(
    cpu_seconds(lambda: exhaust(dataset)), cpu_seconds(lambda: exhaust(tfrecord_loader(file, None)))
)
