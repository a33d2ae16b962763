"""Pickles name a class by the module that it was in when they were made."""

import pickle

import pytest

from recordloom import DatasetInfo
from recordloom import features as F
from recordloom import transforms as T


@pytest.mark.parametrize(
    ("module", "kind"),
    [
        ("ragged", F.Ragged),
        ("bounding_box", F.BBox),
        ("declaration", F.Documentation),
        ("features_dict", F.FeaturesDict),
        ("tensor", F.Encoding),
        ("elements.hierarchy", F.elements.LabelsType),
    ],
)
def test_a_class_is_found_where_it_used_to_be(module, kind):
    assert pickle.loads(f"crecordloom.features.{module}\n{kind.__name__}\n.".encode()) is kind


def test_so_is_the_description_of_a_dataset():
    assert pickle.loads(b"crecordloom.records.dataset_info\nDatasetInfo\n.") is DatasetInfo


@pytest.mark.parametrize(
    ("module", "kind"), [("vocabulary", T.Vocabulary), ("words", T.StringToIndex)]
)
def test_so_are_vocabularies_and_their_transforms(module, kind):
    name = f"crecordloom.pipelines.transforms.{module}\n{kind.__name__}\n."
    assert pickle.loads(name.encode()) is kind
