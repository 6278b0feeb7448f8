"""A lab's images with their labels, groups and splits, from class folders or a CSV manifest."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.images import find_images, images_under
from edgeinfer_export.tables import Row, read_table

TRAIN, VAL, TEST = SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {
    **dict.fromkeys((TRAIN, "training"), TRAIN),
    **dict.fromkeys((VAL, "valid", "validation", "dev"), VAL),
    **dict.fromkeys((TEST, "testing"), TEST),
}
_GROUP_COLUMNS = ("patient", "patient_id", "slide", "slide_id", "group", "eye")  # the widest first


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    group: str = ""  # a patient or slide: never on both sides of a split
    split: str = ""
    page: int | None = None

    def __str__(self) -> str:
        return f"{self.path}" + (f", page {self.page}" if self.page else "")


def manifest_of(data: Path) -> Path | None:
    if not data.exists():
        raise EdgeinferError(f"there is no {data}")
    manifest = data / "manifest.csv" if data.is_dir() else data
    return manifest if manifest.exists() else None


def selected(rows: list[Row], conditions: list[str]) -> list[Row]:
    """The rows that meet every COLUMN=VALUE."""
    for condition in conditions:
        column, _, value = (part.strip().lower() for part in condition.partition("="))
        if not (rows := [row for row in rows if row.get("_".join(column.split())).lower() == value]):
            raise EdgeinferError(f"no row of the manifest has {condition}")
    return rows


def group_of(row: Row, columns: tuple[str, ...] = _GROUP_COLUMNS) -> str:
    return next((_spelling(row.get(column)).casefold() for column in columns if row.get(column)), "")


def split_of(row: Row) -> str:
    if (name := row.get("split").lower()) and name not in _SPLIT_NAMES:
        raise row.fault(f"split is {row.get('split')!r}: write train, val or test")
    return _SPLIT_NAMES.get(name, "")


def split_named(folder: str) -> str:
    return _SPLIT_NAMES.get(folder.lower(), "")


def subfolders(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if path.is_dir() and path.name[0] != "." and path.name != "__MACOSX"
    )


def read_samples(data: Path, conditions: list[str] | None = None) -> list[Sample]:
    if manifest := manifest_of(data):
        samples = [_from_row(row) for row in selected(read_table(manifest, ("path", "label")), conditions or [])]
    elif conditions:
        raise EdgeinferError(f"--where needs a manifest, and {data} has none")
    else:
        samples = _from_folders(data)
    if not samples:
        raise EdgeinferError(f"{data} lists no images")
    # "Tumour" among many "tumour" is a slip of the hand, not a class.
    usual: dict[str, str] = {}
    for label, _ in Counter(sample.label for sample in samples).most_common():
        usual.setdefault(label.casefold(), label)
    return [replace(sample, label=usual[sample.label.casefold()]) for sample in samples]


def _spelling(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _from_row(row: Row) -> Sample:
    if not row.get("label"):
        raise row.fault("the label is empty")
    whole, _, decimals = row.get("label").partition(".")
    label = whole if whole.isdecimal() and not decimals.strip("0") else row.get("label")  # 1.0, as pandas writes 1
    return Sample(row.path(), _spelling(label), group_of(row), split_of(row))


def _from_folders(root: Path) -> list[Sample]:
    """ROOT/[SPLIT/]CLASS/[PATIENT/]image"""
    find_images(root)
    by_split = all(split_named(folder.name) for folder in subfolders(root))
    samples = []
    for part in subfolders(root) if by_split else [root]:
        for folder in subfolders(part):
            if not (paths := images_under(folder)):
                raise EdgeinferError(f"the class {folder.name} is empty: {folder} holds no images")
            for path in paths:
                group = _spelling(os.path.dirname(path.relative_to(folder)).partition(os.sep)[0]).casefold()
                samples.append(Sample(path, _spelling(folder.name), group, split_named(part.name) if by_split else ""))
    if loose := sorted(set(images_under(root)) - {sample.path for sample in samples}):
        raise EdgeinferError(f"{loose[0]} has no class: put it in a folder named after one")
    return samples
