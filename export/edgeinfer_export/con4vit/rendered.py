"""Rendered training pictures: each print gives a healthy frame and, from later on, a failed one."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from edgeinfer import __version__
from edgeinfer_export.con4vit.examples import Example, cached, digest
from edgeinfer_export.render.scene import Print


def rendered(
    material: str, fault: str, seeds: range, backdrops: list[Example], cache: Path, lookalikes: bool = True
) -> list[Example]:
    examples = []
    for seed in tqdm(seeds, f"rendering {fault}", disable=None):
        rng = np.random.default_rng([seed, 7])
        backdrop = backdrops[rng.integers(len(backdrops))] if backdrops and rng.random() < 0.6 else None
        photo = None if backdrop is None else backdrop.rgb

        def render(seed: int = seed, photo: np.ndarray | None = photo, rng: np.random.Generator = rng) -> np.ndarray:
            onset = rng.uniform(0.1, 0.75)
            scene = Print(seed, material, fault, onset=onset, backdrop=photo, lookalikes=lookalikes)
            healthy = Print(seed, material, backdrop=photo, lookalikes=lookalikes)
            frames = healthy.frame(rng.uniform(0.03, 1)), scene.frame(onset + rng.uniform(0.04, 0.25))
            return np.stack([np.dstack([frame.rgb, frame.faults]) for frame in frames])

        name = f"{material}-{fault}-{seed}-{lookalikes:d}-{'drawn' if photo is None else digest(photo)[:10]}.npy"
        healthy, failed = cached(cache / f"rendered-{__version__}" / name, render)
        group = f"rendered {seed}" if backdrop is None else backdrop.group
        examples.append(Example(healthy[..., :3].copy(), None, "rendered healthy", group))
        examples.append(Example(failed[..., :3].copy(), _marks(failed[..., 3]), "rendered failed", group))
    return examples


def _marks(faults: np.ndarray) -> np.ndarray:
    """A lone strand is left in doubt; a place is faulty once strands cover a fair share of it."""
    surely = cv2.blur(faults, (17, 17)) > 14
    perhaps = cv2.dilate((faults > 0).astype(np.uint8), np.ones((9, 9), np.uint8))
    return np.dstack([surely, perhaps]).astype(np.uint8) * 255
