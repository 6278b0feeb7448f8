"""Follows a Klipper print from one small query to the next."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from typing import Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import CANCELLED, FINISHED, IDLE, LOST, PAUSED, PRINTING, PrinterStatus, is_heating
from edgeinfer.printers.klipper.scripts import TIMELAPSE
from edgeinfer.printers.klipper.so_far import HeadReading, PrintSoFar, highest_extrusion
from edgeinfer.printers.moonraker_api import MoonrakerApi

_OBJECTS = (
    *("print_stats", "virtual_sdcard=progress,layer,file_position", "gcode_move=gcode_position", "pause_resume"),
    *("toolhead=extruder,homed_axes,print_time,estimated_print_time", "idle_timeout", "motion_report=live_position"),
    *("heater_bed=temperature,target", f"gcode_macro {TIMELAPSE}=is_paused"),
)
_ENDINGS = {"complete": FINISHED, "cancelled": CANCELLED, "error": LOST}
_OVERTAKEN_SECONDS = 1.0  # by which one thread's reading may be older than another's
_log = logging.getLogger(__name__)


class StatusReader:
    def __init__(self, api: MoonrakerApi) -> None:
        self._api, self._lock = api, threading.Lock()
        self._extruder = "extruder"
        self._asked_for: tuple[PrintSoFar, int] | None = None
        self.so_far = PrintSoFar("")

    def read(self) -> tuple[PrinterStatus, Mapping[str, Any]]:
        """The status, and Klipper's answer, in which "extruder" is the active one."""
        objects = self._api.query([*_OBJECTS, f"{self._extruder}=temperature,target"])
        with self._api.understanding():
            self._extruder = extruder = (objects.get("toolhead") or {}).get("extruder") or "extruder"
            if extruder not in objects:
                objects |= self._api.query([f"{extruder}=temperature,target"])
            objects["extruder"] = objects.get(extruder) or {}
            stats, card = objects["print_stats"], objects.get("virtual_sdcard") or {}
            state = {"printing": PRINTING, "paused": PAUSED}.get(stats["state"], IDLE)
            heaters = [objects["extruder"], objects.get("heater_bed") or {}]
            head = (objects.get("gcode_move") or {}).get("gcode_position") or (None, None, None, 0)
            file, used = stats.get("filename") or "", stats.get("filament_used")
            layer, elapsed = (stats.get("info") or {}).get("current_layer"), stats.get("total_duration")
            target, position = objects["extruder"].get("target"), card.get("file_position")
            reading = HeadReading(elapsed or 0, used or 0, extruder, head[3], head[2], target, position)
            # A PAUSE in the file runs to its end while the state is still "printing".
            is_printing = state == PRINTING and not (objects.get("pause_resume") or {}).get("is_paused")
            extruded = self._follow(file, reading, state, is_printing)
            is_homed = set("xyz") <= set((objects.get("toolhead") or {}).get("homed_axes") or "")
            live = (objects.get("motion_report") or {}).get("live_position") if is_homed else None
            return PrinterStatus(
                state,
                job=file,
                elapsed=elapsed,
                heating=is_heating((heater.get("temperature"), heater.get("target")) for heater in heaters),
                file=file,
                extruded=None if used is None else extruded,
                progress=card.get("progress"),
                layer=card.get("layer") if layer is None else layer,
                height=head[2] if state == PRINTING else None,
                in_timelapse_frame=bool((objects.get(f"gcode_macro {TIMELAPSE}") or {}).get("is_paused")),
                ending=_ENDINGS.get(stats["state"]),
                position=None if state == IDLE else position,
                head=(round(live[0], 2), round(live[1], 2), round(live[2], 2)) if live else None,
            ), objects

    def _follow(self, file: str, reading: HeadReading, state: str, is_printing: bool) -> float | None:
        with self._lock:
            so_far = self.so_far
            if state == IDLE:
                self.so_far = PrintSoFar("")
                return None
            if file != so_far.file or reading.elapsed < so_far.last.elapsed - _OVERTAKEN_SECONDS:
                self.so_far = so_far = PrintSoFar(file)
            if reading.elapsed >= so_far.last.elapsed:
                so_far.see(reading, is_printing)
            if so_far.unseen > 0 and self._asked_for != (so_far, so_far.unseen):
                self._asked_for = so_far, so_far.unseen
                threading.Thread(target=self._catch_up, args=self._asked_for, name="job's file", daemon=True).start()
            return so_far.extruded

    def _catch_up(self, so_far: PrintSoFar, position: int) -> None:
        try:
            top = highest_extrusion(self._api.job_start(so_far.file, position))
        except EdgeinferError as error:
            _log.info("the print's highest point is not known, so a pause will not park: %s", error)
            return
        with self._lock:
            so_far.catch_up(position, top)
