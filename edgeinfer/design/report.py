"""What the design check tells of a print."""

from __future__ import annotations

from dataclasses import dataclass

from edgeinfer.design.camera import Placement

UNPLACED, WAITING, FOLLOWING, UNSEEN, MOVED = "unplaced", "waiting", "following", "unseen", "moved"
PRINTS_TO_TRUST = 3
"""Healthy prints that the check must have followed through a camera before it may pause."""
_MOSTLY = 0.5


@dataclass(frozen=True)
class Measure:
    """In millimetres."""

    measured: float
    designed: float
    uncertainty: float
    """Two standard errors, either way."""

    @property
    def percent(self) -> float:
        return 100 * self.measured / self.designed

    @property
    def percent_uncertainty(self) -> float:
        return 100 * self.uncertainty / self.designed


@dataclass(frozen=True)
class Measures:
    """Of all the parts together. None is what this camera cannot see."""

    seconds: float
    progress: float
    """The share of the job's estimated time."""
    height: Measure | None
    width: Measure | None
    """Across the picture."""
    outline: Measure | None
    """The mean distance of the outline from the design's. Its `designed` is the design's width, so 0% is perfect."""

    @property
    def words(self) -> str:
        told = [
            f"{name} {one.measured:.1f} ± {one.uncertainty:.1f} mm of {one.designed:.1f}" if one else f"{name} not seen"
            for name, one in (("height", self.height), ("width", self.width))
        ]
        outline = [f"outline {self.outline.measured:.1f} mm off"] if self.outline else []
        return f"at {self.progress:.0%} of the job, {', '.join(told + outline)}"


@dataclass(frozen=True)
class DesignReport:
    state: str
    words: str
    followed: float = 0.0
    """The share of the job so far in which the part was seen to match its design."""
    has_objected: bool = False
    """It has found something wrong for long enough to warn, at some time in this print."""
    measures: Measures | None = None
    """The latest. They are new when their `seconds` are."""
    placement: Placement | None = None
    """As refined from this print, for drawing."""

    @property
    def was_followed(self) -> bool:
        """Whether the print counts towards `PRINTS_TO_TRUST`, if it ends well."""
        return self.followed >= _MOSTLY and not self.has_objected
