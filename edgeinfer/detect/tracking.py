"""Finds a print in the picture from its design, and keeps to it from look to look."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.design.camera import MOVES_IN_Y, Placement
from edgeinfer.design.following import Belief, OutlineFit, fitted
from edgeinfer.design.search import Cues, Search, edges_of
from edgeinfer.design.shape import Design
from edgeinfer.design.silhouette import (
    BED,
    HEIGHT,
    HOT_END,
    SWELL,
    SYRINGE,
    WIDTH,
    Projector,
    Silhouette,
    grown,
    shrunk,
)
from edgeinfer.detect.palette import Palette, kinds, shades, shares

_LOOKS_TO_HOLD, _LOOKS_TO_LOSE = 4, 6
_LEAST_PIXELS, _LEAST_SIDE = 60, 8
_CONTRAST, _MATCHED = 0.35, 0.45
_AS_WELL, _AS_BADLY, _AS_SMOOTH = 0.9, 0.85, 1.4  # in times what is usual
_BLENDED = 0.15  # of a look's colours
_SHIFTED = 1.5  # pixels
_SEARCHED = 0.06  # of the picture's longer side, either way
_READ_AHEAD, _HEAD_SECONDS = 2.0, (-1.5, 0, 1.5, 3, 5, 8)  # by which the head is behind the printer's place in the file


@dataclass(frozen=True)
class Glimpse:
    """Every map is of the projector's window."""

    fit: OutlineFit
    bins: np.ndarray
    cues: Cues
    head: np.ndarray
    """How likely the head is to cover each pixel."""
    contrast: float
    """Between the part and what lies round it, by the colours that were known before this look."""
    seconds: float
    """The design's."""
    skipped: tuple[str, ...]

    @property
    def is_good(self) -> bool:
        return self.contrast >= _CONTRAST and self.fit.matched >= _MATCHED


