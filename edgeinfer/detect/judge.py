"""One frame's way through the picture check, the model and the alarm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgeinfer.detect.alarm import Alarm
from edgeinfer.detect.freshness import FROZEN, Freshness
from edgeinfer.detect.picture import why_unusable
from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import DEFECT, Model
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.runtime.score_map import logit_of
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Box, Orientation
from edgeinfer.watch.spec import WatchSpec

_IGNORED_LOGIT = -10.0
_SPOILED_BRIDGED = 10  # frames in a row, across which evidence still adds up


@dataclass(frozen=True)
class Verdict:
    cannot_see: str | None = None
    prediction: Prediction | None = None
    signal: str | None = None


class Judge:
    def __init__(self, model: Model, settings: WatchSpec | None = None) -> None:
        if not model.is_for_prints:
            raise EdgeinferError(f"{model.name} cannot watch a print: that takes a model of ok and defect")
        self.model, self.settings = model, settings or WatchSpec()
        self.orientation = Orientation()
        self.cautious = False
        """For unvalidated teaching on a base that may pause: it can lower the base's scores, but not raise them."""
        self.begin()

    @property
    def may_pause(self) -> bool:
        return self.model.may_pause or self.cautious

    def configure(self, settings: WatchSpec) -> None:
        """New settings apply from the next frame, and the evidence so far stands."""
        self.settings = settings
        self.alarm.configure(settings, self.model.thresholds)

    def begin(self, *, bed_is_empty: bool = False) -> None:
        self.alarm = Alarm(self.settings, self.model.thresholds, bed_is_empty=bed_is_empty)
        self._freshness, self._spoiled = Freshness(), 0
        self._previous = Verdict()

    def judge(self, frame: Frame, seconds: float) -> Verdict:
        try:
            rgb = self._without_ignored(frame.rgb(self.model.input_size))
        except EdgeinferError as error:
            return self.blind(str(error))
        if self._freshness.is_repeat(rgb, seconds):
            return self.blind(FROZEN) if self._freshness.is_frozen and not self._previous.cannot_see else self._previous
        self._previous = self._assess(rgb)
        prediction = self._previous.prediction
        if prediction is None:
            return self.blind(self._previous.cannot_see or "")
        self._spoiled = 0
        whole = np.full((1, 1), logit_of(prediction.scores[DEFECT]))
        places = whole if prediction.places is None else prediction.places
        return Verdict(None, prediction, self.alarm.update(seconds, places))

    def look(self, frame: Frame) -> Verdict:
        """Judge a frame for show, leaving the alarm as it is."""
        return self._assess(self._without_ignored(frame.rgb(self.model.input_size)))

    def blind(self, reason: str) -> Verdict:
        self._spoiled += 1
        if self._spoiled > _SPOILED_BRIDGED:
            self.alarm.interrupt()
        return Verdict(cannot_see=reason)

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
