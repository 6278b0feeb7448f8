"""Grad-CAM on the stem's last convolution, as the paper uses it to show where the network looked."""

from __future__ import annotations

import numpy as np
import torch

from edgeinfer.runtime.score_map import TOP_PLACES
from edgeinfer_export.con4vit.network import DETECTOR_INPUT, PAPER_INPUT, Detector, PaperNetwork


def grad_cam(network: Detector | PaperNetwork, rgb: np.ndarray) -> np.ndarray:
    """A coarse grid from 0 to 1 of what speaks for a defect. It is scaled to its own peak, even on a healthy print."""
    if isinstance(network, Detector):
        features = network.stem(torch.from_numpy(DETECTOR_INPUT.prepare(rgb)))
        evidence = network.encoder(features).flatten().topk(TOP_PLACES).values.mean()
    else:
        features = network.stem[:-1](torch.from_numpy(PAPER_INPUT.prepare(rgb)))
        logits = network.from_features(network.stem[-1](features))[0]
        evidence = logits[1] - logits[0]
    (gradient,) = torch.autograd.grad(evidence, features)
    weighted = (gradient.mean((2, 3), keepdim=True) * features).sum(1)[0].detach()
    # Measured from the picture's own mean: features that speak for "ok" everywhere can put the whole map below zero.
    heat = (weighted - weighted.mean()).relu().numpy()
    return heat / max(heat.max(), 1e-12)
