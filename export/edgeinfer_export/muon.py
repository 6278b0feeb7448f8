"""Muon (Jordan et al., 2024) for convolutions, which PyTorch's own does not take, with AdamW for the rest."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315  # five rounds of it bring every singular value near 1


class Muon(torch.optim.AdamW):
    def __init__(self, network: nn.Module, rate: float, share: float) -> None:
        """Each step moves a kernel by `share` of its own size, since without normalization each has its own scale."""
        layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
        kernels = [layer.weight for layer in layers if layer.kernel_size != (1, 1) and layer.groups == 1]
        others = [one for one in network.parameters() if not any(one is kernel for kernel in kernels)]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": kernels, "lr": share}]
        super().__init__(groups, rate, weight_decay=0.05, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[1]
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            self.state[kernel].setdefault("step", torch.zeros(()))  # AdamW expects one when it loads a checkpoint
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            update = _orthogonalized(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
            kernel.sub_(update.reshape(kernel.shape) * (group["lr"] * kernel.norm() / update.norm().clamp(min=1e-7)))
            kernel.grad = None
        super().step()


def _orthogonalized(matrix: Tensor) -> Tensor:
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
