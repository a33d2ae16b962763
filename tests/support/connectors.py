"""One value through one connector."""

import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features.inputs.check_level import checking


def record_of(connector, value):
    return F.FeaturesDict({"x": connector}).serialize_example({"x": value})


def column_records(connector, column):
    return F.FeaturesDict({"x": connector}).encode_batch({"x": column}).to_pylist()


def through(connector, value):
    """What the NumPy reader returns for `value`."""
    features = F.FeaturesDict({"x": connector})
    return features.deserialize_example_np(record_of(connector, value))["x"]


def refusal(connector, value, check="structure"):
    """The message with which `value` is refused, which must name the feature."""
    with pytest.raises(rl.ExampleError) as caught, checking(check):
        record_of(connector, value)
    assert caught.value.path[0] == "x"
    return str(caught.value)
