"""Chooses the two operating points on printers that training never saw."""

from __future__ import annotations

import numpy as np
import torch

from edgeinfer.detect.alarm import DEFECT, Alarm
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.score_map import pool, probability
from edgeinfer.sources.opening import TIMELAPSE_SECONDS, replay
from edgeinfer.watch.spec import WatchSpec
from edgeinfer_export.con4vit.network import DETECTOR_INPUT, Detector
from edgeinfer_export.datasets import WholePrint

_FALSE_ALARM_RATE = 0.015
# In logits. A pause needs more than a warning does, and more than the worst healthy print has ever shown.
_LEAST_TO_PAUSE, _MARGIN = 0.5, 1.0


@torch.no_grad()
def centre_scores(network: Detector, healthy: list[np.ndarray]) -> None:
    """Shifts the network's output so that a score of 0.5 is passed by few healthy pictures."""
    logits = [pool(network(torch.from_numpy(DETECTOR_INPUT.prepare(rgb)))[0].numpy()) for rgb in healthy]
    network.encoder.shift(-max(float(np.quantile(logits, 1 - _FALSE_ALARM_RATE)), 0))


def alarm_thresholds(model: Model, healthy: list[WholePrint]) -> dict[str, float]:
    peak = max((_pausing_level(model, whole) for whole in healthy), default=0)
    return {"warn": 0.5, "defect": round(probability(max(peak + _MARGIN, _LEAST_TO_PAUSE)), 3)}


def _pausing_level(model: Model, whole: WholePrint) -> float:
    """The highest threshold, as a logit, at which this print would be paused."""
    frames = replay(whole.path, whole.seconds_per_frame or TIMELAPSE_SECONDS)
    timeline = [(seconds, model.predict(frame.rgb(model.input_size)).places) for _, seconds, frame in frames]
    for level in np.arange(6, -_MARGIN, -0.1):
        alarm = Alarm(WatchSpec(), {"warn": probability(min(level, 0)), "defect": probability(level)})
        if any(places is not None and alarm.update(seconds, places) == DEFECT for seconds, places in timeline):
            return float(level)
    return -_MARGIN
