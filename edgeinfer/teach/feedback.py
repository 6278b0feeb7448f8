"""Turns the owner's "false alarm" and "real failure" into a taught model.

The history is the only record. The taught model is derived from it, so undoing is teaching again without.
"""

from __future__ import annotations

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import DEFECT, OK, Model
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.teach.teaching import ANCHORS, MAX_EXAMPLES, Example, examples_in, teach, untaught
from edgeinfer.watch.loop import Watch

FALSE_ALARM, REAL_FAILURE = "false_alarm", "real_failure"
_ALERTS_LEARNED_FROM = 20


class Feedback:
    def __init__(self, watch: Watch, folder: Path | None) -> None:
        self._watch, self._configured = watch, watch.judge.model
        self._file = folder and folder / "taught.eim"
        self._worker = ThreadPoolExecutor(1, "teaching")
        self.summary: str | None = None
        if ANCHORS in self._configured.file.members and watch.history.with_feedback(1):
            self._refresh()

    def give(self, alert: str | None, feedback: str | None) -> Future[None]:
        """On the newest alert if none is named. Feedback of None undoes: the latest feedback, if none is named."""
        watch = self._watch
        if alert is None:
            known = (
                [record["id"] for record in watch.history.alerts(1)]
                if feedback
                else [row[0] for row in watch.history.with_feedback(1)]
            )
            if not known:
                raise EdgeinferError("there is no alert yet" if feedback else "there is no feedback to undo")
            alert = known[0]
        watch.history.give_feedback(alert, feedback)
        if feedback == FALSE_ALARM and watch.alerts.current and watch.alerts.current["id"] == alert:
            watch.acknowledge()
        return self._worker.submit(self._refresh)

    def _refresh(self) -> None:
        watch = self._watch
        with watch.events.reporting("teaching"):
            examples = [
                Example(jpeg, OK if feedback == FALSE_ALARM else DEFECT)
                for alert, feedback in reversed(watch.history.with_feedback(_ALERTS_LEARNED_FROM))
                for jpeg in watch.history.frames(alert)
            ][: MAX_EXAMPLES - len(examples_in(self._configured.file))]
            model = Model(self._taught(examples)) if examples else self._configured
            with watch.lock:
                base_may_pause = untaught(model.file).manifest.get("may_pause") and self._configured.may_pause
                watch.judge.model = model
                watch.judge.cautious = bool(examples and base_may_pause and not model.may_pause)
            self.summary = _in_words(len(examples), model) if examples else None
            watch.events.emit("taught", reason=self.summary or "nothing is taught")
        watch.announce()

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
            file.save(self._file)
        return file


def _in_words(frames: int, model: Model) -> str:
    standing = "validated" if model.may_pause else "not validated yet, so what it has learned cannot cause a pause"
    return f"learned from {frames} frames; {standing}"
