"""The built-in element types: NeMo's hierarchy under its class names, and `BoxCoordinates`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any

from ...records.arguments import as_list
from ...records.errors import SchemaError
from .element_type import ElementType


class VoidType(ElementType):
    """As an input, accepts every element type."""


class ChannelType(ElementType):
    """Activations or features along a channel axis."""


class EmbeddedTextType(ChannelType):
    """Embeddings of words or tokens."""


class EncodedRepresentation(ChannelType):
    """What an encoder outputs."""


class AcousticEncodedRepresentation(EncodedRepresentation):
    """What an encoder of audio outputs."""


class SpectrogramType(ChannelType):
    """A spectrogram of any kind."""


class MelSpectrogramType(SpectrogramType):
    """A spectrogram on the mel scale."""


class MFCCSpectrogramType(SpectrogramType):
    """Mel-frequency cepstral coefficients."""


class LabelsType(ElementType):
    """Labels of any kind."""


class HypothesisType(LabelsType):
    """A decoder's candidate for a sequence of labels."""


class PredictionsType(LabelsType):
    """What a model predicts."""


class RegressionValuesType(PredictionsType):
    """Continuous values to predict."""


class CategoricalValuesType(PredictionsType):
    """Categories to predict."""


class MaskType(PredictionsType):
    """Ones for what counts, and zeros for what does not."""


class Target(ElementType):
    """What a model is trained toward."""


class ClassificationTarget(Target):
    """The class that a classifier is trained toward."""


class ImageValue(ElementType):
    """Pixel values."""


class NormalizedImageValue(ImageValue):
    """Pixel values scaled to the range 0 to 1."""


class ImageFeatureValue(ImageValue):
    """Features computed from an image."""


class StringType(ElementType):
    """Text."""


class StringLabel(StringType):
    """A label given as text."""


class IntType(ElementType):
    """Integers."""


class TokenIndex(IntType):
    """Positions in a vocabulary."""


class Length(IntType):
    """A count of items. It is not related to `LengthsType`."""


class ProbabilityDistributionSamplesType(ElementType):
    """Draws from a probability distribution."""


class NormalDistributionSamplesType(ProbabilityDistributionSamplesType):
    """Draws from a normal distribution."""


class LogitsType(ElementType):
    """Scores before a softmax or sigmoid."""


class LogprobsType(ElementType):
    """Logarithms of probabilities."""


class LengthsType(ElementType):
    """The true lengths of padded sequences."""


class LossType(ElementType):
    """Values of a loss function."""


class Index(ElementType):
    """The number of a sample. It is not related to `TokenIndex`."""


class BoolType(ElementType):
    """Truth values. It is not related to `MaskType`."""


class FloatType(ElementType):
    """Real numbers."""


class SequenceToSequenceAlignmentType(ElementType):
    """Weights that align the steps of two sequences."""


class NormalDistributionMeanType(ElementType):
    """Means of normal distributions."""


class NormalDistributionLogVarianceType(ElementType):
    """Logarithms of the variances of normal distributions."""


class TokenLogDurationType(ElementType):
    """Logarithms of how long tokens last."""


class LogDeterminantType(ElementType):
    """Logarithms of determinants, as in a normalizing flow."""


class AudioSignal(ElementType):
    """Samples of a waveform, taken `freq` times a second. `None` leaves the rate open."""

    def __init__(self, freq: float | None = None) -> None:
        is_number = isinstance(freq, numbers.Real) and not isinstance(freq, bool)
        if freq is not None and not (is_number and 0 < freq < math.inf):
            raise SchemaError(f"a sample rate must be a positive number or None, found {freq!r}")
        self._freq = freq

    @property
    def type_parameters(self) -> dict[str, Any]:
        return {"freq": self._freq}


class BoxCoordinates(ElementType):
    """The numbers that place a box, with `fields` naming them in order."""

    def __init__(self, fields: Iterable[str] = ("ymin", "xmin", "ymax", "xmax")) -> None:
        self._fields = tuple(as_list("a box's fields", fields, SchemaError))
        if not all(isinstance(name, str) for name in self._fields):
            raise SchemaError(f"a box's fields must be a list of names, found {fields!r}")

    @property
    def fields(self) -> tuple[str, ...]:
        return self._fields
