import re
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest

from recordloom.browse.session import Session
from support.browsing import app_of


def test_the_command_prints_its_address_and_stops_at_ctrl_c(pets_with_media):
    options = [pets_with_media, "--port", "0", "--split", "test"]
    command = [sys.executable, "-m", "recordloom", "browse", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/\S*", process.stdout.readline())[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert "of 2 examples" in " ".join(opener.open(address).read().decode().split())
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_wrong_options(run, pets_with_media):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        _, said = run("browse", pets_with_media, "--port", port, code=2)
    assert f"port {port}: another program has it" in said
    assert "one of the splits" in run("browse", pets_with_media, "--split", "dev", code=2)[1]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:80"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "null"},
        {"Origin": "http://localhost:81"},
        {"Referer": "http://localhost.example/"},
    ],
)
def test_other_sites_are_refused_before_any_work(pets_with_media, monkeypatch, headers):
    client = app_of(pets_with_media).test_client()
    for method in ("scan", "read", "report"):
        monkeypatch.delattr(Session, method)
    for url in ("/?where=true", "/progress", "/summary", "/download/record?index=0"):
        response = client.get(url, headers=headers)
        assert response.status_code == 403 and "pets" not in response.text
    assert client.post("/restart", headers=headers).status_code == 403


def test_bookmarks_open_and_pages_run_only_their_own_script(pets_with_media):
    client = app_of(pets_with_media).test_client()
    response = client.get("/", headers={"Sec-Fetch-Site": "none", "Host": "127.0.0.1:9"})
    assert response.status_code == 200
    assert "script-src 'self';" in response.headers["Content-Security-Policy"]
    assert response.headers["X-Content-Type-Options"] == "nosniff"
