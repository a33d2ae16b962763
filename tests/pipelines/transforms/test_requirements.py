import pickle

import numpy as np
import pytest

from recordloom import features as F
from recordloom.features import elements as E
from recordloom.pipelines.transforms import Need, RequirementError
from recordloom.pipelines.transforms.requirements import require
from recordloom.records.errors import UsageError


class PhoneAudio(E.AudioSignal):
    def __init__(self):
        super().__init__(8000)


class Detections(E.BoxCoordinates):
    pass


MFCC = E.MFCCSpectrogramType()
FEATURES = F.FeaturesDict(
    {
        "phone": F.Tensor(shape=(None,), dtype="float32", element=PhoneAudio()),
        "audio/mfccs": F.Tensor(shape=(None, 13), dtype="float32", element=MFCC, axes=("t", "d")),
        "steps": F.Sequence(F.Tensor(shape=(3,), dtype="float16", axes=("d",))),
        "objects": F.Sequence({"box": F.BBoxFeature(), "label": F.ClassLabel(names=["a", "b"])}),
        "found": F.Tensor(shape=(4,), dtype="float32", element=Detections(["x", "y", "w", "h"])),
        "extra": F.FeaturesDict({"note": F.Text()}, optional=True),
        "id": "int64",
    }
)


@pytest.mark.parametrize(
    "needs",
    [
        FEATURES,
        {"phone": E.AudioSignal(8000), "id": np.integer, "objects": None},
        {"phone": E.AudioSignal(), "id": E.VoidType()},
        {"audio/mfccs": Need(E.SpectrogramType(), shape=(None, 13), dtype=("int8", np.floating))},
        {"audio/mfccs": E.NeuralType(("B", "T", "D"), MFCC), "id": E.NeuralType(("B",))},
        {"audio/mfccs": Need(axes=["any", E.AxisType("d", 13)])},
        {"steps": Need(axes=("t", "d"))},
        {"objects": {"box": E.BoxCoordinates(), "label": Need(shape=(None,))}},
        {"objects": F.Sequence({"label": F.ClassLabel(num_classes=2)})},
        {"extra/note": Need(E.StringType(), optional=True)},
        {"absent": E.NeuralType(("b",), E.LabelsType(), optional=True)},
    ],
)
def test_needs_that_are_met(needs):
    assert require(FEATURES, needs) is None


@pytest.mark.parametrize(
    ("path", "need", "says"),
    [
        (
            "phone",
            E.AudioSignal(16000),
            "expected AudioSignal(freq=16000), found PhoneAudio(freq=8000)",
        ),
        ("found", E.BoxCoordinates(), "found Detections(fields=('x', 'y', 'w', 'h'))"),
        ("objects/box", E.BoxCoordinates(["xmin", "ymin", "xmax", "ymax"]), "found BoxCoordinates"),
        ("audio/mfccs", E.LogitsType(), "found MFCCSpectrogramType"),
        ("objects/label", E.MaskType(), "found LabelsType"),
        ("id", E.Index(), "no element type"),
        ("id", "int32", "expected dtype int32, found int64"),
        ("audio/mfccs", Need(shape=(100, 13)), "expected shape (100, 13), found (None, 13)"),
        ("audio/mfccs", Need(axes=("d", "t")), "found (time, dimension:13)"),
        ("audio/mfccs", Need(axes=("t", E.AxisType("d", 40))), "found (time, dimension:13)"),
        ("phone", Need(axes=("t",)), "unnamed"),
        ("phone", Need(axes=("t", "d")), "found (None,)"),
        ("extra/note", F.Text(), "optional"),
        ("objects", "float32", "a dict of box, label"),
        (
            "objects/label",
            F.Sequence(F.ClassLabel(names=["b", "a"])),
            "class 0 to be 'b', found 'a'",
        ),
        ("objects/label", F.Sequence(F.ClassLabel(num_classes=3)), "3 classes, found 2"),
        ("audio/mfcc", None, "did you mean 'audio/mfccs'"),
    ],
)
def test_needs_that_are_not(path, need, says):
    with pytest.raises(RequirementError) as caught:
        require(FEATURES, {path: need})
    [(where, reason)] = caught.value.problems
    assert where == path and says in reason


def test_every_mismatch_is_reported_at_once():
    needs = {"id": Need(dtype=str, shape=(2,)), "phone": None, "objects": {"mask": None}}
    with pytest.raises(RequirementError) as caught:
        require(FEATURES, needs)
    error = pickle.loads(pickle.dumps(caught.value))
    assert [path for path, _ in error.problems] == ["id", "id", "objects/mask"]
    assert "3 problems" in str(error) and len(str(error).splitlines()) == 4


@pytest.mark.parametrize(
    "needs", [["id"], {"id": E.Index}, {"id": 3}, {"id": "audio"}, {"id": [1]}]
)
def test_what_is_no_need_is_refused(needs):
    with pytest.raises(UsageError):
        require(FEATURES, needs)
