"""Notifications with a picture, through Apprise. Each service has a thread of its own, so none delays anything."""

from __future__ import annotations

import contextlib
import math
import queue
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Event, Events

RETRY_SECONDS = (5, 20, 60, 300, 900, 1800)
_BLIND_FOR, _BLIND_AGAIN_AFTER = (
    30.0,
    1800.0,
)  # seconds of printing: a flapping camera must not wake its owner all night
_MOST_WAITING = 20
_NEXT = {"pause": "Pausing the printer.", "cancel": "Cancelling the print.", "warn": "The print goes on."}


@dataclass(frozen=True)
class Notice:
    title: str
    body: str
    kind: str
    picture: Callable[[], bytes | None]


def services(urls: Sequence[str]) -> list[Any]:
    """A URL holds its secret, so no message repeats one."""
    if not urls:
        return []
    import apprise

    found = [apprise.Apprise(asset=apprise.AppriseAsset(app_id="edgeinfer", async_mode=False)) for _ in urls]
    for number, (service, url) in enumerate(zip(found, urls, strict=True), 1):
        if not service.add(url.strip()):
            raise EdgeinferError(f"notification URL {number} is not one that Apprise knows, such as ntfy://HOST/TOPIC")
    return found


def deliver(service: Any, notice: Notice) -> bool:
    with contextlib.ExitStack() as cleanup:
        attachment = None
        # A file, because several of Apprise's services cannot read its attachments in memory.
        with contextlib.suppress(OSError, EdgeinferError):  # on a full disk, the words go alone
            if jpeg := notice.picture():
                path = f"{cleanup.enter_context(tempfile.TemporaryDirectory(prefix='edgeinfer-'))}/print.jpg"
                with open(path, "wb") as file:
                    file.write(jpeg)
                attachment = path
        return bool(service.notify(notice.body, notice.title, notice.kind, body_format="text", attach=attachment))


class _Courier(threading.Thread):
    def __init__(self, service: Any, number: int, events: Events) -> None:
        super().__init__(name="notify", daemon=True)
        self._service, self._part, self._events = service, f"notification {number}", events
        self.waiting: queue.Queue[Notice | None] = queue.Queue()
        self.closing = threading.Event()
        self.start()

    def run(self) -> None:
        while notice := self.waiting.get():
            for pause in (*RETRY_SECONDS, 0):
                delivered = deliver(self._service, notice)
                self._events.problem(self._part, None if delivered else "the service cannot be reached, or refuses it")
                if delivered or self.waiting.qsize() > _MOST_WAITING or self.closing.wait(pause):
                    break


class Notifier:
    def __init__(self, urls: Sequence[str], name: str, events: Events, view: Callable[[], bytes | None]) -> None:
        """`view` gives the camera's last picture."""
        self._name, self._view = name, view
        self._couriers = [_Courier(service, number, events) for number, service in enumerate(services(urls), 1)]
        self._blind_since: float | None = None
        self._told_blind = -math.inf
        events.listeners.append(self._listen)

    def _listen(self, event: Event, picture: bytes | None) -> None:
        if event["event"] == "defect":
            body = f"It sees {event['reason']}. {_NEXT[event['action']]}"
            self._send("the print is failing", body, "failure", lambda: picture)
        elif event["event"] == "pause_failed":
            self._send("the printer did not stop", f"Go to the printer: {event['reason']}.", "failure", self._view)
        elif event["event"] in ("frame", "sight"):
            self._follow_blindness(event["seconds"], event.get("cannot_see"))

    def _follow_blindness(self, seconds: float, reason: str | None) -> None:
        if seconds < self._told_blind:  # a new print
            self._told_blind, self._blind_since = -math.inf, None
        if reason is None:
            self._blind_since = None
            return
        self._blind_since = seconds if self._blind_since is None else min(self._blind_since, seconds)
        is_new = self._told_blind < self._blind_since and seconds - self._told_blind >= _BLIND_AGAIN_AFTER
        if is_new and seconds - self._blind_since >= _BLIND_FOR:
            self._told_blind = seconds
            self._send("cannot see", f"Nothing is being watched: {reason}.", "warning", self._view)

    def _send(self, title: str, body: str, kind: str, picture: Callable[[], bytes | None]) -> None:
        for courier in self._couriers:
            courier.waiting.put(Notice(f"{self._name}: {title}", body, kind, picture))

    def close(self, seconds: float = 10.0) -> None:
        deadline = time.monotonic() + seconds
        for courier in self._couriers:
            courier.closing.set()
            courier.waiting.put(None)
        for courier in self._couriers:
            courier.join(max(0, deadline - time.monotonic()))
