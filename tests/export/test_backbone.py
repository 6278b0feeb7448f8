"""The second look's hand-built ONNX graph, against PyTorch's own transformer layer with the same random weights."""

import numpy as np
import torch
from edgeinfer_export import dinov2
from edgeinfer_export.dinov2 import INPUT, PATCH, WIDTH
from torch import nn
from torch.nn import functional as F

from edgeinfer.runtime.patches import PIXELS, POSITIONS, Patches


@torch.no_grad()
def test_the_int8_graphs_are_a_vision_transformer_on_a_picture_and_on_chosen_patches(footage, monkeypatch):
    torch.manual_seed(0)
    embed = nn.Conv2d(3, WIDTH, PATCH, PATCH)
    layer = nn.TransformerEncoderLayer(WIDTH, 6, 4 * WIDTH, 0, "gelu", 1e-6, batch_first=True, norm_first=True).eval()
    first, positions = torch.randn(1, 1, WIDTH), torch.randn(1, 1 + 37 * 37, WIDTH)
    for parameter in (*layer.norm1.parameters(), *layer.norm2.parameters(), layer.self_attn.in_proj_bias):
        parameter += 0.3 * torch.randn_like(parameter)
    layer.self_attn.in_proj_weight *= 2  # or attention would be even, and its mistakes would not show
    modules = {
        "attention.output.dense": layer.self_attn.out_proj,
        "norm1": layer.norm1,
        "norm2": layer.norm2,
        "mlp.fc1": layer.linear1,
        "mlp.fc2": layer.linear2,
    }
    block = {f"{name}.{kind}": value for name, one in modules.items() for kind, value in one.state_dict().items()}
    for kind in ("weight", "bias"):
        thirds = getattr(layer.self_attn, f"in_proj_{kind}").detach().chunk(3)
        names = (f"attention.attention.{part}.{kind}" for part in ("query", "key", "value"))
        block |= dict(zip(names, thirds, strict=True))
    block |= {f"layer_scale{number}.lambda1": torch.ones(WIDTH) for number in (1, 2)}
    weights = {f"encoder.layer.0.{name}": value for name, value in block.items()}
    weights |= {f"embeddings.patch_embeddings.projection.{kind}": value for kind, value in embed.state_dict().items()}
    weights |= {"embeddings.cls_token": first, "embeddings.position_embeddings": positions}
    monkeypatch.setattr(dinov2, "pretrained_weights", lambda _: weights)

    image = INPUT.at_size(footage.frames[-1], (9 * PATCH, 13 * PATCH))
    found = dinov2.session_of(dinov2.int8_backbone(footage.frames[::30], (1,))).run(None, {"image": image})[0]

    placed = F.interpolate(positions[:, 1:].mT.reshape(1, WIDTH, 37, 37), (9, 13), mode="bilinear")
    tokens = torch.cat([first + positions[:, :1], (embed(torch.from_numpy(image)) + placed).flatten(2).mT], 1)
    expected = F.layer_norm(layer(tokens), [WIDTH])[:, 1:].mT.reshape(found.shape).numpy()
    assert np.abs(found - expected).mean() < 0.04

    patches = Patches(INPUT, 2, 3, dinov2.position_embeddings())
    cells, rgb = patches.chosen(np.random.default_rng(0).random((9, 13))), footage.frames[-1]
    inputs = {PIXELS: patches.pixels(rgb, cells, (9, 13)), POSITIONS: patches.embedded((cells + 0.5) / (9, 13))}
    session = dinov2.session_of(dinov2.int8_patch_backbone(footage.frames[::30], len(cells), (1,)))
    found = session.run(None, {name: rows[None] for name, rows in inputs.items()})[0]
    squares = torch.from_numpy(inputs[PIXELS]).reshape(-1, PATCH, PATCH, 3).permute(0, 3, 1, 2)
    chosen = embed(squares).flatten(1) + placed[0, :, *torch.from_numpy(cells).T].T
    expected = F.layer_norm(layer(torch.cat([tokens[:, :1], chosen[None]], 1)), [WIDTH])[:, 1:].numpy()
    assert np.abs(found - expected).mean() < 0.04
