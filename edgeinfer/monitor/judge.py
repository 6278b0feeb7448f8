"""One frame's way through the picture check, the model and the alarm."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.monitor.alarm import Alarm
from edgeinfer.monitor.picture import why_unusable
from edgeinfer.monitor.settings import WatchSettings
from edgeinfer.runtime.model import DEFECT, Model
from edgeinfer.runtime.places import logit_of
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Box, Orientation

FROZEN = "the picture is frozen"
_FROZEN_AFTER_SECONDS, _FROZEN_AFTER_REPEATS = 30.0, 2
_IGNORED_LOGIT = -10.0


@dataclass(frozen=True)
class Verdict:
    cannot_see: str | None = None
    prediction: Prediction | None = None
    signal: str | None = None


class Judge:
    def __init__(self, model: Model, settings: WatchSettings | None = None) -> None:
        if not model.is_for_prints:
            raise EdgeinferError(f"{model.name} cannot watch a print: that takes a model of ok and defect")
        self.model, self.settings = model, settings or WatchSettings()
        self.orientation = Orientation()
        self.cautious = False
        """For unvalidated teaching on a base that may pause: it can lower the base's scores, but not raise them."""
        self.begin()

    @property
    def may_pause(self) -> bool:
        return self.model.may_pause or self.cautious

    def begin(self, *, bed_is_empty: bool = False) -> None:
        self.alarm = Alarm(self.settings, self.model.thresholds, bed_is_empty=bed_is_empty)
        self._checksum, self._unchanged_since, self._repeats = -1, 0.0, 0
        self._previous = Verdict()

    def judge(self, frame: Frame, seconds: float) -> Verdict:
        try:
            rgb = self._without_ignored(frame.rgb(self.model.input_size))
        except EdgeinferError as error:
            return self.blind(str(error))
        checksum = zlib.crc32(rgb.data)
        if checksum == self._checksum:
            return self._repeat(seconds)
        self._checksum, self._unchanged_since, self._repeats = checksum, seconds, 0
        self._previous = self._assess(rgb)
        prediction = self._previous.prediction
        if prediction is None:
            self.alarm.interrupt()
            return self._previous
        whole = np.full((1, 1), logit_of(prediction.scores[DEFECT]))
        places = whole if prediction.places is None else prediction.places
        return Verdict(None, prediction, self.alarm.update(seconds, places))

    def look(self, frame: Frame) -> Verdict:
        """Judge a frame for show, leaving the alarm as it is."""
        return self._assess(self._without_ignored(frame.rgb(self.model.input_size)))

    def blind(self, reason: str) -> Verdict:
        self.alarm.interrupt()
        return Verdict(cannot_see=reason)

    def _repeat(self, seconds: float) -> Verdict:
        """A sensor's noise never gives the same picture twice, so a repeat is no new evidence."""
        self._repeats += 1
        frozen = seconds - self._unchanged_since >= _FROZEN_AFTER_SECONDS and self._repeats >= _FROZEN_AFTER_REPEATS
        return self.blind(FROZEN) if frozen and not self._previous.cannot_see else self._previous

    def _assess(self, rgb: np.ndarray) -> Verdict:
        if reason := why_unusable(rgb):
            return Verdict(cannot_see=reason)
        outputs = self.model.run(self.model.prepare(self.orientation.apply(rgb)))
        if "places" in outputs:
            places = (
                np.minimum(outputs["places"], outputs["base_places"]) if self.cautious else outputs["places"].copy()
            )
            for box in self.settings.ignore:
                places[0, 0][_window(self.orientation.to_view(box), places.shape[2:])] = _IGNORED_LOGIT
            outputs["places"] = places
        return Verdict(prediction=self.model.interpret(outputs))

    def _without_ignored(self, rgb: np.ndarray) -> np.ndarray:
        """Paint over ignored areas, or the network would still see them from the places next door."""
        rgb = np.array(rgb, order="C") if self.settings.ignore else np.ascontiguousarray(rgb)
        for box in self.settings.ignore:
            rgb[_window(box, rgb.shape)] = 0
        if self.settings.ignore:
            grey = int(rgb[::8, ::8].mean())
            for box in self.settings.ignore:
                rgb[_window(box, rgb.shape)] = grey
        return rgb


def _window(box: Box, shape: tuple[int, ...]) -> tuple[slice, slice]:
    height, width = shape[:2]
    return slice(round(box.top * height), round(box.bottom * height)), slice(
        round(box.left * width), round(box.right * width)
    )
