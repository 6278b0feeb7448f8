"""Installs Klipper's include file on the owner's word, while the watch goes on."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.printers.base import Printer
from edgeinfer.printers.moonraker import Moonraker


class IncludeInstall:
    def __init__(self, printer: Printer | None, after: Callable[[], object]) -> None:
        self._file, self._after = printer.include_file() if isinstance(printer, Moonraker) else None, after
        self._running, self._outcome = threading.Lock(), dict[str, str]()

    def report(self) -> dict[str, Any]:
        """`standing` is None for a printer that takes no such file. The last attempt adds `backup` or `trouble`."""
        if self._file is None:
            return {"standing": None}
        if self._running.locked():
            return {"standing": "installing"}
        try:
            return {"standing": self._file.standing(), **self._outcome}
        except EdgeinferError:  # the page says elsewhere that the printer cannot be reached
            return {"standing": "unknown", **self._outcome}

    def start(self) -> None:
        """Returns at once."""
        if self._file is None:
            raise EdgeinferError("the include file is for Klipper, and this printer is not followed through Moonraker")
        if self._running.acquire(blocking=False):
            # No daemon: a configuration that is half changed must be seen through, also when edgeinfer is stopped.
            threading.Thread(target=self._install, name="include file", daemon=False).start()

    def _install(self) -> None:
        assert self._file
        try:
            self._outcome = {"backup": self._file.install()}
        except Exception as error:
            self._outcome = {"trouble": str(error) if isinstance(error, EdgeinferError) else one_line(error)}
        finally:
            self._running.release()
        self._after()
