"""What one camera has against the print for one cause: each check's evidence, less what is ignored."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeinfer.detect.check import CALM_LOGIT, DETECTOR, Finding
from edgeinfer.detect.evidence import Evidence
from edgeinfer.detect.ignoring import GRID, RESUMED, SCENERY, Accepted, Scenery, nowhere, shared
from edgeinfer.runtime.score_map import merged, pool, regridded

_HOLDS_TO_TELL = 2  # for which something that is ignored must be enough for a defect
_HOLDS_TO_WARN = 3  # for which the score must be, if it never stays in one place
_HOLDS_PLAIN = 2  # for which a plain sighting counts


@dataclass(frozen=True, eq=False)
class Ignored:
    why: str
    alert: str
    """That the owner answered, if it is ignored for that."""
    places: np.ndarray
    is_due: bool = False
    """It would have been enough for a defect, and the owner has not heard of it."""
    has_grown: bool = False


@dataclass
class _Track:
    """One check's part."""

    evidence: Evidence = field(default_factory=Evidence)
    scenery: Scenery = field(default_factory=Scenery)
    finding: Finding | None = None
    shown: np.ndarray = field(default_factory=lambda: np.full((1, 1), CALM_LOGIT))
    last: float | None = None
    was_plain: float = -math.inf
    loud_for: dict[str, float] = field(default_factory=dict)
    """Seconds for which there was enough for a defect, by the excuse for it."""
    lowered: np.ndarray = field(default_factory=nowhere)

    def count(self, excuse: str, is_loud: bool, elapsed: float) -> None:
        hold = self.finding.hold if self.finding else 0
        so_far = self.loud_for.get(excuse, 0) + (elapsed if is_loud else -2 * elapsed)
        self.loud_for[excuse] = min(max(so_far, 0), _HOLDS_TO_WARN * hold)

    def holds(self, excuse: str) -> float:
        return self.loud_for.get(excuse, 0) / self.finding.hold if self.finding else 0


