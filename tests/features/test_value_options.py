"""Options of tensors, text, media, the factories and `Ragged` are honoured or refused."""

import types

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features import elements

ROWS = rl.Ragged(np.ones((3, 2)), [0, 2, 3])


@pytest.mark.parametrize(
    "declare",
    [
        lambda: F.Tensor(shape={2, 3}, dtype="int64"),
        lambda: F.Tensor(shape={2: 3}, dtype="int64"),
        lambda: F.Tensor(shape=b"ab", dtype="int64"),
        lambda: F.Tensor(shape=np.array(3), dtype="int64"),
        lambda: F.Tensor(shape=[np.array([1, 2])], dtype="int64"),
        lambda: F.Tensor(shape=(2, 2), dtype="int64", minimum=[[1], [1, 2]]),
        lambda: F.Tensor(shape=(2, 3), dtype="int64", axes={"t", "d"}),
        lambda: F.Text(doc=F.Documentation(5)),
        lambda: F.Text(doc=F.Documentation("a", b"0 to 1")),
        lambda: F.Text(doc=types.SimpleNamespace(desc="a")),
        lambda: F.TranslationVariableLanguages(b""),
        lambda: F.Image(encoding_format=np.array(["png", "png"])),
        lambda: F.Image(shape=(10, 10, 3), max_pixels=99),
        lambda: F.Audio(decode=np.array([1, 2])),
        lambda: F.Video(encoding_format=False),
        lambda: F.Video(ffmpeg_extra_args=5),
        lambda: F.Video(ffmpeg_extra_args={"-r": "5"}),
        lambda: F.Video(ffmpeg_extra_args={"-r", "5"}),
    ],
)
def test_an_option_that_cannot_work_is_refused(declare):
    with pytest.raises(rl.SchemaError):
        declare()


def test_options_that_contradict_each_other_warn():
    with pytest.warns(rl.DataWarning, match="dimension:13"):
        F.Tensor(shape=(12,), dtype="float32", axes=[elements.AxisType("d", 13)])
    with pytest.warns(rl.DataWarning, match="8000 Hz"):
        F.Audio(sample_rate=16_000, element=elements.AudioSignal(8000))


def test_other_spellings_are_honoured():
    assert F.Text(optional=np.True_) == F.Text(optional=True)
    assert F.Text(doc=F.Documentation("a", (0, 1))).doc.value_range == "(0, 1)"
    assert F.text_features(1, iter([None, 8])) == F.text_features(1, (None, 8))
    assert rl.Ragged([1, 2], [0.0, 2.0]).tolist() == [[1, 2]]
    for sizes in ([4], (np.int8(4), None), (4, 2), np.array([4])):
        assert ROWS.to_padded(sizes).shape == (2, 4, 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rl.Ragged([1, 2, 3], [0, 1.5, 3]),
        lambda: rl.Ragged([1, 2, 3], ["0", "3"]),
        lambda: rl.Ragged([1, 2, 3], None),
        lambda: rl.Ragged(5, [0, 1]),
        lambda: rl.Ragged([[1], [2, 3]], [0, 2]),
        lambda: ROWS.to_padded(4),
        lambda: ROWS.to_padded("4"),
        lambda: ROWS.to_padded([4.5]),
        lambda: ROWS.to_padded([-1]),
        lambda: ROWS.to_padded([4, 5]),
        lambda: ROWS.to_padded([4, 2, 2]),
    ],
)
def test_ragged_refuses_what_it_cannot_honour(call):
    with pytest.raises(rl.UsageError):
        call()
