"""What a measurement was taken on."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import struct
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import edgeinfer
from edgeinfer.backend import accelerated_by, chosen

_PACKAGES = (
    "numpy",
    "pillow",
    "numba",
    "onnxruntime",
    "ncnn",
    "opencv-python-headless",
    "opencv-python",
    "scikit-image",
)
_THROTTLING = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")


def describe(root: Path = Path("/")) -> dict[str, Any]:
    board = _read(root / "proc/device-tree/model")
    cpu = re.search(r"^model name\s*:\s*(.+)", _read(root / "proc/cpuinfo"), re.MULTILINE)
    versions = {"edgeinfer": edgeinfer.__version__, "Python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    facts = {
        "cpu": board or (cpu[1] if cpu else platform.processor() or "unknown CPU"),
        "architecture": f"{platform.machine()}, {8 * struct.calcsize('P')}-bit Python",
        "cores": os.cpu_count(),
        "threads": 1,
        "back_end": chosen() + " and numba" * accelerated_by("numba"),
        "versions": versions,
    }
    return facts | (_pi_condition(root) if board.startswith("Raspberry Pi") else {})


def _pi_condition(root: Path) -> dict[str, Any]:
    condition: dict[str, Any] = {}
    with contextlib.suppress(ValueError):
        condition["celsius"] = int(_read(root / "sys/class/thermal/thermal_zone0/temp")) / 1000
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        answer = subprocess.run(["vcgencmd", "get_throttled"], capture_output=True, text=True, timeout=5, check=True)
        flags = int(answer.stdout.partition("=")[2], 16)
        # Bits 0 to 3 hold now, and bits 16 to 19 have held since boot.
        condition["throttling"] = [
            name if flags >> bit & 1 else f"{name} earlier"
            for bit, name in enumerate(_THROTTLING)
            if flags >> bit & 0x10001
        ]
    return condition


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""
