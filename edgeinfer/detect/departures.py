"""The ways in which a print leaves its design: material has gone, has not come, or lies where none should.

Each is taken against what this same print showed while it was well, so a steady error of the camera or of the colours
counts for nothing.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.design.camera import DESCENDS
from edgeinfer.design.following import offsets_from
from edgeinfer.design.shape import NO_PART
from edgeinfer.design.silhouette import BED, HEIGHT, grown, shrunk
from edgeinfer.detect.tracking import Glimpse, Tracker

GONE, STALLED, STRAY, RAGGED = "gone", "stalled", "stray", "ragged"
ONLY_WARNS = 1.3  # times a limit
_CRISP = 0.85  # contrast, with less of which an outline is ragged by itself
_LEAST_BAND = 90  # pixels, over a few looks
_STRAYS, _TOUCHES = 25.0, 6  # mm from the parts; pixels
_EXCUSED = 0.02  # of the height: an edge shifts by so much as its background changes
_BY_THE_HEAD = 2.5  # pixels by which an edge that is off may rather be the head's
_IN_VIEW = 0.5  # of a part
_NEAR = 0.6  # of a limit
_KEPT, _LEAST_KEPT = 40, 3  # looks
_BEHIND, _AHEAD, _UNTIMED = 8.0, 6.0, 0.25  # seconds that the picture may be off; the share, if no printer tells
_SETTLES, _SELDOM = 60.0, 24.0  # seconds
_NOT_MATERIAL, _MATERIAL = 0.25, 0.85
_SEEING, _WAS_SEEN = 0.4, 0.55  # the weight of a look; the material that a point must have shown
_MOST_GONE, _MOST_STRAY, _LEAST_PIXELS = 0.12, 0.04, 25  # of the part, and at least
_LEAST_FILL, _UNFILLED_FOOD, _UNFILLED_FILAMENT = 0.6, 0.38, 0.65  # filament shines, and then looks like no filament
_RISE_LAYERS, _RISE_PIXELS, _RISE_OF_FILAMENT = 1.2, 3.0, 3.0  # that the nozzle must have risen; the last in mm
_PACE_FOR_OUTLINES = 0.5
_SMOOTH, _MOST_RAGGED, _TIMES_USUAL = 0.7, 0.07, 1.15  # pixels that an edge may be off; their mean excess


@dataclass(frozen=True)
class Departure:
    kind: str
    ratio: float
    """In times its limit."""
    pixels: np.ndarray
    part: int = NO_PART


@dataclass(frozen=True)
class _Impression:
    seconds: float
    guess: np.ndarray
    anchor: np.ndarray
    """The pixel of one point of the bed."""
    bins: np.ndarray
    outside: np.ndarray
    gone: np.ndarray
    """The share of each part."""
    fills: np.ndarray
    """For each part, how much of its newest layers was there. NaN if they were out of sight."""
    ragged: np.ndarray
    """The pixels by which each part's outline was off, and then that of all."""
    contrast: float


