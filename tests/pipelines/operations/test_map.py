import os
import pickle

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.media import saved


def column(dataset, name):
    return [np.asarray(example[name]).tolist() for example in dataset]


def jpeg(seed):
    return saved(np.random.default_rng(seed).integers(0, 255, (16, 24, 3), np.uint8), "JPEG")


@pytest.fixture
def photos(dataset_of):
    rows = [{"id": n, "image": jpeg(n)} for n in range(6)]
    return dataset_of({"id": "int64", "image": F.Image()}, rows, description="Noise.")


@pytest.fixture
def boxes(dataset_of):
    objects = F.Sequence({"size": "float32", "kind": F.ClassLabel(names=["a", "b"])})
    rows = [{"objects": [{"size": k, "kind": k % 2} for k in range(n)]} for n in range(4)]
    return dataset_of({"objects": objects}, rows)


def files_in(path, name="image"):
    return [example[name] for example in rl.load(path, decode=False)]


def test_it_runs_only_for_what_is_read(counted):
    seen = []
    mapped = counted(50).map(
        lambda e: seen.append(e["id"]) or {"n": 1}, features={"n": "int8"}, inputs=["id"]
    )
    assert (len(mapped), seen) == (50, [])
    assert mapped[7] == {"id": 7, "n": 1}
    assert seen == [7]


def test_it_does_not_run_for_features_that_it_cannot_change(photos):
    mapped = photos.map(lambda e: 1 / 0, features={"mean": "float32"}, inputs=["image"])
    assert column(mapped.select(["id"]), "id") == list(range(6))


@pytest.mark.parametrize("batched", [False, True])
def test_an_error_of_the_function_names_the_example(counted, batched):
    def invert(example):
        if np.any(example["id"] == 133):
            raise ZeroDivisionError("no")
        return {}

    with pytest.raises(rl.ExampleError, match=r"example 33.*ZeroDivisionError: no") as caught:
        list(counted(40, first=100).map(invert, batched=batched)[::-1].batches(8))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_the_batches_before_a_bad_example_arrive(counted):
    batches = counted(40).map(lambda e: {"id": 1 // int(e["id"] - 25)}).batches(10)
    assert len([next(batches), next(batches)]) == 2
    with pytest.raises(rl.ExampleError, match="example 25"):
        next(batches)


def test_a_stop_iteration_in_the_function_loses_no_example(counted):
    with pytest.raises(rl.ExampleError, match=r"example 2.*StopIteration"):
        list(counted(5).map(lambda e: next(iter([{}] * int(e["id"] != 2)))))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"n": 300}, "example 0, feature 'n'.*300"),
        ({"n": 1.5}, "feature 'n'"),
        ({"n": None}, "optional"),
        ({}, "missing key 'n'"),
        ({"n": 1, "nn": 2}, "'nn' is not declared"),
        (None, "return"),
        ([1], "expected a dict"),
    ],
)
def test_results_are_checked(counted, result, message):
    with pytest.raises(rl.ExampleError, match=message):
        counted(3).map(lambda e: result, features={"n": "uint8"})[0]


def test_a_batch_keeps_its_rows(counted):
    with pytest.raises(rl.ExampleError, match="gave 0 rows"):
        list(counted(3).map(lambda b: {"id": b["id"][:0]}, batched=True))


def test_a_function_may_change_its_argument_and_reuse_its_result(dataset_of):
    vector = F.Tensor(shape=(2,), dtype="int32")
    dataset = dataset_of({"v": vector}, [{"v": [n, n]} for n in range(3)])
    room = np.zeros(2, np.int32)

    def double(example):
        example["v"] *= 2
        room[:] = example["v"]
        return {"twice": room}

    mapped = dataset.map(double, features={"twice": vector})
    assert column(mapped, "v") == [[0, 0], [1, 1], [2, 2]]
    assert column(mapped, "twice") == [[0, 0], [2, 2], [4, 4]]


def test_a_batch_with_masks_and_ragged_lists_can_be_returned(dataset_of):
    features = {"w": F.Scalar("int32", optional=True), "ids": F.Sequence("int32")}
    dataset = dataset_of(features, [{"ids": [1]}, {"w": 4, "ids": [2, 3]}])
    mapped = dataset.map(lambda batch: batch | {"w": batch["w"] + 1}, batched=True)
    assert (column(mapped, "w"), column(mapped, "ids")) == ([None, 5], [[1], [2, 3]])


