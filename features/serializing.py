"""What a whole schema does with records: the steps from examples to bytes, and back."""

from __future__ import annotations

import abc
import functools
from collections.abc import Mapping
from typing import Any

from ..records.errors import ExampleError, RecordError, SchemaError
from ..records.example_decoding import decode_examples
from ..records.example_encoding import encode_examples
from ..records.limits import Limits
from ..records.payloads import Records
from ..records.value_lists import Kind
from . import tf_parsing
from .backends import TENSORFLOW, import_tensorflow
from .batching import Pad, to_batch, to_single
from .columns import Column
from .examples import to_examples
from .inputs import Values, as_values
from .layout import Node, slots, stored_kinds
from .restoring import restore
from .storing import store


class Serializing(abc.ABC):
    """The methods of a connector that stands for a whole example, such as a `FeaturesDict`."""

    optional: bool

    @abc.abstractmethod
    def layout(self, key: str) -> Node: ...

    @abc.abstractmethod
    def to_stored(self, values: Values) -> Column: ...

    @abc.abstractmethod
    def from_stored(self, column: Column, *, tf: bool = False) -> Column: ...

    @functools.cached_property
    def root_layout(self) -> Node:
        """The layout of a whole Example."""
        node = self.layout("")
        if self.optional or any(not leaf.key for leaf, _ in slots(node)):
            raise SchemaError(
                f"an example is a dict of named features, so put this in a FeaturesDict: {self}"
            )
        return node

    @functools.cached_property
    def stored_kinds(self) -> Mapping[str, Kind]:
        """The kind of list under each key of an Example."""
        return stored_kinds(self.root_layout)

    def encode_batch(self, examples: Any) -> Any:
        """Serialized Examples, as an Arrow array of bytes.

        Args:
            examples: A list of examples, a dict of columns, or an Arrow table.
        """
        values = as_values(examples)
        lists = store(self.root_layout, self.to_stored(values), len(values))
        return encode_examples(lists, len(values))

    def decode_batch(
        self, records: Records, *, limits: Limits | None = None, strict: bool = False
    ) -> Column:
        """The NumPy column of `records`. `strict` refuses what the schema leaves out."""
        try:
            lists = decode_examples(
                records, self.stored_kinds, limits=limits or Limits(), strict=strict
            )
            return self.from_stored(restore(self.root_layout, lists, strict=strict))
        except RecordError as error:
            raise records.locate(error) from error.__cause__

    def decode_batch_tf(self, records: Any, *, trusted: bool = False) -> Column:
        """The TensorFlow column of a vector of records. `trusted` skips checks in the graph."""
        parsed = tf_parsing.parse_flat(self.root_layout, records) if self.stored_kinds else {}
        stored = tf_parsing.restore_tf(self.root_layout, parsed, trusted=trusted)
        return self.from_stored(stored, tf=True)

    def serialize_example(self, example: Any) -> bytes:
        """One example as the bytes of a `tf.train.Example`."""
        record: bytes = self.encode_batch([example])[0].as_py()
        return record

    def deserialize_example_np(self, record: bytes) -> Any:
        """One record as NumPy values. TensorFlow is not needed."""
        if not isinstance(record, bytes | bytearray | memoryview):
            raise ExampleError(f"expected the bytes of a record, found {type(record).__name__}")
        return to_examples(self.decode_batch(Records.of([bytes(record)])), 1)[0]

    def deserialize_example(self, record: Any, *, pad: Pad = False) -> Any:
        """One record as tensors, or a vector of records as a batch. Works in `Dataset.map`."""
        # AutoGraph would rewrite every function on the way, which is slow and warns.
        untouched = import_tensorflow().autograph.experimental.do_not_convert(self._tensors_of)
        return untouched(record, pad)

    def _tensors_of(self, record: Any, pad: Pad) -> Any:
        tf = import_tensorflow()
        records = tf.convert_to_tensor(record, tf.string)
        if records.shape.rank == 1:
            return to_batch(self.decode_batch_tf(records), TENSORFLOW, pad)
        column = self.decode_batch_tf(tf.reshape(records, [1]))
        return self.finish_example_tf(to_single(column, TENSORFLOW, pad))

    def finish_example_tf(self, example: Any) -> Any:
        """The last step on a single TensorFlow example, which a batch does not take."""
        return example

    def parse_spec(self) -> dict[str, Any]:
        """A flat dict for `tf.io.parse_example`, which then gives the values as they are stored."""
        return tf_parsing.parse_spec(self.root_layout)
