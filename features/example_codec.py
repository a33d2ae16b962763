"""What a whole schema does with records: the steps from examples to bytes, and back."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, get_args, overload

from ..records.buffers import Pieces, binary_array
from ..records.errors import ExampleError, RecordError, SchemaError, UsageError
from ..records.example import protos
from ..records.example.decode import decode_by_plan, decode_examples
from ..records.example.encode import encode_examples
from ..records.example.value_lists import Kind
from ..records.limits import Limits, current_limits
from ..records.record_batch import Records
from .columns.assembly_plan import Plan, plan_of
from .columns.backends import TENSORFLOW, import_tensorflow
from .columns.from_lists import restore
from .columns.pad_option import Pad, array_specs, checked_padding
from .columns.padding import Padding
from .columns.to_batch import to_batch, to_single
from .columns.to_examples import to_examples
from .columns.to_lists import store
from .columns.types import Column
from .feature_lists import ListKeys, Place, Record, choose_list_keys, context_and_lists
from .inputs.values import Values, as_values
from .registry import is_built_in
from .schema.layout import Node, slots, stored_kinds
from .tf import parse

IN_FEATURE_LIST = "is a feature list of a SequenceExample"


class Serializing(abc.ABC):
    """The methods of a connector that stands for a whole example, such as a `FeaturesDict`."""

    optional: bool
    # Set by `load`, where a plain parse of the dataset's records would not give this feature: why.
    _needs_its_dataset: str | None = None
    # Set by `load` too, where the records are SequenceExamples.
    _found_at: Place | None = None
    _is_sequence: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def shape(self) -> Any: ...

    @property
    @abc.abstractmethod
    def dtype(self) -> Any: ...

    @abc.abstractmethod
    def walk(self, path: str = "") -> Iterator[tuple[str, Serializing]]: ...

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
        return binary_array(*self._encode(as_values(examples), framed=False))

    def _encode(self, values: Values, *, framed: bool, list_keys: ListKeys | None = None) -> Pieces:
        stored = self.to_stored(values)
        return self._encode_stored(stored, len(values), framed=framed, list_keys=list_keys)

    def _encode_stored(
        self, column: Column, count: int, *, framed: bool, list_keys: ListKeys | None = None
    ) -> Pieces:
        lists = store(self.root_layout, column, count)
        if not list_keys:
            return encode_examples(lists, count, framed=framed)
        context, steps = context_and_lists(self.root_layout, lists, list_keys)
        return encode_examples(context, count, feature_lists=steps, framed=framed)

    def decode_batch(
        self, records: Records, *, limits: Limits | None = None, strict: bool = False
    ) -> Column:
        """The NumPy column of `records`. `strict` refuses what the schema leaves out."""
        if not isinstance(records, Records):
            raise UsageError(
                f"decode_batch is for readers, and cannot take a {type(records).__name__}; "
                "call deserialize_example_np on each record"
            )
        if limits is not None and not isinstance(limits, Limits):
            raise UsageError(f"limits must be a recordloom.Limits, not {limits!r}")
        try:
            stored = self._decode_stored(records, limits or current_limits(), strict)
            return stored if self._is_read_as_stored else self.from_stored(stored)
        except RecordError as error:
            raise records.locate(error) from error.__cause__

    def _decode_stored(self, records: Records, limits: Limits, strict: bool = False) -> Column:
        kinds, plan = self.stored_kinds, self._assembly_plan
        stored: Column | None = None
        if plan and not strict:
            stored = decode_by_plan(records, kinds, plan, limits)
        if stored is None:
            lists = decode_examples(records, kinds, limits=limits, strict=strict)
            return restore(self.root_layout, lists, strict=strict)
        return stored

    @functools.cached_property
    def _assembly_plan(self) -> Plan | None:
        return plan_of(self.root_layout, self.stored_kinds)

    @functools.cached_property
    def _is_read_as_stored(self) -> bool:
        """Whether `from_stored` would visit every feature and change none."""
        return all(_converts_nothing(feature) for _, feature in self.walk())

    def decode_batch_tf(self, records: Any) -> Column:
        """The TensorFlow column of a vector of records."""
        parsed = parse.parse_flat(self.root_layout, records) if self.stored_kinds else {}
        stored = parse.restore_tf(self.root_layout, parsed)
        return self.from_stored(stored, tf=True)

    def serialize_example(self, example: Any) -> bytes:
        """One example as the bytes of a `tf.train.Example`."""
        record: bytes = self.encode_batch([example])[0].as_py()
        return record

    def deserialize_example_np(self, record: bytes) -> Any:
        """One record as NumPy values. TensorFlow is not needed."""
        if not isinstance(record, bytes | bytearray | memoryview):
            raise ExampleError(f"expected the bytes of a record, found {type(record).__name__}")
        record = bytes(record)
        # The record itself shows whether it has feature lists.
        obstacles = {p: why for p, why in self._obstacles.items() if why != IN_FEATURE_LIST}
        if (message := protos.parse("SequenceExample", record)) is not None:
            for key in message.feature_lists.feature_list:
                if key in self._leaf_keys and key not in message.features.feature:
                    obstacles[key] = IN_FEATURE_LIST
        _refuse_plain_parse(obstacles)
        return to_examples(self.decode_batch(Records.of([record])), 1)[0]

    def deserialize_example(self, record: Any, *, pad: Pad = False) -> Any:
        """One record as tensors, or a vector of records as a batch. Works in `Dataset.map`."""
        _refuse_plain_parse(self._obstacles)
        padding = checked_padding(array_specs(self.shape, self.dtype), pad)
        # AutoGraph would rewrite every function on the way, which is slow and warns.
        untouched = import_tensorflow().autograph.experimental.do_not_convert(self._tensors_of)
        return untouched(record, padding)

    def _tensors_of(self, record: Any, pad: Padding | bool) -> Any:
        tf = import_tensorflow()
        try:
            records = tf.convert_to_tensor(record, tf.string)
        except (TypeError, ValueError):
            found = getattr(record, "dtype", type(record).__name__)
            raise ExampleError(f"expected the bytes of a record, found {found}") from None
        if (records.shape.rank or 0) > 1 and records.shape.num_elements() not in (1, None):
            raise UsageError(f"expected one record or a vector, found the shape {records.shape}")
        if records.shape.rank == 1:
            return to_batch(self.decode_batch_tf(records), TENSORFLOW, pad)
        column = self.decode_batch_tf(tf.reshape(records, [1]))
        return self.finish_example_tf(to_single(column, TENSORFLOW, pad))

    def finish_example_tf(self, example: Any) -> Any:
        """The last step on a single TensorFlow example, which a batch does not take."""
        return example

    @overload
    def parse_spec(self, *, record: Literal["example"] = ...) -> dict[str, Any]: ...
    @overload
    def parse_spec(
        self, *, record: Literal["sequence_example"]
    ) -> tuple[dict[str, Any], dict[str, Any]]: ...
    def parse_spec(self, *, record: Record = "example") -> Any:
        """A flat dict for `tf.io.parse_example`, which then gives the values as they are stored.

        Args:
            record: "sequence_example" gives the two dicts that `tf.io.parse_sequence_example`
                takes: that of the context, and that of the feature lists.
        """
        if not isinstance(record, str) or record not in get_args(Record):
            raise UsageError(f"record must be 'example' or 'sequence_example', not {record!r}")
        if record == "example":
            _refuse_plain_parse(self._obstacles)
            return parse.parse_spec(self.root_layout)
        keys = choose_list_keys(self)
        obstacles = {p: why for p, why in self._obstacles.items() if why != IN_FEATURE_LIST}
        _refuse_plain_parse({p: why for p, why in obstacles.items() if keys.get(p, p) == p})
        return parse.sequence_specs(self.root_layout, keys)

    @functools.cached_property
    def _obstacles(self) -> dict[str, str]:
        return {path: why for path, f in self.walk() if (why := f._needs_its_dataset)}

    @functools.cached_property
    def _leaf_keys(self) -> frozenset[str]:
        return frozenset(leaf.key for leaf, _ in slots(self.root_layout))


def _converts_nothing(feature: Any) -> bool:
    """Whether a connector hands on its stored column. Only a built-in one is known to."""
    if not is_built_in(type(feature)) or feature.is_media or feature.changes_when_read:
        return False
    if hasattr(feature, "encoding"):
        return bool(feature.encoding.value == "none" and None not in feature.shape[1:])
    return not hasattr(feature, "storage") or bool(feature.storage._is_read_as_stored)


def _refuse_plain_parse(obstacles: Mapping[str, str]) -> None:
    other_way = ", or get it with parse_spec(record='sequence_example')"
    for path, why in obstacles.items():
        raise UsageError(
            f"feature {path!r} {why}, so parsing the record as a plain Example would not give its "
            "values; read it through the dataset that recordloom.load gives, with dataset[i], "
            "dataset.batches() or dataset.as_tf(), or print a tf.io spec with "
            f"`recordloom info PATH --parse-spec`{other_way if why == IN_FEATURE_LIST else ''}"
        )
