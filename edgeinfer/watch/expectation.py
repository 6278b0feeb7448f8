"""What a watch expects to see: the print's design, the camera's placement, and what the design check makes of both."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from edgeinfer.design.camera import Placement
from edgeinfer.design.reading import read_design_file
from edgeinfer.design.report import FOLLOWING, MOVED, DesignReport
from edgeinfer.design.shape import Design
from edgeinfer.events import Events
from edgeinfer.records.history import History
from edgeinfer.records.placement import PlacedCamera, open_placement, parse_placement
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.view import Orientation

DESIGN = "design"
"""The check's name, and the cause of its alerts."""
_PLACEMENT, _MOST_FOLLOWED = "placement", 100
_MOVED_FOR = 30.0  # seconds, since the check may find its footing again after a hand or a small knock


@dataclass(frozen=True, eq=False)
class Expectation:
    design: Design | None = None
    is_pending: bool = False
    trouble: str | None = None
    """Why this print has no design."""
    last_design: Design | None = None
    """Of this print or the one before, whose part may still be on the bed."""
    skipped: tuple[str, ...] = ()
    placed: PlacedCamera | None = None
    is_other_camera: bool = False
    """The camera that is watched is not the one that was placed, or its picture has been turned since."""
    report: DesignReport | None = None
    is_overruled: bool = False
    """The owner has let this print go on after the check found it failing."""

    @property
    def placement(self) -> Placement | None:
        return self.placed.placement if self.placed and not self.is_other_camera else None

    @property
    def fingerprint(self) -> str | None:
        return self.design.fingerprint if self.design else None

    @property
    def is_moved(self) -> bool:
        return self.placed is not None and (self.placed.is_moved or self.is_other_camera)


class ExpectationKeeper:
    def __init__(self, spec: WatchSpec, history: History, events: Events) -> None:
        """A placement that is given as a file stands in for the stored one, and is never changed."""
        self._history, self._is_stored, self._events = history, spec.placement is None, events
        self._given = read_design_file(spec.gcode) if spec.gcode else None
        self._was_moved, self._moved_since, self._doubted = False, math.inf, dict[str, tuple[str, ...]]()
        self.now = Expectation()
        if spec.placement:
            self._change(placed=replace(open_placement(spec.placement), camera="", is_moved=False))
        else:
            with events.reporting(_PLACEMENT):
                self._change(placed=(stored := history.recall(_PLACEMENT)) and parse_placement(stored))

    def _change(self, **changes: Any) -> None:
        self.now = replace(self.now, **changes)

    def _store(self, placed: PlacedCamera | None) -> None:
        self._change(placed=placed)
        if self._is_stored:
            self._history.remember(_PLACEMENT, placed.stored() if placed else None)

    def begin(self, *, will_fetch: bool) -> None:
        """A print has started or ended."""
        self._was_moved, self._moved_since = False, math.inf
        last = self._given or (None if will_fetch else self.now.last_design)
        self._change(design=self._given, last_design=last, is_pending=will_fetch, trouble=None, skipped=(), report=None)

    def hear(self, design: Design | str) -> None:
        if isinstance(design, str):
            self._change(is_pending=False, trouble=design)
        else:
            self._change(is_pending=False, trouble=None, design=design, last_design=design)

    def overrule(self, is_overruled: bool) -> None:
        if is_overruled != self.now.is_overruled:
            self._change(is_overruled=is_overruled)

    def skip(self, parts: Iterable[str]) -> None:
        self._change(skipped=tuple(dict.fromkeys((*self.now.skipped, *parts))))

    def place(self, placed: PlacedCamera | None) -> None:
        self._doubted.clear()
        self._store(placed)
        self._change(is_other_camera=False, report=None)
        self._events.problem(_PLACEMENT, None)

    def see_through(self, camera: str, orientation: Orientation) -> None:
        if (placed := self.now.placed) and placed.camera:
            is_other = (placed.camera, placed.orientation) != (camera, orientation)
            if is_other != self.now.is_other_camera:
                self._change(is_other_camera=is_other)

    def follow(self, report: DesignReport | None, seconds: float) -> bool:
        """Returns whether the camera has just been found to be moved, which is news at most once in a print."""
        if report is not self.now.report:
            self._change(report=report)
        placed, state = self.now.placed, report and report.state
        self._moved_since = min(self._moved_since, seconds) if state == MOVED else math.inf
        if not (placed and (state == FOLLOWING if placed.is_moved else seconds - self._moved_since >= _MOVED_FOR)):
            return False
        self._store(replace(placed, is_moved=not placed.is_moved))
        is_news, self._was_moved = not (placed.is_moved or self._was_moved), True
        return is_news

    def count(self, identity: str) -> None:
        """This print has ended well."""
        placed, report = self.now.placed, self.now.report
        if placed and report and report.was_followed and not self.now.is_moved:
            self._store(replace(placed, followed=(*placed.followed, identity)[-_MOST_FOLLOWED:]))

    def discount(self, identity: str) -> None:
        """The owner has marked this print as failed."""
        if (placed := self.now.placed) and identity in placed.followed:
            self._store(replace(placed, followed=tuple(one for one in placed.followed if one != identity)))

    def doubt(self, alert: str, *, was_false: bool) -> None:
        """After a false alarm of its own, the check must earn its right to pause again."""
        if (placed := self.now.placed) is None:
            return
        if was_false:
            self._doubted.setdefault(alert, placed.followed)
            self._store(replace(placed, followed=()))
        elif before := self._doubted.pop(alert, ()):
            self._store(replace(placed, followed=(*before, *placed.followed)[-_MOST_FOLLOWED:]))
