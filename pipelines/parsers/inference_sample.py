"""Choosing the records that a schema is inferred from."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence

from ...features.inference import Survey
from ...records.errors import DamageError, NotFoundError
from ...records.io.threads import concurrently
from ...records.limits import Limits
from ...records.record_batch import Records
from ...records.tfrecord.file import RecordFile
from ...records.tfrecord.many_files import any_remote

SAMPLE_BYTES = 4 << 20
SAMPLE_RECORDS = 20_000
# The sample is divided among this many files, and goes on to more if they are small.
_SHARES = 16
_MOST_LOCAL_FILES = 256
# Large records may take this many times their share, so that the sample has a few of them.
_FEW_RECORDS, _OVERDRAFT = 32, 8


def survey_all(files: Sequence[RecordFile], limits: Limits, *, skip_damage: bool) -> Survey:
    """Surveys every record."""
    survey = Survey(limits)
    for file in files:
        for block in _blocks(file, skip_damage):
            survey.add(block)
            if survey.is_surely_other:
                return survey
    return survey


def survey_sample(
    splits: Mapping[str, Sequence[RecordFile]], limits: Limits, *, skip_damage: bool
) -> tuple[Survey, bool]:
    """Surveys the first records of files from all over every split.

    Damage ends a file's part in the sample, and is left for the reader that comes to it.

    Returns:
        The survey, and whether it covers every record that can be read.
    """
    turns = itertools.zip_longest(*map(_spread, splits.values()))
    files = [file for turn in turns for file in turn if file is not None]
    shares = max(min(len(files), _SHARES), 1)
    survey = Survey(limits)
    # Small files are surveyed together, which is quicker. Large records are not kept waiting.
    waiting: list[Records] = []
    count = size = surveyed_size = 0
    failure: Exception | None = None
    is_complete = True

    def share_of(file: RecordFile) -> tuple[list[Records], bool, Exception | None]:
        own: list[Records] = []
        try:
            return own, _take_share(file, own, shares, skip_damage), None
        except (DamageError, NotFoundError) as error:
            return own, True, error

    fetched = concurrently(share_of, files[:shares]) if any_remote(files) else []
    for number, file in enumerate(files):
        most_files = _MOST_LOCAL_FILES if file.location.is_local else _SHARES
        if count and number >= shares and (number >= most_files or _is_enough(count, size)):
            is_complete = False
            break
        own, is_all, error = fetched.pop(0) if fetched else share_of(file)
        is_complete, failure = is_complete and is_all, failure or error
        count, size = count + sum(map(len, own)), size + sum(part.nbytes for part in own)
        waiting += own
        if size - surveyed_size > SAMPLE_BYTES:
            survey.add(Records.concat(waiting))
            waiting, surveyed_size = [], size
    if failure and not count:
        raise failure
    survey.add(Records.concat(waiting))
    return survey, is_complete


def _blocks(file: RecordFile, skip_damage: bool) -> Iterator[Records]:
    return file.blocks(on_damage=(lambda damage: None) if skip_damage else None)


def _take_share(file: RecordFile, parts: list[Records], shares: int, skip_damage: bool) -> bool:
    """Adds the first records of a file to `parts`. Returns whether those were all."""
    with contextlib.closing(_blocks(file, skip_damage)) as blocks:  # type: ignore[type-var]
        for block in blocks:
            room = SAMPLE_RECORDS // shares - sum(map(len, parts))
            # A slice would keep its whole block alive.
            parts.append(block if len(block) <= room else block[:room].copy())
            count, size = sum(map(len, parts)), sum(part.nbytes for part in parts)
            if _is_enough(count, size, shares):
                is_small = len(block) <= room and file.size <= 2 * SAMPLE_BYTES // shares
                return is_small and next(blocks, None) is None
    return True


def _is_enough(count: int, size: int, shares: int = 1) -> bool:
    count, size = shares * count, shares * size
    most = SAMPLE_BYTES * (_OVERDRAFT if count < _FEW_RECORDS else 1)
    return count > SAMPLE_RECORDS - shares or size >= most * 3 // 4


def _spread(files: Sequence[RecordFile]) -> list[RecordFile]:
    """The first file, the last, the middle one, and so on into ever smaller gaps."""
    order = dict.fromkeys([0, len(files) - 1] if files else [])
    for power in range(len(files).bit_length(), -1, -1):
        order |= dict.fromkeys(range(0, len(files), 1 << power))
    return [files[number] for number in order]
