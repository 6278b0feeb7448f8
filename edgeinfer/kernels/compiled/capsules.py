"""Squash, int8 votes and dynamic routing, each compiled for its capsules' number of dimensions."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgeinfer.kernels.compiled import dots, simd, windows
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.jit import inlined, kernel

GROUP = 8  # capsules squashed together, or agreements computed together
VOTE_GROUP = 16  # capsules quantized together, or components of votes computed together
BLOCK = 32 if simd.HAS_WIDE_REGISTERS else 16  # inputs whose couplings are computed together
AHEAD = 2048  # bytes of weights


def squash(capsules: np.ndarray, out: np.ndarray, threads: int) -> None:
    count, dimensions = capsules.shape
    in_bands(squash_loop(dimensions), count, threads, capsules, out)


def votes(capsules: np.ndarray, weights: np.ndarray, scales: np.ndarray, out: np.ndarray, threads: int) -> None:
    count, inputs, dimensions = capsules.shape
    in_bands(votes_loop(dimensions), count * inputs, threads, capsules, weights, scales, out)


def route(votes: np.ndarray, iterations: int, out: np.ndarray, threads: int) -> None:
    in_bands(routing_loop(votes.shape[3]), len(votes), threads, votes, iterations, out)


@functools.cache
def squash_loop(dimensions: int) -> Any:
    lanes = GROUP * dimensions

    @kernel
    def squash_rows(start: int, stop: int, capsules: np.ndarray, out: np.ndarray) -> None:
        end = stop * dimensions
        for i in range(start * dimensions, end, lanes):
            values = simd.load(capsules, i, lanes)
            squares = simd.group_sums(values * values, dimensions)
            simd.store(out, i, values * simd.repeat(simd.sqrt(squares) / (1 + squares), dimensions), end - i)

    return squash_rows


@functools.cache
def votes_loop(dimensions: int) -> Any:
    lanes = VOTE_GROUP * dimensions

    @kernel
    def vote_rows(
        start: int, stop: int, capsules: np.ndarray, weights: np.ndarray, scales: np.ndarray, out: np.ndarray
    ) -> None:
        inputs, classes, components, _ = weights.shape
        length = classes * components
        whole, steps = np.empty(lanes, np.int8), np.empty(VOTE_GROUP, np.float32)
        for first in range(start, stop, VOTE_GROUP):
            values = simd.load(capsules, first * dimensions, lanes)
            # Magnitudes order as their bits do, with NaN on top.
            peaks = simd.reinterpret(
                simd.group_maxima(simd.reinterpret(simd.absolute(values), np.int32), dimensions), np.float32
            )
            step = peaks / 127
            levels = simd.rint(values / simd.repeat(step, dimensions))
            levels = simd.where(simd.absolute(levels) <= 127, levels, 0)
            simd.store_unchecked(whole, 0, simd.convert(simd.convert(levels, np.int32), np.int8))
            simd.store_unchecked(steps, 0, step)

            for index in range(first, min(first + VOTE_GROUP, stop)):
                capsule = simd.tile(simd.load_unchecked(whole, (index - first) * dimensions, dimensions), VOTE_GROUP)
                source = index % inputs
                scale = steps[index - first] * scales[source]
                for i in range(0, length, VOTE_GROUP):
                    matrix = simd.load(weights, (source * length + i) * dimensions, lanes)
                    for ahead in range(AHEAD, AHEAD + lanes, simd.CACHE_LINE):
                        simd.prefetch(weights, (source * length + i) * dimensions + ahead)
                    sums = dots.group_dots(matrix, capsule, dimensions)
                    simd.store(out, index * length + i, simd.convert(sums, np.float32) * scale, length - i)

    return vote_rows


@functools.cache
def routing_loop(dimensions: int) -> Any:
    @kernel
    def route_samples(start: int, stop: int, votes: np.ndarray, iterations: int, out: np.ndarray) -> None:
        _, inputs, classes, _ = votes.shape
        length = classes * dimensions
        sums = np.empty(length, np.float32)
        # A logit is the vote's agreement with all earlier outputs, so their sum stands in for a table of logits.
        earlier = np.empty(length, np.float32)
        couplings = np.empty((classes, BLOCK), np.float32)
        zeros = simd.full(dimensions, 0, np.float32)
        for n in range(start, stop):
            earlier[:] = 0
            couplings[:] = 1 / classes
            for iteration in range(iterations):
                sums[:] = 0
                for first in range(0, inputs, BLOCK):
                    count, block = min(BLOCK, inputs - first), (n * inputs + first) * length
                    grouped = count // GROUP * GROUP
                    if iteration > 0:
                        for j in range(classes):
                            output = simd.load_unchecked(earlier, j * dimensions, dimensions)
                            for i in range(0, grouped, GROUP):
                                group = windows.load(
                                    votes, block + i * length + j * dimensions, length, dimensions, GROUP
                                )
                                simd.store_unchecked(couplings, j * BLOCK + i, windows.dots(group, output))
                            for i in range(grouped, count):
                                vote = simd.load_unchecked(votes, block + i * length + j * dimensions, dimensions)
                                couplings[j, i] = simd.total(vote * output)
                        _softmax(couplings)
                    for j in range(classes):
                        total = zeros
                        for i in range(count):
                            vote = simd.load_unchecked(votes, block + i * length + j * dimensions, dimensions)
                            total = simd.fma(vote, couplings[j, i], total)
                        simd.store_unchecked(
                            sums, j * dimensions, total + simd.load_unchecked(sums, j * dimensions, dimensions)
                        )

                for at in range(0, length, dimensions):
                    total = simd.load_unchecked(sums, at, dimensions)
                    square = simd.total(total * total)
                    output = total * (np.sqrt(square) / (1 + square))
                    simd.store_unchecked(out, n * length + at, output)
                    simd.store_unchecked(earlier, at, output + simd.load_unchecked(earlier, at, dimensions))

    return route_samples


@inlined
def _softmax(logits: np.ndarray) -> None:
    """In place, down each column."""
    highest = simd.load_unchecked(logits, 0, BLOCK)
    for at in range(BLOCK, logits.size, BLOCK):
        row = simd.load_unchecked(logits, at, BLOCK)
        highest = simd.where(row > highest, row, highest)
    total = simd.full(BLOCK, 0, np.float32)
    for at in range(0, logits.size, BLOCK):
        row = _exp(simd.load_unchecked(logits, at, BLOCK) - highest)
        simd.store_unchecked(logits, at, row)
        total += row
    share = 1 / total
    for at in range(0, logits.size, BLOCK):
        simd.store_unchecked(logits, at, simd.load_unchecked(logits, at, BLOCK) * share)


@inlined
def _exp(x: Any) -> Any:
    """exp(x) for x <= 0, as a power of two times a Taylor series. The floor keeps slow subnormal numbers out."""
    x = simd.where(x > -50, x, -50)
    power = simd.rint(x * (1 / np.log(2.0)))
    rest = simd.fma(power, -np.log(2.0), x)
    series = simd.fma(rest, 1 / 720, 1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = simd.fma(series, rest, coefficient)
    return series * simd.reinterpret((simd.convert(power, np.int32) + 127) << 23, np.float32)
