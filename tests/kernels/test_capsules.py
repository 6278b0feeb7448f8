import numpy as np
import pytest

from edgeinfer.kernels import route, squash, votes
from tests.kernels.support import assert_paths_agree, both_paths, capsule_layer, needs_numba, noise, variants

COUNTS = (1, 7, 8, 9, 16, 17, 100)


@needs_numba
@pytest.mark.parametrize("dimensions", variants(8, 1, 6, 64))
def test_squash_paths_agree(dimensions):
    for shape in [(), (2, 3), *((count,) for count in COUNTS)]:
        assert_paths_agree(squash, noise((*shape, dimensions), np.float32) * 3, tolerance=1e-6)
    assert_paths_agree(squash, noise((dimensions, 20), np.float32).T, tolerance=1e-6)


@both_paths
def test_squash_keeps_direction_and_maps_length(run):
    s = np.zeros((2, 8), np.float32)
    s[0, :2] = 3, -4
    np.testing.assert_allclose(run(squash, s), s / 5 * 25 / 26, atol=1e-7)


@needs_numba
@pytest.mark.parametrize("dimensions", variants(8, 3, 4, 16))
def test_votes_agree_exactly(dimensions):
    for inputs in COUNTS:
        for classes, components in [(1, 1), (3, 5), (10, 16)]:
            capsules, weights, scale = capsule_layer(inputs, classes, components, dimensions)
            capsules[inputs // 2] *= inputs == 1
            assert_paths_agree(votes, capsules, weights, scale)
            assert_paths_agree(votes, np.stack([capsules, capsules[::-1]]), weights[::-1], 0.01)


@both_paths
@pytest.mark.parametrize("weight", [-128, 127])
@pytest.mark.parametrize("component", [-1, 1])
def test_extreme_votes_do_not_saturate(run, weight, component):
    result = run(votes, np.full((9, 8), component, np.float32), np.full((9, 2, 8, 8), weight, np.int8), 1.0)
    np.testing.assert_allclose(result, 8 * weight * component, rtol=1e-6)


@both_paths
def test_votes_are_close_to_float_however_short_the_capsule(run):
    capsules, weights, scale = capsule_layer(40, 4, 16, 8)
    capsules *= np.logspace(-6, 0, 40, dtype=np.float32)[:, None]
    expected = np.einsum("ijkd,id,i->ijk", weights, capsules, scale)
    error = np.abs(run(votes, capsules, weights, scale) - expected).max((1, 2))
    assert (error < 0.02 * np.abs(expected).max((1, 2))).all()


@both_paths
def test_a_capsule_with_nan_votes_nan(run):
    capsules, weights, scale = capsule_layer(3, 2, 4, 8)
    capsules[1, 5] = np.nan
    assert np.isnan(run(votes, capsules, weights, scale)).mean((1, 2)).tolist() == [0, 1, 0]


@needs_numba
@pytest.mark.parametrize("dimensions", variants(16, 2, 5))
def test_routing_paths_agree(dimensions):
    for inputs in COUNTS:
        for classes, iterations in [(1, 2), (4, 1), (10, 3)]:
            batch = noise((3, inputs, classes, dimensions), np.float32)
            assert_paths_agree(route, batch, iterations, tolerance=2e-5)
            assert_paths_agree(route, batch[0, ::-1], iterations, tolerance=2e-5)


@both_paths
@pytest.mark.parametrize("strength", [0, 1, 300])
def test_routing_follows_the_definition(run, strength):
    u = noise((50, 4, 16), np.float32) * strength
    logits = np.zeros((50, 4))
    for _ in range(3):
        couplings = np.exp(logits - logits.max(1, keepdims=True))
        s = np.einsum("ij,ijk->jk", couplings / couplings.sum(1, keepdims=True), u)
        length = np.linalg.norm(s, axis=1, keepdims=True)
        v = s * length / (1 + length**2)
        logits += np.einsum("ijk,jk->ij", u, v)
    np.testing.assert_allclose(run(route, u, 3), v, atol=1e-4)
