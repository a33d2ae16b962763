"""The files in which TFDS keeps class names, one name a line."""

from __future__ import annotations

import collections
import json
import re
from collections.abc import Callable, Sequence

from ...records.errors import DatasetError
from ...records.metadata.dataset_info import inside
from ..connectors.class_label import names_in
from ..inputs.check_level import warn_once
from .json_nodes import Node, walk

_MAX_FILE_NAME_BYTES = 200


def label_file_name(keys: Sequence[str]) -> str | None:
    """The file for the feature under `keys`, or None if no file in the directory can be it."""
    name = "-".join(key.replace("/", ".") for key in keys) + ".labels.txt"
    # Globs for shards must not match the file, and a backslash starts a folder on Windows.
    if ".tfrecord" in name or "\\" in name or len(name.encode()) > _MAX_FILE_NAME_BYTES:
        return None
    try:
        return inside(name)
    except DatasetError:
        return None


def move_names_to_files(root: Node) -> tuple[dict[str, str], list[str]]:
    """Takes the class names out of every node.

    Returns:
        The text of each label file by its name, and notes on the names that TFDS will not see.
    """
    labelled = [(keys, node.pop("names")) for keys, node in walk(root) if "names" in node]
    # Some file systems take two names that differ only in case for the same file.
    claims = collections.defaultdict(set)
    for keys, names in labelled:
        claims[str(label_file_name(keys)).casefold()].add(tuple(names or ()))
    files, notes = {}, []
    for keys, names in labelled:
        if not names:
            continue
        file, where = label_file_name(keys), f"feature {'/'.join(keys)!r}"
        if file is None:
            notes.append(f"{where}: TFDS sees class numbers only, as no file can have this name")
        elif len(claims[file.casefold()]) > 1:
            notes.append(f"{where}: TFDS sees class numbers only, as two features share {file}")
        else:
            lines = _as_lines(names)
            files[file] = "".join(f"{line}\n" for line in lines)
            if quoted := [line for name, line in zip(names, lines, strict=True) if line != name]:
                notes.append(
                    f"{where}: a label file cannot hold every class name, so TFDS sees "
                    f"{len(quoted)} of them in quotes, such as {quoted[0]}"
                )
    return files, notes


def _as_lines(names: Sequence[str]) -> list[str]:
    """One line for each name, so that no class moves to another's index."""
    taken, lines = set(names), []
    for name in names:
        line = name
        if not name or name != name.strip() or re.search("[\r\n\ud800-\udfff]", name):
            while line in taken:
                line = json.dumps(line)
            taken.add(line)
        lines.append(line)
    return lines


def stored_names(
    keys: Sequence[str], count: int | None, read_text: Callable[[str], str | None]
) -> list[str] | None:
    """The names of the `count` classes of the feature under `keys`, if its label file has them."""
    file = label_file_name(keys)
    text = None if file is None else read_text(file)
    if text is None:
        return None
    as_tfds_reads = names_in(text.removeprefix("\ufeff"))
    # TFDS writes empty names and then skips them, which shifts every later class.
    as_written = text.removesuffix("\n").split("\n")
    for names in (as_tfds_reads, as_written):
        if len(names) == len(set(names)) == (count or len(names)):
            return names or None
    warn_once(f"{file} does not hold {count} different names, so its classes have numbers only")
    return None
