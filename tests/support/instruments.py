"""Files as instruments' libraries write them."""

import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import uid

from edgeinfer.sources.specimens.depth import Depth
from edgeinfer.sources.specimens.files import specimens_in

RGBA_COLOURS = [-16776961, 16711935, 65535]  # red, green and blue, as OME packs them


def pictures_in(path, bit_depth=None):
    return [one.pixels for one in specimens_in(path, Depth(bit_depth))]


def halved(rgb, times):
    return np.asarray(Image.fromarray(rgb).reduce(2**times))


def write_svs(path, rgb, microns=0.972, levels=(0, 2), **options):
    """With the thumbnail and the label that Aperio's scanners add."""
    head = f"Aperio Image Library v12.0.0\r\n{rgb.shape[1]}x{len(rgb)}"
    with tifffile.TiffWriter(path) as file:
        for level in levels:
            words = f"{head} (128x128) RAW|AppMag = 10" + f"|MPP = {microns}" * bool(microns)
            file.write(halved(rgb, level), tile=(128, 128), description=words, metadata=None, **options)
            if level == 0:
                file.write(halved(rgb, 3), description=f"{head} -> thumbnail", metadata=None)
        file.write(np.zeros((40, 40, 3), np.uint8), description=f"{head[:30]}label 40x40", metadata=None, subfiletype=1)
    return path


def write_pyramid(path, rgb, microns=0.972, axes="YXS", **options):
    sizes = {"PhysicalSizeX": microns * 1000, "PhysicalSizeY": microns * 1000}
    metadata = {"axes": axes, **sizes, "PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"}
    metadata |= {"Channel": {"Color": RGBA_COLOURS}} if "C" in axes else {}
    options |= {"tile": (64, 96), "photometric": "minisblack" if "C" in axes else "rgb"}
    options |= {"planarconfig": "separate"} if axes == "SYX" else {}
    with tifffile.TiffWriter(path, ome=True, bigtiff=True) as file:
        for level in range(3):
            samples = halved(rgb, level) if axes == "YXS" else np.moveaxis(halved(rgb, level), 2, 0)
            file.write(samples, **({"subfiletype": 1} if level else {"subifds": 2, "metadata": metadata}), **options)
    return path


def write_dicom(path, samples, photometric, bits=8, syntax=None, **elements):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.OphthalmicPhotography8BitImageStorage, uid.generate_uid()
    file.set_pixel_data(samples, photometric, bits)
    file.update(elements)
    if syntax:
        file.compress(syntax)
    file.save_as(path, enforce_file_format=True)
    return path
