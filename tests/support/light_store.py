"""Objects in memory, served quickly to readers over S3's, Google's and plain HTTP."""

import hashlib
import itertools
import json
import re
from typing import NamedTuple
from xml.sax.saxutils import escape

from support.proxy import Answer

_TIME = "2026-01-01T00:00:00.000Z"


class Stored(NamedTuple):
    content: bytes
    generation: str
    headers: dict

    @property
    def etag(self):
        return f'"{hashlib.md5(self.generation.encode()).hexdigest()}"'


class LightStore:
    """A back end for a `Proxy`, with one bucket."""

    def __init__(self, bucket):
        self.bucket, self.objects = bucket, {}
        self._generations = itertools.count(1)

    def put(self, name, content, headers=None):
        self.objects[name] = Stored(content, str(next(self._generations)), headers or {})

    async def __call__(self, request):
        if request.method not in ("GET", "HEAD"):
            return Answer(405)
        if google := re.fullmatch(r"(?:/download)?/storage/v1/b/[^/]+/o/?(.*)", request.path):
            return self._as_google(request, google[1])
        name = request.path.removeprefix(f"/{self.bucket}").removeprefix("/")
        if "list-type" in request.query:
            return self._s3_listing(request.query)
        if stored := self.objects.get(name):
            if request.headers.get("If-Match", stored.etag) != stored.etag:
                return _s3_error(412, "PreconditionFailed")
            return download(request, stored, {"ETag": stored.etag})
        if name.endswith("/") and any(listed := self._listing({"prefix": name, "delimiter": "/"})):
            links = (f'<a href="{entry[len(name) :]}">.</a>' for part in listed for entry in part)
            return Answer(200, {"Content-Type": "text/html"}, "".join(links).encode())
        return _s3_error(404, "NoSuchKey")

    def _listing(self, query):
        """The names of the objects, and of the folders."""
        prefix, files, folders = query.get("prefix", ""), [], {}
        for name in sorted(name for name in self.objects if name.startswith(prefix)):
            first, slash, _ = name[len(prefix) :].partition("/")
            if slash and query.get("delimiter"):
                folders[f"{prefix}{first}/"] = None
            else:
                files.append(name)
        return files, list(folders)

    def _s3_listing(self, query):
        files, folders = self._listing(query)
        parts = [
            f"<Contents><Key>{escape(name)}</Key><LastModified>{_TIME}</LastModified>"
            f"<ETag>{self.objects[name].etag}</ETag>"
            f"<Size>{len(self.objects[name].content)}</Size></Contents>"
            for name in files
        ]
        parts += [f"<CommonPrefixes><Prefix>{escape(f)}</Prefix></CommonPrefixes>" for f in folders]
        parts.append(f"<KeyCount>{len(parts)}</KeyCount><IsTruncated>false</IsTruncated>")
        return Answer(200, {}, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())

    def _as_google(self, request, name):
        if not name:
            files, folders = self._listing(request.query)
            return _json({"items": [*map(self._resource, files)], "prefixes": folders})
        stored, query = self.objects.get(name), request.query
        if not stored or query.get("generation", stored.generation) != stored.generation:
            return Answer(404)
        if query.get("ifGenerationMatch", stored.generation) != stored.generation:
            return Answer(412)
        if query.get("alt") != "media":
            return _json(self._resource(name))
        return download(request, stored, {"x-goog-generation": stored.generation})

    def _resource(self, name):
        content, generation, _ = self.objects[name]
        times = {"updated": _TIME, "timeCreated": _TIME}
        return {"name": name, "size": str(len(content)), "generation": generation, **times}


def download(request, stored, headers):
    """The object, or the range of it that is asked for."""
    content, headers = memoryview(stored.content), {**headers, **stored.headers}
    if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))):
        return Answer(200, {**headers, "Content-Length": str(len(content))}, content)
    start = int(wanted[1])
    if not (part := content[start : int(wanted[2] or len(content)) + 1]):
        return _s3_error(416, "InvalidRange")
    headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
    return Answer(206, headers, part)


def _json(value):
    return Answer(200, {"Content-Type": "application/json"}, json.dumps(value).encode())


def _s3_error(status, code):
    body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
    return Answer(status, {"Content-Type": "application/xml"}, body.encode())
