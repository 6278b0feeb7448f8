"""Images as instruments save them: with several pages, with more than 8 bits, or as volumes."""

from __future__ import annotations

import io
import tokenize
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.sources import images

MAX_PAGES = 2000
MAX_VOXELS = 2**28
VOLUME_SUFFIXES = {".npy", ".tif", ".tiff"}
_REDUCED = 1  # the TIFF flag of a thumbnail, or of a pyramid's smaller level
_FLOW, _STRUCTURE = "_octa", "_oct"


def pages(data: bytes, bit_depth: int | None = None) -> Iterator[tuple[int | None, np.ndarray]]:
    """Each page's number from 1, or None if it is the only one, and its RGB pixels."""
    if data[:2] == b"\xff\xd8":
        yield None, images.decode(data)
        return
    with images.opened(data) as image:
        full = _full_pages(image)
        for number, index in enumerate(full, 1):
            image.seek(index)
            images.require_size(*image.size)
            depth = bit_depth or min(16, _bits(image, data))
            if _bits(image, data) == 16 and depth < 16 and image.mode.startswith("RGB"):
                rgb = _deep_colour(data, index, depth, image)
            else:
                rgb = images.as_rgb(image, max(8, depth))
            yield number if len(full) > 1 else None, rgb


def _full_pages(image: Image.Image) -> list[int]:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        if (frames := getattr(image, "n_frames", 1)) > MAX_PAGES:  # an animation
            raise EdgeinferError(f"the file has more than the limit of {MAX_PAGES} frames: replay it with `watch`")
        return list(range(frames))
    found: list[int] = []
    for index in range(MAX_PAGES + 1):
        try:
            image.seek(index)
        except EOFError:
            return found or [0]
        found += [] if image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _REDUCED else [index]
    raise EdgeinferError(f"the file has more than the limit of {MAX_PAGES} pages")


def _bits(image: Image.Image, data: bytes) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return int(np.max(image.tag_v2.get(ExifTags.Base.BitsPerSample, 1)))
    return data[24] if image.format == "PNG" else 16 if image.mode.startswith("I") else 8


def is_deep(data: bytes) -> bool:
    with images.opened(data) as image:
        return _bits(image, data) == 16


def _deep_colour(data: bytes, index: int, depth: int, image: Image.Image) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which holds little of 10- or 12-bit data."""
    try:
        import cv2
    except ImportError as error:
        raise EdgeinferError(f"{depth}-bit colour needs OpenCV, which is not installed") from error
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    found, decoded = cv2.imdecodemulti(np.frombuffer(data, np.uint8), flags, None, (index, index + 1))
    if not found:
        image.load()  # says why, if it can
        raise EdgeinferError("its 16-bit colour cannot be read")
    return images.to_eight_bits(decoded[0][..., ::-1], depth)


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


def read_volumes(path: Path, bit_depth: int | None = None) -> np.ndarray:
    """uint8 (volumes, three axes), from a TIFF stack or .npy and from the structure beside it, if there is one."""
    second = structure_of(path)
    parts = [
        _volumes(images.read_bytes(file), bit_depth)
        for file in (path, second)
        if file == path or (file and file.exists())
    ]
    if parts[0].shape[1:] != parts[-1].shape[1:]:
        raise EdgeinferError(f"its shape differs from that of {second}")
    return np.concatenate(parts)


def _volumes(data: bytes, bit_depth: int | None) -> np.ndarray:
    if data.startswith(b"\x93NUMPY"):
        try:
            array = np.load(io.BytesIO(data), allow_pickle=False)
        except (ValueError, EOFError, MemoryError, SyntaxError, tokenize.TokenError) as error:
            raise EdgeinferError(f"the array is damaged ({one_line(error)})") from error
        if array.ndim not in (3, 4) or not array.size:
            raise EdgeinferError(f"a volume has three axes, not the shape {array.shape}")
        if array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1:
            array = np.rint(array * 255).astype(np.uint8)
        array = array if array.dtype == np.uint8 else images.to_eight_bits(array, bit_depth or 16)
        return array.reshape(-1, *array.shape[-3:])
    slices: list[np.ndarray] = []
    for number, rgb in pages(data, bit_depth):
        if number is None or (slices and rgb.shape[:2] != slices[0].shape):
            raise EdgeinferError("a volume is a stack of pages of one size, or a .npy file")
        if number * rgb[..., 0].size > MAX_VOXELS:
            raise EdgeinferError(f"the volume has more than the limit of {MAX_VOXELS >> 20} million voxels")
        slices.append(rgb[..., 1].copy())
    return np.stack(slices)[None]
