"""Connectors as plain values, and declarations that cannot work."""

import copy
import itertools
import json
import pickle

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F

SOURCES = [
    "Scalar(bytes)",
    "Scalar('int64')",
    "Scalar('int32')",
    "Scalar('int64', optional=True)",
    "Scalar('int64', doc='A count')",
    "Scalar('float64', encoding='none', minimum=0)",
    "Tensor(shape=(None, 2), dtype='float32', encoding='zlib', maximum=[1, 2])",
    "Text()",
    "ClassLabel(num_classes=2)",
    "ClassLabel(names=['cat', 'dog'])",
    "ClassLabel(names=['dog', 'cat'])",
    "BBoxFeature()",
    "BBoxFeature(bbox_format='XYWH', clip=True)",
    "Sequence(Text())",
    "Sequence(Text(), length=2)",
    "Dataset(Text())",
    "Translation(['de', 'en'])",
    "TranslationVariableLanguages(['de', 'en'])",
    "Image(shape=(8, 8, 1), dtype='uint16')",
    "LabeledImage(labels=['sky'])",
    "Audio(sample_rate=8000, resample=True)",
    "Video((None, 8, 8, 3))",
    "FeaturesDict({\n    'a': Sequence(FeaturesDict({\n        'b': Text(),\n    })),\n})",
]


def declared(source):
    return eval(source, dict(vars(F)))


@pytest.mark.parametrize("source", SOURCES)
def test_a_connector_prints_as_declared_and_its_copies_are_equal(source):
    connector = declared(source)
    assert repr(connector) == source
    config = json.loads(json.dumps(connector.to_config()))
    copies = [pickle.loads(pickle.dumps(connector)), copy.deepcopy(connector)]
    assert {connector, *copies, F.from_config(config), connector.replace()} == {declared(source)}


def test_connectors_that_differ_are_unequal():
    for one, other in itertools.combinations(map(declared, SOURCES), 2):
        assert one != other


def test_many_class_names_are_cut_short():
    label = F.ClassLabel(names=list("abcdefghijkl"))
    assert repr(label) == "ClassLabel(names=['a', 'b', 'c', ... 9 more])"


def test_a_bare_dict_or_dtype_stands_for_its_connector():
    bare = F.FeaturesDict({"a": int, "b": {"c": np.float32}})
    inner = F.FeaturesDict({"c": F.Scalar("float32")})
    assert bare == F.FeaturesDict({"a": F.Scalar("int64"), "b": inner})


def test_indexing_and_attributes_reach_through_sequences():
    label = F.ClassLabel(names=["cat", "dog"])
    features = F.FeaturesDict({"frames": F.Sequence(F.Sequence({"label": label}))})
    frames = features["frames"]
    assert frames["label"] is features["frames/label"] is label
    assert ("label" in frames, "box" in frames, list(frames)) == (True, False, ["label"])
    assert F.Sequence(label).str2int("dog") == 1
    with pytest.raises(KeyError, match="did you mean 'label'"):
        frames["lable"]
    with pytest.raises(rl.SchemaError, match="no feature 'label'"):
        F.Sequence(label)["label"]


def test_merging_keeps_order_and_refuses_a_clash():
    features = F.FeaturesDict({"b": int, "size": {"h": int}})
    assert list({"z": int} | features | {"a": int}) == ["z", "b", "size", "a"]
    with pytest.raises(rl.SchemaError, match="both sides have 'b'"):
        features | {"b": int}
    with pytest.raises(rl.SchemaError, match="stored under the key 'size/h'"):
        features | {"size/h": int}
    with pytest.raises(rl.SchemaError, match="both sides have 'image/encoded', 'image/id'"):
        F.image_features() | F.image_features()


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("Scalar('int65')", "int65"),
        ("Scalar(None)", "None"),
        ("Scalar('datetime64[s]')", "datetime64"),
        ("Scalar(int, optional='yes')", "optional must be"),
        ("Scalar(int, encoding='gzip')", "encoding must be"),
        ("Scalar(int, minimum=2, maximum=1)", "above maximum"),
        ("Scalar(bytes, encoding='zlib')", "strings take no encoding"),
        ("Tensor(shape=(2.5,), dtype=int)", "2.5"),
        ("Tensor(shape=(None, None), dtype=int, encoding='none')", "needs the encoding"),
        ("Tensor(shape=(None, 0), dtype=int)", "holds no values"),
        ("Tensor(shape=(2,), dtype=int, minimum=[1, 2, 3])", "does not broadcast"),
        ("Text(encoder=object())", "encoders are not supported"),
        ("ClassLabel(names='cat')", "must be a list"),
        ("ClassLabel(names=3)", "must be a list"),
        ("ClassLabel(names=['a', 'a'])", "2 times"),
        ("ClassLabel(names=['a'], num_classes=1)", "only one of"),
        ("BBoxFeature(bbox_format='CXCYWH')", "must be one of"),
        ("BBoxFeature(clip='no')", "clip must be"),
        ("Sequence(int, length=-2)", "length"),
        ("Sequence({})", "at least one feature"),
        ("Sequence(Text)", "call it"),
        ("Translation('en')", "list of codes"),
        ("Translation(None)", "list of codes"),
        ("FeaturesDict([int])", "expected a dict"),
        ("FeaturesDict({1: int})", "must be text"),
        ("FeaturesDict({'a': {'b': 'int65'}})", "feature 'a': feature 'b'"),
        ("FeaturesDict({'a': Text(optional=True), 'a.present': bool})", "mask"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(source, reason):
    with pytest.raises(rl.SchemaError, match=reason):
        declared(source)
