"""Klipper, through Moonraker.

The printer's own PAUSE macro is used where there is one. On food it is read first, and if it changes a temperature
the built-in command that it wraps is used instead. Klipper's RESUME returns to where its PAUSE stopped, so lifting
and parking are safe whoever resumes; retracting and cooling would not be, and are left to the macro.
"""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from edgeinfer.errors import EdgeinferError
from edgeinfer.pausing.guard import KlipperConfig, klipper_macros, objection
from edgeinfer.pausing.moves import LONG_IDLE_SECONDS
from edgeinfer.printers.api import JsonApi, Refused
from edgeinfer.printers.base import IDLE, PAUSED, PRINTING, Notes, Printer, PrinterStatus, Webcam, is_heating
from edgeinfer.sources.view import Orientation
from edgeinfer.watch.spec import WatchSpec

_MOONRAKER_PORT, _WEB_PORT = 7125, 80
_SCRIPT_TIMEOUT = 60.0  # Klipper answers once the script has run
_PARK_INSET = 5.0


class Moonraker(Printer):
    def __init__(self, address: str, spec: WatchSpec) -> None:
        super().__init__(address, spec)
        self._api = JsonApi("Moonraker", address, spec.api_key, spec.ca_file)
        if spec.printer and "://" not in address and self._api.port is None:
            parts = urlsplit(f"http://{address}")
            url = parts._replace(netloc=f"{parts.netloc}:{_MOONRAKER_PORT}").geturl()
            self._api = JsonApi("Moonraker", url, spec.api_key, spec.ca_file)
        self._usual_idle_timeout: float | None = None  # set while we have lengthened it
        self._seen_paused = False
        self._stopped_at: list[float] | None = None

    def status(self) -> PrinterStatus:
        objects = self._query("print_stats&extruder=temperature,target&heater_bed=temperature,target")
        with self._api.understanding():
            stats = objects["print_stats"]
            state = {"printing": PRINTING, "paused": PAUSED}.get(stats["state"], IDLE)
            heaters = [objects.get(name) or {} for name in ("extruder", "heater_bed")]
            heating = is_heating((heater.get("temperature"), heater.get("target")) for heater in heaters)
            status = PrinterStatus(state, stats.get("filename") or "", stats.get("print_duration"), heating)
        if self._seen_paused and state != PAUSED and self._usual_idle_timeout is not None:
            self._run(f"SET_IDLE_TIMEOUT TIMEOUT={self._usual_idle_timeout:g}")
            self._usual_idle_timeout = self._stopped_at = None
        self._seen_paused = state == PAUSED
        return status

    def cameras(self) -> list[Webcam]:
        answer = self._api.call("/server/webcams/list")
        with self._api.understanding():
            for camera in answer["result"]["webcams"]:
                if camera.get("enabled", True) and (url := camera.get("snapshot_url") or camera.get("stream_url")):
                    # A bare path belongs to the web front end, not to Moonraker's own port. Its rotation is clockwise.
                    port = _WEB_PORT if self._api.port == _MOONRAKER_PORT else None
                    turned = Orientation(
                        camera["flip_horizontal"], camera["flip_vertical"], -camera["rotation"] // 90 % 4
                    )
                    return [Webcam(self._api.camera_url(url, port), turned)]
        return []

    def pause(self, job: str, notes: Notes) -> None:
        config = self._config()
        command = self._safe("PAUSE", config)
        self._run(command)
        with self._api.understanding():
            self._usual_idle_timeout = float(config.get("idle_timeout", {}).get("timeout", 600))
        # Klipper's idle timeout would turn off the motors and the heaters.
        moves = [] if command in klipper_macros(config) else self._move_off()
        self._run("\n".join([f"SET_IDLE_TIMEOUT TIMEOUT={LONG_IDLE_SECONDS}", *moves]))

    def resume(self, job: str, notes: Notes | None) -> None:
        config = self._config()
        macros, command = klipper_macros(config), self._safe("RESUME", config)
        if "PAUSE" in macros and self._safe("PAUSE", config) != "PAUSE":
            command = self._built_in("RESUME", config)  # the macro would undo things that its partner never did
        if command in macros:
            self._run(command)
        else:  # the built-in returns in a straight line, which could graze the part
            self._run("\n".join([*self._move_above_part(), command]))

    def cancel(self, job: str, notes: Notes) -> None:
        self._run(self._safe("CANCEL_PRINT", self._config()))

    def concerns(self) -> list[str]:
        if not self.spec.is_food:
            return []
        config = self._config()
        advice = {
            "PAUSE": "edgeinfer pauses without that macro",
            "RESUME": "resume through edgeinfer, which avoids that macro",
        }
        return [f"{found}: {fix}" for name, fix in advice.items() if (found := objection(name, config))]

    def _safe(self, command: str, config: KlipperConfig) -> str:
        return self._built_in(command, config) if self.spec.is_food and objection(command, config) else command

    def _built_in(self, command: str, config: KlipperConfig) -> str:
        macro = klipper_macros(config).get(command)
        name = command if macro is None else macro.get("rename_existing", "").strip()
        if not name or objection(name, config):
            raise EdgeinferError(f"{objection(command, config)}, and the macro has no rename_existing to use instead")
        return name

    def _move_off(self) -> list[str]:
        objects = self._query("toolhead=axis_minimum,axis_maximum,position,homed_axes&gcode_move=gcode_position")
        with self._api.understanding():
            head = objects["toolhead"]
            self._stopped_at = objects["gcode_move"]["gcode_position"][:2]
            if set(head["homed_axes"]) < set("xyz"):
                return []
            lift = max(0, min(self.spec.lift, head["axis_maximum"][2] - head["position"][2] - 0.5))
            x, y = max(0, head["axis_minimum"][0]) + _PARK_INSET, head["axis_maximum"][1] - 3 * _PARK_INSET
        return _keeping_state(
            ["G91", f"G1 Z{lift:.2f} F300", *(["G90", f"G1 X{x:g} Y{y:g} F3000"] if self.spec.park else [])]
        )

    def _move_above_part(self) -> list[str]:
        at, self._stopped_at = self._stopped_at, None
        return [] if at is None else _keeping_state(["G90", f"G1 X{at[0]:.3f} Y{at[1]:.3f} F3000"])

    def _config(self) -> KlipperConfig:
        objects = self._query("configfile=config")
        with self._api.understanding():
            return dict(objects["configfile"]["config"])

    def _query(self, objects: str) -> Any:
        try:
            answer = self._api.call(f"/printer/objects/query?{objects}")
        except Refused as refusal:
            if refusal.status not in (404, 503):
                raise
            info = self._api.call("/server/info")
            with self._api.understanding():
                raise EdgeinferError(
                    f"Klipper is {info['result']['klippy_state']} behind {self._api.name}"
                ) from refusal
        with self._api.understanding():
            return answer["result"]["status"]

    def _run(self, script: str) -> None:
        # Klipper's pause endpoint runs PAUSE too, but this way the guard has read exactly what is sent.
        self._api.call("/printer/gcode/script", {"script": script}, _SCRIPT_TIMEOUT)


def _keeping_state(moves: list[str]) -> list[str]:
    return ["SAVE_GCODE_STATE NAME=edgeinfer", *moves, "RESTORE_GCODE_STATE NAME=edgeinfer"]
