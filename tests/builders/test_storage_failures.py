"""A media file that does not exist is a bad example. One that cannot be fetched is not."""

import errno
import io
import socket

import fsspec
import numpy as np
import PIL.Image
import pyarrow as pa
import pytest

from recordloom import features as F
from recordloom.builders import Builder, build, write
from recordloom.records.errors import BuildError, DataWarning
from support.media import saved
from support.web import QuietHandler, web_server

FEATURES = {"image": F.Image()}
PNG = saved(np.zeros((2, 2, 3), np.uint8))


class Handler(QuietHandler):
    def do_GET(self):
        status = int(self.path.split("/")[1])
        if status != 200:
            return self.send_error(status)
        self.send_response(200)
        self.send_header("Content-Length", str(len(PNG)))
        self.end_headers()
        self.wfile.write(PNG[:20] if self.path.endswith("cut") else PNG)


@pytest.fixture(scope="module")
def url():
    with web_server(Handler) as server:
        yield server.url


def write_images(path, images, **options):
    rows = [{"image": image} for image in images]
    return write(path / "out", {"train": rows}, features=FEATURES, skip_bad=5, **options)


@pytest.mark.parametrize("name", ["401", "403", "429", "500", "503", "200/cut"])
def test_a_failing_server_stops_the_write(tmp_path, url, name):
    with pytest.raises(BuildError, match=f"'train', example 1: {url}/{name} cannot be read"):
        write_images(tmp_path, [f"{url}/200", f"{url}/{name}"])
    assert not list(tmp_path.iterdir())


def test_so_does_one_that_holds_an_archive(tmp_path, url):
    with pytest.raises(BuildError, match="not a bad example"):
        write_images(tmp_path, [f"zip://a.png::{url}/403"])


def test_a_refused_connection_stops_the_write(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(BuildError, match="not a bad example"):
            write_images(tmp_path, [f"http://127.0.0.1:{deaf.getsockname()[1]}/a.png"])


def test_workers_do_not_skip_it_either(tmp_path, url):
    table = pa.table({"image": [f"{url}/200", f"{url}/403"]})
    with pytest.raises(BuildError, match="403"):
        write(tmp_path / "a", {"train": table}, features=FEATURES, skip_bad=5, workers=2)

    class Pictures(Builder):
        features = {"image": F.Image()}  # noqa: RUF012

        def splits(self):
            return {"train": [f"{url}/200", f"{url}/503"]}

        def examples(self, address):
            yield address, {"image": address}

    with pytest.raises(BuildError, match="503"):
        build(Pictures(), tmp_path / "b", skip_bad=5, workers=2)


FAILURES = [
    OSError(errno.EIO, "Input/output error"),
    OSError(errno.EMFILE, "Too many open files"),
    PermissionError(errno.EACCES, "Permission denied"),
    TimeoutError(),
    ValueError("Bad Request: invalid credentials"),
    MemoryError(),
]


@pytest.mark.parametrize("failure", FAILURES, ids=repr)
@pytest.mark.parametrize("given", ["file object", "url"])
def test_a_read_that_fails_stops_the_write(tmp_path, monkeypatch, failure, given):
    def fail(*_):
        raise failure

    class Failing(io.RawIOBase):
        read = fail

    monkeypatch.setattr(fsspec.get_filesystem_class("memory"), "cat_file", fail)
    with pytest.raises(MemoryError if isinstance(failure, MemoryError) else BuildError):
        write_images(tmp_path, [PNG, Failing() if given == "file object" else "memory://a.png"])


def test_files_that_do_not_exist_are_skipped(tmp_path, url):
    absent = [f"{url}/404", f"{url}/410", tmp_path / "no.png", "n" * 5000, "memory://no.png"]
    with pytest.warns(DataWarning, match="skipped 5 bad"):
        result = write_images(tmp_path, [*absent, f"{url}/200"])
    assert result.written == {"train": 1}


def test_a_lazy_picture_whose_read_fails_stops_the_write(tmp_path):
    class Failing(io.BytesIO):
        is_broken = False

        def read(self, *size):
            if self.is_broken:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(*size)

    picture = PIL.Image.open(file := Failing(PNG))
    file.is_broken = True
    with pytest.raises(BuildError, match="Input/output error"):
        write(tmp_path / "d", {"train": [{"image": picture}]}, features=FEATURES, skip_bad=5)
