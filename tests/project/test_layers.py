import ast
import subprocess
import sys
import tomllib

import pytest

from support import ROOT

LAYERS = ["records", "features", "pipelines", "builders", "toolkit"]


def layers_imported_by(file):
    package = ["recordloom", *file.relative_to(ROOT).parts[:-1]]
    if package[1] == "toolkit":
        del package[1]
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            modules = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            base += node.module.split(".") if node.module else []
            modules = [[*base, alias.name] for alias in node.names]
        else:
            continue
        for first, second, *_ in ([*module, ""] for module in modules):
            if first == "recordloom":
                yield second if second in LAYERS else "toolkit"


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    found = {(str(f), used) for f in (ROOT / layer).rglob("*.py") for used in layers_imported_by(f)}
    assert {used for _, used in found} == set(allowed), [p for p in found if p[1] not in allowed]


def test_every_subpackage_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {f.parent.relative_to(ROOT) for layer in LAYERS for f in (ROOT / layer).rglob("*.py")}
    names = {".".join(["recordloom", *f.parts]).replace(".toolkit", "") for f in folders}
    assert names == set(listed)


def test_importing_loads_nothing_heavy():
    script = "import sys, recordloom; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {
        "tensorflow",
        "tensorflow_datasets",
        "pandas",
        "apache_beam",
        "PIL",
        "fsspec",
        "jinja2",
    }
    assert "numpy" in loaded
    assert heavy.isdisjoint(loaded)
