"""A lab's images with their labels, groups and splits, from class folders or a CSV manifest."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.specimens.files import files_under, find_files
from edgeinfer_export.lab.listing import Listing
from edgeinfer_export.tables import Row

TRAIN, VAL, TEST = SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {
    **dict.fromkeys((TRAIN, "training"), TRAIN),
    **dict.fromkeys((VAL, "valid", "validation", "dev"), VAL),
    **dict.fromkeys((TEST, "testing"), TEST),
}
PATIENTS = ("patient", "subject", "participant", "donor", "animal", "case")
_GROUPS = (*PATIENTS, "slide", "group", "eye")  # the widest first
_ENDINGS = ("", "_id", "id", "-id", "_no", "_number")
NO_GROUPS = (
    "No patient or slide is named, so each image is dealt alone, and one patient's may be on both sides of a split. "
    "That flatters the scores: use CLASS/PATIENT/ folders, or name a manifest's column with --patient-column."
)


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    group: str = ""  # a patient or slide: never on both sides of a split
    split: str = ""
    page: int | None = None

    def __str__(self) -> str:
        return f"{self.path}" + (f", page {self.page}" if self.page else "")


def group_of(row: Row, kinds: tuple[str, ...] = _GROUPS) -> str:
    """A spreadsheet may have turned 007 into 7 or 7.0 on some rows."""
    cells = (row.get(kind + ending) for kind in kinds for ending in _ENDINGS)
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", _spelling(next(filter(None, cells), "")).casefold())


def lack_of_groups(groups: Sequence[str]) -> str:
    """In words, or nothing."""
    if (count := groups.count("")) in (0, len(groups)):
        return NO_GROUPS * bool(count)
    return f"{count} of the {len(groups)} images name no patient or slide, and are each dealt alone."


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


def read_samples(listing: Listing) -> list[Sample]:
    rows = listing.rows(("path", "label"))
    if not (samples := _from_folders(listing.data) if rows is None else list(map(_from_row, rows))):
        raise EdgeinferError(f"{listing.data} lists no images")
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
    find_files(root)
    by_split = all(split_named(folder.name) for folder in subfolders(root))
    samples = []
    for part in subfolders(root) if by_split else [root]:
        for folder in subfolders(part):
            if not (paths := files_under(folder)):
                raise EdgeinferError(f"the class {folder.name} is empty: {folder} holds no images")
            for path in paths:
                group = _spelling(os.path.dirname(path.relative_to(folder)).partition(os.sep)[0]).casefold()
                samples.append(Sample(path, _spelling(folder.name), group, split_named(part.name) if by_split else ""))
    if loose := sorted(set(files_under(root)) - {sample.path for sample in samples}):
        raise EdgeinferError(f"{loose[0]} has no class: put it in a folder named after one")
    return samples
