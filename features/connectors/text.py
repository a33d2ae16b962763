"""Unicode text."""

from __future__ import annotations

from typing import Any, Unpack

from ...records.errors import ExampleError, SchemaError
from ..connector_options import CommonOptions
from ..elements import ElementType, StringType
from ..inputs.tensors import FlatArrays, flat_arrays
from ..inputs.values import Values
from ..registry import register
from ..schema.dtypes import BYTES, TEXT
from .tensor import Tensor


def refuse_text_encoder(encoder: Any, encoder_config: Any) -> None:
    """TFDS's deprecated text encoders store token ids, and so are another kind of feature."""
    if encoder is not None or encoder_config is not None:
        raise SchemaError(
            "text encoders are not supported: store the text, and look its words up with "
            "recordloom.transforms, or store the ids as Tensor(shape=(None,), dtype='int64')"
        )


@register
class Text(Tensor):
    """Text, stored as UTF-8.

    Takes `str`, or `bytes` that are UTF-8. NumPy readers return `str`. For bytes that are not
    text, use `Scalar(bytes)`.

    Args:
        encoder: Must be None. TFDS has deprecated it.
        encoder_config: Must be None, likewise.
    """

    def __init__(
        self, encoder: None = None, encoder_config: None = None, **common: Unpack[CommonOptions]
    ) -> None:
        refuse_text_encoder(encoder, encoder_config)
        self.encoder = self.encoder_config = None
        super().__init__(shape=(), dtype=str, **common)
        self._dtype = TEXT

    def _flat_arrays(self, values: Values) -> FlatArrays:
        try:
            return super()._flat_arrays(values)
        except ExampleError as error:
            arrays = flat_arrays(values, self.shape, BYTES)
            self._object_to(error, "text that is not UTF-8")
            return arrays

    def _implied_element(self) -> ElementType | None:
        return StringType()
