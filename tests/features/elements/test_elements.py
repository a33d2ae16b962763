import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from recordloom import features as F
from recordloom.features import elements as E
from recordloom.features.schema.to_source import source_of
from recordloom.records.errors import SchemaError

R = E.NeuralTypeComparisonResult

CHILDREN = {
    "ElementType": """ChannelType LabelsType Target ImageValue StringType IntType VoidType
        ProbabilityDistributionSamplesType LogitsType LogprobsType LengthsType LossType AudioSignal
        Index BoolType FloatType SequenceToSequenceAlignmentType NormalDistributionMeanType
        NormalDistributionLogVarianceType TokenLogDurationType LogDeterminantType""",
    "ChannelType": "EmbeddedTextType EncodedRepresentation SpectrogramType",
    "EncodedRepresentation": "AcousticEncodedRepresentation",
    "SpectrogramType": "MelSpectrogramType MFCCSpectrogramType",
    "LabelsType": "HypothesisType PredictionsType",
    "PredictionsType": "RegressionValuesType CategoricalValuesType MaskType",
    "Target": "ClassificationTarget",
    "ImageValue": "NormalizedImageValue ImageFeatureValue",
    "StringType": "StringLabel",
    "IntType": "TokenIndex Length",
    "ProbabilityDistributionSamplesType": "NormalDistributionSamplesType",
}
PARENTS = {child: parent for parent, names in CHILDREN.items() for child in names.split()}


class Telephone(E.AudioSignal):
    def __init__(self):
        super().__init__(8000)


class Pose(E.RegressionValuesType):
    def __init__(self, joints=None, fields=("x", "y")):
        self.joints, self.names = joints, fields

    @property
    def type_parameters(self):
        return {"joints": self.joints}

    @property
    def fields(self):
        return self.names


def saved(element):
    return json.loads(json.dumps(E.element_to_config(element)))


def test_the_hierarchy_is_nemos():
    assert len(PARENTS) == 39
    for child, parent in PARENTS.items():
        assert getattr(E, child).__bases__ == (getattr(E, parent),)
        element = getattr(E, child)()
        assert (repr(element), str(element)) == (child, type(element).__doc__)
        assert element.fields is None
        assert element.type_parameters == ({"freq": None} if child == "AudioSignal" else {})


def test_every_pair_compares_by_descent():
    classes = [getattr(E, name) for name in ["ElementType", *PARENTS]]
    for a in classes:
        for b in classes:
            if a is b or a is E.VoidType:
                expected = R.SAME
            elif issubclass(a, b):
                expected = R.LESS
            else:
                expected = R.GREATER if issubclass(b, a) else R.INCOMPATIBLE
            assert a().compare(b()) is expected


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (E.AudioSignal(16000), E.AudioSignal(16000), R.SAME),
        (E.AudioSignal(16000), E.AudioSignal(), R.SAME),
        (E.AudioSignal(), E.AudioSignal(8000), R.SAME),
        (E.AudioSignal(16000), E.AudioSignal(8000), R.SAME_TYPE_INCOMPATIBLE_PARAMS),
        (E.AudioSignal(16000), Telephone(), R.GREATER),
        (Pose([1, 2]), Pose((1, 2)), R.SAME),
        (Pose(), Pose(fields=("y", "x")), R.INCOMPATIBLE),
        (Pose(fields=None), Pose(), R.INCOMPATIBLE),
        (Pose(1), Pose(2, fields=None), R.SAME_TYPE_INCOMPATIBLE_PARAMS),
    ],
)
def test_parameters_and_fields(a, b, expected):
    assert a.compare(b) is expected


def test_results_keep_their_numbers():
    assert [result.value for result in R] == list(range(9))
    assert (R(4), R(7)) == (R.TRANSPOSE_SAME, R.SAME_TYPE_INCOMPATIBLE_PARAMS)


@pytest.mark.parametrize(
    "element",
    [
        E.ElementType(),
        E.MaskType(),
        E.AudioSignal(np.int64(44100)),
        E.BoxCoordinates(["x", "y", "w", "h"]),
        Telephone(),
        Pose({"arm": (1, 2)}, ("u", "v")),
    ],
    ids=repr,
)
def test_types_are_values_that_save_and_pickle(element):
    for copy in (E.element_from_config(saved(element)), pickle.loads(pickle.dumps(element))):
        assert type(copy) is type(element)
        assert copy == element and hash(copy) == hash(element)
    assert element != E.AudioSignal(1)


