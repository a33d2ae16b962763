"""Checksummed downloads, and extraction that stays inside its folder."""

from __future__ import annotations

import bz2
import gzip
import hashlib
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import urllib.parse
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ...records.errors import BuildError, NotFoundError, UsageError
from ...records.io import atomic_files
from ...records.io.location import Location

_TIMEOUT_SECONDS = 60
_SINGLE_FILE_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def default_download_dir() -> Path:
    """Where downloads are kept unless a build says otherwise."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache) / "recordloom" / "downloads"


def download(url: str, sha256: str, folder: Path) -> Path:
    """Fetches a file unless `folder` has it already. Only a verified file is ever kept."""
    from http.client import HTTPException

    if not isinstance(sha256, str) or not re.fullmatch("[0-9a-fA-F]{64}", sha256):
        raise UsageError(f"sha256 must be the 64 hex digits that sha256sum prints, not {sha256!r}")
    name = urllib.parse.unquote(urllib.parse.urlsplit(url).path).rpartition("/")[2]
    name = re.sub(r"[^\w.-]", "_", name)[-100:].strip(".") or "download"
    path = folder / sha256.lower() / name
    if path.exists():
        return path
    digest = hashlib.sha256()
    try:
        with (
            _open_url(url) as source,
            atomic_files.replacing(Location(path), durable=True, via=Location(folder)) as file,
        ):
            while block := source.read(1 << 20):
                digest.update(block)
                file.write(block)
            if digest.hexdigest() != sha256.lower():
                raise BuildError(
                    f"{url} should have the SHA-256 {sha256}, but the {file.tell():,} bytes "
                    f"received have {digest.hexdigest()}; the transfer broke, or the file changed"
                )
    except (OSError, HTTPException) as error:
        raise BuildError(f"cannot download {url}: {error}") from error
    return path


def _open_url(url: str) -> IO[bytes]:
    import urllib.request

    if not (location := Location(url)).is_web:
        return location.open("rb")
    response: IO[bytes] = urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
    return response


def extract(archive: Path, folder: Path) -> Path:
    """Unpacks an archive unless `folder` has it unpacked already.

    Returns:
        The folder with the members of a zip or tar archive, or the file in a single compressed one.
    """
    if not archive.is_file():
        raise NotFoundError(f"there is no archive at {archive}")
    stat = archive.stat()
    identity = os.fsencode(f"{archive.resolve()} {stat.st_size} {stat.st_mtime_ns}")
    target = folder / "extracted" / hashlib.sha256(identity).hexdigest()[:16]
    try:
        is_tar = _is_tar(archive)
        is_single = not is_tar and archive.suffix in _SINGLE_FILE_OPENERS
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent, suffix=".partial") as temporary:
                partial = Path(temporary, "members")
                partial.mkdir()
                (_untar if is_tar else _decompress if is_single else _unzip)(archive, partial)
                try:
                    partial.rename(target)
                except OSError:
                    if not target.exists():  # Otherwise another build got there first.
                        raise
    except zipfile.BadZipFile as error:
        raise BuildError(
            f"{archive} is not a whole zip, tar, gz, bz2 or xz file: {error}"
        ) from None
    except (OSError, EOFError, RuntimeError, tarfile.TarError, zlib.error, lzma.LZMAError) as error:
        raise BuildError(f"cannot extract {archive}: {error}") from error
    return target / archive.stem if is_single else target


def _is_tar(archive: Path) -> bool:
    try:
        with tarfile.open(archive) as tar:
            return tar.next() is not None  # Any file that starts with zeros is an empty tar.
    except tarfile.TarError:
        return False


def _untar(archive: Path, folder: Path) -> None:
    links: set[PurePosixPath] = set()

    def checked(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo:
        for name in [member.name, *([member.linkname] if member.islnk() else [])]:
            path = _member_path(archive, name)
            # Older Pythons can be led outside through a chain of links that each look harmless.
            if links.intersection([path, *path.parents]):
                raise BuildError(f"cannot extract {archive}: {name!r} leads through a link")
        if member.issym():
            links.add(PurePosixPath(member.name))
        return tarfile.data_filter(member, destination)

    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter=checked)


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as members:
        # zipfile would quietly put such a member under another name.
        for name in members.namelist():
            _member_path(archive, name)
        members.extractall(folder)


def _decompress(archive: Path, folder: Path) -> None:
    opener = _SINGLE_FILE_OPENERS[archive.suffix]
    with opener(archive) as source, open(folder / archive.stem, "wb") as file:
        shutil.copyfileobj(source, file)


def _member_path(archive: Path, name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise BuildError(f"cannot extract {archive}: {name!r} would land outside its folder")
    return path
