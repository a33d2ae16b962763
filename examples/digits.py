"""Writes scikit-learn's handwritten digits to TFRecord shards, and trains Keras from them."""

import tempfile

import keras
import numpy as np
from sklearn.datasets import load_digits

import recordloom as rl
from recordloom import features as F

FEATURES = F.FeaturesDict(
    {
        "image": F.Image(shape=(8, 8, 1)),
        "label": F.ClassLabel(num_classes=10),
    }
)
BRIGHTEST = 16


def main() -> None:
    digits = load_digits()
    examples = (
        {"image": image[..., None].astype(np.uint8), "label": label}
        for image, label in zip(digits.images, digits.target, strict=True)
    )
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/digits"
        print(rl.write(path, {"train": examples}, features=FEATURES, shuffle=True, num_shards=2))

        pair = ("image", "label")
        train = rl.load(path, split="train[:80%]").as_tf(
            32, shuffle=True, seed=0, as_supervised=pair
        )
        test = rl.load(path, split="train[80%:]").as_tf(256, as_supervised=pair)

        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [
                keras.Input((8, 8, 1)),
                keras.layers.Rescaling(1 / BRIGHTEST),
                keras.layers.Conv2D(32, 3, activation="relu"),
                keras.layers.Flatten(),
                keras.layers.Dense(10, activation="softmax"),
            ]
        )
        model.compile(
            keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
        )
        model.fit(train, epochs=8, shuffle=False, verbose=2)
        _, accuracy = model.evaluate(test, verbose=0)
    print(f"Test accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    main()
