"""Descriptors against values that Kaldi itself computed."""

import json
import math

import numpy as np
import pytest

from recordloom import features as F
from recordloom.pipelines.transforms import Descriptor, SpliceFrames
from recordloom.records.errors import Error
from support import DATA, needs_data
from support.transforms import transformed

pytestmark = needs_data
VECTORS = json.loads((DATA / "descriptors.json").read_text()) if DATA.is_dir() else {}
INPUTS = VECTORS.get("inputs", {})
DIMS = {name: node["dim"] for name, node in INPUTS.items()}
ROWS = {
    name: dict(zip(map(tuple, node["index"]), np.float32(node["rows"]), strict=True))
    for name, node in INPUTS.items()
}


def each(group, keep=lambda case: True):
    cases = list(filter(keep, VECTORS.get(group, [])))
    return pytest.mark.parametrize("case", cases, ids=[case["expression"] for case in cases])


def eight_frames():
    frames = {name: np.stack([ROWS[name][t, 0] for t in range(8)]) for name in "abcd"}
    return frames | {"ivector": ROWS["ivector"][0, 0]}


@each("cases")
def test_case(case):
    d = Descriptor.parse(case["expression"])
    assert (str(d), d.dim(DIMS), d.modulus) == (case["written"], case["dim"], case["modulus"])
    if case["left_context"] is not None:
        assert d.context == (case["left_context"], case["right_context"])
    for part, expected in zip(d.parts, case["parts"], strict=True):
        assert part.constant == expected["constant"]
        for node in DIMS:
            assert part.scale(node) == pytest.approx(expected["scales"].get(node, math.inf), 1e-5)
    for index, expected in zip(VECTORS["dependency_queries"], case["dependencies"], strict=True):
        assert d.dependencies(*index) == list(map(tuple, expected))
    for index, expected in zip(VECTORS["queries"], case["output"], strict=True):
        assert d.is_computable(ROWS, *index) == (expected is not None)
        if expected is None:
            assert d.row(ROWS, *index) is None
        else:
            np.testing.assert_allclose(d.row(ROWS, *index), expected, rtol=1e-5)


@each("cases", lambda case: case["padded_output"] is not None)
def test_padded_output(case):
    frames = eight_frames()
    d = Descriptor.parse(case["expression"])
    np.testing.assert_allclose(d.evaluate(frames), case["padded_output"], rtol=1e-5)

    features = {name: F.Tensor(shape=(None, DIMS[name]), dtype="float32") for name in "abcd"}
    features["ivector"] = F.Tensor(shape=(1,), dtype="float32")
    neighbour = {name: -rows[:5] for name, rows in frames.items()}
    splice = SpliceFrames(d, frames_of=None if d.nodes else "a")
    output = transformed(features, [neighbour, frames, neighbour], splice)["spliced"][1]
    np.testing.assert_allclose(output, case["padded_output"], rtol=1e-5)


@each("rejected", lambda case: case["kind"] != "unsupported")
def test_malformed_and_illegal(case):
    with pytest.raises(Error):
        Descriptor.parse(case["expression"]).dim(DIMS)


@each("rejected", lambda case: case["kind"] == "unsupported")
def test_what_kaldi_refuses_has_its_plain_meaning(case):
    frames = eight_frames()
    a, b, c = frames["a"], frames["b"], frames["c"]
    short = np.stack([ROWS["short"][t, 0] for t in range(4)])
    even = np.arange(8)[:, None] % 2 == 0
    expected = {
        "Sum(Append(a, b), Const(1, 4))": np.hstack([a, b]) + 1,
        "Scale(2, IfDefined(a))": 2 * a,
        "Scale(2, Failover(short, a))": 2 * np.vstack([short, a[4:]]),
        "Scale(2, Const(1, 2))": np.full((8, 2), 2),
        "Switch(Sum(a, b), c)": np.where(even, a + b, c),
        "Switch(a, IfDefined(b))": np.where(even, a, b),
        "Sum(a, Scale(-1, Offset(a, -1)))": np.diff(a, axis=0, prepend=a[:1]),
        "Switch(a, Scale(2, a))": np.where(even, a, 2 * a),
        "IfDefined(Sum(a, Const(1, 2)))": a + 1,
    }[case["expression"]]
    output = Descriptor.parse(case["expression"]).evaluate(frames | {"short": short})
    np.testing.assert_array_equal(output, expected)
