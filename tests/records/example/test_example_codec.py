import random

import numpy as np
import pytest

from recordloom.records.core import CODEC
from recordloom.records.errors import ExampleError, LimitError, MismatchError
from recordloom.records.example.decode import decode_examples
from recordloom.records.example.value_lists import Kind, ValueLists
from recordloom.records.limits import Limits
from recordloom.records.record_batch import Records
from support.examples import (
    column_of,
    columns_view,
    encoded,
    example_view,
    field,
    protos,
    random_columns,
    varint,
)

COUNTS = [1, 20]


def entry(key, *feature):
    return field(1, field(1, key), field(2, *feature))


def example(*entries):
    return field(1, *entries)


def ints(*values):
    return field(3, field(1, *map(varint, values)))


def floats(*values):
    return field(2, field(1, np.array(values, "<f4").tobytes()))


def test_literal_bytes():
    columns = {
        "s": column_of(Kind.BYTES, [[b"hi", b""], None]),
        "i": column_of(Kind.INT64, [[300, -1], []]),
        "f": column_of(Kind.FLOAT, [[1.0], None]),
    }
    assert encoded(columns, 2).to_pylist() == [
        bytes.fromhex(
            "0a35 0a0d 0a0166 1208 1206 0a04 0000803f"
            "0a15 0a0169 1210 1a0e 0a0c ac02 ffffffffffffffffff01"
            "0a0d 0a0173 1208 0a06 0a026869 0a00"
        ),
        bytes.fromhex("0a09 0a07 0a0169 1202 1a00"),
    ]


@pytest.mark.parametrize("seed", range(120))
def test_random_columns_agree_with_protobuf_both_ways(seed):
    rng = random.Random(seed)
    count = rng.choice([0, 1, 3, 15, 40, 150])
    columns = random_columns(rng, count)
    expected = columns_view(columns, count)
    payloads = encoded(columns, count).to_pylist()
    assert [example_view(payload) for payload in payloads] == expected

    for row in range(min(count, 2)):
        alone = {key: column_of(kind, [values]) for key, (kind, values) in expected[row].items()}
        assert encoded(alone, 1).to_pylist() == [payloads[row]]

    shuffled = []
    for payload in payloads:
        features = protos().Example.FromString(payload).features.feature
        entries = [
            entry(key.encode(), features[key].SerializeToString()) for key in sorted(features)
        ]
        assert example(*entries) == payload
        shuffled.append(example(*rng.sample(entries, len(entries))))

    kinds = {key: column.kind for key, column in columns.items()}
    for records in (Records.of(payloads), Records.of(shuffled)):
        assert columns_view(decode_examples(records), count) == expected
        decoded = decode_examples(records, kinds, strict=True)
        assert list(decoded) == list(kinds)
        assert columns_view(decoded, count) == expected
        for column in decoded.values():
            if column.kind != Kind.BYTES:
                assert column.values.flags.writeable and column.values.flags.aligned
                assert not np.shares_memory(column.values, records.data)
        some = dict(list(kinds.items())[::2]) | {"never": Kind.BYTES}
        assert columns_view(decode_examples(records, some), count) == [
            {key: row[key] for key in some if key in row} for row in expected
        ]


@pytest.mark.parametrize("bits", [7, 14, 16, 28, 40, 63])
@pytest.mark.parametrize("width", [1, 5000])
def test_long_integer_columns(bits, width):
    rng = np.random.default_rng(bits)
    values = rng.integers(-(bits == 63) << bits, 1 << bits, 100_000) >> rng.integers(
        0, bits, 100_000
    )
    count = len(values) // width
    column = ValueLists(Kind.INT64, values, np.arange(count + 1) * width)
    records = Records.from_arrow(encoded({"k": column}, count))
    assert example_view(records[-1])["k"][1] == values[-width:].tolist()
    decoded = decode_examples(records)["k"]
    assert np.array_equal(decoded.values, values)
    assert np.array_equal(decoded.offsets, column.offsets)


@pytest.mark.parametrize("bits", [7, 15, 16, 28, 29, 56])
def test_negative_integers_up_to_each_boundary(bits):
    edges = [-(1 << bits), 1 - (1 << bits), -1, 0, (1 << bits) - 1]
    values = np.r_[edges, np.random.default_rng(bits).integers(-(1 << bits), 1 << bits, 5000)]
    column = ValueLists(Kind.INT64, values, np.array([0, len(values)]))
    [payload] = encoded({"k": column}, 1).to_pylist()
    assert payload == protos().Example.FromString(payload).SerializeToString()
    assert example_view(payload)["k"][1] == values.tolist()
    assert np.array_equal(decode_examples(Records.of([payload] * 40))["k"].values[-5005:], values)


