"""The paper's block in one step, against PyTorch's four layers."""

import copy

import pytest
import torch
from edgeinfer_export.pcam.fused import PaperBlock
from torch import nn


@pytest.mark.parametrize("rate", [0, 0.3])
def test_the_fused_step_equals_the_layers(rate):
    torch.manual_seed(0)
    block = PaperBlock(3, 32, rate)
    block[0] = nn.Identity()
    for parameter in block.parameters():
        nn.init.normal_(parameter)  # a negative weight makes the smallest of a window win
    layers, x = copy.deepcopy(block[1]), (2 * torch.randn(6, 32, 12, 8) + 1).bfloat16().requires_grad_()
    exact = x.detach().float().requires_grad_()
    found, wanted = block(x), nn.functional.max_pool2d(layers(exact), 2).relu()
    assert (found[wanted > 0] == 0).float().mean() == pytest.approx(rate, abs=0.03)
    wanted = wanted * (found != 0) / (1 - rate)
    gradient = torch.randn_like(found)
    found.backward(gradient)
    wanted.backward(gradient.float())
    pairs = [(found, wanted), (x.grad, exact.grad)]
    pairs += [(getattr(block[1], name).grad, getattr(layers, name).grad) for name in ("weight", "bias")]
    pairs += [(getattr(block[1], name), getattr(layers, name)) for name in ("running_mean", "running_var")]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours.float(), theirs, rtol=0.005, atol=1e-3)
