"""The product as a new user gets it: installed from the repository, with no extra."""

import re
import subprocess
import sys

import pytest

from support import ROOT


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("installs from a git URL, and this is not a git checkout")
    environment = tmp_path_factory.mktemp("plain")
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    install = [environment / "bin/pip", "install", "--quiet", f"git+{ROOT.as_uri()}"]
    subprocess.run(install, check=True)
    return environment / "bin"


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_writing_and_numpy_reading_need_no_tensorflow(scripts, tmp_path):
    assert run(scripts / "python", "-c", "import tensorflow", cwd=tmp_path).returncode != 0
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/start.md").read_text(), re.M | re.S)
    done = run(scripts / "python", "-c", "\n".join(blocks), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for command in ["info"], ["cat"], ["verify"], ["show", "--out", "pets.html"]:
        done = run(scripts / "recordloom", *command, "pets", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    script = "import recordloom; recordloom.load('pets').as_tf(2)"
    assert 'pip install ".[tf]"' in run(scripts / "python", "-c", script, cwd=tmp_path).stderr


@pytest.mark.parametrize("folder", ["features", "records", "builders", "pipelines", "toolkit"])
def test_only_recordloom_is_importable(scripts, tmp_path, folder):
    done = run(scripts / "python", "-c", f"import recordloom, {folder}", cwd=tmp_path)
    assert f"No module named '{folder}'" in done.stderr
