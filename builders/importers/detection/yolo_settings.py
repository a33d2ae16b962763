"""The files that give a YOLO dataset its classes and splits: Ultralytics's YAML, or Darknet's."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....records.errors import SourceError, UsageError
from ....records.optional_imports import import_extra
from ...messages import brief, some
from ..columns.bare_names import bare_name
from ..folders.scan import Listing, split_of_folder
from ..open_text import first_bytes, numbered_lines, open_text

MOST_CLASSES = 100_000
_NAMES_FILE = re.compile(r".*\.names|_darknet\.labels|classes\.txt|labels\.txt", re.IGNORECASE)
_MARKS = {
    ".yaml": rb"""(^|[{,])\W*(names|nc)["']?\s*:""",
    ".yml": rb"""(^|[{,])\W*(names|nc)["']?\s*:""",
    ".data": rb"^\W*(names|classes)\s*=",
}


@dataclass
class YoloSettings:
    """What is said of a dataset, beside its pictures and labels.

    Attributes:
        file: The YAML or `.data` file, if there is one.
        root: What the paths of the splits start from, as it is written.
        splits: For each split, its folders and lists of pictures, as they are written.
        keypoints: The number of each object's keypoints, and of the values of one.
        files: All that were read.
    """

    file: Path | None = None
    names: list[str] | None = None
    root: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)
    keypoints: tuple[int, int] | None = None
    files: list[Path] = field(default_factory=list)


def is_settings_file(path: Path) -> bool:
    """Whether a file is Ultralytics's `data.yaml` or Darknet's `obj.data`, under any name."""
    mark = _MARKS.get(path.suffix.lower())
    return bool(mark and re.search(mark, first_bytes(path, 1 << 16), re.MULTILINE))


def is_names_file(path: Path) -> bool:
    """Whether a file is called as lists of YOLO's classes are."""
    return _NAMES_FILE.fullmatch(path.name) is not None


def settings_of(listing: Listing, file: Path | None, encoding: str) -> YoloSettings:
    """The settings in `file`, or else those that the folder has."""
    file = file or _only_settings_file(listing)
    settings, count, names_file = YoloSettings(file, files=[file] if file else []), None, ""
    if file and file.suffix.lower() == ".data":
        content = _read_darknet(file, encoding)
        count, names_file = content.get("classes"), content.get("names", "")
        settings.splits = _splits_in(content, file)
    elif file:
        content = _read_yaml(file, encoding)
        count, settings.root = content.get("nc"), str(content.get("path", ""))
        settings.splits = _splits_in(content, file)
        settings.keypoints = _keypoints(content.get("kpt_shape"), file)
        if isinstance(names := content.get("names"), str):
            names_file = names
        elif names is not None:
            settings.names = _names_in_order(names, file)
    if settings.names is None:
        _add_names_from_files(settings, listing, names_file, encoding)
    if count is not None:
        if not re.fullmatch(r"\d{1,6}", str(count)) or int(count) > MOST_CLASSES:
            raise SourceError(f"{file}: expected a number of classes, found {brief(count)}")
        if settings.names is None:
            settings.names = list(map(str, range(int(count))))
        elif len(settings.names) != int(count):
            raise SourceError(
                f"{file}: there are {count} classes, but {len(settings.names)} names: "
                f"{some(settings.names)}"
            )
    return settings


def _only_settings_file(listing: Listing) -> Path | None:
    found = list(filter(is_settings_file, listing.files))
    ranks = {path: (len(path.parts), path.suffix == ".data", path.stem != "data") for path in found}
    if len(best := [path for path in found if ranks[path] == min(ranks.values())]) > 1:
        raise UsageError(f"{some(map(str, best))} each describe a dataset; name the one to import")
    return best[0] if best else None


