import numpy as np
import pytest
from edgeinfer_export.evaluation.replay import Replay

from edgeinfer.detect import looks
from edgeinfer.detect.check import Models
from edgeinfer.detect.stillness import Stillness
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.patches import UNSEEN_LOGIT
from edgeinfer.sources.frames import Frame

GRID, PLACE = (29, 39), np.s_[12:15, 18:21]


def seen(rgb, rng, exposure=1.0):
    return np.clip(rgb * exposure + rng.normal(0, 1.5, rgb.shape), 0, 255).astype(np.uint8)


def with_loops(rgb, seed):
    rgb = rgb.copy()
    rgb[96:128, 144:176] = np.random.default_rng(seed).integers(0, 256, (8, 8, 1)).repeat(4, 0).repeat(4, 1)
    return rgb


def test_a_place_is_still_through_a_change_of_exposure_and_a_passing_head_and_new_for_some_minutes(footage):
    rng, stillness, room = np.random.default_rng(0), Stillness(), with_loops(footage.frames[0], 0)
    for minute in range(5):
        stillness.remember(seen(with_loops(room, minute % 2 * minute), rng), 60 * minute)
    assert stillness.unchanged(seen(room, rng, 0.6), 300, GRID)[PLACE].all()
    fallen, is_still = with_loops(room, 9), []
    for seconds in range(300, 500, 10):
        is_still.append(stillness.unchanged(seen(fallen, rng), seconds, GRID)[PLACE].any())
        stillness.remember(seen(fallen, rng), seconds)
    assert is_still == [False] * 15 + [True] * 5


@pytest.mark.parametrize(
    ("logit", "peak", "is_new", "worst"),
    [(1, 2.5, False, "warning"), (1, 2.5, True, "defect"), (1, 1.8, True, "warning"), (2.5, 2.5, False, "defect")],
)
def test_what_is_faint_pauses_only_if_it_is_new_and_was_once_plain(
    both_looks, footage, monkeypatch, logit, peak, is_new, worst
):
    places, rng, watch = np.full((1, 1, *GRID), UNSEEN_LOGIT), np.random.default_rng(0), Replay(Models(both_looks))
    monkeypatch.setattr(Model, "look_at", lambda *_: {"places": places.copy()})
    monkeypatch.setattr(looks.FirstLook, "look", lambda _, scene: scene.rankings.append(np.zeros(GRID)))
    alerts = []
    for seconds in range(0, 400, 10):
        is_there = seconds >= 200 or not is_new
        places[0, 0][PLACE] = (peak if seconds == 220 else logit) if is_there else -5
        alerts.append(watch.see(Frame(seen(with_loops(footage.frames[0], int(is_there)), rng)), seconds))
    assert [alert.level for alert in alerts if alert][-1] == worst