@pytest.mark.parametrize("nested", [False, True])
def test_a_feature_is_added_inside_a_sequence(boxes, nested):
    def area(example):
        values = example["objects"]["size"] ** 2
        return {"objects": {"area": values}} if nested else {"objects/area": values}

    mapped = boxes.map(area, features={"objects/area": "float32"})
    assert mapped[3]["objects"]["area"].tolist() == [0, 1, 4]
    assert mapped[3]["objects"]["kind"].tolist() == [0, 1, 0]
    assert mapped.select(["objects/area"])[2]["objects"].keys() == {"area"}


def test_a_member_must_have_one_value_for_each_item(boxes):
    mapped = boxes.map(lambda e: {"objects/area": []}, features={"objects/area": "float32"})
    for dataset in (mapped, mapped.select(["objects/area"])):
        with pytest.raises(rl.ExampleError, match=r"example 1.*expected 1 values"):
            list(dataset)


def test_a_whole_sequence_may_change_its_length(boxes):
    mapped = boxes.map(lambda e: {"objects": {n: v[1:] for n, v in e["objects"].items()}})
    assert [len(example["objects"]["kind"]) for example in mapped] == [0, 0, 1, 2]


def test_a_member_of_a_missing_dict_stays_missing(dataset_of):
    features = {"meta": F.FeaturesDict({"a": "int32"}, optional=True)}
    dataset = dataset_of(features, [{"meta": {"a": 1}}, {}])
    mapped = dataset.map(
        lambda e: {"meta/b": e["meta"] and e["meta"]["a"] + 1}, features={"meta/b": "int32"}
    )
    assert list(mapped) == [{"meta": {"a": 1, "b": 2}}, {"meta": None}]
    with pytest.raises(rl.ExampleError, match=r"example 1.*missing"):
        list(dataset.map(lambda e: {"meta/b": 1}, features={"meta/b": "int32"}))


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        (F.Text(), "é"),
        (F.Scalar(bytes), b"\xff\0"),
        (F.Scalar("float64"), 0.1),
        (F.Scalar("bool"), True),
        (F.Scalar("uint64"), 2**64 - 1),
        (F.Tensor(shape=(2,), dtype="bfloat16"), [1, 2]),
        (F.Tensor(shape=(None, None), dtype="float16"), [[1, 2]]),
        (F.Tensor(shape=(2, None), dtype="int8"), [[1], [2]]),
        (F.Tensor(shape=(None,), dtype="int16", encoding="zlib", optional=True), [1]),
        (F.Sequence(F.Sequence(F.Text(), optional=True)), [["a"], None, []]),
        (F.Sequence("int32", 2), [1, 2]),
        (F.ClassLabel(names=["no", "yes"]), "yes"),
        (F.BBoxFeature(), [0.1, 0.2, 0.3, 0.4]),
        (F.Image(), jpeg(0)),
        (F.Image(shape=(None, None, 1), optional=True), np.ones((2, 3, 1), np.uint8)),
        (F.LabeledImage(labels=2), np.ones((2, 3, 1), np.uint8)),
        (F.Video(shape=(None, None, None, 3)), np.ones((2, 3, 4, 3), np.uint8)),
        (F.Sequence(F.Video(shape=(1, 2, 2, 1))), np.ones((2, 1, 2, 2, 1), np.uint8)),
        (F.Image(shape=(2, 2, 1), dtype="float32"), np.full((2, 2, 1), 0.1, np.float32)),
        (F.Audio(sample_rate=8000), np.arange(5)),
        (F.Translation(["de", "en"]), {"de": "ja", "en": "yes"}),
        (F.TranslationVariableLanguages(["de", "en"]), {"en": ["a", "b"], "de": "c"}),
    ],
    ids=lambda given: repr(given)[:30],
)
def test_a_result_reads_and_writes_as_if_it_had_been_stored(dataset_of, counted, feature, value):
    mapped = counted(2).map(lambda e: {"made": value}, features={"made": feature})
    stored = dataset_of(mapped.features, [{"id": n, "made": value} for n in range(2)])
    assert repr(list(mapped)) == repr(list(stored))
    assert repr(list(mapped.batches(2))) == repr(list(stored.batches(2)))
    assert list(mapped.records()) == list(stored.records())
    undecoded = rl.load(stored.path, decode=False)
    for given in mapped, stored, undecoded:
        for check in "structure", "decode":
            assert list(dataset_of(None, given, check=check).records()) == list(stored.records())
    pytest.importorskip("tensorflow")
    if feature.has_media and feature != F.Image():
        # Tracing each decoder takes seconds, so these are compared with NumPy's.
        found, expected = next(iter(mapped.as_tf(2, pad=True))), next(stored.batches(2, pad=True))
        assert found.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_array_equal(found[name].numpy(), array, strict=True)
        return
    tensors, expected = mapped.as_tf(2), stored.as_tf(2)
    assert tensors.element_spec == expected.element_spec
    assert repr(list(tensors)) == repr(list(expected))


