"""Calls in both directions between the plugin and its child, as JSON lines over a pair of pipes."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.printers.base import Disconnected, Halted, NotOffered, Unanswered

_KINDS = {kind.__name__: kind for kind in (Disconnected, Halted, NotOffered)}
_log = logging.getLogger("octoprint.plugins.edgeinfer")


class Channel:
    def __init__(self, reader: IO[bytes], writer: IO[bytes], peer: str) -> None:
        self.handlers: Mapping[str, Callable[..., Any]] = {}
        self.closed = threading.Event()
        self._reader, self._writer, self._peer = reader, writer, peer
        self._writing = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._workers = ThreadPoolExecutor(6, "edgeinfer")  # a slow camera must not hold up a pause

    def start(self) -> None:
        threading.Thread(target=self._read, name="edgeinfer-channel", daemon=True).start()

    def call(self, method: str, timeout: float = 10, **arguments: Any) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = Future()
        try:
            if self.closed.is_set():
                raise OSError
            self._write({"id": number, "call": method, "arguments": arguments})
            return answer.result(timeout)
        except (OSError, ValueError) as error:
            raise Unanswered(f"{self._peer} does not answer") from error
        finally:
            del self._waiting[number]

    def notify(self, method: str, **arguments: Any) -> None:
        """A call without an answer. These are handled in order."""
        with contextlib.suppress(OSError, ValueError):
            self._write({"call": method, "arguments": arguments})

    def _write(self, message: dict[str, Any]) -> None:
        line = json.dumps(message).encode() + b"\n"
        with self._writing:
            self._writer.write(line)
            self._writer.flush()

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError, RuntimeError):  # a killed peer leaves half a line
            for line in self._reader:
                self._dispatch(json.loads(line))
        self.closed.set()
        self._workers.shutdown(wait=False)
        for answer in list(self._waiting.values()):
            if not answer.done():
                answer.set_exception(OSError())

    def _dispatch(self, message: dict[str, Any]) -> None:
        if "id" not in message:
            self._handle(message)
        elif "call" in message:
            self._workers.submit(self._answer, message)
        elif answer := self._waiting.get(message["id"]):
            if "error" in message:
                answer.set_exception(_KINDS.get(message.get("kind", ""), EdgeinferError)(message["error"]))
            else:
                answer.set_result(message["result"])

    def _answer(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._write({"id": message["id"], **self._handle(message)})

    def _handle(self, message: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": self.handlers[message["call"]](**message["arguments"])}
        except EdgeinferError as error:
            return {"error": str(error), "kind": type(error).__name__}
        except Exception as error:
            _log.exception("%s failed", message["call"])
            return {"error": f"{message['call']} failed: {one_line(error)}"}
