"""From recordings of spoken digits to a trained classifier, by way of spliced MFCCs.

Run: python examples/spoken_digits.py [FOLDER]

FOLDER holds the Free Spoken Digit Dataset's recordings, with names such as 7_jackson_0.wav.
Without it, ten made-up words are synthesized.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T

RATE = 8000
FEATURES = F.FeaturesDict(
    {
        "audio": F.Audio(dtype="float32", sample_rate=RATE, resample=True, mix_down=True),
        "digit": F.ClassLabel(num_classes=10),
    }
)
CONTEXT = "Append(Offset(u, -8), Offset(u, -4), u, Offset(u, 4), Offset(u, 8))"
FRONT_END = (
    T.MFCC(13),
    # Normalizing each recording by itself takes out much of its speaker and its microphone.
    T.Normalize(inputs={"values": "mfccs"}),
    T.SpliceFrames(CONTEXT, inputs={"u": "normalized"}),
)
EPOCHS = 15


def recordings(folder: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.rglob("[0-9]_*.wav")):
        yield {"audio": path, "digit": int(path.name[0])}


def made_up_words(count: int = 120) -> Iterator[dict[str, Any]]:
    """Each word is two tones that glide, said at any pitch and pace, and in noise."""
    random = np.random.default_rng(0)
    glides = random.uniform(300, 3000, (10, 2, 2))
    for number in range(count):
        hertz = np.linspace(*glides[number % 10], random.integers(RATE // 4, RATE // 2))
        phases = np.cumsum(hertz * random.uniform(0.95, 1.05), axis=0) * 2 * np.pi / RATE
        sound = 0.2 * np.sin(phases).sum(axis=1) + random.normal(0, 0.05, len(phases))
        yield {"audio": sound, "digit": number % 10}


def main() -> None:
    examples = list(recordings(Path(sys.argv[1])) if sys.argv[1:] else made_up_words())
    if not examples:
        sys.exit(f"{sys.argv[1]} holds no recording with a name such as 7_jackson_0.wav")
    splits = {"train": [e for at, e in enumerate(examples) if at % 7], "test": examples[::7]}
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/spoken_digits"
        print(rl.write(path, splits, features=FEATURES))
        train, test = (
            rl.load(path, split=name).transform(*FRONT_END).select(["spliced", "digit"])
            for name in splits
        )

        # The model labels single frames, so the batches need no padding.
        model = MLPClassifier(64, learning_rate_init=0.003, random_state=0)
        for batch in train.batches(16, shuffle=True, seed=0, repeat=EPOCHS):
            frames = batch["spliced"]
            digits = np.repeat(batch["digit"], frames.row_lengths)
            model.partial_fit(frames.values, digits, classes=range(10))

        right = [model.predict_proba(e["spliced"]).sum(axis=0).argmax() == e["digit"] for e in test]
    print(f"Test accuracy: {np.mean(right):.1%} of {len(right)} recordings")


if __name__ == "__main__":
    main()
