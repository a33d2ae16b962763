"""Equal numbers mean equal things, wherever data passes from one schema to another."""

import itertools
import pickle

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from recordloom.features import elements as E
from support.foreign import picture, save, strings
from support.media import recorded
from support.values import plain

pytestmark = pytest.mark.filterwarnings("ignore:.*TFDS would decode")

DOG_CAT, CAT_DOG = ["dog", "cat"], ["cat", "dog"]


@pytest.fixture
def stored(tmp_path):
    """Writes values of a feature `x`, and gives the path."""
    numbers = itertools.count()

    def write(feature, values):
        path = tmp_path / f"d{next(numbers)}"
        rl.write(path, {"train": [{"x": value} for value in values]}, features={"x": feature})
        return path

    return write


@pytest.fixture
def copy(tmp_path):
    numbers = itertools.count()

    def write(dataset, feature, **options):
        path = tmp_path / f"copy{next(numbers)}"
        rl.write(path, {"train": dataset}, features={"x": feature}, **options)
        return rl.load(path)

    return write


@pytest.fixture(params=["write", "load"])
def taken(request, copy):
    """A dataset under another feature, by either way."""
    if request.param == "write":
        return lambda path, feature: copy(rl.load(path), feature)
    return lambda path, feature: rl.load(path, features={"x": feature})


def xs(examples):
    return [plain(example["x"]) for example in examples]


def label(names, **options):
    return F.ClassLabel(names=names, **options)


class Wrapped(F.FeatureConnector):
    def __init__(self, names):
        self.names, self.storage = names, label(names)
        super().__init__()


F.register(Wrapped)

NESTINGS = {
    "plain": (label, [0, 1, -1], [1, 0, -1]),
    "optional": (lambda n: label(n, optional=True), [0, None, 1], [1, None, 0]),
    "list": (lambda n: F.Sequence(label(n)), [[0, 0, 1], []], [[1, 1, 0], []]),
    "lists": (lambda n: F.Sequence(F.Sequence(label(n))), [[[0], [1, 1]]], [[[1], [0, 0]]]),
    "gaps": (lambda n: F.Sequence(label(n, optional=True)), [[None, 0]], [[None, 1]]),
    "dicts": (
        lambda n: F.Sequence({"a": label(n), "b": "int64"}),
        [{"a": [0, 1], "b": [0, 1]}],
        [{"a": [1, 0], "b": [0, 1]}],
    ),
    "mask": (lambda n: F.LabeledImage(labels=n), [[[0, 1, 255]]], [[[[1], [0], [255]]]]),
    "masks": (lambda n: F.Sequence(F.LabeledImage(labels=n)), [[[[0]]]], [[[[[1]]]]]),
    "own": (Wrapped, [0, 1], [1, 0]),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_labels_map_by_name(stored, taken, nesting):
    make, values, expected = NESTINGS[nesting]
    assert xs(taken(stored(make(DOG_CAT), values), make(CAT_DOG))) == expected


@pytest.mark.parametrize("nesting", ["plain", "lists", "mask"])
def test_tf_data_maps_labels_too(stored, nesting):
    make, values, expected = NESTINGS[nesting]
    dataset = rl.load(stored(make(DOG_CAT), values), features={"x": make(CAT_DOG)})
    assert xs(dataset.as_tf()) == expected
    assert xs(pickle.loads(pickle.dumps(dataset))) == expected


def test_a_name_that_the_target_lacks_is_an_error(stored, taken):
    path = stored(label(["dog", "cat", "bird"]), [0, 1, 2])
    with pytest.raises(rl.Error, match=r"(example|record) 2.*'x'.*'bird' is not a class"):
        list(taken(path, label(CAT_DOG)))


def test_skip_bad_leaves_out_what_cannot_be_converted(stored, copy):
    dataset = rl.load(stored(label(["dog", "cat", "bird"]), [0, 2, 1, 0]))
    with pytest.warns(rl.DataWarning):
        assert xs(copy(dataset, label(CAT_DOG), skip_bad=1)) == [1, 0, 1]


def test_renamed_classes_keep_their_indices_with_a_warning(stored, taken):
    path = stored(label(DOG_CAT), [0, 1])
    with pytest.warns(rl.DataWarning, match="class names differ"):
        assert xs(taken(path, label(["dog", "chat"]))) == [0, 1]


def test_numbered_classes_can_be_named(stored, taken):
    assert xs(taken(stored(F.ClassLabel(num_classes=2), [0, 1]), label(["1", "2"]))) == [0, 1]


def test_selections_splits_and_appends_are_converted(stored, copy, tmp_path):
    first, second = (rl.load(stored(label(names), [0, 0, 1])) for names in (DOG_CAT, CAT_DOG))
    renamed = first.select({"y": "x"}).select({"x": "y"})
    assert xs(copy(renamed, label(CAT_DOG))) == [1, 1, 0]
    both = tmp_path / "both"
    rl.write(both, {"train": first, "test": second})
    assert xs(rl.load(both, "test")) == [1, 1, 0]
    rl.write(both, {"train": second}, features=first.features, mode="append")
    assert xs(rl.load(both, "train")) == [0, 0, 1, 1, 1, 0]


def test_a_dataset_read_with_other_features_is_copied_as_it_is_read(stored, copy):
    mask = F.LabeledImage(labels=CAT_DOG)
    path = stored(F.LabeledImage(labels=DOG_CAT), [[[0, 1]]])
    assert xs(copy(rl.load(path, features={"x": mask}), mask)) == [[[[1], [0]]]]
    assert xs(copy(rl.load(path, decode=False), mask)) == [[[[1], [0]]]]


def test_unlabelled_pixels_stay_unlabelled_at_another_depth(stored, taken):
    path = stored(F.LabeledImage(labels=DOG_CAT), [[[1, 255]]])
    assert xs(taken(path, F.LabeledImage(labels=DOG_CAT, dtype="uint16"))) == [[[[1], [65535]]]]


BOXES = {"YXYX": [2, 1, 8, 4], "XYXY": [1, 2, 4, 8], "XYWH": [1, 2, 3, 6]}


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(BOXES, 2)))
def test_boxes_change_format(stored, taken, old, new):
    path = stored(F.Sequence(F.BBoxFeature(bbox_format=old)), [[BOXES[old]] * 2])
    assert xs(taken(path, F.Sequence(F.BBoxFeature(bbox_format=new)))) == [[BOXES[new]] * 2]