def test_long_payloads_have_the_bytes_of_short_ones():
    rng = random.Random(0)
    rows = {
        "bytes": (Kind.BYTES, [[rng.randbytes(rng.randrange(40_000))] * n for n in (0, 1, 2)]),
        "floats": (Kind.FLOAT, [[0.5] * 30_000, None, []]),
        "ints": (Kind.INT64, [None, [], [300, -1]]),
    }
    together = {key: column_of(kind, lists * 20) for key, (kind, lists) in rows.items()}
    alone = [
        encoded({k: column_of(kind, [lists[at]]) for k, (kind, lists) in rows.items()}, 1)
        for at in range(3)
    ]
    assert encoded(together, 60).to_pylist() == [one[0].as_py() for one in alone] * 20


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"]
)
@pytest.mark.parametrize("keys", ["a", "ab"])
@pytest.mark.parametrize("repeats", [1, 600])
def test_integers_of_any_width(dtype, keys, repeats):
    ends = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    column = ValueLists(Kind.INT64, np.array(ends * repeats, dtype), np.array([0, 2 * repeats]))
    [payload] = encoded(dict.fromkeys(keys, column), 1).to_pylist()
    assert example_view(payload)["a"][1] == ([0, -1] if dtype == "uint64" else ends) * repeats


@pytest.mark.skipif(CODEC != "compiled core", reason="the reference would build the whole record")
def test_a_record_past_two_gibibytes_is_refused():
    values = np.zeros(1 << 29, np.float32)
    with pytest.raises(ExampleError, match="2 GiB") as caught:
        encoded({"k": ValueLists(Kind.FLOAT, values, np.array([0, 0, 1 << 29]))}, 2)
    assert caught.value.index == 1


