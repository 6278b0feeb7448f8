"""Keeps the child running: starts it, notices when it dies or hangs, and starts it again."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

from edgeinfer.errors import EdgeinferError, one_line
from octoprint_defect.channel import Channel

_START_SECONDS = 300.0  # the model loads at low priority, perhaps on a Pi 3
_PING_EVERY, _PING_SECONDS = 5.0, 120.0
_SILENT_AFTER = 10.0
_LONGEST_WAIT = 60.0
_CLOSING_SECONDS = 25.0  # it sees a pause through before it ends
_STARTING = "the detector is starting"


class Supervisor:
    def __init__(
        self, handlers: dict[str, Callable[..., Any]], on_failure: Callable[[], None], log: logging.Logger
    ) -> None:
        self.problem: str | None = _STARTING
        self._pinged_at: float | None = None
        self._handlers: dict[str, Callable[..., Any]] = handlers | {"ready": self._ready, "unfit": self._unfit}
        self._on_failure, self._log = on_failure, log
        self._child: subprocess.Popen[bytes] | None = None
        self._channel: Channel | None = None
        self._complaint: str | None = None
        self._stopping, self._wanted_restart = False, threading.Event()

    @property
    def why_unwatched(self) -> str | None:
        """A child that is silent is given long before it is killed, but it is not watching meanwhile."""
        pinged_at = self._pinged_at
        is_silent = pinged_at is not None and time.monotonic() - pinged_at > _SILENT_AFTER
        return self.problem or ("the detector does not answer" if is_silent else None)

    def start(self) -> None:
        threading.Thread(target=self._keep_alive, name="edgeinfer-supervisor", daemon=True).start()

    def restart(self) -> None:
        self.problem = _STARTING
        self._wanted_restart.set()
        if self._child is not None:
            self._child.terminate()

    def stop(self) -> None:
        self._stopping = True
        self.restart()

    def call(self, method: str, timeout: float = 10, **arguments: Any) -> Any:
        if self.problem or self._channel is None:
            raise EdgeinferError(self.problem)
        return self._channel.call(method, timeout, **arguments)

    def _keep_alive(self) -> None:
        wait = 1.0
        while not self._stopping:
            self._wanted_restart.clear()
            started = time.monotonic()
            try:
                ending = self._run_child()
            except OSError as error:
                ending = one_line(error)
            if self._wanted_restart.is_set():
                self.problem = _STARTING
                continue
            self.problem = self._complaint or f"the detector stopped ({ending}) and is being started again"
            self._on_failure()
            self._log.warning(self.problem)
            wait = 1.0 if time.monotonic() - started > _LONGEST_WAIT else min(2 * wait, _LONGEST_WAIT)
            self._wanted_restart.wait(wait)

    def _run_child(self) -> str:
        self._complaint = None
        # -P keeps the working directory, which anyone may have written to, off the child's import path.
        command, pipe = [sys.executable, "-P", "-m", "octoprint_defect.child"], subprocess.PIPE
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
        with (
            contextlib.suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment) as child,
        ):
            assert child.stdin and child.stdout and child.stderr
            self._child, channel = child, Channel(child.stdout, child.stdin, "the detector")
            self._channel, channel.handlers = channel, self._handlers
            channel.start()
            logger = threading.Thread(target=self._log_lines, args=(child.stderr,), name="edgeinfer-log", daemon=True)
            logger.start()
            hung = not self._answers_until_it_ends(channel)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(0 if hung else 5)
            child.kill()
            logger.join(2)
        return "it hung" if hung else f"exit status {child.wait()}"

    def _answers_until_it_ends(self, channel: Channel) -> bool:
        deadline = time.monotonic() + _START_SECONDS
        while not channel.closed.wait(0 if self._wanted_restart.is_set() else _PING_EVERY):
            if self._wanted_restart.is_set() and self._child is not None:
                self._child.terminate()
                return channel.closed.wait(_CLOSING_SECONDS)
            try:
                if self.problem is None or time.monotonic() > deadline:
                    self._pinged_at = time.monotonic()
                    channel.call("ping", _PING_SECONDS)
            except EdgeinferError:
                return channel.closed.is_set()
            finally:
                self._pinged_at = None
        return True

    def _log_lines(self, lines: IO[bytes]) -> None:
        for line in lines:
            self._log.warning("detector: %s", line.decode(errors="replace").rstrip())

    def _ready(self) -> None:
        self.problem = None

    def _unfit(self, reason: str) -> None:
        self._complaint = reason
