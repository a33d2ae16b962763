import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recordloom.pipelines.transforms import Descriptor, DescriptorError
from support.descriptors import expressions

parse = Descriptor.parse
U = np.arange(1, 6, dtype=np.float32)[:, None]
FRAMES = {"u": U, "v": 10 * U, "short": 100 * U[:2], "none": U[:0], "i": np.float32([7])}


@pytest.mark.parametrize(
    ("text", "written"),
    [
        (" Append( u ,\n\tAppend(v.1-b) )", "Append(u, v.1-b)"),
        ("Sum(u, v, w)", "Sum(u, Sum(v, w))"),
        ("Offset(Offset(u, +2, 1), -2, -1)", "u"),
        ("Offset(Sum(u, Offset(v, 1)), 0, 2)", "Sum(Offset(u, 0, 2), Offset(v, 1, 2))"),
        ("Round(Failover(u, v), 1)", "Failover(Round(u, 1), Round(v, 1))"),
        ("Switch(Sum(u, v))", "Sum(Switch(u), Switch(v))"),
        ("IfDefined(Append(u, v))", "Append(IfDefined(u), IfDefined(v))"),
        ("Scale(1e-5, Offset(u, 1))", "Offset(Scale(1e-05, u), 1)"),
        ("Scale(.5, Scale(2., u))", "u"),
        ("Scale(2, Switch(u, Const(3, 1)))", "Switch(Scale(2, u), Const(6, 1))"),
        (
            "Offset(Sum(Append(u, v), w), 1)",
            "Sum(Append(Offset(u, 1), Offset(v, 1)), Offset(w, 1))",
        ),
        ("ReplaceIndex(t, x, -1)", "ReplaceIndex(t, x, -1)"),
    ],
)
def test_written_form(text, written):
    assert str(parse(text)) == written
    assert parse(written) == parse(text)


@pytest.mark.parametrize(
    ("text", "column", "says"),
    [
        ("", 1, "found the end"),
        ("Append(u, v", 12, "to close Append"),
        ("Append(u,, v)", 10, "a node or an operator"),
        ("append(u, v)", 1, "one of Append"),
        ("Append", 7, "after Append"),
        ("Append(-1, 0)", 8, "a node or an operator"),
        ("Offset(u, 1.5)", 11, "an integer"),
        ("Offset(u, 1_0)", 11, "an integer"),
        ("Offset(u, 3000000000)", 11, "to 2,147,483,647"),
        ("Round(u, 0)", 10, "from 1"),
        ("Const(nan, 2)", 7, "finite"),
        ("Const(1e39, 2)", 7, "finite"),
        ("Const(1, 0)", 10, "from 1"),
        ("Scale(1e30, Scale(1e30, u))", 7, "too large"),
        ("audio/mfcc", 6, "inputs="),
        ("u@-1", 2, "Offset"),
        ("u v", 3, "the end of the descriptor"),
        ("Sum(u,\n  Offset(v))", 11, "line 2"),
    ],
)
def test_a_syntax_error_points_at_its_column(text, column, says):
    with pytest.raises(DescriptorError, match=says) as caught:
        parse(text)
    assert caught.value.column == column
    assert str(caught.value).splitlines()[-1] == " " * (column + 1) + "^"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("u" * 100_001, "100,000 characters"),
        ("Append(" * 5000 + "u" + ")" * 5000, "128 deep"),
        ("Sum(" + "u, " * 3000 + "u)", "128 deep"),
        ("Append(" + "u, " * 10_000 + "u)", "10,000 operators"),
        ("Round(" * 100 + "Append(" + "u," * 5000 + "u)" + ",2)" * 100, "10,000 operators"),
        ("Round(Round(u, 9973), 9967)", "10,000 frames"),
        ("Const(0, 2000000)", "1,000,000"),
        ("Append(" * 100 + "u," * 5000 + "u" + ")" * 100, "add up to more than 100,000"),
    ],
    ids=range(8),
)
def test_limits(text, says):
    with pytest.raises(DescriptorError, match=says):
        parse(text)


def test_the_deepest_descriptor_works_throughout():
    d = parse("IfDefined(" * 127 + "Offset(u, 1)" + ")" * 127)
    assert parse(str(d)) == pickle.loads(pickle.dumps(d)) == d
    assert d in {d} and d.dependencies(0) == [("u", 1, 0)]
    assert d.evaluate(FRAMES).ravel().tolist() == [2, 3, 4, 5, 0]


