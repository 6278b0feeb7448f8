"""The detector's two looks. Each gathers its own evidence, so neither has a veto."""

from __future__ import annotations

import math
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.detect import areas, background, cadence
from edgeinfer.detect.check import DETECTOR, Check, Finding, Scene, operating_points
from edgeinfer.detect.choosing import PatchChoice
from edgeinfer.detect.stillness import Stillness
from edgeinfer.runtime.model import DEFECT, Model, ranking_in
from edgeinfer.runtime.patches import UNSEEN_LOGIT, Patches
from edgeinfer.runtime.score_map import logit_of, pool, regridded, stretched
from edgeinfer.sources.view import Box

TAUGHT, GLARE = "taught", "glare"
REASON = "something like a failed print"
# In glare only the edges and scratches of things are left, which look like strands: most of all to the second look.
_GLARE_DISCOUNT = 2.0  # logits, from the first look
_GLARE = "much of the picture is white, so only a large failure would be caught: lower the exposure"
# Infill, a wire lattice or a cable hovers at a look's threshold, and a failure goes well past it. So a pause takes
# these many logits more: once, and for the second look throughout, where a place has not changed.
_PLAIN_MARGIN, _STILL_MARGIN = 1.5, 1.0
_NOISE, _SAME_FOR = 16, 10.0  # levels by which a still picture may differ, and seconds for which its scores stand
_PASSES_TO_TAKE_STOCK = 3
Outputs = dict[str, np.ndarray]


class Look(Check):
    is_look = True

    def _finding(self, scene: Scene, model: Model, outputs: Outputs, part: Box) -> Finding:
        """From `part` of the camera's picture, over all of the picture as it is shown."""
        spec, models = scene.situation.spec, scene.situation.models
        score = model.interpret(outputs).scores[DEFECT]  # refuses scores that are not numbers
        placed = {
            role: _placed(outputs[role][0, 0], scene, part) for role in outputs.keys() & {"places", "base_places"}
        }
        places = placed["places"] if placed else np.full((1, 1), logit_of(score))
        untaught = placed.get("base_places", places)
        places = np.minimum(places, untaught) if models.cautious else places
        zero, to_defect = operating_points(model.thresholds, spec.sensitivity)
        why = GLARE if scene.has_glare else TAUGHT if "base_places" in outputs else None
        logits, doubted = places - zero - _GLARE_DISCOUNT * scene.has_glare, (why, untaught - zero) if why else None
        may_pause = models.detector_may_pause
        return Finding(self.name, DETECTOR, logits, to_defect, spec.hold, REASON, may_pause, places, doubted)


def _placed(score_map: np.ndarray, scene: Scene, part: Box) -> np.ndarray:
    spec, to_view = scene.situation.spec, scene.orientation.to_view
    if spec.area is None and not spec.ignore:
        return score_map
    whole = areas.in_whole_picture(score_map, to_view(part))
    return areas.masked(whole, spec.area and to_view(spec.area), [to_view(box) for box in spec.ignore])


class FirstLook(Look):
    name = "first look"

    def __init__(self) -> None:
        self._judged: tuple[Model, np.ndarray, float] | None = None
        self._outputs: Outputs = {}

    def look(self, scene: Scene) -> Finding:
        model, rgb = scene.situation.models.detector, scene.orientation.apply(scene.rgb)
        if not self._has_judged(model, rgb, scene.seconds):
            outputs = model.run(model.prepare(rgb))
            self._outputs = {role: value for role, value in outputs.items() if role != "features"}
            self._judged = model, rgb, scene.seconds
        if model.second_look:
            scene.rankings.append(ranking_in(self._outputs))
        finding = self._finding(scene, model, self._outputs, areas.WHOLE)
        is_backstop = model.second_look is not None and model.second_look.patches is not None and not scene.has_glare
        return replace(finding, plain=finding.to_defect + _PLAIN_MARGIN) if is_backstop else finding

    def _has_judged(self, model: Model, rgb: np.ndarray, seconds: float) -> bool:
        """Whether the picture differs only by its noise from the last that the network saw, as while the bed heats."""
        if self._judged is None:
            return False
        by, before, at = self._judged
        if by is not model or before.shape != rgb.shape or not 0 <= seconds - at < _SAME_FOR:
            return False
        pairs = (before[::8], rgb[::8]), (before, rgb)  # a few rows settle it whenever the head has moved
        return all((np.maximum(*pair) - np.minimum(*pair)).max() <= _NOISE for pair in pairs)


@dataclass(frozen=True)
class _Asked:
    """A second look that is under way. It gives a finding, and the processor's time for it."""

    answer: Future[tuple[Finding, float]]
    seconds: float
    model: Model


