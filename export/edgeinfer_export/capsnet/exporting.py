"""The capsule network as stages: our kernels round int8 convolutions. The decoder stays behind."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn

from edgeinfer_export.capsnet.network import CLASS, PRIMARY, ROUTINGS, CapsuleNetwork, lengths, tensor_name
from edgeinfer_export.lab.calibrating import Calibration
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.exporting import Twins, calibration_images, empty_twins
from edgeinfer_export.lab.fitting import TrainingJob
from edgeinfer_export.packing import add_kernel_stage, add_onnx_stage
from edgeinfer_export.quantizing import to_int8, to_onnx


class _Logits(nn.Module):
    def __init__(self, calibration: Calibration, network: nn.Module) -> None:
        super().__init__()
        self.calibrated, self.network = calibration.layer(), network

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.calibrated(lengths(self.network(*tensors)))


def files_of(network: CapsuleNetwork, calibration: Calibration, data: Dataset, job: TrainingJob) -> Twins:
    network, classes = network.cpu(), len(data.labels)
    twins = empty_twins(job, "capsnet", data.labels, network.design.input, data.bit_depth)
    for file in (twins.int8, twins.float32):
        for stream in network.design.streams:
            for at, kernel in enumerate(stream):
                add_kernel_stage(file, kernel, tensor_name(stream[:at]), tensor_name(stream[: at + 1]))
    feeds = [network.design.front_end(image) for image in calibration_images(data, network.design.input)]
    add_onnx_stage(twins.float32, to_onnx(_Logits(calibration, network), feeds[0], ["logits"]))

    file = twins.int8
    convolutions = to_onnx(network.primary, feeds[0], ["primary"])
    add_onnx_stage(file, to_int8(convolutions, feeds, lambda node: node.op_type in ("Conv", "Relu")))
    weights = network.weights.detach().numpy().reshape(classes, -1, PRIMARY, CLASS).transpose(1, 0, 3, 2)
    scale = np.abs(weights).max(axis=(1, 2, 3)) / 127
    steps = np.ascontiguousarray(np.rint(weights / scale[:, None, None, None]), np.int8)
    add_kernel_stage(file, "squash", "primary", "capsules")
    add_kernel_stage(file, "votes", "capsules", "votes", {"weights": steps, "scale": scale})
    add_kernel_stage(file, "route", "votes", "classes", iterations=ROUTINGS)
    example = {"classes": np.zeros((1, classes, CLASS), np.float32)}
    add_onnx_stage(file, to_onnx(_Logits(calibration, nn.Identity()), example, ["logits"]))
    return twins
