"""The blocks of a GIF file."""

from __future__ import annotations

import contextlib

_EXTENSION, _IMAGE, _CONTROL = 0x21, 0x2C, 0xF9
_PLAIN_CONTROL = bytes([_EXTENSION, _CONTROL, 4, 0, 0, 0, 0, 0])


def with_control_blocks(data: bytes) -> bytes:
    """The file with the optional control block before each frame, by which FFmpeg finds frames."""
    cuts, has_control = [0], False
    # The decoder reports a damaged file.
    with contextlib.suppress(IndexError):
        at = 13 + _palette_bytes(data[10])
        while data[at] in (_EXTENSION, _IMAGE):
            if data[at] == _EXTENSION:
                has_control |= data[at + 1] == _CONTROL
                at += 2
            else:
                if not has_control:
                    cuts.append(at)
                has_control = False
                at += 11 + _palette_bytes(data[at + 9])
            while data[at]:
                at += 1 + data[at]
            at += 1
    return _PLAIN_CONTROL.join(data[a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=True))


def _palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
