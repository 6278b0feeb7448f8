"""The scripts that pause, resume and cancel on Klipper, from one reading of the printer.

A script cannot branch, and may run long after it was sent. With the include file, the printer decides when it runs.
Without it, the head moves by distances, and what can fail comes last.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import BedSize
from edgeinfer.printers.gcode.guard import objection, objection_to, steps
from edgeinfer.printers.klipper import packs, parts
from edgeinfer.printers.klipper.macros import Macros

PAUSE, RESUME, CANCEL = "PAUSE", "RESUME", "CANCEL_PRINT"
INCLUDE, TIMELAPSE, BED = "_EDGEINFER", "TIMELAPSE_TAKE_FRAME", "heater_bed"
NOT_LIFTED = "the head was not lifted"
OBJECTS = (
    *("print_stats", "pause_resume", "virtual_sdcard", "toolhead", "gcode_move", "idle_timeout", "extruder", BED),
    *("configfile=config", f"gcode_macro {INCLUDE}", f"gcode_macro {TIMELAPSE}", *packs.OBJECTS),
)
_INCLUDE_VERSIONS = (1, 2)  # the second reheats, and steps back into a skipped part
_HOW_TO_INSTALL = "Set-up on edgeinfer's page installs it, and `edgeinfer doctor --klipper-include` prints it"
_SENSORS = ("filament_switch_sensor ", "filament_motion_sensor ")
_ROUND_BEDS = ("delta", "polar", "rotary_delta", "winch")
_PARK_INSET, _HEADROOM, _LEAST_LIFT = 5.0, 0.5, 1.0  # mm, as in the include file
_CLEARANCE = 5.0  # mm above a finished object
_HOT_ENOUGH, _COOL_ENOUGH, _ROOM = 2.0, 5.0, 35.0  # degrees below a target, above it, and in place of none


def include_text() -> str:
    return files("edgeinfer.printers.klipper").joinpath("edgeinfer.cfg").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Way:
    """How a pause is made. It is undone the same way, whatever the settings have become."""

    food: bool
    lift: float
    park: bool
    stays: bool = False
    """Something taller may stand on the bed, so the head moves only up and down."""
    top: float | None = None
    """The height of that, if it is known."""


def more_objects(config: Mapping[str, Any]) -> list[str]:
    """What to query besides OBJECTS, on a printer with this configuration."""
    return [*(name for name in config if re.fullmatch(r"extruder\d+", name)), *parts.objects_to_query(config)]


class Klipper:
    """`objects` is Klipper's answer to a query for OBJECTS and `more_objects`."""

    def __init__(self, objects: Mapping[str, Any], way: Way) -> None:
        self.objects, self.way = objects, way
        self.config = dict(objects["configfile"]["config"])
        self._macros = Macros(self.config)
        self.state: str = objects["print_stats"]["state"]
        self.file: str = objects["print_stats"].get("filename") or ""
        self.elapsed: float = objects["print_stats"].get("total_duration") or 0
        self.has_fed: bool = bool(objects["print_stats"].get("filament_used"))  # it may count from below zero
        self.is_paused: bool | None = self._field("pause_resume", "is_paused")
        self.file_position: int | None = self._field("virtual_sdcard", "file_position")
        self.idle_timeout: float | None = self._field("idle_timeout", "idle_timeout")
        self.configured_idle_timeout = float(self.config.get("idle_timeout", {}).get("timeout", 600))
        self.extruder: str = self._field("toolhead", "extruder") or "extruder"
        self.target: float = self._field(self.extruder, "target") or 0
        heaters = [name for name in objects if re.fullmatch(rf"extruder\d*|{BED}", name)]
        self.targets: dict[str, float] = {name: self._field(name, "target") or 0 for name in heaters if objects[name]}
        self.sensors = [name for name in self.config if name.startswith(_SENSORS)]
        self.current_part: str | None = self._field("exclude_object", "current_object")
        self.skipped_parts: list[str] = self._field("exclude_object", "excluded_objects") or []
        self.timelapse: Mapping[str, Any] = objects.get(f"gcode_macro {TIMELAPSE}") or {}

    @property
    def has_job(self) -> bool:
        return self.state in ("printing", "paused")

    @property
    def include_is_active(self) -> bool:
        return self._include_fault() is None

    @property
    def include_is_current(self) -> bool:
        return self.include_is_active and self._include("version") == _INCLUDE_VERSIONS[-1]

    @property
    def bed(self) -> BedSize:
        """Klipper knows only how far the head travels, which is a little beyond the bed."""
        head, kinematics = self.objects["toolhead"], self.config["printer"]["kinematics"].strip()
        (left, front), (right, back) = head["axis_minimum"][:2], head["axis_maximum"][:2]
        if kinematics in _ROUND_BEDS:
            return BedSize((left, front, right, back), True, kinematics)
        return BedSize((max(left, 0), max(front, 0), right, back), False, kinematics)

    @property
    def timelapse_parks(self) -> bool:
        return bool(self.timelapse.get("enable") and self.timelapse.get("park", {}).get("enable", True))

    @property
    def is_homed(self) -> bool:
        return set("xyz") <= set(self._field("toolhead", "homed_axes") or "")

    def concerns(self) -> list[str]:
        """The first line of each is for the owner. The details follow a line break."""
        if self.is_paused is None and self._macros.macro(PAUSE) is None:
            return ["Klipper cannot pause: add [pause_resume] to printer.cfg"]
        if (fault := self._include_fault()) is None and not self._include_reheats:
            return [
                "edgeinfer's Klipper include file still works, but a newer one gives more.\nWith it, every Resume "
                f"button reheats a nozzle that edgeinfer has switched off, and leaves a skipped part. {_HOW_TO_INSTALL}"
            ]
        if fault is None or not self.way.food:
            return []
        unsafe = {
            "Pause": objection(PAUSE, self.config),
            "Resume": None if self._is_usable(PAUSE) else self._resume_hazard(),
            "Cancel": objection(CANCEL, self.config),
        }
        buttons = [button for button, why in unsafe.items() if why]
        details = [f"The printer's {button} button is unsafe for food: {unsafe[button]}." for button in buttons]
        named = " and ".join(filter(None, [", ".join(buttons[:-1]), *buttons[-1:]]))
        danger = f"The printer's own {named} can heat, cool or push out food."
        if not self._is_usable(PAUSE) and self._macros.built_in(PAUSE) is None:
            plain = f"edgeinfer cannot pause food safely on this printer. {danger if buttons else ''}".strip()
            details.append("edgeinfer cannot pause food either: the PAUSE macro has no rename_existing.")
        elif buttons:
            plain = f"Use edgeinfer's buttons. {danger}"
        else:
            plain = "Install edgeinfer's Klipper include file, so that the printer's own buttons lift off the food."
        return ["\n".join([plain, *details, fault])]

    def marking(self) -> list[str]:
        """Tells the include file whether this print is food."""
        mark = f"{INCLUDE}_MARK FOOD={self.way.food:d} LIFT={self._wanted_lift():.3f} PARK={self._parks:d}"
        return [*self.expecting(), mark] if self.include_is_active else []

    def pause(self, first: list[str]) -> list[str]:
        """`first` runs just before the pause."""
        first = ["M105", *first]  # which leaves in the console the targets as they are when its turn comes
        if self.include_is_active:
            moves = self._moves(self._own(PAUSE))
            command = f"{INCLUDE}_BARE_{PAUSE}" if self._avoids_macro and not self.way.food else PAUSE
            aside = [] if self.way.food or (moves and command == PAUSE) else [f"{INCLUDE}_STEP_ASIDE"]
            return [f"{self.expecting()[0]} STATE=printing", *self.marking()[1:], *first, command, *aside]
        if not self.steps_aside(PAUSE):
            return [*first, PAUSE]
        first = [self._saving, *first]  # so that the way back is never an earlier pause's, wherever the script fails
        if self._is_usable(PAUSE):
            return [*first, PAUSE, *self._step_aside()]
        # Saved before the lift too, in case that fails.
        save = [f"SAVE_GCODE_STATE NAME={packs.JSCHUH_STATE}"] if self._is_jschuh else []
        return [*first, self._built_in(PAUSE), *self.neutralising(self._lift()), *save, *self._step_aside(save)]

    def cancel(self, is_aside: bool) -> list[str]:
        food, own = self.way.food, self._own(CANCEL)
        cooling = [] if food or self._macros.macro(own) is not None else ["TURN_OFF_HEATERS"]
        if self.include_is_active:
            aside = [] if food or is_aside or self._moves(own) else [f"{INCLUDE}_STEP_ASIDE", f"{INCLUDE}_FORGET"]
            return [*self.marking(), *([] if food else self._clearing(own)), CANCEL, *cooling, *aside]
        command = CANCEL if self._is_usable(CANCEL) else self._built_in(CANCEL)
        aside = self._step_aside() if self.steps_aside(CANCEL) and not is_aside else []
        return [*self._clearing(command), command, *cooling, *aside]

    def resume(self, is_aside: bool, targets: Mapping[str, float]) -> list[str]:
        """For a pause that we made, which found these targets."""
        # Back above the print first: the built-in returns in a straight line, which could graze it.
        lines = [f"{self._restoring} MOVE=1 MOVE_SPEED=50"] if is_aside else []
        if self.include_is_active or self._is_usable(RESUME):
            return self._at(targets, [*lines, RESUME])
        if is_aside and self._is_jschuh:  # which counts the states that are saved and not yet restored
            lines.append(f"RESTORE_GCODE_STATE NAME={packs.JSCHUH_STATE}")
        return self._at(targets, [*lines, self._built_in(RESUME)])

    def resume_another(self, target: float | None) -> list[str]:
        """For a pause that we have no notes of. `target` is the last that the nozzle was seen to print at.

        Whoever paused may have chosen another temperature, so `target` replaces only one that nobody prints at.
        """
        runs_macro = not self.include_is_active or self._include("own_pause")
        if self.way.food:
            unread = objection(self._own(RESUME), self.config) if runs_macro else None
            if why := unread or (None if self.include_is_active else objection(PAUSE, self.config)):
                raise EdgeinferError(f"this pause is not edgeinfer's, and undoing it is unsafe for food: {why}")
            return [*self.marking(), RESUME]
        saved = packs.value_of(self.objects, packs.CREALITY, "hotend_temp") if runs_macro else None
        coming = saved or self.target
        if self._include("reheat") or (coming and not self.is_standby(coming)):
            return [*self.marking(), RESUME]
        if target is not None:
            return [*self.marking(), *self._at({self.extruder: target}, [RESUME])]
        # Any RESUME but a Creality's, whose saved temperature has just been read, is trusted to know its own.
        reheats = saved is None and any(step.heats for step in steps(self._own(RESUME), self.config))
        if not reheats and (coming or self._field(self.extruder, "can_extrude") is False):
            raise EdgeinferError(
                f"the print would go on with the nozzle at {coming:g} C, and edgeinfer has not seen the temperature "
                "that it had: resume it on the printer, and set the temperature there"
            )
        return [*self.marking(), RESUME]

    def way_of_older_notes(self, is_aside: bool) -> Way:
        """Notes of the first format do not say whether the pause was for food, but what it ran shows that."""
        food = self.way.food
        if self.include_is_active:
            food = not self._include("own_pause")
        elif objection(f"{PAUSE}\n{RESUME}", self.config) and self._moves(PAUSE):
            food = is_aside
        return Way(food, self.way.lift, self.way.park)

    def can_cool(self, targets: Mapping[str, float]) -> bool:
        """Whether every Resume button would heat the nozzles to these targets, and wait, before any move."""
        if self.way.food or not (hot := _hot_nozzles(targets)):
            return False
        if self._include_reheats:
            return True
        # The first include file moves the head back, or uses the built-in, before the printer's RESUME can heat.
        if self.include_is_active and (self._avoids_macro or not self._moves(self._own(PAUSE))):
            return False
        values = packs.reheating_values(self.objects, 1, is_off=True)
        names = [name for _, name, value in values if value is not True]  # of temperatures, not of switches
        # jschuh's idle timeout cools by itself, and would save our 0 as the temperature to go on at.
        idling = steps(self.config.get("idle_timeout", {}).get("gcode", ""), self.config)
        if any(name in step.line for step in idling for name in names):
            return False
        acts = (
            step
            for step in steps(self._own(RESUME), self.config)
            if step.heats or step.may_move or step.feeds or step.command in (RESUME, "RESTORE_GCODE_STATE")
        )
        first = next(acts, None)
        waits = first is not None and first.command == "M109" and any(name in first.line for name in names)
        return waits and list(hot) == [self.extruder]

    def cooling(self, targets: Mapping[str, float], usual_timeout: float | None) -> list[str]:
        """`usual_timeout` is for the Resume and Cancel buttons to put back, in case edgeinfer is not running then."""
        hot, lines = _hot_nozzles(targets), self.arming_reheat(targets)
        if self._include_reheats:
            lines.append(packs.assignment(INCLUDE, "reheat", hot))
            lines.append(packs.assignment(INCLUDE, "usual_timeout", usual_timeout or 0))
        elif usual_timeout and self.pack_can_take_timeout:
            lines.append(packs.assignment(packs.MAINSAIL, "restore_idle_timeout", usual_timeout))
        return [*lines, *(_setting(name, 0) for name in {**hot, **_hot_nozzles(self.targets)})]

    def arming_reheat(self, targets: Mapping[str, float], is_off: bool = True) -> list[str]:
        """Whatever the pack's RESUME lacks in order to reheat."""
        values = packs.reheating_values(
            self.objects, targets.get(self.extruder, 0), is_off and not self._include_reheats
        )
        return [packs.assignment(*value) for value in values if packs.value_of(self.objects, *value[:2]) != value[2]]

    @property
    def pack_can_take_timeout(self) -> bool:
        return not self._include_reheats and packs.value_of(self.objects, packs.MAINSAIL, "restore_idle_timeout") == 0

    @property
    def has_hot_nozzle(self) -> bool:
        return bool(_hot_nozzles(self.targets))

    def expecting(self) -> list[str]:
        """With the include file, ends the script unless this print is still on the printer."""
        # In lower case, because Kalico runs a script that holds the word INTERRUPT out of turn.
        line = f"{INCLUDE}_EXPECT FILE={quote(self.file).lower()} ELAPSED={math.floor(self.elapsed * 100) / 100}"
        return [line] if self.include_is_active else []

    def expecting_pause(self) -> list[str]:
        """Ends the script if a resume got there first: M26 sets the place in the file, and is refused while it runs."""
        seek = self._macros.built_in("M26")
        return [*self.expecting(), *([f"{seek} S{self.file_position}"] if seek and self.file_position else [])]

    def skipping(self, name: str) -> list[str]:
        lines = [parts.excluding(name), *(self._priming() if self._field(self.extruder, "can_extrude") else [])]
        if self.state != "paused":
            return [*self.expecting(), *lines]
        noted = [packs.assignment(INCLUDE, "has_skipped", True)] if self._include_reheats else []
        return [*self.expecting_pause(), *(self.leaving_part() if name == self.current_part else []), *noted, *lines]

    def leaving_part(self) -> list[str]:
        """Lets moves through again, and takes the head to where those that were dropped would have left it."""
        lines = [parts.LEAVE]
        if self._include_reheats:
            names = [part["name"] for part in self.objects["exclude_object"]["objects"]]
            lines.append(packs.assignment(INCLUDE, "skipped_part", names.index(self.current_part)))
        is_higher = self.objects["gcode_move"]["position"][2] > self.objects["toolhead"]["position"][2] + _LEAST_LIFT
        if self.current_part in self.skipped_parts and is_higher:
            lines += [*parts.nudge(self._offsetting, "Z"), *parts.nudge(self._offsetting, "Y")]
        return lines

    def rejoining(self, part: str | None) -> list[str]:
        """After a resume, with the skipped part that the file is in the middle of."""
        primes = self.skipped_parts and (self.has_fed or self._field(self.extruder, "can_extrude"))
        return [*(self._priming() if primes else []), *([parts.entering(part)] if part else [])]

    def steps_aside(self, command: str) -> bool:
        """Whether our script itself moves the head, because no macro will."""
        return not self.include_is_active and not (self._is_usable(command) and self._moves(command))

    def why_not_any_button(self) -> str | None:
        """After the built-in pause, a RESUME of no known pack may go wherever its own PAUSE last told it to."""
        if self.include_is_active or self.way.food or not self._avoids_macro or not self._moves(RESUME):
            return None
        if packs.harmless_values(self.objects, (0, 0, 0)):
            return None
        return "your PAUSE macro was left out, since it could hit a finished object: resume through edgeinfer only"

    def why_not_lifted(self) -> str | None:
        if not self.is_homed:
            return f"{NOT_LIFTED}: the axes are not homed"
        return f"{NOT_LIFTED}: there is no room above it" if self._lift() < min(self.way.lift, _LEAST_LIFT) else None

    def neutralising(self, lift: float = 0) -> list[str]:
        """Makes a known pack's RESUME harmless after the built-in pause."""
        if self.include_is_active or self._is_usable(PAUSE):
            return []
        x, y, z = self.objects["gcode_move"]["gcode_position"][:3]
        return [packs.assignment(*value) for value in packs.harmless_values(self.objects, (x, y, z + lift))]

    def mending_second_pause(self, targets: Mapping[str, float]) -> list[str]:
        """A Creality's PAUSE, run in a pause, saves its own standby temperature as the one to print at."""
        is_creality = packs.has(self.objects, packs.CREALITY, "hotend_temp")
        target = targets.get(self.extruder, self.target)
        if self.include_is_active or not is_creality or target == self.target:
            return []
        return [packs.assignment(packs.CREALITY, "hotend_temp", target)]

    def mending_modes(self) -> list[str]:
        """A move that fails ends the script before it has put the modes back."""
        return [self._restoring]

    def mending_stray_pause(self) -> list[str]:
        """A pause that came after the print's end would swallow the next one, and may have left the nozzle hot."""
        is_hot = not self.way.food and not self.has_job and self.is_standby(self.target)
        return ["CLEAR_PAUSE", *["M104 S0"] * is_hot]

    def mending_standby(self, targets: Mapping[str, float]) -> list[str]:
        """A Creality's Pause button, pressed in our pause, makes its Resume button print on at the standby target."""
        target = targets.get(self.extruder)
        is_wrong = self.state == "printing" and not self.is_paused and self.is_standby(self.target)
        return [_setting(self.extruder, target)] if is_wrong and target and not self.way.food else []

    def is_standby(self, target: float) -> bool:
        """Whether the PAUSE macro names this temperature."""
        named = re.compile(rf"(?:S|TARGET=){target:g}\b", re.IGNORECASE)
        return target > 0 and any(step.heats and named.search(step.line) for step in steps(PAUSE, self.config))

    def _at(self, targets: Mapping[str, float], resuming: list[str]) -> list[str]:
        """Runs `resuming` at these targets. The file goes on only after the script's last line."""
        wanted = {name: target for name, target in targets.items() if name != BED or not self.targets.get(BED)}
        if self.way.food:  # nothing is sent, unless somebody else has changed one
            wanted = {name: target for name, target in wanted.items() if target != self.targets.get(name)}
        lines = [_setting(name, target) for name, target in wanted.items()]
        # Creality's Klipper skips TEMPERATURE_WAIT once a wait has been interrupted, until the next M109.
        if wanted.get(self.extruder) and not self.way.food and (waiting := self._macros.built_in("M109")):
            lines.append(f"{waiting} S{wanted[self.extruder]:g}")
        for name, target in wanted.items():
            limits = [f"MINIMUM={target - _HOT_ENOUGH:g}"] if target else []
            limits += [f"MAXIMUM={max(target, _ROOM) + _COOL_ENOUGH:g}"] if self.way.food else []
            lines += [" ".join([f"TEMPERATURE_WAIT SENSOR={name}", *limits])] if limits else []
        # A second PAUSE makes a pack save the wrong temperature, and any other RESUME may set an older one.
        saved = self.arming_reheat(wanted, is_off=False) if self.extruder in wanted and not self.way.food else []
        return [*lines, *saved, *resuming, *lines]

    def _priming(self) -> list[str]:
        """Klipper skips nothing until it has seen the extruder move five times."""
        return parts.nudge(self._offsetting, "E") * 3

    def _clearing(self, command: str) -> list[str]:
        """Before a macro that may cross the bed: above the tallest object, or as high as the head goes."""
        if not (self.way.stays and self.is_homed and self._moves(command)):
            return []
        z = self.objects["gcode_move"]["gcode_position"][2]
        clear = min(z + self._headroom(), math.inf if self.way.top is None else self.way.top + _CLEARANCE)
        return [self._saving, "G90", f"G1 Z{clear:.3f} F600", self._restoring] if clear > z else []

    def _step_aside(self, when_lifted: list[str] | None = None) -> list[str]:
        save, restore = self._saving, self._restoring
        if self.why_not_lifted():
            return [save]
        lines = [save, "G91", f"G1 Z{self._lift():.3f} F300", restore, save, *(when_lifted or [])]
        if self._parks:
            # Limits are in the machine's coordinates, and moves in the G-code's.
            at = self.objects["gcode_move"]["gcode_position"]
            machine = self._field("gcode_move", "position") or at
            x, y = (place - machine[axis] + at[axis] for axis, place in enumerate(self._parking_place()))
            lines += ["G90", f"G1 X{x:.3f} Y{y:.3f} F3000", restore]
        return lines

    def _lift(self) -> float:
        return max(0, min(self._wanted_lift(), self._headroom()))

    def _wanted_lift(self) -> float:
        if self.way.top is None:
            return self.way.lift
        return float(max(self.way.lift, self.way.top + _CLEARANCE - self.objects["gcode_move"]["gcode_position"][2]))

    def _headroom(self) -> float:
        head = self.objects["toolhead"]
        ceiling = head.get("cone_start_z") or head["axis_maximum"][2]  # above its cone's start, a delta's reach narrows
        return float(ceiling - head["position"][2] - _HEADROOM)

    def _parking_place(self) -> tuple[float, float]:
        head = self.objects["toolhead"]
        is_round = self.config.get("printer", {}).get("kinematics") in _ROUND_BEDS
        x = 0 if is_round else max(0, head["axis_minimum"][0]) + _PARK_INSET
        return x, head["axis_maximum"][1] - 3 * _PARK_INSET

    def _is_usable(self, command: str) -> bool:
        """PAUSE and RESUME go together, since each undoes the other."""
        script = command if command == CANCEL else f"{PAUSE}\n{RESUME}"
        if command != CANCEL and self._avoids_macro:
            return False
        return not self.way.food or objection(script, self.config) is None

    @property
    def _avoids_macro(self) -> bool:
        """Whether the printer's PAUSE could take the head through a finished object, and can be done without."""
        return self.way.stays and self._moves(self._own(PAUSE)) and self._macros.built_in(PAUSE) is not None

    @property
    def _parks(self) -> bool:
        return self.way.park and not self.way.stays

    def _own(self, command: str) -> str:
        """The name of the printer's own macro."""
        return f"{INCLUDE}_OWN_{command}" if self.include_is_active else command

    def _moves(self, command: str) -> bool:
        return any(step.may_move for step in steps(command, self.config))

    def _built_in(self, command: str) -> str:
        if name := self._macros.built_in(command):
            return name
        why = objection(command, self.config) or objection(f"{PAUSE}\n{RESUME}", self.config)
        raise EdgeinferError(f"{why}, and the {command} macro has no rename_existing to use instead")

    def _resume_hazard(self) -> str | None:
        """What the RESUME macro may do after the built-in pause, beyond what has been neutralised."""
        tamed = [name for _, name, _ in packs.harmless_values(self.objects, (0, 0, 0))]
        rest = [step for step in steps(RESUME, self.config) if not any(name in step.line for name in tamed)]
        rest = [step for step in rest if f"{INCLUDE}_REHEAT" not in step.callers]  # food is never cooled
        if any(step.heats for step in rest):
            return objection_to(rest)
        if feeding := next((step for step in rest if step.feeds), None):
            return f"{feeding}, which pushes out paste that edgeinfer's pause did not draw back"
        if not tamed and (moving := next((step for step in rest if step.command and step.may_move), None)):
            return f"{moving}, a move that may rely on its own PAUSE, which edgeinfer avoids"
        return objection_to(rest)

    def _include_fault(self) -> str | None:
        if (version := self._include("version")) not in _INCLUDE_VERSIONS:
            fault = "is not active" if version is None else "is from another release"
            return f"edgeinfer's Klipper include file {fault}: {_HOW_TO_INSTALL}"
        for command in (PAUSE, RESUME, CANCEL):
            if not (self._macros.macro(command) or {}).get("rename_existing", "").startswith(INCLUDE):
                return f"Another macro wraps the include file's {command}: put [include edgeinfer.cfg] last"
        return None

    def _include(self, variable: str) -> Any:
        return packs.value_of(self.objects, INCLUDE, variable)

    @property
    def _include_reheats(self) -> bool:
        return self.include_is_active and self._include("version") >= 2

    @property
    def _offsetting(self) -> str:
        return self._macros.built_in("SET_GCODE_OFFSET") or "SET_GCODE_OFFSET"

    @property
    def _is_jschuh(self) -> bool:
        return packs.has(self.objects, packs.JSCHUH, "saved_z")

    @property
    def _saving(self) -> str:
        return f"{self._macros.built_in('SAVE_GCODE_STATE')} NAME=edgeinfer"

    @property
    def _restoring(self) -> str:
        return f"{self._macros.built_in('RESTORE_GCODE_STATE')} NAME=edgeinfer"

    def _field(self, name: str, field: str) -> Any:
        return (self.objects.get(name) or {}).get(field)


def _hot_nozzles(targets: Mapping[str, float]) -> dict[str, float]:
    return {name: target for name, target in targets.items() if target and name != BED}


def _setting(heater: str, target: float) -> str:
    """Not M104, which a macro may have replaced, and which names no heater."""
    return f"SET_HEATER_TEMPERATURE HEATER={heater} TARGET={target:g}"
