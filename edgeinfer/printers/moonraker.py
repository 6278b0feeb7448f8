"""Klipper, through Moonraker.

Klipper runs scripts one at a time, in the order that they came, and none can be withdrawn. So a pause is one script,
sent once, and an empty script sent after it shows when it has had its turn.
"""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.api import Refused
from edgeinfer.printers.base import (
    PAUSED,
    PRINTING,
    BedSize,
    Notes,
    PauseOutcome,
    Plate,
    Printer,
    PrinterStatus,
    Unanswered,
    Webcam,
)
from edgeinfer.printers.gcode.moves import LONG_IDLE_SECONDS
from edgeinfer.printers.klipper import packs, scripts
from edgeinfer.printers.klipper.idle import switches_off
from edgeinfer.printers.klipper.parts import plate_of
from edgeinfer.printers.klipper.scripts import CANCEL, PAUSE, TIMELAPSE, Klipper, Way
from edgeinfer.printers.moonraker_api import MoonrakerApi
from edgeinfer.printers.moonraker_cameras import webcams
from edgeinfer.printers.moonraker_console import Console, is_too_late, marker
from edgeinfer.printers.moonraker_include import IncludeFile
from edgeinfer.printers.moonraker_status import StatusReader
from edgeinfer.settings.spec import WatchSpec

_PORT = 7125
_BRIEF_SECONDS = 1.0  # for a script whose answer does not matter
_FRAME_SECONDS = 15.0  # that a timelapse may take over one frame
_COOLING_SLACK = 300.0  # seconds for the cooling to come, before the idle timeout does
_REREAD_SECONDS = 10.0
_SCRIPT_FAILED = 400
_NOTES_VERSION = 2
_PAUSE_KEY, _PART_KEY = "pause", "part"  # in Moonraker's database
_MOTORS_OFF = "the printer switched its motors off during the pause, and the print is lost: cancel it"


@dataclass(frozen=True)
class _PauseFacts:
    """What is costly to read, and seldom changes in a pause."""

    moment: tuple[object, ...]
    read_at: float
    printer: Klipper
    idle_timeout: float
    can_cool: bool


