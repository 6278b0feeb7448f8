"""Recorded prints on disk: a folder each, of frames and an index. See docs/teaching.md.

The index is JSON, a line at a time: the print, then each frame, and the owner's marks and notes. Lines are only ever
added, so a power cut loses at most the last one. It also lists what we wrote, and nothing else is ever removed.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line, require_choice
from edgeinfer.files import remove_drafts, write_atomically
from edgeinfer.printers.base import PrinterStatus

FORMAT, VERSION, INDEX = "edgeinfer-recording", 1, "print.jsonl"
GOOD, FAILED = "good", "failed"
PREFIX = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}")
_FRAME_NAME = re.compile(PREFIX.pattern + r"-[0-9]{5,}\.jpg")
_STAMP = "%Y%m%d-%H%M%S"


@dataclass(frozen=True)
class RecordedFrame:
    name: str
    seconds: float
    """Of printing, since the watch first saw the print."""
    progress: float | None = None
    extruded: float | None = None
    height: float | None = None
    layer: int | None = None
    position: int | None = None
    head: tuple[float, float, float] | None = None
    fingerprint: str | None = None
    """Of the job's G-code, once that has been read."""
    scores: dict[str, float] | None = None
    """Each check's latest."""


@dataclass(frozen=True)
class Recording:
    folder: Path
    began: str
    """ISO 8601, in UTC."""
    file: str
    """The printer's name for the job."""
    prefix: str
    """Of its frames' names."""

    @classmethod
    def begin(cls, root: Path, file: str, prefix: str = "") -> Recording:
        now, prefix = datetime.fromtimestamp(time.time(), UTC), prefix or next_prefix(*prefixes_under(root)[-1:])
        recording = cls(root / f"print-{prefix}", now.isoformat(), file, prefix)
        header = {"format": FORMAT, "version": VERSION, "began": recording.began, "file": file, "prefix": prefix}
        write_atomically(recording.folder / INDEX, f"{json.dumps(header)}\n".encode())
        return recording

    def add(self, number: int, jpeg: bytes, seconds: float, **told: Any) -> None:
        """The line goes first, so that a frame is never on disk without being known as ours."""
        frame = RecordedFrame(f"{self.prefix}-{number:05d}.jpg", round(seconds, 2), **told)
        self._append({key: value for key, value in asdict(frame).items() if value is not None})
        write_atomically(self.folder / frame.name, jpeg)

    def frames(self) -> list[RecordedFrame]:
        """Those that are still there, in order. An onset is a place in this list."""
        found = {}
        for line in _lines(self.folder):
            name = line.get("name")
            if isinstance(name, str) and _FRAME_NAME.fullmatch(name) and name.startswith(self.prefix):
                found[name] = _frame_of(name, line)
        return [frame for name, frame in found.items() if (self.folder / name).is_file()]

    def size(self) -> int:
        """Bytes that we wrote."""
        total = 0
        for name in (INDEX, *(frame.name for frame in self.frames())):
            with contextlib.suppress(OSError):
                total += (self.folder / name).stat().st_size
        return total

    def mark(self, outcome: str | None, onset: int | None = None) -> None:
        """GOOD, FAILED from the frame `onset`, or None to take a mark back."""
        line: dict[str, Any] = {"outcome": outcome}
        if outcome is not None:
            require_choice("the outcome", outcome, (GOOD, FAILED))
        if outcome == FAILED:
            frames = self.frames()
            if type(onset) is not int or not 0 <= onset < len(frames):
                raise EdgeinferError(f"the onset is {onset!r}: give a frame's number, from 0 to {len(frames) - 1}")
            line["from"] = frames[onset].name  # by name, which outlasts the removal of other frames
        self._append(line)

    def set_note(self, note: str) -> None:
        self._append({"note": note})

    def note(self) -> str:
        return ["", *(line["note"] for line in _lines(self.folder) if isinstance(line.get("note"), str))][-1]

    def last_mark(self) -> dict[str, Any]:
        """As it is written. It is empty only if the print has never been marked."""
        return [{}, *(line for line in _lines(self.folder) if "outcome" in line)][-1]

    def outcome(self) -> tuple[str | None, int | None]:
        """The latest mark, and its onset."""
        mark = self.last_mark()
        if mark.get("outcome") == FAILED:
            return FAILED, sum(frame.name < str(mark.get("from")) for frame in self.frames())
        return GOOD if mark.get("outcome") == GOOD else None, None

    def remove(self) -> None:
        """Anything that the owner has put in the folder stays, and so then does the folder."""
        try:
            for frame in self.frames():
                (self.folder / frame.name).unlink(missing_ok=True)
            remove_drafts(self.folder)
            (self.folder / INDEX).unlink(missing_ok=True)
        except OSError as error:
            raise EdgeinferError(f"cannot remove {self.folder}: {one_line(error)}") from error
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    def _append(self, line: dict[str, Any]) -> None:
        try:
            with (self.folder / INDEX).open("r+b") as index:
                index.seek(-1, os.SEEK_END)
                torn = index.read(1) != b"\n"
            with (self.folder / INDEX).open("ab") as index:
                index.write(b"\n" * torn + f"{json.dumps(line)}\n".encode())
        except OSError as error:
            raise EdgeinferError(f"cannot write in {self.folder}: {one_line(error)}") from error


