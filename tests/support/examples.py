"""Examples as TensorFlow's protos read them, and the same view of decoded columns."""

import functools
import struct

import google_crc32c
import numpy as np
import pyarrow as pa

from recordloom.records.buffers import binary_array
from recordloom.records.example.encode import encode_examples
from recordloom.records.example.value_lists import Kind, ValueLists, offsets_of

FIELDS = {"bytes_list": Kind.BYTES, "float_list": Kind.FLOAT, "int64_list": Kind.INT64}


@functools.cache
def protos():
    from tensorflow.core.example import example_pb2

    return example_pb2


def encoded(columns, count, **options):
    return binary_array(*encode_examples(columns, count, **options))


def varint(value):
    value &= (1 << 64) - 1
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def field(number, *parts):
    content = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def masked_crc(data):
    crc = google_crc32c.value(bytes(data))
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return struct.pack("<Q", length) + masked_crc(struct.pack("<Q", length))


def framed(payloads):
    return b"".join(header(len(payload)) + payload + masked_crc(payload) for payload in payloads)


def _comparable(kind, values):
    return (kind, [repr(float(value)) for value in values] if kind == Kind.FLOAT else list(values))


def feature_view(feature):
    name = feature.WhichOneof("kind")
    return name and _comparable(FIELDS[name], getattr(feature, name).value)


def features_view(features):
    views = {key: feature_view(feature) for key, feature in features.feature.items()}
    return {key: view for key, view in views.items() if view}


def example_view(payload):
    return features_view(protos().Example.FromString(payload).features)


def column_view(column):
    values = column.values.to_pylist() if column.kind == Kind.BYTES else column.values.tolist()
    lengths = np.diff(column.offsets)
    assert column.offsets[0] == 0 and column.offsets[-1] == len(values)
    assert column.width is None or (lengths == column.width).all()
    assert column.present is None or not lengths[~column.present].any()
    return [
        _comparable(column.kind, values[start : start + length])
        if column.present is None or column.present[row]
        else None
        for row, (start, length) in enumerate(zip(column.offsets, lengths, strict=False))
    ]


def columns_view(columns, count):
    views = {key: column_view(column) for key, column in columns.items()}
    assert all(len(view) == count for view in views.values())
    return [{key: view[row] for key, view in views.items() if view[row]} for row in range(count)]


def column_of(kind, lists):
    flat = [value for values in lists for value in values or []]
    if kind == Kind.BYTES:
        values = pa.array(flat, pa.large_binary())
    else:
        values = np.array(flat, np.float32 if kind == Kind.FLOAT else np.int64)
    present = np.array([values is not None for values in lists], bool)
    offsets = offsets_of(np.array([len(values or []) for values in lists], np.int64))
    return ValueLists(kind, values, offsets, None if present.all() else present)


def random_columns(rng, count):
    """Columns of every kind and shape, with sizes on both sides of each varint boundary."""
    columns = {}
    for number in range(rng.choice([0, 1, 2, 5, 12])):
        kind = rng.choice(list(Kind))
        lengths = rng.choice([[1], [1], [3], [0, 1], [0, 1, 2, 7], [0, 30, 31, 32, 126]])
        bits = rng.choice([1, 7, 8, 14, 15, 28, 29, 35, 56, 57, 63])
        low = rng.choice([0, 0, -(1 << bits)])
        sizes = rng.choice([[0], [4], [0, 1, 9], range(115, 131), [1] * 40 + [16380, 70000]])
        absent = rng.choice([0, 0, 0.2, 0.9])

        def value(kind=kind, bits=bits, low=low, sizes=sizes):
            if kind == Kind.BYTES:
                return rng.randbytes(rng.choice(sizes))
            if kind == Kind.FLOAT:
                return rng.uniform(-9, 9)
            return rng.randrange(low, 1 << bits) >> rng.choice([0, 0, 7, 30])

        key = rng.choice(["", "k", "é/", "a/longer/name/", "x" * 130]) + "n" * number
        lists = [
            None if rng.random() < absent else [value() for _ in range(rng.choice(lengths))]
            for _ in range(count)
        ]
        columns[key] = column_of(kind, lists)
    return columns


def sequence_view(payload):
    message = protos().SequenceExample.FromString(payload)
    lists = message.feature_lists.feature_list
    steps = {key: [feature_view(step) for step in lists[key].feature] for key in lists}
    return features_view(message.context), steps


def lists_view(lists, count):
    rows = [{} for _ in range(count)]
    for key, column in lists.items():
        steps = column_view(column.steps)
        for number, row in enumerate(rows):
            if column.present is None or column.present[number]:
                row[key] = steps[column.offsets[number] : column.offsets[number + 1]]
    return rows


def read_all(file, *bounds, **options):
    return [payload for block in file.blocks(*bounds, **options) for payload in block]


def random_sequence_examples(rng, count):
    makers = {
        "bytes_list": lambda: rng.randbytes(rng.choice([0, 3, 130])),
        "float_list": rng.random,
        "int64_list": lambda: rng.randrange(-5, 1 << 20),
    }
    payloads = []
    for _ in range(count):
        message = protos().SequenceExample()
        for name, make in makers.items():
            features = [message.context.feature[name]] if rng.random() < 0.7 else []
            if rng.random() < 0.7:
                steps = message.feature_lists.feature_list[name].feature
                features += [steps.add() for _ in range(rng.choice([0, 1, 4]))]
            for feature in features:
                if rng.random() < 0.9:
                    getattr(feature, name).value.extend([make() for _ in range(rng.randrange(3))])
        payloads.append(message.SerializeToString(deterministic=True))
    return payloads
