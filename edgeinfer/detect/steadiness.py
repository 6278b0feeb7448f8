"""Whether the camera still shows the scene that it did: not bumped, covered, or under quite another light."""

from __future__ import annotations

from collections import deque

import numpy as np

from edgeinfer.detect.material import gains

_KEPT, _LEAST_KEPT = 30, 3
_LIGHT_JUMP = 0.35  # in log gain, of any channel
_LEAST_CHANGE, _TIMES_USUAL = 0.03, 3.0


class Steadiness:
    def __init__(self) -> None:
        self._thumbnails: deque[np.ndarray] = deque(maxlen=_KEPT)
        self._changes: deque[float] = deque(maxlen=_KEPT)

    def is_steady(self, thumbnail: np.ndarray) -> bool:
        """Against the likest of the recent steady views, by most of the picture, so that the head does not count."""
        if self._thumbnails:
            light = gains(thumbnail, self._thumbnails[-1])
            earlier = np.array(self._thumbnails).sum(3) + 60
            ratios = np.log(earlier / (thumbnail.sum(2) + 60)).reshape(len(earlier), -1)
            change = float(np.quantile(np.abs(ratios - np.median(ratios, 1, keepdims=True)), 0.7, 1).min())
            if len(self._changes) >= _LEAST_KEPT:
                most = max(_LEAST_CHANGE, _TIMES_USUAL * float(np.median(self._changes)))
                if change > most or np.abs(np.log(light)).max() > _LIGHT_JUMP:
                    return False
            self._changes.append(change)
        self._thumbnails.append(thumbnail)
        return True
