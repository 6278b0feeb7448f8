"""Importing, caching and forking, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import edgeinfer
from tests.kernels.support import needs_numba

pytestmark = needs_numba

SQUASH = """
import numpy as np
from edgeinfer import kernels
assert kernels.squash(np.float32([1, 0])).tolist() == [0.5, 0]
print("cached" if kernels.compiled.capsules.squash_loop(2).stats.cache_hits else "compiled")
"""


def run_python(code, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "EDGEINFER_"))}
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.fixture
def install(tmp_path):
    """A copy of the package with nothing cached, which a process started in `tmp_path` imports."""
    ignored = shutil.ignore_patterns("__pycache__", "models")
    return Path(shutil.copytree(Path(edgeinfer.__file__).parent, tmp_path / "edgeinfer", ignore=ignored))


def test_numba_is_not_imported_until_a_compiled_kernel_runs(tmp_path):
    code = """
import os, sys, numpy as np
from edgeinfer import kernels
os.environ["EDGEINFER_BACKEND"] = "numpy"
kernels.lbp(np.zeros((2, 2), np.uint8))
print("numba" in sys.modules)
"""
    assert run_python(code, tmp_path) == "False"


def test_the_cache_is_used_unless_it_is_damaged_or_stale(install, tmp_path):
    folder = install / "kernels/compiled"
    assert [run_python(SQUASH, tmp_path) for _ in range(2)] == ["compiled", "cached"]

    for index in folder.glob("__pycache__/*.nbi"):
        index.write_bytes(b"")
    assert [run_python(SQUASH, tmp_path) for _ in range(2)] == ["compiled", "cached"]

    with (folder / "simd.py").open("a") as shared_code:
        shared_code.write("# a new release\n")
    assert run_python(SQUASH, tmp_path) == "compiled"


def test_it_works_with_nowhere_to_cache(install, tmp_path):
    # A file in a folder's place stops root too, which permissions would not.
    blocker = install / "kernels/compiled/__pycache__"
    blocker.touch()
    assert run_python(SQUASH, tmp_path, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == "compiled"
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_use_several_cores(tmp_path):
    code = """
import os, signal, warnings, numpy as np
from edgeinfer import kernels
warnings.simplefilter("ignore", DeprecationWarning)
image = np.zeros((8, 8), np.uint8)
kernels.lbp(image, threads=2)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(kernels.lbp(image, threads=2).min()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(code, tmp_path) == "255"
