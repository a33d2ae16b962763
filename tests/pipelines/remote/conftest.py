import itertools

import pytest

import recordloom as rl
from support.buckets import write_padded
from support.stores import serving

_names = itertools.count()


@pytest.fixture(scope="package")
def local(tmp_path_factory):
    """400 records of 1 KB in 8 shards."""
    return write_padded(tmp_path_factory.mktemp("small") / "data", range(400), num_shards=8)


@pytest.fixture(scope="package")
def large(tmp_path_factory):
    """120 records of 100 KB in 2 shards, each of which takes several requests."""
    path = tmp_path_factory.mktemp("large") / "data"
    return write_padded(path, range(120), record_bytes=100_000, num_shards=2)


class Bucket:
    """A store in which each upload gets a new name."""

    def __init__(self, store):
        self.store, self.proxy = store, store.proxy

    def upload(self, folder):
        self.name = f"upload{(number := next(_names))}"
        # What an earlier test began to read ahead may still arrive.
        self.proxy.ignored = rf"upload(?!{number}\b)\d"
        self.url = self.store.upload(folder, self.name)
        return self

    def replace(self, folder):
        self.store.upload(folder, self.name)

    def load(self, *split, **options):
        return rl.load(self.url, *split, storage_options=self.store.options, **options)


@pytest.fixture(scope="package", params=["s3", "gs", "http"])
def bucket(request):
    with serving(request.param, light=True) as store:
        yield Bucket(store)


@pytest.fixture(scope="package", params=["s3", "gs"])
def emulated(request):
    with serving(request.param, "emulated") as store:
        yield Bucket(store)


@pytest.fixture(scope="package")
def web():
    with serving("http") as store:
        yield Bucket(store)
