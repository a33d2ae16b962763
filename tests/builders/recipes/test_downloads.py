import gzip
import hashlib
import io
import tarfile
import zipfile

import pytest

from recordloom.builders import Builder, build
from recordloom.records.errors import BuildError, UsageError
from support.building import Numbers, stored_ids, tree
from support.web import web_server


@pytest.fixture
def served(tmp_path):
    """A folder, and the URL at which a loopback server offers it."""
    folder = tmp_path / "served"
    folder.mkdir()
    with web_server(directory=folder) as server:
        yield folder, server.url


@pytest.fixture
def builder(tmp_path):
    builder = Numbers()
    builder.download_dir = tmp_path / "cache"
    return builder


def make_tar(path, members, mode="w:gz"):
    """A member is bytes, or a link as its type and target."""
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = content
                tar.addfile(member)


def make_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def files_in(folder):
    return {name: content for name, content in tree(folder).items() if content is not None}


@pytest.mark.parametrize("make", [make_tar, make_zip])
def test_a_builder_downloads_and_extracts_once(served, tmp_path, make):
    folder, url = served
    make(folder / "data", {"d/a.txt": b"1", "d/.hidden.txt": b"2", "d/backup~": b"3"})
    checksum = hashlib.sha256((folder / "data").read_bytes()).hexdigest()

    class Fetched(Builder):
        features, shuffle = {"id": "int64"}, False

        def splits(self):
            members = self.extract(self.download(f"{url}/data?v=1", sha256=checksum.upper()))
            return {"train": sorted((members / "d").iterdir())}

        def examples(self, path):
            yield path.name, {"id": int(path.read_text())}

    for name in ("first", "second"):
        build(Fetched, tmp_path / name, download_dir=tmp_path / "cache")
        assert stored_ids(tmp_path / name) == [2, 1, 3]
        (folder / "data").unlink(missing_ok=True)


def test_a_wrong_or_missing_download_is_an_error_and_is_not_kept(served, builder):
    folder, url = served
    (folder / "a").write_bytes(b"changed")
    with pytest.raises(
        BuildError, match=f"7 bytes received have {hashlib.sha256(b'changed').hexdigest()}"
    ):
        builder.download(f"{url}/a", sha256="0" * 64)
    with pytest.raises(BuildError, match=r"cannot download .*/absent.*404"):
        builder.download(f"{url}/absent", sha256="0" * 64)
    with pytest.raises(UsageError, match="64 hex digits"):
        builder.download(f"{url}/a", sha256="abc")
    assert files_in(builder.download_dir) == {}


def test_a_lone_compressed_file_is_decompressed(builder, tmp_path):
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"a,b"))
    file = builder.extract(tmp_path / "rows.csv.gz")
    assert (file.name, file.read_bytes()) == ("rows.csv", b"a,b")


def test_a_compressed_file_that_starts_with_zeros_is_not_an_empty_tar(builder, tmp_path):
    (tmp_path / "pixels.gz").write_bytes(gzip.compress(bytes(2000) + b"1"))
    assert builder.extract(tmp_path / "pixels.gz").read_bytes() == bytes(2000) + b"1"


def test_a_link_inside_the_archive_is_kept(builder, tmp_path):
    make_tar(tmp_path / "a.tar", {"real": b"1", "d/link": (tarfile.SYMTYPE, "../real")})
    assert (builder.extract(tmp_path / "a.tar") / "d" / "link").read_bytes() == b"1"


@pytest.mark.parametrize(
    "make, members",
    [
        (make_zip, {"../../../escaped": b"1"}),
        (make_zip, {"{tmp}/escaped": b"1"}),
        (make_tar, {"ok": b"1", "a/../../../../escaped": b"1"}),
        (make_tar, {"{tmp}/escaped": b"1"}),
        (make_tar, {"link": (tarfile.SYMTYPE, "../../.."), "link/escaped": b"1"}),
        (make_tar, {"link": (tarfile.SYMTYPE, "."), "link/inside": b"1"}),
        (make_tar, {"link": (tarfile.LNKTYPE, "../../../../archive")}),
    ],
)
def test_a_member_cannot_leave_its_folder(builder, tmp_path, make, members):
    make(tmp_path / "archive", {name.format(tmp=tmp_path): each for name, each in members.items()})
    with pytest.raises(BuildError, match="cannot extract"):
        builder.extract(tmp_path / "archive")
    assert list(files_in(tmp_path)) == ["archive"]


@pytest.mark.parametrize("make", [make_tar, make_zip])
def test_a_cut_archive_is_an_error(builder, tmp_path, make):
    content = b"".join(hashlib.sha256(b"%d" % n).digest() for n in range(3000))
    make(tmp_path / "archive", {"a": content})
    (tmp_path / "archive").write_bytes((tmp_path / "archive").read_bytes()[:50_000])
    with pytest.raises(BuildError, match="archive"):
        builder.extract(tmp_path / "archive")
    assert list(files_in(tmp_path)) == ["archive"]
