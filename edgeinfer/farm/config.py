"""A farm's TOML file. Every mistake is named with its key; see docs/farm.md."""

from __future__ import annotations

import difflib
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line, require_range
from edgeinfer.lab.recorder import LabSettings
from edgeinfer.pausing.moves import DEFAULT_MODELS, PauseProfile
from edgeinfer.printers.moonraker import Moonraker
from edgeinfer.printers.octoprint import OctoPrint
from edgeinfer.runtime.modelfile import shipped_models
from edgeinfer.sinks import notifications as notify
from edgeinfer.sinks.mqtt.broker import PASSWORD_VARIABLE, Broker, check_name
from edgeinfer.sinks.opening import Outlets
from edgeinfer.sources.opening import is_recording, open_camera
from edgeinfer.sources.view import Box
from edgeinfer.watch import control
from edgeinfer.watch.spec import WatchSpec

VERSION = 1
MAX_BYTES, MAX_WATCHES = 2**20, 200
_KINDS = {str: "text in quotes", float: "a number", int: "a whole number", bool: "true or false", list: "a list"}
_TOP = {"version": int, "host": str, "workers": int, "data": str, "mqtt": dict, "defaults": dict, "watch": dict}
_MQTT = {"url": str, "password": str, "ca_file": str, "home_assistant": bool, "remote_commands": bool}
_OWN = dict.fromkeys(("source", "moonraker", "octoprint", "csv", "pictures"), str)
_SHARED: dict[str, type] = {
    **dict.fromkeys(("model", "action", "material", "api_key"), str),
    **dict.fromkeys(("interval", "sensitivity", "grace", "hold", "remind_every", "frame_seconds"), float),
    **{"lift": float, "park": bool, "ignore": list, "notify": list, "bit_depth": int, "microns_per_pixel": float},
}


@dataclass(frozen=True)
class Entry:
    name: str
    source: str | None
    model: str
    settings: WatchSpec
    lab: LabSettings
    printer: Moonraker | OctoPrint | None
    folder: Path
    outlets: Outlets


@dataclass(frozen=True)
class Farm:
    path: Path
    workers: int
    entries: list[Entry]


@contextmanager
def blaming(*key: object) -> Iterator[None]:
    try:
        yield
    except EdgeinferError as error:
        raise EdgeinferError(f"{'.'.join(map(str, key))}: {error}") from error


def read_farm(path: Path) -> Farm:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise EdgeinferError(f"cannot read {path}: {one_line(error)}") from error
    with blaming(path):
        return parse_farm(data, path)


def parse_farm(data: bytes, path: Path) -> Farm:
    if len(data) > MAX_BYTES:
        raise EdgeinferError(f"it is larger than the limit of {MAX_BYTES >> 20} MB")
    try:
        top = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise EdgeinferError("it is not UTF-8 text") from error
    except (ValueError, RecursionError) as error:
        raise EdgeinferError(f"it is not valid TOML: {one_line(error)}") from error
    if isinstance(top.get("version"), int) and top["version"] > VERSION:
        raise EdgeinferError("version: it is for a newer edgeinfer")
    top = _checked(top, _TOP)
    if not 0 < len(top.get("watch", ())) <= MAX_WATCHES:
        raise EdgeinferError(f"watch: give from 1 to the limit of {MAX_WATCHES} tables such as [watch.ender]")
    workers = top.get("workers", max(1, (os.cpu_count() or 1) - 1))
    require_range("workers", workers, 1, 256)
    base = path.absolute().parent
    outlets = _outlets(_checked(top.get("mqtt", {}), _MQTT, "mqtt"), top.get("host", ""), base)
    defaults = _checked(top.get("defaults", {}), _SHARED, "defaults")
    entries = []
    for name, table in top["watch"].items():
        with blaming("watch", name):
            folder = control.default_folder(check_name(name))
        folder = _path(top["data"], base) / folder.name if "data" in top else folder
        own = _checked(table, _OWN | _SHARED, "watch", name)
        entries.append(_Table(name, own, defaults, base).entry(folder, outlets))
    _refuse_sharing(top["watch"], entries)
    return Farm(path, workers, entries)