@pytest.mark.parametrize(
    ("text", "modulus", "context"),
    [
        ("Append(Offset(u, -2), Offset(v, 1), ReplaceIndex(i, t, 0))", 1, (2, 1)),
        ("Offset(u, 3)", 1, (0, 3)),
        ("Round(Offset(u, 1), 3)", 3, (1, 1)),
        ("Round(Switch(u, v, Offset(w, 5)), 4)", 4, (3, 5)),
        ("Sum(Switch(u, v), Round(u, 3))", 6, (2, 0)),
        ("ReplaceIndex(Switch(u, Offset(v, 2)), x, 0)", 1, (0, 2)),
        ("IfDefined(Offset(u, -4))", 1, (0, 0)),
        ("Failover(Offset(u, -4), Offset(u, -1))", 1, (1, 0)),
        ("Failover(Offset(u, 0, 1), Offset(u, 2))", 1, (0, 2)),
        ("Offset(u, 1, -1)", 1, (0, 1)),
    ],
)
def test_modulus_and_context(text, modulus, context):
    assert (parse(text).modulus, parse(text).context) == (modulus, context)


def test_dependencies_and_computability():
    d = parse("Append(Failover(u, v), IfDefined(Sum(u, v)), Switch(u, Round(v, 3)), Const(1, 1))")
    assert d.dependencies(-1, 2) == [("u", -1, 2), ("v", -1, 2)] * 2 + [("v", -3, 2)]
    existing = {"u": {(0, 0)}, "v": {(0, 0), (1, 0), (2, 0)}}
    assert d.used_inputs(existing, 1) == [("v", 1, 0), ("v", 0, 0)]
    assert [d.is_computable(existing, t) for t in range(4)] == [True, True, False, False]


def test_scales_and_constants():
    d = parse("Append(Sum(u, u, Const(1, 1), Const(2, 1)), Scale(2, Failover(u, v)))")
    assert [(p.scale("u"), p.scale("v"), p.constant) for p in d.parts] == [
        (1, math.inf, 3),
        (2, 2, 0),
    ]
    with pytest.raises(DescriptorError, match="no single scale"):
        d.scale("u")
    with pytest.raises(DescriptorError, match="0 or 1"):
        _ = parse("IfDefined(Sum(u, Const(1, 1)))").constant


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Append(Offset(u, -1), Offset(u, 2))", [[1, 1, 2, 3, 4], [3, 4, 5, 5, 5]]),
        ("Offset(u, 2000000000)", [[5] * 5]),
        ("IfDefined(Offset(u, -1))", [[0, 1, 2, 3, 4]]),
        ("Append(Offset(u, -1), IfDefined(Offset(u, -2)))", [[1, 1, 2, 3, 4], [0, 1, 1, 2, 3]]),
        ("Sum(u, ReplaceIndex(i, t, 0))", [[8, 9, 10, 11, 12]]),
        ("Sum(u, IfDefined(short), IfDefined(none))", [[101, 202, 3, 4, 5]]),
        ("Failover(short, u)", [[100, 200, 3, 4, 5]]),
        ("Round(u, 2)", [[1, 1, 3, 3, 5]]),
        ("ReplaceIndex(u, t, 3)", [[4] * 5]),
        ("Const(2, 1)", [[2] * 5]),
        # Kaldi refuses the rest.
        ("Sum(Append(u, v), Const(1, 2))", [[2, 3, 4, 5, 6], [11, 21, 31, 41, 51]]),
        ("Scale(2, IfDefined(Offset(u, 1)))", [[4, 6, 8, 10, 0]]),
        ("Scale(2, Failover(short, u))", [[200, 400, 6, 8, 10]]),
        ("Offset(Scale(2, Const(1, 1)), 3)", [[2] * 5]),
        ("Switch(Sum(u, v), v)", [[11, 20, 33, 40, 55]]),
        ("Switch(u, IfDefined(short))", [[1, 200, 3, 0, 5]]),
        ("Sum(u, Scale(-1, Offset(u, -1)))", [[0, 1, 1, 1, 1]]),
        ("Switch(u, Scale(2, u))", [[1, 4, 3, 8, 5]]),
        ("IfDefined(Sum(Offset(u, 1), Const(1, 1)))", [[3, 4, 5, 6, 0]]),
        ("Failover(Offset(u, 1), Const(-1, 1))", [[2, 3, 4, 5, -1]]),
    ],
)
def test_padded_values(text, columns):
    output = parse(text).evaluate(FRAMES)
    assert output.dtype == np.float32
    assert output.T.tolist() == columns


