import pytest

from recordloom import features as F
from recordloom.pipelines.transforms import (
    IndexToString,
    JoinMaskedPredictions,
    RequirementError,
    StringToIndex,
    StringToMask,
)
from recordloom.records.errors import UsageError
from support.transforms import failure, transformed

WORDS = {"yes": 0, "né": 1, "<UNK>": 5, "a\0": 6}


def column(name, values):
    return [{name: value} for value in values]


@pytest.mark.parametrize(
    ("feature", "values", "masks"),
    [
        (
            F.Text(),
            ["yes", "Yes", " yes", "yes né", "né", "", "a\0", "a"],
            [1, 0, 0, 0, 1, 0, 1, 0],
        ),
        (F.Scalar(bytes), ["né".encode(), "né".encode("latin-1")], [1, 0]),
        (F.Text(optional=True), [None, "yes", "no"], [None, 1, 0]),
        (F.Sequence(F.Text()), [["no", "yes"], []], [[0, 1], []]),
        (F.Sequence(F.Text()), [[]], [[]]),
        (F.Sequence(F.Text(), length=2), [["no", "yes"]], [[0, 1]]),
        (
            F.Sequence(F.Text(optional=True), optional=True),
            [None, [None, "yes"]],
            [None, [None, 1]],
        ),
        (F.Sequence(F.Sequence(F.Text())), [[["yes"], [], ["no"]]], [[[1], [], [0]]]),
        (F.Tensor(shape=(None, 2), dtype=str), [[["yes", "no"]]], [[[1, 0]]]),
        (F.Tensor(shape=(2, None), dtype=str), [[["yes"], ["no"]]], [[[1], [0]]]),
    ],
)
def test_masks(feature, values, masks):
    transform = StringToMask(WORDS, inputs={"strings": "word"})
    assert transformed({"word": feature}, column("word", values), transform) == {"masks": masks}


def test_strings_inside_lists_of_dicts_and_optional_dicts():
    features = {
        "objects": F.Sequence({"name": F.Text(), "id": "int64"}),
        "note": F.FeaturesDict({"word": F.Text()}, optional=True),
    }
    examples = [
        {"objects": [{"name": "no", "id": 1}, {"name": "yes", "id": 2}]},
        {"objects": [], "note": {"word": "yes"}},
    ]
    assert transformed(
        features,
        examples,
        StringToMask(WORDS, inputs={"strings": "objects/name"}),
        StringToMask(WORDS, inputs={"strings": "note/word"}, outputs={"masks": "noted"}),
    ) == {"masks": [[0, 1], []], "noted": [None, 1]}


@pytest.mark.parametrize(("policy", "index", "back"), [("<UNK>", 5, "<UNK>"), (-1, -1, "?")])
def test_to_indices_and_back(policy, index, back):
    made = transformed(
        {"strings": F.Sequence(F.Text())},
        column("strings", [["né", "other", "a\0"], []]),
        StringToIndex(WORDS, out_of_vocabulary=policy),
        IndexToString(WORDS, out_of_vocabulary="?", outputs={"strings": "back"}),
    )
    assert made == {"indices": [[1, index, 6], []], "back": [["né", back, "a\0"], []]}


@pytest.mark.parametrize(
    ("feature", "value", "words"),
    [
        (F.Scalar("uint64"), 2**64 - 1, "?"),
        (F.Tensor(shape=(2, 2), dtype="int8"), [[0, 2], [7, 5]], [["yes", "?"], ["?", "<UNK>"]]),
        (F.Tensor(shape=(None, 2), dtype="int32"), [[1, 0]], [["né", "yes"]]),
        (F.ClassLabel(num_classes=2), -1, "?"),
    ],
)
def test_indices_of_any_shape(feature, value, words):
    transform = IndexToString(WORDS, out_of_vocabulary="?")
    assert transformed({"indices": feature}, [{"indices": value}], transform) == {
        "strings": [words]
    }


def test_without_a_policy_the_read_fails_and_says_where():
    examples = column("tokens", [["yes"], None, ["yes", "maybe"]])
    features = {"tokens": F.Sequence(F.Text(), optional=True)}
    transform = StringToIndex(WORDS, inputs={"strings": "tokens"})
    error = failure(features, examples, transform, says="StringToIndex.*vocabulary.*maybe")
    assert (error.index, error.feature) == (2, "tokens[1]")
    failure({"indices": "int64"}, column("indices", [0, 3]), IndexToString(WORDS), says="found.*3")


@pytest.mark.parametrize("policy", ["<unk>", 1.5, True, 2**63, [1]])
def test_a_policy_must_be_a_word_or_an_index(policy):
    with pytest.raises(UsageError, match="out_of_vocabulary"):
        StringToIndex(WORDS, out_of_vocabulary=policy)


HEADS = {
    "colour": F.Tensor(shape=(3,), dtype="float32"),
    "truth": F.Sequence("float64", length=2),
    "is_colour": "uint8",
    "is_truth": "bool",
}


def join(**changes):
    options = {
        "predictions": "colour, truth",
        "masks": ["is_colour", "is_truth"],
        "vocabularies": [["red", "green", "mauve"], {"yes": 1, "no": 0}],
        "output_vocabulary": ["yes", "no", "green", "red"],
    }
    return JoinMaskedPredictions(**options | changes)


def heads(colour, truth, is_colour, is_truth):
    return dict(zip(HEADS, (colour, truth, is_colour, is_truth), strict=True))


def test_join_takes_the_masked_head_and_the_first_of_ties():
    examples = [
        heads([0, 2, 1], [9, 0], 1, 0),
        heads([0, 0, 9], [-2, -1], 0, 1),
        heads([1, 1, 1], [0, 0], 1, 0),
    ]
    assert transformed(HEADS, examples, join()) == {
        "output_strings": ["green", "yes", "red"],
        "output_indices": [2, 0, 3],
    }


@pytest.mark.parametrize(
    ("example", "says"),
    [
        (heads([1, 0, 0], [1, 0], 1, 1), "exactly one"),
        (heads([1, 0, 0], [1, 0], 0, 0), "exactly one"),
        (heads([1, 0, 0], [1, 0], 2, 1), "exactly one"),
        (heads([0, 0, 1], [1, 0], 1, 0), "output vocabulary.*mauve"),
        (heads([1, float("nan"), 0], [1, 0], 1, 0), "NaN"),
    ],
)
def test_join_fails_on_an_example_without_one_answer(example, says):
    fine = heads([float("nan")] * 3, [1, 0], 0, 1)
    assert failure(HEADS, [fine, example], join(), says=says).index == 1


def test_join_checks_its_settings():
    with pytest.raises(UsageError, match="found 2, 1 and 2"):
        join(masks="is_colour")
    with pytest.raises(RequirementError, match=r"expected shape \(1,\), found \(3,\)"):
        transformed(HEADS, [], join(vocabularies=[["red"], ["no", "yes"]]))
