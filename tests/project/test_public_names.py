"""Programs depend on these names, arguments and flags, so they may grow but not change.

After adding one, write the list anew with `python tests/project/test_public_names.py`.
"""

import dataclasses
import enum
import functools
import importlib
import inspect
import re
from pathlib import Path

from recordloom.cli import recordloom as command_line
from recordloom.features.connector_options import CommonOptions
from recordloom.pipelines.order.options import OrderOptions
from recordloom.pipelines.output.batch_shape import ShapeOptions

PINNED = Path(__file__).with_name("public_names.txt")
MODULES = ["", ".features", ".features.elements", ".features.media", ".transforms", ".testing"]

# The steps of the walk through nested connectors, which only the package itself calls.
INNER_STEPS = {
    "changes_when_read",
    "columns_of",
    "decode_batch",
    "decode_batch_tf",
    "finish_example_tf",
    "from_stored",
    "layout",
    "root_layout",
    "snapshot_all",
    "stored_kinds",
    "to_stored",
    "with_feature",
}


def signature_of(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r" at 0x\w+", "", text)


def is_ours(kind):
    return kind.__module__.startswith("recordloom")


def lines_of_class(name, kind, public):
    bases = [base for base in kind.__mro__[1:] if base in public or not is_ours(base)]
    names = [
        base.__name__ for base in bases[:-1] if base.__module__ == "builtins" or base in public
    ]
    yield f"class {name}({', '.join(names)})"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
        return
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{f.name}" for f in dataclasses.fields(kind) if f.name[0] != "_")
    inherited = {ancestor for base in bases for ancestor in base.__mro__}
    for owner in reversed([base for base in kind.__mro__ if base not in inherited]):
        for member, value in vars(owner).items():
            is_constructor = member == "__init__" and not dataclasses.is_dataclass(kind)
            if (member[0] == "_" and not is_constructor) or member in INNER_STEPS:
                continue
            if isinstance(value, property | functools.cached_property):
                yield f"{name}.{member}"
            elif inspect.isroutine(getattr(kind, member)):
                yield f"{name}.{member}{signature_of(getattr(kind, member))}"


def public_lines():
    modules = [importlib.import_module(f"recordloom{name}") for name in MODULES]
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    classes = set(filter(inspect.isclass, found.values()))
    first_names = {}
    for name, value in found.items():
        if (first := first_names.setdefault(id(value), name)) != name:
            yield f"{name} is {first}"
        elif inspect.isclass(value):
            yield from lines_of_class(name, value, classes)
        else:
            yield name + (signature_of(value) if inspect.isfunction(value) else "")
    for options in CommonOptions, OrderOptions, ShapeOptions:
        yield from (f"{options.__name__} {name}" for name in options.__annotations__)
    for name, command in [("", command_line), *command_line.commands.items()]:
        for option in command.params:
            value = "" if getattr(option, "is_flag", False) else " VALUE"
            yield f"$ recordloom {name} {'|'.join(option.opts + option.secondary_opts)}{value}"


def test_public_names_are_as_pinned():
    assert sorted(set(public_lines())) == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(set(public_lines()))))