UNKNOWN = b"\x48\x01"
ONE = np.float32(1).tobytes()
LEGAL = {
    "unpacked ints": (example(entry(b"k", field(3, b"\x08\x01\x08\x02"))), [1, 2]),
    "unpacked floats": (example(entry(b"k", field(2, b"\x0d" + ONE))), ["1.0"]),
    "two runs": (example(entry(b"k", field(3, field(1, b"\1"), field(1, b"\2")))), [1, 2]),
    "run then unpacked": (example(entry(b"k", field(3, field(1, b"\1"), b"\x08\2"))), [1, 2]),
    "unpacked then run": (example(entry(b"k", field(3, b"\x08\1", field(1, b"\2")))), [1, 2]),
    "duplicate key": (example(entry(b"k", floats(1)), entry(b"k", ints(2))), [2]),
    "concatenated": (example(entry(b"k", ints(1))) + example(entry(b"k", ints(2))), [2]),
    "value before key": (example(field(1, field(2, ints(1)), field(1, b"k"))), [1]),
    "no key": (example(field(1, field(2, ints(1)))), None),
    "no value": (example(field(1, field(1, b"k"))), None),
    "unknown in Example": (example(entry(b"k", ints(1))) + UNKNOWN, [1]),
    "unknown in Features": (example(UNKNOWN, entry(b"k", ints(1))), [1]),
    "unknown before kind": (example(entry(b"k", UNKNOWN, ints(1))), [1]),
    "unknown after kind": (example(entry(b"k", ints(1), UNKNOWN)), [1]),
    "unknown before run": (example(entry(b"k", field(3, UNKNOWN, field(1, b"\1")))), [1]),
    "unknown after run": (example(entry(b"k", field(2, field(1, ONE), UNKNOWN))), ["1.0"]),
    "unknown in bytes": (example(entry(b"k", field(1, field(1, b"a"), UNKNOWN))), [b"a"]),
    "unknown in entry": (
        example(field(1, field(1, b"k"), field(2, ints(1)), UNKNOWN), entry(b"j", ints(1))),
        None,
    ),
    "kind twice": (example(entry(b"k", ints(1), ints(2))), [1, 2]),
    "two kinds": (example(entry(b"k", floats(1), ints(2))), [2]),
    "no kind": (example(entry(b"k")), None),
    "no bytes": (b"", None),
    "empty list": (example(entry(b"k", field(3))), []),
    "empty run": (example(entry(b"k", field(2, field(1)))), []),
    "padded value": (example(entry(b"k", field(3, field(1, b"\x81\x80\x00")))), [1]),
    "padded length": (example(entry(b"k", b"\x1a\x83\x00", field(1, b"\1"))), [1]),
    "65 bits": (example(entry(b"k", field(3, field(1, b"\xff" * 9 + b"\x03")))), [-1]),
}


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize("name", LEGAL)
def test_every_legal_encoding(name, alone, count):
    payload, values = LEGAL[name]
    assert example_view(payload).get("k", (None, None))[1] == values
    payloads = [payload if alone else example(entry(b"other", ints(7)))] * count
    payloads[count // 2] = payload
    expected = [example_view(payload) for payload in payloads]
    kinds = {key: kind for row in expected for key, (kind, _) in row.items()}
    for declared in (None, kinds):
        decoded = decode_examples(Records.of(payloads), declared, strict=True)
        assert columns_view(decoded, count) == expected


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("unpacked", [True, False])
def test_float_bits_are_kept(count, unpacked):
    bits = np.array([0x7FA00001, 0xFFC12345, 0x80000000, 1], "<u4")
    run = b"".join(b"\x0d" + b.tobytes() for b in bits) if unpacked else field(1, bits.tobytes())
    records = Records.of([example(entry(b"k", field(2, run)))] * count)
    column = decode_examples(records, {"k": Kind.FLOAT})["k"]
    assert column.values.view("<u4").tolist() == bits.tolist() * count
    assert encoded({"k": column}, count)[0].as_py().endswith(bits.tobytes())


GOOD = example(entry(b"k", ints(1)))
REFUSED = {
    "wrong kind": (example(entry(b"k", floats(1))), "of int64, found a list of float", ("k",)),
    "empty wrong kind": (example(entry(b"k", field(1))), "found a list of bytes", ("k",)),
    "undeclared": (GOOD + example(entry(b"j", ints(1))), "not declared", ("j",)),
    "undeclared string": (example(entry(b"j", field(1, field(1)))), "not declared", ("j",)),
    "feature lists": (GOOD + field(2, entry(b"s", field(1, ints(1)))), "SequenceExample", ()),
    "other message": (b"\x09" + bytes(8), "another kind of message", ()),
    "key not UTF-8": (example(entry(b"\xff", ints(1))), "not one", ()),
    "cut varint": (example(entry(b"k", field(3, field(1, b"\x80")))), "not one", ()),
    "cut word": (example(entry(b"k", field(3, field(1, b"\x80" * 4)))), "not one", ()),
    "long varint": (example(entry(b"k", field(3, field(1, b"\x80" * 10 + b"\1")))), "not one", ()),
    "cut": (GOOD[:-1], "not one", ()),
}


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_record(name, count):
    payload, message, path = REFUSED[name]
    payloads = [GOOD] * count
    payloads[count // 2] = payload
    with pytest.raises(MismatchError, match=message) as caught:
        decode_examples(Records.of(payloads), {"k": Kind.INT64}, strict=True)
    assert (caught.value.index, caught.value.path) == (count // 2, path)


@pytest.mark.parametrize("count", COUNTS)
def test_what_only_strict_refuses(count):
    for name in ("undeclared", "feature lists"):
        decoded = decode_examples(Records.of([REFUSED[name][0]] * count), {"k": Kind.INT64})
        assert decoded["k"].values.tolist() == [1] * count
    empty = example(entry(b"k", ints(1)), entry(b"j", field(1)), entry(b"i"))
    assert list(decode_examples(Records.of([empty] * count), {"k": Kind.INT64}, strict=True)) == [
        "k"
    ]


def test_discovery_refuses_a_key_of_two_kinds():
    with pytest.raises(MismatchError, match="of int64, found a list of float") as caught:
        decode_examples(Records.of([GOOD, GOOD, REFUSED["wrong kind"][0]]))
    assert caught.value.index == 2


def test_key_limit():
    records = Records.of([example(*(entry(b"%d" % key, ints(1)) for key in range(11)))])
    assert len(decode_examples(records, limits=Limits(keys=11))) == 11
    with pytest.raises(LimitError, match=r"11 distinct keys.*Limits\(keys=\.\.\.\)"):
        decode_examples(records, limits=Limits(keys=10))


def test_records_that_each_have_their_own_key_are_refused_quickly():
    records = Records.of(example(entry(b"%d" % key, ints(1))) for key in range(20_000))
    with pytest.raises(LimitError, match="features="):
        decode_examples(records)
    assert decode_examples(records, {"7": Kind.INT64})["7"].present.sum() == 1
