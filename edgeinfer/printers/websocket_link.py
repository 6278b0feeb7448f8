"""One websocket to a printer, carrying JSON."""

from __future__ import annotations

import contextlib
import json
import socket
import time
from collections.abc import Iterator

import websocket

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers import linked
from edgeinfer.printers.reports import Report, parsed, table


class _HurriedSocket(socket.socket):
    """A socket's timeout starts again with every byte, so a frame that drips would otherwise never end."""

    deadline = 0.0

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        return super().recv(size, flags)


class WebsocketLink:
    def __init__(self, host: str, port: int, url: str, when_full: str) -> None:
        # Given a socket, the library consults no proxy from the environment.
        self._socket = _HurriedSocket(fileno=socket.create_connection((host, port), linked.ANSWER_SECONDS).detach())
        self._socket.settimeout(linked.ANSWER_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._websocket = websocket.WebSocket(skip_utf8_validation=True)
        try:
            with self._exchange():
                self._websocket.connect(url, socket=self._socket, redirect_limit=0)
            if self._websocket.getstatus() != 101:
                raise ConnectionError
        except OSError as error:
            self._socket.close()
            if getattr(error.__cause__, "status_code", None) == 500:
                raise EdgeinferError(when_full) from error
            raise

    def send(self, topic: str, message: Report) -> None:
        with self._exchange():
            self._websocket.send(json.dumps(message | {"Topic": topic}))

    def receive(self, seconds: float) -> list[tuple[str, Report]] | None:
        if not linked.is_readable(self._socket, seconds):
            return None
        with self._exchange():
            kind, data = self._websocket.recv_data(control_frame=True)
        if kind == websocket.ABNF.OPCODE_CLOSE:
            raise ConnectionError
        message = table(parsed(data.lstrip(b"0123456789")))  # some firmware sends the length first
        return [(str(message.get("Topic")), message)] if message else []

    def close(self, politely: bool) -> None:
        if politely:
            with contextlib.suppress(OSError), self._exchange():
                self._websocket.close(timeout=1)
        linked.discard_unsent(self._socket)
        self._socket.close()

    @contextlib.contextmanager
    def _exchange(self) -> Iterator[None]:
        self._socket.deadline = time.monotonic() + linked.ANSWER_SECONDS
        try:
            yield
        except (websocket.WebSocketException, ValueError, LookupError) as error:
            raise ConnectionError from error
