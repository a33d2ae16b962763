"""What TFDS itself reads from our records."""

import numpy as np

from recordloom import features as F
from recordloom.features.tfds import describe_for_tfds
from recordloom.testing.reference_reader import as_rows


def plain(value):
    """Any reader's value as dicts of nested lists, with text as bytes and NaN as a word."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "element_spec"):
        return _by_column(value.element_spec, [plain(step) for step in value])
    for method in ("to_list", "numpy", "tolist"):
        if hasattr(value, method):
            return plain(getattr(value, method)())
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.encode() if isinstance(value, str) else value if value == value else repr(value)


def _by_column(spec, rows):
    spec = getattr(spec, "element_spec", spec)
    if not isinstance(spec, dict):
        return rows
    return {key: _by_column(spec[key], [row[key] for row in rows]) for key in spec}


class _Placeholder:
    """What TFDS makes up for a missing value."""

    def __eq__(self, other):
        return True


def _seen_by_tfds(connector, value, depth=0):
    is_plain = isinstance(connector, F.Tensor) and connector.encoding is F.Encoding.NONE
    if not connector.optional:
        return _required(connector, value, depth)
    if isinstance(connector, F.Sequence) or (is_plain and None in connector.shape):
        return _required(connector, [] if value is None else value, depth)
    if is_plain and not depth:
        return _Placeholder() if value is None else plain(value)
    items = [] if value is None else [_required(connector, value, depth + 1)]
    return _by_column(connector.dtype, items)


def _required(connector, value, depth):
    if isinstance(connector, F.FeaturesDict):
        return {key: _seen_by_tfds(child, value[key], depth) for key, child in connector.items()}
    if isinstance(connector, F.Sequence):
        items = [_seen_by_tfds(connector.feature, item, depth + 1) for item in value]
        return _by_column(connector.dtype, items)
    return plain(value) if np.size(value) or np.ndim(value) > 1 else []


def check_tfds_reads(features, cases):
    """Checks that TFDS returns what went in. False if the write would say that it cannot."""
    import tensorflow_datasets as tfds

    described = describe_for_tfds(features)
    if described.notes:
        return False
    theirs = tfds.features.FeatureConnector.from_json(described.json)
    for given, expected in cases:
        found = plain(theirs.deserialize_example(features.serialize_example(given)))
        wanted = _seen_by_tfds(features, as_rows(features, expected))
        assert wanted == found, f"expected {wanted}, found {found}"
    return True
