"""Labelled stills and whole prints, from folders or CSV manifests."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import DEFECT, OK
from edgeinfer.sources.images import find_images, read_image
from edgeinfer_export.tables import Row, read_table

CHOOSING_SPLITS = frozenset({"dev", "val"})


@dataclass(frozen=True)
class Still:
    path: Path
    defect: bool
    group: str  # one print or scene: never on both sides of a split
    source: str
    split: str = ""
    defect_type: str = ""
    view: str = ""
    outline: Path | None = None  # where its publisher saw the fault, as YOLO boxes or polygons


@dataclass(frozen=True)
class WholePrint:
    path: Path
    defect: bool
    onset_frame: int | None = None
    seconds_per_frame: float | None = None
    group: str = ""
    split: str = ""


def read_stills(data: Path) -> list[Still]:
    """From a manifest, a folder that holds manifest.csv, or a folder with `ok` and `defect` folders under it."""
    if not data.exists():
        raise EdgeinferError(f"there is no {data}")
    manifest = data / "manifest.csv" if data.is_dir() else data
    if not manifest.exists():
        return [_still_in_folder(data, path) for path in find_images(data)]
    return [
        Still(
            row.path(),
            _is_defect(row, "label"),
            row.get("group", row.get("path")),
            row.get("source", manifest.resolve().parent.name),
            split=row.get("split").lower(),
            defect_type=row.get("defect_type").lower(),
            view=row.get("view").lower(),
            outline=row.path("outline") if row.get("outline") else None,
        )
        for row in read_table(manifest, ("path", "label"))
    ]


def _still_in_folder(root: Path, path: Path) -> Still:
    """ROOT/[source/]LABEL/[print/]image"""
    folders = (root.resolve().name, *path.relative_to(root).parts[:-1])
    at = next((i for i in reversed(range(len(folders))) if folders[i].lower() in (OK, DEFECT)), None)
    if at is None:
        raise EdgeinferError(f"{path} has no label: put it under a folder named {OK} or {DEFECT}")
    source = folders[max(at - 1, 0)]
    group = f"{source}/{folders[at + 1]}" if at + 1 < len(folders) else str(path)
    return Still(path, folders[at].lower() == DEFECT, group, source)


def read_prints(manifest: Path) -> list[WholePrint]:
    prints = []
    for row in read_table(manifest, ("path", "outcome")):
        onset, seconds = row.number("onset_frame"), row.number("seconds_per_frame")
        if onset is not None and onset % 1:
            raise row.fault("onset_frame must be a whole number")
        if seconds == 0:
            raise row.fault("seconds_per_frame cannot be 0")
        frame = None if onset is None else int(onset)
        prints.append(
            WholePrint(
                row.path(), _is_defect(row, "outcome"), frame, seconds, row.get("group"), row.get("split").lower()
            )
        )
    return prints


def prints_beside(data: Path) -> list[WholePrint]:
    listing = (data if data.is_dir() else data.parent) / "sequences.csv"
    return read_prints(listing) if listing.exists() else []


def train_and_dev(stills: list[Still]) -> tuple[list[Still], list[Still]]:
    """As the manifest says; where it names no dev part, a fifth of the training groups become one."""
    train = [still for still in stills if still.split in ("train", "")]
    dev = [still for still in stills if still.split in CHOOSING_SPLITS]
    if not dev:
        held_out = folds(
            np.array([still.group for still in train]), np.array([still.defect for still in train], bool), 5
        )[0]
        train, dev = (
            [still for still, held in zip(train, held_out, strict=True) if held == side] for side in (False, True)
        )
    if shared := {still.group for still in train} & {still.group for still in dev}:
        raise EdgeinferError(f"the group {min(shared)} is in both train and dev: split by print")
    if len({still.defect for still in dev}) < 2:
        raise EdgeinferError(f"the dev part needs both {OK} and {DEFECT} pictures: add more prints")
    return train, dev


def read_checked(data: Path) -> tuple[list[Still], list[Still], list[WholePrint]]:
    """The stills to train on, and the stills and prints to choose by. A bad file is named now, not after an hour."""
    train, dev = train_and_dev(read_stills(data))
    for still in train + dev:
        read_image(still.path)
    return train, dev, [whole for whole in prints_beside(data) if whole.split in CHOOSING_SPLITS]


def _is_defect(row: Row, column: str) -> bool:
    if row.get(column).lower() not in (OK, DEFECT):
        raise row.fault(f"{column} is {row.get(column)!r}: write {OK} or {DEFECT}")
    return row.get(column).lower() == DEFECT


def thinned(stills: list[Still], most: int) -> list[Still]:
    """At most so many stills of each group and label, evenly spaced: neighbouring frames add little."""
    groups = defaultdict(list)
    for still in stills:
        groups[still.group, still.defect].append(still)
    return [run[i] for run in groups.values() for i in np.linspace(0, len(run) - 1, min(len(run), most)).astype(int)]


def folds(groups: np.ndarray, labels: np.ndarray, count: int) -> list[np.ndarray]:
    """Masks that deal whole groups into parts, so that both labels are left outside every part."""
    if any(len(set(groups[labels == label])) < 2 for label in (False, True)):
        raise EdgeinferError(f"training needs {OK} and {DEFECT} pictures, each from at least two prints")
    names = sorted(set(groups), key=lambda name: (labels[groups == name].any(), not labels[groups == name].all(), name))
    return [np.isin(groups, names[part::count]) for part in range(min(count, len(names)))]
