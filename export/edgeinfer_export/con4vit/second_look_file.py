"""Puts a trained second look into a detector's model file."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
import onnx
import torch

from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile, array_bytes
from edgeinfer.runtime.patches import NEIGHBOURS
from edgeinfer.teach.teaching import SECOND_ANCHORS
from edgeinfer_export.con4vit.glances import COUNT, Glancer, Glances
from edgeinfer_export.con4vit.second_look import Committee, PatchHead, as_inputs
from edgeinfer_export.dinov2 import Graph
from edgeinfer_export.packing import add_onnx_stage, add_transformer_stages

_COMPONENTS = 64  # of the backbone's patches: with these an owner can teach faults that the head knows nothing of
_ANCHOR_GLANCES, _HEALTHY_ANCHORS, _FAULTY_ANCHORS = 600, 2000, 300
_POSITIONS = f"{SECOND_LOOK}/positions.npy"


def with_second_look(first: ModelFile, glancer: Glancer, heads: Committee, crops: Glances) -> ModelFile:
    """Its thresholds are still to be set."""
    features, touching = as_inputs(crops.patches[:_ANCHOR_GLANCES], crops.cells[:_ANCHOR_GLANCES])
    components, patches = _components(heads.first, features), glancer.patches
    inner = ModelFile(
        {
            "inputs": [asdict(patches.input)],
            "patches": {"block": patches.block, "blocks": patches.blocks, "positions": _POSITIONS},
            "outputs": {"places": "places", "features": "features"},
        },
        {
            _POSITIONS: array_bytes(patches.positions),
            SECOND_ANCHORS: array_bytes(_anchors(heads, components, features, touching, crops.labels)),
        },
    )
    add_transformer_stages(inner, glancer.backbone.graph, f"{SECOND_LOOK}/")
    add_onnx_stage(inner, _head_graph(heads, components), f"{SECOND_LOOK}/")
    return ModelFile(first.manifest | {SECOND_LOOK: inner.manifest}, first.members | inner.members)


@torch.no_grad()
def _components(head: PatchHead, features: torch.Tensor) -> torch.Tensor:
    """(channels, _COMPONENTS), each scaled to vary about as much as the head's own features do."""
    patches = (features[:, ::5].flatten(0, 1) - head.centre) / head.spread
    variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
    scales = variances[-_COMPONENTS:].clamp(min=1e-3) ** 0.5
    return directions[:, -_COMPONENTS:] / scales / head.spread[:, None]


@torch.no_grad()
def _head_graph(heads: Committee, components: torch.Tensor) -> onnx.ModelProto:
    add = (graph := Graph()).add

    def linear(x: str, weight: torch.Tensor, bias: torch.Tensor) -> str:
        return add("Add", add("MatMul", x, weight.T.numpy()), bias.numpy())

    def projected(weight: torch.Tensor, bias: torch.Tensor | float) -> str:
        return linear("patches", weight, bias - weight @ heads.first.centre)

    def as_map(x: str, name: str) -> None:
        add("Reshape", add("Transpose", x, perm=[0, 2, 1]), [1, -1, 1, COUNT], outputs=[name])

    def hidden_of(head: PatchHead) -> str:
        own = add("Relu", projected(head.embed.weight / head.spread, head.embed.bias))
        heard = add("Concat", own, add("Mul", add("MatMul", NEIGHBOURS, own), 1 / 8), axis=2)
        return add("Concat", own, add("Relu", linear(heard, *head.around.parameters())), axis=2)

    hidden, scores = [hidden_of(head) for head in heads.heads], [head.score for head in heads.heads]
    weight, bias = torch.cat([one.weight for one in scores], 1), torch.stack([one.bias for one in scores]).sum(0)
    as_map(linear(add("Concat", *hidden, axis=2), weight / len(scores), bias / len(scores)), "places")
    as_map(add("Concat", hidden[0], projected(components.T, 0.0), axis=2), "features")
    inputs: dict[str, int | tuple[int, ...]] = {"patches": (1, COUNT, len(components)), NEIGHBOURS: (1, COUNT, COUNT)}
    return graph.finished(inputs, ["places", "features"])


@torch.no_grad()
def _anchors(
    heads: Committee, components: torch.Tensor, features: torch.Tensor, touching: torch.Tensor, labels: np.ndarray
) -> np.ndarray:
    """Places that teaching must leave rightly judged: half are each glance's most suspicious healthy ones."""
    rng, healthy, faulty = np.random.default_rng(2), [], []
    logits, hidden = heads(features, touching)
    table = torch.cat([hidden, (features - heads.first.centre) @ components, logits[..., None]], 2).numpy()
    for glance, its_labels in zip(table, labels, strict=False):
        order = np.argsort(glance[:, -1])
        rows, its_labels = np.hstack([glance, its_labels[:, None] == 1])[order], its_labels[order]
        healthy += [*rows[its_labels == 0][-3:], *rng.permutation(rows[its_labels == 0])[:3]]
        faulty += [*rows[its_labels == 1][-3:]]
    chosen = [*rng.permutation(healthy)[:_HEALTHY_ANCHORS], *rng.permutation(faulty)[:_FAULTY_ANCHORS]]
    return np.array(chosen, np.float16)
