"""On 64-bit ARM, each hot loop must come out as NEON."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest

from edgeinfer import kernels
from edgeinfer.kernels import compiled as loops
from tests.kernels.support import capsule_layer, compiled, needs_numba, noise

pytestmark = [needs_numba, pytest.mark.skipif(platform.machine() != "aarch64", reason="needs 64-bit ARM Linux")]

GREY, FLOATS = noise((9, 9)), noise((9, 9), np.float32)
FLOAT_FMA = r"fmla\s+v\d+\.4s"


def assembly(loop):
    if loop.stats.cache_hits:  # cached code cannot be inspected
        loop.recompile()
    return list(loop.inspect_asm().values())


@pytest.mark.parametrize(
    ("name", "arguments", "find_loop", "instruction"),
    [
        ("resize_normalize", (GREY, (4, 4)), lambda: loops.resizing.resize_rows, FLOAT_FMA),
        ("gaussian", (GREY, 5), lambda: loops.byte_smoothing.smoothing_loop(2), r"umull2?\s+v\d+\.4s"),
        ("gaussian", (FLOATS, 5), lambda: loops.float_smoothing.smoothing_loop(5, 1), FLOAT_FMA),
        ("acsf", (GREY, 5), lambda: loops.float_smoothing.smoothing_loop(5, 1), FLOAT_FMA),
        (
            "acsf",
            (GREY, 5),
            lambda: loops.contrast.moments_loop(1, True),
            r"(mul|mla|umull2?|umlal2?|udot)\s+v\d+\.(8h|4s)",
        ),
        ("lbp", (GREY,), lambda: loops.texture.square_loop(1, False), r"f?cmg[et]\s+v\d+\.(16b|4s)"),
        ("lbp_circular", (GREY,), lambda: loops.texture.circle_codes, r"fcmge\s+v\d+\.4s"),
        ("squash", (FLOATS[:, :8],), lambda: loops.capsules.squash_loop(8), r"fsqrt\s+v\d+\.4s"),
        ("route", (noise((3, 2, 16), np.float32),), lambda: loops.capsules.routing_loop(16), FLOAT_FMA),
    ],
)
def test_hot_loop_uses_neon(name, arguments, find_loop, instruction):
    compiled(getattr(kernels, name), *arguments)
    versions = assembly(find_loop())
    assert versions
    assert all(re.search(instruction, version) for version in versions)


def test_votes_use_sdot_exactly_where_the_cpu_has_it():
    compiled(kernels.votes, *capsule_layer(2, 2, 4, 8))
    (code,) = assembly(loops.capsules.votes_loop(8))
    has_sdot = "asimddp" in Path("/proc/cpuinfo").read_text()
    assert ("sdot" in code) == has_sdot
    assert has_sdot or re.search(r"(smull2?|smlal2?|mul)\s+v\d+\.(8h|4s)", code)
