"""Times LogMel against kaldi-native-fbank, and resized photographs against tf.data and PyTorch.

Run: python benchmarks/signals.py [--scale 0.1]

Speech is in CPU time. Photographs are in wall time on two cores, and each reader shuffles, decodes
and stretches the same JPEG files to batches of 224x224 uint8 pixels.
"""

import argparse
import functools
import io
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image
from measuring import Results, exhaust, side_by_side

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T

CORES = 2
RATE = 16_000
SIZE = (224, 224)
BATCH = 32


def speech(folder, count, results):
    import kaldi_native_fbank as knf

    random = np.random.default_rng(0)
    sounds = [np.int16(random.normal(0, 3000, n)) for n in random.integers(RATE, 10 * RATE, count)]
    features = {"audio": F.Audio(dtype="int16", sample_rate=RATE, encoding="bytes")}
    rl.write(folder, {"train": [{"audio": sound} for sound in sounds]}, features=features)
    ds = rl.load(folder, split="train").transform(T.LogMel(80)).select(["log_mel"])

    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80

    def kaldi(samples):
        online = knf.OnlineFbank(options)
        online.accept_waveform(RATE, samples)
        online.input_finished()
        return np.stack([online.get_frame(at) for at in range(online.num_frames_ready)])

    # The peer starts from memory, in the form that it takes fastest. Ours reads its records too.
    lists = [np.float32(sound).tolist() for sound in sounds]
    np.testing.assert_allclose(ds[0]["log_mel"], kaldi(lists[0]), atol=0.01)
    times = side_by_side(
        {
            "ours": lambda: exhaust(ds.batches(8, threads=1)),
            "peer": lambda: exhaust(map(kaldi, lists)),
        }
    )
    results.add("LogMel, against kaldi-native-fbank", "speech", count, times["ours"], times["peer"])


def photograph(seed):
    """A JPEG file of one megapixel and about 200 kB, with detail at every scale."""
    random = np.random.default_rng(seed)
    height, width = (864, 1152) if seed % 4 else (1152, 864)
    pixels = np.full((height, width, 3), 128.0)
    for step in (2, 8, 32, 128):
        coarse = random.integers(0, 256, (height // step, width // step, 3), np.uint8)
        smooth = PIL.Image.fromarray(coarse).resize((width, height), PIL.Image.BICUBIC)
        pixels += (np.asarray(smooth) - 128.0) * step**0.5 / 20
    PIL.Image.fromarray(np.uint8(pixels.clip(0, 255))).save(
        file := io.BytesIO(), "JPEG", quality=90
    )
    return file.getvalue()


def by_tf_data(folder, antialias):
    import tensorflow as tf

    def prepare(record):
        spec = {
            "image": tf.io.FixedLenFeature([], "string"),
            "label": tf.io.FixedLenFeature([], "int64"),
        }
        example = tf.io.parse_single_example(record, spec)
        pixels = tf.io.decode_jpeg(example["image"], 3, dct_method="INTEGER_FAST")
        return tf.cast(tf.image.resize(pixels, SIZE, antialias=antialias), "uint8"), example[
            "label"
        ]

    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob("*.tfrecord*")))).shuffle(256)
    examples = records.map(prepare, tf.data.AUTOTUNE, deterministic=False)
    return examples.batch(BATCH).prefetch(tf.data.AUTOTUNE)


class ImageFiles:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, at):
        picture = PIL.Image.open(self.paths[at]).convert("RGB")
        return np.array(picture.resize(SIZE, PIL.Image.BILINEAR)), at


def by_data_loader(folder, files):
    from torch.utils.data import DataLoader

    folder.mkdir()
    paths = [folder / f"{at}.jpg" for at in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    loader = DataLoader(
        ImageFiles(paths), BATCH, shuffle=True, num_workers=CORES, persistent_workers=True
    )
    # Its workers are forked now, before TensorFlow starts any thread.
    exhaust(loader)
    return loader


def photographs(folder, count, results):
    distinct = functools.cache(photograph)
    files = [distinct(at % 16) for at in range(count)]
    examples = [{"image": file, "label": at} for at, file in enumerate(files)]
    rl.write(folder, {"train": examples}, features={"image": F.Image(), "label": "int64"})
    ds = rl.load(folder, split="train").transform(T.Resize(SIZE))
    peers = {
        "a DataLoader with Pillow": by_data_loader(folder.with_name("files"), files),
        "tf.data": by_tf_data(folder, antialias=False),
        "tf.data that antialiases too": by_tf_data(folder, antialias=True),
    }
    options = {"shuffle": True, "select": ["resized", "label"]}
    jobs = {name: functools.partial(exhaust, peer) for name, peer in peers.items()}
    jobs["batches"] = lambda: exhaust(ds.batches(BATCH, **options))
    jobs["as_tf"] = functools.partial(exhaust, ds.as_tf(BATCH, **options))
    rounds = [{name: wall_seconds(job) for name, job in jobs.items()} for _ in range(3)]
    times = {name: statistics.median(each[name] for each in rounds) for name in jobs}
    for ours in ("batches", "as_tf"):
        for peer in peers:
            job = f"Resize in {ours}, against {peer}"
            results.add(job, "photographs", count, times[ours], times[peer])


def wall_seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of examples")
    scale = parser.parse_args().scale
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    results = Results()
    with tempfile.TemporaryDirectory() as folder:
        speech(Path(folder, "speech"), max(int(100 * scale), 1), results)
        photographs(Path(folder, "photographs"), max(int(1024 * scale), 1), results)
    print(results.table(["speech", "photographs"]))


if __name__ == "__main__":
    main()
