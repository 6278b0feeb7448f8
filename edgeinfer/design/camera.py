"""Where a camera stands, and where in its picture a point of the bed appears."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeinfer.errors import EdgeinferError

FIXED, MOVES_IN_Y, DESCENDS = BEDS = ("fixed", "moves-in-y", "descends")
Head = Sequence[float] | np.ndarray | None
"""X, Y and Z of the nozzle, as G-code counts them."""
# The values of a pose: three angles in radians, the camera's place in mm, and its lens.
PAN, TILT, ROLL, PLACE, LOG_FOCAL, BARREL = 0, 1, 2, slice(3, 6), 6, 7
POSE_STEPS = np.array([1e-4] * 3 + [1e-2] * 3 + [1e-4] * 2)  # for derivatives
_NEAREST = 5.0  # mm


@dataclass(frozen=True, eq=False)
class Placement:
    """Places in the picture are shares of its width and height, as it is shown."""

    pose: np.ndarray
    covariance: np.ndarray = field(repr=False)
    aspect: float
    """The picture's width over its height."""
    bed: str = FIXED
    error: float = 0.0
    """How far the taps lay from the fit, as a share of the picture's longer side."""

    def project(self, points: Any, head: Head = None) -> np.ndarray:
        """Rows of X, Y and Z on the bed, while the nozzle is at `head`. NaN for what is behind the camera."""
        xy, depth = seen_from(self.pose, np.reshape(points, (-1, 3)).astype(float) - carried(self.bed, head))
        return np.where(depth[..., None] > _NEAREST, xy / sides(self.aspect) + 0.5, np.nan)

    def as_dict(self) -> dict[str, Any]:
        arrays = {"pose": self.pose.tolist(), "covariance": self.covariance.tolist()}
        return {**arrays, "aspect": self.aspect, "bed": self.bed, "error": self.error}

    @classmethod
    def from_dict(cls, stored: Any) -> Placement:
        try:
            pose, covariance = (np.array(stored[name], float) for name in ("pose", "covariance"))
            one = cls(
                pose.reshape(8),
                covariance.reshape(8, 8),
                float(stored["aspect"]),
                stored["bed"],
                float(stored["error"]),
            )
            if (
                np.isfinite([*one.pose, *covariance.ravel(), one.error]).all()
                and 0.1 < one.aspect < 10
                and one.bed in BEDS
            ):
                return one
        except (TypeError, ValueError, KeyError, IndexError, OverflowError):
            pass
        raise EdgeinferError("the camera's stored placement is damaged: place the camera again")


def carried(bed: str, head: Head) -> np.ndarray:
    """What to take from a point of the bed, to have it in the camera's surroundings."""
    moves = np.array([0, bed == MOVES_IN_Y, bed == DESCENDS], float)
    return moves * (0 if head is None else np.asarray(head, float))


def sides(aspect: float) -> np.ndarray:
    """The picture's width and height, in times its longer side."""
    return np.array([min(1, aspect), min(1, 1 / aspect)])


def axes(pose: np.ndarray) -> np.ndarray:
    """Rows: right, down and forward. With no pan or tilt, the camera looks along Y. There may be many poses."""
    (cp, ct, cr), (sp, st, sr) = np.cos(pose[..., :3]).T, np.sin(pose[..., :3]).T
    right, down = np.array([cp, sp, 0 * cp]), np.array([sp * st, -cp * st, -ct])
    rows = np.array([cr * right + sr * down, cr * down - sr * right, [-sp * ct, cp * ct, -st]])
    return rows.T.swapaxes(-1, -2)


def seen_from(pose: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places from the picture's middle, in times its longer side, and depths. There may be many poses."""
    kind = points.dtype
    turned = axes(pose)
    # With a row for each axis, since NumPy is slow along rows of three.
    seen = turned.astype(kind) @ points.swapaxes(-1, -2) - (turned @ pose[..., PLACE, None]).astype(kind)
    depth = seen[..., 2, :]
    xy = (
        seen[..., :2, :] * (np.exp(pose[..., LOG_FOCAL, None]).astype(kind) / np.maximum(depth, _NEAREST))[..., None, :]
    )
    # Unlike a polynomial, this never folds what is far outside back into the picture.
    bent = 1 + 2 * pose[..., BARREL, None].astype(kind) * (xy[..., 0, :] ** 2 + xy[..., 1, :] ** 2)
    return (xy / np.sqrt(np.maximum(bent, 0.3))[..., None, :]).swapaxes(-1, -2), depth
