"""Web servers on loopback, in a thread of the test's own process."""

import contextlib
import functools
import threading
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer


class QuietHandler(BaseHTTPRequestHandler):
    """Logs nothing, since some tests read what is printed."""

    def log_message(self, *_):
        pass


class FolderHandler(QuietHandler, SimpleHTTPRequestHandler):
    """Serves the files of a `directory`."""


@contextlib.contextmanager
def web_server(handler=FolderHandler, **options):
    """A running server, whose address is its `url`. The options go to the handler."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, **options)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
