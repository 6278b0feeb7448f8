"""Everything that an owner can set about a watch, declared once.

Flags, a farm's keys, the plugin's settings and its settings page all derive from this. It needs no NumPy.
"""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass, fields, replace
from pathlib import Path

from edgeinfer.errors import EdgeinferError
from edgeinfer.settings.setting import FARM, FLAG, PLUGIN, Setting, setting
from edgeinfer.sources.view import Box

FILAMENT, FOOD = "filament", "food"
DEFAULT_MODELS = {FILAMENT: "con4vit", FOOD: "con4vit-food"}
DEFAULT_NAME, DEFAULT_LAB_NAME = "printer", "lab"
ACTIONS = ("warn", "pause", "cancel")
WATCH, CAMERA, ALARM, PRINTER, PAUSE = "watch", "camera", "alarm", "printer", "pausing"
RECORD, NOTIFY, MQTT, LAB = "recording", "notifications", "MQTT", "lab images"
SHORTHANDS = ("moonraker", "octoprint")
"""Settings that give `printer` as a plain URL. They are None once the spec is made."""
_STANDALONE = (FLAG, FARM)
_LEAST_LEFT = 0.05


# fmt: off
@dataclass(frozen=True)
class WatchSpec:
    name: str | None = setting(
        None, str, WATCH, "Name", "this watch's name in topics and for `control` (printer, or lab)",
        offered=(FLAG, PLUGIN))
    data: Path | None = setting(
        None, Path, WATCH, "Data folder", "its history and feedback (~/.local/state/edgeinfer/NAME)",
        metavar="DIR", offered=(FLAG,))
    model: str | None = setting(
        None, str, WATCH, "Model", "a shipped model or a model file (the material's)",
        metavar="NAME|FILE", private=True)
    action: str = setting(
        "pause", str, WATCH, "On a failure", "what to do to the printer; a cancelled print cannot be resumed",
        choices=ACTIONS, live=True)
    interval: float = setting(
        2.0, float, WATCH, "Interval", "seconds between frames", metavar="S", bounds=(0, 3600), live=True)

    source: str | None = setting(
        None, str, CAMERA, "Camera",
        "a folder, a video, an http:// or rtsp:// URL, /dev/videoN or picamera2 (the printer's webcam)",
        metavar="SOURCE", offered=_STANDALONE, own=True, private=True)
    camera: tuple[str, ...] = setting(
        (), str, CAMERA, "Cameras", "a camera to watch, by the printer's name for it or as a SOURCE",
        metavar="NAME|SOURCE", many=True, offered=_STANDALONE, own=True, private=True)
    ca_file: Path | None = setting(
        None, Path, CAMERA, "CA file", "the CA certificate of an https:// camera or printer",
        metavar="FILE", private=True)

    sensitivity: float = setting(
        0.5, float, ALARM, "Sensitivity", "0 to 1; higher alarms sooner", bounds=(0, 1), live=True)
    hold: float = setting(
        60.0, float, ALARM, "Hold", "seconds of evidence for a defect", metavar="S", bounds=(0.1, 3600), live=True)
    grace: float = setting(
        60.0, float, ALARM, "Grace", "seconds without alarms, from the first extrusion",
        metavar="S", bounds=(0, 3600), live=True)
    area: Box | None = setting(
        None, Box, ALARM, "Print area", "where the print is, from 0 to 1 of the camera's picture (all of it)",
        metavar="L,T,R,B", live=True)
    ignore: tuple[Box, ...] = setting(
        (), Box, ALARM, "Ignored areas", "an area to ignore, from 0 to 1 of the camera's picture",
        metavar="L,T,R,B", many=True, live=True)
    job: tuple[Path, ...] = setting(
        (), Path, ALARM, "Learned jobs", "a job from `teach --job`, or a folder of them, to compare prints with",
        metavar="FILE|DIR", many=True, private=True)
    gcode: Path | None = setting(
        None, Path, ALARM, "G-code", "the job's G-code, for a replay (fetched from the printer)",
        metavar="FILE", offered=_STANDALONE, own=True, private=True)
    placement: Path | None = setting(
        None, Path, ALARM, "Placement", "where the camera stands, as downloaded from the page (as placed there)",
        metavar="FILE", offered=_STANDALONE, own=True, private=True)
    clog_warning: bool = setting(
        True, bool, ALARM, "Clog warning", "warn when the printer extrudes and the part stops growing", live=True)
    frame_seconds: float | None = setting(
        None, float, ALARM, "Seconds a frame", "the print time that one frame stands for, in replayed footage",
        metavar="S", bounds=(0.001, 86400), live=True)
    look_seconds: float | None = setting(
        None, float, ALARM, "Seconds a second look",
        "the time that a second look takes on the host that a replay stands for, such as 0.9 for a Pi 4",
        metavar="S", bounds=(0.001, 600), offered=_STANDALONE, private=True)

    printer: str | None = setting(
        None, str, PRINTER, "Printer", "the printer to follow, such as moonraker://HOST:7125",
        metavar="KIND://HOST", offered=_STANDALONE, own=True, private=True, address=True)
    moonraker: str | None = setting(
        None, str, PRINTER, "Moonraker", "follow a Klipper printer, such as http://printer.local:7125",
        metavar="URL", own=True, private=True, address=True, plugin_key="moonraker_url")
    octoprint: str | None = setting(
        None, str, PRINTER, "OctoPrint", "follow a printer through OctoPrint's API",
        metavar="URL", offered=_STANDALONE, own=True, private=True)
    api_key: str | None = setting(
        None, str, PRINTER, "API key", "the printer's API key, password or access code",
        offered=(FARM, PLUGIN), variable="EDGEINFER_API_KEY", secret=True, plugin_key="moonraker_key")
    api_key_file: Path | None = setting(
        None, Path, PRINTER, "API key file", "a file that holds the printer's API key, password or access code",
        metavar="FILE", offered=_STANDALONE)
    hook_command: str | None = setting(
        None, str, PRINTER, "Hook command", "the program behind hook://NAME; it is run without a shell",
        metavar="COMMAND", offered=_STANDALONE, private=True)

    material: str = setting(
        FILAMENT, str, PAUSE, "Material", "food never has a temperature changed; a food model implies it",
        choices=(FILAMENT, FOOD))
    lift: float = setting(
        10.0, float, PAUSE, "Lift", "millimetres, where the printer's own pause does not lift",
        metavar="MM", bounds=(0, 100), live=True)
    park: bool = setting(True, bool, PAUSE, "Park", "move the head aside after lifting it", live=True)
    retract: float | None = setting(
        None, float, PAUSE, "Retract", "millimetres (2 for filament, none for food)",
        bounds=(0, 20), offered=(PLUGIN,), live=True)
    cool: bool = setting(
        True, bool, PAUSE, "Cool", "switch the nozzle off when nobody answers a pause; never with food", live=True)
    cool_after: float = setting(
        600.0, float, PAUSE, "Cool after", "seconds of pause before the nozzle is switched off",
        metavar="S", bounds=(0, 3600), live=True)
    remind_every: float = setting(
        600.0, float, PAUSE, "Remind every", "seconds until the first reminder; later ones are further apart",
        metavar="S", bounds=(0.1, 86400), live=True)

    record: Path | None = setting(
        None, Path, RECORD, "Recordings", "record each print in a new folder there, to teach with",
        metavar="DIR", own=True, private=True)
    record_every: float = setting(
        10.0, float, RECORD, "Record every", "seconds between recorded frames",
        metavar="S", bounds=(0, 3600), live=True)
    record_limit: float = setting(
        1000.0, float, RECORD, "Size limit", "megabytes of recordings; the oldest prints are removed",
        metavar="MB", bounds=(1, 10**7))
    keep_prints: float = setting(
        100.0, float, WATCH, "Records of prints", "megabytes of them that are kept; 0 keeps no new ones",
        metavar="MB", bounds=(0, 10**5), live=True)

    notify: tuple[str, ...] = setting(
        (), str, NOTIFY, "Notification URLs", "an Apprise URL, such as ntfy://HOST/TOPIC",
        metavar="URL", many=True, variable="EDGEINFER_NOTIFY", secret=True)
    notify_prints: bool = setting(
        False, bool, NOTIFY, "Every print", "say when a print is being watched, and sum it up at its end", live=True)
    page_url: str | None = setting(
        None, str, NOTIFY, "Dashboard's address", "the dashboard as your phone reaches it, for an alert's link",
        metavar="URL", live=True)

    mqtt: str | None = setting(
        None, str, MQTT, "Broker", "mqtt://HOST[:PORT], or mqtts:// for TLS",
        metavar="URL", private=True, address=True, farm_key="mqtt.url", plugin_key="mqtt_url")
    mqtt_username: str | None = setting(
        None, str, MQTT, "User name", "the login at the broker",
        offered=(FARM, PLUGIN), private=True, address=True, farm_key="mqtt.username")
    mqtt_password: str | None = setting(
        None, str, MQTT, "Password", "the broker's password",
        offered=(FARM, PLUGIN), variable="EDGEINFER_MQTT_PASSWORD", secret=True, farm_key="mqtt.password")
    mqtt_ca: Path | None = setting(
        None, Path, MQTT, "CA file", "the broker's CA certificate (the system's)",
        metavar="FILE", private=True, farm_key="mqtt.ca_file", plugin_key="mqtt_ca_file")
    home_assistant: bool = setting(
        False, bool, MQTT, "Home Assistant", "announce this watch to Home Assistant", farm_key="mqtt.home_assistant")
    remote_commands: bool = setting(
        False, bool, MQTT, "Remote commands", "obey the command topic", farm_key="mqtt.remote_commands")
    host: str | None = setting(
        None, str, MQTT, "Host name", "this machine's name in `edgeinfer status`", offered=(FARM,), farm_key="host")

    csv: Path | None = setting(
        None, Path, LAB, "CSV file", "where results are appended (in the data folder)",
        metavar="FILE", offered=_STANDALONE, own=True)
    pictures: Path | None = setting(
        None, Path, LAB, "Pictures", "keep all heat maps and masks here",
        metavar="DIR", offered=_STANDALONE, own=True)
    once: bool = setting(False, bool, LAB, "Once", "judge what is there now, and end", offered=(FLAG,))
    bit_depth: int | None = setting(
        None, int, LAB, "Bit depth", "how many of a 16-bit image's bits are in use",
        metavar="N", bounds=(8, 16), offered=_STANDALONE)
    microns_per_pixel: float | None = setting(
        None, float, LAB, "Scale", "the images' scale", metavar="UM", bounds=(0.001, 10_000), offered=_STANDALONE)
    channels: str | None = setting(
        None, str, LAB, "Channels", "the channels to see as red, green and blue, by name or number from 1",
        metavar="R,G,B", offered=_STANDALONE)

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None or field.default is not None:
                object.__setattr__(self, field.name, field.metadata["setting"].checked(field.name, value))
        if len(given := [name for name in ("printer", *SHORTHANDS) if getattr(self, name)]) > 1:
            raise EdgeinferError(f"give {given[0]} or {given[1]}, not both")
        for kind in SHORTHANDS:
            if url := getattr(self, kind):
                object.__setattr__(self, "printer", _as_printer(kind, url.strip()))
            object.__setattr__(self, kind, None)
        if self.page_url and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", self.page_url):
            raise EdgeinferError("write the dashboard's address in full, such as http://printer.local:8642")

    @property
    def has_printer(self) -> bool:
        return bool(self.printer)

    @property
    def ignores_everything(self) -> bool:
        """Whether next to nothing of the print area is left to look at."""
        return bool(self.ignore) and _share_left(self.area or Box(0, 0, 1, 1), self.ignore) < _LEAST_LEFT

    @property
    def is_food(self) -> bool:
        return self.material == FOOD

    @property
    def retraction(self) -> float:
        return (0.0 if self.is_food else 2.0) if self.retract is None else self.retract

    @property
    def model_name(self) -> str:
        return self.model or DEFAULT_MODELS[self.material]

    def with_environment(self) -> WatchSpec:
        """Secrets that were not given are taken from their variables."""
        found = {
            name: declared.from_text(name, os.environ.get(declared.variable))
            for name, declared in SETTINGS.items()
            if declared.variable and not getattr(self, name)
        }
        return replace(self, **{name: value for name, value in found.items() if value})
# fmt: on


def _as_printer(kind: str, url: str) -> str:
    if "://" in url:
        return f"{kind}+{url}"
    return f"{kind}://{url}" if re.search(r":\d+(/|$)", url) else f"{kind}+http://{url}"


@functools.lru_cache(256)
def _share_left(area: Box, ignored: tuple[Box, ...]) -> float:
    steps = [(step + 0.5) / 20 for step in range(20)]
    xs, ys = ([low + (high - low) * step for step in steps] for low, high in (area[::2], area[1::2]))
    covered = [
        any(box.left <= x <= box.right and box.top <= y <= box.bottom for box in ignored) for x in xs for y in ys
    ]
    return covered.count(False) / len(covered)


SETTINGS: dict[str, Setting] = {field.name: field.metadata["setting"] for field in fields(WatchSpec)}
