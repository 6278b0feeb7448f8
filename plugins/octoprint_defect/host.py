"""OctoPrint's printer and webcam as the child sees them, at the other end of the channel."""

from __future__ import annotations

import base64
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.printers.base import BedSize, Notes, Part, PauseOutcome, Plate, Printer, PrinterStatus
from edgeinfer.printers.gcode.chunks import chunks_of
from edgeinfer.printers.gcode.labels import read_parts
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Orientation
from edgeinfer.watch.cameras import NamedCamera
from octoprint_defect.channel import Channel

_SNAPSHOT_SECONDS = 30
_READING_SECONDS = 4


class HostPrinter(Printer):
    def __init__(self, channel: Channel, spec: WatchSpec) -> None:
        super().__init__("", spec)
        self._channel = channel
        self._reading: tuple[object, Future[dict[str, Part]]] = None, Future()
        self._starting_to_read = threading.Lock()

    def status(self) -> PrinterStatus:
        status = self._channel.call("status")
        self.can_pause_food = status.pop("can_pause_food")
        return PrinterStatus(**status | {"head": status["head"] and tuple(status["head"])})

    def gcode(self, file: str) -> Iterator[bytes]:
        return chunks_of(Path(self._channel.call("job_path")))

    def bed(self) -> BedSize:
        told = self._channel.call("bed")
        return BedSize(tuple(told["bounds"]), told["is_round"])

    def concerns(self) -> list[str]:
        return list(self._call("concerns"))

    def prepare(self, token: str, earlier: Notes | None) -> Notes:
        return {"food": self.spec.is_food}

    def pause(self, job: str, notes: Notes) -> None:
        self._call("pause", job=job)

    def cancel(self, job: str, notes: Notes) -> None:
        self._call("cancel", notes, job=job)

    def resume(self, job: str, notes: Notes | None) -> None:
        self._call("resume", notes, job=job)

    def cool(self, job: str, notes: Notes) -> bool:
        return bool(self._call("cool", job=job))

    def plate(self) -> Plate:
        parts, bounds = self._parts()
        return Plate(tuple(parts.values()), bounds)

    def skip(self, job: str, name: str) -> None:
        parts, _ = self._parts()
        key = next((key for key, part in parts.items() if part.name == name), None)
        if key is None:
            raise EdgeinferError("this print has no part of that name")
        if all(part.is_skipped for other, part in parts.items() if other != key):
            raise EdgeinferError("that is the last part left: cancel the print instead")
        self._channel.call("skip", job=job, key=key)

    def _parts(self) -> tuple[dict[str, Part], tuple[float, float, float, float]]:
        """The file is read here, once a print, where that takes nothing from OctoPrint's sending."""
        labels = self._channel.call("labels")
        with self._starting_to_read:
            if self._reading[0] != (wanted := (labels["job"], labels["path"], labels["tag"])):
                self._reading = wanted, Future()
                threading.Thread(target=_read, args=(*wanted[1:], self._reading[1]), name="plate", daemon=True).start()
            reading = self._reading[1]
        try:
            found = reading.result(_READING_SECONDS)
        except TimeoutError as error:
            raise EdgeinferError("the print's file is still being read: try again in a moment") from error
        keys = [key for key in found if labels["keys"] is None or key in labels["keys"]]
        return {key: replace(found[key], is_skipped=key in labels["skipped"]) for key in keys}, tuple(labels["bed"])

    def settle(self, notes: Notes) -> PauseOutcome:
        return PauseOutcome(self._channel.call("is_ours"))

    def restore(self, notes: Notes) -> None:
        self._channel.call("restore")

    def _call(self, method: str, notes: Notes | None = None, **arguments: Any) -> Any:
        """Only the child reads the model, which may imply food. A pause is undone as what it was made for."""
        return self._channel.call(method, food=(notes or {}).get("food", self.spec.is_food), **arguments)


def _read(path: str, tag: str | None, parts: Future[dict[str, Part]]) -> None:
    try:
        with open(path, "rb") as file:
            parts.set_result(read_parts(file, tag))
    except OSError as error:
        parts.set_exception(EdgeinferError(f"cannot read the print's file: {one_line(error)}"))
    except EdgeinferError as error:
        parts.set_exception(error)


class HostCamera(NamedCamera):
    def __init__(self, channel: Channel) -> None:
        super().__init__("OctoPrint's webcam", None)
        self._channel = channel

    def newest(self) -> Frame:
        snapshot = self._channel.call("snapshot", _SNAPSHOT_SECONDS)
        self.orientation = Orientation(**snapshot["orientation"])
        return Frame(base64.b64decode(snapshot["jpeg"]))
