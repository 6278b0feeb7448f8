"""A farm's TOML file, read into one spec a watch. Every mistake is named with its key; see docs/farm.md."""

from __future__ import annotations

import difflib
import os
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line, require_range
from edgeinfer.printers.registry import address_of, open_printer
from edgeinfer.runtime.modelfile import shipped_models
from edgeinfer.settings.setting import FARM
from edgeinfer.settings.spec import SETTINGS, SHORTHANDS, WatchSpec
from edgeinfer.sinks.mqtt.broker import check_name, without_login
from edgeinfer.sinks.notifications import services
from edgeinfer.sinks.opening import broker_of
from edgeinfer.sources.opening import is_recording
from edgeinfer.watch import control
from edgeinfer.watch.cameras import cameras_of

VERSION = 1
MAX_BYTES, MAX_WATCHES = 2**20, 200
NOTIFY_VARIABLE = f"${SETTINGS['notify'].variable}"
"""Among a file's notification URLs, it stands for those of the environment."""
_OFFERED = {one.farm_key or f"watch.{name}": name for name, one in SETTINGS.items() if FARM in one.offered}
_OWN, _MQTT = (
    {key.partition(".")[2]: name for key, name in _OFFERED.items() if key.startswith(table)}
    for table in ("watch.", "mqtt.")
)
_SHARED = {key: name for key, name in _OWN.items() if not SETTINGS[name].own}
_AT_THE_TOP = {key: name for key, name in _OFFERED.items() if "." not in key}
_STRUCTURE = {"version": int, "workers": int, "data": str, "mqtt": dict, "defaults": dict, "watch": dict}
_STRUCTURE_IN_WORDS = {str: "text in quotes", int: "a whole number"}


@dataclass(frozen=True)
class Farm:
    path: Path
    workers: int
    specs: list[WatchSpec]
    shared: WatchSpec = field(default_factory=WatchSpec)
    """The defaults and the broker."""
    data: Path | None = None

    def folder_of(self, name: str) -> Path:
        folder = control.default_folder(name)
        return self.data / folder.name if self.data else folder

    def named(self, name: str | None) -> list[WatchSpec]:
        """All of them, if no name is given."""
        if found := [spec for spec in self.specs if name in (None, spec.name)]:
            return found
        names = ", ".join(str(spec.name) for spec in self.specs)
        raise EdgeinferError(f"{self.path} has no watch {name!r}: choose from {names}")


class KeyMistake(EdgeinferError):
    """Its message begins with the key, for whoever edits the file. A page shows the `cause` beside the field."""

    def __init__(self, key: tuple[object, ...], cause: EdgeinferError | str) -> None:
        super().__init__(f"{'.'.join(map(str, key))}: {cause}")
        self.cause: str = cause.cause if isinstance(cause, KeyMistake) else str(cause)


@contextmanager
def blaming(*key: object) -> Iterator[None]:
    try:
        yield
    except EdgeinferError as error:
        raise KeyMistake(key, error) from error


def urls_of_the_environment() -> tuple[str, ...]:
    return WatchSpec().with_environment().notify


