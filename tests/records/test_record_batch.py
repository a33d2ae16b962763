import pickle

import pyarrow as pa
import pytest

from recordloom.records.errors import UsageError
from recordloom.records.record_batch import Records

PAYLOADS = [b"%d" % number * (number % 7) for number in range(100)]


@pytest.mark.parametrize("arrow_type", [pa.binary(), pa.large_binary()])
def test_to_and_from_arrow(arrow_type):
    array = pa.array(PAYLOADS, arrow_type)
    records = Records.from_arrow(pa.chunked_array([array[:0], array[3:50], array[50:]]))
    assert list(records) == records.to_arrow().to_pylist() == PAYLOADS[3:]
    backwards = records[::-1].to_arrow()
    backwards.validate(full=True)
    assert backwards.to_pylist() == PAYLOADS[:2:-1]


def test_selecting_and_joining():
    records = pickle.loads(pickle.dumps(Records.of(PAYLOADS)))
    assert (records[-1], records.nbytes) == (PAYLOADS[-1], sum(map(len, PAYLOADS)))
    assert records.take([]).to_arrow().to_pylist() == list(Records.concat([])) == []
    parts = [records.take([99, 1, 1]), Records.of([b"x"]), records[4:6], records[:0]]
    assert list(Records.concat(parts)) == [b"99", b"1", b"1", b"x", b"4444", b"55555"]


def test_what_is_not_bytes_is_refused():
    with pytest.raises(UsageError, match="must be bytes"):
        Records.of(["text"])
    with pytest.raises(UsageError, match="null"):
        Records.from_arrow(pa.array([b"a", None]))
