"""Builds a wheel that requires nothing heavy: python scripts/portable.py FOLDER

A 32-bit system on a 64-bit kernel reports aarch64, so no environment marker can keep pip from trying to install
Numba, ONNX Runtime and OpenCV there, and failing.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
output = Path(sys.argv[1]).resolve()

with tempfile.TemporaryDirectory() as folder:
    for name in ("edgeinfer", "plugins", "export"):
        shutil.copytree(ROOT / name, Path(folder, name), ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    lines = (ROOT / "pyproject.toml").read_text().splitlines(keepends=True)
    Path(folder, "pyproject.toml").write_text("".join(line for line in lines if "platform_machine" not in line))
    # With the build tool already at hand, as in the tests, nothing is downloaded.
    isolation = ["--no-build-isolation"] * ("--offline" in sys.argv[2:])
    command = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        *isolation,
        "--wheel-dir",
        str(output),
        folder,
    ]
    subprocess.run(command, check=True)
print(*output.glob("edgeinfer-*.whl"))
