"""The one shape of every look and check: it is shown a scene, and gives a map of what is suspicious."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgeinfer.design.camera import Placement
from edgeinfer.design.overlay import job_area
from edgeinfer.design.report import DesignReport
from edgeinfer.design.shape import Design
from edgeinfer.detect.job import Job
from edgeinfer.detect.material import WHOLE
from edgeinfer.printers.base import PRINTING, PrinterStatus
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.score_map import logit_of, widened
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Box, Orientation

DETECTOR = "detector"
GRID = (15, 20)
CALM_LOGIT, STRONGEST_LOGIT = -5.0, 4.0  # any stronger would count for no more
LOOKS_A_HOLD = 6  # at least, or a short hold would not pause any sooner
_LOOK_EVERY = 9.5  # seconds: just under ten, so that frames two, five or ten apart keep in step
_SHORT_JOB, _QUICKEST = 600.0, 0.1
_SENSITIVITY_RANGE = 4.0  # logits, from the lowest setting to the highest


@dataclass(frozen=True)
class Models:
    detector: Model
    jobs: Sequence[Job] = ()
    cautious: bool = False
    """For unvalidated teaching on a base that may pause: it can lower the base's scores, but not raise them."""
    jobs_need_names: bool = True
    """Another job may begin just as a learned one does, and then only the printer's file tells them apart."""

    @property
    def detector_may_pause(self) -> bool:
        return self.detector.may_pause or self.cautious


@dataclass(frozen=True)
class Situation:
    """All that is known besides the picture."""

    spec: WatchSpec
    models: Models
    status: PrinterStatus = field(default_factory=lambda: PrinterStatus(PRINTING))
    awaits_extrusion: bool = False
    in_grace: bool = False
    hurry: bool = False
    """There is something to confirm."""
    answers: int = 0
    """How often the owner has gone on after an alert. Each time, every check looks at once."""
    overruled: Sequence[str] = ()
    """The causes of the defects that they have gone on after."""
    design: Design | None = None
    design_pending: bool = False
    """The job's G-code is still being fetched."""
    placement: Placement | None = None
    design_may_pause: bool = False
    """The design check has followed enough healthy prints through this camera."""
    skipped: Sequence[str] = ()
    """The names of the parts that are no longer printed."""

    def without_areas(self) -> Situation:
        """They are drawn on the first camera's picture, and the placement is that camera's."""
        spec = replace(self.spec, ignore=(), area=None) if self.spec.ignore or self.spec.area else self.spec
        return replace(self, spec=spec, placement=None)


@dataclass(frozen=True)
class Scene:
    frame: Frame
    seconds: float
    situation: Situation
    orientation: Orientation
    rgb: np.ndarray
    """At the first look's size and not yet turned, with the ignored areas painted over."""
    has_glare: bool = False
    is_fresh_start: bool = False
    """This is the first frame after the owner has gone on."""
    stretch: float | None = None
    """How many times slower than planned a live watch runs. None in a replay, which must always end the same."""
    findings: list[Finding] = field(default_factory=list)
    """Of the looks and checks that have had this frame so far."""
    rankings: list[np.ndarray] = field(default_factory=list)
    """Maps of logits over the picture as it is shown, whose sum tells the second look where to look."""

    @property
    def position(self) -> float | None:
        """How far into its G-code the print is: by the printer's word, or else by the file's own times."""
        design, status = self.situation.design, self.situation.status
        if design is None or status.position is not None:
            return status.position
        if status.progress is not None:
            return status.progress * design.size
        return design.position_at(self.seconds) if status.height is None else design.position_of_height(status.height)

    @property
    def job_area(self) -> Box | None:
        """Where the G-code puts the print, in the picture as it is shown. Only a guide: a camera may be bumped."""
        design, placement = self.situation.design, self.situation.placement
        return job_area(design, placement, self.position or 0) if design and placement else None


@dataclass(frozen=True)
class Finding:
    check: str
    cause: str
    """Checks with one cause look for the same thing, so what is ignored for one is ignored for the others."""
    logits: np.ndarray
    """Over the picture as it is shown. A place is suspicious above 0, and counts for a defect from `to_defect`."""
    to_defect: float
    hold: float
    reason: str
    may_pause: bool
    places: np.ndarray | None = None
    """The model's own logits, if they are part of the score that is shown."""
    doubted: tuple[str, np.ndarray] | None = None
    """Why the logits were lowered, if they were, and what they would have been."""
    part: str | None = None
    """The slicer's name for the part at the suspicious place, if there is no doubt of it."""
    plain: float = -math.inf
    """The logit that one recent sighting must have reached for a defect, however long fainter ones last."""
    grace: float = math.inf
    """Seconds from the first extrusion after which it counts, where a job is too short for the usual grace."""


