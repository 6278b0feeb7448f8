import numpy as np
import pytest

from edgeinfer.kernels import lbp, lbp_circular, lbp_histogram
from tests.kernels.support import assert_paths_agree, awkward_images, both_paths, needs_numba, noise, variants


@needs_numba
@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", variants(np.uint8, np.float32))
def test_square_codes_agree_exactly(dtype, channels, uniform):
    for image in awkward_images(dtype, channels):
        assert_paths_agree(lbp, image, uniform=uniform)


@needs_numba
@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize(
    ("dtype", "channels", "points", "radius"),
    variants(
        (np.uint8, 1, 8, 1), (np.uint8, 3, 16, 2), (np.uint8, 1, 32, 3.5), (np.float32, 3, 5, 0.7), (np.uint8, 1, 1, 70)
    ),
)
def test_circular_codes_agree_exactly(dtype, channels, points, radius, uniform):
    for image in awkward_images(dtype, channels):
        assert_paths_agree(lbp_circular, image, points, radius, uniform=uniform)


@both_paths
def test_bits_run_anticlockwise_from_the_right(run):
    for bit, place in enumerate([(1, 2), (0, 2), (0, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2)]):
        image = np.zeros((3, 3), np.uint8)
        image[1, 1] = image[place] = 200
        assert run(lbp, image)[1, 1] == 1 << bit


@both_paths
@pytest.mark.parametrize("kernel", [lbp, lbp_circular])
def test_a_tie_sets_the_bit_even_at_the_edge(run, kernel):
    assert (run(kernel, np.full((5, 7), 93, np.uint8)) == 255).all()


@both_paths
@pytest.mark.parametrize("method", ["default", "uniform"])
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (24, 3)])
def test_circular_codes_match_scikit_image(run, points, radius, method):
    feature = pytest.importorskip("skimage.feature")
    # Distinct values: where a sample ties with the centre, scikit-image's answer depends on its rounding.
    image = np.random.default_rng(0).choice(1 << 20, (40, 50), replace=False)
    expected = feature.local_binary_pattern(np.pad(image, radius, "edge"), points, radius, method)
    codes = run(lbp_circular, image.astype(np.float32), points, radius, uniform=method == "uniform")
    np.testing.assert_array_equal(codes[1:-1, 1:-1], expected[radius + 1 : -radius - 1, radius + 1 : -radius - 1])


@both_paths
def test_square_bits_match_scikit_image(run):
    feature = pytest.importorskip("skimage.feature")
    image = noise((30, 40))
    codes = run(lbp, image)[1:-1, 1:-1]
    sides = feature.local_binary_pattern(image, 8, 1).astype(np.uint8) & 0b01010101
    corners = feature.local_binary_pattern(image, 8, 2**0.5).astype(np.uint8) & 0b10101010
    np.testing.assert_array_equal(codes, (sides | corners)[1:-1, 1:-1])


@both_paths
def test_histogram_gives_each_image_and_channel_its_shares(run):
    codes = noise((2, 9, 11, 3), levels=10)
    expected = (codes[..., None] == np.arange(10)).mean((1, 2))
    np.testing.assert_allclose(run(lbp_histogram, codes, 10, threads=3), expected, atol=1e-7)
    np.testing.assert_allclose(run(lbp_histogram, codes[1, :, :, 2], 10), expected[1, 2], atol=1e-7)


@both_paths
@pytest.mark.parametrize("dtype", variants(np.uint8, np.uint32))
def test_histogram_refuses_a_code_beyond_its_bins(run, dtype):
    with pytest.raises(ValueError, match="10 bins"):
        run(lbp_histogram, np.array([[0, np.iinfo(dtype).max]], dtype), 10)
