import numpy as np
import pytest
from PIL import Image, ImageFilter

from edgeinfer.detect.conditions import Conditions
from edgeinfer.detect.material import THUMBNAIL, resampled
from tests.support.growing import growing

CHANGES = {
    "dimmer": lambda rgb: rgb * 0.78,
    "warmer": lambda rgb: rgb * (1.2, 1, 0.8),
    "noisier": lambda rgb: rgb + np.random.default_rng(0).normal(0, 7, rgb.shape),
    "softer": lambda rgb: np.asarray(Image.fromarray(rgb).filter(ImageFilter.GaussianBlur(1.5))),
    "nudged": lambda rgb: np.roll(rgb, 4, 1),
}


def changed(change, frames, part_matches=False):
    """After each frame from the 15th, from which the change applies."""
    conditions, found = Conditions(), []
    for at, rgb in enumerate(growing(15 + frames)):
        shown = rgb if at < 15 else np.clip(change(rgb), 0, 255).astype(np.uint8)
        conditions.observe(shown, resampled(shown, THUMBNAIL), part_matches=at < 15 or part_matches)
        found.append(conditions.have_changed)
    return found[15:]


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_known_by_the_third_look_and_for_as_long_as_the_part_departs(change):
    assert all(changed(change, 25)[2:])


def test_a_part_and_a_head_that_move_are_no_change():
    assert not any(changed(lambda rgb: rgb, 25))


def test_a_change_under_which_the_part_keeps_matching_becomes_the_usual():
    found = changed(CHANGES["dimmer"], 30, part_matches=True)
    assert (found[12], found[-1]) == (True, False)
