"""JSON over HTTP to a printer's server."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin, urlsplit

from edgeinfer.errors import EdgeinferError
from edgeinfer.web import TIMEOUT_SECONDS, Endpoint, bounded

KEY_VARIABLE = "EDGEINFER_API_KEY"
_MAX_ANSWER_BYTES = 8 * 2**20


class Refused(EdgeinferError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class JsonApi:
    def __init__(self, server: str, url: str, key: str | None) -> None:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise EdgeinferError("the API key holds characters that no key has")
        self._endpoint = Endpoint(url if "://" in url else f"http://{url}", {"X-Api-Key": key} if key else None)
        self.name = f"{server} at {self._endpoint.shown}"

    def call(self, path: str, body: dict[str, Any] | None = None, timeout: float = TIMEOUT_SECONDS) -> Any:
        """GET, or POST if there is a body."""
        with self._endpoint.open(path, "GET" if body is None else "POST", timeout, json=body) as response:
            answer = bounded(self._endpoint.chunks(response), _MAX_ANSWER_BYTES, self.name)
        if response.status_code in (401, 403):
            raise Refused(f"{self.name} refuses access: set {KEY_VARIABLE} to an API key that may control it", 403)
        if not response.ok:
            raise Refused(
                f"{self.name} answers HTTP {response.status_code} to {path.partition('?')[0]}", response.status_code
            )
        with self.understanding():
            return json.loads(answer or b"null")

    @contextmanager
    def understanding(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise EdgeinferError(
                f"{self.name} gives an answer that is not its API's: check the address and port"
            ) from error

    def camera_url(self, url: str, port: int | None = None) -> str:
        """The server's URL for a camera, made to work from here. `port` replaces the server's for a bare path."""
        server, camera = urlsplit(self._endpoint.url), urlsplit(url)
        host = f"[{server.hostname}]" if ":" in str(server.hostname) else str(server.hostname)
        if not camera.scheme:
            return urljoin(f"{server.scheme}://{host}:{port}" if port else self._endpoint.url, url)
        if camera.hostname in ("127.0.0.1", "localhost"):
            login, at, _ = camera.netloc.rpartition("@")
            return camera._replace(netloc=f"{login}{at}{host}{f':{camera.port}' if camera.port else ''}").geturl()
        return url

    @property
    def port(self) -> int | None:
        return urlsplit(self._endpoint.url).port
