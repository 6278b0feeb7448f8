"""The one rule for food: pausing, resuming or cancelling never changes a temperature."""

from __future__ import annotations

import re
from collections.abc import Mapping

from edgeinfer.pausing.gcode import command_of

# Commands that set a heater, cut its power, or hand over to firmware that does.
_THERMAL = re.compile(
    "M104|M109|M140|M190|M141|M191|M143|M144|M193|M303|M306|M568|M112|M80|M81|M125|M600|M601|M701|M702|"
    "SET_HEATER_TEMPERATURE|TURN_OFF_HEATERS|PID_CALIBRATE|SET_TEMPERATURE_FAN_TARGET"
)
# Klipper's own commands that pause macros use and that touch no heater.
_HARMLESS = re.compile(
    "PAUSE|RESUME|CANCEL_PRINT|CLEAR_PAUSE|SAVE_GCODE_STATE|RESTORE_GCODE_STATE|SET_GCODE_VARIABLE|SET_GCODE_OFFSET|"
    "SET_IDLE_TIMEOUT|SET_VELOCITY_LIMIT|SET_PRESSURE_ADVANCE|SET_FAN_SPEED|SET_LED|SET_DISPLAY_TEXT|RESPOND|"
    "SET_FILAMENT_SENSOR|SET_STEPPER_ENABLE|SET_PRINT_STATS_INFO|SDCARD_RESET_FILE|SAVE_VARIABLE|TEMPERATURE_WAIT"
)
_ONLY_PARAMETERS = re.compile(r"[XYZEF][-+\d.{]")  # the rest of a move that template logic has cut in two
_NUMBERED = re.compile(r"[GMT]\d+(\.\d+)?")
_TEMPLATE_LOGIC = re.compile(
    r"\{%(?![-+\s]*(?:snippet|include)).*?(?:(%\})|\Z)|\{#.*?(?:(#\})|\Z)"
    r"|\{\s*action_(?:respond_info|raise_error)\(.*?(?:(\)\s*\})|\Z)",
    re.DOTALL,
)
_DEEPEST_MACRO = 50

KlipperConfig = Mapping[str, Mapping[str, str]]


def objection(script: str, config: KlipperConfig | None = None) -> str | None:
    """Why a script must not run on food, or None if it may. What cannot be read counts against it.

    Every branch of a template counts. With Klipper's `config`, macros are followed into the macros that they call;
    without it, a macro could be anything.
    """
    return _Reader(config).read(script, ())


def klipper_macros(config: KlipperConfig) -> dict[str, Mapping[str, str]]:
    return _sections(config, "gcode_macro")


def _sections(config: KlipperConfig, kind: str) -> dict[str, Mapping[str, str]]:
    named = ((name.upper().split(), section) for name, section in config.items())
    return {words[1]: section for words, section in named if len(words) == 2 and words[0] == kind.upper()}


class _Reader:
    def __init__(self, config: KlipperConfig | None) -> None:
        self._is_klipper = config is not None
        self._macros, self._delayed = klipper_macros(config or {}), _sections(config or {}, "delayed_gcode")
        self._renamed = {macro.get("rename_existing", "").strip().upper(): name for name, macro in self._macros.items()}
        self._seen: set[str] = set()

    def read(self, script: str, callers: tuple[str, ...]) -> str | None:
        if len(callers) > _DEEPEST_MACRO:
            return f"{callers[0]} nests macros too deeply to check"
        # Logic that is never closed stays, to be read like any other text.
        for raw in _TEMPLATE_LOGIC.sub(lambda found: "\n" if found.lastindex else found[0], script).splitlines():
            line = re.split("[;#]", raw)[0].strip()
            if not line or line.startswith("@") or _ONLY_PARAMETERS.match(line):
                continue
            if found := self._check(line, callers):
                return found
        return None

    def _check(self, line: str, callers: tuple[str, ...]) -> str | None:
        command = command_of(line)
        where = f"{' > '.join(callers)} runs " if callers else ""
        original = self._renamed.get(command, command) if command else ""
        if _THERMAL.fullmatch(original) or (
            original == "G10" and re.search(r"[SR]\d", line.upper()) and "P" in line.upper()
        ):
            return f"{where}`{line}`, which changes a temperature"
        if command in self._macros:
            return self._enter(command, self._macros[command], callers)
        if (
            command == "UPDATE_DELAYED_GCODE"
            and (name := re.search(r"ID=(\w+)", line.upper()))
            and name[1] in self._delayed
        ):
            return self._enter(f"delayed {name[1]}", self._delayed[name[1]], callers)
        computed = line.upper().startswith(command + "{")
        if computed or not (_NUMBERED.fullmatch(original) or (self._is_klipper and _HARMLESS.fullmatch(original))):
            return f"{where}`{line}`, which cannot be checked for temperature changes"
        return None

    def _enter(self, name: str, section: Mapping[str, str], callers: tuple[str, ...]) -> str | None:
        if name in self._seen:
            return None
        self._seen.add(name)
        return self.read(section.get("gcode", ""), (*callers, name))
