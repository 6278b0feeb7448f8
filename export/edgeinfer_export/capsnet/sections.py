"""Pictures of what the capsule network sees and rebuilds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from matplotlib.figure import Figure
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from edgeinfer_export.capsnet import recipe
from edgeinfer_export.capsnet.network import FRONT_ENDS, PAPER_SIDE, CapsuleNetwork, lengths
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.samples import TEST
from edgeinfer_export.report import Report

_CLASSES_SHOWN, _MAPS_SHOWN = 6, 4


@torch.no_grad()
def add_insides(report: Report, network: CapsuleNetwork, data: Dataset) -> None:
    test = data.part(TEST)
    images = recipe.pictures_of(data, test, network.design.side)
    capsules = torch.from_numpy(recipe.capsules_of(network, data, test))
    rebuilt = network.reconstructed(capsules, lengths(capsules).argmax(1)).numpy()
    pairs = list(zip(recipe.shrunk(images, PAPER_SIDE), rebuilt, strict=True))
    psnr = np.mean([peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs])
    ssim = np.mean([structural_similarity(*pair, data_range=1, channel_axis=2) for pair in pairs])
    report.heading("Feature maps and reconstructions")
    report.note(
        f"On the test part, the decoder's reconstructions have a PSNR of {psnr:.1f} dB and an SSIM of {ssim:.3f}."
    )

    shown = np.unique(data.truth[test], return_index=True)[1][:_CLASSES_SHOWN]
    whole = FRONT_ENDS["paper"][0]
    steps = replace(network.design, streams=tuple(whole[:count] for count in (1, 2, 3))).front_end(images[shown])
    maps = network.primary.layers[:3](network.primary.joined(*recipe.streams_of(network, images[shown])))
    columns = {
        "image": images[shown],
        **{title: _stretched(x) for title, x in zip(("ACSF", "then LBP", "then ACSF"), steps.values(), strict=True)},
        **{f"filter {at + 1}": maps[:, at].numpy() for at in range(_MAPS_SHOWN)},
        "rebuilt": rebuilt[shown],
    }
    figure = Figure((10, 0.4 + 1.15 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), len(columns), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for column, (title, pictures) in zip(grid.T, columns.items(), strict=True):
        column[0].set_title(title, fontsize=9)
        for axes, picture in zip(column, pictures, strict=True):
            axes.imshow(picture)
    for axes, label in zip(grid[:, 0], data.labels, strict=False):
        axes.set_ylabel(label, fontsize=7)
    report.plot(figure, "One image of each class: through the paper's front end, the first filters, and the decoder")


def _stretched(images: np.ndarray) -> np.ndarray:
    return (images - images.min()) / (float(np.ptp(images)) or 1)
