"""Finds the JPEGs in a stream without decoding them. Free of NumPy, since the plugin uses it inside OctoPrint."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator

from edgeinfer.errors import EdgeinferError
from edgeinfer.web import bounded, in_time, snapshot_seconds

MAX_FRAME_BYTES = 32 * 2**20
_START = b"\xff\xd8\xff"
_START_OR_END = re.compile(rb"\xff[\xd8\xd9]")
_SCAN = 0xDA


def split_jpegs(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Goes by JPEG's own markers, because cameras get multipart boundaries and lengths wrong."""
    buffer = bytearray()
    at, in_header, since_frame = 0, False, 0  # `at` is 0 while looking for a start
    for chunk in chunks:
        buffer += chunk
        since_frame += len(chunk)
        if since_frame > MAX_FRAME_BYTES:
            raise EdgeinferError(f"the stream holds no JPEG within the limit of {MAX_FRAME_BYTES >> 20} MB")
        while True:
            if at == 0:
                start = buffer.find(_START)
                del buffer[: start if start >= 0 else -2]
                if start < 0:
                    break
                at, in_header = 2, True
            elif in_header:  # step over whole segments: an EXIF thumbnail has a start and an end of its own
                if len(buffer) < at + 4:
                    break
                if buffer[at] != 0xFF or buffer[at + 1] in (_SCAN, 0xD8, 0xD9):
                    in_header = False
                else:
                    at += 1 if buffer[at + 1] == 0xFF else 2 + int.from_bytes(buffer[at + 2 : at + 4])
            elif marker := _START_OR_END.search(buffer, at):
                whole, end = buffer[marker.end() - 1] == 0xD9, marker.end()
                if whole:
                    yield bytes(buffer[:end])
                    since_frame = 0
                del buffer[: end if whole else end - 2]
                at = 0
            else:
                at = max(at, len(buffer) - 1)
                break


def one_picture(chunks: Iterator[bytes], what: str, asked_at: float | None = None) -> bytes:
    """A snapshot, or the first frame where a stream's URL was given as the snapshot's."""
    chunks = in_time(chunks, seconds := snapshot_seconds(), what, asked_at)
    first = next(chunks, b"")
    chunks = itertools.chain([first], chunks)
    opening = first.lstrip()
    if opening.startswith((b"<", b"{")):
        raise EdgeinferError(
            f"{what} sends a web page, not a picture: give the camera's snapshot or MJPEG URL, not WebRTC or HLS"
        )
    if opening.startswith((b"--", b"Content-")):
        return next(split_jpegs(chunks), b"")
    return bounded(chunks, MAX_FRAME_BYTES, what, seconds)
