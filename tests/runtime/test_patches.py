"""The input of a look at chosen patches."""

import numpy as np
import pytest
from PIL import Image

from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.light import Illumination
from edgeinfer.runtime.patches import UNSEEN_LOGIT, Patches, neighbours, on_grid

PATCHES = Patches(ImageInput("image", 350, 630, 14), 4, 7, np.zeros((2, 2, 1)))


@pytest.mark.parametrize("size", [(720, 1280), (640, 480), (90, 120), (40, 2000), (1, 1)])
def test_any_picture_gives_the_blocks_of_its_resized_self(size):
    rng = np.random.default_rng(size)
    rgb = rng.integers(0, 256, (*size, 3), np.uint8)
    rows, columns = grid = PATCHES.grid_for(*size)
    cells = PATCHES.chosen(rng.normal(size=grid))
    whole = np.asarray(Image.fromarray(rgb).resize((14 * columns, 14 * rows), Image.Resampling.BICUBIC))
    expected = Illumination.of(rgb).evened(whole).reshape(rows, 14, columns, 14, 3).swapaxes(1, 2)[tuple(cells.T)]
    assert len(np.unique(cells, axis=0)) == 112
    assert np.abs(PATCHES.pixels(rgb, cells, grid) - expected.reshape(112, -1)).max() < 0.02


def test_a_block_is_centred_on_a_peak():
    interest = -np.hypot(*(np.mgrid[:25, :45] - np.reshape([9.5, 30.5], (2, 1, 1))))
    assert PATCHES.next_block(interest, np.zeros((25, 45), bool)) == np.s_[8:12, 29:33]


def test_neighbours_touch_by_a_side_or_a_corner():
    touching = neighbours(np.array([(0, 0), (1, 1), (1, 2), (5, 5)]))
    assert touching.tolist() == [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]


def test_features_stay_with_their_places():
    cells, values = np.array([(2, 1), (0, 3), (1, 0)]), np.array([1.0, -30.0, 3.0]).reshape(1, 1, 1, 3)
    outputs = on_grid([{"places": values, "features": values}], cells, (3, 4))
    assert outputs["places"][0, 0, 2, 1] == 1
    assert outputs["places"][outputs["places"] > UNSEEN_LOGIT].tolist() == [-9, 3, 1]
    assert outputs["features"].ravel().tolist() == [-30, 3, 1]


@pytest.mark.parametrize("lamp", [(1, 1, 1), (0.3, 0.3, 0.3), (0.5, 0.05, 0.05), (0.1, 0.2, 0.8), (0.6, 0.1, 0.4)])
def test_a_grey_scene_looks_much_the_same_under_any_lamp(lamp):
    grey = np.linspace(20, 225, 64 * 64).reshape(64, 64, 1)
    rgb = (grey * lamp).astype(np.uint8)
    assert np.abs(255 * Illumination.of(rgb).evened(rgb) - grey).mean() < (1 if lamp == (1, 1, 1) else 25)


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_picture_is_evened_to_numbers(level):
    rgb = np.full((8, 8, 3), level, np.uint8)
    assert np.allclose(Illumination.of(rgb).evened(rgb), level / 255)
