"""Fits a camera to the owner's taps on its picture."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeinfer.design import camera
from edgeinfer.design.camera import BEDS, PLACE, POSE_STEPS, Head, Placement, axes, carried, seen_from, sides
from edgeinfer.errors import EdgeinferError, require_choice, require_range

LEAST_TAPS, MOST_TAPS = 4, 40
_TAP_ERROR, _MOST_ERROR = 0.006, 0.025  # of the picture's longer side
# Most webcams see 55 to 90 degrees, and a picture that is shown is about upright.
_USUAL = {camera.LOG_FOCAL: (np.log(0.8), 0.3), camera.BARREL: (0.08, 0.15)}
_STEPS = 40


class Tap(NamedTuple):
    point: Sequence[float]
    """X, Y and Z on the bed: a corner, or the nozzle."""
    seen: Sequence[float]
    """Shares of the shown picture's width and height."""
    head: Head = None
    """Where the nozzle was meanwhile. Only a fixed bed can do without it."""


def place_camera(taps: Sequence[Tap], aspect: float, bed: str = camera.FIXED) -> Placement:
    require_choice("the bed", bed, BEDS)
    require_range("the picture's width over its height", aspect, 0.1, 10)
    points, seen = _checked(taps, aspect, bed)
    pose, error, covariance = _fit(points, seen)
    if error > _MOST_ERROR or not _is_possible(pose, points):
        raise EdgeinferError(_why_not(points, seen))
    return Placement(pose, covariance, aspect, bed, error)


def _checked(taps: Sequence[Tap], aspect: float, bed: str) -> tuple[np.ndarray, np.ndarray]:
    if not LEAST_TAPS <= len(taps) <= MOST_TAPS:
        raise EdgeinferError(f"there are {len(taps)} taps, and placing the camera takes {LEAST_TAPS} to {MOST_TAPS}")
    if bed != camera.FIXED and any(tap[2] is None for tap in taps):
        raise EdgeinferError("this bed moves, so each tap needs the nozzle's position: home the printer, and tap again")
    try:
        points = np.array([np.array(tap[0], float).reshape(3) - carried(bed, tap[2]) for tap in taps])
        seen = np.array([tap[1] for tap in taps], float).reshape(len(taps), 2)
    except (TypeError, ValueError, OverflowError) as error:
        raise EdgeinferError("a tap needs X, Y and Z in millimetres, and a place in the picture") from error
    if not ((np.abs(points) < 5000).all() and (np.abs(seen - 0.5) <= 0.5).all()):
        raise EdgeinferError("a tap lies outside the picture, or its position is beyond any printer's")
    seen = (seen - 0.5) * sides(aspect)
    if len(np.unique(points.round(), axis=0)) < LEAST_TAPS:
        raise EdgeinferError(f"some taps are of the same position: it takes {LEAST_TAPS} different ones")
    if (spread := _spread(points))[1] < max(2.0, 0.08 * spread[0]):
        hint = "raise the nozzle for two of them" if bed == camera.MOVES_IN_Y else "add one that is well off that line"
        raise EdgeinferError(f"the tapped positions lie on one line, which leaves the camera's place open: {hint}")
    if (spread := _spread(seen))[0] < 0.04:
        raise EdgeinferError("the taps lie too close together in the picture: choose positions that are further apart")
    if spread[1] < 0.008:
        raise EdgeinferError("the camera sees these positions edge on: add two taps at another height")
    return points, seen


def _spread(rows: np.ndarray) -> np.ndarray:
    return np.linalg.svd(rows - rows.mean(0), compute_uv=False) / np.sqrt(len(rows))


def _is_possible(pose: np.ndarray, points: np.ndarray) -> bool:
    """Taps in a mirrored order fit well, from under the bed."""
    is_above = pose[PLACE][2] > points[:, 2].min() - 10
    return bool(is_above and seen_from(pose, points)[1].min() > 10 and abs(pose[camera.LOG_FOCAL]) < 1.6)


def _why_not(points: np.ndarray, seen: np.ndarray) -> str:
    def fits(points: np.ndarray, seen: np.ndarray) -> bool:
        pose, error, _ = _fit(points, seen)
        return error < _MOST_ERROR / 2 and _is_possible(pose, points)

    if fits(points, seen * (-1, 1)):
        return "the taps fit only a mirrored picture: left and right are swapped, or the camera's picture is flipped"
    if LEAST_TAPS + 1 < len(points) <= 10:
        odd = [at for at in range(len(points)) if fits(np.delete(points, at, 0), np.delete(seen, at, 0))]
        if len(odd) == 1:
            return f"tap {odd[0] + 1} does not fit the others: tap it again"
    return "no camera could see these positions at those places: check their order, the bed's size and how it moves"


def _fit(points: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Levenberg and Marquardt's method, from all round the bed at once."""

    def misfits(poses: np.ndarray) -> np.ndarray:
        off = (seen_from(poses, points)[0] - seen).reshape(len(poses), -1) / _TAP_ERROR
        odd = [(poses[:, at] - usual) / spread for at, (usual, spread) in _USUAL.items()]
        return np.column_stack([off, *odd, np.sin(poses[:, camera.ROLL] / 2)])

    starts = itertools.product(np.arange(8) * np.pi / 4, (0.2, 1.0), (0, np.pi))
    poses = np.array([(*angles, 0, 0, 0, *(usual for usual, _ in _USUAL.values())) for angles in starts])
    distance = max(0.8 * _spread(points)[0] / _spread(seen)[0], 2.5 * _spread(points)[0])
    poses[:, PLACE] = points.mean(0) - distance * axes(poses)[:, 2]
    damping, now = np.full(len(poses), 1e-2), misfits(poses)
    for _ in range(_STEPS):
        nudged = misfits((poses[:, None] + np.diag(POSE_STEPS)).reshape(-1, 8)).reshape(len(poses), 8, -1)
        slopes = (nudged - now[:, None]) / POSE_STEPS[:, None]
        normal = slopes @ slopes.swapaxes(1, 2) + 1e-9 * np.eye(8)
        tried = (
            poses - np.linalg.solve(normal * (1 + damping[:, None, None] * np.eye(8)), slopes @ now[..., None])[..., 0]
        )
        tried[:, camera.LOG_FOCAL] = tried[:, camera.LOG_FOCAL].clip(-3, 3)
        then = misfits(tried)
        is_better = (then**2).sum(1) < (now**2).sum(1)
        poses[is_better], now[is_better] = tried[is_better], then[is_better]
        damping = np.where(is_better, damping / 5, damping * 4).clip(1e-9)
    best = int(np.argmin((now**2).sum(1) + [0 if _is_possible(pose, points) else 12 for pose in poses]))
    # Six of the numbers are spent on the camera's place and aim. A strange lens counts as an error too.
    error = _TAP_ERROR * float(np.sqrt((now[best] ** 2).sum() / (seen.size - 5)))
    covariance = np.linalg.inv(normal[best] + np.diag([1, 1, 1, 1e-6, 1e-6, 1e-6, 0, 0]))
    return poses[best], error, covariance * max(1, error / _TAP_ERROR) ** 2
