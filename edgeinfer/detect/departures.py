"""The three ways in which a print leaves its design: material has gone, has not come, or lies where none should.

Each is taken against what this same print showed while it was well, so a steady error of the camera or of the colours
counts for nothing.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import numpy as np

from edgeinfer.design.camera import DESCENDS
from edgeinfer.design.following import offsets_from
from edgeinfer.design.shape import NO_PART
from edgeinfer.design.silhouette import BED, HEIGHT, grown, shrunk
from edgeinfer.detect.tracking import Sighting, Tracker

GONE, STALLED, STRAY, RAGGED = "gone", "stalled", "stray", "ragged"
_KEPT, _LEAST_KEPT = 40, 3  # looks
_BEHIND, _AHEAD = 8.0, 6.0  # seconds by which the picture may differ from the printer's place in the file
_SETTLES, _SELDOM = 60.0, 20.0  # seconds
_NOT_MATERIAL, _MATERIAL = 0.25, 0.85
_MOST_GONE, _MOST_STRAY, _LEAST_PIXELS = 0.12, 0.04, 25  # of the part, and at least
_LEAST_FILL, _MOST_UNFILLED = 0.6, {True: 0.45, False: 0.65}  # for food, and for filament, which shines
_RISE_LAYERS, _RISE_PIXELS, _RISE_OF_FILAMENT = 1.2, 3.0, 3.0  # that the nozzle must have risen; the last in mm


@dataclass(frozen=True)
class Departure:
    kind: str
    ratio: float
    """In times its limit."""
    pixels: np.ndarray
    part: int = NO_PART


@dataclass(frozen=True)
class _Look:
    seconds: float
    guess: np.ndarray
    middle: np.ndarray
    bins: np.ndarray
    outside: np.ndarray
    gone: np.ndarray
    """The share of each part."""
    fills: np.ndarray
    """For each part, how much of its newest layers was there. NaN if they were out of sight."""
    ragged: float


class Departures:
    def __init__(self, tracker: Tracker, *, is_food: bool) -> None:
        self._tracker, self._is_food = tracker, is_food
        self._well: deque[_Look] = deque(maxlen=_KEPT)
        self._latest: _Look | None = None
        self._before: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._bands: np.ndarray | float = 0.0
        self._offs: np.ndarray | float = 0.0

    def keep(self) -> None:
        """The latest look showed nothing wrong."""
        if self._latest and (not self._well or self._latest.seconds - self._well[-1].seconds > 5):
            self._well.append(self._latest)

    def of(self, sighting: Sighting, skipped: tuple[str, ...], *, is_timed: bool) -> list[Departure]:
        """`is_timed` if the printer tells how far it is."""
        projector, seconds = self._tracker.projector, sighting.seconds
        design, guess = projector.design, sighting.fit.belief.guess.copy()
        self._is_seldom = bool(self._latest and seconds - self._latest.seconds > _SELDOM)
        doubt = 0 if is_timed else 0.25 * seconds
        due, allowed = design.position_at(seconds - _BEHIND - doubt), design.position_at(seconds + _AHEAD + doubt)
        earlier = self._before_the_newest_layers(guess, due)
        guess = self._as_settled(guess, seconds, min(seconds - _SETTLES, design.seconds_at(earlier)))
        drawn = projector.silhouette(guess, design.laid(allowed, skipped), oldest=True)
        since = np.where(drawn.numbers >= 0, design.positions[drawn.numbers], np.inf)
        owners = design.parts[np.where(sighting.fit.silhouette.mask, sighting.fit.silhouette.numbers, drawn.numbers)]
        slack = max(2, round(1.5 * projector.enlarged))
        must = shrunk(since <= due) & sighting.cues.usable & (owners != NO_PART)
        middle = projector.pixels(guess, design.points[:1].astype(float) * (1, 1, 0))[0][0]

        def count(pixels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(owners[pixels], None if weights is None else weights[pixels], len(design.names))

        areas, found = count(must), []
        gone = self._twice(GONE, must & ~grown(sighting.cues.material > _NOT_MATERIAL, slack), middle) & must
        band = must & (since > earlier) & (sighting.head < 0.3)
        # Over a few looks, since the head hides some of the band in each.
        self._bands = 0.6 * self._bands + np.array([count(band, sighting.cues.material), count(band)])
        fills = np.where(self._bands[1] >= 2 * _LEAST_PIXELS, self._bands[0] / (self._bands[1] + 1e-9), np.nan)
        offsets = offsets_from(projector, guess, sighting.fit.contour, sighting.cues)
        off = np.abs(offsets[np.isfinite(offsets)]) / max(1, projector.enlarged)
        self._offs = 0.5 * self._offs + np.array([np.clip(off - 0.7, 0, 3).sum(), len(off)])
        ragged = self._offs[0] / (self._offs[1] + 10)
        outside = ~grown(drawn.mask, slack + 1) & (sighting.head == 0) & sighting.cues.usable
        shares = count(gone) / np.maximum(areas, 1)
        self._latest = _Look(seconds, sighting.fit.belief.guess, middle, sighting.bins, outside, shares, fills, ragged)
        if len(self._well) < _LEAST_KEPT:
            return found

        usual = np.median([look.gone for look in list(self._well)[-9:]], 0)
        ratios = (shares - usual) * areas / np.maximum(_MOST_GONE * areas, _LEAST_PIXELS)
        found.append(Departure(GONE, ratios.max(), gone & (owners == ratios.argmax()), int(ratios.argmax())))
        if is_timed:
            ratios = np.nan_to_num((1 - fills / self._usual_fills(design.seconds_at(earlier))) / _MOST_UNFILLED[self._is_food])
            found.append(Departure(STALLED, ratios.max(), band & (owners == ratios.argmax()), int(ratios.argmax())))
        if self._is_food and not skipped:
            stray = (sighting.cues.material > _MATERIAL) & outside & ~self._scenery(seconds, middle)
            stray = self._twice(STRAY, stray, middle)
            found.append(Departure(STRAY, stray.sum() / max(_MOST_STRAY * areas.max(), 2 * _LEAST_PIXELS), stray))
            usual = np.median([look.ragged for look in self._well if look.seconds <= seconds - 30][-12:] or [np.inf])
            found.append(Departure(RAGGED, (ragged - usual) / (0.14 + 1.3 * usual) if usual < 9 else 0, sighting.fit.silhouette.mask))
        return found

    def _as_settled(self, guess: np.ndarray, seconds: float, before: float) -> np.ndarray:
        """The camera and the part as they were a while ago, since a fit to this look would excuse much."""
        if not self._well:
            return guess
        design, old = self._tracker.projector.design, [look for look in self._well if look.seconds <= before][-4:]
        old = old or list(self._well)[:4]
        settled = np.mean([look.guess for look in old], 0)
        settled[BED] = guess[BED]
        if self._tracker.projector.bed == DESCENDS:
            # The top stays at the nozzle, however far the bed really is.
            then, now = (design.height_at(design.position_at(at)) for at in (old[-1].seconds, seconds))
            above = (old[-1].guess[HEIGHT] - 1) * then - old[-1].guess[BED]
            settled[:BED], settled[HEIGHT] = old[-1].guess[:BED], 1 + (above + guess[BED]) / now
        return settled

    def _before_the_newest_layers(self, guess: np.ndarray, position: float) -> float:
        """The position since which the part should have grown by enough to be seen."""
        projector, design = self._tracker.projector, self._tracker.projector.design
        per_mm = np.linalg.norm(projector.per_millimetre(guess, projector.head[None])[0, 2]) + 1e-6
        rise = max(_RISE_LAYERS * design.layer_height, design.cell, _RISE_PIXELS * max(1, projector.enlarged) / per_mm)
        rise = rise if self._is_food else max(rise, _RISE_OF_FILAMENT)
        marks = design.timeline[design.timeline[:, 0] <= position]
        if not len(marks):
            return 0
        # Whole layers and a share of one, so that the band is as thick all round.
        z, layers = marks[-1, 4], rise / design.layer_height
        lower = marks[marks[:, 4] <= z - (np.ceil(layers) - 0.5) * design.layer_height]
        if not len(lower):
            return 0
        begun = marks[marks[:, 4] < z - design.layer_height / 2][-1, 1]
        a_layer = (begun - lower[-1, 1]) / (np.ceil(layers) - 1) if layers > 1 else marks[-1, 1] - begun
        return design.position_at(marks[-1, 1] - layers * a_layer)

    def _usual_fills(self, before: float) -> np.ndarray:
        fills = np.array([look.fills for look in self._well if look.seconds <= before + _BEHIND] or [self._well[0].fills])
        known = np.isfinite(fills).sum(0) >= _LEAST_KEPT
        usual = np.nanmedian(np.where(known, fills, 0), 0)
        return np.where(usual >= _LEAST_FILL, usual, np.nan)

    def _scenery(self, seconds: float, middle: np.ndarray) -> np.ndarray:
        """What had the material's colour a while ago, whether it stands in the room or rides on the bed."""
        assert self._tracker.palette
        old = [look for look in self._well if look.seconds <= seconds - _SETTLES] or [self._well[0]]
        scenery = np.zeros(old[0].bins.shape, bool)
        for look in old[:: 1 + len(old) // 5]:
            was = (self._tracker.palette.material(look.bins) > 0.6) & look.outside
            scenery |= was | _shifted(was, middle - look.middle)
        return grown(scenery, 2)

    def _twice(self, kind: str, pixels: np.ndarray, middle: np.ndarray) -> np.ndarray:
        """Those that were so at the last look too: the head and its shadow move on."""
        before, then = self._before.get(kind, (np.zeros_like(pixels), middle))
        self._before[kind] = pixels, middle
        if self._is_seldom:
            return pixels
        return pixels & grown(_shifted(before, middle - then), 2)


def _shifted(mask: np.ndarray, by: np.ndarray) -> np.ndarray:
    return np.roll(mask, by[::-1].round().astype(int), (0, 1))
