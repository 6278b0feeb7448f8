"""Bambu Lab's two cameras: the JPEG stream of the A1 and P1, and the RTSPS of the X1, P2 and H2."""

from __future__ import annotations

import contextlib
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.bambu_tls import BambuTls
from edgeinfer.sources import capture, stream
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.mjpeg import MAX_FRAME_BYTES
from edgeinfer.sources.stream import Frames
from edgeinfer.web import TIMEOUT_SECONDS, why_unreachable

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class BambuCamera:
    host: str
    port: int
    url: str
    tls: BambuTls
    user: str
    code: str = field(repr=False)

    def jpeg_frames(self) -> Frames:
        with self._connected() as connection:
            connection.sendall(struct.pack("<4I32s32s", 0x40, 0x3000, 0, 0, self.user.encode(), self.code.encode()))
            while True:
                size = int.from_bytes(_exactly(connection, 16)[:4], "little")
                if size > MAX_FRAME_BYTES or not (jpeg := _exactly(connection, size)).startswith(b"\xff\xd8"):
                    raise ConnectionError
                yield Frame(jpeg)

    def rtsps_frames(self) -> Frames:
        """FFmpeg cannot check a certificate against a serial number, so it is handed a connection that we checked."""
        with self._connected() as far, socket.create_server((_LOOPBACK, 0)) as listener:
            local = f"{_LOOPBACK}:{listener.getsockname()[1]}"
            addresses = f"rtsp://{local}".encode(), self.url.encode()
            relay = threading.Thread(target=_relay, args=(listener, far, *addresses), name="camera relay", daemon=True)
            relay.start()
            try:
                yield from capture.rtsp_frames(f"rtsp://{self.user}:{quote(self.code, '')}@{local}/streaming/live/1")
            except EdgeinferError as error:
                if local not in str(error):
                    raise
                raise ConnectionError from None
            finally:
                relay.join(TIMEOUT_SECONDS)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[ssl.SSLSocket]:
        try:
            plain = socket.create_connection((self.host, self.port), TIMEOUT_SECONDS)
            with plain, self.tls.wrap_socket(plain) as connection:
                yield connection
        except OSError as error:
            raise EdgeinferError(
                f"{self.url} gives no picture ({why_unreachable(error)}): "
                "check the access code, switch on LAN liveview if the printer has it, and close other viewers"
            ) from error


def _exactly(connection: socket.socket, size: int) -> bytes:
    data, deadline = bytearray(), time.monotonic() + stream.STALL_SECONDS
    while len(data) < size:
        if time.monotonic() > deadline:
            raise TimeoutError
        if not (chunk := connection.recv(size - len(data))):
            raise ConnectionError
        data += chunk
    return bytes(data)


def _relay(listener: socket.socket, far: ssl.SSLSocket, local_url: bytes, own_url: bytes) -> None:
    listener.settimeout(TIMEOUT_SECONDS)
    with contextlib.suppress(OSError, ValueError), listener.accept()[0] as near:
        listener.close()
        near.settimeout(stream.STALL_SECONDS)
        far.setblocking(False)  # requests are too small to block
        poll = select.poll()
        for end in (near, far):
            poll.register(end, select.POLLIN)
        while ready := poll.poll(1000 * stream.STALL_SECONDS):
            for descriptor, _ in ready:
                is_request = descriptor == near.fileno()
                try:
                    data = (near if is_request else far).recv(2**16)  # more than a TLS record, so none stays buffered
                except ssl.SSLWantReadError:  # part of a record, or a session ticket
                    continue
                if not data or data.startswith(b"RTSP/1.0 3"):  # FFmpeg would follow a redirect, unchecked
                    return
                if is_request:  # the printer wants its own address in the first line; the login's is signed
                    first, newline, rest = data.partition(b"\n")
                    far.sendall(first.replace(local_url, own_url) + newline + rest)
                else:
                    near.sendall(data)