class Suspicion:
    def __init__(self, cause: str) -> None:
        self.cause = cause
        self._tracks: dict[str, _Track] = {}
        self._accepted: list[Accepted] = []
        self._seen = nowhere()  # what has been suspicious in this episode
        self._last: float | None = None
        self._trusts_doubts = True

    def update(self, seconds: float, findings: Sequence[Finding], *, bed_is_empty: bool, counts: bool) -> None:
        """Take one frame's findings. Evidence does not count in the grace period."""
        self._changed()
        passed, self._last = 0 if self._last is None else max(seconds - self._last, 0), seconds
        for accepted in self._accepted:
            accepted.tick(min(passed, max(findings[0].hold / 2, 30)))
        self._accepted = [one for one in self._accepted if not one.is_gone]
        for finding in findings:
            track = self._tracks.setdefault(finding.check, _Track())
            elapsed = 0.0 if track.last is None else min(max(seconds - track.last, 0), finding.hold / 2)
            track.last, track.finding = seconds, finding
            logits = finding.logits if self._trusts_doubts or not finding.doubted else finding.doubted[1]
            if bed_is_empty:
                track.scenery.learn(logits, elapsed)
            elif counts:
                track.scenery.age(logits, elapsed)
            track.shown = self._unexplained(track, finding, logits, elapsed)
            if counts:
                track.evidence.update(track.shown, track.shown - finding.to_defect, elapsed, finding.hold)
                track.count("", (score := pool(track.shown)) >= finding.to_defect, elapsed)
                track.was_plain = seconds if score >= finding.plain else track.was_plain
                self._seen = self._seen | shared(track.shown > 0) if score >= 0 else self._seen

    def _unexplained(self, track: _Track, finding: Finding, logits: np.ndarray, elapsed: float) -> np.ndarray:
        """Each excuse takes its places away, and is timed for as long as they would be enough for a defect."""
        untaught = finding.doubted[1] if finding.doubted else logits

        def take(excuse: str, left: np.ndarray) -> np.ndarray:
            nonlocal untaught
            if left is not logits:
                track.count(excuse, pool(np.where(left < logits, untaught, CALM_LOGIT)) >= finding.to_defect, elapsed)
                untaught = np.where(left < logits, left, untaught)
            return left

        logits = take(SCENERY, track.scenery.discounted(logits))
        for accepted in self._accepted:
            logits = take(accepted.alert, accepted.follow(finding, logits, elapsed))
        track.lowered = nowhere()
        if finding.doubted:
            is_lowered = pool(untaught) >= finding.to_defect > pool(logits)
            track.count(finding.doubted[0], is_lowered, elapsed)
            if is_lowered or track.holds(finding.doubted[0]):
                track.lowered = shared(untaught > 0)
        return logits

    def _changed(self) -> None:
        """Every snapshot reads these, and most come between two frames."""
        for name in ("is_suspicious", "progress", "ignored"):
            vars(self).pop(name, None)

    def _recent(self) -> list[_Track]:
        """A slow look's last word holds for a while."""
        return [
            track
            for track in self._tracks.values()
            if track.finding and track.last is not None and (self._last or 0) - track.last <= track.finding.hold
        ]

    @property
    def finding(self) -> Finding | None:
        return next((track.finding for track in self._tracks.values() if track.finding), None)

    @functools.cached_property
    def is_suspicious(self) -> bool:
        return any(pool(track.shown) >= 0 for track in self._recent())

    @property
    def is_taking_stock(self) -> bool:
        return any(one.is_new for one in self._accepted)

    @property
    def evidence(self) -> np.ndarray:
        """The latest score map, less what is ignored."""
        return functools.reduce(merged, [track.shown for track in self._recent()] or [np.full((1, 1), CALM_LOGIT)])

    @functools.cached_property
    def progress(self) -> tuple[float, float]:
        """From 0 to 1, towards a warning and a defect."""
        warning = defect = 0.0
        for track in self._recent():
            assert track.finding
            towards = track.evidence.progress(track.finding.hold)
            is_plain = (self._last or 0) - track.was_plain <= _HOLDS_PLAIN * track.finding.hold
            warning = max(warning, towards[0], track.holds("") / _HOLDS_TO_WARN)
            defect = max(defect, towards[1] if is_plain else min(towards[1], 0.99))
        return warning, defect

    @functools.cached_property
    def ignored(self) -> list[Ignored]:
        tracks = self._tracks.values()

        def is_due(excuse: str) -> bool:
            return any(track.holds(excuse) >= _HOLDS_TO_TELL for track in tracks)

        found = [
            Ignored(one.why, one.alert, one.places, is_due(one.alert) and not one.is_told, one.has_grown)
            for one in self._accepted
        ]
        if scenery := [regridded(places, GRID) for track in tracks if (places := track.scenery.places).any()]:
            found.append(Ignored(SCENERY, "", np.any(scenery, 0), is_due(SCENERY)))
        if lowered := [
            (one.finding.doubted[0], one.lowered) for one in self._recent() if one.finding and one.finding.doubted
        ]:
            found.append(Ignored(lowered[0][0], "", np.any([one for _, one in lowered], 0), is_due(lowered[0][0])))
        return [one for one in found if one.places.any()]

    def interrupt(self) -> None:
        """A stretch without a usable picture is evidence of nothing."""
        self._changed()
        for track in self._tracks.values():
            track.last = None
        for accepted in self._accepted:
            accepted.is_told &= not accepted.is_new

    def calm_down(self) -> None:
        self._seen = nowhere()

    def accept(self, why: str, alert: str, *, is_told: bool) -> None:
        """The owner has seen this episode, and goes on."""
        self._changed()
        grown = [one for one in self._accepted if one.has_grown and one.why == RESUMED]
        places = np.any([self._seen, *(one.places for one in grown)], 0)
        self._accepted = [one for one in self._accepted if one not in grown]
        may_be_cleared = why == RESUMED and self.cause == DETECTOR  # strands can be taken away; a stunted part cannot
        if may_be_cleared or places.any():
            self._accepted.append(Accepted(why, alert, places, may_be_cleared, is_told))
        self._seen, self._last = nowhere(), None
        for name, track in self._tracks.items():
            self._tracks[name] = _Track(scenery=track.scenery, finding=track.finding, loud_for=track.loud_for | {"": 0})

    def take_back(self, why: str, alert: str) -> None:
        self._changed()
        for accepted in [one for one in self._accepted if (one.why, one.alert) == (why, alert)]:
            self._accepted.remove(accepted)
            self._seen = self._seen | accepted.places

    def stop_ignoring(self) -> None:
        self._changed()
        self._trusts_doubts &= not any(track.lowered.any() for track in self._tracks.values())
        self._accepted = []
        for track in self._tracks.values():
            # What was loud enough for a defect is warned of at the next such frame, so the page never turns green.
            was_loud = any(seconds for why, seconds in track.loud_for.items() if why)
            carried = _HOLDS_TO_WARN * track.finding.hold if track.finding and was_loud else track.loud_for.get("", 0)
            track.scenery, track.lowered, track.loud_for = Scenery(), nowhere(), {"": carried}

    def memory(self) -> dict[str, Any]:
        return {
            "tracks": {
                name: {"evidence": one.evidence.memory(), "scenery": one.scenery.memory(), "loud_for": {**one.loud_for}}
                for name, one in self._tracks.items()
            },
            "accepted": [one.memory() for one in self._accepted],
            "seen": self._seen.astype(int).tolist() if self._seen.any() else [[0]],
            "trusts_doubts": self._trusts_doubts,
        }

    def recall(self, memory: dict[str, Any]) -> None:
        for name, stored in memory["tracks"].items():
            self._tracks[name] = _Track(scenery=Scenery(**stored["scenery"]), loud_for=stored["loud_for"])
            self._tracks[name].evidence.recall(stored["evidence"])
        self._accepted = [Accepted.recalled(one) for one in memory["accepted"]]
        self._seen, self._trusts_doubts = regridded(np.array(memory["seen"], bool), GRID), memory["trusts_doubts"]
