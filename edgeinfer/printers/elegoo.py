"""What both Centauri Carbons share: the way to learn a printer's id, and a camera that has few slots."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers import linked
from edgeinfer.printers.base import Webcam
from edgeinfer.printers.reports import Report, parsed, table

if TYPE_CHECKING:
    from edgeinfer.sources.frames import Camera, Frame

ID_PATTERN = "[0-9A-Za-z]{10,64}"  # it becomes part of a topic
_TRIES = 3


def identify(host: str, port: int, question: bytes) -> Report:
    """The question that slicers broadcast, put to this one host. The answer is empty if none came."""
    family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.settimeout(linked.ANSWER_SECONDS / _TRIES)
        udp.connect(address)
        for _ in range(_TRIES):
            with contextlib.suppress(OSError):
                udp.send(question)
                return table(parsed(udp.recv(2**16)))
    return {}


class HeldCamera:
    """A closed connection keeps its slot in the printer, so one stream is held, and a lost one is retried slowly."""

    def __init__(self, url: str, switch_on: Callable[[], None] = lambda: None) -> None:
        self._url, self._switch_on = url, switch_on
        self._camera: Camera | None = None
        self._backoff = linked.Backoff(longest=120)

    @property
    def webcam(self) -> Webcam:
        """Always this one camera, so that connecting anew does not hurry the retries."""
        return Webcam(self._url, name="chamber", connect=lambda: self)

    def newest(self) -> Frame:
        from edgeinfer.sources.http import HttpCamera

        if self._camera is None:
            self._backoff.begin()
            self._camera = HttpCamera(self._url)
        try:
            return self._camera.newest()
        except EdgeinferError as error:
            trouble = f"{error}; close other viewers of the camera, and if that fails restart the printer when idle"
            self._let_go(trouble)
            with contextlib.suppress(EdgeinferError):
                self._switch_on()
            raise EdgeinferError(trouble) from error

    def close(self) -> None:
        self._let_go(f"{self._url} was closed a moment ago, and is given time to free its slot")

    def _let_go(self, trouble: str) -> None:
        camera, self._camera = self._camera, None
        if camera is not None:
            self._backoff.fail(trouble)
            camera.close()
