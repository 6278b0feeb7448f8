"""The kernels that a model file may name as a stage."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from edgeinfer import kernels

STAGES: dict[str, Callable[..., np.ndarray]] = {name: getattr(kernels, name) for name in kernels.__all__}
