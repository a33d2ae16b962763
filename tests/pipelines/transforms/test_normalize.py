import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from recordloom.features import elements as E
from recordloom.pipelines.transforms.chain import Chain
from support.transforms import transformed_nearly
from support.values import plain_text

STATS = {"mean": [1, 10], "std": [2, 0]}
FRAMES = F.Tensor(shape=(None, 2), dtype="float32")


def normalized(feature, values, stats=None):
    examples = [{"values": value} for value in values]
    _, rows = transformed_nearly(
        {"values": feature}, examples, T.Normalize(stats), atol=1e-6, traced=feature is FRAMES
    )
    return [plain_text(row["normalized"]) for row in rows]


def made_of(feature, transform):
    return Chain(F.FeaturesDict({"values": feature}), [transform]).features["normalized"]


@pytest.mark.parametrize(
    ("feature", "values", "wanted"),
    [
        (F.Tensor(shape=(2,), dtype="int64", optional=True), [[3, 11], None], [[1, 1], None]),
        (FRAMES, [[[3, 10], [-1, 10]], []], [[[1, 0], [-1, 0]], []]),
        (F.Sequence(F.Sequence("float32", 2)), [[[3, 10]], []], [[[1, 0]], []]),
        (F.Image(shape=(None, None, 2)), [[[[0, 10], [5, 9]]]], [[[[-0.5, 0], [2, -1]]]]),
    ],
)
def test_stats_apply_along_the_last_axis(feature, values, wanted):
    assert normalized(feature, values, STATS) == wanted


def test_the_stats_of_a_dataset_standardize_it(tmp_path):
    actions = np.c_[np.random.default_rng(0).normal(5, 3, 21), np.full(21, 0.1)]
    steps = F.Sequence({"action": F.Tensor(shape=(2,), dtype="float64")})
    examples = [{"steps": {"action": part}, "n": 1} for part in np.split(actions, [3, 10])]
    rl.write(tmp_path / "d", {"train": examples}, features={"steps": steps, "n": "int64"})
    ds = rl.load(tmp_path / "d", split="train")
    wanted = np.c_[(actions[:, 0] - actions[:, 0].mean()) / actions[:, 0].std(), np.zeros(21)]
    for transform in (
        T.Normalize(ds.stats(["steps/action"])),
        T.Normalize(ds.stats(), inputs={"values": "steps/action"}),
    ):
        found = next(ds.transform(transform).batches(3))["normalized"].values
        np.testing.assert_allclose(found, wanted, 0, 1e-12)


def test_large_integers_keep_their_differences():
    stats = {"mean": 2**40, "std": 2}
    assert normalized(F.Scalar("int64"), [2**40 + 1], stats) == [0.5]


@pytest.mark.parametrize(
    ("feature", "values", "wanted"),
    [
        (
            FRAMES,
            [[], [[0, 7], [4, 7]], [], [[5, 6]], []],
            [[], [[-1, 0], [1, 0]], [], [[0, 0]], []],
        ),
        (FRAMES, [[]], [[]]),
        (F.Tensor(shape=(2,), dtype="uint8"), [[0, 255], [9, 1]], [[-1, 1], [1, -1]]),
        (F.Tensor(shape=(None,), dtype="float64"), [[0.1] * 7], [[0] * 7]),
        (F.Sequence(F.Scalar("int32", optional=True)), [[1, None, 3]], [[-1, None, 1]]),
        (
            F.Sequence(FRAMES, optional=True),
            [None, [[[0, 2]], [[2, 0]]]],
            [None, [[[-1, 1]], [[1, -1]]]],
        ),
        (F.Image(shape=(None, None, 1)), [[[0, 8]], [[3], [1]]], [[[[-1], [1]]], [[[1]], [[-1]]]]),
    ],
)
def test_each_example_by_itself(feature, values, wanted):
    assert normalized(feature, values) == wanted


def test_nan_stays_and_spoils_no_other_value():
    [found] = normalized(F.Tensor(shape=(None,), dtype="float32"), [[1, np.nan, 3, np.inf]])
    np.testing.assert_array_equal(found, [-1, np.nan, 1, np.inf])


@pytest.mark.parametrize(
    ("element", "wanted"),
    [
        (E.MFCCSpectrogramType(), E.MFCCSpectrogramType()),
        (E.AudioSignal(8000), E.AudioSignal(8000)),
        (E.NormalizedImageValue(), E.ImageValue()),
        (E.LogprobsType(), None),
    ],
)
def test_element_types_stay_where_they_are_still_true(element, wanted):
    feature = FRAMES.replace(element=element, axes=("t", "d"))
    assert made_of(feature, T.Normalize()) == feature.replace(element=wanted)
    assert made_of(feature, T.Normalize(element=E.FloatType())).element == E.FloatType()


@pytest.mark.parametrize(
    ("stats", "says"),
    [
        ([0, 1], "the result of stats"),
        ({}, "must have a 'mean' and a 'std'"),
        ({"mean": [0, 0], "std": [1, 1, 1]}, "of one shape"),
        ({"mean": None, "std": None}, "finite mean"),
        ({"mean": 0, "std": -1}, "from 0 up"),
        ({"a": STATS, "b": STATS}, "choose a feature with inputs="),
    ],
)
def test_bad_stats_are_refused(stats, says):
    with pytest.raises(rl.UsageError, match=says):
        T.Normalize(stats)


@pytest.mark.parametrize(
    ("feature", "stats", "says"),
    [
        (F.Scalar("float32"), None, "pass stats"),
        (F.Tensor(shape=(None,), dtype="float32"), STATS, "stats has 2 means"),
        (F.Sequence(F.Scalar("float32", optional=True), 2), STATS, "optional numbers"),
        (F.Text(), STATS, "integer or float"),
    ],
)
def test_features_that_do_not_fit_are_refused(feature, stats, says):
    with pytest.raises(T.RequirementError, match=says):
        made_of(feature, T.Normalize(stats))


def test_only_built_in_transforms_count_as_thread_safe():
    class Mine(T.Normalize):
        pass

    features = F.FeaturesDict({"values": FRAMES})
    assert Chain(features, [T.Normalize()]).is_thread_safe
    assert not Chain(features, [T.Normalize(), Mine(outputs={"normalized": "x"})]).is_thread_safe
