"""Telling a speech corpus from its files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ....features import FeatureConnector
from ....records.errors import SourceError, UsageError
from ...messages import warn
from ..assign_splits import TRAIN
from ..folders.scan import as_split_name, by_split, in_splits, split_of_file, train_first
from ..importer import Importer
from ..match_existing import lacks
from ..options import ImportOptions, option
from ..source_rows import PathsBySplit
from . import nemo
from .kaldi import KaldiImporter, is_kaldi_directory
from .kaldi_tables import MATRICES, SOUNDS
from .librispeech import LibriSpeechImporter, is_librispeech
from .utterances import AUDIO, ID

SPEECH_FORMATS = ("kaldi", "nemo", "librispeech")
# A folder with more JSON files than this has one for each of its pictures or sounds.
_MOST_MANIFESTS = 64


def speech_importer(
    sources: PathsBySplit,
    format: str | None,
    stored: FeatureConnector | None,
    options: dict[str, Any],
) -> Importer | None:
    """The importer for the files or folders of each split, if they are a speech corpus."""
    paths = [path for each in sources.values() for path in each]
    checked = ImportOptions(**options)
    may_guess = format is None and not lacks(stored, ID, checked)
    if (may_guess or format == "kaldi") and (directories := _kaldi_directories(sources)):
        return KaldiImporter(directories, **options)
    if format == "kaldi":
        raise SourceError(f"{paths[0]} has neither {SOUNDS} nor {MATRICES}, nor have its folders")
    if format == "librispeech" or (may_guess and all(map(is_librispeech, paths))):
        return LibriSpeechImporter(sources, **options)
    if format != "nemo" and _holds_no_manifest(stored, checked):
        return None
    manifests = _manifests(sources, format, checked)
    root = paths[0] if paths[0].is_dir() else None
    return nemo.NemoImporter(manifests, root, **options) if manifests else None


def _holds_no_manifest(stored: FeatureConnector | None, options: ImportOptions) -> bool:
    """An imported manifest has both its paths and its sounds, if only as one feature."""
    has_sounds = nemo.is_marked_as_audio(options) or not lacks(stored, AUDIO, options)
    return not has_sounds or all(lacks(stored, key, options) for key in nemo.PATH_KEYS)


def _kaldi_directories(sources: PathsBySplit) -> PathsBySplit | None:
    """The directories that are named, or those in the one named folder, each as a split."""
    named = {
        split: [path.parent if path.name in (SOUNDS, MATRICES) else path for path in paths]
        for split, paths in sources.items()
    }
    folders = [folder for each in named.values() for folder in each]
    if any(map(is_kaldi_directory, folders)):
        return named
    if named.keys() != {TRAIN} or len(folders) > 1:
        return None
    inner = sorted(filter(is_kaldi_directory, folders[0].glob("[!.]*/")))
    if len(inner) == 1 and not split_of_file(inner[0].name):
        return {TRAIN: inner}
    return train_first(in_splits(inner, (as_split_name(folder.name) for folder in inner)))


def _manifests(
    sources: PathsBySplit, format: str | None, options: ImportOptions
) -> PathsBySplit | None:
    is_marked = nemo.is_marked_as_audio(options) is not None
    wants_paths = not is_marked and not options.types.keys().isdisjoint(nemo.PATH_KEYS)
    if format != "nemo" and (format not in (None, "jsonl" if is_marked else None) or wants_paths):
        return None
    paths = [path for each in sources.values() for path in each]
    if len(paths) == 1 and paths[0].is_dir():
        root = paths[0]
        near = [*root.glob("[!.]*.json*")] or [*root.glob("[!.]*/[!.]*.json*")]
        near = sorted(near) if len(near) <= _MOST_MANIFESTS or format else []
        paths = [path for path in near if nemo.first_recordings(path, options.encoding)]
        if not paths and format == "nemo":
            raise SourceError(f"{root} has no JSON Lines file with {nemo.PATH_KEYS[0]!r}")
        names = [path.relative_to(root).as_posix() for path in paths]
        sources = by_split(paths, names) if TRAIN in sources else dict.fromkeys(sources, paths)
    if format == "nemo":
        for folder in filter(Path.is_dir, paths):
            raise UsageError(f"{folder} is a folder; name one folder, or one or more manifests")
        return sources
    recordings = [nemo.first_recordings(path, options.encoding) for path in paths]
    if not paths or not all(recordings):
        return None
    folder = nemo.folder_of_recordings(paths[0], options)
    names = [os.path.expanduser(name.replace("\\", "/")) for name in recordings[0]]
    if is_marked or options.media_root or any(os.path.isfile(folder / name) for name in names):
        return sources
    warn(
        f"{paths[0]} looks like a NeMo manifest, but there is no file {folder / names[0]}, so it "
        "is not imported as one; say what its paths start from with "
        f"{option('media_root', 'DIR')}"
    )
    return None
