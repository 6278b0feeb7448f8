"""How soon failures are paused where they are hard to see, for each model that is named.

python benchmarks/hard_views.py DATA [MODEL ...]

The real failing prints of `dev` are altered in software. The rendered scenes are ones that training never drew.
"""

import argparse
import itertools
from pathlib import Path

import cv2
import numpy as np
from edgeinfer_export.datasets import prints_beside
from edgeinfer_export.evaluation import prints
from edgeinfer_export.evaluation.prints import PrintResult
from edgeinfer_export.evaluation.replay import Replay
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.optics import through_webcam, tinted
from edgeinfer_export.render.scene import Print

import edgeinfer
from edgeinfer.detect.check import Models
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.opening import TIMELAPSE_SECONDS, replay

BEFORE, AFTER = 8, 40  # frames round a real onset
SCENES, SIZE, FIRST_SEED = 20, (640, 480), FIRST_UNSEEN_SEED + 2200


def lit(rgb, rng, lamp=(0.55, 0.15, 0.7)):
    return through_webcam(tinted(rgb, lamp), rng, noise=1.5)


def from_afar(rgb, room, share=0.6):
    height, width = rgb.shape[:2]
    near = cv2.resize(rgb, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
    wide, (rows, columns) = room[:, ::-1].copy(), near.shape[:2]
    top, left = (height - rows) // 2, (width - columns) // 3
    wide[top : top + rows, left : left + columns] = near
    return wide


VIEWS = {
    "in purple light": lambda rgb, room, rng: lit(rgb, rng),
    "in dim light": lambda rgb, room, rng: through_webcam(rgb, rng, exposure=0.45, noise=1.5),
    "from afar": lambda rgb, room, rng: from_afar(rgb, room),
    "from afar, in red light": lambda rgb, room, rng: lit(from_afar(rgb, room), rng, (0.8, 0.15, 0.15)),
}
RENDERED = {
    "small tangles, from afar, in purple light": (
        {"fault": "spaghetti", "strand": 700},
        lambda rgb, room, rng: lit(from_afar(rgb, room), rng),
    ),
    "clumps on a bright bed, from its edge": (
        {"fault": "clump", "from_the_edge": True},
        lambda rgb, room, rng: through_webcam(rgb, rng),
    ),
}


def followed(model, pictures, onset):
    result = PrintResult("", onset, None)
    frames = ((at, TIMELAPSE_SECONDS * at, Frame(rgb)) for at, rgb in enumerate(pictures))
    return prints.follow(Replay(Models(model)), itertools.takewhile(lambda _: result.caught_at is None, frames), result)


def delay(result):
    first = min(result.false_pauses, default=result.caught_at)
    return "missed" if first is None else str(first - BEFORE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=["con4vit"])
    args = parser.parse_args()
    models, rng = [edgeinfer.load(name) for name in args.models], np.random.default_rng(0)
    failing = [whole for whole in prints_beside(args.data) if whole.split == "dev" and whole.defect]
    footage = []
    for whole in failing:
        frames = [frame for _, _, frame in itertools.islice(replay(whole.path, 1), whole.onset_frame + AFTER)]
        footage.append((frames[0].rgb(), [frame.rgb() for frame in frames[whole.onset_frame - BEFORE :]]))
    print("Frames from the onset to the pause, for", ", ".join(whole.path.stem for whole in failing))
    print(f"| | {' | '.join(args.models)} |\n|---|{'---|' * len(models)}")
    for name, view in VIEWS.items():
        altered = [[view(rgb, room, rng) for rgb in pictures] for room, pictures in footage]
        cells = [", ".join(delay(followed(model, pictures, BEFORE)) for pictures in altered) for model in models]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for name, (options, view) in RENDERED.items():
        results = []
        for seed in range(FIRST_SEED, FIRST_SEED + SCENES):
            scene = Print(seed, onset=0.3, growth=0.03, size=SIZE, **options)
            room = scene.frame(0).rgb
            pictures = [view(scene.frame(0.275 + at / 100).rgb, room, rng) for at in range(11)]
            results.append([followed(model, pictures, 3) for model in models])
        caught = [sum(one.caught_at is not None for one in its) for its in zip(*results, strict=True)]
        print(f"| rendered {name}: paused in 8 frames | {' | '.join(f'{n} of {SCENES}' for n in caught)} |", flush=True)


if __name__ == "__main__":
    main()
