"""Asks the printer for the running job's G-code, and for the parts that are skipped, while the watch goes on."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator

from edgeinfer.clock import Clock
from edgeinfer.design.reading import read_design
from edgeinfer.design.shape import Design
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.printers.api import Refused
from edgeinfer.printers.base import NotOffered, Printer

RETRY_SECONDS = (5.0, 30.0, 300.0)
_RESTS = 2.0  # times as long as it works
_PLATE_EVERY = 10.0  # seconds
# One file is read at a time in a farm too. A lower priority would not do: the thread would wait while it held the GIL.
_reading = threading.Lock()
_log = logging.getLogger(__name__)


class _Interrupted(Exception):
    """The printer has failed to send the file, or it is no longer wanted. Any other error is the file's own."""


class DesignFetch:
    def __init__(
        self,
        printer: Printer,
        clock: Clock,
        hear: Callable[[int, Design | str], None],
        hear_skipped: Callable[[int, list[str]], None],
    ) -> None:
        """Each answer comes with the number of its print. Text says why there is no design."""
        self._printer, self._clock, self._hear, self._hear_skipped = printer, clock, hear, hear_skipped
        self._over, self._plate_at = threading.Event(), -_PLATE_EVERY

    def begin(self, number: int, file: str) -> None:
        """Returns at once."""
        self.end()
        self._over = over = threading.Event()
        self._clock.in_background("G-code", lambda: self._fetch(number, file, over))

    def end(self) -> None:
        self._over.set()

    def _fetch(self, number: int, file: str, over: threading.Event) -> None:
        for wait in (*RETRY_SECONDS, None):
            try:
                with contextlib.closing(self._gently(file, over)) as chunks:
                    design = read_design(chunks)
            except Exception as error:  # the detector goes on without it
                _log.debug("reading %s failed", file, exc_info=True)
                if not over.is_set():
                    self._hear(
                        number, str(error) if isinstance(error, EdgeinferError | _Interrupted) else one_line(error)
                    )
                if not isinstance(error, _Interrupted) or wait is None or over.wait(wait):
                    return
            else:
                return self._hear(number, design)

    def _gently(self, file: str, over: threading.Event) -> Generator[bytes, None, None]:
        for chunk in self._chunks(file):
            with _reading:
                if over.is_set():
                    raise _Interrupted
                began = time.thread_time()
                yield chunk
                over.wait(_RESTS * (time.thread_time() - began))

    def _chunks(self, file: str) -> Iterator[bytes]:
        try:
            yield from self._printer.gcode(file)
        except EdgeinferError as error:
            if isinstance(error, NotOffered) or (isinstance(error, Refused) and error.status < 500):
                raise
            raise _Interrupted(str(error)) from error

    def ask_for_skipped(self, number: int) -> None:
        """A part may have been skipped at the printer, which costs too much to ask at every poll."""

        def ask() -> None:
            with contextlib.suppress(EdgeinferError):
                self._hear_skipped(number, [part.name for part in self._printer.plate().parts if part.is_skipped])

        if self._clock.now() - self._plate_at >= _PLATE_EVERY:
            self._plate_at = self._clock.now()
            self._clock.in_background("plate", ask)
