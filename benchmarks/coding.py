"""The codec alone, against `tfx-bsl`, Google's C++ coder between Arrow and Examples."""

import google_crc32c
import pyarrow as pa
import tensorflow as tf
from measuring import exhaust, side_by_side
from tensorflow_metadata.proto.v0 import schema_pb2
from writing import copier_of, time_writers

import recordloom as rl
from recordloom.features import Image
from recordloom.features.columns.from_lists import restore
from recordloom.records.example.value_lists import Kind, ValueLists
from recordloom.records.record_batch import Records

CHUNK_BYTES = 2 << 20
TFX_TYPES = {Kind.BYTES: schema_pb2.BYTES, Kind.FLOAT: schema_pb2.FLOAT, Kind.INT64: schema_pb2.INT}


def as_arrow(column):
    """A decoded column as the Arrow array that a user would hold for it."""
    if isinstance(column, dict):
        return pa.StructArray.from_arrays(list(map(as_arrow, column.values())), list(column))
    if hasattr(column, "offsets"):
        return pa.LargeListArray.from_arrays(column.offsets, as_arrow(column.values))
    if hasattr(column, "present"):
        return as_arrow(column.values).take(
            pa.array(column.present.cumsum() - 1, mask=~column.present)
        )
    if column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(as_arrow(column.reshape(-1)), column.shape[1])
    return pa.array(column)


def as_lists(kind, array):
    """A column of tfx-bsl's in the form of our codec."""
    return ValueLists(
        kind,
        array.flatten() if kind is Kind.BYTES else array.flatten().to_numpy(),
        array.offsets.to_numpy(),
    )


def run(workload, rows, folder, results, *, with_tfds):
    from tfx_bsl.cc.tfx_bsl_extension import coders

    if any(isinstance(feature, Image) for feature in workload.features.values()):
        return  # tfx-bsl decodes no pictures.
    features, kinds = workload.features, workload.features.stored_kinds
    schema = schema_pb2.Schema(
        feature=[{"name": k, "type": TFX_TYPES[v]} for k, v in kinds.items()]
    )
    decoder = coders.ExamplesToRecordBatchDecoder(schema.SerializeToString())
    encoder = coders.RecordBatchToExamplesEncoder()

    records = Records.from_arrow(features.encode_batch(rows))
    size = max(CHUNK_BYTES * len(records) // records.nbytes, 1)
    chunks = [records[start : start + size] for start in range(0, len(records), size)]
    byte_lists = list(map(list, chunks))
    our_tables = [as_arrow(features.decode_batch(chunk)) for chunk in chunks]
    their_tables = list(map(decoder.DecodeBatch, byte_lists))

    for chunk, ours, theirs in zip(chunks, our_tables, their_tables, strict=True):
        assert features.encode_batch(ours).to_pylist() == list(chunk)
        parsed = (
            list(map(tf.train.Example.FromString, r)) for r in (chunk, encoder.Encode(theirs))
        )
        assert all(filled(mine) == filled(other) for mine, other in zip(*parsed, strict=True))
        lists = {key: as_lists(kind, theirs[key]) for key, kind in kinds.items()}
        assert as_arrow(features.from_stored(restore(features.root_layout, lists))) == ours

    def job(convert, inputs):
        return lambda: exhaust(map(convert, inputs))

    def copy_with_crc(chunk):
        return google_crc32c.value(chunk.data[chunk.starts[0] : chunk.stops[-1]].tobytes())

    jobs = {
        "our encoding": job(features.encode_batch, our_tables),
        "their encoding": job(encoder.Encode, their_tables),
        "our decoding": job(features.decode_batch, chunks),
        "their decoding": job(decoder.DecodeBatch, byte_lists),
        "limit": job(copy_with_crc, chunks),
    }
    times = side_by_side(jobs)
    for label, ours, theirs in (
        ("Arrow to records, `tfx-bsl`", "our encoding", "their encoding"),
        ("Records to columns, `tfx-bsl`", "our decoding", "their decoding"),
        ("Arrow to records, copy and CRC alone", "our encoding", "limit"),
        ("Records to columns, copy and CRC alone", "our decoding", "limit"),
    ):
        results.add(label, workload.name, len(rows), times[ours], times[theirs])

    table = {"train": pa.Table.from_struct_array(pa.concat_arrays(our_tables))}
    writers = {
        "arrow": lambda path: rl.write(path, table, features=features),
        "copy": copier_of(folder / "arrow"),
    }
    times = time_writers(writers, folder)
    label = "Write from Arrow, copy and CRC alone"
    results.add(label, workload.name, len(rows), times["arrow"], times["copy"])


def filled(example):
    """tfx-bsl writes a missing value as a key without a kind, where we leave the key out."""
    return {
        key: value for key, value in example.features.feature.items() if value.WhichOneof("kind")
    }
