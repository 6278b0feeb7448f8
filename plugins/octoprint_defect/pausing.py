"""Pauses OctoPrint's printer, and adds the profile's G-code to the pauses that we asked for, and no others."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from octoprint.events import Events
from octoprint.settings import settings

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import CANCELLED, FINISHED, IDLE, PAUSED, PRINTING, PrinterStatus, is_heating
from edgeinfer.printers.gcode.guard import objection
from edgeinfer.printers.gcode.moves import PrinterProfile, SafePause
from edgeinfer.printers.gcode.timeouts import Timeouts
from edgeinfer.printers.gcode.toolhead import KLIPPER, Toolhead, command_of, family_of
from edgeinfer.settings.spec import FOOD, WatchSpec
from octoprint_defect import profile
from octoprint_defect.holding import HeldPause
from octoprint_defect.job import JobState
from octoprint_defect.skipping import FirmwareSkips, PluginSkips, what_is_missing

_STARTED, _PAUSED, _RESUMED = "beforePrintStarted", "afterPrintPaused", "beforePrintResumed"
_CANCELLED, _DONE, _DISCONNECTING = "afterPrintCancelled", "afterPrintDone", "beforePrinterDisconnected"
_GUARDED = frozenset(f"script:{name}" for name in (_PAUSED, _RESUMED, _CANCELLED))
_OUR_LINES = "plugin:edgeinfer"
# Our lines travel as @ commands, which a plugin that drops G-code lets through, and are unwrapped as they are queued.
_WRAPPER = "@edgeinfer "
# These become G-code only then, once the owner's script has had its say on the timeouts.
_HOLD, _RELEASE, _RELEASE_HEATERS = "hold", "release", "release heaters"
_RESUMED_UNASKED = re.compile(r"//\s*action:\s*resumed\b")
_VIA_MOONRAKER = "Klipper (via Moonraker)"
_UNSEEN = (
    "OctoPrint's connector would run the printer's own pause unread, which may heat the food: "
    "for Klipper, give Moonraker's address in edgeinfer's settings"
)
_log = logging.getLogger("octoprint.plugins.edgeinfer")

Script = tuple[list[str], list[str]]
"""The lines to send before and after the owner's own script."""