class SecondLook(Look):
    name = "second look"

    def __init__(self) -> None:
        self._cadence, self._stillness = cadence.Cadence(), Stillness()
        self._choice: PatchChoice | None = None
        self._asked: _Asked | None = None
        self._last: float | None = None

    def look(self, scene: Scene) -> Finding | None:
        situation, model = scene.situation, scene.situation.models.detector.second_look
        if model is None or scene.has_glare:
            self.trouble, self._asked = _GLARE if scene.has_glare else None, None
            return None
        is_first, gap = self._last is None, cadence.SECONDS if self._last is None else scene.seconds - self._last
        self._last = scene.seconds
        if scene.is_fresh_start or (is_first and situation.awaits_extrusion):
            # What is seen now is ignored from now on, so this look is wider, and cannot wait for its turn.
            self._asked = None
            self._cadence.look_now(scene.seconds)
            return self._timed(scene, model, _PASSES_TO_TAKE_STOCK)[0]
        if self._asked and self._asked.model is not model:
            self._asked = None
        finding = self._answered(scene, 0)
        if not (finding or self._asked) and self._cadence.is_due(
            scene.seconds, hurry=situation.hurry, stretch=scene.stretch or 1, hold=situation.spec.hold
        ):
            self._ask(scene, model)
            if is_first and scene.stretch is not None:
                self._cadence.stagger()
            finding = self._answered(scene, gap)
        waiting = scene.seconds - self._asked.seconds if self._asked else 0
        self.trouble = cadence.SLOW if self._cadence.is_slow(scene.stretch or 1, waiting) else None
        return finding

    def _ask(self, scene: Scene, model: Model) -> None:
        if scene.stretch is None:  # a replay must always end the same, whatever the host
            answer: Future[tuple[Finding, float]] = Future()
            answer.set_result((self._timed(scene, model)[0], scene.situation.spec.look_seconds or 0))
        else:
            answer = background.POOL.submit(self._timed, scene, model)
            # With frames far apart, the next one would bring the answer much too late.
            if (interval := scene.situation.spec.interval) >= cadence.SECONDS / 2:
                wait([answer], interval / 4)
        self._asked = _Asked(answer, scene.seconds, model)

    def _answered(self, scene: Scene, gap: float) -> Finding | None:
        """In a replay, an answer that would come within `gap` belongs to this frame, which stands for that time."""
        asked = self._asked
        if asked is None or not asked.answer.done():
            return None
        self._asked, waited = None, scene.seconds - asked.seconds
        finding, cost = asked.answer.result()
        if scene.stretch is None and cost > waited + gap:
            self._asked = asked
            return None
        self._cadence.note(cost, min(waited, cost) if scene.stretch is None else waited)
        return finding

    def _timed(self, scene: Scene, model: Model, passes: int = 1) -> tuple[Finding, float]:
        started, spec = time.thread_time(), scene.situation.spec
        part = areas.close_up(spec.area)
        across, down = part.right - part.left, part.bottom - part.top

        def size_for(height: int, width: int) -> tuple[int, int]:
            rows, columns = model.input_size(math.ceil(height * down), math.ceil(width * across))
            return round(rows / down), round(columns / across)

        rgb = areas.painted_over(scene.frame.rgb(size_for), spec.ignore)
        rgb = scene.orientation.apply(rgb[areas.window(part, rgb.shape)])
        if model.patches is None:
            outputs = model.run(model.prepare(rgb))
        else:
            choice = self._choice_for(scene, model.patches, rgb, part)
            grid, shown = choice.watched.shape, scene.orientation.to_view(part)
            ranking = np.sum([areas.within(one, shown, grid, stretched) for one in scene.rankings], 0)
            levels = regridded(rgb[..., 1], (3 * grid[0], 3 * grid[1])).reshape(grid[0], 3, -1, 3).mean((1, 3))
            in_job = areas.within(areas.covered(scene.job_area, grid), shown, grid, regridded)
            outputs = model.look_at(rgb, choice.passes(ranking, levels, passes, in_job))
            choice.learn(ranking_in(outputs))
        finding = self._finding(scene, model, outputs, part)
        return self._wary(scene, finding) if model.patches else finding, time.thread_time() - started

    def _wary(self, scene: Scene, finding: Finding) -> Finding:
        """A look at patches has no view of the room, by which to tell that a loop lies far behind the printer."""
        rgb, logits, to_defect = scene.orientation.apply(scene.rgb), finding.logits, finding.to_defect
        if pool(logits) >= to_defect:
            is_still = self._stillness.unchanged(rgb, scene.seconds, logits.shape)
            to_defect += _STILL_MARGIN * (pool(np.where(is_still, UNSEEN_LOGIT, logits)) < 0)
        self._stillness.remember(rgb, scene.seconds)
        return replace(finding, to_defect=to_defect, plain=finding.to_defect + _PLAIN_MARGIN)

    def _choice_for(self, scene: Scene, patches: Patches, rgb: np.ndarray, part: Box) -> PatchChoice:
        grid = patches.grid_for(*rgb.shape[:2])
        placed = _placed(np.zeros(grid), scene, part)
        watched = areas.within(placed, scene.orientation.to_view(part), grid, regridded) == 0
        if self._choice is None or not np.array_equal(self._choice.watched, watched):
            self._choice = PatchChoice(patches, watched)
        self._choice.patches = patches
        return self._choice
