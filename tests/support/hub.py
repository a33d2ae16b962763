"""The part of the Hugging Face Hub that its file system reads, on loopback."""

import contextlib
import json

import pytest

from support.light_store import LightStore, download
from support.proxy import Answer, Proxy
from support.stores import Store

_REPOSITORY = "datasets/owner/data"


class _Hub(LightStore):
    async def __call__(self, request):
        path = request.path
        if path.startswith(f"/api/{_REPOSITORY}/tree/main"):
            folder = path.partition("/tree/main")[2].strip("/")
            files, folders = self._listing({"prefix": folder and f"{folder}/", "delimiter": "/"})
            listed = [{"type": "directory", "path": name[:-1], "oid": "0"} for name in folders]
            listed += [
                {"type": "file", "path": name, "oid": "0", "size": len(self.objects[name].content)}
                for name in files
            ]
            if listed:
                return Answer(200, {}, json.dumps(listed).encode())
        elif path.startswith(f"/api/{_REPOSITORY}"):
            return Answer(200, {}, b'{"id": "owner/data"}')
        elif (name := path.partition("/resolve/main/")[2]) in self.objects:
            return Answer(302, {"Location": f"/cdn/{name}"})
        elif stored := self.objects.get(path.removeprefix("/cdn/")):
            return download(request, stored, {"ETag": stored.etag})
        return Answer(404, {"X-Error-Code": "EntryNotFound"})


@contextlib.contextmanager
def serving_hub():
    """Yields a `Store` for one repository."""
    from huggingface_hub import constants, get_session

    with Proxy(hub := _Hub("")) as proxy, pytest.MonkeyPatch.context() as patch:

        def stay_on_loopback(request):
            assert str(request.url).startswith(f"{proxy.url}/"), request.url

        session = get_session()
        hooks = [stay_on_loopback, *session.event_hooks["request"]]
        patch.setitem(session.event_hooks, "request", hooks)
        # The client makes addresses from both of these, whatever its `endpoint`.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, proxy.url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr(constants, "ENDPOINT", proxy.url)
        patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield Store(f"hf://{_REPOSITORY}", {"endpoint": proxy.url, "token": False}, proxy, hub)
