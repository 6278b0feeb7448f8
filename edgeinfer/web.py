"""HTTP to cameras and printers: only the configured host, bounded in time and size, with no password in any message."""

from __future__ import annotations

import logging
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3

from edgeinfer.deadlines import TIMEOUT_SECONDS, HurryingAdapter
from edgeinfer.errors import EdgeinferError, one_line

_REDIRECTS = 3
_SCHEME = re.compile(r"[a-z][a-z0-9+]{0,15}://", re.IGNORECASE)
_HOST = re.compile(r"([\w.-]*|\[[0-9a-f:.]+\])(:\d{1,5})?", re.IGNORECASE)
_PLAIN_WORDS = (
    "action|api|axis-cgi|cam|camera|capture|cgi|cgi-bin|channels|current|frame|image|jpe?g|live|main|mjpe?g|"
    "moonraker|octoprint|picture|printer|snap|snapshot|stream|streaming|sub|video|webcam|webrtc"
)
_PLAIN_PATH = re.compile(rf"(/(({_PLAIN_WORDS})\d?(\.({_PLAIN_WORDS}))?(?=[/?]|$))?)*", re.IGNORECASE)
_PLAIN_QUERY = re.compile(r"\?action=(snapshot|stream)(_\d)?")
_ESCAPES = "in a password, write / ? # @ as %2F %3F %23 %40"

_requesting = ContextVar("requesting", default=False)
# urllib3 logs whole URLs, also in its warning of a cheap camera's odd headers.
for _part in ("connection", "connectionpool", "response"):
    logging.getLogger(f"urllib3.{_part}").addFilter(lambda _: not _requesting.get())


def redacted(url: str) -> str:
    """A URL fit for a log. Cameras put secrets anywhere, so only the host and the commonest words of a path stay."""
    url = url.strip()
    scheme = found[0] if (found := _SCHEME.match(url)) else ""
    if not scheme and not re.search(r"[@?=&;]|^[^/.][^/]*[.:]|:/", url):  # a file, a device or a name
        return url
    authority = re.split(r"[/?#\\]", url[len(scheme) :])[0]
    host, rest = authority.rpartition("@")[2], url[len(scheme) + len(authority) :]
    if "@" in rest or not _HOST.fullmatch(host):  # what looks like the host may be part of a password
        return f"{scheme}..."
    path = plain[0] if (plain := _PLAIN_PATH.match(rest)) else ""
    rest = rest[len(path) :]
    return scheme + host + path + (rest if not rest or _PLAIN_QUERY.fullmatch(rest) else "?" * (rest[0] == "?") + "...")


def why_unreachable(error: BaseException) -> str:
    """The innermost cause, since the outer messages quote the URL with its secrets."""
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    if isinstance(error, TimeoutError | requests.Timeout):
        return "it does not answer"
    if isinstance(error, ssl.SSLCertVerificationError):
        why = error.verify_message.rstrip(".")
        return f"its certificate is not trusted ({why}): give the certificate of its CA with --ca-file"
    if isinstance(error, ssl.SSLError):
        return "it does not answer in TLS: check the port, and http:// against https://"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return "the address is not valid" if isinstance(error, ValueError) else "the connection broke"


def trusted(ca_file: str | os.PathLike[str]) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError as error:
        raise EdgeinferError(f"cannot use the CA file {ca_file}: it holds no certificate in PEM form") from error
    except OSError as error:
        raise EdgeinferError(f"cannot use the CA file {ca_file}: {one_line(error)}") from error


