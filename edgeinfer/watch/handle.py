"""A print watch with all that goes with it, put together the same way for the command line, a farm and the plugin."""

from __future__ import annotations

import threading
from pathlib import Path

import numpy as np

from edgeinfer.detect import heatmap
from edgeinfer.detect.judge import Judge
from edgeinfer.events import Events
from edgeinfer.files import remove_drafts
from edgeinfer.printers.base import PRINTING, Printer
from edgeinfer.runtime.model import Model
from edgeinfer.sinks.history import History
from edgeinfer.sinks.opening import Connected, Outlets
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.opening import replay
from edgeinfer.teach.feedback import Feedback
from edgeinfer.watch.commands import Commands
from edgeinfer.watch.loop import Watch
from edgeinfer.watch.spec import WatchSpec


class Service:
    def __init__(
        self,
        name: str,
        model: Model,
        settings: WatchSpec,
        events: Events,
        folder: Path | None,
        printer: Printer | None,
        outlets: Outlets | None = None,
    ) -> None:
        history = History()
        with events.reporting("history file"):  # a damaged one is left alone, and the print is still watched
            history = History(folder and folder / "history.sqlite")
        if folder is not None:
            remove_drafts(folder)
        watch = self.watch = Watch(name, Judge(model, settings), events, history, printer)
        self.feedback = Feedback(watch, folder)
        self.commands = Commands(watch, self.feedback)
        self.outlets = Connected(outlets or Outlets(), name, events, history, self._view, self.commands.run)
        if self.outlets.publisher is not None:
            events.emit("state", **watch.state())
        watch.alerts.settle()

    def _view(self) -> bytes | None:
        if (latest := self.watch.latest) is None:
            return None
        rgb = self.watch.judge.orientation.apply(latest[0].rgb(heatmap.showing_size))
        return encode_jpeg(np.ascontiguousarray(rgb), heatmap.LONGEST_SIDE)

    def replay(self, path: Path, stop: threading.Event) -> list[float | None]:
        """Returns each frame's score."""
        watch, scores = self.watch, []
        self.outlets.wait_for_broker()
        for index, seconds, frame in replay(path, watch.judge.settings.frame_seconds, watch.judge.settings.interval):
            watch.follow_printer()
            if stop.is_set() or watch.status is None or watch.status.state != PRINTING:
                break
            watch.see(index, seconds, frame)
            watch.alerts.wait()
            scores.append(watch.state()["score"])
        return scores

    def close(self) -> int:
        return self.outlets.close()
