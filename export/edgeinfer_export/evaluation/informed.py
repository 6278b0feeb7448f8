"""A replay that knows what a watch would have fetched or been told: the job's design, and where the camera stands."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from edgeinfer.detect.check import Models, Situation
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.watch.episode import Episode
from edgeinfer_export.evaluation.replay import Replay

AnyReplay = TypeVar("AnyReplay", bound=Replay)


class _InformedEpisode(Episode):
    def __init__(self, facts: dict[str, Any]) -> None:
        super().__init__()
        self.facts = facts

    def situation(self, spec: WatchSpec, models: Models) -> Situation:
        return replace(super().situation(spec, models), **self.facts)


def informed(replay: AnyReplay, **facts: Any) -> AnyReplay:
    """The facts are fields of a `Situation`."""
    replay.episode = _InformedEpisode(facts)
    return replay