def tensor(shape=(2,), dtype="float32", **options):
    return F.Tensor(shape=shape, dtype=dtype, **options)


def audio(rate=8000, dtype="float32", **options):
    return F.Audio(sample_rate=rate, dtype=dtype, **options)


def test_named_fields_are_reordered(stored, taken):
    old, new = (tensor(element=E.BoxCoordinates(list(order))) for order in ("xy", "yx"))
    assert xs(taken(stored(F.Sequence(old), [[[1, 2]]]), F.Sequence(new))) == [[[2, 1]]]


GREY = {"shape": (None, None, 1)}
REFUSED = {
    "fractions": (F.BBoxFeature(), [0, 0, 1, 1], F.BBoxFeature(bbox_format="YXYX")),
    "rounded box": (
        F.BBoxFeature(bbox_format="XYWH"),
        [0.1, 0, 1000, 1],
        F.BBoxFeature(bbox_format="XYXY"),
    ),
    "rate": (audio(), [0.5], audio(16000)),
    "rate of a file": (audio(lazy_decode=True), [0.5], audio(16000, lazy_decode=True)),
    "unknown range": (audio(dtype="int64"), [100], audio()),
    "normalize": (audio(normalize=False), [100.0], audio()),
    "rate of a tensor": (tensor(element=E.AudioSignal(8000)), [0, 1], audio(16000)),
    "element": (tensor(element=E.LogitsType()), [0, 1], tensor(element=E.LogprobsType())),
    "axes": (tensor((1, 1), axes=["t", "d"]), [[1]], tensor((1, 1), axes=["d", "t"])),
    "low byte": (F.Image(dtype="uint16", **GREY), [[200]], F.Image(**GREY)),
    "float pixels": (F.Image(**GREY), [[200]], F.Image(dtype="float32", **GREY)),
    "sign": (F.Scalar("int64"), -1, F.Scalar("uint64")),
    "fewer classes": (F.ClassLabel(num_classes=3), 2, F.ClassLabel(num_classes=2)),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_has_no_exact_equal_is_refused(stored, taken, case):
    old, value, new = REFUSED[case]
    path = stored(old, [value])
    with pytest.raises(rl.Error, match="'x'"):
        list(taken(path, new))


def test_bytes_are_not_read_as_another_dtype(stored):
    path = stored(tensor(encoding="bytes"), [[1, 2]])
    with pytest.raises(rl.SchemaError, match="taken for another"):
        rl.load(path, features={"x": tensor(dtype="int32", encoding="bytes")})


def test_pictures_keep_their_brightness_at_another_depth(stored, taken):
    narrow, wide = F.Image(**GREY), F.Image(dtype="uint16", **GREY)
    assert xs(taken(stored(narrow, [[[1, 255]]]), wide)) == [[[[257], [65535]]]]
    assert xs(taken(stored(wide, [[[257, 65535]]]), narrow)) == [[[[1], [255]]]]


def test_frames_keep_their_brightness_too(stored, copy):
    shape = (None, None, None, 1)
    dataset = rl.load(stored(F.Video(shape), [np.full((2, 1, 1, 1), 255, np.uint8)]))
    assert xs(copy(dataset, F.Video(shape, dtype="uint16"))) == [[[[[65535]]]] * 2]


def test_loose_16_bit_pictures_are_not_narrowed_without_a_word(tmp_path):
    path = save(tmp_path / "f", [{"x": strings(picture((2, 2, 1), np.uint16)[0])}])
    for option in ("features", "overrides"):
        with pytest.warns(rl.DataWarning, match="high byte"):
            rl.load(path, **{option: {"x": F.Image(**GREY)}})


@pytest.mark.parametrize("lazy", [False, True])
def test_samples_keep_their_loudness(stored, copy, lazy):
    integers, floats = audio(dtype="int16", lazy_decode=lazy), audio(lazy_decode=lazy)
    assert xs(copy(rl.load(stored(integers, [[16384, -8192]])), floats)) == [[0.5, -0.25]]
    assert xs(copy(rl.load(stored(floats, [[0.5, -0.25]])), integers)) == [[16384, -8192]]


def test_sounds_are_resampled_where_that_is_declared(stored, copy):
    dataset = rl.load(stored(F.Sequence(audio()), [[np.zeros(80), np.zeros(40)]]))
    [sounds] = xs(copy(dataset, F.Sequence(audio(16000, resample=True))))
    assert list(map(len, sounds)) == [160, 80]


def test_a_rate_that_only_the_file_knows_is_checked(stored, copy):
    dataset = rl.load(stored(audio(None, lazy_decode=True), [recorded(np.zeros(80))]))
    assert len(copy(dataset, audio(8000))[0]["x"]) == 80
    with pytest.raises(rl.ExampleError, match="found 8000 Hz"):
        copy(dataset.select({"x": "x"}), audio(16000))


def test_options_of_a_connector_of_ones_own_are_not_passed_over(stored):
    @F.register
    class Steps(F.FeatureConnector):
        storage = F.Scalar("int64")

        def __init__(self, size):
            self.size = size
            super().__init__()

        def encode_example(self, value):
            return value // self.size

    with pytest.warns(rl.DataWarning, match="size was 2 and is now 4"):
        rl.load(stored(Steps(2), [8]), features={"x": Steps(4)})


def test_a_list_that_is_not_stored_is_not_read_as_empty_without_a_word(stored):
    path = stored(F.Sequence("int64"), [[1]])
    with pytest.warns(rl.DataWarning, match="no 'y'"):
        rl.load(path, features={"y": F.Sequence("int64")})


def test_converted_features_do_not_parse_the_stored_records(stored):
    dataset = rl.load(stored(label(DOG_CAT), [0]), features={"x": label(CAT_DOG)})
    with pytest.raises(rl.UsageError, match="is converted as it is read"):
        dataset.features.deserialize_example_np(next(dataset.records()))
    assert rl.load(stored(label(CAT_DOG), [0]), features=dataset.features).features.parse_spec()


def test_a_transformed_dataset_is_converted_by_workers_too(tmp_path):
    features = {"x": label(DOG_CAT), "text": F.Text()}
    rl.write(tmp_path / "a", {"train": [{"x": "dog", "text": "a b"}]}, features=features)
    index = T.StringToIndex(T.Vocabulary(["a b"]), inputs={"strings": "text"})
    dataset = rl.load(tmp_path / "a").transform(index)
    other = {**dataset.features, "x": label(CAT_DOG)}
    rl.write(tmp_path / "b", {"train": dataset}, features=other, workers=2)
    assert xs(rl.load(tmp_path / "b")) == [1]


def test_a_copy_refuses_what_its_source_would_refuse_to_read(stored, copy):
    narrow = F.Image(**GREY)
    dataset = rl.load(stored(F.Image(dtype="uint16", **GREY), [[[200]]]), features={"x": narrow})
    with pytest.raises(rl.MismatchError, match="no exact equal"):
        copy(dataset, narrow)


def test_a_dataset_given_as_a_batch_is_converted_too(stored, tmp_path):
    dataset = rl.load(stored(F.ClassLabel(names=DOG_CAT), ["dog", "cat", "dog"]))
    with rl.Writer(tmp_path / "out", features={"x": F.ClassLabel(names=CAT_DOG)}) as writer:
        writer.write_batch(dataset)
    assert [example["x"] for example in rl.load(tmp_path / "out")] == [1, 0, 1]