def _checked(table: object, kinds: dict[str, Any], *where: str) -> dict[str, Any]:
    """Keys may be spelled as the flags are, with hyphens. No message repeats a value, which may be a secret."""
    if not isinstance(table, dict):
        raise EdgeinferError(f"{'.'.join(where)}: give a table, such as [watch.ender]")
    checked = {}
    for given, value in table.items():
        with blaming(*where, given):
            if (key := given.replace("-", "_")) not in kinds:
                close = difflib.get_close_matches(key[:100].lower(), kinds, 1)
                raise EdgeinferError(
                    f"no such key here; {f'did you mean {close[0]}?' if close else 'use ' + ', '.join(kinds)}"
                )
            value = [value] if key == "notify" and isinstance(value, str) else value
            if type(value) is not kinds[key] and (type(value), kinds[key]) != (int, float):
                raise EdgeinferError(
                    f"give {_KINDS.get(kinds[key], f'a table, such as [{key}' + '.NAME' * (key == 'watch') + ']')}"
                )
            if key in checked or (isinstance(value, str) and not (value.strip() and value.isprintable())):
                raise EdgeinferError(
                    "it is given twice" if key in checked else "it is empty, or holds a control character"
                )
            checked[key] = value
    return checked


def _path(text: str, base: Path) -> Path:
    return base / os.path.expanduser(text)


def _outlets(table: dict[str, Any], host: str, base: Path) -> Outlets:
    if not table:
        return Outlets()
    with blaming("mqtt", "url"):
        if "url" not in table:
            raise EdgeinferError("it is missing")
        ca_file = str(_path(table["ca_file"], base)) if "ca_file" in table else ""
        broker = Broker.parse(
            table["url"], password=table.get("password") or os.environ.get(PASSWORD_VARIABLE, ""), ca_file=ca_file
        )
    with blaming("mqtt", "ca_file"):
        broker.client()
    return Outlets(broker, table.get("home_assistant", False), table.get("remote_commands", False), host[:64])


class _Table:
    def __init__(self, name: str, own: dict[str, Any], defaults: dict[str, Any], base: Path) -> None:
        self._name, self._own, self._values, self._base = name, own, defaults | own, base

    def _blaming(self, key: str) -> Any:
        return blaming("watch", self._name, key) if key in self._own else blaming("defaults", key)

    def _filled(self, settings: Any) -> Any:
        """One key at a time, so that the settings' own checks tell which is wrong."""
        for key in (field.name for field in fields(settings) if field.name in self._values and field.name != "source"):
            with self._blaming(key):
                value = self._values[key]
                if key == "ignore":
                    one_box = value and not isinstance(value[0], list | str)
                    value = tuple(map(Box.parse, [value] if one_box else value))
                settings = replace(settings, **{key: _path(value, self._base) if key in ("csv", "pictures") else value})
        return settings

    def entry(self, folder: Path, outlets: Outlets) -> Entry:
        profile = self._filled(PauseProfile())
        printer, source = self._printer(profile), self._source()
        if source is None and printer is None:
            raise EdgeinferError(f"watch.{self._name}: give a source, or a printer as moonraker or octoprint")
        model = self._values.get("model", DEFAULT_MODELS[profile.material])
        model = model if model in shipped_models() else str(_path(model, self._base))
        with self._blaming("notify"):
            urls = tuple(map(str, self._values.get("notify", ())))
            notify.services(urls)
        settings, lab = self._filled(WatchSpec()), self._filled(LabSettings())
        return Entry(self._name, source, model, settings, lab, printer, folder, replace(outlets, notify=urls))

    def _printer(self, profile: PauseProfile) -> Moonraker | OctoPrint | None:
        if "moonraker" in self._own and "octoprint" in self._own:
            raise EdgeinferError(f"watch.{self._name}.octoprint: give this or moonraker, not both")
        for key, kind in (("moonraker", Moonraker), ("octoprint", OctoPrint)):
            if key in self._own:
                with self._blaming(key):
                    return kind(self._own[key], self._values.get("api_key"), profile)
        return None

    def _source(self) -> str | None:
        if (source := self._own.get("source")) is None:
            return None
        if "://" not in source and is_recording(beside := str(_path(source, self._base))):
            return beside
        with self._blaming("source"):
            open_camera(source)  # checks the address, and connects to nothing yet
        return str(source)


def _refuse_sharing(tables: dict[str, Any], entries: list[Entry]) -> None:
    """A table that was copied and not changed would pause the wrong printer."""
    seen: dict[tuple[str, str], str] = {}
    for entry in entries:
        table = tables[entry.name]
        for key in table.keys() & {"moonraker", "octoprint", "csv"}:
            if (first := seen.setdefault((key, table[key].strip().rstrip("/")), entry.name)) != entry.name:
                raise EdgeinferError(f"watch.{entry.name}.{key}: watch.{first} has the same")
