"""The product as a new user gets it: installed from the repository, with no extra."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest

from support import ROOT

PLAIN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("RECORDLOOM_CODEC", "PYTHONPATH")
}
NO_COMPILER = {"CC": "no-such-compiler", "CXX": "no-such-compiler"}
WRITE_AND_READ = """
import recordloom as rl

if __name__ == "__main__":
    rows = [{"n": n} for n in range(3000)]
    rl.write("numbers", {"train": rows}, features={"n": "int64"}, workers=2)
    assert sorted(row["n"] for row in rl.load("numbers")) == list(range(3000))
    print(rl.__file__)
"""

needs_compiler = pytest.mark.skipif(
    not importlib.util.find_spec("recordloom.records.core._native"),
    reason="the core could not be built here",
)


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("installs from a git URL, and this is not a git checkout")
    environment = tmp_path_factory.mktemp("plain")
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    install = [environment / "bin/pip", "install", "--quiet", f"git+{ROOT.as_uri()}"]
    subprocess.run(install, check=True, env=PLAIN)
    return environment / "bin"


def run(*command, cwd, **variables):
    return subprocess.run(command, cwd=cwd, env=PLAIN | variables, capture_output=True, text=True)


def succeed(*command, cwd, **variables):
    done = run(*command, cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def install_beside(scripts, package, folder, **variables):
    """Installs into `folder`, and gives the variables that make Python prefer that copy."""
    options = "--no-deps", "--no-cache-dir", "--target", folder / "site"
    succeed(scripts / "pip", "install", *options, package, cwd=folder, **variables)
    return {"PYTHONPATH": str(folder / "site")}


def write_and_read(scripts, folder, **variables):
    """What a program that uses the copy in `folder` says on the way."""
    (folder / "program.py").write_text(WRITE_AND_READ)
    done = succeed(scripts / "python", "program.py", cwd=folder, **variables)
    assert done.stdout.startswith(str(folder / "site"))
    return done.stderr


def version(scripts, folder, **variables):
    return succeed(scripts / "recordloom", "--version", cwd=folder, **variables).stdout


@needs_compiler
def test_a_git_url_gives_the_core(scripts, tmp_path):
    assert "(compiled core)" in version(scripts, tmp_path)
    assert "(reference codec)" in version(scripts, tmp_path, RECORDLOOM_CODEC="reference")
    done = run(scripts / "recordloom", "--version", cwd=tmp_path, RECORDLOOM_CODEC="fast")
    assert "RECORDLOOM_CODEC must be 'compiled' or 'reference'" in done.stderr


@needs_compiler
def test_an_sdist_gives_a_wheel_that_needs_no_compiler(scripts, tmp_path):
    succeed("git", "clone", ROOT, "clone", cwd=tmp_path)
    succeed(scripts / "pip", "install", "build", cwd=tmp_path)
    # This builds the sdist, and then the wheel from that alone.
    succeed(scripts / "python", "-m", "build", "--outdir", "dist", "clone", cwd=tmp_path)
    (wheel,) = tmp_path.glob("dist/*.whl")
    copy = install_beside(scripts, wheel, tmp_path, **NO_COMPILER)
    assert "(compiled core)" in version(scripts, tmp_path, **copy)
    assert "slower" not in write_and_read(scripts, tmp_path, **copy)


def test_without_a_compiler_the_reference_codec_runs_and_says_so_once(scripts, tmp_path):
    copy = install_beside(scripts, f"git+{ROOT.as_uri()}", tmp_path, **NO_COMPILER)
    assert "(reference codec)" in version(scripts, tmp_path, **copy)
    assert write_and_read(scripts, tmp_path, **copy).count("slower") == 1
    command = scripts / "recordloom", "--version"
    assert not succeed(*command, cwd=tmp_path, RECORDLOOM_CODEC="reference", **copy).stderr
    assert "_native" in run(*command, cwd=tmp_path, RECORDLOOM_CODEC="compiled", **copy).stderr


def test_an_install_can_insist_on_the_core(scripts, tmp_path):
    command = scripts / "pip", "wheel", "--no-deps", "--no-cache-dir", f"git+{ROOT.as_uri()}"
    done = run(*command, cwd=tmp_path, RECORDLOOM_CODEC="compiled", **NO_COMPILER)
    assert done.returncode and "no-such-compiler" in done.stdout + done.stderr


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
