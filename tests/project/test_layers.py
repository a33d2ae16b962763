import ast
import graphlib
import subprocess
import sys
import tomllib

import pytest

from support import ROOT

LAYERS = ["records", "features", "pipelines", "builders", "toolkit"]


def module_of(file):
    """The parts of a source file's dotted name."""
    parts = file.relative_to(ROOT).with_suffix("").parts
    return ("recordloom", *(part for part in parts if part not in ("toolkit", "__init__")))


FILES = {module_of(f): f for layer in LAYERS for f in (ROOT / layer).rglob("*.py")}


def nodes_that_run(node):
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


def modules_imported_by(file, walk=ast.walk):
    """Our modules that a file names, at its top or in a function."""
    package = module_of(file.with_name("__init__.py"))
    for node in walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            names = [tuple(alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            names = [(*base, alias.name) for alias in node.names]
        else:
            continue
        yield from (
            name if name in FILES else name[:-1] for name in names if name[0] == "recordloom"
        )


def layers_imported_by(file):
    return {FILES[module].relative_to(ROOT).parts[0] for module in modules_imported_by(file)}


def modules_run_by(module):
    """What a module imports, and the packages that Python enters on the way there."""
    for imported in modules_imported_by(FILES[module], nodes_that_run):
        yield imported
        packages = (imported[:length] for length in range(1, len(imported)))
        yield from (package for package in packages if module[: len(package)] != package)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    found = {(str(f), used) for f in (ROOT / layer).rglob("*.py") for used in layers_imported_by(f)}
    assert {used for _, used in found} == set(allowed), [p for p in found if p[1] not in allowed]


def test_no_modules_import_each_other_in_a_circle():
    imports = {".".join(module): set(map(".".join, modules_run_by(module))) for module in FILES}
    # A circle raises CycleError, which lists its modules.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("recordloom.records.errors") < order.index("recordloom")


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
