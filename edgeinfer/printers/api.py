"""JSON over HTTP to a printer's server."""

from __future__ import annotations

import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import Unanswered
from edgeinfer.web import TIMEOUT_SECONDS, Endpoint, bounded

NEEDS_A_KEY = "refuses access: set EDGEINFER_API_KEY to an API key that may control it"
_MAX_ANSWER_BYTES = 8 * 2**20
_PROXY_GAVE_UP = (408, 502, 504, 524)
_NEVER_SENT = (ConnectTimeoutError, NewConnectionError, ssl.SSLCertVerificationError)


class Refused(EdgeinferError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class JsonApi:
    """Calls may overlap. Each has a connection to itself, and one is kept for the next."""

    def __init__(self, server: str, url: str, key: str | None, ca_file: Path | None = None) -> None:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise EdgeinferError("the API key holds characters that no key has")
        url = url if "://" in url else f"http://{url}"
        self._connect = lambda: Endpoint(url, {"X-Api-Key": key} if key else None, ca_file)
        endpoint = self._connect()
        self._idle: Endpoint | None = endpoint
        self._lock = threading.Lock()
        self.url, self.name = endpoint.url, f"{server} at {endpoint.shown}"

    def call(self, path: str, body: dict[str, Any] | None = None, timeout: float = TIMEOUT_SECONDS) -> Any:
        """GET, or POST if there is a body."""
        return self.send("GET" if body is None else "POST", path, timeout, json=body)

    def send(self, method: str, path: str, timeout: float = TIMEOUT_SECONDS, **options: Any) -> Any:
        status, answer = self._exchange(method, path, timeout, options)
        if status in (401, 403):
            raise Refused(f"{self.name} {NEEDS_A_KEY}", 403)
        if status >= 400:
            plain = f"{self.name} answers HTTP {status} to {path.partition('?')[0]}"
            if status in _PROXY_GAVE_UP:
                raise Unanswered(plain)
            raise Refused(f"{plain}: {words}" if (words := _own_words(answer)) else plain, status)
        with self.understanding():
            return json.loads(answer or b"null")

    def download(self, path: str, what: str) -> Iterator[bytes]:
        """Over a connection of its own, as slowly as the chunks are taken."""
        with closing(self._connect()) as endpoint, endpoint.open(path) as response:
            if (status := response.status_code) != 200:
                why = "does not let this API key download" if status in (401, 403) else "does not have"
                raise Refused(f"{self.name} {why} {what}", status)
            yield from endpoint.chunks(response)

    def close(self) -> None:
        if idle := self._swap(None):
            idle.close()

    def _swap(self, endpoint: Endpoint | None) -> Endpoint | None:
        with self._lock:
            endpoint, self._idle = self._idle, endpoint
        return endpoint

    def _exchange(self, method: str, path: str, timeout: float, options: dict[str, Any]) -> tuple[int, bytes]:
        endpoint = self._swap(None) or self._connect()
        try:
            with endpoint.open(path, method, timeout, **options) as response:
                return response.status_code, bounded(endpoint.chunks(response), _MAX_ANSWER_BYTES, self.name)
        except EdgeinferError as error:
            if any(isinstance(cause, _NEVER_SENT) for cause in _causes(error)):
                raise
            raise Unanswered(str(error)) from error
        finally:
            if spare := self._swap(endpoint):
                spare.close()

    @contextmanager
    def understanding(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise EdgeinferError(
                f"{self.name} gives an answer that is not its API's: check the address and port"
            ) from error

    def camera_url(self, url: str, origin: str | None = None) -> str:
        """The server's URL for a camera, made to work from here. `origin` replaces the server's for a bare path."""
        camera = urlsplit(url)
        if not camera.scheme:
            return urljoin(origin or self.url, url)
        if camera.hostname in ("127.0.0.1", "localhost"):
            login, at, _ = camera.netloc.rpartition("@")
            port = f":{camera.port}" if camera.port else ""
            return camera._replace(netloc=f"{login}{at}{self._host}{port}").geturl()
        return url

    def origin(self, port: int, scheme: str = "http") -> str:
        """Another server on the same host."""
        return f"{scheme}://{self._host}:{port}"

    @property
    def _host(self) -> str:
        host = str(urlsplit(self.url).hostname)
        return f"[{host}]" if ":" in host else host

    @property
    def port(self) -> int | None:
        return urlsplit(self.url).port


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _own_words(answer: bytes) -> str:
    """Moonraker answers {"error": {"message": TEXT}}, and OctoPrint {"error": TEXT}."""
    try:
        error = json.loads(answer)["error"]
        return " ".join((error if isinstance(error, str) else error["message"]).split())[:300]
    except (LookupError, TypeError, ValueError, AttributeError):
        return ""
