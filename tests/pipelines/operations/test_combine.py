import collections
import pickle

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F


def ids(dataset, size=16, **options):
    return [n for batch in dataset.batches(size, **options) for n in batch["id"].tolist()]


def test_label_sets_are_joined_by_name(dataset_of):
    def animals(names, labels):
        features = {
            "objects": F.Sequence({"label": F.ClassLabel(names=names)}),
            "mask": F.LabeledImage(labels=names),
        }
        mask = np.array([[[0], [1], [255]]], np.uint8)
        return dataset_of(features, [{"objects": {"label": labels}, "mask": mask}])

    both = rl.concat([animals(["cat", "dog"], [1]), animals(["owl", "cat"], [0, 1, -1])])
    assert both.features["objects/label"].names == ["cat", "dog", "owl"]
    for dataset in (both, dataset_of(None, both)):
        assert [e["objects"]["label"].tolist() for e in dataset] == [[1], [2, 0, -1]]
        assert [e["mask"].ravel().tolist() for e in dataset] == [[0, 1, 255], [2, 0, 255]]


def test_a_feature_that_some_parts_lack_is_optional_when_asked(dataset_of):
    a = dataset_of({"id": "int64", "s": F.Sequence({"x": "int8"})}, [{"id": 0, "s": [{"x": 1}]}])
    b = dataset_of(
        {"id": "int64", "image": F.Image(), "s": F.Sequence({"x": "int8", "y": F.Text()})},
        [{"id": 1, "image": np.zeros((1, 1, 3), np.uint8), "s": [{"x": 2, "y": "why"}]}],
    )
    with pytest.raises(rl.SchemaError, match="'s/y' is in dataset 1 and not in dataset 0"):
        rl.concat([a, b])
    both = rl.concat([a, b], missing="optional")
    for dataset in (both, dataset_of(None, both)):
        assert [e["image"] is None for e in dataset] == [True, False]
        assert [list(e["s"]["y"]) for e in dataset.select(["s/y"])] == [[None], ["why"]]
    assert [e["image"] is None for e in both.select(["image"])] == [True, False]
    assert rl.concat([a, b], missing="drop").features == a.features


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("int32", "int64", 1),
        (F.Text(), bytes, "a"),
        (F.ClassLabel(num_classes=2), F.ClassLabel(names=["a", "b"]), 1),
        (F.ClassLabel(num_classes=2), F.ClassLabel(num_classes=3), 1),
        (F.Audio(sample_rate=8000), F.Audio(sample_rate=16000), [1]),
        (F.BBoxFeature(), F.BBoxFeature(bbox_format="XYWH"), [0, 0, 1, 1]),
        (F.Sequence("int8"), F.Sequence("int8", 1), [1]),
    ],
)
def test_any_other_difference_is_named(dataset_of, first, second, value):
    parts = [dataset_of({"a": {"b": f}}, [{"a": {"b": value}}]) for f in (first, second)]
    with pytest.raises(rl.SchemaError, match="dataset 0 to dataset 1, feature 'a/b'"):
        rl.concat(parts, missing="optional")


def test_splits_of_the_same_name_are_joined(dataset_of, counted):
    a = dataset_of({"id": "int64"}, splits={"train": {"id": [0]}, "test": {"id": [1]}})
    both = rl.concat([a, a, counted(1, first=7)])
    assert (ids(both["train"]), ids(both["test"])) == ([0, 0, 7], [1, 1])
    with pytest.raises(rl.UsageError, match="choose it for all"):
        rl.concat([a, a["test"]])
    with pytest.raises(rl.UsageError, match="split 'test': dataset 1 has no examples"):
        rl.mix([a, counted(1)])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("weights", [[3, 1], [0.7, 0.3], [5, 1, 2, 9, 1]])
