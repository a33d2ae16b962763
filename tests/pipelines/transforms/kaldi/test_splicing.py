import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recordloom import features as F
from recordloom.features import elements as E
from recordloom.pipelines.transforms import Descriptor, RequirementError, SpliceFrames
from recordloom.pipelines.transforms.chain import Chain
from recordloom.records.errors import UsageError
from support.descriptors import expressions
from support.transforms import failure, transformed

WINDOW = "Append(Offset(u, -1), u, Offset(u, 1))"


def tensor(*shape, dtype="float32", **options):
    return F.Tensor(shape=shape, dtype=dtype, **options)


def output_of(features, *transforms):
    return Chain(F.FeaturesDict(features), transforms).features["spliced"]


@settings(max_examples=40)
@given(
    expressions,
    st.lists(st.sampled_from([0, 1, 2, 9]), min_size=1, max_size=4),
    st.sampled_from(["pad", "trim", "mask"]),
    st.integers(1, 3),
)
def test_a_batch_gives_what_each_example_gives_alone(text, lengths, edges, step):
    if edges == "pad" and "Failover" in text:  # Padding may not supply these.
        text = f"IfDefined({text})"
    random = np.random.default_rng(0)
    examples = [{name: random.random((n, 1), np.float32) for name in "uv"} for n in lengths]
    splice = SpliceFrames(text, edges=edges, step=step, frames_of="u")
    made = transformed({"u": tensor(None, 1), "v": tensor(None, 1)}, examples, splice)
    alone = [Descriptor.parse(text).evaluate(e, edges=edges, step=step) for e in examples]
    assert made["spliced"] == [np.ma.filled(rows, 0).tolist() for rows in alone]
    if edges == "mask":
        assert made["mask"] == [(~rows.mask[:, 0]).tolist() for rows in alone]


@pytest.mark.parametrize(
    ("feature", "length"),
    [
        (tensor(None, 1), None),
        (tensor(3, 1), 3),
        (tensor(None, 1, dtype="float64"), None),
        (tensor(None, 1, dtype="bfloat16"), None),
        (tensor(None, 1, dtype="uint16", encoding="zlib"), None),
        (F.Sequence(tensor(1)), None),
        (F.Sequence(tensor(1), length=3), 3),
        (F.Sequence(F.Sequence("int8", length=1)), None),
        (F.Sequence("int64"), None),
        (tensor(3, axes=["t"]), 3),
    ],
    ids=repr,
)
def test_every_way_to_declare_frames(feature, length):
    frames = np.arange(1, 4).reshape(3, *feature.shape[1:])
    made = transformed({"u": feature}, [{"u": frames}, {"u": 2 * frames}], SpliceFrames(WINDOW))
    rows = np.array([[1, 1, 2], [1, 2, 3], [2, 3, 3]])
    assert made["spliced"] == [rows.tolist(), (2 * rows).tolist()]
    output = output_of({"u": feature}, SpliceFrames(WINDOW))
    assert (output.shape, output.dtype) == ((length, 3), feature.dtype)


def test_fixed_lengths_follow_edges_and_steps():
    features = {"u": tensor(9, 2)}
    assert output_of(features, SpliceFrames(WINDOW, edges="trim")).shape == (7, 6)
    assert output_of(features, SpliceFrames(WINDOW, step=2)).shape == (5, 6)
    made = transformed({"u": tensor(2, 1)}, [{"u": [[1], [2]]}], SpliceFrames(WINDOW, edges="mask"))
    assert made == {"spliced": [[[0, 0, 0]] * 2], "mask": [[False, False]]}


def test_paths_with_slashes_and_a_vector_per_example():
    features = {"audio/mfccs": tensor(None, 1), "speaker": {"ivector": tensor(2)}}
    examples = [
        {"audio/mfccs": [[1], [2]], "speaker": {"ivector": [7, 8]}},
        {"audio/mfccs": [[3]], "speaker": {"ivector": [5, 6]}},
    ]
    splice = SpliceFrames(
        "Append(Offset(mfcc, 1), ReplaceIndex(ivector, t, 0))",
        inputs={"mfcc": "audio/mfccs", "ivector": "speaker/ivector"},
        outputs={"spliced": "audio/input"},
    )
    made = transformed(features, examples, splice)
    assert made == {"audio/input": [[[2, 7, 8], [2, 7, 8]], [[3, 5, 6]]]}