def noise(example, generator):
    return {"noise": generator.random(np.shape(example["id"]))}


@pytest.mark.parametrize("batched", [False, True])
def test_random_numbers_follow_the_seed_the_epoch_and_the_row(counted, batched):
    dataset = counted(20).map(noise, features={"noise": "float64"}, random=True, batched=batched)

    def by_id(dataset, size=4, **options):
        batches = list(dataset.batches(size, **options))
        return {i: n for b in batches for i, n in zip(b["id"], b["noise"], strict=True)}

    first = by_id(dataset, seed=1)
    assert len(set(first.values())) == 20
    assert by_id(dataset, 7, seed=1, shuffle=True) == first
    assert by_id(dataset[::3], seed=1).items() <= first.items()
    assert by_id(pickle.loads(pickle.dumps(dataset)), seed=1, shard=(1, 2)).items() <= first.items()
    for other in (by_id(dataset, seed=2), by_id(dataset, seed=1, epoch=1)):
        assert set(other.values()).isdisjoint(first.values())
    assert list(by_id(dataset).values()) == column(dataset, "noise")


def test_repeats_of_an_example_get_other_random_numbers(counted):
    options = {"features": {"noise": "float64"}, "random": True}
    small = counted(2).map(noise, **options)
    for dataset in (
        counted(2)[[0, 0, 0]].map(noise, **options),
        rl.mix([small, counted(9, first=5).map(noise, **options)], repeat_small=True)[::2],
        rl.concat([small, counted(2).map(noise, **options, seed=1)]),
    ):
        assert len(set(column(dataset, "noise"))) == len(dataset)


def test_workers_run_the_function_and_write_the_same_bytes(counted, tmp_path):
    parent = os.getpid()
    dataset = counted(300).map(noise, features={"noise": "float64"}, random=True)
    where = dataset.map(lambda e: {"here": os.getpid() == parent}, features={"here": "bool"})
    rl.write(tmp_path / "copy", where, workers=2)
    copy = rl.load(tmp_path / "copy")
    assert not any(column(copy, "here"))
    assert list(copy.drop("here").records()) == list(dataset.records())


