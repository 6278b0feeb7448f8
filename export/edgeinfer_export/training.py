"""The training loop: seeded, resumable, in mixed precision, and shared between processes."""

from __future__ import annotations

import io
import math
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from edgeinfer.errors import EdgeinferError
from edgeinfer.files import write_atomically
from edgeinfer_export import hosts

_CHECKPOINT_VERSION = 1
_SECONDS_BETWEEN_CHECKPOINTS = 60


def constant(_progress: float) -> float:
    return 1.0


def warm_cosine(progress: float) -> float:
    return min(1.0, 0.02 + progress / 0.05) * (0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2)


@dataclass
class Run:
    steps: int
    seed: int = 0
    checkpoint: Path | None = None
    settings: str = ""  # a checkpoint resumes only the run that wrote it
    schedule: Callable[[float], float] = warm_cosine
    carried: dict[str, torch.Tensor] = field(default_factory=dict)  # other state that a resumed run needs
    title: str = "training"
    mixed_on_cpu: bool = True  # CUDA always trains in mixed precision

    @property
    def is_resumed(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.exists()


def fit(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    loss_at: Callable[[int, np.random.Generator], torch.Tensor],
    run: Run,
    after_step: Callable[[int, float], bool | None] | None = None,
) -> None:
    """Each step's randomness comes from the seed and its number, so a resumed run equals an unbroken one.

    `after_step` gets the step and its loss, and ends the run by returning True.
    """
    device = next(network.parameters()).device
    half = hosts.half_precision(device) if device.type == "cuda" or run.mixed_on_cpu else None
    scaler = torch.amp.GradScaler(device.type, enabled=half == torch.float16)
    rates = [group["lr"] for group in optimizer.param_groups]
    first = _resume(network, optimizer, run)
    saved_at = time.monotonic()
    with _without_denormals(), _progress(run, first) as bar:
        for step in bar:
            network.train()
            rng = np.random.default_rng([run.seed, step, hosts.rank()])
            torch.manual_seed(int(rng.integers(2**31)))
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * run.schedule(step / run.steps)
            with torch.autocast(device.type, half, enabled=half is not None):
                loss = loss_at(step, rng)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            hosts.average_gradients(network)
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(network.parameters(), 5)
            scaler.step(optimizer)
            scaler.update()
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            if after_step is not None and after_step(step, loss.item()):
                _save(network, optimizer, run, run.steps)
                break
            if step + 1 == run.steps or time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                _save(network, optimizer, run, step + 1)
                saved_at = time.monotonic()
    network.eval()


def _progress(run: Run, first: int) -> tqdm:
    hidden = hosts.rank() > 0 or first == run.steps
    return tqdm(
        range(first, run.steps),
        run.title,
        run.steps,
        bool(run.checkpoint),
        initial=first,
        mininterval=1,
        disable=hidden,
    )


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Saturated softmaxes give numbers so small that the processor handles them many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def relative_rates(layers: Iterable[nn.Module], rate: float) -> list[dict[str, Any]]:
    """Folding batch normalization leaves each convolution at its own scale, so each moves in proportion to it."""
    return [
        {"params": list(layer.parameters()), "lr": rate * float(layer.weight.detach().std()), "weight_decay": 0}
        for layer in layers
        if isinstance(layer, nn.Conv2d) and layer.weight.requires_grad
    ]


def _save(network: nn.Module, optimizer: torch.optim.Optimizer, run: Run, step: int) -> None:
    if run.checkpoint is not None and hosts.rank() == 0:
        state = {
            "network": network.state_dict(),
            "optimizer": optimizer.state_dict(),
            "step": step,
            "carried": run.carried,
        }
        buffer = io.BytesIO()
        torch.save({**state, "version": _CHECKPOINT_VERSION, "run": _identity(run)}, buffer)
        write_atomically(run.checkpoint, buffer.getvalue())


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        state = torch.load(path, "cpu", weights_only=True)
        if state["version"] > _CHECKPOINT_VERSION:
            raise EdgeinferError(f"{path} was written by a newer edgeinfer")
    except (RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError) as error:
        raise EdgeinferError(f"{path} is damaged or is not a training checkpoint") from error
    return state


def _resume(network: nn.Module, optimizer: torch.optim.Optimizer, run: Run) -> int:
    """Only the first process's machine need hold the checkpoint."""
    state = hosts.from_first(read_checkpoint(run.checkpoint) if run.checkpoint and run.is_resumed else None)
    if state is None:
        return 0
    if state["run"] != _identity(run):
        raise EdgeinferError(
            f"{run.checkpoint} is from a run with other data or settings: delete it, or choose another --work"
        )
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    for name, tensor in run.carried.items():
        tensor.copy_(state["carried"][name])
    return int(state["step"])


def _identity(run: Run) -> str:
    return f"{run.steps} steps, seed {run.seed}, {run.settings}"
