"""Ports and waiting."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from typing import TypeVar

from edgeinfer.errors import EdgeinferError

HOST = "127.0.0.1"
T = TypeVar("T")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(what: str, found: Callable[[], T | None], seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (value := found()):
        if time.monotonic() > deadline:
            raise EdgeinferError(f"waited {seconds:g} s in vain for {what}")
        time.sleep(0.1)
    return value
