"""What a pause needs from OctoPrint's printer profile."""

from __future__ import annotations

from typing import Any

from edgeinfer.printers.gcode.moves import PrinterProfile
from edgeinfer.printers.octoprint import bed_of

_PARK_INSET = 10.0


def volume(profile: dict[str, Any]) -> dict[str, float]:
    share = 0.7 if profile["volume"]["formFactor"] == "circular" else 1  # keep to the square inside the circle
    sides = zip(("x_min", "y_min", "x_max", "y_max"), bed_of(profile).bounds, strict=True)
    return {name: share * side for name, side in sides} | {"z_max": profile["volume"]["height"]}


def machine(profile: dict[str, Any], temperatures: dict[str, Any]) -> PrinterProfile:
    extruder, bounds = profile["extruder"], volume(profile)
    targets = {name: heater.get("target") or 0 for name, heater in temperatures.items()}
    one_heater = extruder["count"] == 1 or extruder["sharedNozzle"]
    tools = {tool: targets.get(f"tool{tool}", 0) for tool in range(extruder["count"])}
    return PrinterProfile(
        bounds["z_max"],
        (bounds["x_min"] + _PARK_INSET, bounds["y_max"] - _PARK_INSET),
        {0: max(tools.values())} if one_heater else tools,
        targets.get("bed", 0),
        targets.get("chamber", 0),
        one_heater,
    )
