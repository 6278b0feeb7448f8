"""Installs the include file through Moonraker. Whatever goes wrong, Klipper gets its old configuration back."""

from __future__ import annotations

import contextlib
import hashlib
import re
import time
from collections.abc import Callable
from pathlib import PurePosixPath
from urllib.parse import quote

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.api import Refused
from edgeinfer.printers.base import Halted, Unanswered
from edgeinfer.printers.klipper.scripts import Klipper, include_text
from edgeinfer.printers.moonraker_api import MoonrakerApi
from edgeinfer.web import bounded

FILE = "edgeinfer.cfg"
MISSING, OLD, ACTIVE = "missing", "old", "active"
START_SECONDS = 90.0  # that Klipper may take to come back
_LOOK_EVERY = 0.25
_MOST_BYTES = 4 * 2**20
_INCLUDING = re.compile(rb"^\[include[ \t]+edgeinfer\.cfg[ \t]*\][^\n]*\n?", re.MULTILINE)
_SAVED = re.compile(rb"^#\*# <-+ SAVE_CONFIG -+>", re.MULTILINE)
_PRINTING = "a print is running or paused, and Klipper would have to restart: install it between prints"
# Klipper refuses M26 while it prints, and that ends the script. So a print that has only just begun is safe too.
_RESTART_UNLESS_PRINTING = ["M26 S0", "RESTART"]


def with_include(config: bytes) -> bytes:
    """The line comes after every other, but above what SAVE_CONFIG has written."""
    config = _INCLUDING.sub(b"", config)
    end = saved.start() if (saved := _SAVED.search(config)) else len(config)
    own, newline = config[:end].rstrip(b"\r\n"), b"\r\n" if b"\r\n" in config else b"\n"
    return own + 2 * newline + f"[include {FILE}]".encode() + newline * (1 + bool(saved)) + config[end:]


class IncludeFile:
    def __init__(self, api: MoonrakerApi, reading: Callable[[], contextlib.AbstractContextManager[Klipper]]) -> None:
        self._api, self._reading = api, reading

    def standing(self) -> str:
        with self._reading() as printer:
            return ACTIVE if printer.include_is_current else OLD if printer.include_is_active else MISSING

    def install(self) -> str:
        """Takes as long as Klipper's restart. Returns the name of the copy that it has kept of printer.cfg."""
        self._require_rest()
        main = self._main_file()
        if (config := self._read(main)) is None:
            raise EdgeinferError(f"Moonraker's config folder does not hold Klipper's {main.name}")
        include = main.with_name(FILE)
        before = {include: self._read(include), main: config}
        ending = time.strftime(".%Y%m%d-%H%M%S.bak")  # not .cfg, which an [include *.cfg] would take
        for path, data in before.items():
            if data is not None:
                self._write(path.with_name(path.name + ending), data)
        backup, has_restarted = main.name + ending, False
        try:
            self._write(include, include_text().encode())
            self._write(main, with_include(config))
            self._require_rest()
            self._restart()
            has_restarted = True
            self._await_include()
        except EdgeinferError as error:
            raise EdgeinferError(f"{error}. {self._put_back(before, backup, has_restarted)}") from error
        return backup

    def _require_rest(self) -> None:
        with self._reading() as printer:
            if printer.has_job:
                raise EdgeinferError(_PRINTING)
            if any(printer.targets.values()):
                raise EdgeinferError("a heater is on, and a restart would switch it off: switch it off yourself first")
        waiting = self._api.call("/server/job_queue/status")
        with self._api.understanding():
            if self._api.query(["configfile=save_config_pending"])["configfile"].get("save_config_pending"):
                raise EdgeinferError("Klipper has a calibration that a restart would lose: run SAVE_CONFIG first")
            if waiting["result"]["queued_jobs"] and waiting["result"]["queue_state"] != "paused":
                raise EdgeinferError("a restart could start a job that waits in Moonraker's queue: pause the queue")

    def _main_file(self) -> PurePosixPath:
        """Within Moonraker's config folder, which Klipper may know by another path."""
        info, roots = self._api.call("/printer/info"), self._api.call("/server/files/roots")
        with self._api.understanding():
            file = PurePosixPath(info["result"]["config_file"])
            root = next((one for one in roots["result"] if one["name"] == "config"), None)
            if root is None or "w" not in root["permissions"]:
                raise EdgeinferError("Moonraker is set not to write Klipper's configuration: install the file by hand")
            return file.relative_to(root["path"]) if file.is_relative_to(root["path"]) else PurePosixPath(file.name)

    def _read(self, path: PurePosixPath) -> bytes | None:
        try:
            return bounded(self._api.download(_address(path), path.name), _MOST_BYTES, self._api.name)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    def _write(self, path: PurePosixPath, data: bytes) -> None:
        form = {"root": "config", "path": "/".join(path.parts[:-1]), "checksum": hashlib.sha256(data).hexdigest()}
        self._api.send("POST", "/server/files/upload", data=form, files={"file": (path.name, data)})

    def _restart(self) -> None:
        try:
            with contextlib.suppress(Unanswered):
                self._api.run(_RESTART_UNLESS_PRINTING)
        except Refused as refusal:
            if "SD busy" in str(refusal):
                raise EdgeinferError(_PRINTING) from refusal
            if "Klippy Disconnected" not in str(refusal):
                raise

    def _await_include(self) -> None:
        deadline, why = time.monotonic() + START_SECONDS, ""
        while time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY)
            try:
                if self.standing() == ACTIVE:
                    return
                why = "Klipper runs, but another macro keeps the file from taking effect"
            except Halted as error:
                raise EdgeinferError(f"Klipper did not start with the file: {self._complaint() or error}") from error
            except EdgeinferError:
                why = "Klipper did not come back after its restart"
        raise EdgeinferError(why)

    def _complaint(self) -> str:
        with contextlib.suppress(EdgeinferError), self._api.understanding():
            return str(self._api.call("/printer/info")["result"]["state_message"]).strip().partition("\n")[0][:300]
        return ""

    def _put_back(self, before: dict[PurePosixPath, bytes | None], backup: str, has_restarted: bool) -> str:
        """Says how that went. Moonraker may be out of reach for a while."""
        deadline = time.monotonic() + START_SECONDS
        while not self._has_restored(before):
            if time.monotonic() > deadline:
                return f"The old configuration could not be put back. Copy it from {backup}, and restart Klipper"
            time.sleep(4 * _LOOK_EVERY)
        deadline, was_asked = time.monotonic() + START_SECONDS, False
        while has_restarted:
            try:
                self.standing()
                break  # one that runs is left to run, since it may have begun a print
            except EdgeinferError as error:
                if isinstance(error, Halted) and not was_asked:
                    was_asked = True
                    with contextlib.suppress(EdgeinferError):
                        self._api.call("/printer/firmware_restart", {})
            if time.monotonic() > deadline:
                return "The old configuration is back, but Klipper has not started: switch the printer off and on"
            time.sleep(_LOOK_EVERY)
        return "The old configuration is back, and Klipper is running"

    def _has_restored(self, before: dict[PurePosixPath, bytes | None]) -> bool:
        with contextlib.suppress(EdgeinferError):
            for path, data in reversed(before.items()):  # printer.cfg first, so that it never includes a missing file
                if self._read(path) != data:
                    self._api.send("DELETE", _address(path)) if data is None else self._write(path, data)
            return True
        return False


def _address(path: PurePosixPath) -> str:
    return f"/server/files/config/{quote(str(path))}"