def test_every_stretch_of_a_mixture_has_the_proportions(counted, weights, shuffle):
    mixture = rl.mix([counted(400, first=1000 * n) for n in range(len(weights))], weights)
    options = {"shuffle": True, "seed": 3} if shuffle else {}
    found = np.array(ids(mixture, **options))
    assert len(set(found)) == len(found) == len(mixture)
    for number, weight in enumerate(weights):
        ahead = np.cumsum(found // 1000 == number) - np.arange(1, len(found) + 1) * weight / sum(
            weights
        )
        assert np.ptp(ahead) < 1 + np.log2(len(weights))
    assert max(collections.Counter(found // 1000).values()) == 400
    assert (np.diff(found[found < 1000]) > 0).all() != shuffle


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "seed": 0}])
def test_no_example_comes_again_before_all_of_its_source_have(counted, options):
    inner = rl.mix([counted(10), counted(10, first=10)])
    for large in (counted(20), inner, counted(20).map(lambda e: {})):
        found = ids(rl.mix([counted(6, first=100), large]), repeat=10, **options)
        laps = np.array([n for n in found if n < 100]).reshape(3, 20)
        assert (np.sort(laps) == np.arange(20)).all()
        assert (laps[0] != laps[1]).any() == bool(options)


def test_small_sources_repeat_when_asked(counted):
    mixture = rl.mix([counted(3), counted(30, first=100)], repeat_small=True)
    counts = collections.Counter(ids(mixture, shuffle=True, seed=0))
    assert counts == dict.fromkeys(range(3), 10) | dict.fromkeys(range(100, 130), 1)


def test_a_mixture_shards_and_resumes_in_later_epochs(counted):
    mixture = rl.mix([counted(50), counted(9, first=100)], [2, 1])
    options = {"shuffle": True, "seed": 5, "epoch": 2}
    whole = ids(mixture, **options)
    assert [n for host in range(3) for n in ids(mixture, shard=(host, 3), **options)] == whole
    assert ids(mixture, 4, start=2, **options) == whole[8:]


def test_a_state_does_not_fit_other_weights_or_rows(counted):
    a, b = counted(40), counted(40, first=100)
    for saved, other in [
        (rl.mix([a, b], [2, 1]), rl.mix([a, b], [1, 2])),
        (a[[1, 2, 3]], a[[1, 2, 4]]),
    ]:
        with pytest.raises(rl.UsageError, match="other files"):
            other.batches(2, state=saved.batches(2).state)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "1 weights for 2"),
        ([1, 0], "above 0"),
        ([1, np.nan], "above 0"),
        ([1e6, 1], "none from"),
    ],
)
def test_weights_that_cannot_work_are_refused(counted, weights, message):
    with pytest.raises(rl.UsageError, match=message):
        rl.mix([counted(5), counted(5)], weights)


def test_parts_can_be_added_one_at_a_time(counted):
    whole = first = counted(1)
    for n in range(1, 250):
        whole = rl.concat([whole, first.map(lambda _, n=n: {"id": n}) if n % 2 else first[[0]]])
    assert ids(pickle.loads(pickle.dumps(whole))) == [n * (n % 2) for n in range(250)]


def test_what_one_concat_dropped_stays_out_of_the_next(counted):
    noted = counted(1).join({"note": [7]})
    whole = rl.concat([rl.concat([noted, counted(1)], missing="drop"), noted], missing="optional")
    assert [example["note"] for example in whole] == [None, None, 7]
    assert whole.__getitems__([]) == []


@pytest.mark.parametrize(
    ("features", "example"),
    [(F.Sequence({"en": "int64"}), {"en": [1, 2]}), (F.Translation(["en"]), {"en": "yes"})],
)
def test_examples_that_are_no_plain_dict_combine_with_their_changed_selves(
    dataset_of, features, example
):
    dataset = dataset_of(features, [example])
    both = rl.concat([dataset, dataset.map(lambda e: e)])
    assert [np.asarray(e["en"]).tolist() for e in both] == [example["en"]] * 2
