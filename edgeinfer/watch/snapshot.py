"""A running watch of a print, at one moment. Nothing in it changes afterwards."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeinfer.detect.check import JobComparison, Situation
from edgeinfer.detect.suspicion import Ignored
from edgeinfer.pausing.controller import PauseState
from edgeinfer.printers.base import IDLE, PAUSED, PAUSING, PRINTING, PrinterStatus
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Orientation
from edgeinfer.watch.arming import PauseTest
from edgeinfer.watch.episode import BECAUSE, WARN, Alert
from edgeinfer.watch.expectation import Expectation


@dataclass(frozen=True, eq=False)
class CameraView:
    name: str
    orientation: Orientation = field(default_factory=Orientation)
    frame: Frame | None = None
    taken_at: float = 0.0
    trouble: str | None = None
    score: float | None = None
    places: np.ndarray | None = None
    """Of `frame`, if it was judged."""
    is_stale: bool = False
    """The camera has failed since it gave `frame`."""
    status: PrinterStatus | None = None
    """The printer's, when it did."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    situation: Situation
    print_number: int
    """It changes whenever a print starts or ends."""
    status: PrinterStatus | None
    has_printer: bool
    unreachable: str | None
    unwatched: str | None
    """Why no frame is judged, if that is not for a camera or the printer's connection."""
    cameras: tuple[CameraView, ...]
    alert: Alert | None
    evidence: float
    raised_by: str | None
    ignored: tuple[tuple[int, Ignored], ...]
    is_muted: bool
    awaits_answer: bool
    pause: PauseState
    only_warns: str | None
    test: PauseTest
    is_tested: bool
    comparison: JobComparison | None
    check_memory: Mapping[str, Any]
    expectation: Expectation
    problems: Mapping[str, str] = field(default_factory=dict)
    broker_connected: bool = False

    @property
    def spec(self) -> WatchSpec:
        return self.situation.spec

    @property
    def printer(self) -> str | None:
        return self.status.state if self.status else None

    @property
    def is_judging(self) -> bool:
        return self.printer == PRINTING

    @property
    def blind(self) -> str | None:
        """Why no camera can see."""
        return self.cameras[0].trouble if all(camera.trouble for camera in self.cameras) else None

    @property
    def action(self) -> str:
        """What a defect would really cause now."""
        return WARN if self.only_warns else self.spec.action

    @property
    def ignoring(self) -> str | None:
        whys = dict.fromkeys(BECAUSE[one.why] for _, one in self.ignored)
        return f"a place is ignored because {', and another because '.join(whys)}" if whys else None

    def state(self) -> dict[str, Any]:
        """As MQTT, `control status` and the plugin give it."""
        alert, troubles = self.alert, [camera.trouble for camera in self.cameras]
        stands = alert is not None and not self.is_muted
        is_blind = self.printer not in (IDLE, PAUSED, PAUSING) and (self.blind or not stands)
        cannot_see = self.unreachable or self.unwatched or (next(filter(None, troubles), None) if is_blind else None)
        if cannot_see:
            state = "cannot_see"
        elif self.printer in (None, IDLE, PAUSED):
            state = self.printer or IDLE
        else:
            state = alert.level if alert and stands else "watching"
        return {
            "state": state,
            "score": max((camera.score for camera in self.cameras if camera.score is not None), default=None),
            "reason": cannot_see or (alert and alert.reason),
            "alert": alert and alert.id,
            "part": alert and alert.part,
            "problem": stands,
            "muted": self.is_muted,
            "ignoring": self.ignoring,
            "action": self.action,
            "job": self.comparison and self.comparison.job,
        }
