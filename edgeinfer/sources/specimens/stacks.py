"""Volumes: a TIFF's pages, a DICOM file's frames or a .npy file, singly or as NAME_octa with NAME_oct."""

from __future__ import annotations

import io
import tokenize
from pathlib import Path

import numpy as np

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.sources import images
from edgeinfer.sources.specimens.depth import Depth, to_eight_bits
from edgeinfer.sources.specimens.files import specimens_in

MAX_VOXELS = 2**28
_FLOW, _STRUCTURE = "_octa", "_oct"


def structure_of(path: Path) -> Path | None:
    """NAME_oct goes with NAME_octa."""
    stem = path.stem
    return path.with_stem(stem[:-1]) if stem.lower().endswith(_FLOW) else None


def is_structure(path: Path) -> bool:
    return path.stem.lower().endswith(_STRUCTURE)


def without_structures(paths: list[Path]) -> list[Path]:
    """Leaves out each NAME_oct that is read with its NAME_octa."""
    paired = set(map(structure_of, paths))
    return [path for path in paths if path not in paired]


def read_volumes(path: Path, depth: Depth) -> np.ndarray:
    """uint8 (volumes, three axes), with the structure beside the file, if there is one."""
    second = structure_of(path)
    files = [path, second] if second and second.exists() else [path]
    parts = [(_array if path.suffix.lower() == ".npy" else _stack)(file, depth) for file in files]
    if parts[0].shape[1:] != parts[-1].shape[1:]:
        raise EdgeinferError(f"its shape differs from that of {second}")
    return np.concatenate(parts)


def _array(path: Path, depth: Depth) -> np.ndarray:
    try:
        array = np.load(io.BytesIO(images.read_bytes(path)), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, SyntaxError, tokenize.TokenError) as error:
        raise EdgeinferError(f"the array is damaged ({one_line(error)})") from error
    if not isinstance(array, np.ndarray) or array.ndim not in (3, 4) or not array.size:
        raise EdgeinferError(f"a volume has three axes, not the shape {np.shape(array)}")
    return to_eight_bits(array, depth.bits(array.dtype, [array])).reshape(-1, *array.shape[-3:])


def _stack(path: Path, depth: Depth) -> np.ndarray:
    slices: list[np.ndarray] = []
    for specimen in specimens_in(path, depth):
        rgb = specimen.pixels
        if specimen.page is None or (slices and rgb.shape[:2] != slices[0].shape):
            raise EdgeinferError("a volume is a TIFF or DICOM stack of slices of one size, or a .npy file")
        if specimen.page * rgb[..., 0].size > MAX_VOXELS:
            raise EdgeinferError(f"the volume has more than the limit of {MAX_VOXELS >> 20} million voxels")
        slices.append(rgb[..., 1].copy())
    return np.stack(slices)[None]
