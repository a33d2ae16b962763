"""Telling a folder of VOC or YOLO annotations from one that only has pictures."""

from __future__ import annotations

import re
from pathlib import Path

from ....records.errors import SourceError, UsageError
from ..folders.importer import FolderImporter, files_of_kind
from ..folders.scan import Listing
from ..options import option
from .voc_file import has_no_objects, looks_like_voc, voc_files
from .yolo_labels import looks_like_labels
from .yolo_settings import is_names_file, is_settings_file

# A folder may have a caption beside each of millions of pictures.
_MOST_OPENED = 1000
# What annotation tools call their folders of pictures.
_LAYOUT_FOLDER = re.compile(r"image|img|segmentation|mask|obj_\w+_data", re.IGNORECASE)


def annotation_format(listing: Listing) -> str | None:
    """The format, "voc" or "yolo", of the files that give a folder's pictures their boxes."""
    stems = {path.stem for path in files_of_kind(listing, "image")}
    is_voc, is_yolo = _has_voc_files(listing, stems), _has_yolo_labels(listing, stems)
    if is_voc and is_yolo:
        raise UsageError(
            f"{listing.root} has both VOC and YOLO annotations; choose with "
            f"{option('format', 'voc')} or {option('format', 'yolo')}"
        )
    return "voc" if is_voc else "yolo" if is_yolo else None


def is_sorted_by_class(listing: Listing) -> bool:
    """Whether a folder is `[SPLIT/]CLASS/PICTURE`, and nothing declares it a set of boxes."""
    if any(is_settings_file(path) or "ImageSets" in path.parts[-3:] for path in listing.files):
        return False
    try:
        plain = FolderImporter(listing, "image")
    except SourceError:  # The pictures are elsewhere.
        return False
    return (
        len(plain.classes) > 1
        and all(plain.class_of(path) == path.parent.name for path in plain.files)
        and not any(_LAYOUT_FOLDER.search(str(name)) for name in plain.classes)
    )


def _has_voc_files(listing: Listing, stems: set[str]) -> bool:
    every = [path for path in listing.files if path.suffix.lower() == ".xml"]
    files = _spread(every)
    if any(map(looks_like_voc, files)):
        return not all(map(has_no_objects, voc_files(every, stems)))
    return _are_empty([path for path in files if path.stem in stems])


def _has_yolo_labels(listing: Listing, stems: set[str]) -> bool:
    texts = [path for path in listing.files if path.suffix.lower() == ".txt"]
    paired = _spread([path for path in texts if path.stem in stems])
    if any(map(is_settings_file, listing.files)):
        # The pictures may be elsewhere.
        return bool(paired) or any(map(looks_like_labels, _spread(texts)))
    has_names = any(map(is_names_file, listing.files))
    if has_names and not stems:
        paired = _spread([path for path in texts if "labels" in path.parts[:-1]])
    return any(map(looks_like_labels, paired)) or (has_names and _are_empty(paired))


def _spread(files: list[Path]) -> list[Path]:
    return files[:: len(files) // _MOST_OPENED + 1]


def _are_empty(files: list[Path]) -> bool:
    return bool(files) and all(path.is_file() and not path.stat().st_size for path in files)
