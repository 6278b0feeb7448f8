"""Ready-made rendered footage, from scenes that training never draws."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edgeinfer_export.render.scene import Print

FIRST_UNSEEN_SEED = 1_000_000
SHOWCASE_FRAMES, SHOWCASE_ONSET = 60, 30
_SHOWCASE_SEED = FIRST_UNSEEN_SEED + 2


def showcase(fails: bool = True, size: tuple[int, int] = (480, 360)) -> Iterator[np.ndarray]:
    scene = Print(
        _SHOWCASE_SEED, fault="spaghetti" if fails else None, onset=SHOWCASE_ONSET / SHOWCASE_FRAMES, size=size
    )
    return (scene.webcam_frame((frame + 0.5) / SHOWCASE_FRAMES) for frame in range(SHOWCASE_FRAMES))
