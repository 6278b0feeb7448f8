"""Where the second look is sent, with a second look that is always right."""

import numpy as np
import pytest

from edgeinfer.detect.choosing import PatchChoice
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.patches import UNSEEN_LOGIT, Patches

GRID = (25, 45)
PATCHES = Patches(ImageInput("image", 350, 630, 14), 4, 7, np.zeros((2, 2, 1)))


class View:
    def __init__(self, seed, watched=None):
        self.rng = np.random.default_rng(seed)
        self.ranking, self.levels = self.rng.normal(-5, 0.7, GRID), np.full(GRID, 100.0)
        self.strands = np.zeros(GRID, bool)
        self.choice = PatchChoice(PATCHES, np.ones(GRID, bool) if watched is None else watched)

    def look(self, passes=1):
        cells = np.concatenate(self.choice.passes(self.ranking + self.rng.normal(0, 0.3, GRID), self.levels, passes))
        seen = np.zeros(GRID, bool)
        seen[tuple(cells.T)] = True
        assert seen.sum() == 112 * passes
        self.choice.learn(np.where(seen, np.where(self.strands, 4, -5), UNSEEN_LOGIT))
        return seen

    def sightings(self, place, looks):
        return [self.look()[place].sum() >= 3 for _ in range(looks)]

    def small_tangle(self):
        top, left = self.rng.integers((0, 28), (22, 42))
        self.strands[place := np.s_[top : top + 3, left : left + 3]] = True
        return place


@pytest.mark.parametrize("seed", range(5))
def test_a_tangle_that_the_first_look_ranks_last_is_found_by_its_change_and_then_followed(seed):
    view = View(seed)
    view.sightings(np.s_[:], 30)
    place = view.small_tangle()
    view.ranking[place], view.levels[place] = -6, 160
    assert all(view.sightings(place, 30)[6:])


@pytest.mark.parametrize("seed", range(3))
def test_every_place_gets_a_turn_within_twenty_minutes(seed):
    view = View(seed)
    view.ranking[:, :20] += 3
    assert np.any([view.look() for _ in range(120)], 0).mean() > 0.98


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("old", ["one large tangle", "many cables"])
def test_what_is_being_ignored_does_not_hide_a_new_failure(seed, old):
    view = View(seed)
    if old == "one large tangle":
        view.strands[2:22, 2:22] = True
    else:
        view.strands[:, :24] = np.outer(np.arange(25) % 8 < 3, np.arange(24) % 8 < 3)
    view.ranking[view.strands] = 3
    view.sightings(np.s_[:], 30)
    view.ranking[place := view.small_tangle()] = -2
    assert all(view.sightings(place, 12)[1:])


def test_a_tangle_that_the_head_hides_for_a_look_is_not_lost():
    view = View(0)
    view.ranking[place := view.small_tangle()] = 0
    view.look()
    view.ranking[place], view.strands[place] = -5, False
    assert view.sightings(place, 2) == [True, True]


def test_no_block_is_spent_outside_the_print_area():
    watched = np.zeros(GRID, bool)
    watched[:, 20:] = True
    view = View(0, watched)
    view.ranking[:, :20] = 5
    assert not any(view.look(passes)[:, :20].any() for passes in (1, 1, 3, 1))


def test_where_the_g_code_puts_the_print_comes_first_but_a_plain_tangle_elsewhere_is_still_seen():
    view, in_job = View(0), np.zeros(GRID, bool)
    in_job[8:20, 4:18] = True
    view.ranking[place := view.small_tangle()] = 0
    seen = np.zeros(GRID, bool)
    seen[tuple(view.choice.passes(view.ranking, view.levels, in_job=in_job)[0].T)] = True
    assert seen[place].sum() >= 6 and seen[in_job].sum() >= 64
