"""Telling a folder of VOC or YOLO annotations from one that only has pictures."""

from __future__ import annotations

import itertools

from ....records.errors import UsageError
from ..folders.importer import files_of_kind
from ..folders.scan import Listing
from ..options import option
from .voc_file import looks_like_voc
from .yolo_labels import looks_like_labels
from .yolo_settings import is_settings_file

# A folder may have a caption beside each of millions of pictures.
_MOST_OPENED = 1000


def annotation_format(listing: Listing) -> str | None:
    """The format, "voc" or "yolo", of the files that give a folder's pictures their boxes."""
    has_xml = (path for path in listing.files if path.suffix.lower() == ".xml")
    is_voc = any(map(looks_like_voc, itertools.islice(has_xml, _MOST_OPENED)))
    is_yolo = _has_yolo_labels(listing)
    if is_voc and is_yolo:
        raise UsageError(
            f"{listing.root} has both VOC and YOLO annotations; choose with "
            f"{option('format', 'voc')} or {option('format', 'yolo')}"
        )
    return "voc" if is_voc else "yolo" if is_yolo else None


def _has_yolo_labels(listing: Listing) -> bool:
    stems = {path.stem for path in files_of_kind(listing, "image")}
    texts = [path for path in listing.files if path.suffix.lower() == ".txt"]
    paired = [path for path in texts if path.stem in stems]
    if any(map(is_settings_file, listing.files)):
        if paired:
            return True
        paired = texts  # The pictures may be elsewhere.
    step = len(paired) // _MOST_OPENED + 1
    return any(map(looks_like_labels, paired[::step]))
