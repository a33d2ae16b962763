"""Every schema that TFDS ships converts to ours and back."""

import json
import warnings

import numpy as np
import pytest

from recordloom import features as F
from recordloom.features.schema import layout
from recordloom.features.tfds import describe_for_tfds
from recordloom.features.tfds.from_json import convert
from recordloom.records.example.value_lists import Kind
from support.catalogue import catalogue


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    found, _ = catalogue(tmp_path_factory.mktemp("catalogue"))
    return found


def stored_by_tfds(features):
    """Each key's kind, its sequence depth, and the shape of one value."""
    from tensorflow_datasets.core.utils import flatten_nest_dict

    leaves = {}
    for key, info in flatten_nest_dict(features.get_serialized_info()).items():
        kind = {"O": Kind.BYTES, "f": Kind.FLOAT}.get(np.dtype(info.np_dtype).kind, Kind.INT64)
        leaves[key] = (kind, info.sequence_rank, tuple(info.shape[info.sequence_rank :]))
    return leaves


def keys_of(leaves):
    kinds = {}
    for key, (kind, depth, _) in leaves.items():
        kinds[key if depth < 2 else f"{key}/ragged_flat_values"] = kind
        kinds |= {f"{key}/ragged_row_lengths_{at}": Kind.INT64 for at in range(depth - 1)}
    return kinds


def differences(theirs):
    ours = F.from_tfds(theirs)
    leaves = stored_by_tfds(theirs)
    if ours.stored_kinds != keys_of(leaves):
        yield "our keys or kinds differ"
    for leaf, above in layout.slots(ours.root_layout):
        _, depth, shape = leaves[leaf.key]
        if len(above) != depth + shape.count(None) or (None not in shape and leaf.shape != shape):
            yield f"we store {leaf.key} in another shape"
    with warnings.catch_warnings(action="ignore"):
        back = ours.to_tfds()
    if stored_by_tfds(back) != leaves or back.np_dtype != theirs.np_dtype:
        yield "it came back to TFDS with another layout"
    if F.from_config(json.loads(json.dumps(ours.to_config()))) != ours:
        yield "its config differs"
    described = describe_for_tfds(ours)
    if convert(described.json, described.label_files.get).stored_kinds != ours.stored_kinds:
        yield "its features.json differs"


def test_every_schema_keeps_its_stored_layout(schemas):
    problems = {}
    for name, features in schemas.items():
        try:
            problems[name] = list(differences(features))
        except Exception as error:
            problems[name] = [repr(error)]
    assert {name: found for name, found in problems.items() if found} == {}
    assert len(schemas) >= 340
