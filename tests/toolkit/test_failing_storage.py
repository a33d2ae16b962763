"""Storage that fails says nothing about the data, so it is not reported as damage."""

import pytest

import recordloom as rl
from support.web import FolderHandler, web_server


class Handler(FolderHandler):
    def send_head(self):
        part, methods, status = self.server.fault
        if part in self.path and self.command in methods:
            return self.send_error(status)
        return super().send_head()


@pytest.fixture
def serve(tmp_path):
    rows = [{"n": n} for n in range(10)]
    rl.write(tmp_path / "data", {"train": rows}, features={"n": "int64"}, num_shards=2)
    with web_server(Handler, directory=tmp_path) as server:

        def serve(*fault):
            server.fault = fault
            return f"{server.url}/data/"

        yield serve


@pytest.mark.parametrize("command", [["verify"], ["repair", "--out=out"], ["show", "--out=a.html"]])
@pytest.mark.parametrize(
    "fault",
    [
        ("tfrecord-00001", "HEAD GET", 503),
        ("tfrecord-00001", "GET", 403),
        ("dataset_info.json", "GET", 500),
    ],
)
def test_a_failure_of_storage_ends_the_command(run, serve, tmp_path, command, fault):
    out, err = run(*command, serve(*fault), code=3)
    assert not out and str(fault[-1]) in err and "repair" not in err
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_shard_that_is_gone_is_still_reported(serve, tmp_path):
    url = serve("tfrecord-00001", "HEAD GET", 404)
    assert [problem.reason for problem in rl.verify(url).problems] == ["this shard is missing"]
    assert rl.repair(url, tmp_path / "out").lost == 5
