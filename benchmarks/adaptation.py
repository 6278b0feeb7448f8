"""Adapts a DRIVE segmenter on views simulated from a target's training images, and scores it on the test images.

python benchmarks/adaptation.py MODEL VESSELS_DATA hrf|les|proxy [--seeds 0 1 2] [options of `edgeinfer adapt`]

`proxy` is DRIVE's test half as another camera might see it. Choose settings on it, or with `--score-on train`, which
scores the images that the views are made from, and never on a target's test images.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
from edgeinfer_export.lab.listing import Listing
from edgeinfer_export.vessels import masks, scoring
from edgeinfer_export.vessels.crops import about
from PIL import Image
from scipy import stats

import edgeinfer
from edgeinfer.cli import main
from edgeinfer.sources.images import read_image

VIEWS = 4


def through_another_camera(rgb):
    """Softer, with another colour balance and gamma, and compressed hard."""
    changed = 255 * (cv2.GaussianBlur(rgb, (0, 0), 0.9) / 255) ** (0.8, 1.5, 0.7) * (0.8, 1.0, 1.0)
    return cv2.imdecode(cv2.imencode(".jpg", changed.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])[1], 1)


def parts(data, target):
    """The training and the test images, with their masks."""
    listed = masks.read_masked(
        Listing(data, ["domain=drive", "split=test"] if target == "proxy" else [f"domain={target}"])
    )
    seen = through_another_camera if target == "proxy" else np.asarray
    train, test = [], []
    for at, one in enumerate(listed):
        rgb = seen(read_image(one.path))
        part = train if (at % 2 if target == "proxy" else one.split == "train") else test
        part.append((one, rgb, masks.as_labels(one, masks.read_values(one.mask), [0, 1, 2], rgb.shape[:2])))
    return train, test


def write_views(images, folder, rng):
    """The image itself, and others that are turned, zoomed, moved and lit a little differently."""
    for number, rgb in enumerate(images):
        (eye := folder / f"{number:02}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rgb).save(eye / "0.png")
        middle = np.array(rgb.shape[1::-1]) / 2
        for view in range(1, VIEWS):
            matrix = about(middle * rng.uniform(0.88, 1.12, 2), rng.uniform(-12, 12), rng.uniform(0.85, 1.25), middle)
            moved = cv2.warpPerspective(rgb, matrix, rgb.shape[1::-1], flags=cv2.INTER_CUBIC)
            lit = moved * rng.uniform(0.85, 1.1) * rng.uniform(0.95, 1.05, 3)
            Image.fromarray(lit.clip(0, 255).astype(np.uint8)).save(eye / f"{view}.png")


def dice_of(path, test):
    """For each test image, of arteries and of veins."""
    return 100 * np.array(scoring.scored(edgeinfer.load(path), test).figures)[..., 0]


def gain_in_words(gains):
    half = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    return " / ".join(
        f"{mean:+.1f} [{mean - one:+.1f}, {mean + one:+.1f}]" for mean, one in zip(gains.mean(0), half, strict=True)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("target", choices=("hrf", "les", "proxy"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("--score-on", choices=("test", "train"), default="test")
    args, options = parser.parse_known_args()
    train, test = parts(args.data, args.target)
    test = train if args.score_on == "train" else test
    before, adapted = dice_of(args.model, test), {}
    print(f"{args.target}, source: artery and vein {before.mean(0).round(1)}", flush=True)
    for seed in args.seeds:
        name, started = f"{args.target}-{seed}", time.process_time()
        write_views([rgb for _, rgb, _ in train], views := args.work / f"{name}-views", np.random.default_rng(seed))
        command = ["adapt", args.model, views, "-o", args.work / f"{name}.eim", "--work", args.work, "--seed", seed]
        if main([*map(str, command), *options]):
            raise SystemExit(1)
        print(f"{name} took {time.process_time() - started:.0f} s of processor time")
        for path in sorted(args.work.glob(f"{name}.*eim")):
            after = dice_of(path, test)
            adapted.setdefault(path.name.removeprefix(name), []).append(after)
            print(f"{path.name}: artery and vein {after.mean(0).round(1)}, {gain_in_words(after - before)}", flush=True)
    for kind, runs in adapted.items():
        gains = np.array(runs) - before
        print(
            f"{args.target}{kind}, over the seeds: artery and vein {np.mean(runs, (0, 1)).round(1)}, "
            f"{gain_in_words(gains.mean(0))}; mean over classes {gain_in_words(gains.mean((0, 2))[:, None])}, "
            f"by seed {gains.mean((1, 2)).round(2)}"
        )
