"""The exported harness, on built-in, custom, broken and generated schemas."""

import numpy as np
import pytest
from hypothesis import assume, given, settings

import recordloom as rl
from recordloom import features as F
from recordloom.testing import check_connector, check_round_trip
from support.connectors import record_of
from support.schemas import schemas_with_cases
from support.tfds_reading import check_tfds_reads

PICTURE = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)


@F.register
class Halves(F.FeatureConnector):
    storage, dtype = F.Scalar("int64"), np.dtype("float64")

    def encode_example(self, value):
        return float(value) * 2

    def decode_example_np(self, stored):
        return stored / 2

    def decode_example(self, stored):
        return stored / 2


@F.register
class WrongInTensorFlow(Halves):
    def decode_example(self, stored):
        return stored / 4


class Unregistered(Halves):
    pass


CASES = [
    (F.Scalar("uint8"), 3.0, 3, 300),
    (F.Tensor(shape=(None, None), dtype="int8"), [[1, 2]], [[1, 2]], [1]),
    (F.Text(), "é".encode(), "é", 1),
    (F.ClassLabel(names=["a", "b"]), "b", 1, "c"),
    (F.BBoxFeature(), F.BBox(0, 0, 1, 1), [0, 0, 1, 1], [1, 1, 0, 0]),
    (F.Translation(["en"]), {"en": "a"}, {"en": "a"}, {}),
    (
        F.TranslationVariableLanguages(["en", "fr"]),
        {"fr": ["b", "a"]},
        {"language": ["fr", "fr"], "translation": ["a", "b"]},
        {"de": "c"},
    ),
    (F.FeaturesDict({"a": int}), {"a": 1}, {"a": 1}, {"b": 1}),
    (F.Sequence(int), (1, 2), [1, 2], [0.5]),
    (F.Dataset({"a": int}), [{"a": 1}], {"a": [1]}, 1),
    (F.Image(), PICTURE, PICTURE, b"<html>"),
    (F.LabeledImage(labels=4), PICTURE[..., :1], PICTURE[..., :1], PICTURE[..., 2:]),
    (F.Video(), PICTURE[None], PICTURE[None], 1),
    (F.Audio(), [1, 2], [1, 2], [0.5]),
    (Halves(), "1.5", 1.5, "one"),
]


def test_every_built_in_connector_has_a_case():
    public = [getattr(F, name) for name in F.__all__]
    kinds = {k for k in public if isinstance(k, type) and issubclass(k, F.FeatureConnector)}
    assert kinds - {type(case[0]) for case in CASES} == {F.FeatureConnector}


@pytest.mark.parametrize(("connector", "value", "expected", "bad"), CASES)
def test_connectors_pass(connector, value, expected, bad):
    check_connector(connector, [(value, expected)], refused=[bad])


@pytest.mark.parametrize(
    ("connector", "expected", "refused", "message"),
    [
        (Halves(), 2, [], "NumPy examples"),
        (Halves(), 1, [3], "was accepted"),
        (WrongInTensorFlow(), 1, [], "tf.data batch"),
        (Unregistered(), 1, [], "config"),
    ],
)
def test_broken_connectors_fail(connector, expected, refused, message):
    with pytest.raises(AssertionError, match=message):
        check_connector(connector, [(1, expected)], refused=refused, tensorflow="tf" in message)


@settings(max_examples=60)
@given(schemas_with_cases())
def test_numpy_returns_what_went_in(drawn):
    check_round_trip(*drawn, tensorflow=False)


@settings(max_examples=40)
@given(schemas_with_cases(media=True))
def test_numpy_returns_the_media_that_went_in(drawn):
    check_round_trip(*drawn, tensorflow=False)


@settings(max_examples=4)
@given(schemas_with_cases(media=True))
def test_tf_data_returns_the_media_that_went_in(drawn):
    check_round_trip(*drawn)


@settings(max_examples=10)
@given(schemas_with_cases())
def test_tf_data_returns_what_went_in(drawn):
    check_round_trip(*drawn)


@settings(max_examples=30)
@given(schemas_with_cases())
def test_tfds_returns_what_went_in(drawn):
    assume(check_tfds_reads(*drawn))


@pytest.mark.parametrize(
    ("written", "value", "declared"),
    [
        (int, 300, "uint8"),
        (int, 1, "float32"),
        (F.Sequence(int), [1, 2], int),
        (F.Sequence(int), [1, 2], F.Scalar(int, optional=True)),
        (F.Sequence(int), [1, 2, 3], F.Tensor(shape=(None, 2), dtype=int)),
        (bytes, b"abc", "float64"),
        ({"a": F.Sequence(int), "b": int}, {"a": [], "b": 1}, F.Sequence({"a": int, "b": int})),
    ],
)
def test_both_readers_refuse_a_record_that_does_not_fit(written, value, declared):
    import tensorflow as tf

    record, features = record_of(written, value), F.FeaturesDict({"x": declared})
    with pytest.raises(rl.MismatchError):
        features.deserialize_example_np(record)
    with pytest.raises(tf.errors.InvalidArgumentError):
        features.deserialize_example(record)
