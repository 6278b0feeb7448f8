"""DICOM photographs and volumes, by pydicom. Nothing about the patient is read out."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom import pixels

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.sources import images
from edgeinfer.sources.specimens.depth import Depth, to_eight_bits
from edgeinfer.sources.specimens.specimen import Specimen, require_pages

_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LARGEST_HEADER_VALUE = 2**16

warnings.filterwarnings("ignore", module=r"pydicom\.")  # of values that are too long, and the like


def specimens(path: Path, depth: Depth) -> Iterator[Specimen]:
    try:
        header = pydicom.dcmread(path, defer_size=_LARGEST_HEADER_VALUE)
        if not {"PixelData", "FloatPixelData", "DoubleFloatPixelData"} & set(header.dir()):
            raise EdgeinferError("the DICOM file holds no picture, or is cut short")
        if header.get("SOPClassUID") == _SLIDE:
            raise EdgeinferError("DICOM whole slides are not read: export it as a pyramidal OME-TIFF")
        require_pages(count := int(header.get("NumberOfFrames") or 1))
        images.require_size(header.Columns, header.Rows)
        kind, bits, number = header.PhotometricInterpretation, None, 0
        for number, frame in enumerate(_frames(path, header), 1):
            if kind == "PALETTE COLOR":
                frame = pixels.apply_color_lut(frame, header)
                bits = 16 if frame.max() > 255 or bits == 16 else 8
            elif bits is None:
                bits = depth.bits(frame.dtype, _frames(path, header), stored=header.get("BitsStored"))
            levels = to_eight_bits(frame, bits)
            rgb = images.as_rgb(Image.fromarray(255 - levels if kind == "MONOCHROME1" else levels))
            yield Specimen(rgb, number if count > 1 else None, _pixel_size(header))
        if number < count:
            raise EdgeinferError(f"the DICOM file is cut short: it has {number} of its {count} frames")
    except EdgeinferError:
        raise
    except Exception as error:  # pydicom and its decoders raise most of the built-in kinds
        raise EdgeinferError(f"the DICOM file is damaged, or of a kind that is not read ({one_line(error)})") from error


def _frames(path: Path, header: pydicom.Dataset) -> Iterator[np.ndarray]:
    return pixels.iter_pixels(header if header.file_meta.TransferSyntaxUID.is_deflated else path)


def _pixel_size(header: pydicom.Dataset) -> tuple[float, float] | None:
    shared = [
        one
        for group in header.get("SharedFunctionalGroupsSequence", ())
        for one in group.get("PixelMeasuresSequence", ())
    ]
    for holder in (header, *shared):
        if (millimetres := holder.get("PixelSpacing")) and min(millimetres) > 0:
            return 1000 * float(millimetres[0]), 1000 * float(millimetres[1])
    return None
