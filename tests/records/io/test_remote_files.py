import gzip
import pickle
import random

import pytest

from recordloom.records.errors import DatasetError, NotFoundError
from recordloom.records.io.location import Location
from recordloom.records.tfrecord.file import RecordFile
from recordloom.records.tfrecord.index import encode_index
from support.examples import framed, read_all
from support.stores import serving
from support.web import QuietHandler, web_server

PAYLOADS = [random.Random(number).randbytes(1000) for number in range(2000)]


class Handler(QuietHandler):
    def do_HEAD(self):
        body = self.server.files.get(self.path.partition("?")[0])
        if body is None:
            return self.send_error(404)
        tag, wanted = str(hash(body)), self.headers["Range"] if self.server.ranges else None
        if wanted:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            body = body[first : last + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("ETag", tag)
        if self.server.lengths:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        if body := self.do_HEAD():
            self.server.sent.append(len(body))
            self.wfile.write(body)


@pytest.fixture
def server():
    with web_server(Handler) as server:
        server.files, server.sent, server.ranges, server.lengths = {}, [], True, True
        server.url = Location(server.url)
        yield server


@pytest.mark.parametrize(("ranges", "lengths"), [(True, True), (False, True), (False, False)])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_http(server, ranges, lengths, pack):
    server.ranges, server.lengths = ranges, lengths
    server.files["/a"] = pack(framed(PAYLOADS))
    file = RecordFile(server.url / "a?signature=1")
    assert read_all(file) == PAYLOADS
    assert list(file.take([1999, 0])) == [PAYLOADS[1999], PAYLOADS[0]]
    server.files["/a"] = pack(framed(PAYLOADS[::-1]))
    with pytest.raises(DatasetError, match="has changed"):
        file.take([0])
    with pytest.raises(NotFoundError, match="/b"):
        len(RecordFile(server.url / "b"))


def test_near_records_share_a_request(server):
    server.files.update({"/a": framed(PAYLOADS), "/index": encode_index([1000] * 2000)})
    file = RecordFile(server.url / "a", index=server.url / "index")
    assert len(file) == 2000
    server.sent.clear()
    numbers = [*range(0, 100, 3), *range(1900, 2000, 3)]
    assert list(file.take(numbers)) == [PAYLOADS[number] for number in numbers]
    assert server.sent == [101_600, 101_600]


def test_s3():
    with serving("s3", "record-files") as store:
        bucket = Location(store.url, store.options)
        bucket.fs.pipe_file((bucket / "a").path, framed(PAYLOADS))
        [location] = (bucket / "*").glob()
        assert (str(location), bucket.is_dir(), location.is_dir()) == (f"{bucket}/a", True, False)
        file = pickle.loads(pickle.dumps(RecordFile(location)))
        assert read_all(file) == PAYLOADS
        assert list(file.take([1999, 0, 5])) == [PAYLOADS[number] for number in (1999, 0, 5)]
        bucket.fs.pipe_file(location.path, framed(PAYLOADS[::-1]))
        with pytest.raises(DatasetError, match="has changed"):
            file.take([0])
        bucket.fs.rm_file(location.path)
        with pytest.raises(NotFoundError):
            file.take([0])
