import tracemalloc

import numpy as np
import pytest
from edgeinfer_export.vessels.scoring import assd, dice
from PIL import Image

import edgeinfer
from edgeinfer.runtime import segmenting
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile
from tests.support.specimens import fundus, vessel_map

TILE = ImageInput("image", 128, 128, 16)


def test_predict_writes_a_mask_and_an_overlay_of_the_images_size(cli, segmenter, tmp_path):
    truth = vessel_map(50, 700)[:75, :667]
    Image.fromarray(fundus(truth)).save(tmp_path / "eye.png")
    [result] = cli("predict", tmp_path / "eye.png", "--model", segmenter, "-o", tmp_path / "out", "--json").objects
    mask = np.asarray(Image.open(result["mask"]))
    assert Image.open(result["overlay"]).size == (667, 75)
    assert min(dice(mask == index, truth == index) for index in (1, 2)) > 0.7
    assert result["figures"]["vein_pixels"] == (mask == 2).sum()


def test_back_ends_and_twins_agree(segmenter):
    picture = fundus(vessel_map(51, 90))
    others = Model(ModelFile.open(segmenter), backend="numpy"), edgeinfer.load(segmenter.with_suffix(".float32.eim"))
    for other in others:
        assert (other.predict(picture).mask == edgeinfer.load(segmenter).predict(picture).mask).mean() > 0.99


def test_eval_gives_dice_and_assd(cli, segmenter, tmp_path):
    [found] = cli("eval", segmenter.parent / "data", "--model", segmenter, "-o", tmp_path / "r.html", "--json").objects
    assert found["artery_dice"]["value"] > 0.7
    assert found["vein_assd"]["value"] < 1


def test_dice_and_assd_of_known_shapes():
    one, other = np.zeros((2, 20, 20), bool)
    one[:, 5], other[:, 8] = True, True
    assert (dice(one, other), assd(one, other), dice(one, one | other), assd(one, one)) == (0, 3, 2 / 3, 0)


@pytest.mark.parametrize("seed", range(12))
def test_tiles_cover_any_picture_exactly_once(seed):
    rng = np.random.default_rng(seed)
    pixels, seen = rng.integers(0, 256, (*rng.integers(1, (20, 500)[seed > 2], 2), 3), np.uint8), []
    mask = segmenting.mask_of(pixels, TILE, lambda tile: seen.append(tile.shape) or tile.transpose(2, 0, 1))
    assert np.array_equal(mask, pixels.argmax(2))
    assert all(side <= 128 and side % 16 == 0 for shape in seen for side in shape[:2])


def test_memory_beyond_the_mask_is_bounded_by_the_tile():
    pixels = np.zeros((2000, 2000, 3), np.uint8)
    tracemalloc.start()
    mask = segmenting.mask_of(pixels, TILE, lambda tile: tile.transpose(2, 0, 1).astype(np.float32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - mask.nbytes < 2**20
