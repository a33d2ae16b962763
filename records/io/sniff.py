"""Telling from a file's first bytes how it is compressed, or what it is instead of a TFRecord."""

from __future__ import annotations

import re
from typing import Literal

from ..tfrecord.frames import length_at

Compression = Literal["gzip", "zlib"]

HEAD_BYTES = 512
GZIP_MAGIC = b"\x1f\x8b\x08"
ARRAY_RECORD_MAGIC = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"

_UNPACK = "unpack it first"
_IN_DIRECTORY = "load the TFDS directory that it belongs to"
_SIGNATURES = (
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"),
    (rb"PK\x03\x04|PK\x05\x06", f"a zip archive; {_UNPACK}"),
    (rb".{257}ustar", f"a tar archive; {_UNPACK}"),
    (rb"\x28\xb5\x2f\xfd", f"compressed with Zstandard; {_UNPACK}"),
    (rb"BZh[1-9]1AY", f"compressed with bzip2; {_UNPACK}"),
    (rb"\xfd7zXZ", f"compressed with xz; {_UNPACK}"),
    (re.escape(GZIP_MAGIC), f"compressed twice; {_UNPACK}"),
    (rb"PAR1", f"a Parquet file; import it as a table, or {_IN_DIRECTORY}"),
    (re.escape(ARRAY_RECORD_MAGIC), "an ArrayRecord file, which must be local and not packed"),
    (rb"ARROW1", "an Arrow file"),
    (rb"\x93NUMPY", "a NumPy array"),
    (rb"\x89HDF", "an HDF5 file"),
    (rb"\x89PNG|\xff\xd8\xff[\xdb\xe0-\xef]", "an image"),
    (rb"\s*<(?i:!doctype html|html)", "a web page, perhaps from a failed download"),
    (rb"(?:[\s -~]{4,}|[^\0-\x08\x0e-\x1f]{12,})\Z", "text, such as CSV or JSON"),
)


def describe_other_file(head: bytes) -> str | None:
    """What a file that starts with `head` is, if it is known not to be a TFRecord file."""
    return next((what for pattern, what in _SIGNATURES if re.match(pattern, head, re.DOTALL)), None)


def detect_compression(head: bytes) -> Compression | None:
    """How a file that starts with `head` is compressed.

    A record's length can look like either magic number, so a valid header decides first.
    """
    if len(head) < 2 or length_at(head) is not None:
        return None
    if head.startswith(GZIP_MAGIC[: len(head)]):
        return "gzip"
    is_zlib = head[0] & 0x8F == 8 and not head[1] & 0x20 and int.from_bytes(head[:2]) % 31 == 0
    is_damaged_length = head[3:8] == bytes(5)
    is_text = head[:2].isascii() and describe_other_file(head)
    return "zlib" if is_zlib and not is_damaged_length and not is_text else None
