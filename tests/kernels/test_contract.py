"""What all kernels promise: clear errors, no stray reads or writes, and safety among threads."""

import ctypes
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgeinfer import EdgeinferError, kernels
from edgeinfer.kernels.stages import STAGES
from tests.kernels.support import both_paths, capsule_layer, compiled, needs_numba, noise, portable


def calls(height=21, width=70):
    """A valid call of each kernel, as (name, arguments)."""
    grey, floats = noise((height, width)), noise((height, width), np.float32)
    yield "resize_normalize", (noise((height, width, 3)), (5, 7))
    yield "gaussian", (grey, 5)
    yield "gaussian", (floats, 5)
    yield "acsf", (grey, 5)
    yield "lbp", (grey,)
    yield "lbp_circular", (grey,)
    yield "lbp_histogram", (grey,)
    yield "squash", (noise((width, 8), np.float32),)
    yield "votes", capsule_layer(height, width, 3, 8)
    yield "route", (noise((width, height, 16), np.float32),)


every_call = pytest.mark.parametrize(("name", "arguments"), list(calls()), ids=[name for name, _ in calls()])
GREY, VOTES, LAYER = noise((4, 4)), noise((4, 2, 8), np.float32), capsule_layer(4, 2, 3, 8)


def test_a_large_result_starts_on_a_cache_line():
    results = [portable(kernels.lbp, noise((400, width))) for width in range(400, 408)]
    assert {result.ctypes.data % 64 for result in results} == {0}


def test_every_public_kernel_is_a_stage():
    public = {name: value for name, value in vars(kernels).items() if callable(value) and not name.startswith("_")}
    assert public == STAGES


@pytest.mark.parametrize(
    ("name", "arguments", "options", "complaint"),
    [
        ("lbp", ([[1, 2]],), {}, "NumPy array, not list"),
        ("lbp", (GREY.astype(float),), {}, "uint8 or float32, not float64"),
        ("lbp", (GREY.astype(">f4"),), {}, "uint8 or float32"),
        ("lbp", (GREY[0],), {}, r"\(H, W\)"),
        ("lbp", (GREY[None, None, None],), {}, r"\(H, W\)"),
        ("lbp", (GREY[:0],), {}, "empty"),
        ("lbp", (GREY,), {"uniform": "no"}, "true or false"),
        ("lbp", (GREY,), {"threads": 0}, "threads"),
        ("lbp", (GREY,), {"out": GREY[:3]}, r"shape \(4, 4\)"),
        ("lbp", (GREY,), {"out": GREY.astype(np.int8)}, "uint8 array"),
        ("lbp", (GREY,), {"out": GREY.T}, "contiguous"),
        ("lbp", (GREY,), {"out": np.frombuffer(bytes(16), np.uint8).reshape(4, 4)}, "writable"),
        ("lbp_circular", (GREY, 33), {}, "points"),
        ("lbp_circular", (GREY, 8, float("nan")), {}, "radius"),
        ("lbp_histogram", (GREY, 0), {}, "bins"),
        ("gaussian", (GREY, 4), {}, "odd"),
        ("gaussian", (GREY, 3.0), {}, "whole number"),
        ("acsf", (GREY, 3, 0), {}, "sigma"),
        ("normalize_contrast", (None,), {}, "NumPy array"),
        ("resize_normalize", (GREY, 4), {}, "height, width"),
        ("resize_normalize", (GREY, (4, 0)), {}, "size"),
        ("resize_normalize", (GREY, (4, 4), [0, 1]), {}, "mean"),
        ("resize_normalize", (GREY, (4, 4), "grey"), {}, "mean"),
        ("resize_normalize", (GREY, (4, 4), 0, 0), {}, "std"),
        ("squash", (np.zeros((), np.float32),), {}, "axis"),
        ("votes", (LAYER[0][:3], *LAYER[1:]), {}, r"\(4, 8\)"),
        ("votes", (LAYER[0], LAYER[1][0], 1), {}, "weights"),
        ("votes", (*LAYER[:2], [1, 2]), {}, "scale"),
        ("route", (VOTES[0],), {}, "inputs, classes"),
        ("route", (VOTES, 0), {}, "iterations"),
    ],
)
def test_a_bad_argument_is_named(name, arguments, options, complaint):
    with pytest.raises(EdgeinferError, match=complaint) as raised:
        STAGES[name](*arguments, **options)
    assert isinstance(raised.value, ValueError)


@both_paths
@pytest.mark.parametrize(("kernel", "options"), [(kernels.gaussian, {"size": 5}), (kernels.lbp, {})])
def test_out_may_be_the_input(run, kernel, options):
    image = noise((20, 70))
    expected = run(kernel, image, **options)
    run(kernel, image, out=image, **options)
    np.testing.assert_array_equal(image, expected)


def fenced(values, at_end):
    """A copy that touches an unreadable page, so that one stray access stops the process."""
    room = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (0, mmap.PAGESIZE + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (room - values.nbytes if at_end else 0)
    result = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    result[...] = values
    return result


@needs_numba
@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
def test_no_access_strays_outside_an_array(at_end):
    for size in [(1, 1), (2, 3), (10, 15), (9, 17), (10, 17), (14, 65), (15, 330)]:
        for name, arguments in calls(*size):
            expected = portable(STAGES[name], *arguments)
            guarded = [fenced(value, at_end) if isinstance(value, np.ndarray) else value for value in arguments]
            actual = compiled(STAGES[name], *guarded, out=fenced(np.zeros_like(expected), at_end))
            np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=f"{name} {size}")


@needs_numba
@every_call
def test_python_threads_may_each_ask_for_several_cores(name, arguments):
    expected = STAGES[name](*arguments, threads=2)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: STAGES[name](*arguments, threads=2), range(24)):
            np.testing.assert_array_equal(result, expected)