class Endpoint:
    """A URL whose `user:password@`, if any, is offered as Basic, or as Digest when the server asks for that."""

    def __init__(
        self, url: str, headers: dict[str, str] | None = None, ca_file: str | os.PathLike[str] | None = None
    ) -> None:
        """The certificates in `ca_file` are trusted besides the public ones: a camera and a printer share it."""
        self.shown = redacted(url)
        try:
            parts = urlsplit(url.strip())
            self._host, _ = parts.hostname, parts.port
        except ValueError:
            raise EdgeinferError(f"{self.shown} is not a valid URL ({_ESCAPES})") from None
        if parts.scheme not in ("http", "https") or not self._host:
            raise EdgeinferError(f"{self.shown} is not a full URL, such as http://127.0.0.1:8080/?action=snapshot")
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        self._session = requests.Session()
        self._last: tuple[str, requests.PreparedRequest] | None = None
        self._session.mount("http://", HurryingAdapter())
        self._session.mount("https://", HurryingAdapter(trusted(ca_file) if ca_file else None))
        self._session.trust_env = False  # a proxy from the environment is nothing that the user gave us
        self._session.headers.update(headers or {})
        if self._login:
            self._session.auth = requests.auth.HTTPBasicAuth(*(part.encode() for part in self._login))

    def open(
        self, path: str = "", method: str = "GET", timeout: float = TIMEOUT_SECONDS, **options: Any
    ) -> requests.Response:
        """`timeout` is for the answer. A host that does not even take the connection is given up on sooner."""
        url = self.url.rstrip("/") + path if path else self.url
        limits, outside = (min(timeout, TIMEOUT_SECONDS), timeout), _requesting.set(True)
        try:
            for _ in range(_REDIRECTS + 2):
                request = self._prepared(method, url, options)
                response = self._session.send(request, stream=True, timeout=limits, allow_redirects=False, proxies={})
                if response.is_redirect:
                    url = urljoin(url, response.headers["Location"])
                elif not self._switched_to_digest(response):
                    return response
                response.close()
                if urlsplit(url).hostname != self._host:
                    raise EdgeinferError(
                        f"{self.shown} redirects to another host: give {redacted(url)} if you trust it"
                    )
        except (requests.RequestException, ValueError) as error:
            hint = f" ({_ESCAPES})" if self.shown.endswith("://...") else ""
            raise EdgeinferError(f"cannot reach {self.shown}: {why_unreachable(error)}{hint}") from error
        finally:
            _requesting.reset(outside)
        raise EdgeinferError(f"{self.shown} redirects in a circle")

    def _prepared(self, method: str, url: str, options: dict[str, Any]) -> requests.PreparedRequest:
        """A poll repeats its request, and preparing that is a third of its cost."""
        is_plain = method == "GET" and not any(options.values()) and not self._session.cookies
        is_plain = is_plain and not isinstance(self._session.auth, requests.auth.HTTPDigestAuth)
        if is_plain and (last := self._last) and last[0] == url:
            return last[1]
        request = self._session.prepare_request(requests.Request(method, url, **options))
        self._last = (url, request) if is_plain else None
        return request

    def close(self) -> None:
        """Lets go of its connections. It can be opened again."""
        self._session.close()

    def _switched_to_digest(self, response: requests.Response) -> bool:
        asked = response.status_code == 401 and "digest" in response.headers.get("WWW-Authenticate", "").lower()
        if not asked or not self._login or isinstance(self._session.auth, requests.auth.HTTPDigestAuth):
            return False
        self._session.auth = requests.auth.HTTPDigestAuth(*self._login)
        return True

    def chunks(self, response: requests.Response) -> Iterator[bytes]:
        """The body as it arrives, so that a server which drips bytes cannot hold one read open."""
        try:
            while chunk := response.raw.read1(2**16, decode_content=True):
                yield chunk
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise EdgeinferError(f"cannot read {self.shown}: {why_unreachable(error)}") from error
        finally:
            response.close()


def in_time(chunks: Iterator[bytes], seconds: float, what: str, since: float | None = None) -> Iterator[bytes]:
    deadline = (since or time.monotonic()) + seconds
    for chunk in chunks:
        if time.monotonic() > deadline:
            raise EdgeinferError(f"{what} took more than {seconds:g} s to answer")
        yield chunk


def bounded(chunks: Iterator[bytes], limit: int, what: str, seconds: float | None = None) -> bytes:
    body = bytearray()
    for chunk in in_time(chunks, seconds or 2 * TIMEOUT_SECONDS, what):
        body += chunk
        if len(body) > limit:
            raise EdgeinferError(f"{what} sends more than the limit of {limit >> 20} MB")
    return bytes(body)


def snapshot_seconds() -> float:
    """A snapshot of an H.264 stream waits for the next keyframe, which may be 15 s away."""
    return 4 * TIMEOUT_SECONDS
