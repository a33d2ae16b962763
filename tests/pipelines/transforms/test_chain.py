import numpy as np
import pytest

from recordloom import features as F
from recordloom.features import elements as E
from recordloom.pipelines.transforms import (
    IndexToString,
    Like,
    Lists,
    RequirementError,
    SpliceFrames,
    StringToIndex,
    StringToMask,
    Transform,
)
from recordloom.pipelines.transforms.chain import Chain
from recordloom.records.errors import SchemaError, UsageError
from support.transforms import failure, transformed

FEATURES = F.FeaturesDict({"text": {"word": F.Text()}, "id": "int64", "unused": "int64"})
WORD = {"strings": "text/word"}


class Root(Transform):
    def __init__(self, **names):
        super().__init__(**names)
        self.needs = {"values": np.floating}
        self.makes = {"roots": Like("values"), "about": {"count": "int64"}}

    def apply(self, columns, ops):
        def root(values):
            return ops.np.sqrt(ops.check(values, values >= 0, "expected no negatives:", values))

        offsets = columns["values"].offsets
        counts = offsets[1:] - offsets[:-1]
        return {"roots": ops.map(root, columns["values"]), "about": {"count": counts}}


class Returning(Transform):
    def __init__(self, feature, column):
        super().__init__()
        self.needs, self.makes, self.column = {"id": None}, {"out": feature}, column

    def apply(self, columns, ops):
        return {"out": self.column}


def test_outputs_join_the_features_and_feed_later_transforms():
    chain = Chain(
        FEATURES,
        [StringToIndex(["a"], inputs=WORD), IndexToString(["a"]), StringToMask(["a"])],
    )
    assert chain.features == FEATURES | {
        "indices": F.Scalar("int64", element=E.TokenIndex()),
        "strings": F.Text(),
        "masks": F.Scalar("uint8", element=E.MaskType()),
    }
    assert chain.inputs == ("text/word",)


def test_every_problem_is_listed_and_none_is_echoed():
    transforms = [
        StringToIndex(["a"], inputs={"strings": "text/wort"}),
        IndexToString(["a"], outputs={"strings": "text/word"}),
        StringToMask(["a"], inputs={"strings": "id"}),
        StringToMask(["a"], inputs=WORD),
        SpliceFrames("Append(u, v)"),
    ]
    with pytest.raises(RequirementError) as caught:
        Chain(FEATURES, transforms)
    expected = [
        ("text/wort", "did you mean 'text/word'"),
        ("text/word", "IndexToString (transform 2): the name is taken"),
        ("id", "expected dtype string, found int64"),
        ("masks", "StringToMask (transform 4): the name is taken"),
        ("u", "no such feature"),
        ("v", "no such feature"),
    ]
    for (path, reason), (where, says) in zip(caught.value.problems, expected, strict=True):
        assert path == where and says in reason


def test_one_transform_serves_two_datasets():
    splice = SpliceFrames("Append(u, u)")
    narrow, wide = (
        Chain(F.FeaturesDict({"u": F.Tensor(shape=(None, dim), dtype="float32")}), [splice])
        for dim in (1, 5)
    )
    assert (narrow.features["spliced"].shape, wide.features["spliced"].shape) == (
        (None, 2),
        (None, 10),
    )


@pytest.mark.parametrize(
    ("transform", "says"),
    [
        (StringToMask, "an instance"),
        (StringToMask(["a"], inputs={"text/word": "strings"}), "own names"),
        (StringToMask(["a"], outputs={"mask": "known"}), "did you mean 'masks'"),
    ],
)
def test_misuse_is_named(transform, says):
    with pytest.raises(UsageError, match=says):
        Chain(FEATURES, [transform])


def test_a_users_transform_runs_in_both_readers():
    features = {"values": F.Sequence("float32")}
    made = transformed(features, [{"values": [4, 9]}, {"values": []}], Root())
    assert made == {"roots": [[2, 3], []], "about": [{"count": 2}, {"count": 0}]}
    error = failure(features, [{"values": [4]}, {"values": [1, -1]}], Root(), says="negatives")
    assert (error.index, error.feature) == (1, "values[1]")


@pytest.mark.parametrize(
    ("feature", "column", "says"),
    [
        ("float32", np.zeros(1), "expected dtype float32, found float64"),
        ("float64", np.zeros(2), "expected 1 rows, found 2"),
        ("float64", np.zeros((1, 2)), r"shape \(\), found \(2,\)"),
        ("float64", [0.0], "found list"),
        (F.Scalar("float64", optional=True), np.zeros(1), "expected Masked"),
        (F.Sequence("float64"), np.zeros((1, 2)), "expected Lists"),
        (F.Sequence("float64"), Lists(np.zeros(2), np.array([0, 3])), "expected 3 rows"),
        (F.Sequence("float64"), Lists(np.zeros(2), np.array([1, 2])), "rise from 0"),
        (F.Sequence("float64", length=3), Lists(np.zeros(2), np.array([0, 2])), r"found \(2,\)"),
    ],
)
def test_an_output_must_be_what_was_declared(feature, column, says):
    with pytest.raises(SchemaError, match=f"output 'out'.*{says}"):
        transformed({"id": "int64"}, [{"id": 1}], Returning(feature, column))
