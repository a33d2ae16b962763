import pytest

from recordloom.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, checks its exit code, and returns its output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ending.value.code == code, err
        assert (out + err).replace("\n", "").isprintable()
        return out, err

    return run


@pytest.fixture(scope="session")
def pets_with_media(tmp_path_factory):
    from support.browsing import write_pets

    return write_pets(tmp_path_factory.mktemp("pets") / "data")
