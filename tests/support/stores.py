"""Object stores on loopback, each behind a `Proxy`.

    with serving("gs") as store:
        rl.write(f"{store.url}/pets", ..., storage_options=store.options)
        store.proxy.fail(503, "tfrecord", times=2)

Every client gets its endpoint, and dummy or anonymous credentials, in `options`.
"""

import asyncio
import contextlib
import dataclasses
import gzip
import logging
import os
import re
import urllib.parse
from pathlib import Path

from support.light_store import LightStore
from support.proxy import Answer, Proxy, forwarding

# Left to themselves, the clients look for a cloud's metadata server, and gcsfs asks about each
# bucket over gRPC. It reads that setting when it is imported.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    GCSFS_NO_TELEMETRY="true",
    NO_GCE_CHECK="true",
)


@dataclasses.dataclass
class Store:
    url: str  # Of an empty bucket.
    options: dict
    proxy: Proxy
    light: LightStore | None = None

    @property
    def fs(self):
        import fsspec

        fs = fsspec.url_to_fs(self.url, **self.options)[0]
        fs.invalidate_cache()
        return fs

    def put(self, name, content):
        if self.light:
            self.light.put(name, content)
        else:
            self.fs.pipe_file(f"{self.url}/{name}", content)

    def remove(self, name):
        if self.light:
            del self.light.objects[name]
        else:
            self.fs.rm_file(f"{self.url}/{name}")

    def upload(self, folder, name):
        """Copies a local folder's files under `name`, resets the proxy, and gives their URL."""
        for path in sorted(Path(folder).rglob("*")):
            if path.is_file():
                self.put(f"{name}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        self.proxy.reset()
        return f"{self.url}/{name}"


def address(protocol, endpoint, bucket):
    """A bucket's URL, and the storage options that reach it at `endpoint`."""
    if protocol == "s3":
        options = {"key": "test", "secret": "test", "client_kwargs": {"region_name": "us-east-1"}}
        return f"s3://{bucket}", {**options, "endpoint_url": endpoint}
    if protocol == "gs":
        return f"gs://{bucket}", {"token": "anon", "project": "test", "endpoint_url": endpoint}
    return f"{endpoint}/{bucket}", {}


@contextlib.contextmanager
def serving(protocol, bucket="bucket", *, light=False):
    """Yields a `Store`: moto for "s3", gcp-storage-emulator for "gs", or plain "http".

    A `light` one, as "http" always is, is much quicker, but clients can only read it.
    """
    with contextlib.ExitStack() as stack:
        if light or protocol == "http":
            backend = objects = LightStore(bucket)
        else:
            backend, objects = stack.enter_context(_EMULATORS[protocol](bucket)), None
        proxy = stack.enter_context(Proxy(backend))
        store = Store(*address(protocol, proxy.url, bucket), proxy, objects)
        if protocol == "s3" and not objects:
            store.fs.call_s3("create_bucket", Bucket=bucket)
        proxy.reset()
        yield store


@contextlib.contextmanager
def _moto(bucket):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        yield forwarding(server.get_host_and_port()[1])
    finally:
        server.stop()


@contextlib.contextmanager
def _gcs_emulator(bucket):
    from gcp_storage_emulator.server import create_server

    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
    with create_server("127.0.0.1", 0, in_memory=True, default_bucket=bucket) as server:
        yield _Generations(server._storage, bucket, forwarding(server._api._httpd.server_port))


_EMULATORS = {"s3": _moto, "gs": _gcs_emulator}


class _Generations:
    """What Google documents and the emulator lacks.

    The emulator numbers generations, but ignores `generation` and `ifGenerationMatch` in requests,
    leaves `x-goog-generation` out of answers, and does not decompress gzip-encoded objects.
    """

    def __init__(self, storage, bucket, forward):
        self._storage, self._bucket, self._forward = storage, bucket, forward
        self._uploads = {}
        self._one_at_a_time = asyncio.Lock()

    async def __call__(self, request):
        async with self._one_at_a_time:
            query = request.query
            name, condition = self._uploads.get(query.get("upload_id")) or self._subject(request)
            found = self._storage.objects.get(self._bucket, {}).get(name, {})
            generation = found.get("generation", "0")
            if condition not in (None, generation):
                return Answer(412)
            if request.method != "POST" and query.get("generation", generation) != generation:
                return Answer(404)
            if found and query.get("alt") == "media":
                return await self._download(request, found)
            answer = await self._forward(request)
            if upload := re.search("upload_id=([^&]+)", answer.headers.get("Location", "")):
                self._uploads[urllib.parse.unquote_plus(upload[1])] = name, condition
            return answer

    def _subject(self, request):
        """The object that a request reads or makes, and the generation that it must have."""
        named = re.search(r"(?:.*To/b/[^/]+|/b/[^/]+)/o/(.+?)(?:/compose)?$", request.path)
        in_body = re.search(rb'"name": *"([^"]+)"', request.body[:2000])
        name = named[1] if named else request.query.get("name") or (in_body and in_body[1].decode())
        return name, request.query.get("ifGenerationMatch")

    async def _download(self, request, found):
        headers = {
            "x-goog-generation": found["generation"],
            "x-goog-stored-content-length": str(found["size"]),
            "x-goog-stored-content-encoding": found.get("contentEncoding") or "identity",
        }
        if found.get("contentEncoding") != "gzip":
            answer = await self._forward(request)
            return answer._replace(headers={**answer.headers, **headers})
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            answer = await self._forward(request)
            headers |= {**answer.headers, "Content-Encoding": "gzip"}
            return answer._replace(headers=headers)
        stored = self._storage.get_file(self._bucket, found["name"])
        return Answer(200, headers, gzip.decompress(stored))
