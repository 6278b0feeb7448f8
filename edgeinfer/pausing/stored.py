"""A pause on disk. It has a file of its own, so that nobody who reads the history can hold it up."""

from __future__ import annotations

import json
import threading
from dataclasses import asdict
from pathlib import Path

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.events import Events
from edgeinfer.files import write_atomically
from edgeinfer.pausing.machine import HELD, RELEASED, SENT, WANTED, Pause

VERSION = 1
_PART = "stored pause"


class StoredPause:
    def __init__(self, folder: Path | None, events: Events) -> None:
        self._path, self._events = folder and folder / "pause.json", events
        self._changed = threading.Condition()
        self._wanted = self._written = _as_bytes(Pause())
        self._writing = False

    def load(self) -> Pause:
        """A file that cannot be understood is reported and left alone."""
        if self._path is None:
            return Pause()
        try:
            found = json.loads(self._path.read_bytes())
            if (version := found.pop("version")) > VERSION:
                raise ValueError(f"it has format version {version}: upgrade edgeinfer to open it")
            pause = Pause(**found)
            if pause.phase not in (WANTED, SENT, HELD, RELEASED):
                raise ValueError("it is damaged")
        except (FileNotFoundError, NotADirectoryError):
            return Pause()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._events.problem(_PART, f"cannot use {self._path} ({one_line(error)}): a restart will forget a pause")
            self._path = None
            return Pause()
        self._wanted = self._written = _as_bytes(pause)
        return pause

    def save(self, pause: Pause) -> None:
        """Returns at once. A write that failed is tried again by the next call."""
        with self._changed:
            self._wanted = _as_bytes(pause)
            if self._path is not None and self._wanted != self._written and not self._writing:
                self._writing = True
                threading.Thread(target=self._write, args=(self._path,), name="pause file", daemon=True).start()

    def flush(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._writing, seconds)

    def _write(self, path: Path) -> None:
        while True:
            data, trouble = self._wanted, None
            try:
                write_atomically(path, data)
            except EdgeinferError as error:
                trouble = f"{error}: a restart will forget a pause"
            self._events.problem(_PART, trouble)
            with self._changed:
                self._written = self._written if trouble else data
                if trouble or self._wanted == data:
                    self._writing = False
                    self._changed.notify_all()
                    return


def _as_bytes(pause: Pause) -> bytes:
    return json.dumps({"version": VERSION, **asdict(pause)}).encode()
