"""Trains Keras on resized pictures, exports it, and serves a request from the SavedModel.

    python examples/pictures.py [FOLDER]

FOLDER has a folder of pictures for each class. Without it, striped pictures are made up.
"""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import PIL.Image
import tensorflow as tf

import recordloom as rl
from recordloom import transforms as T

SIZE = (32, 32)


def draw_stripes(folder: Path, count: int = 100) -> Path:
    """Saves pictures of many sizes, whose class is the direction of their stripes."""
    rng = np.random.default_rng(0)
    for axis, name in enumerate(["horizontal", "vertical"]):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            places = np.indices(rng.integers(48, 96, 2))[axis]
            wave = np.sin(places * rng.uniform(0.3, 0.6) + rng.uniform(0, 6))
            pixels = 128 + wave[..., None] * rng.uniform(40, 120, 3)
            PIL.Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.jpg")
    return folder


def trained(dataset: rl.Dataset) -> keras.Model:
    """A small classifier of the dataset's resized pictures."""
    pair = ("resized", "label")
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((*SIZE, 3), dtype="uint8"),
            keras.layers.Rescaling(1 / 127.5, offset=-1),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.GlobalMaxPooling2D(),
            keras.layers.Dense(dataset.features["label"].num_classes, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    train = dataset["train[:80%]"].as_tf(16, shuffle=True, seed=0, as_supervised=pair)
    model.fit(train, epochs=6, shuffle=False, verbose=2)
    _, accuracy = model.evaluate(dataset["train[80%:]"].as_tf(16, as_supervised=pair), verbose=0)
    print(f"Test accuracy: {accuracy:.1%}")
    return model


def export(model: keras.Model, dataset: rl.Dataset, path: Path) -> None:
    """Saves the model behind the parsing, decoding and resizing that it was trained with."""
    prepare = dataset.serving_function(select=["resized"])
    names = tf.constant(list(dataset.features["label"].names))

    def classify(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = model(prepare(examples)["resized"])
        return {"scores": scores, "name": tf.gather(names, tf.argmax(scores, axis=1))}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", classify, list(prepare.input_signature))
    archive.write_out(str(path), verbose=False)


def served_name(path: Path, picture: bytes) -> str:
    """The class that the SavedModel gives a picture's file. This needs TensorFlow alone."""
    request = tf.train.Example()
    request.features.feature["image"].bytes_list.value.append(picture)
    serve = tf.saved_model.load(path).signatures["serving_default"]
    return serve(examples=tf.constant([request.SerializeToString()]))["name"][0].numpy().decode()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        folder = sys.argv[1] if sys.argv[1:] else draw_stripes(work / "pictures")
        print(rl.import_dataset(folder, work / "dataset", types={"image": "rgb"}, shuffle=True))

        dataset = rl.load(work / "dataset").transform(T.Resize(SIZE, fit="crop"))
        export(trained(dataset), dataset, work / "model")

        last = rl.load(work / "dataset", split="train", decode=False)[-1]
        truth = dataset.features["label"].int2str(last["label"])
        print(f"An image of {truth} is served as {served_name(work / 'model', last['image'])}")


if __name__ == "__main__":
    main()
