"""What `--verbose` shows, written so that a standard error that nobody reads holds nothing up."""

from __future__ import annotations

import atexit
import logging
import traceback
from typing import Any

from edgeinfer.sinks.output import Output


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.output = Output(as_json=False)

    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).splitlines():
            self.output.say(line, error=True)


def log_verbosely() -> None:
    """Our own loggers alone: those of libraries quote URLs with their secrets."""
    handler, logger = _Handler(), logging.getLogger("edgeinfer")
    handler.setFormatter(_WithoutCauses("%(asctime)s %(threadName)s %(name)s: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    atexit.register(handler.output.close, 1)


class _WithoutCauses(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """Where it happened and its kind, without the message, which may be a library's."""
        return "".join([*traceback.format_tb(ei[2]), ei[0].__name__])
