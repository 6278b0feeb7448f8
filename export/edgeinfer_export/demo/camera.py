"""A snapshot camera whose pictures come from a function."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from edgeinfer_export.demo.loopback import HOST


class SnapshotServer:
    def __init__(self, picture: Callable[[], bytes | None]) -> None:
        """A picture of None is a camera that is out of order."""
        self.picture = picture
        camera, one_at_a_time = self, threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with one_at_a_time:
                    jpeg = camera.picture()
                with contextlib.suppress(OSError):
                    self.send_response(503 if jpeg is None else 200)
                    self.send_header("Content-Type", "image/jpeg")
                    self.send_header("Content-Length", str(len(jpeg or b"")))
                    self.end_headers()
                    self.wfile.write(jpeg or b"")

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}/snapshot"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
