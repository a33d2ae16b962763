"""Times the import of a CSV and a Parquet file against pandas with a hand-written Example loop.

Run: python benchmarks/importing.py [--rows 1000000] [--photographs 100]

Each measurement has its own process. Times are CPU time after the libraries are loaded, and the
two outputs are checked to hold the same values. The baseline stores floats as float32, as such
loops do, and recordloom keeps them as float64. Peak memory is taken at a tenth of the rows and at
all of them. The exit status is 1 if an import is under 5 times as fast, or memory grows by half.

A folder of 12-megapixel photographs is then imported with `check="structure"`, beside `rl.write`
of the same files. The exit status is also 1 if that takes more than twice the time.
"""

from __future__ import annotations

import argparse
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from measuring import peak_bytes, side_by_side

LEAST_SPEEDUP, MOST_GROWTH, MOST_PHOTOGRAPH_RATIO = 5.0, 1.5, 2.0
FORMATS = ("csv", "parquet")
ROWS_AT_ONCE = 100_000


def trips(start: int, count: int) -> Any:
    """Synthetic taxi trips: 6 integers, 4 floats and 3 strings, with gaps in two columns."""
    random = np.random.default_rng(start)
    companies = np.array([f"Cab Company {number}" for number in range(50)])
    return pa.table(
        {
            "trip_id": np.arange(start, start + count),
            "started": random.integers(1_350_000_000, 1_480_000_000, count),
            "month": random.integers(1, 13, count),
            "hour": random.integers(0, 24, count),
            "seconds": random.integers(60, 7200, count),
            "area": random.integers(1, 78, count),
            "fare": random.uniform(3, 90, count).round(2),
            "miles": random.uniform(0, 30, count).round(1),
            "latitude": random.uniform(41.6, 42.1, count).round(9),
            "tip": pa.array(random.uniform(0, 20, count).round(2), mask=random.random(count) < 0.3),
            "payment": np.array(["Cash", "Credit Card", "Unknown"])[random.integers(0, 3, count)],
            "company": pa.array(random.choice(companies, count), mask=random.random(count) < 0.1),
            "taxi": np.char.add("taxi-", random.integers(0, 10**6, count).astype(str)),
        }
    )


def write_sources(folder: Path, rows: int) -> None:
    schema = trips(0, 1).schema
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    with (
        pyarrow.csv.CSVWriter(folder / f"{rows}.csv", schema, write_options=plain) as text,
        pyarrow.parquet.ParquetWriter(folder / f"{rows}.parquet", schema) as parquet,
    ):
        for start in range(0, rows, ROWS_AT_ONCE):
            table = trips(start, min(ROWS_AT_ONCE, rows - start))
            text.write(table)
            parquet.write(table)


def with_recordloom(source: Path, out: Path) -> float:
    import duckdb  # noqa: F401
    import pandas  # noqa: F401 - Arrow loads it whenever it is installed

    import recordloom as rl
    import recordloom.builders.importers.detect_format

    warnings.simplefilter("ignore", rl.DataWarning)
    started = time.process_time()
    rl.import_dataset(source, out, mode="overwrite")
    return time.process_time() - started


def by_hand(source: Path, out: Path) -> float:
    """The quick way to write the loop: plain tuples, and values appended in place."""
    import pandas as pd
    import tensorflow as tf

    started = time.process_time()
    is_csv = source.suffix == ".csv"
    frame = pd.read_csv(source) if is_csv else pd.read_parquet(source)
    columns = [(name, frame[name].dtype.kind) for name in frame]
    with tf.io.TFRecordWriter(str(out)) as writer:
        for row in frame.itertuples(index=False, name=None):
            example = tf.train.Example()
            features = example.features.feature
            for (name, kind), value in zip(columns, row, strict=True):
                if kind == "i":
                    features[name].int64_list.value.append(value)
                elif value != value:  # pandas marks a missing value as NaN.
                    continue
                elif kind == "f":
                    features[name].float_list.value.append(value)
                else:
                    features[name].bytes_list.value.append(value.encode())
            writer.write(example.SerializeToString())
    return time.process_time() - started