def test_edges_and_steps():
    d = parse("Sum(Offset(u, -1), Offset(v, 1))")
    assert d.evaluate(FRAMES, edges="trim").tolist() == [[31], [42], [53]]
    assert d.evaluate(FRAMES, edges="mask").tolist() == [[None], [31], [42], [53], [None]]
    assert d.evaluate(FRAMES, step=2).tolist() == [[21], [42], [54]]
    for edges in ("pad", "trim", "mask"):
        assert d.evaluate({"u": U[:0], "v": U[:0]}, edges=edges).shape == (0, 1)


def test_integers_stay_exact_and_never_wrap():
    assert parse("Offset(u, 1)").evaluate({"u": [[2**62 + 1]]}).tolist() == [[2**62 + 1]]
    assert parse("Sum(u, u)").evaluate({"u": np.uint8([[200]])}).tolist() == [[400]]
    assert parse("Scale(0.5, u)").evaluate({"u": [[1]]}).tolist() == [[0.5]]


def test_the_output_is_not_the_input():
    assert not np.shares_memory(parse("u").evaluate(FRAMES), U)


@pytest.mark.parametrize(
    ("text", "frames", "says"),
    [
        ("Sum(u, w)", FRAMES, "reads 'w'"),
        ("Sum(u, Const(1, 2))", FRAMES, "one dimension, found 1, 2"),
        ("Append(u, short)", FRAMES, "equally many frames, found 5 and 2"),
        ("Append(u, i)", FRAMES, r"ReplaceIndex\(i, t, 0\)"),
        ("Append(u, ReplaceIndex(short, t, 2))", FRAMES, "padding does not supply"),
        ("Failover(Offset(u, 3), Offset(u, -3))", FRAMES, "t = 2"),
        ("Offset(u, 0, 1)", FRAMES, "x = 1"),
        ("u", {"u": np.zeros((2, 2, 2))}, r"\[time, dim\]"),
        ("u", {"u": [["a"]]}, "numbers"),
        ("u", {"u": [[1], [1, 2]]}, "one width"),
        ("Scale(1e5, u)", {"u": np.float16([[0]])}, "too large for float16"),
        ("u", {"u": np.ma.masked_equal(U, 2)}, "masked entries"),
        ("Const(1, 1)", {}, "reads no node"),
    ],
)
def test_frames_that_do_not_fit_are_refused(text, frames, says):
    with pytest.raises(DescriptorError, match=says):
        parse(text).evaluate(frames)


def padded_rows(frames, left, right):
    return {
        name: {(t, 0): rows[np.clip(t, 0, len(rows) - 1)] for t in range(-left, len(rows) + right)}
        for name, rows in frames.items()
    }


@settings(max_examples=300)
@given(expressions, st.integers(1, 12))
def test_whole_runs_agree_with_single_rows(text, length):
    d = parse(text)
    assert parse(str(d)) == d
    frames = {name: np.arange(1.0, length + 1)[:, None] * k for name, k in (("u", 1), ("v", 100))}

    def single_rows(left, right):
        rows = (d.row(padded_rows(frames, left, right), t) for t in range(length))
        return [None if row is None else row.tolist() for row in rows]

    masked = d.evaluate(frames, edges="mask").tolist()
    assert [None if row[0] is None else row for row in masked] == single_rows(0, 0)
    assert d.evaluate(frames, edges="trim").tolist() == list(filter(None, single_rows(0, 0)))
    if None in (padded := single_rows(*d.context)):
        assert "Failover" in text
        with pytest.raises(DescriptorError):
            d.evaluate(frames)
    else:
        assert d.evaluate(frames).tolist() == padded


@pytest.mark.parametrize("count", [0, 1, 7])
@pytest.mark.parametrize("step", [1, 3])
def test_a_window_of_one_node_repeats_the_edges(count, step):
    frames = np.arange(2 * count, dtype=np.int16).reshape(count, 2)
    window = Descriptor.parse("Append(Offset(u, -2), u, Offset(u, 9))")
    expected = [
        [n for at in (max(t - 2, 0), t, count - 1) for n in frames[at]]
        for t in range(0, count, step)
    ]
    found = window.evaluate({"u": frames}, step=step)
    assert (found.tolist(), found.shape[1], found.dtype) == (expected, 6, np.int16)


def test_arguments_of_the_wrong_kind_are_named():
    with pytest.raises(DescriptorError, match="dict from node name to frames, found ndarray"):
        Descriptor.parse("u").evaluate(np.ones((2, 2)))
    with pytest.raises(DescriptorError, match="whole numbers"):
        Descriptor.parse("u").dependencies(1.5)