@dataclass(frozen=True)
class JobComparison:
    """Which learned job the print is compared with, for the owner."""

    job: str | None
    words: str
    is_trouble: bool = False
    """It should have been compared, and is not."""
    may_pause: bool = False


class Check(ABC):
    """One is made for each print and camera. To add one, subclass this and name it in `judge.CHECKS`."""

    name: str
    is_look = False
    """A look runs on every camera, also before the first extrusion, and its failure leaves the camera blind."""
    trouble: str | None = None
    comparison: JobComparison | None = None
    report: DesignReport | None = None

    @abstractmethod
    def look(self, scene: Scene) -> Finding | None:
        """Called for each new frame that is fit to judge. None if it is not this check's turn."""

    def can_name(self, scene: Scene) -> bool:
        """Whether it knows where the parts are in this frame."""
        return False

    def part_at(self, scene: Scene, logits: np.ndarray) -> str | None:
        return None

    def memory(self) -> dict[str, Any]:
        """What a restarted watch must `recall`."""
        return {}

    def recall(self, memory: dict[str, Any], situation: Situation) -> None:  # noqa: B027
        pass


class PeriodicCheck(Check):
    """It looks every few seconds, at the print area."""

    thresholds: dict[str, float]
    reason = ""
    may_pause = False
    least_hold = 0.0
    pace = 1.0
    """The share of the usual times that it goes by."""
    hurries = False
    _looked_at = -math.inf

    def look(self, scene: Scene) -> Finding | None:
        spec = scene.situation.spec
        if seconds_apart(scene, self._looked_at) < self._interval(scene):
            return None
        self._looked_at, logits = scene.seconds, self._logits(scene)
        # Its threshold lies just above what good runs show, so a higher sensitivity would pause those.
        zero, to_defect = operating_points(self.thresholds, min(spec.sensitivity, WatchSpec.sensitivity))
        logits = (calm() if logits is None else logits) - zero
        hold = max(min(math.ceil(spec.hold * self.pace), spec.hold), round(self.least_hold))
        grace = spec.grace * self.pace if self.pace < 1 else math.inf
        return Finding(self.name, self.name, logits, to_defect, hold, self.reason, self.may_pause, grace=grace)

    def _interval(self, scene: Scene) -> float:
        return min(_LOOK_EVERY, scene.situation.spec.hold / LOOKS_A_HOLD) * self.pace / (1 + self.hurries)

    @abstractmethod
    def _logits(self, scene: Scene) -> np.ndarray | None:
        """Over the picture as it is shown, or None if there is nothing to say."""


def pace_of(job_seconds: float) -> float:
    """A short job is over before the usual grace and hold are, so it gets the same share of itself as a longer one."""
    return min(max(round(job_seconds / _SHORT_JOB, 2), _QUICKEST), 1)


def seconds_apart(scene: Scene, looked_at: float) -> float:
    return math.inf if scene.is_fresh_start else scene.seconds - looked_at


def operating_points(thresholds: dict[str, float], sensitivity: float) -> tuple[float, float]:
    """The logit from which a place is suspicious, and how much more a defect takes."""
    warn = logit_of(thresholds.get("warn", 0.5))
    return warn + (0.5 - sensitivity) * _SENSITIVITY_RANGE, max(0, logit_of(thresholds.get("defect", 0.5)) - warn)


def watched(scene: Scene, size: tuple[int, int], window: Box = WHOLE) -> np.ndarray:
    """Which pixels of a window are in the print area and not ignored."""
    (rows, columns), spec = _centres(size[::-1], window), scene.situation.spec

    def inside(box: Box) -> np.ndarray:
        box = scene.orientation.to_view(box)
        return np.outer((box.top <= rows) & (rows < box.bottom), (box.left <= columns) & (columns < box.right))

    return np.all([inside(spec.area or WHOLE), *(~inside(box) for box in spec.ignore)], 0)


def calm() -> np.ndarray:
    return np.full(GRID, CALM_LOGIT)


def in_picture(logits: np.ndarray, window: Box) -> np.ndarray:
    """Widened, since one place alone is taken for a speck, and each of these already stands for a patch."""
    rows, columns = ((at * count).astype(int) for at, count in zip(_centres(logits.shape, window), GRID, strict=True))
    whole = calm()
    np.maximum.at(whole, (rows[:, None], columns), np.minimum(logits, STRONGEST_LOGIT))
    return widened(whole)


def _centres(shape: tuple[int, ...], window: Box) -> tuple[np.ndarray, np.ndarray]:
    down, across = ((np.arange(count) + 0.5) / count for count in shape)
    return window.top + down * (window.bottom - window.top), window.left + across * (window.right - window.left)
