"""Chooses a look's two operating points on printers that training never saw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np

from edgeinfer.detect.check import DETECTOR, Finding, Models, Situation
from edgeinfer.detect.judge import Judge, Verdict
from edgeinfer.detect.looks import FirstLook, SecondLook
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile
from edgeinfer.runtime.score_map import pool, probability
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.opening import TIMELAPSE_SECONDS, replay
from edgeinfer_export.datasets import Still, WholePrint
from edgeinfer_export.evaluation.replay import CheckReplay

Timeline = list[tuple[float, np.ndarray]]
_FALSE_ALARM_RATE = 0.015
# In logits. A pause needs more than a warning does, and more than the worst healthy print has ever shown.
_LEAST_TO_PAUSE, _MARGIN = 0.5, 1.0
# The first debris often shows before a failure's stated onset, so its last frames before that need no such margin.
_MARGIN_BEFORE_ONSET, _FRAMES_IN_DOUBT = 0.1, 6


def healthy_frames(dev: list[Still]) -> list[Still]:
    """Posed photographs are easier than a webcam's frames, and would flatter the false-alarm rate."""
    sound = [still for still in dev if not still.defect]
    return [still for still in sound if still.view != "photo"] or sound


def centring(healthy: Iterable[np.ndarray]) -> float:
    """From score maps, the shift of the logits after which few healthy pictures pass a score of 0.5."""
    return -max(float(np.quantile([pool(score_map) for score_map in healthy], 1 - _FALSE_ALARM_RATE)), 0)


def set_thresholds(file: ModelFile, prints: list[WholePrint]) -> None:
    """For each of its looks, from the score maps that a watch gets of these prints."""
    model, sound = Model(file), [whole for whole in prints if not whole.defect or whole.onset_frame]
    timelines = [timelines_of(model, whole, whole.onset_frame if whole.defect else None) for whole in sound]
    for name, look in ((FirstLook.name, file.manifest), (SecondLook.name, file.manifest.get(SECOND_LOOK, {}))):
        levels = []
        for whole, maps in zip(sound, timelines, strict=True):
            if whole.defect and maps[name]:
                levels.append(pausing_level(maps[name]) + _MARGIN_BEFORE_ONSET)
            if healthy := maps[name][: -_FRAMES_IN_DOUBT if whole.defect else None]:
                levels.append(pausing_level(healthy) + _MARGIN)
        level = max([*levels, _LEAST_TO_PAUSE]) if levels else _MARGIN
        look["thresholds"] = {"warn": 0.5, "defect": round(probability(level), 3)}


def timelines_of(model: Model, whole: WholePrint, frames: int | None = None) -> dict[str, Timeline]:
    judge, situation = Judge(only_looks=True), Situation(WatchSpec(), Models(model))
    timelines: dict[str, Timeline] = defaultdict(list)
    for _, seconds, frame in islice(replay(whole.path, whole.seconds_per_frame or TIMELAPSE_SECONDS), frames):
        for finding in judge.judge(frame, seconds, situation).findings:
            assert finding.places is not None
            timelines[finding.check].append((seconds, finding.places))
    return timelines


def pausing_level(timeline: Timeline) -> float:
    """The highest threshold, as a logit, at which these score maps would pause a print."""
    for level in np.arange(round(max(pool(score_map) for _, score_map in timeline), 1), -_MARGIN, -0.1):
        watch, zero = CheckReplay(), min(level, 0)
        for seconds, score_map in timeline:
            finding = Finding("look", DETECTOR, score_map - zero, level - zero, WatchSpec.hold, "", may_pause=True)
            watch.take(seconds, Verdict(findings=[finding]))
            if watch.episode.is_failing:
                return float(level)
    return -_MARGIN
