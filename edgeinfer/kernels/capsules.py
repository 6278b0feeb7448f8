"""The capsule layer: squash, int8 votes and dynamic routing."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from edgeinfer.backend import accelerated_by
from edgeinfer.kernels import checks, compiled, reference
from edgeinfer.kernels.checks import FLOAT32, INT8, KernelArgumentError

# The loops are unrolled for the capsules' size. Longer vectors suit NumPy anyway.
_MOST_COMPILED_DIMENSIONS = 64


def squash(s: np.ndarray, *, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
    """Shrink each float32 vector on the last axis to the length |s|^2 / (1 + |s|^2)."""
    s, threads = checks.array("s", s, (FLOAT32,)), checks.threads(threads)
    if s.ndim == 0:
        raise KernelArgumentError("s must have at least one axis")
    out = checks.output(out, s.shape, FLOAT32)
    dimensions = s.shape[-1]
    capsules, results = checks.contiguous(s, out), out
    if s.ndim != 2:
        capsules, results = capsules.reshape(-1, dimensions), results.reshape(-1, dimensions)
    if dimensions <= _MOST_COMPILED_DIMENSIONS and accelerated_by("numba"):
        compiled.capsules.squash(capsules, results, threads)
    else:
        reference.squash(capsules, results)
    return out


def votes(
    capsules: np.ndarray, weights: np.ndarray, scale: ArrayLike, *, out: np.ndarray | None = None, threads: int = 1
) -> np.ndarray:
    """Each capsule's vote for each class, float32 (inputs, classes, K), computed in int8.

    `capsules` is float32 (inputs, D), or a batch of those; each is quantized by its own largest component. The real
    weights are `weights`, int8 (inputs, classes, K, D), times `scale`: one number, or one for each input.
    """
    capsules, weights = checks.array("capsules", capsules, (FLOAT32,)), checks.array("weights", weights, (INT8,))
    threads = checks.threads(threads)
    if weights.ndim != 4:
        raise KernelArgumentError(f"weights must be (inputs, classes, K, D), not {weights.shape}")
    inputs, classes, components, dimensions = weights.shape
    if capsules.ndim > 3 or capsules.shape[-2:] != (inputs, dimensions):
        raise KernelArgumentError(
            f"capsules must be ({inputs}, {dimensions}) or a batch of those, not {capsules.shape}"
        )
    scales = checks.numbers("scale", scale, inputs, "inputs")
    out = checks.output(out, (*capsules.shape[:-1], classes, components), FLOAT32)
    batch, weights = checks.source(capsules, out).reshape(-1, inputs, dimensions), checks.source(weights, out)
    results = out.reshape(-1, inputs, classes, components)
    if dimensions <= _MOST_COMPILED_DIMENSIONS and accelerated_by("numba"):
        compiled.capsules.votes(batch, weights, scales, results, threads)
    else:
        reference.votes(batch, weights, scales, results)
    return out


def route(votes: np.ndarray, iterations: int = 3, *, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
    """Routing by agreement, from float32 (inputs, classes, K) to (classes, K), or over a batch of those."""
    votes, threads = checks.array("votes", votes, (FLOAT32,)), checks.threads(threads)
    iterations = checks.integer("iterations", iterations, 1, 1000)
    if votes.ndim not in (3, 4):
        raise KernelArgumentError(f"votes must be (inputs, classes, dimensions) or a batch of those, not {votes.shape}")
    inputs, classes, dimensions = votes.shape[-3:]
    out = checks.output(out, (*votes.shape[:-3], classes, dimensions), FLOAT32)
    batch, results = (
        checks.source(votes, out).reshape(-1, inputs, classes, dimensions),
        out.reshape(-1, classes, dimensions),
    )
    if dimensions <= _MOST_COMPILED_DIMENSIONS and accelerated_by("numba"):
        compiled.capsules.route(batch, iterations, results, threads)
    else:
        reference.route(batch, iterations, results)
    return out