class Moonraker(Printer):
    """Its notes:

    version     2. The first format had no `version` or `way`, and only the first nozzle's `target`
    token       marks the attempt's scripts in the console
    job         the file, and `elapsed` its time so far
    way         how the pause is made
    targets     each heater's, as the pause found it
    idle        the idle timeout to put back, if it is lengthened
    held_idle   the idle timeout for the pause, until it is cooled
    cooled      whether the nozzle has been switched off, and `told_pack` whether Mainsail's RESUME was given `idle`
    timelapse   whether to switch its frames on again
    aside       whether the script itself moves the head
    position    in the file, where our pause holds
    ours        False if the script came too late, or was not sent
    cancelled   whether the script was to cancel
    shortfall   what is known to have been left undone

    Moonraker's database holds a copy, in case ours is lost.
    """

    def __init__(self, address: str, spec: WatchSpec) -> None:
        super().__init__(address, spec)
        self._api = MoonrakerApi("Moonraker", address, spec.api_key, spec.ca_file)
        if spec.printer and "://" not in address and self._api.port is None:
            parts = urlsplit(f"http://{address}")
            url = parts._replace(netloc=f"{parts.netloc}:{_PORT}").geturl()
            self._api = MoonrakerApi("Moonraker", url, spec.api_key, spec.ca_file)
        self._reader = StatusReader(self._api)
        self._facts: _PauseFacts | None = None
        self._marked_to_stay: bool | None = None

    def status(self) -> PrinterStatus:
        status, objects = self._reader.read()
        with contextlib.suppress(EdgeinferError), self._api.understanding():
            if status.state == PAUSED and not status.in_timelapse_frame:
                return self._in_pause(status, objects)
            # On food, the include file parks for the printer's buttons too, so it must hear of a finished object.
            if status.state == PRINTING and self._marked_to_stay not in (None, self._way().stays):
                self.begin()
        return status

    def cameras(self) -> list[Webcam]:
        return webcams(self._api)

    def concerns(self) -> list[str]:
        with self._reading() as printer:
            return printer.concerns()

    def gcode(self, file: str) -> Iterator[bytes]:
        return self._api.job(file)

    def bed(self) -> BedSize:
        with self._reading() as printer:
            return printer.bed

    def include_file(self) -> IncludeFile:
        return IncludeFile(self._api, self._reading)

    def include_is_active(self) -> bool:
        with self._reading() as printer:
            return printer.include_is_active

    def begin(self) -> None:
        self._reader.read()
        with self._reading() as printer:
            lines = printer.marking() if printer.has_job else []
        # It runs when the start macro ends, and so before any button that is pressed from now on.
        with contextlib.suppress(Unanswered):
            self._api.run(lines, _BRIEF_SECONDS)
        self._marked_to_stay = printer.way.stays if lines and printer.way.food else None

    def prepare(self, token: str, earlier: Notes | None) -> Notes:
        earlier = earlier or {}
        self._reader.read()
        with self._reading() as printer:
            now = self._idle_timeout(printer)
            usual = held = earlier.get("idle") or now
            is_short = 0 < usual < LONG_IDLE_SECONDS  # to Kalico, 0 is never
            if is_short and printer.way.food:
                held = LONG_IDLE_SECONDS
            elif is_short and self.spec.cool and printer.can_cool(printer.targets):
                # No longer than it takes, since edgeinfer may not be there to cool.
                held = max(usual, round(self.spec.cool_after + _COOLING_SLACK))
            return {
                "version": _NOTES_VERSION,
                "token": token,
                "job": printer.file,
                "elapsed": printer.elapsed,
                "way": asdict(printer.way),
                "targets": printer.targets,
                "idle": usual if is_short else None,
                "held_idle": held if held != usual or earlier.get("idle") else None,
                "told_pack": bool(earlier.get("told_pack")),
                "timelapse": bool(earlier.get("timelapse") or printer.timelapse_parks),
                **_stepping_aside(printer, PAUSE),
            }

    def pause(self, job: str, notes: Notes) -> None:
        notes["ours"] = False
        if notes["timelapse"]:
            self._stop_timelapse()
        with self._reading(job, notes) as printer:
            if printer.state == "paused":
                return
            printer = _as_noted(printer, notes)
            # The idle timeout would turn off the motors and the heaters. A pause macro may set its own after this.
            first = _idling(notes.get("held_idle"))
            if printer.is_paused and not printer.include_is_active:
                if not self._has_stale_pause(notes):
                    return
                first.append("CLEAR_PAUSE")
            lines = printer.pause(first)
            notes.update(_stepping_aside(printer, PAUSE))
        self._send(lines, notes)
        with contextlib.suppress(EdgeinferError), self._reading() as printer:
            if printer.state == "paused" and notes["ours"] is not False and self._continues(printer, job, notes):
                notes["position"] = printer.file_position

    def cancel(self, job: str, notes: Notes) -> None:
        with self._reading(job, notes) as printer:
            holds = printer.state == "paused" and self._holds(printer, notes)
            if holds:
                printer = _as_noted(printer, notes)
            is_aside = holds and not notes.get("shortfall")
            lines = printer.cancel(is_aside)
            notes.update({"aside": False, "shortfall": None} if is_aside else _stepping_aside(printer, CANCEL))
            notes["cancelled"] = True
        self._send(lines, notes)

    def settle(self, notes: Notes) -> PauseOutcome:
        self._api.run([marker(notes["token"], "settled")])
        console = Console(self._api)
        traced = console.outcome(notes["token"])
        seen = PauseOutcome(notes.get("ours")) if traced is None or notes.get("ours") is False else traced
        with self._reading() as printer:
            printer = _as_noted(printer, notes)
            is_over = not self._continues(printer, notes["job"], notes)
            if is_over and traced and traced.ours and self._stopped_the_next_print(printer, notes):
                notes.update(job=printer.file, elapsed=0)
                is_over = False
            if is_over:
                if printer.is_paused and printer.state != "paused":
                    self._api.run(printer.mending_stray_pause())
                if not notes.get("cancelled"):
                    return PauseOutcome(ours=False)
            elif printer.state == "paused" and seen.ours is False:
                self._api.run(printer.mending_second_pause(_targets(notes)) if traced else [])
            elif printer.state == "paused":
                if notes.setdefault("position", printer.file_position) != printer.file_position:
                    return PauseOutcome(ours=False)  # ours was resumed, and this is a later one
                if not notes.get("cancelled"):
                    notes["targets"] = _targets(notes) | console.targets(notes["token"])
                    self._api.run(printer.neutralising())  # now from where the head really is
                    self._api.run(self._leaving_skipped_part(printer))
                    self._keep(notes)
            if seen.shortfall and notes.get("aside"):
                with contextlib.suppress(Refused):
                    self._api.run(printer.mending_modes())
        if seen.ours is False:
            notes["ours"] = False
            return seen
        notes["shortfall"] = seen.shortfall or notes.get("shortfall")
        return PauseOutcome(seen.ours, notes["shortfall"])

    def cool(self, job: str, notes: Notes) -> bool:
        if self.spec.is_food:
            return False
        self._await_turn()
        with self._reading(job, notes) as printer:
            if not (printer.state == "paused" and printer.is_homed and self._holds(printer, notes)):
                return False
            printer, targets = _as_noted(printer, notes), _targets(notes)
            if printer.extruder not in targets or not printer.can_cool(targets):
                # A pause in the first format lengthened the timeout, which must guard a nozzle that stays hot.
                if "way" not in notes and not printer.way.food:
                    self._api.run(self._usual_idling(printer, notes))
                return False
            timeout = self._idle_timeout(printer)
            lengthens = timeout < LONG_IDLE_SECONDS and switches_off(printer.config, timeout)
            if lengthens:
                notes["idle"] = notes.get("idle") or timeout
            notes["told_pack"] = bool(notes.get("told_pack") or (notes.get("idle") and printer.pack_can_take_timeout))
            lines = [*printer.expecting_pause(), *printer.cooling(targets, notes.get("idle"))]
        try:
            self._api.run([*lines, *_idling(LONG_IDLE_SECONDS * lengthens)])
        except Refused as refusal:
            if _was_overtaken(refusal):
                return False
            raise
        notes["cooled"] = True
        self._keep(notes)
        return True

    def resume(self, job: str, notes: Notes | None) -> None:
        token, (status, objects) = uuid.uuid4().hex, self._reader.read()
        with self._reading(job, notes) as printer:
            if printer.timelapse.get("is_paused"):
                raise EdgeinferError("a timelapse is taking a frame, and resumes by itself")
            if printer.state != "paused" or printer.is_paused is False:
                raise EdgeinferError("the print is not in a pause that RESUME would end")
            if _motors_are_off(status, objects):
                raise EdgeinferError(_MOTORS_OFF)
            ours = notes if notes is not None and self._holds(printer, notes) else self._kept(printer)
            if ours:
                printer = _as_noted(printer, ours)
                lines = [] if printer.way.food else self._usual_idling(printer, ours)
                lines += printer.resume(bool(ours.get("aside")), _targets(ours))
            else:
                if sensor := self._empty_sensor(printer):
                    raise EdgeinferError(f"the sensor {sensor} finds no filament: load some, or switch it off")
                lines = printer.resume_another(self._reader.so_far.target)
            lines = [*printer.expecting_pause(), *self._leaving_skipped_part(printer), *lines]
            lines += printer.rejoining(self._part_left(printer))
        try:
            self._api.run([marker(token, "begun"), *lines, marker(token, "done")])
        except Refused as refusal:
            if _was_overtaken(refusal):
                raise EdgeinferError("somebody else has just resumed or cancelled the print") from refusal
            if "Must home axis first" in str(refusal):
                raise EdgeinferError(_MOTORS_OFF) from refusal
            raise
        with self._reading() as now:
            if now.is_paused and now.file_position == printer.file_position:
                cause = Console(self._api).last_error(token) or "see the printer's console"
                raise EdgeinferError(f"the printer's RESUME did not resume: {cause}")
            if now.state in ("cancelled", "standby") and now.has_hot_nozzle and not printer.way.food:
                self._api.run(["TURN_OFF_HEATERS"])  # a cancel got there first
        if ours and ours is not notes:
            self.restore(ours)

    def plate(self) -> Plate:
        with self._reading() as printer:
            if not printer.has_job:
                raise EdgeinferError("nothing is being printed")
            return plate_of(printer.objects)

    def skip(self, job: str, name: str) -> None:
        self._await_turn()
        with self._reading(job) as printer:
            parts = plate_of(printer.objects).parts
            left = [part.name for part in parts if not part.is_skipped]
            if name not in (part.name for part in parts):
                raise EdgeinferError(f"this print has no part named {name!r}")
            if left == [name]:
                raise EdgeinferError("that is the last part still being printed: cancel the print instead")
            if name not in left:
                return
            if printer.state == "paused" and name == printer.current_part:
                self._note_part_left(printer)
            lines = printer.skipping(name)
        try:
            self._api.run(lines)
        except Refused as refusal:
            if _was_overtaken(refusal):
                raise EdgeinferError("the print was resumed or ended just then, and nothing was skipped") from refusal
            raise
        with self._reading(job) as now:
            if name not in now.skipped_parts:
                raise EdgeinferError("Klipper did not skip that part: see the printer's console")

    def restore(self, notes: Notes) -> None:
        with self._reading() as printer:
            lines = self._usual_idling(printer, notes)
            if notes.get("timelapse") and printer.timelapse:
                lines.append(packs.assignment(TIMELAPSE, "enable", True))
            if notes.get("told_pack") and packs.has(printer.objects, packs.MAINSAIL, "restore_idle_timeout"):
                lines.append(packs.assignment(packs.MAINSAIL, "restore_idle_timeout", 0))
            if "position" in notes and self._continues(printer, notes["job"], notes):
                lines += _as_noted(printer, notes).mending_standby(_targets(notes))
        self._api.run(lines)
        self._keep({})

    def close(self) -> None:
        self._api.close()

    def _send(self, lines: list[str], notes: Notes) -> None:
        notes["ours"] = None
        try:
            self._api.run([marker(notes["token"], "begun"), *lines, marker(notes["token"], "done")])
        except Refused as refusal:
            if is_too_late(str(refusal)):
                notes["ours"] = False
                return
            if refusal.status == _SCRIPT_FAILED:
                notes["shortfall"] = str(refusal)
            raise

    def _stop_timelapse(self) -> None:
        """A frame swallows a pause that comes during it, and a hyperlapse's frame ends a pause that came before."""
        self._api.run([packs.assignment(TIMELAPSE, "enable", False)])
        deadline = time.monotonic() + _FRAME_SECONDS
        while self._reader.read()[0].in_timelapse_frame:
            if time.monotonic() > deadline:
                raise EdgeinferError("a timelapse has paused the print, and has not finished its frame")
            time.sleep(0.1)

    def _has_stale_pause(self, notes: Notes) -> bool:
        """A PAUSE between prints makes Klipper ignore the next. One in the file looks the same until it has run."""
        self._api.run([marker(notes["token"], "waiting")])
        with self._reading() as printer:
            return printer.state == "printing"

    def _in_pause(self, status: PrinterStatus, objects: Mapping[str, Any]) -> PrinterStatus:
        head, idling = objects["toolhead"], objects.get("idle_timeout") or {}
        facts = self._pause_facts(objects)
        timeout = idling.get("idle_timeout", facts.idle_timeout)
        left = None
        if _motors_are_off(status, objects):
            left = 0.0
        elif idling.get("state") != "Idle" and switches_off(facts.printer.config, timeout):
            # Klipper counts from the end of the last move, or the last change of a heater.
            waited = max(0, head.get("estimated_print_time", 0) - head.get("print_time", 0))
            will_cool = facts.can_cool and self.spec.cool and waited < self.spec.cool_after + _COOLING_SLACK / 5
            left = max(1.0, (max(timeout, LONG_IDLE_SECONDS) if will_cool else timeout) - waited)
        return replace(status, seconds_left=left, has_run_out=self._empty_sensor(facts.printer) is not None)

    def _pause_facts(self, objects: Mapping[str, Any]) -> _PauseFacts:
        moment = (
            *(objects["virtual_sdcard"].get("file_position"), objects["toolhead"].get("print_time")),
            objects["extruder"].get("target"),
        )
        facts = self._facts
        is_recent = facts is not None and time.monotonic() - facts.read_at < _REREAD_SECONDS
        if facts and is_recent and facts.moment == (*moment, self._api.scripts_sent):
            return facts
        sent, kept = self._api.scripts_sent, self._api.stored(_PAUSE_KEY)
        with self._reading() as printer:
            notes = kept if self._is_of(printer, kept) else {}
            lengthened = notes.get("cooled") and notes.get("idle")
            timeout = self._idle_timeout(printer, LONG_IDLE_SECONDS if lengthened else notes.get("held_idle"))
            # A second PAUSE makes a pack forget the temperature, and a reheated nozzle must not wait all night.
            lines = printer.arming_reheat(_targets(notes)) if notes.get("cooled") else []
            if lengthened and printer.has_hot_nozzle and timeout == LONG_IDLE_SECONDS:
                lines += _idling(timeout := notes["idle"])
            is_hot = bool(notes) and not (notes.get("cooled") or self.spec.is_food)
            can_cool = is_hot and _as_noted(printer, notes).can_cool(_targets(notes))
        with contextlib.suppress(Unanswered):
            self._api.run(lines, _BRIEF_SECONDS)
        self._facts = facts = _PauseFacts((*moment, sent + bool(lines)), time.monotonic(), printer, timeout, can_cool)
        return facts

    def _empty_sensor(self, printer: Klipper) -> str | None:
        for name, sensor in (self._api.query(printer.sensors) if printer.sensors else {}).items():
            if sensor.get("enabled") and sensor.get("filament_detected") is False:
                return str(name.split()[-1])
        return None

    def _await_turn(self) -> None:
        """What is read after this is not about to be changed by a script that was waiting."""
        try:
            self._api.run([marker(uuid.uuid4().hex, "waiting")])
        except Unanswered as error:
            raise EdgeinferError("the printer is busy with a long command, or does not answer: try again") from error

    def _leaving_skipped_part(self, printer: Klipper) -> list[str]:
        if printer.current_part not in printer.skipped_parts:
            return []
        self._note_part_left(printer)
        return printer.leaving_part()

    def _note_part_left(self, printer: Klipper) -> None:
        where = {"job": printer.file, "elapsed": printer.elapsed, "position": printer.file_position}
        self._api.store(_PART_KEY, where | {"name": printer.current_part})

    def _part_left(self, printer: Klipper) -> str | None:
        """The skipped part that the file is in the middle of."""
        left = self._api.stored(_PART_KEY) if printer.skipped_parts else {}
        return left["name"] if self._is_of(printer, left) and left["name"] in printer.skipped_parts else None

    def _keep(self, notes: Notes) -> None:
        with contextlib.suppress(EdgeinferError):  # a pause must not fail for want of a spare copy
            self._api.store(_PAUSE_KEY, notes)
        self._facts = None

    def _kept(self, printer: Klipper) -> Notes | None:
        notes = self._api.stored(_PAUSE_KEY)
        return notes if self._is_of(printer, notes) else None

    def _is_of(self, printer: Klipper, stored: Notes) -> bool:
        """Whether something from Moonraker's database is about the pause that the printer is in."""
        is_here = "position" in stored and stored["position"] == printer.file_position
        return is_here and self._continues(printer, stored["job"], stored)

    def _usual_idling(self, printer: Klipper, notes: Notes) -> list[str]:
        """A timeout that somebody else has set since is left alone."""
        ours = (LONG_IDLE_SECONDS, notes.get("held_idle"))
        return _idling(notes["idle"]) if notes.get("idle") and self._idle_timeout(printer, ours[0]) in ours else []

    def _idle_timeout(self, printer: Klipper, otherwise: float | None = None) -> float:
        if printer.idle_timeout is not None:
            return printer.idle_timeout
        return Console(self._api).idle_timeout() or otherwise or printer.configured_idle_timeout

    def _holds(self, printer: Klipper, notes: Notes) -> bool:
        """Whether the printer's pause is the one in the notes."""
        if "position" in notes:
            return notes.get("ours") is not False and notes["position"] == printer.file_position
        traced = Console(self._api).outcome(notes["token"])
        return traced is not None and traced.ours is True

    @staticmethod
    def _stopped_the_next_print(printer: Klipper, notes: Notes) -> bool:
        """Only the include file can prevent it, when a cancel and a start were waiting ahead of our pause."""
        unseen = "position" not in notes and not notes.get("cancelled")
        return unseen and not printer.include_is_active and printer.state == "paused" and not printer.has_fed

    @staticmethod
    def _continues(printer: Klipper, job: str, notes: Notes | None) -> bool:
        return printer.has_job and printer.file == job and printer.elapsed >= (notes or {}).get("elapsed", 0)

    @contextlib.contextmanager
    def _reading(self, job: str | None = None, notes: Notes | None = None) -> Iterator[Klipper]:
        """With a `job`, raises unless that is still on the printer."""
        objects = self._api.query(scripts.OBJECTS)
        with self._api.understanding():
            if more := scripts.more_objects(objects["configfile"]["config"]):
                objects |= self._api.query(more)
            printer = Klipper(objects, self._way())
            if job is not None and not self._continues(printer, job, notes):
                raise EdgeinferError("that print is over")
            yield printer

    def _way(self) -> Way:
        spec, so_far = self.spec, self._reader.so_far
        stays = not so_far.is_at_top
        return Way(spec.is_food, spec.lift, spec.park, stays, so_far.top if stays else None)


