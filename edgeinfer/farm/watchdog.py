"""systemd's watchdog, which starts the service again once it is no longer fed. Without one, nothing is sent."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator

PULSE_SECONDS = 2.0
_LONG_WORK_MICROSECONDS = 20 * 60 * 10**6  # a Pi 3 that compiles kernels, or a reload that waits for its printers


def _allowance() -> int:
    """In microseconds. It is 0 in a process that only inherited the variables."""
    given, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    return int(given) if given.isdecimal() and os.environ.get("WATCHDOG_PID", own) == own else 0


def _send(message: str) -> None:
    if _allowance() and (address := os.environ.get("NOTIFY_SOCKET")):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.settimeout(1)
            systemd.sendto(message.encode(), f"\0{address[1:]}" if address.startswith("@") else address)


def feed() -> None:
    _send("WATCHDOG=1")


@contextlib.contextmanager
def long_work() -> Iterator[None]:
    """The limit is raised and not lifted, so a start or a reload that hangs is still ended."""
    _send(f"WATCHDOG_USEC={max(_LONG_WORK_MICROSECONDS, _allowance())}")
    try:
        yield
    finally:
        _send(f"WATCHDOG_USEC={_allowance()}")
