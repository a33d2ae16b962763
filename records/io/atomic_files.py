"""The file operations that writing needs, alike on a local disk and in an object store."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from .location import Location


def create(location: Location) -> Any:
    """Opens a file for writing, making its folder if need be."""
    _make_folder_of(location)
    return location.open("wb")


@contextlib.contextmanager
def replacing(
    location: Location, *, durable: bool = False, via: Location | None = None
) -> Iterator[Any]:
    """Opens a file that appears only once it is closed; a local one, only on a clean exit.

    Args:
        location: The file.
        durable: Whether its bytes must be on the disk before it appears.
        via: The folder that holds it meanwhile, if not its own.
    """
    if not location.is_local:
        with location.open("wb") as file:
            yield file
        return
    folder = os.path.dirname(location.path) if via is None else via.path
    partial = Location(folder) / f"{secrets.token_hex(8)}.partial"
    try:
        with create(partial) as file:
            yield file
        move(partial, location, durable=durable)
    except BaseException:
        remove(partial)
        raise


def put(
    location: Location, content: bytes, *, durable: bool = False, via: Location | None = None
) -> None:
    """Writes a small file in one step. The options are those of `replacing`."""
    if location.is_local:
        with replacing(location, durable=durable, via=via) as file:
            file.write(content)
    else:
        location.fs.pipe_file(location.path, content)


def json_bytes(value: Any) -> bytes:
    """The content of a JSON file."""
    return json.dumps(value, indent=1).encode() + b"\n"


def move(source: Location, target: Location, *, durable: bool = False) -> None:
    """Renames a local file, replacing any at `target`."""
    if durable:
        sync(source)
    _make_folder_of(target)
    os.replace(source.path, target.path)


def link(source: Location, target: Location) -> bool:
    """Gives a file a second name, if the file system can. Returns whether it did."""
    if not (source.is_local and target.is_local):
        return False
    _make_folder_of(target)
    try:
        os.link(source.path, target.path)
    except OSError:
        return False
    return True


def sync(location: Location) -> None:
    """Waits until a local file, or a folder's list of names, would survive a power cut."""
    if location.is_local and os.name == "posix":
        descriptor = os.open(location.path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(location: Location) -> None:
    """Removes a file, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        (os.unlink if location.is_local else location.fs.rm_file)(location.path)


def remove_tree(location: Location) -> None:
    """Removes a folder and all in it, if it is there."""
    if location.is_local:
        # A worker of a killed build may still be adding to it; the next write tries again.
        shutil.rmtree(location.path, ignore_errors=True)
        return
    fs, path = location.fs, location.path
    with contextlib.suppress(FileNotFoundError):
        if not glob.has_magic(path):
            fs.rm(path, recursive=True)
            return
        # `rm` would take `run[1]` for a pattern, and remove what belongs to `run1`.
        for file in fs.find(path):
            fs.rm_file(file)


def remove_if_empty(location: Location) -> None:
    """Removes a local folder that holds nothing. An object store has no empty folders."""
    if location.is_local:
        with contextlib.suppress(OSError):
            os.rmdir(location.path)


def names_in(location: Location) -> list[str]:
    """The names in a folder as it is now; none if there is no folder."""
    try:
        return sorted(location.entries())
    except FileNotFoundError:
        return []


def is_within(location: Location, folder: Location) -> bool:
    """Whether `location` is `folder`, or lies anywhere below it."""

    def resolved(each: Location) -> str:
        return (os.path.realpath(each.path) if each.is_local else each.absolute).rstrip("/") + "/"

    return resolved(location).startswith(resolved(folder))


def read_ranges(ranges: Sequence[tuple[Location, int, int]], into: memoryview) -> None:
    """Fills `into` with the bytes from start to stop of each file, end to end."""
    fetched = None
    if ranges and not ranges[0][0].is_local:
        locations, starts, stops = map(list, zip(*ranges, strict=True))
        paths = [location.path for location in locations]
        fetched = locations[0].fs.cat_ranges(paths, starts, stops, on_error="raise")
    for number, (location, start, stop) in enumerate(ranges):
        if fetched is None:
            with open(location.path, "rb") as file:
                file.seek(start)
                found = file.readinto(into[: stop - start])
        elif isinstance(content := fetched[number], Exception):
            raise content
        else:
            found = len(content)
            into[:found] = content
        if found != stop - start:
            raise OSError(f"{location} ends at byte {start + found}, expected at least {stop}")
        into = into[found:]


def _make_folder_of(location: Location) -> None:
    if location.is_local:
        os.makedirs(os.path.dirname(location.path), exist_ok=True)
