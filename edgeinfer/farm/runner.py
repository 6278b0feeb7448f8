"""What a farm does while it runs, in one process or several: it reports overload, and reads its file again."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events, Listener
from edgeinfer.farm.config import Farm, read_farm

_REVIEW_SECONDS = 0.25


class Runner(ABC):
    def __init__(self, farm: Farm, listener: Listener, *, may_be_empty: bool = False) -> None:
        self.farm, self.events, self._may_be_empty = farm, Events(listener), may_be_empty
        try:
            self.apply(farm)
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def apply(self, farm: Farm) -> None:
        """A mistake that the file shows changes nothing. A watch is started again only if it has to be."""

    @abstractmethod
    def review(self) -> tuple[bool, str | None]:
        """Whether any watch still runs, and a sentence if they are slowed."""

    @abstractmethod
    def close(self) -> dict[str, int]:
        """Returns how many messages have not reached the broker, by watch."""

    @property
    def names(self) -> list[str]:
        return [str(spec.name) for spec in self.farm.specs]

    def run(self, stop: threading.Event, reload: threading.Event) -> None:
        """Until `stop`, or until all that it watches were recordings and have ended."""
        while not stop.is_set():
            is_running, slowdown = self.review()
            if not (is_running or self._may_be_empty):
                return
            self.events.problem("load", slowdown)
            time.sleep(_REVIEW_SECONDS)
            if reload.is_set():
                reload.clear()
                self._reload()

    def _reload(self) -> None:
        try:
            self.apply(read_farm(self.farm.path, may_be_empty=self._may_be_empty and self.farm.path.exists()))
        except EdgeinferError as error:
            self.events.problem("reload", f"{error}; the watches that run go on")
        else:
            self.events.problem("reload", None)
            self.events.emit("reloaded", watches=self.names)
