"""OctoPrint from outside, through its REST API.

Its own pause and resume scripts run, and nothing is added: only a plugin can bring the head back when the owner
resumes from OctoPrint's page.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.api import JsonApi, Refused
from edgeinfer.printers.base import (
    BUSY,
    CANCELLED,
    FINISHED,
    IDLE,
    LOST,
    PAUSED,
    PAUSING,
    PRINTING,
    BedSize,
    Disconnected,
    Halted,
    Notes,
    NotOffered,
    PauseOutcome,
    Plate,
    Printer,
    PrinterStatus,
    Webcam,
    is_heating,
)
from edgeinfer.printers.cancel_objects import CancelObjects
from edgeinfer.printers.gcode.guard import objection
from edgeinfer.printers.gcode.toolhead import MOVES, command_of
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.view import Orientation

_NOT_CONNECTED = 409
_OWN_PORT, _PROXY_PORT = 5000, 80
_OCTOPI_STREAMER = ("127.0.0.1:8080", "localhost:8080")
_AT_REST = {"Operational": IDLE, "Paused": PAUSED}
_SCRIPTS = ("afterPrintPaused", "beforePrintResumed", "afterPrintCancelled")
_THROUGH_MOONRAKER = (
    "OctoPrint would run Klipper's macros unread, which is unsafe for food: follow the printer with --moonraker"
)
ON_THE_CARD = "the file is on the printer's own card, where OctoPrint cannot read it"


def bed_of(profile: dict[str, Any]) -> BedSize:
    size = profile["volume"]
    x, y = (-size["width"] / 2, -size["depth"] / 2) if size["origin"] == "center" else (0, 0)
    return BedSize((x, y, x + size["width"], y + size["depth"]), size["formFactor"] == "circular")


class OctoPrint(Printer):
    def __init__(self, address: str, spec: WatchSpec) -> None:
        super().__init__(address, spec)
        self._api = JsonApi("OctoPrint", address, spec.api_key, spec.ca_file)
        self._objects = CancelObjects(self._api)
        self._running: str | None = None
        self._ending: str | None = None

    def status(self) -> PrinterStatus:
        answer = self._api.call("/api/job")
        with self._api.understanding():
            said, progress = answer["state"], answer["progress"]
            if "error" in said.lower():
                self._end(LOST)
                raise Halted(f"the printer of {self._api.name} has halted: {answer.get('error') or said}")
            state, heating = (_AT_REST[said], False) if said in _AT_REST else self._at_work()
            file, percent = answer["job"]["file"]["name"] or "", progress["completion"]
            if state != IDLE:
                self._running, self._ending = file, None
            elif said in _AT_REST:  # otherwise it ended between the two questions, and `percent` is stale
                self._end(None if file != self._running else FINISHED if percent == 100 else CANCELLED)
            else:
                state = BUSY if self._running is not None else IDLE
            share = None if percent is None else percent / 100
            told: dict[str, Any] = {"progress": share, "position": None if state == IDLE else progress.get("filepos")}
            return PrinterStatus(state, file, progress["printTime"], heating, file, ending=self._ending, **told)

    def _end(self, ending: str | None) -> None:
        if self._running is not None:
            self._running, self._ending = None, ending

    def cameras(self) -> list[Webcam]:
        settings = self._api.call("/api/settings")
        with self._api.understanding():
            listed, chosen = settings["webcam"].get("webcams") or [], settings["webcam"].get("snapshotWebcam")
            return [
                Webcam(
                    urls[0],
                    Orientation(bool(camera["flipH"]), bool(camera["flipV"]), int(camera["rotate90"])),
                    camera.get("displayName") or camera["name"],
                    tuple(urls[1:]),
                )
                for camera in sorted(listed, key=lambda camera: camera["name"] != chosen)
                if (urls := self._camera_urls(camera.get("compat") or {}))
            ]

    def gcode(self, file: str) -> Iterator[bytes]:
        answer = self._api.call("/api/job")
        with self._api.understanding():
            running = answer["job"]["file"]
            if running["name"] != file:
                raise EdgeinferError("that print is over")
            if running["origin"] != "local":
                raise NotOffered(ON_THE_CARD)
            return self._api.download(f"/downloads/files/local/{quote(running['path'])}", "the job's file")

    def bed(self) -> BedSize | None:
        answer = self._api.call("/api/printerprofiles")
        with self._api.understanding():
            return next((bed_of(one) for one in answer["profiles"].values() if one["current"]), None)

    def prepare(self, token: str, earlier: Notes | None) -> Notes:
        return {"elapsed": self.status().elapsed}

    def pause(self, job: str, notes: Notes) -> None:
        self._require_safe("afterPrintPaused")
        if self._current(job, notes).state in (PAUSING, PAUSED):
            notes["ours"] = False
        else:
            self._api.call("/api/job", {"command": "pause", "action": "pause"})

    def resume(self, job: str, notes: Notes | None) -> None:
        self._require_safe("beforePrintResumed")
        self._current(job, notes)
        self._api.call("/api/job", {"command": "pause", "action": "resume"})

    def cancel(self, job: str, notes: Notes) -> None:
        self._require_safe("afterPrintCancelled")
        self._current(job, notes)
        self._api.call("/api/job", {"command": "cancel"})

    def plate(self) -> Plate:
        if self.spec.is_food:
            raise EdgeinferError("the Cancel Objects plugin may switch heaters off, so it is not used on food")
        return self._objects.plate()

    def skip(self, job: str, name: str) -> None:
        self.plate()
        state = self._current(job, None).state
        if state == PAUSED:
            # Within a cancelled object the plugin drops every command, even those that bring a parked head back.
            if any(line.partition(";")[0].strip() for line in self._script("beforePrintResumed").splitlines()):
                raise EdgeinferError(
                    "the Cancel Objects plugin could drop OctoPrint's resume script and spoil the other parts: "
                    "press Resume first, and then skip the part"
                )
        elif state != PRINTING:
            raise EdgeinferError(f"the printer is {state}: skip the part in a moment")
        self._objects.skip(name)

    def settle(self, notes: Notes) -> PauseOutcome:
        return PauseOutcome(notes.get("ours"))

    def concerns(self) -> list[str]:
        if self._is_through_moonraker():
            return [_THROUGH_MOONRAKER] if self.spec.is_food else []
        found = [refusal for name in _SCRIPTS if (refusal := self._refusal(name))]
        if not any(command_of(line) in MOVES for line in self._script("afterPrintPaused").splitlines()):
            found.append(
                "OctoPrint's pause script does not move the nozzle off the part: add a lift, or use the plugin"
            )
        return found

    def close(self) -> None:
        self._api.close()

    def _at_work(self) -> tuple[str, bool]:
        """The state, and whether it is heating."""
        try:
            printer = self._api.call("/api/printer?exclude=sd")
        except Refused as refusal:
            if refusal.status != _NOT_CONNECTED:
                raise
            self._end(LOST)
            raise Disconnected(
                f"no printer is connected to {self._api.name}: switch it on, and press Connect in OctoPrint"
            ) from refusal
        flags = printer["state"]["flags"]
        # In this order, because `printing` stays set in the other states.
        order = {"cancelling": BUSY, "resuming": BUSY, "finishing": BUSY, "pausing": PAUSING, "paused": PAUSED}
        state = next((state for flag, state in (order | {"printing": PRINTING}).items() if flags.get(flag)), IDLE)
        heaters = printer.get("temperature", {}).values()
        return state, is_heating((heater.get("actual"), heater.get("target")) for heater in heaters)

    def _current(self, job: str, notes: Notes | None) -> PrinterStatus:
        if not (status := self.status()).continues(job, (notes or {}).get("elapsed")):
            raise EdgeinferError("that print is over")
        return status

    def _camera_urls(self, listed: dict[str, str]) -> list[str]:
        """OctoPi's streamer listens only on the Pi's own loopback. The proxy that serves OctoPrint passes it on."""
        snapshot, stream = listed.get("snapshot") or "", listed.get("stream") or ""
        urls, local = [snapshot], urlsplit(snapshot)
        if local.netloc in _OCTOPI_STREAMER:
            urls.append(local._replace(scheme="", netloc="", path=f"/webcam{local.path}").geturl())
        origins = [self._api.url, *([self._api.origin(_PROXY_PORT)] if self._api.port == _OWN_PORT else [])]
        return list(dict.fromkeys(self._api.camera_url(url, at) for url in [*urls, stream] if url for at in origins))

    def _is_through_moonraker(self) -> bool:
        answer = self._api.call("/api/connection?api_version=2.0.0")
        with self._api.understanding():
            return bool(answer["current"].get("connector") == "moonraker")

    def _require_safe(self, script: str) -> None:
        if self.spec.is_food and (
            refusal := _THROUGH_MOONRAKER if self._is_through_moonraker() else self._refusal(script)
        ):
            raise EdgeinferError(refusal)

    def _refusal(self, name: str) -> str | None:
        found = objection(self._script(name)) if self.spec.is_food else None
        return found and f"OctoPrint's {name} script has {found}, so it will not be run on food: remove that line"

    def _script(self, name: str) -> str:
        settings = self._api.call("/api/settings")
        with self._api.understanding():
            if "scripts" not in settings:
                raise EdgeinferError(f"the API key may not read the scripts of {self._api.name}")
            return str(settings["scripts"]["gcode"].get(name) or "")
