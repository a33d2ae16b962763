"""Packed rows beside Grain's first-fit packer, and windows beside decoding whole episodes.

Grain reads the same documents from ArrayRecord, as raw int32 bytes. Neither side uses threads.
"""

import argparse
import io
import tempfile
import tracemalloc
from pathlib import Path

import grain
import numpy as np
from array_record.python.array_record_module import ArrayRecordWriter
from measuring import Results, exhaust, side_by_side
from PIL import Image

import recordloom as rl
from recordloom import features as F

LENGTH, BATCH, VOCABULARY = 1024, 32, 50_000
GRAIN_BINS = 128
# For each kind of document: how many, and the median length.
DOCUMENTS = {"short documents": (40_000, 60), "long documents": (10_000, 400)}
STEPS, FRAME = 200, (128, 128, 3)
TOKENS = {"tokens": F.Tensor(shape=(None,), dtype="int32")}
EPISODE = {
    "steps": F.Dataset(
        {
            "image": F.Image(shape=FRAME, encoding_format="jpeg"),
            "action": F.Tensor(shape=(7,), dtype="float32"),
        }
    )
}


def documents(count, median):
    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(median), 0.7, count).astype(int).clip(1, LENGTH)
    return (random.integers(VOCABULARY, size=length, dtype=np.int32) for length in lengths)


def write_documents(path, count, median):
    rl.write(path, {"train": ({"tokens": d} for d in documents(count, median))}, features=TOKENS)
    return rl.load(path, split="train")


def packed_batches(dataset):
    return dataset.pack(LENGTH).batches(BATCH, shuffle=True, seed=0, threads=1)


def grain_batches(source):
    examples = (
        grain.MapDataset.source(source)
        .shuffle(seed=0)
        .map(lambda record: {"tokens": np.frombuffer(record, np.int32)})
        .to_iter_dataset(grain.ReadOptions(num_threads=0))
    )
    return grain.experimental.FirstFitPackIterDataset(
        examples, length_struct={"tokens": LENGTH}, num_packing_bins=GRAIN_BINS
    ).batch(BATCH)


def padding(batches):
    return np.concatenate([batch["tokens_segment_ids"] == 0 for batch in batches]).mean()


def packing(folder, workload, scale, results):
    count, median = DOCUMENTS[workload]
    count = max(int(count * scale), 1)
    dataset = write_documents(folder / workload, count, median)
    writer = ArrayRecordWriter(path := str(folder / f"{median}.array_record"), "group_size:1")
    for document in documents(count, median):
        writer.write(document.tobytes())
    writer.close()
    source = grain.sources.ArrayRecordDataSource(path)
    jobs = {"ours": lambda: packed_batches(dataset), "Grain": lambda: grain_batches(source)}
    times = side_by_side({name: lambda job=job: exhaust(job()) for name, job in jobs.items()})
    job = "Packed, shuffled batches with the scan, against Grain's first fit"
    results.add(job, workload, count, times["ours"], times["Grain"])
    tokens = sum(map(len, documents(count, median)))
    for name, job in jobs.items():
        print(
            f"  {name}: {tokens / times[name]:,.0f} tokens a second, {padding(job()):.2%} padding"
        )


def frame(seed):
    coarse = np.random.default_rng(seed).integers(256, size=(16, 16, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize(FRAME[:2], Image.Resampling.BICUBIC).save(file, "jpeg")
    return file.getvalue()


def write_episodes(path, count):
    steps = {"image": list(map(frame, range(STEPS))), "action": np.zeros((STEPS, 7), np.float32)}
    rl.write(path, {"train": ({"steps": steps} for _ in range(count))}, features=EPISODE)
    return rl.load(path, split="train")


def windows(folder, scale, results):
    episodes = write_episodes(folder / "episodes", max(int(200 * scale), 4))
    cut = episodes.windows("steps", 2)
    some = np.random.default_rng(0).integers(len(cut), size=256)
    chosen = cut[some]
    times = side_by_side(
        {
            "whole": lambda: exhaust(episodes[at // STEPS] for at in some[:16]),
            "by index": lambda: exhaust(cut[at] for at in some),
            "in shuffled batches": lambda: exhaust(chosen.batches(BATCH, threads=1)),
            "in batches in order": lambda: exhaust(cut[: len(some)].batches(BATCH, threads=1)),
        }
    )
    whole = times.pop("whole") / 16 * len(some)
    for how, seconds in times.items():
        job = f"Windows of 2 frames {how}, against decoding the episode"
        results.add(job, "episodes", len(some), seconds, whole)


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def memory(folder, scale):
    for times in (1, 10):
        count, episode_count = (max(int(n * scale), 1) * times for n in (50_000, 40))
        texts = write_documents(folder / f"texts-{times}", count, 60)
        episodes = write_episodes(folder / f"episodes-{times}", episode_count)

        def some_windows(episodes=episodes):
            batches = episodes.windows("steps", 2).batches(BATCH, shuffle=True, seed=0, threads=1)
            exhaust(zip(range(50), batches, strict=False))

        packed = peak_megabytes(lambda texts=texts: exhaust(packed_batches(texts)))
        print(
            f"Peak of Python and NumPy memory: {packed:.0f} MB to pack {count:,} documents, "
            f"{peak_megabytes(some_windows):.0f} MB for windows of {episode_count:,} episodes"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of examples")
    scale, results = parser.parse_args().scale, Results()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for workload in DOCUMENTS:
            packing(folder, workload, scale, results)
        windows(folder, scale, results)
        memory(folder, scale)
    print(results.table([*DOCUMENTS, "episodes"]))


if __name__ == "__main__":
    main()
