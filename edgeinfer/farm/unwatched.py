"""Tells a print's owner that it has lost its watch, or that its watch has lost the phone."""

from __future__ import annotations

import time
import uuid

from edgeinfer.events import Events, Listener
from edgeinfer.records.history import History
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sinks.notifier import Notifier
from edgeinfer.sinks.opening import NOTICE_SECONDS
from edgeinfer.sources.opening import is_recording

STOPPED = "edgeinfer was stopped"


def unless_replayed(spec: WatchSpec, why: str | None) -> str | None:
    return None if is_recording(spec.source or "") else why


class LostWatches:
    """Speaks for watches that are gone. It stores nothing, since their folders are for their successors."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._notifiers: dict[str, Notifier] = {}

    def tell(self, spec: WatchSpec, why: str) -> None:
        if unless_replayed(spec, why):
            self._emit(spec, "unwatched", why)

    def caution(self, spec: WatchSpec, words: str) -> None:
        self._emit(spec, "caution", words)

    def _emit(self, spec: WatchSpec, kind: str, reason: str) -> None:
        name = str(spec.name)
        events = Events(lambda event, picture: self._listener(event | {"name": name}, picture))
        if earlier := self._notifiers.pop(name, None):
            earlier.close(0)
        if spec.notify:
            self._notifiers[name] = Notifier(spec.notify, name, events, History(), lambda: None)
        events.emit(kind, id=uuid.uuid4().hex, reason=reason)

    def close(self) -> None:
        deadline = time.monotonic() + NOTICE_SECONDS
        for notifier in self._notifiers.values():
            notifier.close(max(0, deadline - time.monotonic()))