def read_farm(path: Path, *, may_be_empty: bool = False) -> Farm:
    """A farm that is set up from its dashboard begins empty, or with no file at all."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        if not (may_be_empty and isinstance(error, FileNotFoundError)):
            raise EdgeinferError(f"cannot read {path}: {one_line(error)}") from error
        data = b""
    with blaming(path):
        return parse_farm(data, path, may_be_empty=may_be_empty)


def parse_farm(data: bytes, path: Path, *, may_be_empty: bool = False) -> Farm:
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
    top, base = _with_known_keys(top, _STRUCTURE | _AT_THE_TOP), path.absolute().parent
    for key in top.keys() & _STRUCTURE:
        if type(top[key]) is not _STRUCTURE[key]:
            table = f"a table, such as [{key}{'.NAME' * (key == 'watch')}]"
            raise EdgeinferError(f"{key}: give {_STRUCTURE_IN_WORDS.get(_STRUCTURE[key], table)}")
    if not (0 if may_be_empty else 1) <= len(top.get("watch", ())) <= MAX_WATCHES:
        raise EdgeinferError(f"watch: give from 1 to the limit of {MAX_WATCHES} tables such as [watch.ender]")
    cores = os.cpu_count() or 1
    workers = top.get("workers", cores - 1 if cores > 2 else cores)
    require_range("workers", workers, 1, 256)
    shared = _filled(WatchSpec(), {key: top[key] for key in top.keys() & _AT_THE_TOP}, _AT_THE_TOP, base)
    shared, defaults = _with_broker(shared, top.get("mqtt", {}), base), top.get("defaults", {})
    shared = _filled(shared, defaults, _SHARED, base, "defaults")
    unset = _unset(top.get("mqtt", {}), _MQTT) | _unset(defaults, _SHARED)
    data_folder = base / os.path.expanduser(top["data"]) if "data" in top else None
    farm, specs = Farm(path, workers, [], _with_environment(shared, unset), data_folder), []
    for name, table in top.get("watch", {}).items():
        with blaming("watch", name):
            folder = farm.folder_of(check_name(name))
        spec = _filled(replace(shared, name=name, data=folder), table, _OWN, base, "watch", name)
        specs.append(_completed(spec, _printer_key(table), unset | _unset(table, _OWN)))
    _refuse_sharing(specs, top.get("watch", {}))
    return replace(farm, specs=specs)


def _unset(table: dict[str, Any], names: dict[str, str]) -> set[str]:
    return {names[key.replace("-", "_")] for key, value in table.items() if value is False}


def _with_environment(spec: WatchSpec, unset: set[str]) -> WatchSpec:
    return replace(spec.with_environment(), **{name: getattr(spec, name) for name in unset})


def _with_known_keys(table: object, keys: Collection[str], *where: str) -> dict[str, Any]:
    """Keys may be spelled as the flags are, with hyphens. No message repeats a value, which may be a secret."""
    if not isinstance(table, dict):
        raise EdgeinferError(f"{'.'.join(where)}: give a table, such as [watch.ender]")
    known = {}
    for given, value in table.items():
        with blaming(*where, given):
            if (key := given.replace("-", "_")) not in keys:
                close = difflib.get_close_matches(key[:100].lower(), keys, 1)
                raise EdgeinferError(
                    f"no such key here; {f'did you mean {close[0]}?' if close else 'use ' + ', '.join(keys)}"
                )
            if key in known:
                raise EdgeinferError("it is given twice")
            if isinstance(value, str) and not (value.strip() and value.isprintable()):
                raise EdgeinferError("it is empty, or holds a control character")
            known[key] = value
    return known


def _filled(spec: WatchSpec, table: object, names: dict[str, str], base: Path, *where: str) -> WatchSpec:
    """One key at a time, so that the spec's own checks tell which is wrong. Paths start at the file's folder."""
    for key, value in _with_known_keys(table, names, *where).items():
        with blaming(*where, key):
            name = names[key]
            if value is False and not getattr(WatchSpec, name):  # none, whatever the defaults or the environment hold
                also: dict[str, Any] = {"api_key_file": None} if name == "api_key" else {}
                spec = replace(spec, **{name: getattr(WatchSpec, name)} | also)
                continue
            value = SETTINGS[name].checked(name, value)
            if isinstance(value, Path):
                value = base / value
            elif name == "job":
                value = tuple(base / path for path in value)
            elif (name == "model" and value not in shipped_models()) or (
                name == "source" and "://" not in value and is_recording(str(base / os.path.expanduser(value)))
            ):
                value = str(base / os.path.expanduser(value))
            elif name == "notify":
                entries = (urls_of_the_environment() if url == NOTIFY_VARIABLE else [url] for url in value)
                services(value := tuple(url for urls in entries for url in urls))
            elif name == "printer" and spec.printer:
                raise EdgeinferError(f"give printer or {' or '.join(SHORTHANDS)}, not both")
            elif name == "api_key":  # a watch's own key comes before a file that the defaults name
                spec = replace(spec, api_key_file=None)
            spec = replace(spec, **{name: value})
    return spec


def _with_broker(spec: WatchSpec, table: dict[str, Any], base: Path) -> WatchSpec:
    spec = _filled(spec, table, _MQTT, base, "mqtt")
    with blaming("mqtt", "url"):
        if table and not spec.mqtt:
            raise EdgeinferError("the broker's address is missing")
        broker = broker_of(spec)
    if spec.mqtt:  # a login in its own keys comes before one in the address
        url, login = without_login(spec.mqtt)
        given: dict[str, Any] = {name: getattr(spec, name) or value for name, value in login.items()}
        spec = replace(spec, mqtt=url, **given)
    with blaming("mqtt", "ca_file"):
        if broker is not None:
            broker.tls_context()
    return spec


def _completed(spec: WatchSpec, printer_key: str, unset: set[str]) -> WatchSpec:
    """With the environment's secrets. Addresses are checked, and nothing is contacted."""
    where, given = ("watch", spec.name), spec
    if not (spec.source or spec.camera or spec.has_printer):
        raise KeyMistake(where, "give a source, or a printer as printer, moonraker or octoprint")
    spec = _with_environment(spec, unset)
    if spec.notify != given.notify:
        with blaming(SETTINGS["notify"].variable):
            services(spec.notify)
    with blaming(*where, printer_key):
        printer = open_printer(spec)
    if not is_recording(spec.source or ""):
        with blaming(*where, "source" if spec.source else "camera"):
            cameras_of(spec, printer)
    return spec


def _printer_key(table: dict[str, Any]) -> str:
    return next((key for key in SHORTHANDS if key in table), "printer")


def _refuse_sharing(specs: list[WatchSpec], tables: dict[Any, Any]) -> None:
    """A table that was copied and not changed would pause the wrong printer."""
    seen: dict[object, str | None] = {}
    for spec in specs:
        kind, address = address_of(spec) or (None, "")
        printer = kind and (kind, address.lower().removeprefix("http://").rstrip("/"))
        for key, value in ((_printer_key(tables[spec.name]), printer), ("csv", spec.csv)):
            if value and (first := seen.setdefault(value, spec.name)) != spec.name:
                raise KeyMistake(("watch", spec.name, key), f"“{first}” has the same")
