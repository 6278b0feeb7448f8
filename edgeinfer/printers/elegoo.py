"""What both Centauri Carbons share: the way to learn a printer's id, and a camera that has few slots."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers import linked
from edgeinfer.printers.reports import Report, parsed, table

if TYPE_CHECKING:
    from edgeinfer.sources.frames import Frame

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
        from edgeinfer.sources.http import HttpCamera

        self._camera, self._switch_on = HttpCamera(url), switch_on
        self._backoff, self._is_streaming = linked.Backoff(), False

    def newest(self) -> Frame:
        if not self._is_streaming:
            self._backoff.begin()
        try:
            frame = self._camera.newest()
        except EdgeinferError as error:
            trouble = f"{error}; close other viewers of the camera, and if that fails restart the printer when idle"
            self._is_streaming = False
            self._backoff.fail(trouble)
            with contextlib.suppress(EdgeinferError):
                self._switch_on()
            raise EdgeinferError(trouble) from error
        self._is_streaming = True
        return frame

    def close(self) -> None:
        self._camera.close()
