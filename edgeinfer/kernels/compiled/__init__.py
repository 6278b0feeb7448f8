"""The Numba loops. Each family is imported, and compiled, when it is first used."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgeinfer.kernels.compiled import byte_smoothing, capsules, contrast, float_smoothing, resizing, texture

__all__ = ["byte_smoothing", "capsules", "contrast", "float_smoothing", "resizing", "texture"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