def told_by(status: PrinterStatus | RecordedFrame) -> dict[str, Any]:
    """What a frame's line keeps of the printer's status."""
    return {key: getattr(status, key) for key in ("progress", "extruded", "height", "layer", "position", "head")}


def recording_in(folder: Path) -> Recording | None:
    """None for any other footage."""
    header = next(_lines(folder), {})
    if header.get("format") != FORMAT:
        return None
    if (version := _number(header.get("version")) or 0) > VERSION:
        raise EdgeinferError(f"{folder} has format version {version}: upgrade edgeinfer to open it")
    return Recording(folder, *(str(header.get(key, "")) for key in ("began", "file", "prefix")))


def recordings_under(root: Path) -> list[Recording]:
    """Oldest first. A folder that was renamed or linked is the owner's to keep, and one from a later release too."""
    found = []
    for folder in root.glob("print-*"):
        with contextlib.suppress(EdgeinferError):
            recording = None if folder.is_symlink() else recording_in(folder)
            if recording and folder.name == f"print-{recording.prefix}":
                found.append(recording)
    return sorted(found, key=lambda recording: recording.prefix)


def prefixes_under(root: Path) -> list[str]:
    """Oldest first, from the folders' names alone."""
    return sorted(filter(PREFIX.fullmatch, (folder.name.removeprefix("print-") for folder in root.glob("print-*"))))


def next_prefix(last: str = "") -> str:
    """The local time, but always later than `last`, so that names keep prints in order whatever the clock does."""
    stamp = datetime.fromtimestamp(time.time())
    with contextlib.suppress(ValueError, OverflowError):
        stamp = max(stamp, datetime.strptime(last.rpartition("-")[0], _STAMP) + timedelta(seconds=1))
    return f"{stamp:{_STAMP}}-{uuid.uuid4().hex[:6]}"


def _lines(folder: Path) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(OSError), (folder / INDEX).open("rb") as index:
        for text in index:
            try:
                line = json.loads(text)
            except (ValueError, RecursionError):
                continue
            if isinstance(line, dict):
                yield line


def _frame_of(name: str, line: dict[str, Any]) -> RecordedFrame:
    told = {key: _number(line.get(key)) for key in ("progress", "extruded", "height", "layer", "position")}
    if isinstance(head := line.get("head"), list) and len(head) == 3 and None not in map(_number, head):
        told["head"] = tuple(head)
    if isinstance(fingerprint := line.get("fingerprint"), str):
        told["fingerprint"] = fingerprint
    if isinstance(scores := line.get("scores"), dict):
        told["scores"] = {check: score for check, score in scores.items() if _number(score) is not None}
    return RecordedFrame(name, _number(line.get("seconds")) or 0, **told)


def _number(value: Any) -> Any:
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else None
