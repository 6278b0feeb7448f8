"""Makes a training folder that holds a manifest's pictures at full size, with their publishers' outlines.

    python -m edgeinfer_export.con4vit.originals DATA CLONE OUTPUT

CLONE is a git clone of Prottos/3D_print_failure. Its outlined pictures are added, and the rest go to
OUTPUT/unlabelled, unless they repeat a held-out one.
"""

from __future__ import annotations

import argparse
import csv
import re
import subprocess
from collections import defaultdict
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from edgeinfer.files import write_atomically
from edgeinfer.sources.images import decode, read_image
from edgeinfer_export.datasets import read_stills, thinned
from edgeinfer_export.tables import read_table

_REPOSITORY, _OUTLINED_COMMIT = "Prottos/3D_print_failure", "2535b17"
_TANGLE_CLASS = {"2535b17": "0", "b59ee08": "1"}
_KAGGLE = ("leg_broken", "no_support", "no_bottom", "bed_not_stick", "scratch")  # repeats of kaggle_ender3
_COLUMNS = ("path", "label", "split", "group", "source", "defect_type", "view", "outline")
_MATCHES_OF_A_COPY = 15
_LEAST_FRESH = 0.95  # of a video's frames: with more copies than that, the rest show a held-out printer too
# Listed as healthy, but from this frame on a nest of loose strands hangs from the part and sheds on the bed.
# This label is model-made. Calibrating on the print as healthy would set the thresholds above real tangles.
_TANGLED_FROM = {"yt_ender_13": 24}


def collect(data: Path, clone: Path, output: Path) -> None:
    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", "-C", str(clone), *arguments], capture_output=True, check=False).stdout

    def outline_of(commit: str, path: str) -> str:
        lines = git("show", f"{commit}:{path.replace('images/', 'labels/', 1)[:-3]}txt").decode().splitlines()
        return "\n".join(line for line in lines if line.split()[:1] == [_TANGLE_CLASS[commit[:7]]])

    def stored(commit: str, path: str, outline: str) -> dict[str, str]:
        file = output / f"{path[-36:]}"
        file.write_bytes(git("show", f"{commit}:{path}"))
        if outline:
            file.with_suffix(".txt").write_text(outline)
        return {"path": file.name, "outline": file.with_suffix(".txt").name if outline else ""}

    output.mkdir(parents=True, exist_ok=True)
    rows, groups = [], {}
    for row in read_table(data / "manifest.csv", ("path", "origin_path")):
        cells, origin = (
            row.cells | {"path": str(row.path().resolve())},
            (row.get("origin_commit"), row.get("origin_path")),
        )
        if row.get("origin_repo") == _REPOSITORY:
            outline = outline_of(*origin) if row.get("defect_type") in ("", "spaghetti", "detachment") else ""
            groups[_name(origin[1])] = row.get("group")
            if outline and row.get("label") == "ok":
                continue  # the publisher saw a tangle in it
            cells |= stored(*origin, outline)
        rows.append(cells)

    held_out = _HeldOut([read_image(one.path) for one in thinned(read_stills(data), 3) if one.split != "train"])
    listed = dict(groups)
    for labels in git("ls-tree", "-r", "--name-only", _OUTLINED_COMMIT, "train/labels", "test/labels").decode().split():
        path = f"{labels.replace('labels/', 'images/', 1)[:-3]}jpg"
        name = _name(path)
        if name in groups or name.startswith(_KAGGLE) or not (outline := outline_of(_OUTLINED_COMMIT, path)):
            continue
        groups[name] = _group(name, listed)
        if not held_out.has(decode(git("show", f"{_OUTLINED_COMMIT}:{path}"))):
            cells = {"label": "defect", "split": "train", "group": groups[name], "source": "wfp_outlined"}
            rows.append(cells | {"defect_type": "spaghetti"} | stored(_OUTLINED_COMMIT, path, outline))
    videos: dict[str, dict[str, bytes]] = defaultdict(dict)
    for path in git("ls-tree", "-r", "--name-only", _OUTLINED_COMMIT, "train/images").decode().split():
        if (name := _name(path)) not in groups and not name.startswith(_KAGGLE):
            groups[name], videos[_frame(name)[0]][name] = "", git("show", f"{_OUTLINED_COMMIT}:{path}")
    for video, frames in videos.items():
        fresh = {name: picture for name, picture in frames.items() if not held_out.has(decode(picture))}
        for name, picture in fresh.items() if len(fresh) >= _LEAST_FRESH * len(frames) else ():
            write_atomically(output / "unlabelled" / video[:80] / f"{name[-80:]}.jpg", picture)
    _write(output / "manifest.csv", _COLUMNS, [row for row in rows if row["group"] not in _TANGLED_FROM])
    prints = [row.cells | {"path": str(row.path().resolve())} for row in read_table(data / "sequences.csv", ("path",))]
    for whole in prints:
        if whole["group"] in _TANGLED_FROM:
            whole |= {"outcome": "defect", "onset_frame": str(_TANGLED_FROM[whole["group"]]), "labelled_by": "model"}
    _write(output / "sequences.csv", tuple(prints[0]), prints)


def _name(path: str) -> str:
    """Altered copies of one picture differ only after this."""
    return PurePosixPath(path).name.partition(".rf.")[0]


def _frame(name: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.*(?:mp4-|MOV-)|youtube-|frame)(\d+)_\w+", name)
    return (found[1], int(found[2])) if found else (name, 0)


def _group(name: str, listed: dict[str, str]) -> str:
    """That of the nearest listed frame of the same video, or else the video's own."""
    video, number = _frame(name)
    near = [(abs(_frame(other)[1] - number), group) for other, group in listed.items() if _frame(other)[0] == video]
    return min(near)[1] if near else f"outlined_{video}"


class _HeldOut:
    """Finds copies that were cropped, stretched or mirrored, by matching corners."""

    def __init__(self, pictures: list[np.ndarray]) -> None:
        self._corners = [corners for corners in map(_corners, pictures) if len(corners[0])]

    def has(self, rgb: np.ndarray) -> bool:
        return any(_agree(mine, theirs) for mine in map(_corners, (rgb, rgb[:, ::-1])) for theirs in self._corners)


def _corners(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    grey = cv2.resize(np.ascontiguousarray(rgb[..., 1]), (256, 256), interpolation=cv2.INTER_AREA)
    points, descriptors = cv2.ORB.create(150, edgeThreshold=16).detectAndCompute(grey, None)
    return np.array([point.pt for point in points], np.float32), descriptors


def _agree(one: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> bool:
    if not len(one[0]):
        return False
    close = [match for match in cv2.BFMatcher(cv2.NORM_HAMMING, True).match(one[1], other[1]) if match.distance < 45]
    if len(close) < _MATCHES_OF_A_COPY:
        return False
    here, there = one[0][[match.queryIdx for match in close]], other[0][[match.trainIdx for match in close]]
    return bool(cv2.estimateAffine2D(here, there)[1].sum() >= _MATCHES_OF_A_COPY)


def _write(file: Path, columns: tuple[str, ...], rows: list[dict[str, str]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("data", "clone", "output"):
        parser.add_argument(argument, type=Path)
    collect(**vars(parser.parse_args()))