class Departures:
    def __init__(self, tracker: Tracker, pace: float) -> None:
        """`pace` shortens the times, for a short job."""
        self._tracker, self._projector, self._design = tracker, tracker.projector, tracker.projector.design
        self._settles, self._behind = pace * _SETTLES, max(pace, 0.5) * _BEHIND
        # A short job lays much between the printer's word and the picture, so its outline fits less well.
        self._most_ragged, self._trusts_outline = _MOST_RAGGED * (1 + 1.5 * (1 - pace)), pace >= _PACE_FOR_OUTLINES
        self._well: deque[_Impression] = deque(maxlen=_KEPT)
        self._latest: _Impression | None = None
        self.hidden: list[int] = []
        """The parts of which the latest look could see little."""
        self._seen = np.zeros(len(self._design.points), np.float32)
        self._sighting: tuple[np.ndarray, np.ndarray] | None = None
        self._before: dict[str, np.ndarray] = {}
        self._bands = np.zeros((2, len(self._design.names)))
        self._offs: deque[np.ndarray] = deque(maxlen=3)  # since a blurred frame is ragged too

    def keep(self, ratio: float) -> None:
        """The latest look showed nothing wrong. One that came near is seldom kept, or a slow fault would creep in."""
        apart = self._settles * (1 / 12 if ratio < _NEAR else 1.5)
        if self._latest and (not self._well or self._latest.seconds - self._well[-1].seconds > apart):
            self._well.append(self._latest)
        if self._sighting:
            numbers, material = self._sighting
            self._seen[numbers] += _SEEING * (material - self._seen[numbers])

    def of(self, glimpse: Glimpse, *, is_timed: bool) -> list[Departure]:
        """The worst of each kind. `is_timed` if the printer tells how far it is."""
        projector, design, seconds, material = self._projector, self._design, glimpse.seconds, glimpse.cues.material
        doubt, pixel = 0 if is_timed else _UNTIMED * seconds, max(1, projector.enlarged)
        due, allowed = design.position_at(seconds - self._behind - doubt), design.position_at(seconds + _AHEAD + doubt)
        earlier = self._before_the_newest_layers(glimpse.fit.belief.guess, due)
        guess = self._as_settled(glimpse, min(seconds - self._settles, design.seconds_at(earlier)))
        drawn = projector.silhouette(guess, design.laid(allowed, glimpse.skipped), oldest=True)
        since = np.where(drawn.numbers >= 0, design.positions.take(drawn.numbers), np.inf)
        owners = design.parts.take(np.where(glimpse.fit.silhouette.mask, glimpse.fit.silhouette.numbers, drawn.numbers))
        whole = shrunk(since <= due) & (owners != NO_PART)
        must = whole & glimpse.cues.usable & (glimpse.head == 0)
        in_view = must.copy()
        if not self._tracker.is_food:
            # A lattice, another colour, or a side that the head always hides was never there to go.
            must &= self._seen.take(drawn.numbers) > _WAS_SEEN
            self._sighting = self._sighted(glimpse, guess, design.laid(due))
        anchor = projector.pixels(guess, np.array([[*design.bounds[:2], 0], [*design.bounds[2:], 0]]))[0].mean(0)

        def count(pixels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(owners[pixels], None if weights is None else weights[pixels], len(design.names))

        def worst(kind: str, ratios: np.ndarray, pixels: np.ndarray) -> Departure:
            part, is_alone = int(ratios.argmax()), (ratios >= max(_NEAR, 0.4 * ratios.max())).sum() <= 1
            return Departure(kind, ratios[part], pixels & (owners == part), part if is_alone else NO_PART)

        gone = self._twice(GONE, must & ~grown(material > _NOT_MATERIAL, 2), glimpse, anchor)
        areas, band = count(whole), whole & glimpse.cues.usable & (since > earlier) & (glimpse.head < 0.3)
        self.hidden = np.flatnonzero(count(in_view) < _IN_VIEW * areas).tolist()
        # Over a few looks, since the head hides some of the band in each.
        self._bands = 0.6 * self._bands + np.array([count(band, material), count(band)])
        fills = np.where(self._bands[1] >= _LEAST_BAND, self._bands[0] / (self._bands[1] + 1e-9), np.nan)
        outside, stray = ~grown(drawn.mask, 3) & (glimpse.head == 0) & glimpse.cues.usable, np.zeros_like(must)
        # Filament strings and oozes harmlessly, its shadow can have its colour, and the detector knows its tangles.
        if is_soft := self._tracker.is_food and not glimpse.skipped:
            offsets = self._offsets(glimpse, guess) / pixel
            offsets[~self._is_clear_of_head(glimpse) & (abs(offsets) > _BY_THE_HEAD)] = np.nan
            off, of = (one[np.isfinite(offsets)] for one in (offsets, design.parts[glimpse.fit.contour.numbers]))
            sums, samples = (np.bincount(of, by, len(areas)) for by in (np.clip(abs(off) - _SMOOTH, 0, 3), None))
            sums, samples = np.append(sums, sums.sum()), np.append(samples, len(off)) + 5
            self._offs.append(sums / samples)
            stray = self._twice(STRAY, (material > _MATERIAL) & outside, glimpse, anchor)
        shares, ragged = count(gone) / np.maximum(areas, 1), np.median(self._offs or [0], 0)
        self._latest = _Impression(
            seconds, glimpse.fit.belief.guess, anchor, glimpse.bins, outside, shares, fills, ragged, glimpse.contrast
        )
        if len(self._well) < _LEAST_KEPT:
            return []

        more = shares - np.median([look.gone for look in list(self._well)[-9:]], 0)
        found = [worst(GONE, more * areas / np.maximum(_MOST_GONE * areas, _LEAST_PIXELS), gone)]
        if is_timed:
            unfilled = np.nan_to_num(1 - fills / self._usual_fills(design.seconds_at(earlier)))
            ratios = unfilled / (_UNFILLED_FOOD if self._tracker.is_food else _UNFILLED_FILAMENT)
            # Missing layers of filament look just like a change to the background's colour.
            found.append(worst(STALLED, ratios if self._tracker.is_food else np.minimum(ratios, ONLY_WARNS), band))
        if is_soft:
            limit = max(_MOST_STRAY * areas.max(), 2 * _LEAST_PIXELS)
            found.append(self._strayed(stray, glimpse, anchor, limit))
        if is_soft and is_timed and self._trusts_outline:
            old = self._older(seconds - self._settles / 2)[-12:]
            usual, contrast = np.median([look.ragged for look in old], 0), np.median([look.contrast for look in old])
            # One part of many has few samples of the outline, which scatter more, so by itself it only warns.
            limits = (self._most_ragged + _TIMES_USUAL * usual) * np.sqrt(samples[-1] / samples)
            ratios = (ragged - usual) / limits * min(contrast / _CRISP, 1) ** 2
            if (one := worst(RAGGED, ratios[:-1], whole)).ratio >= ratios[-1]:
                found.append(replace(one, ratio=max(min(one.ratio, ONLY_WARNS), ratios[-1])))
            else:
                found.append(Departure(RAGGED, ratios[-1], self._where(glimpse, abs(offsets) > 1.5)))
        return found

    def _is_clear_of_head(self, glimpse: Glimpse) -> np.ndarray:
        """For each sample of the contour. Where the head covers the part, its edge passes for the material's."""
        x, y = np.rint(self._projector.edges(glimpse.fit.belief.guess, glimpse.fit.contour)).astype(int).T
        return glimpse.head.take(y * glimpse.head.shape[1] + x, mode="clip") == 0

    def _offsets(self, glimpse: Glimpse, settled: np.ndarray) -> np.ndarray:
        """From this look's own fit. Where the colours are beyond doubt, it may not excuse a loss of height."""
        guess, least = glimpse.fit.belief.guess.copy(), min(settled[HEIGHT], 1) - _EXCUSED
        if glimpse.contrast < _CRISP or guess[HEIGHT] >= least:
            return glimpse.fit.offsets
        guess[HEIGHT] = least
        return offsets_from(self._projector, guess, glimpse.fit.contour, glimpse.cues)

    def _sighted(self, glimpse: Glimpse, guess: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the points that are in plain view, and how much each looks like the material."""
        x, y = np.rint(self._projector.middles(guess, numbers)).astype(np.int32).clip(-1, self._projector.size).T + 1
        material = np.where(glimpse.cues.usable & (glimpse.head == 0), glimpse.cues.material, np.nan)
        material = np.pad(material, 1, constant_values=np.nan)[y, x]
        return numbers[np.isfinite(material)], material[np.isfinite(material)]

    def _older(self, seconds: float) -> list[_Impression]:
        return [look for look in self._well if look.seconds <= seconds] or list(self._well)[:_LEAST_KEPT]

    def _as_settled(self, glimpse: Glimpse, before: float) -> np.ndarray:
        """The camera and the part as they were a while ago, since a fit to this look would excuse much."""
        guess, design = glimpse.fit.belief.guess, self._design
        if not (old := self._older(before)[-4:]):
            return guess
        if self._projector.bed == DESCENDS:
            # The top stays at the nozzle, however far down the bed really is.
            then, now = (design.height_at(design.position_at(at)) for at in (old[-1].seconds, glimpse.seconds))
            settled = old[-1].guess.copy()
            settled[HEIGHT] = 1 + ((settled[HEIGHT] - 1) * then - settled[BED] + guess[BED]) / now
        else:
            # What seemed too tall was an error of a pixel or so, which does not grow with the part.
            settled, then = np.mean([look.guess for look in old], 0), design.height_at(design.position_at(before))
            over = max(settled[HEIGHT] - 1, 0)
            settled[HEIGHT] -= over * (1 - then / design.height_at(design.position_at(glimpse.seconds)))
        settled[BED] = guess[BED]
        return settled

    def _before_the_newest_layers(self, guess: np.ndarray, position: float) -> float:
        """The position since which the part should have grown by enough to be seen."""
        projector, design = self._projector, self._design
        per_mm = np.linalg.norm(projector.per_millimetre(guess, projector.head[None])[0, 2]) + 1e-6
        rise = max(_RISE_LAYERS * design.layer_height, design.cell, _RISE_PIXELS * max(1, projector.enlarged) / per_mm)
        layers = max(rise, 0 if self._tracker.is_food else _RISE_OF_FILAMENT) / design.layer_height
        _, seconds, _, _, z = design.timeline[: max(1, np.searchsorted(design.timeline[:, 0], position))].T
        # From the times that whole layers took, so that the band is as thick all round.
        whole = np.ceil(layers)
        then, lately = (seconds[z <= z[-1] - (count - 0.5) * design.layer_height] for count in (whole, 1))
        if not len(then):
            return 0
        return design.position_at(seconds[-1] - layers * (lately[-1] - then[-1]) / (whole - 1))

    def _usual_fills(self, before: float) -> np.ndarray:
        fills = np.array([look.fills for look in self._well if look.seconds <= before + self._behind])
        if len(fills) < _LEAST_KEPT:
            return np.full(len(self._design.names), np.nan)
        usual = np.nanmedian(np.where(np.isfinite(fills).sum(0) >= _LEAST_KEPT, fills, 0), 0)
        return np.where(usual >= _LEAST_FILL, usual, np.nan)

    def _strayed(self, stray: np.ndarray, glimpse: Glimpse, anchor: np.ndarray, limit: float) -> Departure:
        if stray.sum() < limit / 2:
            return Departure(STRAY, 0, stray)
        silhouette, scenery = glimpse.fit.silhouette, self._scenery(glimpse.seconds, anchor)
        per_mm = np.median(np.linalg.norm(glimpse.fit.contour.outward, axis=1)) if len(glimpse.fit.offsets) else 0
        near = grown(silhouette.mask, min(int(_STRAYS * per_mm), 60))
        stray = stray & near & ~scenery
        owners = np.where(silhouette.mask, self._design.parts.take(silhouette.numbers), NO_PART)
        touched = np.bincount(owners[grown(stray, _TOUCHES)] + 1, minlength=2)[1:]
        part = int(touched.argmax()) if touched.max() > 0.8 * touched.sum() else NO_PART
        # Where the room has the material's colour, a rising gantry or a moving bed uncovers more of it.
        return Departure(STRAY, stray.sum() / max(limit, 0.15 * (scenery & near).sum()), stray, part)

    def _scenery(self, seconds: float, anchor: np.ndarray) -> np.ndarray:
        """What had the material's colour a while ago, whether it stands in the room or rides on the bed."""
        assert self._tracker.palette
        old = self._older(seconds - self._settles)
        old = old[:: 1 + len(old) // 5]
        were = [(self._tracker.palette.material(look.bins) > 0.6) & look.outside for look in old]
        on_bed = np.any([_shifted(was, anchor - look.anchor) for was, look in zip(were, old, strict=True)], 0)
        return grown(on_bed | (np.sum(were, 0) >= 2), 2)

    def _twice(self, kind: str, pixels: np.ndarray, glimpse: Glimpse, anchor: np.ndarray) -> np.ndarray:
        """Those that were so when last in view too, if the last look was lately: the head and its shadow move on."""
        before, self._before[kind] = self._before.get(kind), pixels
        if before is None or self._latest is None or glimpse.seconds - self._latest.seconds > _SELDOM:
            return pixels.copy()
        before = _shifted(before, anchor - self._latest.anchor)
        self._before[kind] = pixels | (before & (glimpse.head > 0))
        return pixels & grown(before, 2)

    def _where(self, glimpse: Glimpse, chosen: np.ndarray) -> np.ndarray:
        """The parts that have most of those samples of the contour."""
        silhouette, parts = glimpse.fit.silhouette, self._design.parts
        counts = np.bincount(parts[glimpse.fit.contour.numbers[chosen]], minlength=len(self._design.names))
        return silhouette.mask & np.append(counts >= counts.max() / 2, False)[parts.take(silhouette.numbers)]


def _shifted(mask: np.ndarray, by: np.ndarray) -> np.ndarray:
    return np.roll(mask, by[::-1].round().astype(int), (0, 1))