class Tracker:
    def __init__(self, design: Design, placement: Placement, picture_width: int, *, is_food: bool) -> None:
        self.projector, self._head = Projector(design, placement, picture_width), SYRINGE if is_food else HOT_END
        self.belief = self._first = Belief.at_first(placement, design.layer_height, is_soft=is_food)
        self.is_food, self._reach = is_food, _SEARCHED * float(self.projector.zoom[0])
        self._sound, self._usual_match, self._usual_scatter = self._first.guess, 1.0, 1.0
        self._shifts: np.ndarray | float = 0.0
        self._aimed = self._first.guess
        self.palette: Palette | None = None
        self._good = self._poor = 0

    @property
    def has_hold(self) -> bool:
        return self._good >= _LOOKS_TO_HOLD

    def glimpse(
        self, rgb: np.ndarray, watched: np.ndarray, seconds: float, skipped: tuple[str, ...], looks: float
    ) -> Glimpse | None:
        """`seconds` are the design's. None while there is too little to see."""
        projector, design = self.projector, self.projector.design
        position = design.position_at(seconds - _READ_AHEAD)
        projector.head, numbers = design.head_at(position), design.laid(position, skipped)
        prior = self.belief.later(projector.bed, looks, design.height_at(position), self._first)
        bins = shades(rgb)
        silhouette = projector.silhouette(prior.guess, numbers)
        shown = silhouette.mask & watched
        if shown.sum() < _LEAST_PIXELS or min(shown.any(0).sum(), shown.any(1).sum()) < _LEAST_SIDE:
            return None
        nozzles = np.array([design.head_at(design.position_at(seconds - ago)) for ago in _HEAD_SECONDS])
        head = projector.head_cover(prior.guess, nozzles, self._head)
        usable = watched & (head < 0.5)
        material = np.full(bins.shape, 0.5, np.float32)
        if self.palette:
            material[watched] = self.palette.material(bins[watched])
        cues = Cues(material, *edges_of(rgb), usable)
        fit = (self._kept_to if self.has_hold else self._sought)(prior, numbers, silhouette, cues, bins)
        inside, around = _regions(fit.silhouette.mask, usable)
        contrast = float(material[inside].mean() - material[around].mean()) if inside.any() and around.any() else 0
        return Glimpse(fit, bins, cues, head, contrast, seconds, skipped)

    def _kept_to(
        self, prior: Belief, numbers: np.ndarray, silhouette: Silhouette, cues: Cues, bins: np.ndarray
    ) -> OutlineFit:
        projector = self.projector
        if projector.bed == MOVES_IN_Y:
            start = self._with_bed_found(prior.guess, silhouette, cues, prior.guess).guess
            fit = fitted(projector, prior, start, numbers, cues, None, 1)
        else:
            fit = fitted(projector, prior, prior.guess, numbers, cues, silhouette, 1)
        if not self.is_food or fit.matched > _AS_BADLY * self._usual_match:
            return fit
        # A collapse leaves the top too far from where its edge is sought.
        search = Search(projector, fit.belief.guess, fit.silhouette, cues)
        search.along(HEIGHT, np.linspace(0.3, 1.1, 17), margin=0.1)
        if search.guess[HEIGHT] == fit.belief.guess[HEIGHT]:
            return fit
        return fitted(projector, prior.unsure_of_height(), search.guess, numbers, cues, None, 1)

    def _sought(
        self, prior: Belief, numbers: np.ndarray, silhouette: Silhouette, cues: Cues, bins: np.ndarray
    ) -> OutlineFit:
        search = self._with_bed_found(prior.guess, silhouette, cues, self._aimed)
        # The camera stands still, so the right shift is the one that is good in look after look.
        near = grown(silhouette.mask, int(self._reach / 2))
        self._shifts = 0.6 * self._shifts + search.shifts(self._reach, kinds(bins, near))
        self._aimed = search.shift(self._shifts, self._reach, prior.covariance)
        silhouette = self.projector.silhouette(search.guess, numbers)
        seen = self._seen(bins, silhouette.mask, cues.usable)
        cues = replace(cues, material=seen.blended(self.palette or seen, 0.3).material(bins))
        return fitted(self.projector, prior, search.guess, numbers, cues, silhouette, 2)

    def _with_bed_found(self, guess: np.ndarray, silhouette: Silhouette, cues: Cues, aimed: np.ndarray) -> Search:
        """No printer tells where its bed was at the very moment of a picture."""
        search = Search(self.projector, guess, silhouette, cues)
        if self.projector.bed == MOVES_IN_Y:
            front, back = self.projector.design.travel
            search.along(BED, np.linspace(front - 5, back + 5, 60) - self.projector.head[1], aimed)
        return search

    def is_merely_shifted(self, glimpse: Glimpse) -> bool:
        """Whether the whole print is there as it was, in another place of the picture."""
        projector, design = self.projector, self.projector.design
        numbers = design.laid(design.position_at(glimpse.seconds - _READ_AHEAD), glimpse.skipped)
        guess, covariance = self._sound.copy(), self._first.covariance.copy()
        guess[BED] = glimpse.fit.belief.guess[BED]
        covariance[HEIGHT, HEIGHT] = covariance[WIDTH, WIDTH] = covariance[SWELL, SWELL] = 0
        search, reach = Search(projector, guess, projector.silhouette(guess, numbers), glimpse.cues), self._reach
        start = search.shift(search.shifts(reach, (glimpse.cues.material > 0.5).astype(int)), reach, covariance)
        fit = fitted(projector, Belief(guess, covariance), start, numbers, glimpse.cues, None, 1)
        if fit.matched < _AS_WELL * self._usual_match or fit.scatter > _AS_SMOOTH * self._usual_scatter:
            return False
        before, now = (projector.edges(one, fit.contour) for one in (guess, fit.belief.guess))
        return float(np.linalg.norm(now - before, axis=1).mean()) > _SHIFTED * max(1, projector.enlarged)

    @staticmethod
    def _seen(bins: np.ndarray, mask: np.ndarray, usable: np.ndarray) -> Palette:
        inside, around = _regions(mask, usable)
        return Palette(shares(bins[inside]), 0.6 * shares(bins[around]) + 0.4 * shares(bins[~grown(mask, 3)]))

    def learn(self, glimpse: Glimpse) -> None:
        """From a look that showed nothing wrong."""
        seen = self._seen(glimpse.bins, glimpse.fit.silhouette.mask, glimpse.cues.usable)
        self._poor = 0 if glimpse.is_good else self._poor + 1
        if self.has_hold and self._poor < _LOOKS_TO_LOSE:
            self.belief = glimpse.fit.belief if glimpse.is_good else self.belief
        elif glimpse.is_good:
            self._good += 1
            self.belief = glimpse.fit.belief if self._good >= _LOOKS_TO_HOLD - 1 else self._first
        else:
            # One look at the head's shadow does not undo all that went before.
            self._good, self.belief = 0 if self.has_hold else max(self._good - 1, 0), self._first
        if glimpse.is_good:
            self._sound = self.belief.guess
            self._usual_scatter += 0.3 * (glimpse.fit.scatter - self._usual_scatter)
            self._usual_match += 0.3 * (glimpse.fit.matched - self._usual_match)
        share = _BLENDED if self.has_hold or (self._good and not glimpse.is_good) else 0.5
        self.palette = seen if self.palette is None else self.palette.blended(seen, share)

    def keep_up(self, glimpse: Glimpse) -> None:
        """With an outline that is merely off, or a wrong camera or colour would be a fault to the print's end."""
        assert self.palette
        belief = glimpse.fit.belief
        self.belief = belief if glimpse.is_good else belief.with_camera_of(self.belief)
        seen = self._seen(glimpse.bins, glimpse.fit.silhouette.mask, glimpse.cues.usable)
        self.palette = self.palette.blended(seen, _BLENDED)


def _regions(mask: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What is surely the part, and what lies just round it."""
    core = shrunk(mask)
    return (core if core.sum() > mask.sum() / 3 else mask) & usable, grown(mask, 8) & ~grown(mask, 2) & usable