def test_a_write_can_skip_the_examples_that_the_function_fails_on(counted, tmp_path):
    mapped = counted(50).map(lambda e: {"id": 100 // int(e["id"] % 20)})
    with pytest.warns(rl.DataWarning, match="3 bad examples"):
        result = rl.write(tmp_path / "copy", mapped, skip_bad=3)
    assert [skipped.key for skipped in result.skipped] == [0, 20, 40]
    assert column(rl.load(tmp_path / "copy"), "id") == [
        100 // (n % 20) for n in range(50) if n % 20
    ]


def test_pictures_that_the_function_leaves_alone_keep_their_files(photos, tmp_path):
    def flip_one(example):
        if example["id"] == 2:
            example["image"][:] = example["image"][::-1].copy()
        return example

    rl.write(tmp_path / "copy", photos.map(flip_one))
    assert [file == jpeg(n) for n, file in enumerate(files_in(tmp_path / "copy"))] == [
        n != 2 for n in range(6)
    ]
    np.testing.assert_array_equal(rl.load(tmp_path / "copy")[2]["image"], photos[2]["image"][::-1])


def test_a_replaced_picture_is_not_encoded_on_its_way_to_a_reader(dataset_of):
    dataset = dataset_of({"image": F.Image(encoding_format="jpeg")}, [{"image": jpeg(0)}])
    flipped = dataset.map(lambda e: {"image": e["image"][:, ::-1]})
    np.testing.assert_array_equal(flipped[0]["image"], dataset[0]["image"][:, ::-1])


@pytest.mark.parametrize("trusted", [True, False])
def test_a_copy_keeps_the_files_through_every_operation(photos, dataset_of, tmp_path, trusted):
    if not trusted:
        photos = rl.load(photos.files, features=photos.features)
    labels = dataset_of({"id": "int64", "n": "int8"}, [{"id": n, "n": 1} for n in range(6)])
    for number, (dataset, name) in enumerate(
        [
            (photos.select({"img": "image"}), "img"),
            (photos.transform(rl.transforms.Resize((4, 4))), "image"),
            (photos.map(lambda e: {"img": e["image"]}, features={"img": F.Image()}), "img"),
            (labels.join(photos, on="id"), "image"),
            (
                rl.concat([photos[:3], photos.join(labels, on="id")[3:]], missing="optional"),
                "image",
            ),
        ]
    ):
        rl.write(tmp_path / f"copy{number}", dataset)
        assert files_in(tmp_path / f"copy{number}", name) == list(map(jpeg, range(6)))


def test_a_copy_of_undecoded_pictures_is_an_equal_dataset(photos, tmp_path):
    rl.write(tmp_path / "copy", rl.load(photos.path, decode=False))
    copy = rl.load(tmp_path / "copy")
    assert (copy.features, copy.info.description) == (photos.features, "Noise.")
    assert list(copy.records()) == list(photos.records())


def test_a_damaged_picture_is_named_by_its_file_and_record(dataset_of):
    stored = dataset_of({"image": bytes}, [{"image": jpeg(0)}, {"image": b"junk"}])
    dataset = rl.load(stored.files, features={"image": F.Image()})
    with pytest.raises(rl.RecordError, match=r"tfrecord.*record 1.*'image'"):
        list(dataset[::-1].map(lambda e: {}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["idd"]}, "did you mean 'id'"),
        ({"inputs": 3}, "list of paths"),
        ({"features": ["n"]}, "must be a dict"),
        ({"features": {"n": "integer"}}, "feature 'n'"),
        ({"batched": "yes"}, "True or False"),
        ({"seed": 1}, "add random=True"),
    ],
)
def test_wrong_options_are_refused_at_once(counted, options, message):
    with pytest.raises(rl.Error, match=message):
        counted(1).map(dict, **options)


def test_an_unchanged_picture_of_floats_is_written(dataset_of):
    depth = {"depth": F.Image(shape=(None, None, 1), dtype="float32")}
    dataset = dataset_of(depth, [{"depth": np.full((2, 3, 1), 0.1, np.float32)}])
    assert list(dataset.map(lambda example: example).records()) == list(dataset.records())


def test_a_long_chain_pickles(counted):
    dataset = counted(2)
    for _ in range(400):
        dataset = dataset.map(lambda example: {"id": example["id"] + 1})
    assert column(pickle.loads(pickle.dumps(dataset)), "id") == [400, 401]


def test_results_of_unknown_size_are_made_a_few_at_a_time(counted):
    calls = []
    texts = counted(600).map(lambda e: calls.append(e) or {"t": "long"}, features={"t": F.Text()})
    next(texts.batches(4))
    assert len(calls) <= 64


@pytest.mark.parametrize("job", ["table", "records", "keys", "write"])
@pytest.mark.parametrize("inputs", [["id"], ["id", "image"]])
def test_only_pictures_that_are_decoded_make_groups_small(photos, tmp_path, job, inputs):
    sizes = []

    def note(batch):
        sizes.append(len(batch["id"]))
        return {"next": batch["id"] + 1}

    noted = photos.map(note, features={"next": "int64"}, inputs=inputs, batched=True)
    partner = photos.select({"other": "image"})
    dataset = rl.concat([noted.join(partner), photos], missing="optional")
    {
        "table": dataset.to_arrow,
        "records": lambda: list(dataset.records()),
        "keys": dataset.unique,
        "write": lambda: rl.write(tmp_path / "copy", rl.concat([dataset] * 6)),
    }[job]()
    assert (max(sizes) <= 3) == ("image" in inputs)


@F.register
class Doubled(F.FeatureConnector):
    storage = F.Scalar("int64")

    def encode_example(self, value):
        return 2 * value


@pytest.mark.parametrize("batched", [False, True])
def test_a_converted_value_is_not_converted_again_unless_declared(dataset_of, batched):
    dataset = dataset_of({"d": {"n": Doubled()}}, [{"d": {"n": 1}}])
    with pytest.raises(rl.ExampleError, match="a second time"):
        dataset.map(lambda e: e, batched=batched)[0]
    again = dataset.map(lambda e: e, features={"d/n": Doubled()}, batched=batched)
    assert (dataset[0], again[0]) == ({"d": {"n": 2}}, {"d": {"n": 4}})
