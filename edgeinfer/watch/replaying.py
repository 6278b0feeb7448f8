"""Where in its G-code each frame of a replay is."""

from __future__ import annotations

from pathlib import Path

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import PRINTING, PrinterStatus
from edgeinfer.records.recordings import recording_in, told_by
from edgeinfer.settings.spec import WatchSpec


def recorded_statuses(spec: WatchSpec) -> dict[str, PrinterStatus]:
    """By the frame's name. Empty for other footage, which goes by its time."""
    source = Path(spec.source or "")
    if not source.is_dir():
        return {}
    recording = recording_in(source)
    told = [one for one in recording.frames() if one.progress is not None] if recording else []
    if not (told or spec.frame_seconds):  # a guess would compare each frame with the wrong layer
        raise EdgeinferError(f"the frames in {source} do not say how far the print was: give --frame-seconds")
    file = recording.file if recording else ""
    return {one.name: PrinterStatus(PRINTING, file=file, **told_by(one)) for one in told}
