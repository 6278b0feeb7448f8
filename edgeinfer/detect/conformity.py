"""Checks that the print is where, and as tall as, its G-code says. It also measures it, and names its parts."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from edgeinfer.design.camera import MOVES_IN_Y, Placement
from edgeinfer.design.measuring import measured, steadied
from edgeinfer.design.naming import part_at
from edgeinfer.design.report import FOLLOWING, MOVED, UNPLACED, UNSEEN, WAITING, DesignReport, Measures
from edgeinfer.design.shape import NO_PART, Design
from edgeinfer.design.silhouette import POSE, grown
from edgeinfer.detect.check import CALM_LOGIT, Finding, PeriodicCheck, Scene, in_picture, pace_of, watched
from edgeinfer.detect.departures import GONE, ONLY_WARNS, RAGGED, STALLED, STRAY, Departure, Departures
from edgeinfer.detect.landmarks import RoomEdges
from edgeinfer.detect.material import THUMBNAIL, gains, resampled
from edgeinfer.detect.tracking import Glimpse, Tracker
from edgeinfer.runtime.score_map import pool, probability

_LOGITS_A_DOUBLING, _WELL_BELOW, _PAUSE_FROM = 6.0, 0.9, 1.5  # times the limit
_WIDEST, _ASPECT_SLACK = 640, 0.03
_LOOKS_TO_SAY = 12  # without finding the part
_OBJECTIONS, _UPSETS, _WAITS = 3, 2, 4  # looks on end
_SUDDEN, _LOST = 0.7, 0.5  # of a limit, from one look to the next; of the outline that still matches
_LIGHT_JUMP = 0.25  # in log gain
_SLACK, _SLACK_UNSEEN = 0.005, 0.04  # of the picture's height, by which a part may be off for naming it
_REASONS = {
    GONE: "a part that may have fallen, slid or slumped",
    STALLED: "missing layers, as from a gap or an empty nozzle",
    STRAY: "stray material",
    RAGGED: "an outline that has left its G-code, as from a slump or an uneven flow",
}
_WORDS = {
    UNPLACED: "Place the camera, and this print will be checked against its G-code.",
    WAITING: "There is not yet enough of the print to check against its G-code.",
    FOLLOWING: "This print is being checked against its G-code.",
    UNSEEN: "The part's shape is not being checked: it cannot be told from its background, or is not where expected.",
    MOVED: "The camera seems to have moved, so the part's shape is not being checked. If this lasts, place it again.",
}
_OTHER_PICTURE = "The picture has another shape than when the camera was placed. Place the camera again."
_FOUND_AGAIN = "The camera seems to have moved during this print. The part was found again, and is being checked."


class _Spell:
    """A stretch of a print in which the camera stands still."""

    def __init__(self, tracker: Tracker, pace: float) -> None:
        self.tracker, self.departures, self.landmarks = tracker, Departures(tracker, pace), RoomEdges()
        self.blamed: deque[list[tuple[bool, int]]] = deque(maxlen=4)
        self.measures: deque[Measures] = deque(maxlen=3 if tracker.is_food else 1)
        self.light: np.ndarray | None = None
        self.searches = self.objections = self.upsets = self.waits = 0
        self._suspect = NO_PART
        self.may_be_knocked = False
        """The whole part has left its place at once, and nothing in the room says whether the camera has."""
        self._ratio, self._was_sudden, self._was_shifted = 0.0, False, False

    def awaits_suspect(self, worst: Departure | None, ratio: float) -> bool:
        """While the head hides the part that was wrong, a look says nothing either way."""
        is_hidden = ratio < 1 and self._suspect in self.departures.hidden
        self.waits = self.waits + 1 if is_hidden and self.waits < _WAITS else 0
        if not self.waits:
            self._suspect = worst.part if worst and ratio >= 1 else NO_PART
        return self.waits > 0

    def has_camera_moved(self, glimpse: Glimpse, rgb: np.ndarray, ratio: float) -> bool:
        """With no landmarks in the room, a print that has slid as a whole cannot be told from it."""
        is_well, rise, self._ratio = ratio < _WELL_BELOW, ratio - self._ratio, ratio
        # A knock is sudden. What has crept in is the part's doing, however well a shift would explain it.
        self._was_sudden = not glimpse.is_good or (not is_well and (self._was_sudden or rise > _SUDDEN))
        part = self.tracker.projector.box_of(grown(glimpse.fit.silhouette.mask, 6)) if self._was_sudden else None
        moved = self.landmarks.have_moved(rgb, part) if part else False
        is_open = moved is None and not is_well
        self._was_shifted = is_open and (self._was_shifted or self.tracker.is_merely_shifted(glimpse))
        self.may_be_knocked = is_open and glimpse.fit.matched < _LOST
        return moved or self._was_shifted


class DesignCheck(PeriodicCheck):
    name = "design"
    thresholds = {"warn": 0.5, "defect": probability(_LOGITS_A_DOUBLING * np.log2(_PAUSE_FROM))}  # noqa: RUF012

    def __init__(self) -> None:
        self._of: tuple[Design, Placement, bool] | None = None
        self._spell: _Spell | None = None
        self._glimpsed: tuple[float, Glimpse] | None = None
        self._part: str | None = None
        self._position, self._has_moved, self._is_waiting = 0.0, False, False

    def look(self, scene: Scene) -> Finding | None:
        design, placement, is_food = scene.situation.design, scene.situation.placement, scene.situation.spec.is_food
        if design is None or placement is None:
            self.report, self._of = DesignReport(UNPLACED, _WORDS[UNPLACED]) if design else None, None
            return None
        if self._of != (design, placement, is_food):
            self._of, self._spell, self._glimpsed, self._has_moved = (design, placement, is_food), None, None, False
            self.report, self.pace = DesignReport(WAITING, _WORDS[WAITING]), pace_of(design.seconds) if is_food else 1
        # A bed that moves must be found in the very frame whose suspicious place is to be named.
        self.hurries = placement.bed == MOVES_IN_Y and any(pool(one.logits) >= 0 for one in scene.findings)
        self._is_waiting = False
        finding = super().look(scene)
        return None if self._is_waiting else finding and replace(finding, part=self._part)

    def _tell(self, state: str, words: str = "") -> None:
        assert self.report
        # What was last seen must not pass for how the print ended.
        if (measures := self.report.measures) and measures.outline:
            measures = Measures(measures.seconds + 1, measures.progress, None, None, None)
        self.report = replace(self.report, state=state, words=words or _WORDS[state], measures=measures)

    def _logits(self, scene: Scene) -> np.ndarray | None:
        assert self._of and self.report
        (design, placement, is_food), position, before = self._of, scene.position or 0, self._position
        self._part, self._position = None, position
        # While the printer waits, and once it has finished, the bed may be anywhere.
        if position == before or not design.timeline[0, 0] < position < design.timeline[-1, 0]:
            return None
        rgb = scene.orientation.apply(scene.frame.rgb(_at_most_widest))
        if abs(rgb.shape[1] / rgb.shape[0] / placement.aspect - 1) > _ASPECT_SLACK:
            self._spell = self._glimpsed = None
            self._tell(MOVED, _OTHER_PICTURE)
            return None
        spell = self._spell = self._spell or _Spell(
            Tracker(design, placement, rgb.shape[1], is_food=is_food), self.pace
        )
        tracker, projector, thumbnail = spell.tracker, spell.tracker.projector, resampled(rgb, THUMBNAIL)
        spell.light = thumbnail if spell.light is None else spell.light
        light, seconds = gains(thumbnail, spell.light), design.seconds_at(position)
        window = resampled(rgb, projector.size, projector.window, smooth=True) * light
        passed = min(seconds - design.seconds_at(before), 120)
        looks, skipped = float(np.clip(passed / (10 * self.pace), 1, 4)), tuple(scene.situation.skipped)
        glimpse = tracker.glimpse(window, watched(scene, projector.size, projector.window), seconds, skipped, looks)
        self._glimpsed = (scene.seconds, glimpse) if glimpse else None
        if glimpse is None or not tracker.has_hold:
            spell.light = spell.light + 0.15 * (thumbnail - spell.light)
            self._search_on(spell, glimpse, seconds / design.seconds)
            return None
        if scene.is_fresh_start:  # the owner has seen the part as it is
            spell.departures = Departures(tracker, self.pace)
        status = scene.situation.status
        found = spell.departures.of(glimpse, is_timed={status.position, status.progress, status.height} != {None})
        worst = max(found, key=lambda one: one.ratio, default=None)
        ratio = max(worst.ratio, 0) if worst else 0
        if spell.awaits_suspect(worst, ratio):
            self._is_waiting = True
            return None
        is_well, has_moved = ratio < _WELL_BELOW, spell.has_camera_moved(glimpse, rgb, ratio)
        if has_moved or (not is_well and np.abs(np.log(light)).max() > _LIGHT_JUMP):
            self._glimpsed, spell.upsets = None, spell.upsets + 1
            if spell.upsets >= _UPSETS:
                self._spell, self._has_moved = None, self._has_moved or has_moved
                self._tell(MOVED if has_moved else UNSEEN)
            return None
        spell.upsets, spell.objections = 0, spell.objections + 1 if ratio >= 1 else 0
        if is_well:
            spell.light = spell.light + 0.15 * (thumbnail - spell.light)
            spell.landmarks.keep(rgb)
            tracker.learn(glimpse)
            if glimpse.is_good:
                spell.departures.keep(ratio)
        elif all(one.ratio < _WELL_BELOW for one in found if one.kind != RAGGED):
            tracker.keep_up(glimpse)
        else:
            tracker.belief = glimpse.fit.belief.with_camera_of(tracker.belief)
        self._report_on(spell, glimpse, scene.seconds, max(passed, 0), is_well=is_well)
        self._part = self._blamed(spell, found)
        return self._as_evidence(worst, scene) if worst and worst.ratio > 0 else None

    def _search_on(self, spell: _Spell, glimpse: Glimpse | None, progress: float) -> None:
        assert self.report
        if glimpse:
            spell.tracker.learn(glimpse)
            spell.departures = Departures(spell.tracker, self.pace)
        spell.searches += glimpse is not None or progress > 0.5
        if self.report.state == FOLLOWING or (self.report.state == WAITING and spell.searches > _LOOKS_TO_SAY):
            self._tell(UNSEEN)

    def _report_on(self, spell: _Spell, glimpse: Glimpse, seconds: float, passed: float, *, is_well: bool) -> None:
        assert self._of and self.report
        (design, placement, _), report, projector = self._of, self.report, spell.tracker.projector
        measures = report.measures
        if glimpse.is_good if is_well else spell.objections > 1:
            spell.measures.append(measured(projector, glimpse.fit, glimpse.seconds, seconds, is_misshapen=not is_well))
            measures = steadied(spell.measures)
        self.report = DesignReport(
            FOLLOWING,
            _FOUND_AGAIN if self._has_moved else _WORDS[FOLLOWING],
            min(report.followed + (is_well and glimpse.is_good) * passed / design.seconds, 1),
            report.has_objected or spell.objections >= _OBJECTIONS,
            measures,
            replace(placement, pose=spell.tracker.belief.guess[POSE]),
        )

    def _as_evidence(self, departure: Departure, scene: Scene) -> np.ndarray:
        assert self._of and self._spell
        design, situation = self._of[0], scene.situation
        self.reason = _REASONS[departure.kind]
        self.may_pause = situation.design_may_pause and not design.is_guessed and self.name not in situation.overruled
        ratio = min(departure.ratio, ONLY_WARNS) if self._spell.may_be_knocked else departure.ratio
        logit = max(_LOGITS_A_DOUBLING * np.log2(ratio), CALM_LOGIT)
        return in_picture(np.where(departure.pixels, logit, CALM_LOGIT), self._spell.tracker.projector.window)

    def _blamed(self, spell: _Spell, found: list[Departure]) -> str | None:
        """The part that the latest looks agree on. What has fallen lies by another, so one that has gone wins."""
        assert self._of
        names, clear = self._of[0].names, [one for one in found if one.ratio >= 1]
        spell.blamed.append([(one.kind == GONE, one.part) for one in clear if one.part != NO_PART])
        votes = [vote for look in spell.blamed for vote in look]
        gone = [part for is_gone, part in votes if is_gone]
        parts = gone if len(gone) >= 2 else [part for _, part in votes]
        if len(names) == 1 or (len(parts) >= 2 and len(set(parts)) == 1):
            return names[parts[0] if parts else 0] or None
        return None

    def can_name(self, scene: Scene) -> bool:
        if not (self._of and self._spell and self._glimpsed and self.report) or self.report.state == MOVED:
            return False
        return self._of[1].bed != MOVES_IN_Y or (self._glimpsed[0] == scene.seconds and self._spell.tracker.has_hold)

    def part_at(self, scene: Scene, logits: np.ndarray) -> str | None:
        if not self.can_name(scene):
            return None
        assert self._of and self._spell and self._glimpsed
        (design, placement, _), tracker, glimpse = self._of, self._spell.tracker, self._glimpsed[1]
        laid = design.laid(design.position_at(glimpse.seconds))
        laid = laid[:: 1 + len(laid) // 4000]
        guess = (glimpse.fit.belief if tracker.has_hold else tracker.belief).guess
        seen = tracker.projector.in_picture(tracker.projector.middles(guess, laid))
        parts = [seen[design.parts[laid] == number] for number in range(len(design.names))]
        number = part_at(logits, parts, placement.aspect, _SLACK if tracker.has_hold else _SLACK_UNSEEN)
        return None if number is None or number in design.numbers_of(glimpse.skipped) else design.names[number] or None


def _at_most_widest(height: int, width: int) -> tuple[int, int]:
    scale = min(1, _WIDEST / max(height, width))
    return max(1, int(height * scale)), max(1, int(width * scale))
