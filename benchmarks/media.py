"""Writing images beside TFDS: JPEG files, which only we check, and arrays as PNG.

Run: python benchmarks/media.py
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
import tensorflow as tf
from measuring import Results
from sklearn.datasets import load_sample_images
from writing import copier_of, shards_in, tfds_build, time_writers

import recordloom as rl
from recordloom import features as F

FEATURES = F.FeaturesDict({"image": F.Image(), "id": "int64"})


def crops(count, height, width):
    """Parts of scikit-learn's two photographs."""
    random, photos = np.random.default_rng(0), load_sample_images().images
    for number in range(count):
        photo = photos[number % 2]
        top = random.integers(photo.shape[0] - height + 1)
        left = random.integers(photo.shape[1] - width + 1)
        yield photo[top : top + height, left : left + width].copy()


def jpeg_files(pictures, folder):
    for number, picture in enumerate(pictures):
        path = folder / f"{number}.jpg"
        PIL.Image.fromarray(picture).save(path, quality=90)
        yield str(path)


def stored_images(folder):
    for record in tf.data.TFRecordDataset(shards_in(folder)).as_numpy_iterator():
        yield tf.train.Example.FromString(record).features.feature["image"].bytes_list.value[0]


def compare(job, name, images, folder, results):
    """Times both writers, and checks that they stored the same pictures in the same order."""
    rows = [{"image": image, "id": number} for number, image in enumerate(images)]
    writers = {
        "ours": lambda path: rl.write(path, {"train": iter(rows)}, features=FEATURES, shuffle=True),
        "tfds": tfds_build(FEATURES, rows),
        "copy": copier_of(folder / "ours"),
    }
    times = time_writers(writers, folder)
    sizes = np.zeros(2)
    for pair in zip(stored_images(folder / "ours"), stored_images(folder / "tfds"), strict=True):
        if isinstance(rows[0]["image"], str):
            assert pair[0] == pair[1], "the stored files differ"
        else:
            assert np.array_equal(*map(tf.io.decode_png, pair)), "the stored pixels differ"
        sizes += [len(file) for file in pair]
    results.add(f"{job}, TFDS", name, len(rows), times["ours"], times["tfds"])
    results.add(f"{job}, copy and CRC alone", name, len(rows), times["ours"], times["copy"])
    print(f"{name}: {job}: {sizes[0] / sizes[1]:.3f} of TFDS's size", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of images")
    scale = parser.parse_args().scale
    sizes = {"32x32": (32, 32, 5000), "160x160": (160, 160, 600), "400x600": (400, 600, 100)}
    results = Results()
    for name, (height, width, count) in sizes.items():
        count = max(2, round(count * scale))
        with tempfile.TemporaryDirectory() as folder:
            files = jpeg_files(crops(max(count, round(1500 * scale)), height, width), Path(folder))
            compare("Writing JPEG files", name, files, Path(folder), results)
        with tempfile.TemporaryDirectory() as folder:
            arrays = crops(count, height, width)
            compare("Writing arrays as PNG", name, arrays, Path(folder), results)
    print(f"\n{results.table(list(sizes))}")


if __name__ == "__main__":
    main()
