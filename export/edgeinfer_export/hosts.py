"""The machine that trains: its device, its precision, and the other processes that `torchrun` started."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
from torch import distributed, nn

Value = TypeVar("Value")
Network = TypeVar("Network", bound=nn.Module)
_PATIENCE = timedelta(hours=2)  # the others wait while the first process evaluates or exports


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def on_best_device(network: Network) -> tuple[Network, torch.device]:
    """With channels last where it can be, which 16-bit convolutions need to be quick."""
    flat = all(parameter.ndim < 5 for parameter in network.parameters())
    layout = torch.channels_last if flat else torch.preserve_format
    return network.to(best_device(), memory_format=layout), best_device()  # type: ignore[call-overload]


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this device computes faster than float32, if there is one."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def processes() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def joined() -> Iterator[None]:
    """Under `torchrun`, meet the other processes. Otherwise do nothing."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    device = best_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def own_share(batch: np.ndarray) -> np.ndarray:
    """This process's part of a batch, so that more processes change the speed and not the recipe."""
    size = max(2, -(-len(batch) // processes()))  # batch normalization needs two
    return np.take(batch, np.arange(size) + rank() * size, mode="wrap")


def from_first(value: Value) -> Value:
    """The first process's value, in every process."""
    held: list[Any] = [value]
    if processes() > 1:
        distributed.broadcast_object_list(held)
    return held[0]


def average_gradients(network: nn.Module) -> None:
    if processes() > 1:
        gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / processes()
        distributed.all_reduce(flat)
        for gradient, part in zip(gradients, flat.split([gradient.numel() for gradient in gradients]), strict=True):
            gradient.copy_(part.view(gradient.shape))
