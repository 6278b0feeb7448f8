"""Pauses OctoPrint's printer, and adds the profile's G-code to the pauses that we asked for, and no others."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from octoprint.settings import settings

from edgeinfer.pausing.gcode import Toolhead
from edgeinfer.pausing.guard import objection
from edgeinfer.pausing.moves import Machine, PauseProfile, SafePause
from edgeinfer.printers.base import PrinterStatus, is_heating, octoprint_state

_PAUSED, _RESUMED, _CANCELLED = "afterPrintPaused", "beforePrintResumed", "afterPrintCancelled"
_GUARDED = frozenset(f"script:{name}" for name in (_PAUSED, _RESUMED, _CANCELLED))
_OUR_LINES = "plugin:edgeinfer"
_PARK_INSET = 10.0
_log = logging.getLogger("octoprint.plugins.edgeinfer")


class Pausing:
    def __init__(self, printer: Any, profiles: Any, profile: Callable[[], PauseProfile]) -> None:
        self.head = Toolhead()
        self.firmware = ""
        self._printer, self._profiles, self._profile = printer, profiles, profile
        self._print_id = ""
        self._asked = False
        self._pause: SafePause | None = None
        self._guarding = False

    def status(self) -> dict[str, Any]:
        printer = self._printer
        heating = is_heating(
            (heater.get("actual"), heater.get("target")) for heater in printer.get_current_temperatures().values()
        )
        elapsed = (printer.get_current_data().get("progress") or {}).get("printTime")
        return asdict(PrinterStatus(octoprint_state(printer.get_state_id()), self._print_id, elapsed, heating))

    def pause(self) -> None:
        if self._printer.get_state_id() == "PRINTING":
            self._asked, self._guarding = True, self._profile().is_food
            self._printer.pause_print()

    def resume(self) -> None:
        self._printer.resume_print()

    def cancel(self) -> None:
        self._guarding = self._profile().is_food
        self._printer.cancel_print()

    def concerns(self) -> list[str]:
        found = ((name, objection(_script(name))) for name in (_PAUSED, _RESUMED) if self._profile().is_food)
        return [
            f"OctoPrint's {name} script has {line}: it is skipped when edgeinfer pauses" for name, line in found if line
        ]

    def print_started(self) -> None:
        self._print_id = uuid.uuid4().hex
        self._asked, self._pause, self._guarding = False, None, False

    def on_script(self, _comm: Any, kind: str, name: str, *_: Any, **__: Any) -> tuple[list[str], list[str]] | None:
        """OctoPrint's script hook: the lines to send before and after the owner's own script."""
        if kind != "gcode":
            return None
        if name == _PAUSED:
            ours, self._asked = self._asked, False
            self._guarding &= ours
            if ours:
                # A print from the printer's card passes no G-code through OctoPrint, so the head's place is unknown.
                streamed = self._printer.get_current_job()["file"]["origin"] == "local"
                self._pause = SafePause(
                    self._profile(), self._machine(), self.head if streamed else Toolhead(), _script(_PAUSED)
                )
                return [], self._pause.leave()
        elif name in (_RESUMED, _CANCELLED) and self._pause is not None:
            pause, self._pause = self._pause, None
            return (pause.approach(self.head), pause.rejoin()) if name == _RESUMED else ([], pause.release())
        return None

    def on_queuing(
        self, _comm: Any, _phase: str, line: str, *_: Any, tags: set[str] | None = None, **__: Any
    ) -> tuple[None] | None:
        """Every line of a food pause passes the guard, whoever wrote it."""
        if self._guarding and tags:
            if (
                "source:file" in tags
                and self._pause is None
                and not self._asked
                and self._printer.get_state_id() == "PRINTING"
            ):
                self._guarding = False
            elif tags & _GUARDED and (found := objection(line, {} if _OUR_LINES in tags else None)):
                _log.warning("Not sent, because food is printing: %s", found)
                return (None,)
        return None

    def on_queued(self, _comm: Any, _phase: str, line: str, *_: Any, **__: Any) -> None:
        self.head.follow(line)

    def volume(self) -> dict[str, float]:
        """The bounds that the head may move in."""
        volume = self._profiles.get_current_or_default()["volume"]
        x, y = (-volume["width"] / 2, -volume["depth"] / 2) if volume["origin"] == "center" else (0, 0)
        bounds = {
            "x_min": x,
            "x_max": x + volume["width"],
            "y_min": y,
            "y_max": y + volume["depth"],
            "z_max": volume["height"],
        }
        if volume["formFactor"] == "circular":  # keep to the square inside the circle
            bounds |= {name: 0.7 * value for name, value in bounds.items() if name != "z_max"}
        return bounds

    def _machine(self) -> Machine:
        extruder, bounds = self._profiles.get_current_or_default()["extruder"], self.volume()
        targets = {name: heater.get("target") or 0 for name, heater in self._printer.get_current_temperatures().items()}
        one_heater = extruder["count"] == 1 or extruder["sharedNozzle"]
        tools = {tool: targets.get(f"tool{tool}", 0) for tool in range(extruder["count"])}
        return Machine(
            bounds["z_max"],
            (bounds["x_min"] + _PARK_INSET, bounds["y_max"] - _PARK_INSET),
            self.firmware,
            {0: max(tools.values())} if one_heater else tools,
            targets.get("bed", 0),
            one_heater,
        )


def _script(name: str) -> str:
    return settings().loadScript("gcode", name, source=True) or ""
