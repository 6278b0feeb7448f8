"""Public pretrained weights, fetched by name from huggingface.co when a training run asks for them."""

from __future__ import annotations

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file

from edgeinfer.errors import EdgeinferError, one_line

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def is_downloaded(name: str) -> bool:
    return isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def pretrained_weights(name: str) -> dict[str, torch.Tensor]:
    try:
        return load_file(hf_hub_download(name, "model.safetensors", local_files_only=is_downloaded(name)))
    except Exception as error:  # the hub client raises its own, httpx's and the system's errors
        raise EdgeinferError(f"cannot download {name} from huggingface.co: {one_line(error)}") from error