def _as_noted(printer: Klipper, notes: Notes) -> Klipper:
    way = Way(**notes["way"]) if "way" in notes else printer.way_of_older_notes(bool(notes.get("aside")))
    return Klipper(printer.objects, way)


def _targets(notes: Notes) -> dict[str, float]:
    return dict(notes["targets"]) if "targets" in notes else {"extruder": notes["target"]}


def _stepping_aside(printer: Klipper, command: str) -> Notes:
    aside = printer.steps_aside(command)
    unsafe = printer.why_not_any_button() if command == PAUSE else None
    return {"aside": aside, "shortfall": (printer.why_not_lifted() or unsafe) if aside else None}


def _idling(timeout: float | None) -> list[str]:
    return [f"SET_IDLE_TIMEOUT TIMEOUT={timeout:.10g}"] if timeout else []


def _motors_are_off(status: PrinterStatus, objects: Mapping[str, Any]) -> bool:
    """A print that is paused before it has homed has lost nothing."""
    has_begun = status.extruded != 0 or (objects.get("idle_timeout") or {}).get("state") == "Idle"
    return has_begun and not set("xyz") <= set(objects["toolhead"].get("homed_axes", "xyz"))


def _was_overtaken(refusal: Refused) -> bool:
    return "SD busy" in str(refusal) or is_too_late(str(refusal))
