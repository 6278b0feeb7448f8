"""What can be told of a segmenter without masks: whether its views agree, and how much of each class it finds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeinfer_export.adapt.grounding import Ground
from edgeinfer_export.adapt.integrating import shared_classes
from edgeinfer_export.adapt.preparing import Readers
from edgeinfer_export.adapt.registering import field_of_view, overlap
from edgeinfer_export.adapt.views import Eye
from edgeinfer_export.vessels.crops import warp
from edgeinfer_export.vessels.scoring import dice

_LOST_AGREEMENT, _POOR_AGREEMENT = 0.01, 0.3
_SHARE_CHANGE, _NEARLY_NONE = 1.6, 1e-4


@dataclass(frozen=True)
class Diagnostics:
    by_eye: np.ndarray
    """The Dice between each eye's anchor and its other views, where both see."""
    shares: dict[str, float]
    anchors: list[np.ndarray]
    """A mask for each eye, of its first view."""

    @property
    def agreement(self) -> float:
        return float(self.by_eye.mean())


def diagnose(readers: Readers, eyes: Sequence[tuple[Eye, Ground]]) -> Diagnostics:
    labels = readers.segmenter.labels
    by_eye, counts, firsts = [], np.zeros(len(labels)), []
    for eye, ground in eyes:
        chances = [readers.chances(view) for view in eye.views]
        masks = [one.argmax(2).astype(np.uint8) for one in chances]
        anchor, seen = masks[ground.anchor], field_of_view(eye.views[ground.anchor].pixels)
        found = []
        for at, view in enumerate(eye.views):
            counts += np.bincount(masks[at].ravel(), minlength=len(labels)) * (not view.auxiliary)
            if at != ground.anchor:
                matrix = ground.between(at, ground.anchor)
                both = overlap(seen, field_of_view(view.pixels), matrix)
                moved = warp(masks[at], matrix, seen.shape, labels=True)[both]
                found += [dice(anchor[both] == index, moved == index) for index in shared_classes(labels)]
        by_eye.append(np.nan_to_num(found).mean())  # to find nothing twice is not to agree
        firsts.append(masks[0])
    return Diagnostics(
        np.array(by_eye), dict(zip(labels[1:], (counts / counts.sum())[1:].tolist(), strict=True)), firsts
    )


def warnings_from(before: Diagnostics, after: Diagnostics) -> list[str]:
    found = []
    if after.agreement < before.agreement - _LOST_AGREEMENT:
        found.append(f"the views agree less than before, {after.agreement:.3f} against {before.agreement:.3f}")
    elif after.agreement < _POOR_AGREEMENT:
        found.append(f"the views agree little, {after.agreement:.3f}")
    for label, share in after.shares.items():
        was = before.shares[label]
        if share < _NEARLY_NONE or not was / _SHARE_CHANGE <= share <= was * _SHARE_CHANGE:
            change = "grown" if share > max(was, _NEARLY_NONE) else "collapsed"
            found.append(f"the share of {label} has {change}, from {was:.2%} of the pixels to {share:.2%}")
    return found
