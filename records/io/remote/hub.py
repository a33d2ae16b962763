"""Files on the Hugging Face Hub, whose API allows few calls."""

from __future__ import annotations

import importlib
from typing import Any

from ..retries import StatusError
from ..stat import Stat
from ..threads import ProcessLock
from .event_loop import in_thread
from .objects import Body, RemoteObject, byte_range, part_of

_TIMEOUT_SECONDS = 60
# Each thread has a file system of its own, which would ask the API all over again.
_first_clients: dict[tuple[str, Any], Any] = {}
_asking = ProcessLock()


class HubObject(RemoteObject):
    """A file read from its download address, with the Hub's own session and token."""

    def _download(self, headers: dict[str, str]) -> Any:
        utils = importlib.import_module("huggingface_hub.utils")
        with _asking:
            fs = _first_clients.setdefault((self._fs.endpoint, self._fs.token), self._fs)
            url = fs.url(self._path)
        headers |= {"Accept-Encoding": "identity", **utils.build_hf_headers(token=fs.token)}
        answer = utils.get_session().get(url, headers=headers, timeout=_TIMEOUT_SECONDS)
        if answer.status_code == 404:
            raise FileNotFoundError(self._path)
        if answer.status_code >= 300:
            told = (answer.headers.get(name, "") for name in ("X-Error-Message", "Retry-After"))
            raise StatusError(answer.status_code, *told)
        return answer

    async def _stat(self) -> Stat:
        try:
            return (await self._get(0, 1, None))[1]
        except StatusError as error:
            if error.status != 416:
                raise
            return Stat(0, "")

    async def _read(self) -> bytes:
        return bytes((await in_thread(self._download, {})).content)

    async def _get(self, start: int, stop: int, version: Stat | None) -> tuple[Body, Stat]:
        # The Hub redirects to a server with other tags, so the tag is compared in the answer.
        answer = await in_thread(self._download, {"Range": byte_range(start, stop)})
        extent, tag = answer.headers.get("Content-Range"), answer.headers.get("ETag", "")
        return part_of(answer.content, start, stop, extent, tag)
