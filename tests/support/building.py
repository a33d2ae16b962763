"""Builders, and ways to look at what was written, for the tests of writing."""

import hashlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from recordloom import features as F
from recordloom.builders import Builder
from recordloom.features.tfds import features_of
from recordloom.records.io.location import Location
from recordloom.records.metadata.directory import read_directory

FEATURES = F.FeaturesDict({"id": "int64", "text": F.Text()})


def rows(ids):
    return [{"id": n, "text": "x" * (n % 23)} for n in ids]


def directory(path, **storage_options):
    return read_directory(Location(path, storage_options))


def stored(path, split="train", **storage_options):
    """The examples of a split, in stored order."""
    found = directory(path, **storage_options)
    features = features_of(found)
    blocks = (block for file in found.record_files(split) for block in file.blocks())
    return [features.deserialize_example_np(record) for block in blocks for record in block]


def stored_ids(path, split="train", **storage_options):
    return [int(example["id"]) for example in stored(path, split, **storage_options)]


def shard_bytes(path, **storage_options):
    found = directory(path, **storage_options)
    return {
        name: [(found.location / shard.name).read_bytes() for shard in split.shards]
        for name, split in found.info.splits.items()
    }


def tree(path):
    """Every file and folder below `path`, with each file's bytes."""
    paths = sorted(Path(path).rglob("*"))
    return {str(p.relative_to(path)): p.read_bytes() if p.is_file() else None for p in paths}


def hash_order(keys, split="train"):
    return sorted(keys, key=lambda key: hashlib.md5(f"{split}{key}".encode()).digest())


def python_command(code, *arguments):
    """The command that runs `code` as a script that can import the tests' helpers."""
    start = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
    return [sys.executable, "-c", start + textwrap.dedent(code), *map(str, arguments)]


def run_python(code, *arguments, **options):
    command = python_command(code, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


class Numbers(Builder):
    """Ten examples for each work item.

    Files in the folder `control` steer it from outside, so that two attempts are the same call:
    `fail-3`, `interrupt-3` or `kill-3` strike half-way through item 3. `log` lists the items begun.
    """

    features = FEATURES

    def __init__(self, items=6, control=None, first=0):
        self.items, self.control, self.first = items, control, first

    def splits(self):
        return {"train": range(self.first, self.first + self.items), "test": [-1 - self.first]}

    def examples(self, item):
        if self.control:
            with open(self.control / "log", "a") as log:
                print(item, file=log)
        for row in rows(range(10 * item, 10 * item + 10)):
            if self.control and row["id"] % 10 == 5:
                self._obey(item)
            yield row["id"], row

    def _obey(self, item):
        if (self.control / f"fail-{item}").exists():
            raise LookupError("the source is down")
        if (self.control / f"interrupt-{item}").exists():
            raise KeyboardInterrupt
        if (self.control / f"kill-{item}").exists():
            os.kill(os.getpid(), signal.SIGKILL)


def items_begun(control):
    """The items that `Numbers` has begun since this was last asked."""
    items = [int(line) for line in (control / "log").read_text().split()]
    (control / "log").unlink()
    return items