def test_a_saved_type_is_understood_where_it_is_not_defined():
    script = """
import json, pickle, sys
from recordloom.features import elements as E
config = json.load(sys.stdin)
pose = pickle.loads(pickle.dumps(E.element_from_config(config)))
assert E.element_to_config(pose) == config
assert isinstance(pose, E.RegressionValuesType)
print(pose.describe(), E.LabelsType().compare(pose).name, pose.compare(E.MaskType()).name)
"""
    text = json.dumps(saved(Pose(17)))
    run = subprocess.run([sys.executable, "-c", script], input=text, capture_output=True, text=True)
    assert run.stdout == "Pose(joints=17, fields=('x', 'y')) GREATER INCOMPATIBLE\n", run.stderr


def test_a_class_that_cannot_be_rebuilt_keeps_its_saved_values():
    config = saved(Telephone()) | {"parameters": {"freq": 6000}}
    assert E.element_from_config(config).describe() == "Telephone(freq=6000)"


def test_a_users_class_never_displaces_a_built_in_one():
    type("LogitsType", (E.ElementType,), {})
    assert type(E.element_from_config({"name": "LogitsType"})) is E.LogitsType


@pytest.mark.parametrize("joints", [object(), float("nan"), {1: 2}, {1, 2}])
def test_parameters_that_would_not_come_back_are_refused(joints):
    with pytest.raises(SchemaError, match="cannot be saved"):
        E.element_to_config(Pose(joints))


@pytest.mark.parametrize(
    "config", [None, {}, {"name": "os.system"}, {"name": "A", "ancestors": "B"}, {"name": 3}]
)
def test_bad_configs_are_refused(config):
    with pytest.raises(SchemaError, match="element type"):
        E.element_from_config(config)


def typed(axes, element=E.LogitsType):
    return E.NeuralType(axes, element())


def sized(**sizes):
    return typed([E.AxisType(label, size) for label, size in sizes.items()])


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (E.NeuralType(), typed(("b", "t")), R.SAME),
        (typed(None, E.LabelsType), typed(None, E.MaskType), R.GREATER),
        (typed(None), typed(("b",)), R.INCOMPATIBLE),
        (typed(("b",)), typed(None), R.INCOMPATIBLE),
        (typed(("b",)), typed(("b", "t")), R.INCOMPATIBLE),
        (typed(("B", "T_text", "C")), typed(("n", "time", "d")), R.SAME),
        (typed(("b", "any")), typed(("b", "w")), R.SAME),
        (typed(("b", "w")), typed(("b", "any")), R.INCOMPATIBLE),
        (typed(("h", "any")), typed(("b", "w")), R.INCOMPATIBLE),
        (typed(("t", "d")), typed(("d", "t")), R.TRANSPOSE_SAME),
        (typed(("t", "d"), E.LabelsType), typed(("d", "t"), E.MaskType), R.INCOMPATIBLE),
        (sized(t=None, d=None), sized(t=5, d=13), R.SAME),
        (sized(t=None, d=40), sized(t=None, d=13), R.DIM_INCOMPATIBLE),
        (sized(t=None, d=13), sized(d=13, t=5), R.DIM_INCOMPATIBLE),
    ],
)
def test_neural_types(a, b, expected):
    assert a.compare(b) is expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: E.NeuralType(("b",), E.LogitsType),
        lambda: E.NeuralType(("b", E.AxisType("t"))),
        lambda: E.as_axes(("depth",)),
        lambda: E.as_axes("td"),
        lambda: E.as_axes((E.AxisType("t"), E.AxisType("b", is_list=True))),
        lambda: E.AxisType("b", 3, is_list=True),
        lambda: E.AxisType("b", -1),
        lambda: E.AudioSignal("16k"),
        lambda: E.BoxCoordinates("xywh"),
        lambda: E.axes_from_config([{"type": "time"}]),
    ],
)
def test_bad_declarations_are_refused(make):
    with pytest.raises(SchemaError):
        make()


def test_axes_round_trip():
    axes = (E.AxisType("seq", is_list=True), *(E.AxisType(kind, 2) for kind in E.AxisKind))
    assert E.axes_from_config(json.loads(json.dumps(E.axes_to_config(axes)))) == axes
    assert pickle.loads(pickle.dumps(typed(axes))) == typed(axes)


def test_a_connector_prints_and_saves_its_element_type_and_axes():
    feature = F.Tensor(
        shape=(None, 2),
        dtype="float32",
        element=E.AudioSignal(8000),
        axes=["t", E.AxisType("c", 2)],
    )
    assert "element=AudioSignal(freq=8000), axes=['time', AxisType(" in repr(feature)
    assert eval(source_of(feature, prefix="F.")) == feature
    assert F.from_config(json.loads(json.dumps(feature.to_config()))) == feature
