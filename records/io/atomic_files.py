"""The file operations that writing needs, alike on a local disk and in an object store."""

from __future__ import annotations

import contextlib
import errno
import glob
import json
import os
import pathlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .location import Location
from .uploads import Upload, request, store_errors

_CANNOT_SYNC = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


def create(location: Location) -> Any:
    """Opens a file for writing, making its folder if need be."""
    _make_folder_of(location)
    return location.open("wb") if location.is_local else Upload(location)


@contextlib.contextmanager
def replacing(
    location: Location, *, durable: bool = False, via: Location | None = None
) -> Iterator[Any]:
    """Opens a file that appears only on a clean exit.

    Args:
        location: The file.
        durable: Whether its bytes must be on the disk before it appears.
        via: The folder that holds it meanwhile, if not its own.
    """
    if not location.is_local:
        with Upload(location) as upload:
            yield upload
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
        request(location, lambda fs, path: fs.pipe_file(path, content))


def put_new(location: Location, content: bytes) -> None:
    """Writes a small file, or raises `FileExistsError` if it is there."""
    if location.is_local:
        _make_folder_of(location)
        with location.open("xb") as file:
            file.write(content)
    else:
        request(location, lambda fs, path: fs.pipe_file(path, content, mode="create"))


def json_bytes(value: Any) -> bytes:
    """The content of a JSON file."""
    return json.dumps(value, indent=1).encode() + b"\n"


def move(source: Location, target: Location, *, durable: bool = False) -> None:
    """Renames a local file, replacing any at `target`."""
    if durable:
        sync(source)
    _make_folder_of(target)
    os.replace(source.path, target.path)


def move_folder(source: Location, target: Location, key: Callable[[str], Any] = str) -> None:
    """Gives a local folder a new name.

    A mounted bucket may rename only files. They then go one by one, with their relative paths
    in the order of `key`.
    """
    try:
        os.rename(source.path, target.path)
    except OSError:
        os.mkdir(target.path)
        files = (path for path in pathlib.Path(source.path).rglob("*") if path.is_file())
        for name in sorted((file.relative_to(source.path).as_posix() for file in files), key=key):
            move(source / name, target / name)
        remove_tree(source)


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
    # Windows cannot open a folder, and syncs only a file that is open for writing.
    is_posix = os.name == "posix"
    if not location.is_local or (location.is_dir() and not is_posix):
        return
    descriptor = os.open(location.path, os.O_RDONLY if is_posix else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
    finally:
        os.close(descriptor)


def remove(location: Location) -> None:
    """Removes a file, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if location.is_local:
            os.unlink(location.path)
        else:
            request(location, lambda fs, path: fs.rm_file(path))


def remove_tree(location: Location) -> None:
    """Removes a folder and all in it, if it is there."""
    if location.is_local:
        _remove_files(location.path)
        return
    with contextlib.suppress(FileNotFoundError):
        request(location, _remove_objects)


def _remove_files(folder: str) -> None:
    """`shutil.rmtree` gives up on a mount whose inode numbers change."""
    # A worker of a killed build may still be adding to it; the next write tries again.
    with contextlib.suppress(OSError):
        if os.path.islink(folder):
            return
        for entry in list(os.scandir(folder)):
            with contextlib.suppress(OSError):
                (_remove_files if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        os.rmdir(folder)


def _remove_objects(fs: Any, path: str) -> None:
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
        if location.is_local:
            return sorted(location.entries())
        with store_errors(location):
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
        fetched = request(locations[0], lambda fs, _: _fetch(fs, paths, starts, stops))
    for number, (location, start, stop) in enumerate(ranges):
        if fetched is None:
            with open(location.path, "rb") as file:
                file.seek(start)
                found = file.readinto(into[: stop - start])
        else:
            found = len(content := fetched[number])
            into[:found] = content
        if found != stop - start:
            raise OSError(f"{location} ends at byte {start + found}, expected at least {stop}")
        into = into[found:]


def _fetch(fs: Any, paths: list[Any], starts: list[Any], stops: list[Any]) -> list[bytes]:
    fetched: list[bytes] = fs.cat_ranges(paths, starts, stops, on_error="raise")
    for content in fetched:
        if isinstance(content, Exception):
            raise content
    return fetched


def _make_folder_of(location: Location) -> None:
    if location.is_local:
        os.makedirs(os.path.dirname(location.path), exist_ok=True)
