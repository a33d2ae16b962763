import random

import pytest

from recordloom.records.errors import MismatchError
from recordloom.records.example.decode import decode_sequence_examples
from recordloom.records.example.protos import payload_type
from recordloom.records.example.value_lists import Kind
from recordloom.records.record_batch import Records
from support.examples import (
    FIELDS,
    columns_view,
    field,
    lists_view,
    random_sequence_examples,
    sequence_view,
)

STEP = field(1, field(3, field(1, b"\7")))
CONTEXT = field(1, field(1, field(1, b"c"), field(2, field(3, field(1, b"\1")))))


def lists(key, *steps):
    return field(2, field(1, field(1, key), field(2, *steps)))


def views(payloads, *kinds):
    context, found = decode_sequence_examples(Records.of(payloads), *kinds, strict=True)
    count = len(payloads)
    return list(zip(columns_view(context, count), lists_view(found, count), strict=True))


@pytest.mark.parametrize("count", [0, 1, 5, 80])
def test_agrees_with_protobuf(count):
    payloads = random_sequence_examples(random.Random(count), count)
    assert views(payloads, FIELDS, FIELDS) == [sequence_view(payload) for payload in payloads]


@pytest.mark.parametrize(
    "payload",
    [
        lists(b"s", STEP) + CONTEXT,
        lists(b"s", STEP) + lists(b"s", STEP, STEP),
        lists(b"s", field(1, field(3, b"\x08\1\x08\2"))),
        lists(b"s", field(1, field(3, field(1, b"\1"), field(1, b"\2")))),
        lists(b"s", field(1), STEP, field(1, field(3))),
        field(2, field(1, field(2, STEP), field(1, b"s"))),
    ],
    ids=["lists first", "duplicate", "unpacked", "two runs", "empty steps", "value first"],
)
def test_unusual_encodings(payload):
    payloads = [lists(b"s", STEP), payload, b""]
    assert views(payloads) == [sequence_view(payload) for payload in payloads]


@pytest.mark.parametrize(
    ("bad", "message", "key"),
    [(lists(b"s", STEP, field(1, field(2))), "float", "s"), (lists(b"t", STEP), "declared", "t")],
)
def test_refusals_name_the_record_and_key(bad, message, key):
    with pytest.raises(MismatchError, match=message) as caught:
        views([lists(b"s", STEP, STEP), b"", bad], {}, {"s": Kind.INT64})
    assert (caught.value.index, caught.value.path) == (2, (key,))


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [
        ([], "example"),
        ([b"", CONTEXT + b"\x48\1"], "example"),
        ([CONTEXT, b"\xff", CONTEXT], "example"),
        ([CONTEXT, lists(b"s", STEP)], "sequence_example"),
        ([b"\x09" + bytes(8)], "other"),
        ([b"plain text"], "other"),
    ],
)
def test_payload_type(payloads, expected):
    assert payload_type(Records.of(payloads)) == expected
