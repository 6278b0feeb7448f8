"""Still images: finding, decoding and encoding them."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from edgeinfer.errors import EdgeinferError, one_line

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 256 * 2**20
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")

SizeFor = Callable[[int, int], tuple[int, int]]
"""From a picture's height and width, the least height and width that its reader needs."""

# Pillow warns of odd EXIF data and of large pictures; the first is harmless and we refuse the second ourselves.
warnings.filterwarnings("ignore", module=r"PIL\.")


def find_images(folder: Path) -> list[Path]:
    """The images under a folder, in natural order (2 before 10), leaving out hidden files and folders."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        found += [Path(parent, name) for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES]
    if not found:
        raise EdgeinferError(f"{folder} holds no images")
    return sorted(found, key=lambda path: (_natural(str(path)), path))


def _natural(text: str) -> list[str | int]:
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", text))]


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise EdgeinferError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
            return file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise EdgeinferError(one_line(error).lower()) from error


def read_image(path: Path, size_for: SizeFor | None = None) -> np.ndarray:
    try:
        return decode(read_bytes(path), size_for)
    except EdgeinferError as error:
        raise EdgeinferError(f"{path}: {error}") from error


def decode(data: bytes, size_for: SizeFor | None = None) -> np.ndarray:
    """Upright RGB pixels. With `size_for`, a JPEG is decoded at the smallest scale that is large enough."""
    rgb = _decode(data, size_for)
    if data[:2] == b"\xff\xd8" and _ends_early(data, rgb, size_for):
        raise EdgeinferError("the image is cut short")
    return rgb


def _ends_early(jpeg: bytes, rgb: np.ndarray, size_for: SizeFor | None) -> bool:
    """Some cameras close half a frame with a proper end marker, and the decoder fills the rest with grey.

    Extra bytes before that marker change such a picture, and leave a whole one as it is.
    """
    if all(rgb[row, column].tolist() != [128] * 3 for row in (0, -1) for column in (0, -1)):
        return False
    padded = jpeg[: jpeg.rfind(b"\xff\xd9")] + b"\x55" * 256 + b"\xff\xd9"
    return not np.array_equal(rgb, _decode(padded, size_for))


def _decode(data: bytes, size_for: SizeFor | None) -> np.ndarray:
    too_large = EdgeinferError(f"the image has more than the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        if size_for is not None:
            image.draft("RGB", size_for(image.height, image.width)[::-1])
        has_tags = image.format != "JPEG" or "exif" in image.info  # a webcam's frames have none to parse
        if has_tags and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip instead of scale
            image = Image.fromarray((np.clip(np.asarray(image), 0, 65535) >> 8).astype(np.uint8))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise EdgeinferError("not an image" if data else "the image is empty") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        cause = "cut short" if "truncated" in str(error).lower() else f"damaged ({one_line(error)})"
        raise EdgeinferError(f"the image is {cause}") from error


def encode_jpeg(rgb: np.ndarray, longest_side: int | None = None, quality: int = 85) -> bytes:
    image = Image.fromarray(rgb)
    if longest_side is not None:
        image.thumbnail((longest_side, longest_side))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
