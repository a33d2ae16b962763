import json

import numpy as np
import pytest

from recordloom.records.example.decode import decode_examples, decode_sequence_examples
from recordloom.records.example.protos import payload_type
from recordloom.records.record_batch import Records
from recordloom.records.tfrecord.file import RecordFile
from support import DATA, needs_data
from support.examples import columns_view, example_view, lists_view, sequence_view

pytestmark = needs_data
FOLDER = DATA / "records"
EXPECTED = json.loads((FOLDER / "expected.json").read_text()) if FOLDER.is_dir() else {}


@pytest.mark.parametrize("name", EXPECTED)
def test_public_files_read_as_tensorflow_reads_them(name):
    import tensorflow as tf

    expected = EXPECTED[name]
    file = RecordFile(FOLDER / name)
    assert (file.compression or "none") == expected["compression"]
    assert len(file) == expected["num_records"]
    records = Records.concat(list(file.blocks()))
    theirs = tf.data.TFRecordDataset(str(FOLDER / name), (file.compression or "").upper())
    payloads = next(theirs.batch(len(file) + 1).as_numpy_iterator()).tolist()
    assert list(records) == payloads
    numbers = np.random.default_rng(0).integers(len(file), size=30)
    assert list(file.take(numbers)) == [payloads[number] for number in numbers]

    assert payload_type(records) == payload_type(records[:1]) == expected["kind"]
    if expected["kind"] == "example":
        columns = decode_examples(records, strict=True)
        assert columns_view(columns, len(file)) == [example_view(p) for p in payloads]
    elif expected["kind"] == "sequence_example":
        context, lists = decode_sequence_examples(records, strict=True)
        ours = zip(columns_view(context, len(file)), lists_view(lists, len(file)), strict=True)
        assert list(ours) == [sequence_view(payload) for payload in payloads]
