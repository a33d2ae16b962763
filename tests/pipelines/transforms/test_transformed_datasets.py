"""Transforms as users meet them: on datasets that were written to disk."""

import gc
import pickle

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from recordloom.features import elements as E
from support import DATA, needs_data
from support.values import plain_text

FEATURES = F.FeaturesDict(
    {
        "audio/mfccs": F.Tensor(
            shape=(None, 1), dtype="float32", element=E.MFCCSpectrogramType(), axes=("t", "d")
        ),
        "words": F.Sequence(F.Text()),
    }
)
EXAMPLES = [
    {"audio/mfccs": [[1], [2]], "words": ["yes", "maybe"]},
    {"audio/mfccs": [], "words": []},
    {"audio/mfccs": [[3]], "words": ["no", "yes", "yes"]},
]
SPLICED = [[[1, 2], [1, 2]], [], [[3, 3]]]
MASKS = [[1, 0], [], [1, 1, 1]]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("transforms") / "speech"
    rl.write(path, {"train": EXAMPLES}, features=FEATURES)
    return rl.load(path, split="train")


@pytest.fixture
def ds(stored):
    splice = T.SpliceFrames("Append(Offset(u, -1), Offset(u, 1))", inputs={"u": "audio/mfccs"})
    mask = T.StringToMask(["yes", "no"], inputs={"strings": "words"})
    return stored.transform(splice).transform(mask)


def test_single_examples(ds, stored):
    assert list(ds.features) == [*FEATURES, "spliced", "masks"]
    assert stored.features == FEATURES
    for examples in (list(ds), [ds[i] for i in range(3)], list(ds.as_tf())):
        assert [plain_text(example["spliced"]) for example in examples] == SPLICED
        assert [plain_text(example["masks"]) for example in examples] == MASKS


@pytest.mark.parametrize("reader", ["batches", "as_tf"])
def test_ragged_and_padded_batches(ds, reader):
    [ragged] = map(plain_text, getattr(ds, reader)(batch_size=3))
    assert (ragged["spliced"], ragged["masks"]) == (SPLICED, MASKS)
    [padded] = map(plain_text, getattr(ds, reader)(batch_size=3, pad=True))
    assert padded["spliced"] == [[[1, 2], [1, 2]], [[0, 0], [0, 0]], [[3, 3], [0, 0]]]
    assert padded["spliced.length"] == [2, 0, 1]


def test_transforms_add_no_python_to_a_graph_that_can_be_saved(stored, tmp_path):
    import tensorflow as tf

    lookup = T.StringToIndex(["yes", "no"], out_of_vocabulary=-1, inputs={"strings": "words"})
    batches = stored.transform(lookup, T.SpliceFrames("indices")).as_tf(batch_size=2)
    del lookup
    gc.collect()
    with_transforms, without = (
        dataset._as_serialized_graph().numpy().count(b"PyFunc")
        for dataset in (batches, stored.as_tf(batch_size=2))
    )
    assert with_transforms == without
    iterator = iter(batches)
    assert plain_text(next(iterator)["indices"]) == [[0, -1], []]
    saved = tf.train.Checkpoint(iterator=iterator).save(str(tmp_path / "state"))
    tf.train.Checkpoint(iterator=(resumed := iter(batches))).restore(saved)
    assert plain_text(next(resumed)["indices"]) == [[1, 0, 0]]


def test_a_transformed_dataset_pickles_and_can_be_written(ds, tmp_path):
    rl.write(tmp_path / "copy", {"train": pickle.loads(pickle.dumps(ds))}, features=ds.features)
    copy = rl.load(tmp_path / "copy", split="train")
    assert copy.features == ds.features
    assert list(map(plain_text, copy)) == list(map(plain_text, ds))
    copy.require({"spliced": E.NeuralType(("b", "t", "d"), E.SpectrogramType())})


def test_an_example_that_a_transform_refuses_is_located(stored):
    ds = stored.transform(T.StringToIndex(["yes", "maybe"], inputs={"strings": "words"}))
    with pytest.raises(rl.Error, match=r"record 2.*words\[0\].*found 'no'"):
        list(ds.batches(3))


def test_a_vocabulary_from_a_dataset(stored):
    assert list(T.Vocabulary.from_data(stored, "words")) == ["yes", "maybe", "no"]


class LogSpectrum(T.Transform):
    """The log power of windows of samples, at 32 frequencies."""

    def __init__(self, window, **names):
        super().__init__(**names)
        waves = np.exp(-1j * np.outer(np.arange(window), np.linspace(0.05, 3, 32)))
        self.basis = np.float32([waves.real, waves.imag] * np.hanning(window)[:, None])
        self.needs = {"windows": T.Need(shape=(None, window), dtype="float32")}
        self.makes = {
            "spectrum": F.Tensor(shape=(None, 32), dtype="float32", element=E.SpectrogramType())
        }

    def apply(self, columns, ops):
        def spectrum(windows):
            real, imaginary = (windows @ ops.constant(part) for part in self.basis)
            return ops.np.log(real * real + imaginary * imaginary + 1e-6)

        return {"spectrum": ops.map(spectrum, columns["windows"])}


def window(node, shifts):
    return f"Append({', '.join(f'Offset({node}, {shift})' for shift in shifts)})"


@needs_data
def test_spoken_digits_train_a_keras_model(tmp_path):
    import keras

    files = sorted((DATA / "raw" / "spoken_digits").glob("*.wav"))
    features = {
        "audio": F.Audio(sample_rate=8000, dtype="float32"),
        "digit": F.ClassLabel(num_classes=10),
    }
    examples = [{"audio": file, "digit": int(file.name[0])} for file in files]
    rl.write(tmp_path / "digits", {"train": examples}, features=features)
    ds = rl.load(tmp_path / "digits", split="train").transform(
        T.SpliceFrames(
            window("audio", range(200)), step=80, edges="trim", outputs={"spliced": "windows"}
        ),
        LogSpectrum(200),
        T.SpliceFrames(window("spectrum", range(-2, 3)), step=2),
    )
    with pytest.raises(T.RequirementError, match=r"freq=16000.*freq=8000"):
        ds.require({"audio": E.AudioSignal(16000)})
    ds = ds.require(
        {
            "audio": E.AudioSignal(8000),
            "spliced": T.Need(E.SpectrogramType(), shape=(None, 160), axes=("b", "t", "d")),
            "digit": F.ClassLabel(num_classes=10),
        }
    )
    batches = ds.as_tf(batch_size=len(files), pad=True)
    arrays = next(iter(ds.batches(len(files), pad=True)))
    np.testing.assert_allclose(next(iter(batches))["spliced"], arrays["spliced"], atol=0.05)

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((None, 160)),
            keras.layers.Masking(),
            keras.layers.LayerNormalization(),
            keras.layers.Dense(64, activation="relu"),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"])
    pairs = batches.map(lambda batch: (batch["spliced"], batch["digit"])).cache().repeat()
    model.fit(pairs, steps_per_epoch=100, shuffle=False, verbose=0)
    assert model.evaluate(pairs, steps=1, verbose=0, return_dict=True)["acc"] > 0.9
