"""Listening on this machine only, and answering no other site."""

from __future__ import annotations

import errno
import logging
import socket
from typing import Any
from urllib.parse import urlsplit

import flask
import waitress

from ..records.errors import UsageError

HOST = "127.0.0.1"
DEFAULT_PORT = 8642
# Any port will do, since `ssh -L` may forward another.
_OWN_HOSTS = (HOST, "localhost", "::1")
_HEADERS = {
    # The report's charts and boxes are placed by style attributes.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data:; media-src 'self' data:; connect-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def listen(app: flask.Flask, port: int | None) -> Any:
    """A Waitress server that has yet to `run`. Without a port, it takes the usual or a free one."""
    try:
        listener = socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(app, 0)
        reason = (
            "another program has it" if error.errno == errno.EADDRINUSE else "it is not allowed"
        )
        raise UsageError(f"cannot listen on port {port}: {reason}; give another --port") from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    return waitress.create_server(app, sockets=[listener], threads=8, max_request_body_size=1 << 16)


def guard(app: flask.Flask) -> None:
    """Makes the app refuse what another site asks for, before it does any work."""
    app.before_request(_refusal)
    app.after_request(_with_headers)


def _refusal() -> flask.Response | None:
    request = flask.request
    # A site that points its own name at this machine still sends that name.
    if urlsplit(request.host_url).hostname not in _OWN_HOSTS:
        return flask.Response(f"Use the address {HOST}.\n", 403, mimetype="text/plain")
    if _is_from_elsewhere(request):
        return flask.make_response(flask.render_template("elsewhere.html"), 403)
    return None


def _is_from_elsewhere(request: flask.Request) -> bool:
    """A bookmark or a typed address comes from no site. Another port of this host is a site."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return True
    sources = filter(None, [request.origin, request.referrer])
    return not all(f"{source}/".startswith(request.host_url) for source in sources)


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    # Tomorrow, the same address may serve another dataset.
    response.headers.setdefault("Cache-Control", "no-cache")
    return response
