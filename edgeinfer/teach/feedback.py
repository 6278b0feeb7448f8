"""Turns the owner's "false alarm" and "real failure" into a taught model.

The history is the only record. The taught model is derived from it, so undoing is teaching again without.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.runtime.model import DEFECT, OK, Model
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.sinks.history import History
from edgeinfer.sinks.queue import SinkQueue
from edgeinfer.teach.teaching import ANCHORS, MAX_EXAMPLES, Example, examples_in, teach, untaught

FALSE_ALARM, REAL_FAILURE = "false_alarm", "real_failure"
_ALERTS_LEARNED_FROM = 20


class Feedback:
    def __init__(
        self, model: Model, history: History, folder: Path | None, events: Events, use: Callable[[Model, bool], None]
    ) -> None:
        """`use` takes each new model, and whether to be cautious with it."""
        self._configured, self._history, self._events, self._use = model, history, events, use
        self._file = folder and folder / "taught.eim"
        self._worker = SinkQueue("teaching", most=1)
        self.summary: str | None = None

    def recall(self) -> None:
        with contextlib.suppress(EdgeinferError):  # the history reports its own trouble
            if ANCHORS in self._configured.file.members and self._history.with_feedback(1):
                self._refresh()

    def latest(self, *, undoing: bool) -> str:
        """The newest alert, or the one whose feedback is the newest."""
        history = self._history
        known = [row[0] for row in history.with_feedback(1)] if undoing else [one["id"] for one in history.alerts(1)]
        if not known:
            raise EdgeinferError("there is no feedback to undo" if undoing else "there is no alert yet")
        return str(known[0])

    def give(self, alert: str, feedback: str | None) -> None:
        """Feedback of None undoes."""
        self._history.give_feedback(alert, feedback)
        self._worker.put(self._refresh)

    def close(self) -> None:
        self._worker.clear()

    def _refresh(self) -> None:
        with self._events.reporting("teaching"):
            examples = [
                Example(jpeg, OK if feedback == FALSE_ALARM else DEFECT)
                for alert, feedback in reversed(self._history.with_feedback(_ALERTS_LEARNED_FROM))
                for jpeg in self._history.frames(alert)
            ][: MAX_EXAMPLES - len(examples_in(self._configured.file))]
            model = Model(self._taught(examples)) if examples else self._configured
            base_may_pause = untaught(model.file).manifest.get("may_pause") and self._configured.may_pause
            self.summary = _in_words(len(examples), model) if examples else None
            self._use(model, bool(examples and base_may_pause and not model.may_pause))
            self._events.emit("taught", reason=self.summary or "nothing is taught")

    def _taught(self, examples: list[Example]) -> ModelFile:
        fingerprint = hashlib.sha256()
        for data in (
            *self._configured.file.members.values(),
            *(example.label.encode() + example.jpeg for example in examples),
        ):
            fingerprint.update(data)
        try:
            kept = ModelFile.open(self._file or "")
            if kept.manifest.get("provenance", {}).get("feedback") == fingerprint.hexdigest():
                return kept
        except EdgeinferError:
            pass  # missing or damaged, and made again below
        file, _ = teach(self._configured, examples)
        file.manifest["provenance"] = file.manifest.get("provenance", {}) | {"feedback": fingerprint.hexdigest()}
        if self._file:
            with contextlib.suppress(EdgeinferError):  # it only saves time at the next start
                file.save(self._file)
        return file


def _in_words(frames: int, model: Model) -> str:
    standing = "validated" if model.may_pause else "not validated yet, so what it has learned cannot cause a pause"
    return f"learned from {frames} frames; {standing}"
