"""Checks that the print is where, and as tall as, its G-code says, and measures it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgeinfer.design.camera import Placement
from edgeinfer.design.measuring import measured
from edgeinfer.design.report import FOLLOWING, MOVED, UNPLACED, UNSEEN, WAITING, DesignReport
from edgeinfer.design.shape import NO_PART, Design
from edgeinfer.design.silhouette import POSE, grown
from edgeinfer.detect.check import CALM_LOGIT, Finding, PeriodicCheck, Scene, in_picture, watched
from edgeinfer.detect.landmarks import Landmarks
from edgeinfer.detect.departures import GONE, STALLED, STRAY, RAGGED, Departure, Departures
from edgeinfer.detect.material import THUMBNAIL, gains, resampled
from edgeinfer.detect.tracking import Sighting, Tracker
from edgeinfer.runtime.score_map import probability

_LOGITS_A_DOUBLING, _PAUSE_FROM = 6.0, 1.5  # times the limit
_WIDEST, _ASPECT_SLACK = 640, 0.03
_LOOKS_TO_GIVE_UP = 12
_REASONS = {
    GONE: "the part is not where its G-code puts it: it may have fallen, slid or slumped",
    STALLED: "the newest layers are missing: there may be a gap, or nothing is coming out",
    RAGGED: "the part's outline has left its G-code: it may be slumping, or its flow may be uneven",
    STRAY: "there is material where the G-code puts none",
}
_WORDS = {
    UNPLACED: "Place the camera, and this print will be checked against its G-code.",
    WAITING: "There is not yet enough of the print to check against its G-code.",
    FOLLOWING: "This print is being checked against its G-code.",
    UNSEEN: "The part cannot be told from its background, or is not where expected, so its shape is not being checked.",
    MOVED: "The camera seems to have moved, so the part's shape is not being checked. If this lasts, place it again.",
}
_OTHER_PICTURE = "The picture has another shape than when the camera was placed. Place the camera again."


class DesignCheck(PeriodicCheck):
    name = "design"
    thresholds = {"warn": 0.5, "defect": probability(_LOGITS_A_DOUBLING * np.log2(_PAUSE_FROM))}  # noqa: RUF012

    def __init__(self) -> None:
        self._of: tuple[Design, Placement, bool] | None = None
        self._part: str | None = None
        self._start_again()

    def _start_again(self) -> None:
        self._tracker: Tracker | None = None
        self._landmarks, self._usual = Landmarks(), None
        self._position, self._seconds = -1.0, 0.0
        self._searched, self._is_well, self._objects_since = 0, True, None

    def look(self, scene: Scene) -> Finding | None:
        design, placement = scene.situation.design, scene.situation.placement
        if design is None or placement is None:
            self.report, self._of = design and DesignReport(UNPLACED, _WORDS[UNPLACED]), None
            return None
        if self._of != (design, placement, scene.situation.spec.is_food):
            self._of, self.report = (design, placement, scene.situation.spec.is_food), DesignReport(WAITING, _WORDS[WAITING])
            self._start_again()
        finding = super().look(scene)
        return finding and replace(finding, part=self._part)

    def _tell(self, state: str, **more: object) -> None:
        assert self.report
        self.report = replace(self.report, **{"state": state, "words": _WORDS[state], **more})

    def _logits(self, scene: Scene) -> np.ndarray | None:
        assert self._of and self.report
        (design, placement, is_food), situation, position = self._of, scene.situation, scene.position or 0
        self._part = None
        # While the printer waits, and once it has finished, the bed may be anywhere.
        if position == self._position or not design.timeline[0, 0] < position < design.timeline[-1, 0]:
            return None
        seconds = design.seconds_at(position)
        passed, self._position, self._seconds = seconds - self._seconds, position, seconds
        rgb = scene.orientation.apply(scene.frame.rgb(_at_most_widest))
        if abs(rgb.shape[1] / rgb.shape[0] / placement.aspect - 1) > _ASPECT_SLACK:
            self._tell(MOVED, words=_OTHER_PICTURE)
            return None
        if self._tracker is None:
            self._tracker = Tracker(design, placement, rgb.shape[1], is_food=is_food)
            self._departures = Departures(self._tracker, is_food=is_food)
        tracker, projector, thumbnail = self._tracker, self._tracker.projector, resampled(rgb, THUMBNAIL)
        self._usual = thumbnail if self._usual is None else self._usual + 0.15 * self._is_well * (thumbnail - self._usual)
        window = resampled(rgb, projector.size, projector.window, smooth=True) * gains(thumbnail, self._usual)
        skipped, status = tuple(situation.skipped), situation.status
        sighting = tracker.sight(window, watched(scene, projector.size, projector.window), seconds, skipped, np.clip(passed / 10, 1, 4))
        self.sighting, self.found, self.window = sighting, [], window
        if sighting is None:
            return None
        if not tracker.has_hold:
            tracker.learn(sighting)
            self._departures, self._searched = Departures(tracker, is_food=is_food), self._searched + 1
            if self.report.state != MOVED:
                self._tell(UNSEEN if self._searched > _LOOKS_TO_GIVE_UP else WAITING)
            return None
        is_timed = status.position is not None or status.progress is not None or status.height is not None
        self.found = found = self._departures.of(sighting, skipped, is_timed=is_timed)
        worst = max(found, key=lambda one: one.ratio, default=None)
        self._is_well = worst is None or worst.ratio < 0.9
        if not (self._is_well and sighting.is_good):
            moved = self._landmarks.have_moved(rgb, projector.box_of(grown(sighting.fit.silhouette.mask, 6)))
            if moved or (moved is None and not self._is_well and tracker.is_merely_shifted(sighting, skipped)):
                self._tell(MOVED)
                self._start_again()
                return None
        if self._is_well:
            tracker.learn(sighting)
            if sighting.is_good:
                self._departures.keep()
            self._landmarks.keep(rgb)
        else:
            tracker.belief = sighting.fit.belief.with_camera_of(tracker.belief)
        self._report(scene, sighting, passed)
        return None if worst is None or worst.ratio <= 0 else self._as_evidence(worst, scene)

    def _report(self, scene: Scene, sighting: Sighting, passed: float) -> None:
        assert self._of and self.report and self._tracker
        design, placement, _ = self._of
        followed = self.report.followed + (self._is_well and sighting.is_good) * min(passed, 120) / design.seconds
        self._tell(FOLLOWING, followed=min(followed, 1), placement=replace(placement, pose=self._tracker.belief.guess[POSE]))
        if sighting.is_good:
            self._tell(FOLLOWING, measures=measured(self._tracker.projector, sighting.fit, sighting.seconds, scene.seconds))

    def _as_evidence(self, departure: Departure, scene: Scene) -> np.ndarray:
        assert self._of and self._tracker
        design, situation = self._of[0], scene.situation
        self.reason = _REASONS[departure.kind]
        self._part = None if departure.part == NO_PART or departure.ratio < 1 else design.names[departure.part] or None
        self.may_pause = situation.design_may_pause and not design.is_guessed and self.name not in situation.overruled
        logit = max(_LOGITS_A_DOUBLING * np.log2(departure.ratio), CALM_LOGIT)
        return in_picture(np.where(departure.pixels, logit, CALM_LOGIT), self._tracker.projector.window)


def _at_most_widest(height: int, width: int) -> tuple[int, int]:
    scale = min(1, _WIDEST / max(height, width))
    return max(1, int(height * scale)), max(1, int(width * scale))