def test_a_missing_value_has_no_frames():
    features = {"u": tensor(None), "i": tensor(1, optional=True), "v": tensor(None, optional=True)}
    examples = [{"u": [1, 2], "v": [float("inf")]}, {"u": [3], "i": [9]}, {"u": [4]}]
    splice = SpliceFrames("Append(u, IfDefined(ReplaceIndex(i, t, 0)), Failover(v, u))")
    assert transformed(features, examples, splice)["spliced"] == [
        [[1, 0, float("inf")], [2, 0, 2]],
        [[3, 9, 3]],
        [[4, 0, 4]],
    ]


def test_only_a_plain_shared_element_type_carries_over():
    features = {
        "u": tensor(None, 2, element=E.MFCCSpectrogramType()),
        "v": tensor(None, element=E.AudioSignal(8000)),
    }
    assert output_of(features, SpliceFrames(WINDOW)).element == E.MFCCSpectrogramType()
    assert output_of(features, SpliceFrames("Append(u, v)")).element is None
    assert output_of(features, SpliceFrames("v", step=2)).element is None
    assert output_of(features, SpliceFrames("v", element=E.LossType())).element == E.LossType()


def test_nodes_of_unequal_length_fail_the_read():
    features = {"u": tensor(None), "v": tensor(None)}
    examples = [{"u": [1], "v": [1]}, {"u": [1, 2], "v": [1]}, {"u": [1], "v": [1, 2]}]
    error = failure(features, examples, SpliceFrames("Sum(u, v)"), says="equally many frames")
    assert error.index == 1 and "found 2 and 1" in str(error)


def test_a_missing_fixed_row_is_not_taken_from_the_next_example():
    features = {"u": tensor(None), "i": tensor(None, 1)}
    examples = [{"u": [1, 2], "i": [[5]]}, {"u": [1], "i": []}, {"u": [1], "i": [[6]]}]
    splice = SpliceFrames("Sum(u, ReplaceIndex(i, t, 0))")
    assert failure(features, examples, splice, says="padding does not supply").index == 1


@pytest.mark.parametrize(
    ("text", "features", "says"),
    [
        ("u", {"u": F.Text()}, "expected dtype number or bool"),
        ("u", {"u": tensor(None, 2, 2)}, r"found \(None, 2, 2\)"),
        ("u", {"u": tensor(2, None)}, "fixed dim"),
        ("u", {"u": {"a": "int64"}}, "found a dict"),
        ("u", {"u": tensor(None, optional=True)}, "optional"),
        ("IfDefined(u)", {"u": F.Sequence(tensor(2, optional=True))}, "optional items"),
        ("u", {"u": tensor(4)}, "no time axis"),
        ("Sum(u, v)", {"u": tensor(None, 2), "v": tensor(None, 3)}, "found 2, 3"),
        ("Sum(u, v)", {"u": tensor(4, 2), "v": tensor(5, 2)}, "found 4 and 5"),
    ],
)
def test_features_that_do_not_fit_are_refused_up_front(text, features, says):
    with pytest.raises(RequirementError, match=says):
        output_of(features, SpliceFrames(text))


@pytest.mark.parametrize(
    ("text", "options"), [("u", {"edges": "wrap"}), ("u", {"step": 0}), ("Const(1, 1)", {})]
)
def test_bad_options(text, options):
    with pytest.raises(UsageError):
        SpliceFrames(text, **options)


def test_the_deepest_descriptor_runs_in_a_graph():
    splice = SpliceFrames("IfDefined(" * 127 + "Offset(u, 1)" + ")" * 127)
    assert transformed({"u": tensor(None)}, [{"u": [1, 2]}], splice) == {"spliced": [[[2], [0]]]}