class Pausing:
    def __init__(
        self,
        printer: Any,
        profiles: Any,
        spec: Callable[[], WatchSpec],
        folder: Path,
        find_cancel_objects: Callable[[], Any] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.head, self.job = Toolhead(), JobState(printer)
        self._printer, self._profiles, self._spec, self._clock = printer, profiles, spec, clock
        self._timeouts = Timeouts(folder / "timeouts.json")
        self._m486, self._cancel_objects = FirmwareSkips(), PluginSkips(find_cancel_objects)
        self._asked = self._is_food = self._guarding = self._is_timed = self._was_homed = False
        self._pause: HeldPause | None = None
        # OctoPrint holds a lock of its own in the script hook, so `_heating` is never held while asking it to pause.
        self._asking, self._heating = threading.Lock(), threading.RLock()

    @property
    def _sees_gcode(self) -> bool:
        """OctoPrint 2 can reach a printer through a connector that runs neither scripts nor our hooks."""
        connector = getattr(self._printer, "connection_state", {}).get("connector") or "serial"
        return connector == "serial" and self.head.firmware != _VIA_MOONRAKER

    def volume(self) -> dict[str, float]:
        """The bounds that the head may move in."""
        return profile.volume(self._profiles.get_current_or_default())

    def status(self) -> dict[str, Any]:
        printer, job = self._printer, self.job
        state = job.state
        job.require_connection()
        heating = is_heating(
            (heater.get("actual"), heater.get("target")) for heater in printer.get_current_temperatures().values()
        )
        data = printer.get_current_data()
        progress, followed = data.get("progress") or {}, state != IDLE and self._sees_gcode and job.is_streamed
        at = dict(self.head.position)
        is_known = (followed or state == IDLE) and {*"XYZ"} <= at.keys()
        status = PrinterStatus(
            state,
            job.id,
            progress.get("printTime"),
            heating,
            file=data["job"]["file"]["name"] or "",
            extruded=job.extruded if followed else None,
            progress=None if progress.get("completion") is None else progress["completion"] / 100,
            height=self.head.position.get("Z") if followed else None,
            has_run_out=state == PAUSED and job.has_run_out,
            seconds_left=self._seconds_left(),
            ending=job.ending if state == IDLE else None,
            position=None if state == IDLE else progress.get("filepos"),
            head=(at["X"], at["Y"], at["Z"]) if is_known else None,
        )
        return asdict(status) | {"can_pause_food": self._sees_gcode}

    def _seconds_left(self) -> float | None:
        left = self._timeouts.seconds_left(self._clock()) if self._is_timed and self.job.state == PAUSED else None
        return pause.deadline(left, self._clock(), self._spec()) if (pause := self._pause) else left

    def concerns(self, food: bool) -> list[str]:
        if not self._sees_gcode:
            return [_UNSEEN] * food
        found = ((name, objection(_script(name))) for name in (_PAUSED, _RESUMED) if food)
        concerns = [
            f"OctoPrint's {name} script has {line}: it is skipped once edgeinfer has paused"
            for name, line in found
            if line
        ]
        if self.job.state == PRINTING and not self.job.is_streamed:
            concerns.append("this print is from the printer's card, so a pause will leave the hot nozzle on the part")
        return concerns

    def pause(self, job: str, food: bool) -> None:
        with self._asking:
            self._require(job, food)
            if self.job.state == PRINTING:
                self._asked, self._is_food, self._guarding = True, food, food
                self._printer.pause_print()

    def is_ours(self) -> bool | None:
        with self._asking:
            return self._asked or self._pause is not None if self._sees_gcode else None

    def restore(self) -> None:
        """A request that OctoPrint ignored must not make somebody else's next pause look like ours."""
        self._asked = False

    def resume(self, job: str, food: bool) -> None:
        self._require(job, food)
        targets = [heater.get("target") for heater in self._printer.get_current_temperatures().values()]
        # Other firmware moves on from where it believes that it is, and the owner may want to try that.
        if self._timeouts.family == KLIPPER and self._seconds_left() == 0 and not (self._was_homed or any(targets)):
            raise EdgeinferError(
                "the printer has switched its motors and heaters off after waiting too long, so this print is lost"
            )
        self._guarding = self._pause.moves.is_food if self._pause else food
        self._printer.resume_print()

    def cancel(self, job: str, food: bool) -> None:
        with self._asking:
            self._require(job, food)
            self._guarding = self._pause.moves.is_food if self._pause else food
            self._printer.cancel_print()

    def cool(self, job: str, food: bool) -> bool:
        self._require(job, False)
        with self._heating:
            pause = self._pause
            if food or pause is None or self.job.state != PAUSED or not pause.may_cool(self._spec()):
                return False
            if not pause.was_cooled:  # or else the owner may be at work on a nozzle that they have reheated
                self._cool(pause)
            return True

    def _cool(self, pause: HeldPause) -> None:
        pause.cooled_at, pause.was_cooled = self._clock(), True
        self._send([*pause.moves.cool(), _HOLD])

    def tend(self) -> None:
        """Called every few seconds, whether or not there is a child."""
        with self._heating:
            pause, now, state = self._pause, self._clock(), self.job.state
            self._seconds_left()
            if pause is None or state != PAUSED:
                if state in (IDLE, PRINTING) and self._printer.is_operational() and self._timeouts.release():
                    self._send([_RELEASE])
            elif pause.is_reheated(any(self._machine().targets.values()), now):
                pause.cooled_at, pause.hot_since = None, now
                self._send([_HOLD])
            elif pause.is_overdue(now) and pause.may_cool(self._spec()):
                self._cool(pause)

    def shut_down(self) -> None:
        """OctoPrint does not disconnect as it ends. What is not sent in time is put back at the next connection."""
        if self._pause is not None:
            self._send(self._on_disconnecting()[1])
            deadline = time.monotonic() + 2
            while self._timeouts.release() and time.monotonic() < deadline:
                time.sleep(0.05)

    def labels(self) -> dict[str, Any]:
        """How this print's objects are labelled, and which are skipped. The child reads the file."""
        self.job.require_connection()
        if self.job.state == IDLE:
            raise EdgeinferError("nothing is being printed")
        if not (self._sees_gcode and self.job.is_streamed):
            raise EdgeinferError("a part can be skipped only in a file that OctoPrint itself sends to the printer")
        if parts := self._cancel_objects.parts():
            skipped = [name for name, is_skipped in parts.items() if is_skipped]
            return {"tag": self._cancel_objects.tag, "keys": list(parts), "skipped": skipped}
        if not (self._m486.has_labels and self._m486.knows_m486(self.head.firmware)):
            raise EdgeinferError(what_is_missing(self._m486.has_labels))
        return {"tag": None, "keys": None, "skipped": list(self._m486.skipped)}

    def skip(self, job: str, key: str) -> None:
        self._require(job, False)
        if self.labels()["tag"] is not None:
            self._cancel_objects.skip(key)
        else:
            self._send(self._m486.skip(key))

    def _require(self, job: str, food: bool) -> None:
        self.job.require_connection()
        if job != self.job.id:
            raise EdgeinferError("another print has started")
        if food and not self._sees_gcode:
            raise EdgeinferError(_UNSEEN)

    def _send(self, lines: list[str]) -> None:
        for line in lines:
            self._printer.commands(_WRAPPER + line, tags={_OUR_LINES})

    def _machine(self) -> PrinterProfile:
        return profile.machine(self._profiles.get_current_or_default(), self._printer.get_current_temperatures())

    def on_event(self, event: str, payload: dict[str, Any]) -> None:
        self.job.on_event(event, payload)
        if event == Events.DISCONNECTED:
            self.head, self._pause, self._asked, self._m486.was_refused = Toolhead(), None, False, False
            self._timeouts.disconnect()
        elif event == Events.FIRMWARE_DATA:
            self.head.firmware = str(payload.get("name") or "")
            self._timeouts.family = family_of(self.head.firmware) if self._sees_gcode else ""

    def on_script(self, _comm: Any, kind: str, name: str, *_: Any, **__: Any) -> Script | None:
        """OctoPrint's script hook."""
        scripts: dict[str, Callable[[], Script]] = {
            _STARTED: self._on_started,
            _PAUSED: self._on_paused,
            _RESUMED: self._on_resumed,
            _CANCELLED: lambda: self._on_ended(CANCELLED),
            _DONE: lambda: self._on_ended(FINISHED),
            _DISCONNECTING: self._on_disconnecting,
        }
        if kind != "gcode" or name not in scripts:
            return None
        with self._heating:
            before, after = scripts[name]()
        return [_WRAPPER + line for line in before], [_WRAPPER + line for line in after]

    def _on_started(self) -> Script:
        """Also Restart in a pause, and a print from the card that is resumed on the printer."""
        if (pause := self._end_pause()) and pause.is_streamed:
            self._reheat(pause)
        self.job.begin()
        self._cancel_objects.begin()
        self.head.highest, self._guarding = {}, False
        return [*self._m486.forget(), _RELEASE, *self._timeouts.ask()], []

    def _on_paused(self) -> Script:
        ours, is_streamed, now = self._asked, self.job.is_streamed, self._clock()
        self._timeouts.begin_pause(now)
        self._is_timed, self._was_homed = ours or is_streamed, False
        self._guarding &= ours
        if not ours:
            return self._around_skipped(False)[0], []
        spec = replace(self._spec(), material=FOOD) if self._is_food else self._spec()
        moves = SafePause(spec, self._machine(), self.head if is_streamed else Toolhead(), _script(_PAUSED))
        self._pause, self._asked = HeldPause(moves, is_streamed, spec.cool_after, now), False
        # Once paused, OctoPrint takes any report of further progress on the card for the start of a new print.
        return self._around_skipped(True)[0], [*(moves.leave() if is_streamed else ["M27"]), _HOLD]

    def _on_resumed(self) -> Script:
        pause = self._end_pause()
        step_out, step_in = self._around_skipped(pause is not None)
        if pause is None:
            return step_out, step_in
        self._reheat(pause)
        moves = pause.moves
        # The head may have stopped on a part that is now skipped.
        prime = moves.prime() if self._m486.skipped or any(self._cancel_objects.parts().values()) else []
        return [*step_out, *prime, *moves.approach(self.head)], [*moves.rejoin(), _RELEASE, *step_in]

    def _on_ended(self, ending: str) -> Script:
        self._end_pause()
        self.job.end(ending)
        return self._m486.forget(), [_RELEASE]

    def _on_disconnecting(self) -> Script:
        """A streamed print does not outlive this, and nothing would be left to cool its nozzle."""
        pause = self._end_pause()
        return [], [*(pause.moves.cool() if pause and pause.may_cool(self._spec()) else []), _RELEASE]

    def _end_pause(self) -> HeldPause | None:
        pause, self._pause, self._asked, self._is_timed = self._pause, None, False, False
        return pause

    def _reheat(self, pause: HeldPause) -> None:
        """Commands overtake scripts, and so whatever another plugin puts in front of ours."""
        self._send([_RELEASE_HEATERS, *pause.moves.reheat()])

    def _around_skipped(self, is_ours: bool) -> Script:
        """In our own pause even if we know of no skip, since one can be made on the printer's screen."""
        if (is_ours or self._m486.is_in_skipped) and self._m486.knows_m486(self.head.firmware):
            return self._m486.step_out(), self._m486.step_in()
        return [], []

    def on_queuing(
        self, _comm: Any, _phase: str, line: str, *_: Any, tags: set[str] | None = None, **__: Any
    ) -> list[str] | tuple[None] | None:
        """Every line of a food pause passes the guard, whoever wrote it."""
        tags = tags or set()
        if _OUR_LINES in tags and line.startswith(_WRAPPER):
            lines = self._unwrap(line.removeprefix(_WRAPPER))
            return [one for one in lines if not self._is_barred(one, tags)] or (None,)
        if "source:file" in tags:
            if self._guarding and self._pause is None and not self._asked and self.job.state == PRINTING:
                self._guarding = False
            if not self._cancel_objects.passes(line, self.head):
                return (None,)
        elif self._is_barred(line, tags):
            return (None,)
        return [line, *more] if (more := self._m486.follow(line)) else None

    def _unwrap(self, line: str) -> list[str]:
        if line == _HOLD:
            return self._timeouts.hold(pause.heater_seconds(self._spec())) if (pause := self._pause) else []
        if line in (_RELEASE, _RELEASE_HEATERS):
            return self._timeouts.release(motors=line == _RELEASE)
        return [line]

    def _is_barred(self, line: str, tags: set[str]) -> bool:
        found = self._guarding and tags & _GUARDED and objection(line, {} if _OUR_LINES in tags else None)
        if found:
            _log.warning("Not sent, because food is printing: %s", found)
        return bool(found)

    def on_queued(self, _comm: Any, _phase: str, line: str, *_: Any, tags: set[str] | None = None, **__: Any) -> None:
        before = self.head.fed
        self.head.follow(line)
        if tags and "source:file" in tags:
            self.job.follow(line, self.head.fed - before)

    def on_sending(self, _comm: Any, _phase: str, line: str, *_: Any, tags: set[str] | None = None, **__: Any) -> None:
        """Not once it is sent: the printer's answer may be heard before that hook is called."""
        if self._is_timed:
            self._seconds_left()  # before this line starts the count again
            self._was_homed |= command_of(line) == "G28"
        self._timeouts.follow(line, self._clock(), is_ours=_OUR_LINES in (tags or ()))

    def on_received(self, _comm: Any, line: str, *_: Any, **__: Any) -> str:
        self._timeouts.hear(line, self._clock())
        self._m486.hear(line)
        self.job.hear(line)
        if _RESUMED_UNASKED.match(line.strip()):
            if (pause := self._pause) and pause.is_streamed:
                return "//action:resume\n"  # on "resumed", OctoPrint goes on without any script: cold, and in the air
            self._end_pause()
        return line


def _script(name: str) -> str:
    return settings().loadScript("gcode", name, source=True) or ""
