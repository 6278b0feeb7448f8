"""Placing the camera from the page, and the lines that show how well it fits. Nothing here moves the printer."""

from __future__ import annotations

import contextlib
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from edgeinfer.design.camera import BEDS, DESCENDS, FIXED, MOVES_IN_Y, Placement
from edgeinfer.design.overlay import outlines
from edgeinfer.design.placing import MOST_TAPS, Tap, place_camera
from edgeinfer.design.report import PRINTS_TO_TRUST
from edgeinfer.detect import heatmap
from edgeinfer.errors import EdgeinferError, require_choice
from edgeinfer.records.placement import PlacedCamera
from edgeinfer.watch.arming import why_design_only_warns
from edgeinfer.watch.prints import PrintWatch
from edgeinfer.watch.snapshot import Snapshot

# Only the likeliest: an Ender-5 is cartesian and its bed descends, and a Voron 2 is a CoreXY whose bed stays.
_BEDS = {"cartesian": MOVES_IN_Y, "corexz": MOVES_IN_Y, "corexy": DESCENDS, "hybrid_corexy": DESCENDS, "delta": FIXED}
_SQUARES, _POINTS_A_LINE, _POST = 4, 9, 30.0  # of the grid that is drawn, and millimetres of its corner posts


class PlacingApi:
    def __init__(self, watch: PrintWatch) -> None:
        self._watch = watch
        self._drawn: tuple[object, list[Any]] = None, []

    def bed(self) -> dict[str, Any]:
        """What the printer tells, to start from."""
        told = None
        with contextlib.suppress(EdgeinferError):
            told = self._watch.command("bed")
        placed = self._watch.snapshot().expectation.placed
        moves = placed.placement.bed if placed else told and _BEDS.get(told.kinematics)
        return (asdict(told) if told else {}) | {"moves": moves}

    def describe(self, watch: Snapshot) -> dict[str, Any]:
        """For Live."""
        expected, status = watch.expectation, watch.status
        return {
            "is_placed": expected.placed is not None,
            "is_moved": expected.is_moved,
            "followed": len(expected.placed.followed) if expected.placed else 0,
            "needed": PRINTS_TO_TRUST,
            "only_warns": why_design_only_warns(expected),
            "is_pending": expected.is_pending,
            "trouble": expected.trouble,
            "state": expected.report and expected.report.state,
            "words": expected.report and expected.report.words,
            "head": status and status.head,
            "outlines": self._outlines_now(watch),
        }

    def _outlines_now(self, watch: Snapshot) -> list[Any]:
        """Drawn once for each frame, however many pages are open."""
        expected, view = watch.expectation, watch.cameras[0]
        if not (expected.design and expected.placement):
            return []
        if self._drawn[0] != (wanted := (view.taken_at, expected.design, expected.placement)):
            placement, status = (expected.report and expected.report.placement) or expected.placement, view.status
            position, head = (status.position, status.head) if status else (None, None)
            self._drawn = wanted, outlines(expected.design, placement, position, head, expected.skipped)
        return self._drawn[1]

    def preview(self, taps: Any, bed: str, bounds: Any, head: Any) -> dict[str, Any]:
        """Of these taps or, with none, of the stored placement. Nothing is stored."""
        watch, bounds = self._watch.snapshot(), _numbers(bounds, 4)
        placement = self._fitted(watch, taps, bed) if taps else watch.expectation.placement
        if placement is None:
            return {"grid": [], "outlines": []}
        design, status = watch.expectation.last_design, watch.cameras[0].status
        head, position = None if head is None else _numbers(head, 3), status.position if status else None
        can_draw = head is not None or placement.bed == FIXED or position is not None
        if head is None and design and position is not None:
            head = design.head_at(position).tolist()
        return {
            "error": placement.error,
            "grid": _grid(placement, bounds, head) if can_draw else [],
            "outlines": outlines(design, placement, position, head) if design and can_draw else [],
        }

    def place(self, taps: Any, bed: str) -> None:
        """Without taps, it removes the placement."""
        watch = self._watch.snapshot()
        if watch.spec.placement:
            raise EdgeinferError("this watch takes its placement from a file: start it without that, to place it here")
        view = watch.cameras[0]
        placed = None if taps is None else PlacedCamera(self._fitted(watch, taps, bed), view.name, view.orientation)
        self._watch.command("place", placed)

    def file(self) -> bytes:
        if (placed := self._watch.snapshot().expectation.placed) is None:
            raise EdgeinferError("the camera has not been placed")
        return json.dumps(placed.stored() | {"camera": ""}, indent=1).encode()

    @staticmethod
    def _fitted(watch: Snapshot, taps: Any, bed: str) -> Placement:
        require_choice("the bed", bed, BEDS)
        if not (isinstance(taps, list) and len(taps) <= MOST_TAPS and all(isinstance(tap, dict) for tap in taps)):
            raise EdgeinferError(f"give at most {MOST_TAPS} taps, as a list")
        if (view := watch.cameras[0]).frame is None:
            raise EdgeinferError("there is no picture yet")
        height, width = view.orientation.apply(view.frame.rgb(heatmap.showing_size)).shape[:2]
        checked = [
            Tap(
                _numbers(tap.get("point"), 3),
                _numbers(tap.get("seen"), 2),
                _numbers(tap["head"], 3) if tap.get("head") else None,
            )
            for tap in taps
        ]
        return place_camera(checked, width / height, bed)


def _numbers(given: Any, count: int) -> list[float]:
    is_list = isinstance(given, list) and len(given) == count
    if not (is_list and all(type(one) in (int, float) and abs(one) < 5000 for one in given)):
        raise EdgeinferError("a position must be given in millimetres, and be under 5,000")
    return [float(one) for one in given]


def _grid(placement: Placement, bounds: list[float], head: list[float] | None) -> list[list[list[float]]]:
    """Lines on the bed, and a post at each corner."""
    (left, front, right, back), along = bounds, np.linspace(0, 1, _POINTS_A_LINE)[:, None]
    ends: list[Any] = [((x, front, 0), (x, back, 0)) for x in np.linspace(left, right, _SQUARES + 1)]
    ends += [((left, y, 0), (right, y, 0)) for y in np.linspace(front, back, _SQUARES + 1)]
    ends += [((x, y, 0), (x, y, _POST)) for x in (left, right) for y in (front, back)]
    lines = (placement.project(np.add(start, along * np.subtract(end, start)), head) for start, end in ends)
    return [line[np.isfinite(line).all(1)].round(4).tolist() for line in lines]
