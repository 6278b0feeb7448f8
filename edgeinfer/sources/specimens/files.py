"""Finds an instrument's files, and gives each to its reader."""

from __future__ import annotations

import importlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path

from edgeinfer.errors import EdgeinferError, needs_extra, one_line
from edgeinfer.sources import images
from edgeinfer.sources.specimens import plain
from edgeinfer.sources.specimens.depth import Depth
from edgeinfer.sources.specimens.specimen import Specimen

_TIFFS = {".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".lsm", ".stk", ".btf", ".tf2", ".tf8"}
_DICOMS = {".dcm", ".dicom"}
# These are listed so that each is named, and none is passed over in silence.
_NOT_READ = set(
    ".czi .zvi .nd2 .lif .lof .oib .oif .oir .vsi .mrxs .isyntax .vms .vmu .kfb .ims .dv .ics .dm3 .dm4 .mrc .nii "  # noqa: SIM905
    ".nrrd .mha .mhd .e2e .fda .fds .vol .oct .img .heic .heif .avif .jp2 .j2k .jxl .psd .tga .exr .fits .raw .dng "
    ".cr2 .cr3 .nef .arw .orf .raf .rw2 .zarr".split()
)
SUFFIXES = images.SUFFIXES | _TIFFS | _DICOMS | _NOT_READ | {".npy"}
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DICOM_MARK = slice(128, 132)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def looks_like_an_image(path: Path) -> bool:
    """DICOM files often have no ending, or one that is a number."""
    suffix = _suffix(path)
    if suffix in SUFFIXES or (suffix and not suffix[1:].isdigit()) or path.name.upper() == "DICOMDIR":
        return suffix in SUFFIXES
    try:
        return path.is_file() and _start_of(path)[_DICOM_MARK] == b"DICM"
    except EdgeinferError:
        return False


def files_under(folder: Path) -> list[Path]:
    return images.files_under(folder, looks_like_an_image)


def find_files(folder: Path) -> list[Path]:
    if not (found := files_under(folder)):
        raise EdgeinferError(f"{folder} holds no images")
    return found


def specimens_in(path: Path, depth: Depth, size_for: images.SizeFor | None = None) -> Generator[Specimen, None, None]:
    """With `size_for`, a JPEG may be decoded smaller."""
    suffix = _suffix(path)
    if suffix in _NOT_READ and os.path.exists(path):
        raise EdgeinferError(f"{suffix} files are not read: export it as OME-TIFF, DICOM or PNG")
    if suffix == ".npy":
        raise EdgeinferError("a .npy file is read only by a model of volumes")
    start = _start_of(path) if os.path.isfile(path) else b""  # a pipe can be read only once
    if start[_DICOM_MARK] == b"DICM":
        with needs_extra("lab", "a DICOM file"):
            from edgeinfer.sources.specimens import dicom
        yield from dicom.specimens(path, depth)
    elif start[:4] in _TIFF_MARKS:
        yield from _tiff_specimens(path, depth)
    elif (data := images.read_bytes(path))[:2] == b"\xff\xd8":
        yield Specimen(images.decode(data, size_for), jpeg=data)
    else:
        yield from plain.specimens(data, depth)


def _tiff_specimens(path: Path, depth: Depth) -> Iterator[Specimen]:
    try:
        with needs_extra("lab", "this kind of TIFF"):
            tiff = importlib.import_module("edgeinfer.sources.specimens.tiff")
    except EdgeinferError:
        if path.stat().st_size > images.MAX_FILE_BYTES or not plain.is_plain_tiff(data := images.read_bytes(path)):
            raise
        return plain.specimens(data, depth)
    return tiff.specimens(path, depth)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_DICOM_MARK.stop)
    except OSError as error:
        raise EdgeinferError(one_line(error).lower()) from error
