"""Drawn stand-ins for lab images."""

import cv2
import numpy as np
from PIL import Image


def patch(kind, rng, side=96):
    """Pink tissue, with few nuclei (0) or many (1)."""
    image = np.full((side, side, 3), (225, 160, 200), np.uint8)
    for centre in rng.integers(0, side, ((5, 90)[kind] * side**2 // 96**2, 2)):
        cv2.circle(image, centre.tolist(), 4, (70, 30, 120), -1)
    return (image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)


def write_classes(root, count=24, labels=("normal", "tumour")):
    rng = np.random.default_rng(0)
    for kind, label in enumerate(labels):
        for number in range(count):
            (folder := root / label / f"{label}{number // 2}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(patch(kind, rng)).save(folder / f"{number}.png")
    return root


def vessel_map(seed, side=256):
    """0 background, 1 artery, 2 vein."""
    rng, labels = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    for number in range(side // 7):
        heading = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.25, 30))
        points = rng.uniform(0, side, 2) + 4 * np.cumsum([np.cos(heading), np.sin(heading)], 1).T
        cv2.polylines(labels, [points.astype(np.int32)], False, 1 + number % 2, 2)
    return labels


def fundus(labels, seed=0):
    colours = np.array([(200, 120, 60), (200, 70, 50), (110, 50, 50)], np.float32)
    image = cv2.GaussianBlur(colours[labels], (0, 0), 0.7)
    return (image + np.random.default_rng(seed).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def write_masked(root, count=6, side=64):
    for name in ("images", "masks"):
        (root / name).mkdir(parents=True)
    for number in range(count):
        Image.fromarray(labels := vessel_map(number, side)).save(root / f"masks/{number}.png")
        Image.fromarray(fundus(labels, number)).save(root / f"images/{number}.png")
    return root
