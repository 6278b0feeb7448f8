"""A transport for requests that gives up on a server which drips its headers."""

from __future__ import annotations

import http.client
import io
import ssl
import time
from typing import Any

import requests
import urllib3

TIMEOUT_SECONDS = 5


class _Hurried(io.RawIOBase):
    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self.deadline: float | None = None
        """Set when the next bytes come: the wait for those is the socket's timeout, which is the caller's to set."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError
        count = self._raw.readinto(buffer)
        self.deadline = self.deadline or time.monotonic() + TIMEOUT_SECONDS
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    """A socket's timeout starts again with every byte, so headers that drip would otherwise never end."""

    def begin(self) -> None:
        self._hurried = _Hurried(self.fp.detach())
        self.fp = io.BufferedReader(self._hurried)
        super().begin()

    def read1(self, n: int = -1) -> bytes:
        self._hurried.deadline = None
        return super().read1(n)


class HurryingAdapter(requests.adapters.HTTPAdapter):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self._tls = tls
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        if self._tls is not None:
            options["ssl_context"] = self._tls
        super().init_poolmanager(*args, **options)
        self.poolmanager.pool_classes_by_scheme = _POOLS


def _hurrying(pool: Any) -> type:
    connection = type("Connection", (pool.ConnectionCls,), {"response_class": _Response})
    return type(pool.__name__, (pool,), {"ConnectionCls": connection})


_POOLS = {"http": _hurrying(urllib3.HTTPConnectionPool), "https": _hurrying(urllib3.HTTPSConnectionPool)}
