"""DINOv2-small, frozen: the teacher's description of each patch of a picture."""

from __future__ import annotations

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from edgeinfer_export.pretrained import IMAGENET_MEAN, IMAGENET_STD, pretrained_weights

GRID = 20
_PATCH, _WIDTH, _HEADS, _BLOCKS, _TRAINED_GRID = 14, 384, 6, 12, 37


class Dinov2:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._weights = {name: value.to(device) for name, value in pretrained_weights("facebook/dinov2-small").items()}
        positions = self._weights["embeddings.position_embeddings"]
        patches = positions[:, 1:].reshape(1, _TRAINED_GRID, _TRAINED_GRID, _WIDTH).permute(0, 3, 1, 2)
        patches = F.interpolate(patches, (GRID, GRID), mode="bicubic").flatten(2).transpose(1, 2)
        self._positions = torch.cat([positions[:, :1], patches], 1)

    @torch.no_grad()
    def patches(self, rgb: np.ndarray) -> np.ndarray:
        """(GRID * GRID, 384) features, row by row."""
        square = np.asarray(Image.fromarray(rgb).resize((GRID * _PATCH,) * 2, Image.Resampling.BICUBIC))
        pixels = torch.from_numpy((square / 255 - IMAGENET_MEAN) / IMAGENET_STD).float().permute(2, 0, 1)[None]
        x = F.conv2d(pixels.to(self._device), *self._pair("embeddings.patch_embeddings.projection"), stride=_PATCH)
        x = torch.cat([self._weights["embeddings.cls_token"], x.flatten(2).transpose(1, 2)], 1) + self._positions
        for block in range(_BLOCKS):
            x = self._block(x, f"encoder.layer.{block}")
        return self._norm(x, "layernorm")[0, 1:].half().cpu().numpy()

    def _block(self, x: torch.Tensor, name: str) -> torch.Tensor:
        normed = self._norm(x, f"{name}.norm1")
        query, key, value = (
            F.linear(normed, *self._pair(f"{name}.attention.attention.{part}"))
            .unflatten(2, (_HEADS, -1))
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        attended = F.linear(attended, *self._pair(f"{name}.attention.output.dense"))
        x = x + attended * self._weights[f"{name}.layer_scale1.lambda1"]
        hidden = F.gelu(F.linear(self._norm(x, f"{name}.norm2"), *self._pair(f"{name}.mlp.fc1")))
        return x + F.linear(hidden, *self._pair(f"{name}.mlp.fc2")) * self._weights[f"{name}.layer_scale2.lambda1"]

    def _norm(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return F.layer_norm(x, (_WIDTH,), *self._pair(name), eps=1e-6)

    def _pair(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
