"""Peak memory of importing boxes and of exporting, at two sizes ten times apart.

Run: python benchmarks/detection.py [--scale 1.0]

Each job has its own process. The exit status is 1 if memory grows by half.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
from importing import MOST_GROWTH

PICTURES, BOXES = 20_000, 8
CORNERS = "<xmin>8</xmin><ymin>8</ymin><xmax>24</xmax><ymax>40</ymax>"


def write_source(folder, count):
    """The same pictures and boxes in all three formats, of which --format picks one."""
    pixels = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    PIL.Image.fromarray(pixels).save(picture := io.BytesIO(), "jpeg")
    objects = f"<object><name>cat</name><bndbox>{CORNERS}</bndbox></object>" * BOXES
    for kind in ("images", "voc", "yolo", "boxes"):
        (folder / kind).mkdir()
    (folder / "yolo/classes.txt").write_text("cat\n")
    with open(folder / "boxes/boxes.csv", "w") as table:
        table.write("filename,class,xmin,ymin,xmax,ymax\n")
        for n in range(count):
            (folder / f"images/{n}.jpg").write_bytes(picture.getvalue())
            (folder / f"voc/{n}.xml").write_text(f"<annotation>{objects}</annotation>")
            (folder / f"yolo/{n}.txt").write_text("0 0.125 0.25 0.125 0.33\n" * BOXES)
            table.write(f"{n}.jpg,cat,8,8,24,40\n" * BOXES)


def run(command, folder):
    """The CPU seconds and the peak megabytes of one recordloom command."""
    arguments = [sys.executable, "-m", "recordloom", *command.split()]
    process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"recordloom {command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def measure(count):
    options = "--media-root images --out data --overwrite"
    jobs = {"import voc as tf-od": f"import voc --layout tf-od {options}"}
    jobs |= {f"import {f}": f"import {f} --format {f} {options}" for f in ("voc", "boxes", "yolo")}
    for to in ("parquet", "jsonl", "files", "coco", "yolo"):
        jobs[f"export {to}"] = f"export data --to {to} --out out-{to}"
    with tempfile.TemporaryDirectory() as name:
        write_source(Path(name), count)
        return {job: run(command, name) for job, command in jobs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=1.0)
    count = max(round(PICTURES * parser.parse_args().scale), 10)
    small, large = measure(count // 10), measure(count)
    print(f"| {count:,} pictures with {BOXES} boxes | CPU time | peak, a tenth | peak, all |")
    print("|---|--:|--:|--:|")
    for job, (seconds, peak) in large.items():
        print(f"| {job} | {seconds:.1f} s | {small[job][1]:.0f} MB | {peak:.0f} MB |")
    return int(any(large[job][1] >= MOST_GROWTH * small[job][1] for job in large))


if __name__ == "__main__":
    sys.exit(main())
