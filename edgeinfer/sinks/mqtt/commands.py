"""Commands from the broker: parsed, and obeyed one at a time on a thread of their own."""

from __future__ import annotations

import json
import queue
import threading
from collections.abc import Callable

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events

MAX_COMMAND_BYTES = 1024
MAX_WAITING = 16


def parse_command(payload: bytes) -> str:
    """A bare word, or JSON with a "command"."""
    if len(payload) > MAX_COMMAND_BYTES:
        raise EdgeinferError(f"a command is longer than the limit of {MAX_COMMAND_BYTES} bytes")
    text = payload.decode(errors="replace").strip()
    try:
        text = json.loads(text)["command"] if text.startswith("{") else text.strip('"')
        return text.strip().lower().replace("-", "_").replace(" ", "_")
    except (ValueError, KeyError, AttributeError, RecursionError) as error:
        raise EdgeinferError('a command must be a word, or JSON such as {"command": "mute"}') from error


class RemoteCommands:
    def __init__(self, run: Callable[[str], object], events: Events) -> None:
        self._run, self._events = run, events
        self._waiting: queue.Queue[bytes] = queue.Queue(MAX_WAITING)
        threading.Thread(target=self._obey, name="commands", daemon=True).start()

    def receive(self, payload: bytes) -> None:
        try:
            self._waiting.put_nowait(payload)
        except queue.Full:
            self._events.problem("command", f"more than the limit of {MAX_WAITING} commands are waiting")

    def _obey(self) -> None:
        while True:
            payload = self._waiting.get()
            with self._events.reporting("command"):
                self._run(parse_command(payload))
