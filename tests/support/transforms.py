"""Runs transforms on examples through both readers."""

import pickle

import numpy as np
import pytest

from recordloom.features import FeaturesDict
from recordloom.features.columns.backends import NUMPY, TENSORFLOW
from recordloom.features.columns.to_batch import to_batch
from recordloom.features.columns.to_examples import to_examples
from recordloom.pipelines.transforms.chain import Chain
from recordloom.records.errors import MismatchError
from recordloom.records.record_batch import Records
from support.values import plain_text


def _readers(features, examples, transforms, traced):
    """Unless `traced`, TensorFlow runs the same ops eagerly, in a fraction of the time."""
    import tensorflow as tf

    features = FeaturesDict(features)
    chain = pickle.loads(pickle.dumps(Chain(features, transforms)))
    records = features.encode_batch(examples).to_pylist()

    def in_numpy():
        return chain.apply(features.decode_batch(Records.of(records)), NUMPY)

    def in_graph():
        def batch(serialized):
            return to_batch(
                chain.apply(features.decode_batch_tf(serialized), TENSORFLOW), TENSORFLOW
            )

        if not traced:
            return batch(tf.constant(records))
        dataset = tf.data.Dataset.from_tensor_slices(records).batch(len(records) + 1).map(batch)
        return dataset.get_single_element()

    return chain, in_numpy, in_graph


def transformed(features, examples, *transforms, traced=True):
    """Each output's values, once both readers agree and the declared features take them."""
    chain, in_numpy, in_graph = _readers(features, examples, transforms, traced)
    columns, tensors = in_numpy(), in_graph()
    arrays = to_batch(columns, NUMPY)
    names = [name for name in chain.features if name not in features]
    assert plain_text(tensors) == plain_text(arrays)
    for name in names:
        if not isinstance(tensors[name], dict):
            assert np.dtype(tensors[name].dtype.as_numpy_dtype) == chain.features[name].dtype
    rows = to_examples(columns, len(examples))
    again = chain.features.decode_batch(Records.from_arrow(chain.features.encode_batch(rows)))
    assert plain_text(to_examples(again, len(rows))) == plain_text(rows)
    return {name: [plain_text(row[name]) for row in rows] for name in names}


def transformed_nearly(features, examples, *transforms, atol, traced=False):
    """The outputs' connectors and each example's outputs, once the readers agree within `atol`."""
    chain, in_numpy, in_graph = _readers(features, examples, transforms, traced)
    columns, tensors = in_numpy(), in_graph()
    arrays = to_batch(columns, NUMPY)
    assert tensors.keys() == arrays.keys()
    made = {name: feature for name, feature in chain.features.items() if name not in features}
    for name in (name for name in arrays if name.startswith(tuple(made))):
        ours, theirs = arrays[name], tensors[name]
        while hasattr(ours, "row_splits"):
            np.testing.assert_array_equal(theirs.row_splits, ours.row_splits)
            ours, theirs = ours.values, theirs.values
        assert (theirs.numpy().dtype, theirs.numpy().shape) == (ours.dtype, ours.shape)
        np.testing.assert_allclose(np.float64(theirs), np.float64(ours), 0, atol)
    rows = to_examples({name: columns[name] for name in made}, len(examples))
    assert len(FeaturesDict(made).encode_batch(rows)) == len(examples)
    return made, rows


def failure(features, examples, *transforms, says, traced=True):
    """NumPy's error, once both readers have failed with the same words."""
    import tensorflow as tf

    _, in_numpy, in_graph = _readers(features, examples, transforms, traced)
    with pytest.raises(tf.errors.InvalidArgumentError, match=says):
        in_graph()
    with pytest.raises(MismatchError, match=says) as caught:
        in_numpy()
    return caught.value
