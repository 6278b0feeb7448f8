import cv2
import numpy as np
import pytest

from edgeinfer.runtime.inputs import ImageInput


@pytest.mark.parametrize("seed", range(25))
def test_bytes_are_averaged_by_area_as_opencv_does_it(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(1, 60, 2).tolist())
    rgb = rng.integers(0, 256, (*(size + rng.integers(0, 90, 2)), 3), np.uint8)[:, ::-1]
    spec = ImageInput("image", *size, channels_last=True, as_bytes=True)
    pixels = spec.prepare(rgb)
    assert (pixels.dtype, pixels.shape, pixels.flags.c_contiguous) == (np.uint8, (1, *size, 3), True)
    expected = cv2.resize(rgb.astype(np.float32), size[::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(pixels[0] - expected).max() < 3 and np.abs(pixels[0] - expected).mean() < 0.6
    assert (spec.prepare(np.full_like(rgb, 255)) == 255).all()


def test_a_small_picture_is_enlarged_to_bytes_too():
    rgb = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    pixels = ImageInput("image", 8, 15, channels_last=True, as_bytes=True).prepare(rgb)
    assert np.array_equal(pixels[0], rgb.repeat(2, 0).repeat(3, 1))
