"""Seeded awkward inputs, and the one comparison that every kernel's tests share."""

import os
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest

# Emulators compile slowly, so there each list of variants is cut to its first entry.
IS_SAMPLE = bool(os.environ.get("EDGEINFER_TEST_SAMPLE"))
needs_numba = pytest.mark.skipif(find_spec("numba") is None, reason="Numba is not installed")
not_in_sample = pytest.mark.skipif(IS_SAMPLE, reason="left out of the emulated sample")


def variants(*values):
    return values[:1] if IS_SAMPLE else values


def portable(kernel, *arguments, **options):
    with mock.patch.dict(os.environ, EDGEINFER_BACKEND="numpy"):
        return kernel(*arguments, **options)


def compiled(kernel, *arguments, **options):
    with mock.patch.dict(os.environ, EDGEINFER_BACKEND="auto"):
        return kernel(*arguments, **options)


both_paths = pytest.mark.parametrize("run", [portable, pytest.param(compiled, marks=needs_numba)])


def noise(shape, dtype=np.uint8, seed=0, levels=256):
    values = np.random.default_rng(seed).integers(0, levels, shape)
    return values.astype(dtype) if dtype == np.uint8 else (values / 128 - 1).astype(dtype)


def awkward_images(dtype, channels):
    """One pixel, thin, on either side of every vector width, batched, strided, full of ties, and flat."""
    rng = np.random.default_rng(channels)
    sizes = [(1, 1), (1, 9), (9, 1), (2, 2), (3, 70), (23, 200), (24, 611)]
    sizes += [(rng.integers(3, 20), lanes + extra) for lanes in (16, 32, 64, 128) for extra in (-1, 0, 1)]
    sizes += [tuple(rng.integers(1, (30, 150))) for _ in range(4 if IS_SAMPLE else 20)]
    colour = () if channels == 1 else (channels,)
    for seed, size in enumerate(sizes):
        yield noise((*size, *colour), dtype, seed)
    yield noise((3, 15, 90, channels), dtype)
    yield noise((40, 170, *colour), dtype)[::-2, 3::2]
    yield np.asfortranarray(noise((13, 37, *colour), dtype))
    yield noise((17, 99, *colour), dtype, levels=2)
    for level in (0, 77, 255):
        yield np.full((14, 101, *colour), level, dtype)


def assert_paths_agree(kernel, *arguments, tolerance=0, **options):
    """The compiled kernel matches the reference, and fills `out` with the same values on several threads."""
    expected = portable(kernel, *arguments, **options)
    out = np.full_like(expected, 111)
    assert compiled(kernel, *arguments, out=out, threads=3, **options) is out
    case = f"{kernel.__name__} of {arguments[0].dtype} {arguments[0].shape}"
    for actual in (compiled(kernel, *arguments, **options), out):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), case
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False, err_msg=case)


def capsule_layer(inputs, classes, components, dimensions, seed=0):
    """Arguments for `votes`."""
    rng = np.random.default_rng(seed)
    capsules = rng.normal(0, 0.3, (inputs, dimensions)).astype(np.float32)
    weights = rng.integers(-128, 128, (inputs, classes, components, dimensions), dtype=np.int8)
    return capsules, weights, rng.uniform(0.002, 0.01, inputs).astype(np.float32)
