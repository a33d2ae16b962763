"""Dataset operations: against Hugging Face `datasets`, Grain, and a plain dataset."""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from measuring import Results, exhaust, peak_bytes, side_by_side

import recordloom as rl
from recordloom import features as F

ROWS = 1_000_000
BATCH = 256
NUMBERS = 8
FEATURES = {
    "id": "int64",
    "label": F.ClassLabel(names=[f"class {n}" for n in range(10)]),
    "text": F.Text(),
    **{f"x{n}": "float32" for n in range(NUMBERS)},
}
# Grain parses one record at a time, so it is timed on fewer.
GRAIN_ROWS = 20_000


def table(count, first=0):
    random = np.random.default_rng(first)
    ids = np.arange(first, first + count)
    return pa.table(
        {
            "id": ids,
            "label": random.integers(0, 10, count),
            "text": [f"row number {n} of the table" for n in ids.tolist()],
            **{f"x{n}": random.random(count, np.float32) for n in range(NUMBERS)},
        }
    )


def written(path, count, first=0, features=FEATURES, **options):
    pieces = (table(min(50_000, count - at), first + at) for at in range(0, count, 50_000))
    rl.write(path, {"train": pieces}, features=features, **options)
    return rl.load(path)


def beside_hugging_face(folder, count, results):
    import datasets

    datasets.disable_caching()
    datasets.disable_progress_bars()
    ours = rl.load(folder / "whole")
    datasets.Dataset(ours.to_arrow()).save_to_disk(folder / "theirs")
    theirs = datasets.load_from_disk(folder / "theirs")

    def our_filter():
        return ours.filter(lambda e: e["label"] < 5, inputs=["label"])

    def their_filter():
        return theirs.filter(lambda label: label < 5, input_columns=["label"])

    assert our_filter().to_arrow()["id"].to_pylist() == list(their_filter()["id"])
    jobs = {
        "ours": lambda: exhaust(our_filter().batches(BATCH, threads=1)),
        "theirs": lambda: exhaust(their_filter().with_format("arrow").iter(BATCH)),
    }
    results.add("Filter and read, `datasets`", "table", count, *side_by_side(jobs).values())

    def add(batch):
        return {"sum": batch["x0"] + batch["x1"]}

    # Arrow is their quickest format, here and above.
    def add_in_arrow(batch):
        return batch.append_column("sum", pc.add(batch["x0"], batch["x1"]))

    def our_map():
        mapped = ours.map(add, features={"sum": "float32"}, inputs=["x0", "x1"], batched=True)
        rl.write(folder / "ours saved", mapped)

    def their_map():
        theirs.with_format("arrow").map(add_in_arrow, batched=True).with_format(None).save_to_disk(
            folder / "theirs saved"
        )

    def clear(name):
        shutil.rmtree(folder / f"{name} saved", ignore_errors=True)

    times = side_by_side({"ours": our_map, "theirs": their_map}, before=clear)
    saved = datasets.load_from_disk(folder / "theirs saved")
    assert rl.load(folder / "ours saved").to_arrow()["sum"].to_pylist() == list(saved["sum"])
    results.add("Add a column and save, `datasets`", "table", count, *times.values())


def shuffled(dataset):
    exhaust(dataset.batches(BATCH, shuffle=True, seed=0))


def beside_plain(folder, count, results):
    plain = rl.load(folder / "whole")
    halves = [rl.load(folder / f"half{n}") for n in range(2)]
    names = FEATURES["label"].names[::-1]
    relabelled = FEATURES | {"label": F.ClassLabel(names=names)}
    other = written(folder / "relabelled", count // 2, count, relabelled)
    kinds = {
        "filtered": plain.filter(lambda b: b["label"] < 5, inputs=["label"], batched=True),
        "concatenated": rl.concat(halves),
        "mixed": rl.mix(halves, [3, 1]),
        "mixed, with other label sets": rl.mix([halves[0], other], [3, 1]),
    }
    for kind, dataset in kinds.items():
        times = side_by_side(
            {"ours": lambda d=dataset: shuffled(d), "plain": lambda: shuffled(plain)}
        )
        peer = times["plain"] * len(dataset) / count
        results.add(f"Shuffled batches, {kind}; plain", "table", len(dataset), times["ours"], peer)


def beside_grain(folder, count, results):
    import grain
    from tensorflow.core.example.example_pb2 import Example

    halves = [rl.load(folder / f"half{n}") for n in range(2)]
    sources = []
    for number, half in enumerate(halves):
        rl.write(folder / f"arrays{number}", half, file_format="array_record")
        files = rl.load(folder / f"arrays{number}").files
        source = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(files))
        sources.append(source.shuffle(seed=number))

    def parse(record):
        lists = Example.FromString(record).features.feature.items()
        return {key: getattr(f, f.WhichOneof("kind")).value[0] for key, f in lists}

    theirs = grain.MapDataset.mix(sources, [3, 1]).map(parse).batch(BATCH)
    ours, few = rl.mix(halves, [3, 1]), min(GRAIN_ROWS, count // 2) // BATCH
    jobs = {
        "ours": lambda: shuffled(ours),
        "theirs": lambda: exhaust(
            itertools.islice(map(theirs.__getitem__, itertools.count()), few)
        ),
    }
    times = side_by_side(jobs)
    peer = times["theirs"] * len(ours) / (few * BATCH)
    results.add("Shuffled batches of a mixture, Grain", "table", len(ours), times["ours"], peer)


MEMORY_JOBS = {
    "read": lambda ds, out: shuffled(ds),
    "filter and read": lambda ds, out: shuffled(ds.filter(lambda e: True, inputs=["label"])),
    "map and write": lambda ds, out: rl.write(out, ds.map(dict, inputs=["x0"], batched=True)),
    "mix and read": lambda ds, out: shuffled(
        rl.mix([ds, ds.map(dict, inputs=["x0"], batched=True)])
    ),
    "unique": lambda ds, out: ds.unique(on="text"),
    "join, of both sides": lambda ds, out: ds.join(ds.select({"id": "id", "y": "x0"}), on="id"),
}


def memory(folder, count):
    written(folder / "tenth", count // 10)
    print("\n| Job | Peak MB at a tenth | Peak MB | More bytes for each row |\n|---|--:|--:|--:|")
    for job in MEMORY_JOBS:
        peaks = [
            int(subprocess.check_output([sys.executable, __file__, "--peak", job, folder / name]))
            for name in ("tenth", "whole")
        ]
        rows = (count - count // 10) * (2 if "both" in job else 1)
        print(
            f"| {job} | {peaks[0] >> 20} | {peaks[1] >> 20} | {(peaks[1] - peaks[0]) / rows:.0f} |"
        )


def peak(job, path):
    with tempfile.TemporaryDirectory() as out:
        MEMORY_JOBS[job](rl.load(path), Path(out) / "copy")
    print(peak_bytes())


def main():
    parts = {"datasets": beside_hugging_face, "plain": beside_plain, "grain": beside_grain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", nargs="+", choices=[*parts, "memory"])
    parser.add_argument("--peak", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peak:
        return peak(*options.peak)
    count, results, wanted = (
        int(ROWS * options.scale),
        Results(),
        options.only or [*parts, "memory"],
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        written(folder / "whole", count)
        for n in range(2):
            written(folder / f"half{n}", count // 2, n * count)
        for part in filter(wanted.__contains__, parts):
            parts[part](folder, count, results)
        print(results.table(["table"]))
        if "memory" in wanted:
            memory(folder, count)


if __name__ == "__main__":
    main()
