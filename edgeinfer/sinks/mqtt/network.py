"""The one thread that carries every watch's connection to its broker. It runs while there is a watch to carry."""

from __future__ import annotations

import asyncio
import threading

from edgeinfer.errors import EdgeinferError, one_line


class _Network:
    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def join(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if not self._users:
                try:
                    self._loop = asyncio.SelectorEventLoop()
                except OSError as error:
                    raise EdgeinferError(f"cannot start MQTT: {one_line(error)}") from error
                self._thread = threading.Thread(target=_run, args=(self._loop,), name="mqtt", daemon=True)
                self._thread.start()
            self._users += 1
            return self._loop

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join(1)


def _run(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


NETWORK = _Network()