def _read_yaml(path: Path, encoding: str) -> dict[str, Any]:
    yaml = import_extra("yaml", "yolo")

    # This base keeps every value as text, so that a class called "no" stays that.
    class Loader(yaml.BaseLoader):  # type: ignore[misc,name-defined]
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key.value, str)):
                if key.value in seen:
                    reason = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=reason, problem_mark=key.start_mark)
                seen.add(key.value)
            return super().construct_mapping(node, deep)

    with open_text(path, encoding) as file:
        try:
            content = yaml.load(file, Loader)
        except (yaml.YAMLError, RecursionError) as error:
            mark, reason = getattr(error, "problem_mark", None), getattr(error, "problem", error)
            line = f", line {mark.line + 1}" if mark else ""
            raise SourceError(f"{path}{line}: this is not YAML: {reason}") from None
    if not isinstance(content, dict):
        raise SourceError(f"{path}: expected keys such as 'names', found {brief(content)}")
    return {key: value for key, value in content.items() if value not in ("", "null", "~", "None")}


def _read_darknet(path: Path, encoding: str) -> dict[str, Any]:
    content = {}
    for where, line in numbered_lines(path, encoding):
        key, sign, value = line.partition("=")
        if line.startswith(("#", ";")):
            continue
        if not sign:
            raise SourceError(f"{where}: expected KEY = VALUE, found {brief(line)}")
        content[key.strip()] = value.strip()
    # In this file, "eval" names a metric.
    return {key: value for key, value in content.items() if value and key != "eval"}


def _splits_in(content: dict[str, Any], path: Path) -> dict[str, list[str]]:
    splits = {}
    for key, value in content.items():
        is_known = split_of_folder(key) is not None
        if is_known or value in (f"images/{key}", f"{key}.txt"):
            entries = value if isinstance(value, list) else [value]
            if not all(isinstance(entry, str) for entry in entries):
                raise SourceError(f"{path}: {key!r} must name folders or lists, not {brief(value)}")
            splits[key.lower() if is_known and key.isalpha() else key] = entries
    # Ultralytics demands these two keys, so each may only be another name for some split.
    for key in ("val", "train"):
        if any(entries == splits.get(key) for other, entries in splits.items() if other != key):
            del splits[key]
    return splits


def _keypoints(shape: Any, path: Path) -> tuple[int, int] | None:
    if shape is None:
        return None
    if not (isinstance(shape, list) and re.fullmatch(r"\d{1,6} [23]", " ".join(map(str, shape)))):
        raise SourceError(f"{path}: 'kpt_shape' must be like [17, 3], found {brief(shape)}")
    return int(shape[0]), int(shape[1])


def _names_in_order(names: Any, path: Path) -> list[str]:
    if isinstance(names, dict):
        if absent := [at for at in range(len(names)) if str(at) not in names]:
            raise SourceError(f"{path}: 'names' must count from 0, and has no class {absent[0]}")
        names = [names[str(at)] for at in range(len(names))]
    for at, name in enumerate(names):
        if not isinstance(name, str) or not name:
            raise SourceError(f"{path}: the name of class {at} must be text, found {brief(name)}")
    return list(names)


def _add_names_from_files(
    settings: YoloSettings, listing: Listing, written: str, encoding: str
) -> None:
    """Each split's folder may have a copy of the names."""
    wanted = bare_name(written)
    files = [path for path in listing.files if path.name == wanted]
    files = files or list(filter(is_names_file, listing.files))
    if written and not files:
        raise SourceError(f"{settings.file}: there is no file of names {brief(written)}")
    for path in files:
        names = _read_names(path, encoding)
        if settings.names not in (None, names):
            raise SourceError(f"{files[0]} and {path} list different classes; make them the same")
        settings.names = names
    settings.files += files


def _read_names(path: Path, encoding: str) -> list[str]:
    with open_text(path, encoding) as file:
        names = [line.strip() for line in file]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise SourceError(f"{path} is empty; list the classes in it, one a line")
    if "" in names:
        raise SourceError(
            f"{path}, line {names.index('') + 1}: the line is empty, and tools differ on whether "
            "that is a class; remove it, or give the class a name"
        )
    return names