def in_own_process(side: str, source: Path, out: Path) -> dict[str, float]:
    command = [sys.executable, __file__, "--measure", side, str(source), str(out)]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment)
    return json.loads(done.stdout)


def require_equal(dataset: Path, records: Path, rows: int) -> None:
    import recordloom as rl
    from recordloom import features as F

    ours = rl.load(dataset, split="train")
    narrowed = {
        name: F.Scalar("float32", optional=feature.optional)
        if feature.dtype.kind == "f"
        else feature
        for name, feature in ours.features.items()
    }
    theirs = rl.load(records, features=F.FeaturesDict(narrowed))
    count = 0
    for mine, other in itertools.zip_longest(ours.batches(8192), theirs.batches(8192)):
        if mine is None or other is None or mine.keys() != other.keys():
            raise SystemExit("the outputs have different lengths or features")
        for name, values in other.items():
            if not np.array_equal(mine[name].astype(values.dtype), values):
                raise SystemExit(f"the outputs differ in {name}, after row {count}")
        count += len(mine["trip_id"])
    if count != rows:
        raise SystemExit(f"the outputs have {count} rows of {rows}")


def time_photographs(folder: Path, count: int) -> bool:
    """Prints the row for large photographs, and says whether it meets its bar."""
    import recordloom as rl
    from recordloom import features as F

    noise = np.random.default_rng(0).integers(0, 256, (500, 667, 3), np.uint8)
    photograph = io.BytesIO()
    PIL.Image.fromarray(noise).resize((4000, 3000)).save(photograph, "JPEG", quality=90)
    source, out = folder / "photographs", folder / "photographs-out"
    source.mkdir()
    paths = [source / f"{number}.jpg" for number in range(count)]
    for path in paths:
        path.write_bytes(photograph.getvalue())
    rows = [{"image": path, "file_name": path.name} for path in paths]
    features = F.FeaturesDict({"image": F.Image(), "file_name": F.Text()})
    jobs = {
        "import": lambda: rl.import_dataset(source, out, check="structure"),
        "write": lambda: rl.write(out, {"train": rows}, features=features),
    }
    seconds = side_by_side(jobs, before=lambda name: shutil.rmtree(out, ignore_errors=True))
    ratio = seconds["import"] / seconds["write"]
    print(f"\n| {count:,} photographs | import | rl.write | ratio |\n|---|---|---|---|")
    print(
        f"| {photograph.tell() / 1e6:.1f} MB each | {seconds['import']:.2f} s "
        f"| {seconds['write']:.2f} s | {ratio:.2f}x |"
    )
    return ratio <= MOST_PHOTOGRAPH_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--photographs", type=int, default=100)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        side, source, out = arguments.measure
        seconds = {"recordloom": with_recordloom, "by hand": by_hand}[side](Path(source), Path(out))
        print(json.dumps({"seconds": seconds, "peak": peak_bytes() / 1e6}))
        return 0
    rows, fewer, passed = arguments.rows, arguments.rows // 10, True
    print(f"| {rows:,} rows | recordloom | by hand | speedup | peak, {fewer:,} rows | peak, all |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        dataset, records = folder / "dataset", folder / "by-hand.tfrecord"
        write_sources(folder, fewer)
        write_sources(folder, rows)
        for format in FORMATS:
            small = in_own_process("recordloom", folder / f"{fewer}.{format}", dataset)
            ours = in_own_process("recordloom", folder / f"{rows}.{format}", dataset)
            theirs = in_own_process("by hand", folder / f"{rows}.{format}", records)
            require_equal(dataset, records, rows)
            speedup = theirs["seconds"] / ours["seconds"]
            passed &= speedup >= LEAST_SPEEDUP and ours["peak"] < MOST_GROWTH * small["peak"]
            print(
                f"| {format} | {ours['seconds']:.2f} s | {theirs['seconds']:.2f} s "
                f"| {speedup:.1f}x | {small['peak']:.0f} MB | {ours['peak']:.0f} MB |",
                flush=True,
            )
        passed &= time_photographs(folder, arguments.photographs)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
