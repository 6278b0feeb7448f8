"""Rendered training pictures: each print gives a healthy frame and, from later on, a failed one."""

from __future__ import annotations

import functools
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from edgeinfer import __version__
from edgeinfer_export.con4vit.examples import TrainingPicture, cached, digest
from edgeinfer_export.render.scene import Print


def rendered(
    material: str,
    fault: str,
    seeds: range,
    backdrops: list[TrainingPicture],
    cache: Path,
    lookalikes: bool = True,
    young: bool = False,
) -> list[TrainingPicture]:
    """`young` gives larger pictures of faults that have only just begun, in which a lone strand counts."""
    examples, size, ages = [], (400, 300) if young else (320, 240), (0.015, 0.16) if young else (0.04, 0.25)
    is_clump = fault == "clump"
    ages = (0.12, 0.25) if fault in ("clump", "loops") else ages
    for seed in tqdm(seeds, f"rendering {fault}", disable=None):
        rng = np.random.default_rng([seed, 7])
        backdrop = backdrops[rng.integers(len(backdrops))] if backdrops and rng.random() < 0.6 else None
        photo = None if backdrop is None else backdrop.rgb

        def render(seed: int = seed, photo: np.ndarray | None = photo, rng: np.random.Generator = rng) -> np.ndarray:
            onset = rng.uniform(0.02, 0.4) if is_clump else rng.uniform(0.1, 0.75)
            edge = is_clump and photo is None
            made = functools.partial(Print, size=size, backdrop=photo, lookalikes=lookalikes, from_the_edge=edge)
            scene, healthy = made(seed, material, fault, onset=onset), made(seed, material)
            frames = healthy.frame(rng.uniform(0.03, 1)), scene.frame(onset + rng.uniform(*ages))
            return np.stack([np.dstack([frame.rgb, frame.faults]) for frame in frames])

        name = (
            f"{material}-{fault}-{seed}-{lookalikes:d}{young:d}-{'drawn' if photo is None else digest(photo)[:10]}.npy"
        )
        healthy, failed = cached(cache / f"rendered-{__version__}" / name, render)
        group = f"rendered {seed}" if backdrop is None else backdrop.group
        examples.append(TrainingPicture(healthy[..., :3].copy(), None, "rendered healthy", group))
        examples.append(
            TrainingPicture(
                failed[..., :3].copy(), _marks(failed[..., 3], 10 if young else 14), "rendered failed", group
            )
        )
    return examples


def clumps(seeds: range, backdrops: list[TrainingPicture], cache: Path) -> list[TrainingPicture]:
    """Most are on a bright bed, seen from its edge."""
    drawn = rendered("filament", "clump", seeds[len(seeds) // 2 :], [], cache, young=True)
    return drawn + rendered("filament", "clump", seeds[: len(seeds) // 2], backdrops, cache, young=True)


def young_faults(seeds: range, backdrops: list[TrainingPicture], cache: Path) -> list[TrainingPicture]:
    """Mostly tangles, with some detached parts and some harmless stringing."""
    examples, prints = [], len(seeds)
    for fault, chosen in (("detached", seeds[: prints // 8]), ("spaghetti", seeds[prints // 8 : 5 * prints // 6])):
        examples += rendered("filament", fault, chosen, backdrops, cache, young=True)
    return examples + _stringy(seeds[5 * prints // 6 :], backdrops)


def _stringy(seeds: range, backdrops: list[TrainingPicture]) -> list[TrainingPicture]:
    examples = []
    for seed in tqdm(seeds, "rendering stringing", disable=None):
        rng = np.random.default_rng([seed, 8])
        backdrop = backdrops[rng.integers(len(backdrops))] if backdrops and rng.random() < 0.6 else None
        scene = Print(seed, size=(400, 300), backdrop=backdrop.rgb if backdrop else None, stringy=True)
        group = backdrop.group if backdrop else f"rendered {seed}"
        examples.append(TrainingPicture(scene.frame(rng.uniform(0.4, 1)).rgb, None, "rendered healthy", group))
    return examples


def _marks(faults: np.ndarray, cover: int) -> np.ndarray:
    """A place is faulty once strands take up `cover` of it, out of 255. Below that it is left in doubt."""
    surely = cv2.blur(faults, (17, 17)) > cover
    perhaps = cv2.dilate((faults > 0).astype(np.uint8), np.ones((9, 9), np.uint8))
    return np.dstack([surely, perhaps]).astype(np.uint8) * 255
