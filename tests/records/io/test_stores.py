"""The servers that the other tests rely on do what the real stores document."""

import pytest

from support.stores import serving


@pytest.mark.parametrize(
    ("protocol", "light"),
    [("s3", False), ("gs", False), ("s3", True), ("gs", True), ("http", True)],
)
def test_ranges_listings_and_counts(protocol, light):
    with serving(protocol, "ranges", light=light) as store:
        store.put("a/b", b"0123456789")
        store.proxy.reset()
        assert store.fs.cat_file(f"{store.url}/a/b", start=2, end=5) == b"234"
        assert (len(store.proxy.requests), store.proxy.bytes_sent()) == (1, 3)
        assert [name[-4:] for name in store.fs.ls(f"{store.url}/a/", detail=False)] == ["/a/b"]


def test_google_generations():
    with serving("gs") as store:
        fs, url = store.fs, f"{store.url}/a/b"
        store.put("a/b", b"old")
        first = f"{fs.url(url)}&generation={fs.info(url)['generation']}"
        assert fs.call("GET", first)[1] == b"old"
        with pytest.raises(FileExistsError):
            fs.pipe_file(url, b"second", mode="create")
        with pytest.raises(FileExistsError), fs.open(url, "xb") as stream:
            stream.write(b"second")
        with fs.open(url, "wb") as stream:
            stream.write(b"new")
        assert fs.cat_file(url) == b"new"
        with pytest.raises(FileNotFoundError):
            fs.call("GET", first)


def test_a_lost_answer_was_acted_on():
    with serving("s3", "lost") as store:
        fault = store.proxy.fail("lose", "lock", method="PUT")
        with pytest.raises(OSError, match=r"lock|pre-?conditions"):
            store.fs.pipe_file(f"{store.url}/lock", b"mine", mode="create")
        assert (fault.hits, store.fs.cat_file(f"{store.url}/lock")) == (1, b"mine")
