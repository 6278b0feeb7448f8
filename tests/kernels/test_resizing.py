import numpy as np
import pytest

from edgeinfer.kernels import resize_normalize
from tests.kernels.support import assert_paths_agree, awkward_images, both_paths, needs_numba, noise, variants


@needs_numba
@pytest.mark.parametrize("channels", [1, 3, 4, 6])
@pytest.mark.parametrize("dtype", variants(np.uint8, np.float32))
def test_paths_agree(dtype, channels):
    rng = np.random.default_rng(1)
    mean, std = rng.uniform(0, 1, channels), rng.uniform(0.5, 1, channels)
    for image in awkward_images(dtype, channels):
        size = rng.integers(1, 45, 2)
        assert_paths_agree(resize_normalize, image, size, mean, std, tolerance=1e-5)


@both_paths
@pytest.mark.parametrize(
    ("source", "target"), [((180, 320), (176, 320)), ((240, 320), (208, 272)), ((97, 131), (9, 14))]
)
def test_shrinking_matches_opencv(run, source, target):
    cv2 = pytest.importorskip("cv2")
    image = noise((*source, 3))
    mean, std = np.float32([0.4, 0.5, 0.6]), np.float32([0.2, 0.3, 0.25])
    expected = (cv2.resize(image / np.float32(255), target[::-1], interpolation=cv2.INTER_AREA) - mean) / std
    np.testing.assert_allclose(run(resize_normalize, image, target, mean, std), expected.transpose(2, 0, 1), atol=1e-5)


@both_paths
def test_enlarging_shares_out_each_pixel_by_area(run):
    result = run(resize_normalize, np.uint8([[0, 255]]), (2, 3))
    np.testing.assert_allclose(result, [[0, 0.5, 1]] * 2, atol=1e-6)


@both_paths
@pytest.mark.parametrize(
    ("shape", "expected"),
    [((6, 7), (4, 5)), ((6, 7, 1), (1, 4, 5)), ((6, 7, 3), (3, 4, 5)), ((2, 6, 7, 3), (2, 3, 4, 5))],
)
def test_channels_come_first(run, shape, expected):
    assert run(resize_normalize, noise(shape), (4, 5)).shape == expected
