"""Puts a trained second look into a detector's model file."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
import onnx
import torch

from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile, array_bytes
from edgeinfer.teach.teaching import SECOND_ANCHORS
from edgeinfer_export.con4vit.second_look import Described, PatchHead, as_features
from edgeinfer_export.dinov2 import INPUT, Graph
from edgeinfer_export.packing import add_onnx_stage

_COMPONENTS = 64  # of the backbone's patches: with these an owner can teach faults that the head knows nothing of
_ANCHOR_CROPS, _HEALTHY_ANCHORS, _FAULTY_ANCHORS = 600, 2000, 300


def with_second_look(first: ModelFile, backbone: onnx.ModelProto, head: PatchHead, crops: Described) -> ModelFile:
    """Its thresholds are still to be set."""
    components = _components(head, crops)
    inner = ModelFile({"inputs": [asdict(INPUT)], "outputs": {"places": "places", "features": "features"}})
    for graph in (backbone, _head_graph(head, components)):
        add_onnx_stage(inner, graph, folder=f"{SECOND_LOOK}/")
    members = first.members | inner.members | {SECOND_ANCHORS: array_bytes(_anchors(head, components, crops))}
    return ModelFile(first.manifest | {SECOND_LOOK: inner.manifest}, members)


@torch.no_grad()
def _components(head: PatchHead, crops: Described) -> torch.Tensor:
    """(channels, _COMPONENTS), each scaled to vary about as much as the head's own features do."""
    patches = (as_features(crops.patches[:_ANCHOR_CROPS, ::3, ::3]).flatten(0, 2) - head.centre) / head.spread
    variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
    scales = variances[-_COMPONENTS:].clamp(min=1e-3) ** 0.5
    return directions[:, -_COMPONENTS:] / scales / head.spread[:, None]


@torch.no_grad()
def _head_graph(head: PatchHead, components: torch.Tensor) -> onnx.ModelProto:
    graph = Graph()

    def projected(weight: torch.Tensor, bias: torch.Tensor | float) -> str:
        return graph.add("Conv", "patches", weight[..., None, None].numpy(), (bias - weight @ head.centre).numpy())

    own = graph.add("Relu", projected(head.embed.weight / head.spread, head.embed.bias))
    around = graph.add("Conv", own, *(part.numpy() for part in head.neighbours.parameters()), pads=[1] * 4)
    hidden = graph.add("Concat", own, graph.add("Relu", around), axis=1)
    graph.add("Conv", hidden, *(part.numpy() for part in head.score.parameters()), outputs=["places"])
    graph.add("Concat", hidden, projected(components.T, 0.0), axis=1, outputs=["features"])
    return graph.finished({"patches": len(components)}, ["places", "features"])


@torch.no_grad()
def _anchors(head: PatchHead, components: torch.Tensor, crops: Described) -> np.ndarray:
    """Places that teaching must leave rightly judged: half are each crop's most suspicious healthy ones."""
    rng, healthy, faulty = np.random.default_rng(2), [], []
    for patches, labels in zip(crops.patches[:_ANCHOR_CROPS], crops.labels, strict=False):
        features = as_features(patches[None])
        logits, hidden = (output[0].flatten(1).T.numpy() for output in head(features))
        general, labels = ((features.flatten(0, 2) - head.centre) @ components).numpy(), labels.ravel()
        rows = np.hstack([hidden, general, logits, labels[:, None] == 1])
        calm = rows[labels == 0]
        healthy += [*calm[np.argsort(calm[:, -2])[-3:]], *rng.permutation(calm)[:3]]
        faulty += [*rows[labels == 1][np.argsort(logits[labels == 1, 0])[-3:]]]
    chosen = [*rng.permutation(healthy)[:_HEALTHY_ANCHORS], *rng.permutation(faulty)[:_FAULTY_ANCHORS]]
    return np.array(chosen, np.float16)
