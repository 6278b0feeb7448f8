"""A print's record as a file to take away: a zip, or a timelapse."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import threading
import time
import zipfile
from collections.abc import Iterator
from typing import Any

from PIL import Image, ImageOps

from edgeinfer.errors import EdgeinferError
from edgeinfer.records.history import History, Record
from edgeinfer.records.record import MEASURE_COLUMNS, MEASURED, PROGRESS, RECORD, VERSION
from edgeinfer.records.recordings import INDEX, Recording
from edgeinfer.sources.images import read_image
from edgeinfer.version import __version__

_SIDE, _MOST_FRAMES, _FRAME_MILLISECONDS = 480, 150, 120
_ZIP_DATES = (1980, 1, 1, 0, 0, 0), (2107, 1, 1, 0, 0, 0)  # all that the format can hold
_one_timelapse = threading.Lock()  # Pillow holds all of a GIF's frames, at a byte a pixel


def as_zip(shown: Record, recording: Recording | None, history: History) -> bytes:
    """Its `frames` folder is a recording, which `teach` and `eval` take."""
    points = zip(shown.pop("points"), shown.pop("details"), strict=True)
    scores = [{"seconds": seconds, "score": score, **details} for (seconds, score), details in points]
    frames = [
        {"frame": one.name, "seconds": one.seconds, PROGRESS: one.progress, **(one.scores or {})}
        for one in (recording.frames() if recording else ())
    ]
    measures = [measures_in(row) for row in shown.pop("measures")]
    date = min(max(time.localtime(time.time())[:6], _ZIP_DATES[0]), _ZIP_DATES[1])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:

        def add(name: str, data: bytes | str) -> None:
            archive.writestr(zipfile.ZipInfo(name, date), data)

        add(RECORD, json.dumps({"version": VERSION, "edgeinfer": __version__, **shown}, indent=1))
        add("scores.csv", _table(["seconds", "score", PROGRESS], scores))
        add("frames.csv", _table(["frame", "seconds", PROGRESS], frames))
        if measures:
            add("measures.csv", _table([], measures))
        for alert in shown["alert_records"]:
            with contextlib.suppress(EdgeinferError):
                add(f"alerts/{alert['id']}.jpg", history.picture(alert["id"]))
        for name in (INDEX, *(one["name"] for one in shown["frames"])):
            with contextlib.suppress(OSError):
                if recording:
                    add(f"frames/{name}", (recording.folder / name).read_bytes())
    return packed.getvalue()


def measures_in(row: list[Any]) -> Record:
    """With each measure and its uncertainty as percentages of the design too."""
    found = dict(zip(MEASURE_COLUMNS, row, strict=True))
    for name in MEASURED:
        for of in (name, f"{name}_uncertainty"):
            mm, designed = found[f"{of}_mm"], found[f"{name}_design_mm"]
            found[f"{of}_percent"] = round(100 * mm / designed, 1) if mm is not None and designed else None
    return found


def _table(first: list[str], rows: list[Record]) -> str:
    """Of numbers and of names that we have made."""
    table = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys([*first, *(key for row in rows for key in row)])))
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def as_gif(recording: Recording | None) -> bytes:
    with _one_timelapse:
        pictures = _pictures(recording) if recording else iter(())
        if (first := next(pictures, None)) is None:
            raise EdgeinferError("no frames of this print are kept")
        first.save(
            gif := io.BytesIO(),
            "GIF",
            save_all=True,
            append_images=pictures,
            duration=_FRAME_MILLISECONDS,
            loop=0,
            optimize=False,
        )
        return gif.getvalue()


def _pictures(recording: Recording) -> Iterator[Image.Image]:
    """All of the first one's size, even if the camera was turned or changed in mid-print."""
    frames, size = recording.frames(), None
    for frame in frames[:: 1 + len(frames) // _MOST_FRAMES]:
        with contextlib.suppress(EdgeinferError):  # damaged, or thinned out just now
            picture = Image.fromarray(read_image(recording.folder / frame.name))
            picture.thumbnail((_SIDE, _SIDE))
            size = size or picture.size
            yield ImageOps.pad(picture, size).quantize(method=Image.Quantize.FASTOCTREE)
