"""The core's walks from lists to columns and on to examples, against those in Python."""

import random

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features.columns import to_examples as examples_module
from recordloom.features.columns.assembly_plan import plan_of
from recordloom.features.columns.backends import NUMPY
from recordloom.features.columns.from_lists import restore
from recordloom.features.columns.types import Lists, Masked, cut_rows, slice_rows
from recordloom.records.core import CODEC, reference
from recordloom.records.example import protos
from recordloom.records.example.decode import decode_by_plan, decode_examples
from recordloom.records.record_batch import Records

COUNT = 5


def random_feature(rng, depth=0):
    """A connector, and a function that makes a value of it."""
    form = rng.choice(["leaf", "leaf", "list", "dict"] if depth < 3 else ["leaf"])
    if form == "list":
        (item, make), length = random_feature(rng, depth + 1), rng.choice([None, None, 2])
        return F.Sequence(item, length), lambda: [make() for _ in range(length or rng.randrange(3))]
    if form == "dict":
        return random_dict(rng, depth + 1)
    dtype = rng.choice(["int64", "uint8", "uint64", "bool", "float32", "float16", "text"])
    shape, optional = rng.choice([(), (), (2,), (2, 3)]), rng.random() < 0.3

    def make():
        if optional and rng.random() < 0.4:
            return None
        if dtype == "text":
            return "é" * rng.randrange(3)
        return np.full(shape, rng.randrange(2), dtype)

    if dtype == "text":
        return F.Text(optional=optional), make
    return F.Tensor(shape=shape, dtype=dtype, optional=optional), make


def random_dict(rng, depth=0):
    members = {name: random_feature(rng, depth) for name in "abc"[: rng.randint(1, 3)]}
    features = F.FeaturesDict({name: feature for name, (feature, _) in members.items()})
    return features, lambda: {name: make() for name, (_, make) in members.items()}


def random_records(rng):
    features, make = random_dict(rng)
    return features, features.encode_batch([make() for _ in range(COUNT)]).to_pylist()


def spoil(rng, record):
    example = protos.parse("Example", record)
    if keys := sorted(example.features.feature):
        feature = example.features.feature[rng.choice(keys)]
        kind = feature.WhichOneof("kind")
        values = getattr(feature, kind).value
        if values and rng.random() < 0.6:
            del values[-1]
        if rng.random() < 0.6:
            values.append(b"" if kind == "bytes_list" else rng.choice([-1, 0, 1, 2, 1 << 62]))
    return example.SerializeToString()


def plain(value):
    """A column or an example in a form that compares types too."""
    if isinstance(value, dict):
        return [(key, plain(inner)) for key, inner in value.items()]
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, Lists):
        return "lists", plain(value.values), plain(value.offsets), value.length
    if isinstance(value, Masked):
        return "masked", plain(value.values), plain(value.present)
    if hasattr(value, "dtype"):
        return type(value), value.dtype, value.dtype.metadata, value.shape, value.tolist()
    return value


@pytest.mark.skipif(CODEC != "compiled core", reason="the reference codec declines all columns")
def test_the_core_declines_just_what_python_refuses():
    rng, refused = random.Random(0), 0
    for _ in range(400):
        features, payloads = random_records(rng)
        if rng.random() < 0.7:
            row = rng.randrange(COUNT)
            payloads[row] = spoil(rng, payloads[row])
        records, kinds, layout = Records.of(payloads), features.stored_kinds, features.root_layout
        try:
            expected = restore(layout, decode_examples(records, kinds))
        except rl.MismatchError:
            expected, refused = None, refused + 1
        found = decode_by_plan(records, kinds, plan_of(layout, kinds), rl.Limits())
        assert plain(found) == plain(expected), features
    assert 100 < refused < 300


def test_examples_and_batches_are_the_rows_of_their_column(monkeypatch):
    rng = random.Random(1)
    for _ in range(150):
        features, payloads = random_records(rng)
        column = features.decode_batch(Records.of(payloads))
        parts = [slice_rows(column, *rows, NUMPY) for rows in [(0, 2), (2, 2), (2, COUNT)]]
        assert plain(list(cut_rows(column, np.array([0, 2, 2, COUNT])))) == plain(parts)
        found = examples_module.to_examples(column, COUNT)
        with monkeypatch.context() as patch:
            patch.setattr(examples_module, "kernels", reference)
            assert plain(found) == plain(examples_module.to_examples(column, COUNT))
